//go:build linux

package chaos

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

// This file is what removes or copies messages on purpose: retention, erasure and backups.

// parkedCount is how many failures of each kind nobody replays.
const parkedCount = 20

// park makes the ledger's oldest messages failures that nobody replays, so that retention must work around them.
// Some are held, some only observed, and one is killed.
func (w *world) park() {
	for address, key := range map[string]string{w.server.tapRelay.Addr(): "nowhere", w.broker.anyNode(): deadQueue} {
		testkit.OK(w.t, session(w.t.Context(), address, func(_ *amqp.Connection, ch *amqp.Channel) error {
			testkit.OK(w.t, ch.Confirm(false))
			for i := range parkedCount {
				name := fmt.Sprintf("parked for %s, %d", key, i)
				w.book.parked[name] = true
				confirmation, err := ch.PublishWithDeferredConfirm("", key, true, false, amqp.Publishing{MessageId: name, Body: []byte(name)})
				if err != nil {
					return err
				}
				confirmation.Wait()
			}
			return nil
		}))
	}
	var dead []struct{ ID message.ID }
	await(w.t, "the parked failures", func() bool {
		dead = testkit.Decode[struct{ Messages []struct{ ID message.ID } }](w.server.api.Get("/api/v1/messages?state=dead&limit=100")).Messages
		return len(dead) == len(w.book.parked)
	})
	w.server.api.Post("/api/v1/kills", fmt.Sprintf(`{"ids":[%q],"reason":"fault test"}`, dead[0].ID)).Want(http.StatusOK)
}

// awaitRetention restarts the leader, so that the next looks at once for old messages, and waits for the first of them to go.
func (w *world) awaitRetention() {
	oldest := w.book.oldestDone()
	await(w.t, "a message to grow old", func() bool { return now().Sub(oldest.handledAt) > w.retain })
	leader := w.awaitWhole()
	leader.terminate()
	leader.start()
	await(w.t, "retention", func() bool {
		return w.server.api.Get("/api/v1/messages/"+oldest.id.String()).Status == http.StatusNotFound
	})
}

// erase erases some of the messages that are done with.
func (w *world) erase(ctx context.Context) {
	for pause(ctx, 300*time.Millisecond) {
		w.eraseOne(ctx)
	}
}

func (w *world) eraseOne(ctx context.Context) (done bool) {
	number, id := w.book.chooseErasure()
	if done = !id.IsZero() &&
		w.post(ctx, w.anyServer().api.Base+"/api/v1/messages/"+id.String()+"/erase", map[string]string{"reason": "fault test"}, new(struct{})) == nil; done {
		w.book.erased(number)
	}
	return done
}

// backUp backs up the busy ledger, which verifies the copy, restores it, and looks in it for all that the API had accepted.
func (w *world) backUp(*rand.Rand) {
	dir, began := w.t.TempDir(), now()
	defer os.RemoveAll(dir)
	backup := testkit.StartProcess(w.t, nil, w.server.line[0], append([]string{"backup", filepath.Join(dir, ledger.FileName)}, w.server.place...)...)
	if await(w.t, "the backup", backup.Ended); backup.Wait() != 0 {
		w.t.Errorf("the backup failed: %s", backup.Output())
		return
	}
	wanted := w.book.accepted(now().Add(-w.retain), began)
	l, err := ledger.Open(w.t.Context(), dir, ledger.Options{})
	testkit.OK(w.t, err)
	defer l.Close()
	parked, contents := 0, l.ContentReader()
	for item, err := range l.Scan(w.t.Context(), ledger.Filter{}, ledger.OldestFirst) {
		testkit.OK(w.t, err)
		if w.book.parked[item.MessageID] {
			parked++
		}
		if o, want := wanted[item.ID]; want && item.Content.Stored() {
			content, err := contents.Read(w.t.Context(), item.Content)
			if testkit.OK(w.t, err); bytes.Equal(content.Body, o.body()) {
				delete(wanted, item.ID)
				w.restored++
			}
		}
	}
	if len(wanted) > 0 || parked != len(w.book.parked) {
		w.t.Errorf("a restored backup lacks or has altered %d accepted messages and %d failures", len(wanted), len(w.book.parked)-parked)
	}
}

// accepted lists what the API accepted between two instants, and nobody has asked to erase.
func (b *book) accepted(from, to message.Instant) map[message.ID]order {
	b.mu.Lock()
	defer b.mu.Unlock()
	orders := map[message.ID]order{}
	for number := range b.entries {
		if e := &b.entries[number]; !e.id.IsZero() && e.offeredAt > from && e.answeredAt < to && !e.erasing {
			orders[e.id] = newOrder(b.seed, number, e.way)
		}
	}
	return orders
}

// done reports whether the API accepted a message, and it was processed once with no failure and no more for Tracker to see.
func (b *book) done(number int) bool {
	e := &b.entries[number]
	return !e.id.IsZero() && e.processed == 1 && e.deliveries == 1 && newOrder(b.seed, number, e.way).queue == plainQueue
}

func (b *book) oldestDone() entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	for number := range b.entries {
		if b.done(number) {
			return b.entries[number]
		}
	}
	return entry{}
}

// chooseErasure returns the newest message that is done, or a zero id.
func (b *book) chooseErasure() (int, message.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for number := len(b.entries) - 1; number >= 0; number-- {
		if e := &b.entries[number]; !e.erasing && b.done(number) {
			e.erasing = true
			return number, e.id
		}
	}
	return 0, message.ID{}
}

func (b *book) erased(number int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries[number].erased = true
}
