package ledger

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

// fixture is a ledger in a real file or database, with shorthands that fail the test.
type fixture struct {
	*Ledger
	t   testing.TB
	dir string
}

func TestMain(m *testing.M) { testkit.MainWithoutBroker(m) }

func newFixture(t testing.TB) *fixture { return openFixture(t, testkit.NewLedgerLocation(t)) }

// newFileFixture is for what only a ledger in a folder has or does.
func newFileFixture(t testing.TB) *fixture { return openFixture(t, newFolder(t)) }

func newFolder(t testing.TB) string {
	if testkit.OnPostgres() {
		t.Skip("this is about SQLite's file, and is part of the run on that")
	}
	return t.TempDir()
}

func openFixture(t testing.TB, dir string) *fixture {
	t.Helper()
	l, err := Open(t.Context(), dir, Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return &fixture{l, t, dir}
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// inOneFold keeps the writer busy while record runs, so that all that it records is committed and folded together.
func (f *fixture) inOneFold(record func()) {
	f.t.Helper()
	f.ok(f.writeFolded(f.t.Context(), func(*txn) error { record(); return nil }))
	f.ok(f.Sync(f.t.Context()))
}

// crashCopy copies the files as a power cut would leave them: committed, but not folded or closed.
func (f *fixture) crashCopy(entries ...Entry) string {
	f.t.Helper()
	b, dir := &batch{buffers: &buffers{}}, f.t.TempDir()
	for i := range entries {
		b.append(f.Ledger, &entries[i])
	}
	f.ok(f.write(f.t.Context(), func(tx *txn) error {
		if err := tx.journal([]*batch{b}); err != nil {
			return err
		}
		if err := tx.exec("COMMIT"); err != nil {
			return err
		}
		for _, name := range []string{FileName, FileName + "-wal"} {
			data, err := os.ReadFile(filepath.Join(f.dir, name))
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
				return err
			}
		}
		return tx.exec("BEGIN")
	}))
	return dir
}

// published is an observed publish to the exchange "orders".
func (f *fixture) published(messageID string) Entry {
	at := f.Now()
	return Entry{
		ID:       f.NewID(at),
		Envelope: &message.Envelope{At: at, VHost: "/", Copy: message.Copy{Exchange: "orders", RoutingKey: "order.created"}, MessageID: messageID},
		Content:  &message.Content{Properties: []byte{0, 0}, Body: fmt.Appendf(nil, `{"order":%q}`, messageID)},
		Event:    message.Event{Kind: message.Sent, At: at, Attempt: 1},
	}
}

func (f *fixture) event(id message.ID, e message.Event) Entry {
	e.At = f.Now()
	return Entry{ID: id, Event: e}
}

// dead records a message that died in the queue billing.
func (f *fixture) dead(messageID, reason string) message.ID {
	const queue = "billing"
	publish := f.published(messageID)
	f.Record(publish,
		f.event(publish.ID, message.Event{Kind: message.Acked, Attempt: 1}),
		f.event(publish.ID, message.Event{Kind: message.Delivered, Queue: queue}),
		f.event(publish.ID, message.Event{Kind: message.Rejected, Queue: queue, Flags: message.Final, Reason: reason}))
	return publish.ID
}

func (f *fixture) get(id message.ID) *Item {
	f.t.Helper()
	item, err := f.Get(f.t.Context(), id)
	f.ok(err)
	return item
}

func (f *fixture) scan(filter Filter, order Order) (items []*Item) {
	f.t.Helper()
	for item, err := range f.Scan(f.t.Context(), filter, order) {
		f.ok(err)
		items = append(items, item)
	}
	return items
}

func (f *fixture) states() map[message.State]int {
	f.t.Helper()
	f.ok(f.Sync(f.t.Context()))
	states, err := f.States(f.t.Context())
	f.ok(err)
	return states
}
