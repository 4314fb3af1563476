package pages_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

func TestRestoredFailuresSayThatTheyMayHaveBeenReplayed(t *testing.T) {
	t.Parallel()
	original, folder := newDashboard(t), t.TempDir()
	original.consume("billing")
	old := original.publish(orders(0, 3, "timeout")...)[0]
	original.waitFor(3, message.StateDead)
	original.ok(ledger.Backup(t.Context(), original.folder, filepath.Join(folder, ledger.FileName), ledger.Action{}))

	d := openDashboard(t, original.vhost, folder)
	publish := d.Ledger.Now()
	d.Ledger.Record(ledger.Entry{
		ID: d.Ledger.NewID(publish), Envelope: &message.Envelope{At: publish, VHost: d.vhost.Name}, Content: &message.Content{Properties: []byte{0, 0}},
		Event: message.Event{Kind: message.DeadLettered, At: publish, Queue: "billing", Source: "billing.dlq", Reason: "since the restore"},
	})
	d.waitFor(4, message.StateDead)
	operator := d.client("olga", actor.Operator)
	operator.get("/").mustSay(t, "restored from a backup")
	operator.get("/messages?state=dead").mustSay(t, "May have been replayed")
	operator.get("/dead").mustSay(t, "May have been replayed")
	operator.get("/messages/"+old.String()).mustSay(t, "may have been replayed since")
	operator.get("/replay?state=dead").mustSay(t, "3 messages may have been replayed since the backup")
}

func TestPartialFiguresSaySo(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	for round := range 120 {
		for i := range 20 {
			at := d.Ledger.Now()
			d.Ledger.Record(ledger.Entry{
				ID: d.Ledger.NewID(at), Envelope: &message.Envelope{At: at, VHost: d.vhost.Name},
				Event: message.Event{Kind: message.Consumed, At: at, Queue: fmt.Sprint("reply.", round, ".", i)},
			})
		}
		d.ok(d.Ledger.Sync(t.Context()))
	}
	d.client("vi", actor.Viewer).get("/?range=24h&queue=reply.*").mustSay(t, "These figures are partial")
}
