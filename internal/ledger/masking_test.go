package ledger

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

// eventually waits for work that the ledger does in the background.
func (f *fixture) eventually(what string, done func() bool) {
	f.t.Helper()
	testkit.Eventually(f.t, "this: "+what, done)
}

func (f *fixture) filesHave(text string) bool {
	for _, name := range []string{FileName, FileName + "-wal"} {
		// Reading the file here would drop this process's locks on it, which matters only to other processes.
		if data, _ := os.ReadFile(filepath.Join(f.dir, name)); bytes.Contains(data, []byte(text)) {
			return true
		}
	}
	return false
}

func TestErrorsAreStoredWholeMaskedOnTheWayOutAndErased(t *testing.T) {
	t.Parallel()
	const reason = "login failed: colour=vermilion password=Tr0ub4dor"
	f := newFileFixture(t)
	id := f.dead("a", reason)
	shown := func() string {
		facets, err := f.Facets(t.Context())
		f.ok(err)
		item := f.get(id)
		return fmt.Sprintf("%+v %+v %+v %+v", item.Events, item.Summary, f.scan(Filter{State: message.StateDead}, OldestFirst)[0].Events, facets)
	}
	if f.ok(f.Sync(t.Context())); strings.Contains(shown(), "Tr0ub4dor") || !strings.Contains(shown(), "vermilion") {
		t.Errorf("it shows %s", shown())
	}

	// An old error gains from a new rule.
	f.ok(f.Close())
	rules, err := mask.New([]string{"colour"})
	f.ok(err)
	f.Ledger, err = Open(t.Context(), f.dir, Options{Mask: rules})
	f.ok(err)
	defer f.Close()
	if lead := f.get(id).Summary.Lead(); strings.Contains(lead.Reason, "vermilion") {
		t.Errorf("the reason is %q", lead.Reason)
	}
	f.eventually("the failures are indexed", f.upkeep.indexed.Load)
	if group := f.scan(Filter{State: message.StateDead, Cause: f.get(id).CauseOf(f.get(id).Summary.Lead())}, OldestFirst); len(group) != 1 || strings.Contains(shown(), "vermilion") {
		t.Errorf("its group has %d, and it shows %s", len(group), shown())
	}
	if item, err := f.RevealIn(t.Context(), nil, id); err != nil || item.Summary.Lead().Reason != reason || !f.filesHave("Tr0ub4dor") {
		t.Errorf("Reveal: %+v, %v", item, err)
	}

	f.ok(f.Erase(t.Context(), id, Action{}))
	if item, err := f.RevealIn(t.Context(), nil, id); err != nil || item.Summary.Lead().Reason != Erased {
		t.Errorf("Reveal of what was erased: %+v, %v", item, err)
	}
	f.eventually("the error and the body have left the files", func() bool { return !f.filesHave("Tr0ub4dor") && !f.filesHave(`{"order":"a"}`) })
}

func TestEraseDuringALongReadStallsNothing(t *testing.T) {
	t.Parallel()
	f := newFileFixture(t)
	id, secret := f.past(1, 0, message.Event{Kind: message.Consumed}), string(noise(1, 132)[100:])
	f.ok(f.Sync(t.Context()))
	reader, err := f.reads.Conn(t.Context())
	f.ok(err)
	defer reader.Close()
	_, err = reader.ExecContext(t.Context(), "BEGIN; SELECT count(*) FROM pages")
	f.ok(err)

	// Waiting for the reader would take SQLite's busy timeout.
	began := time.Now()
	f.ok(f.Erase(t.Context(), id, Action{}))
	if f.ok(f.Commit(t.Context(), f.published("next"))); time.Since(began) > 9*time.Second || !f.filesHave(secret) {
		t.Errorf("it took %v, or the reader's bytes have gone from under it", time.Since(began))
	}
	_, err = reader.ExecContext(t.Context(), "COMMIT")
	f.ok(err)
	f.eventually("the body has left the files", func() bool { return !f.filesHave(secret) })
}
