package ledger

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

func TestBatchesMayComeLateTwiceAndOutOfOrder(t *testing.T) {
	t.Parallel()
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
	const messages = 40
	var batches [][]Entry
	for n := range messages {
		publish := f.published(fmt.Sprint("order-", n))
		publish.Event.Node = 1
		on := func(node message.Node, e message.Event) Entry {
			entry := f.event(publish.ID, e)
			entry.Event.Node, entry.Event.Counter = node, int64(entry.Event.At)
			entry.Event.At += message.Instant(node) * 5000
			return entry
		}
		acked, delivery := on(1, message.Event{Kind: message.Acked, Attempt: 1}), on(2, message.Event{Kind: message.Delivered, Queue: "q"})
		delivery.Envelope = &message.Envelope{At: delivery.Event.At, VHost: "/", Copy: message.Copy{Exchange: "as the consumer saw it"}}
		batches = append(batches, []Entry{publish}, []Entry{acked}, []Entry{delivery}, []Entry{on(2, message.Event{Kind: message.Consumed, Queue: "q"})},
			[]Entry{on(3, message.Event{Kind: message.DeadLettered, Queue: "q", Source: "error", Reason: "boom"})})
	}
	batches = append(batches, batches...)
	random.Shuffle(len(batches), func(i, j int) { batches[i], batches[j] = batches[j], batches[i] })
	for i, batch := range batches {
		if f.Record(batch...); i%150 == 149 {
			f.ok(f.Close())
			f = openFixture(t, f.dir)
		}
	}
	items := f.scan(Filter{State: message.StateDead, Exchange: "orders"}, OldestFirst)
	for _, item := range items {
		if f.wantBody(item.ID, fmt.Appendf(nil, `{"order":%q}`, item.MessageID)); len(item.Events) != 5 || len(item.Summary.Legs) != 1 || !item.Summary.Held() {
			t.Errorf("%s has the events %+v", item.MessageID, item.Events)
		}
	}
	if total, err := f.Total(t.Context()); len(items) != messages || total.Events[message.Consumed] != messages || total.Deaths != messages {
		t.Errorf("%d are dead, and the total is %+v, %v", len(items), total, err)
	}
}

func TestEventStampedBeforeALookAndRecordedAfterItIsNewer(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	seen, late := f.dead("seen", "boom"), f.published("late")
	death := f.event(late.ID, message.Event{Kind: message.Rejected, Flags: message.Final, Queue: "q"})
	looked := f.Version(t.Context())
	f.Record(late, death)
	f.ok(f.Close())
	f = openFixture(t, f.dir)
	if a, b := f.get(seen).Summary.Lead().Version, f.get(late.ID).Summary.Lead().Version; a > looked || b <= looked {
		t.Errorf("the look was at %d, and the legs are at %d and %d", looked, a, b)
	}
}

func TestEventsKeepTheirOrderWhenTheClockIsSetBack(t *testing.T) {
	t.Parallel()
	var v versions
	const day = 86400e6
	first, second := message.Event{Kind: message.Rejected, At: 2 * day}, message.Event{Kind: message.Delivered, At: day + 1}
	v.stamp(&first)
	before, after := v.next(2*day), v.next(day)
	v.stamp(&second)
	m := message.Message{Events: []message.Event{second, first}}
	if m.Order(); after <= before || m.Events[0] != first {
		t.Errorf("the versions are %d and %d, and the events %+v", before, after, m.Events)
	}
}

func TestStreamReadManyTimesKeepsAShortHistory(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	publish := f.published("a")
	f.Record(publish)
	for range 200 {
		f.Record(f.event(publish.ID, message.Event{Kind: message.Delivered, Queue: "log"}), f.event(publish.ID, message.Event{Kind: message.Consumed, Queue: "log"}))
	}
	if item := f.get(publish.ID); len(item.Events) > 70 || item.Summary.Lead().Deliveries != 200 {
		t.Errorf("%d events count %d deliveries", len(item.Events), item.Summary.Lead().Deliveries)
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
