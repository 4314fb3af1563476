package ledger

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

// publishedMany records confirmed publishes.
func (f *fixture) publishedMany(count int) (ids []message.ID) {
	for i := range count {
		publish := f.published(fmt.Sprint("wide-", i))
		f.Record(publish, f.event(publish.ID, message.Event{Kind: message.Acked, Attempt: 1}))
		ids = append(ids, publish.ID)
	}
	return ids
}

// consume is a subscriber that works through some messages.
func (f *fixture) consume(queue string, ids []message.ID) (entries []Entry) {
	for _, id := range ids {
		entries = append(entries, f.event(id, message.Event{Kind: message.Delivered, Queue: queue}),
			f.event(id, message.Event{Kind: message.Consumed, Queue: queue}))
	}
	return entries
}

// It measures the process's heap, so it does not run in parallel.
func TestWidePageIsNeverDecodedWholeAndLosesNoChange(t *testing.T) {
	const queues, decodedWhole = 400, pageSize * 400 * (2*eventBytes + legBytes)
	f := newFixture(t)
	f.nextSeq.Store(pageSize)
	ids := f.publishedMany(pageSize)
	for queue := range queues {
		f.Record(f.consume(fmt.Sprint("subscriber-", queue), ids)...)
	}
	for _, id := range ids[100:] {
		f.Record(f.event(id, message.Event{Kind: message.Rejected, Queue: "billing", Flags: message.Final, Reason: "no such account"}))
	}
	f.ok(f.Erase(t.Context(), ids[110], Action{Actor: "ann"}))

	f.ok(f.writeFolded(t.Context(), func(tx *txn) error {
		tx.projection = projection{}
		before := liveHeap()
		b := &batch{buffers: &buffers{}}
		for _, entry := range f.consume("late", ids) {
			b.append(f.Ledger, &entry)
		}
		err := tx.foldRows([]journalRow{{entries: string(b.entries)}})
		if held := liveHeap() - before; held > decodedWhole/3 {
			t.Errorf("the writer holds %d MiB for a page that is %d MiB decoded", held>>20, decodedWhole>>20)
		}
		return err
	}))
	if listing, err := f.List(t.Context(), Filter{}, 0, pageSize); err != nil || len(listing.Items) == pageSize || listing.Next == 0 {
		t.Errorf("one listing holds %d messages: %v", len(listing.Items), err)
	}

	before, i := liveHeap(), 0
	var kept []Narrowed
	for item, err := range f.Scan(t.Context(), Filter{}, OldestFirst) {
		f.ok(err)
		legs, state := queues+1, message.StateConsumed
		if i >= 100 {
			legs, state = queues+2, message.StateDead
		}
		if s := &item.Summary; item.ID != ids[i] || len(s.Legs) != legs || s.State() != state || item.Content.Stored() == (i == 110) || isApart(item.Content) != (i >= 100 && i != 110) {
			t.Errorf("message %d is %s with %d legs and the content %+v", i, s.State(), len(s.Legs), item.Content)
		}
		if kept = append(kept, item.Narrowed("late")); *kept[i].Item().Summary.Leg("late") != *item.Summary.Leg("late") {
			t.Errorf("message %d has another leg once it is narrowed", i)
		}
		i++
	}
	whole := f.get(ids[5])
	if held := liveHeap() - before; len(kept) != pageSize || held > decodedWhole/30 {
		t.Errorf("%d narrowed messages and a whole one hold %d KiB", i, held>>10)
	}
	runtime.KeepAlive(kept)
	runtime.KeepAlive(whole)
	c := checker{Ledger: f.Ledger, q: f.reads, copied: true, found: func(d Damage) { t.Error(d.Detail) }}
	f.ok(c.checkAll(t.Context()))
}
