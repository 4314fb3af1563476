package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func TestListsMarkTheFailuresOfARestoredBackup(t *testing.T) {
	t.Parallel()
	original, restored := t.TempDir(), t.TempDir()
	die := func(data, reason string) {
		l := testkit.Must(ledger.Open(t.Context(), data, ledger.Options{}))
		at := l.Now()
		l.Record(ledger.Entry{
			ID: l.NewID(at), Envelope: &message.Envelope{At: at, VHost: "/"}, Content: &message.Content{Properties: []byte{0, 0}},
			Event: message.Event{Kind: message.DeadLettered, At: at, Queue: "billing", Source: "billing.dlq", Reason: reason},
		})
		testkit.OK(t, l.Close())
	}
	die(original, "card declined")
	testkit.OK(t, ledger.Backup(t.Context(), original, filepath.Join(restored, ledger.FileName), ledger.Action{}))
	die(restored, "no such account")
	s := serve(t, restored, newToken(t, restored), "--amqp", testkit.NewVHost(t).URL)
	for _, command := range []string{"messages", "groups"} {
		if out := s.run(command).want(0, "  card declined  (may have been replayed", "no such account").out; strings.Count(out, "may have been replayed") != 1 {
			t.Errorf("%s marks a later failure too:\n%s", command, out)
		}
	}
}
