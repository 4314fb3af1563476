package ledger

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

// delivery is what a wire tap records of a body under an id that it did not see published.
func (f *fixture) delivery(id message.ID, messageID string, body []byte, answer message.Kind) []Entry {
	delivered := f.event(id, message.Event{Kind: message.Delivered, Queue: "q", Body: message.SumOf(body)})
	delivered.Envelope = &message.Envelope{At: delivered.Event.At, VHost: "/", MessageID: messageID}
	entries := []Entry{delivered, f.event(id, message.Event{Kind: answer, Queue: "q", Body: message.SumOf(body)})}
	for i := range entries {
		entries[i].Event.Node, entries[i].Event.Counter = 2, int64(entries[i].Event.At)
	}
	return entries
}

func TestCopiesOfAnIDStayApartInAnyOrder(t *testing.T) {
	t.Parallel()
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
	const orders = 150
	// Each node's entries come in order, and the nodes in any.
	var nodes [][]Entry
	want := map[string]message.State{}
	for n := range orders {
		name := fmt.Sprint("order-", n)
		publish := f.published(name)
		nodes = append(nodes, []Entry{publish, f.event(publish.ID, message.Event{Kind: message.Acked, Attempt: 1})},
			f.delivery(publish.ID, name, publish.Content.Body, message.Consumed))
		for line, answer := range []message.Kind{message.Rejected, message.Consumed, message.Rejected} {
			name := fmt.Sprint(name, " line ", line)
			nodes = append(nodes, f.delivery(publish.ID, name, []byte(name), answer))
			want[name] = map[message.Kind]message.State{message.Rejected: message.StateRejected, message.Consumed: message.StateConsumed}[answer]
		}
	}
	for step := 1; len(nodes) > 0; step++ {
		i := random.IntN(len(nodes))
		f.Record(nodes[i][0])
		if nodes[i] = nodes[i][1:]; len(nodes[i]) == 0 {
			nodes = slices.Delete(nodes, i, i+1)
		}
		if step%400 == 0 {
			f.ok(f.Close())
			f = openFixture(t, f.dir)
		}
	}

	for _, item := range f.scan(Filter{}, OldestFirst) {
		state, isLine := want[item.MessageID]
		delete(want, item.MessageID)
		switch got := item.Summary.State(); {
		case isLine && (got != state || len(item.Events) != 2 || item.Content.Stored() || item.ID != CopyID(item.Parent, message.SumOf([]byte(item.MessageID)))):
			t.Errorf("%s is %s, with the content %+v and the events %+v", item.MessageID, got, item.Content, item.Events)
		case !isLine && got != message.StateConsumed && got != message.StateConfirmed:
			t.Errorf("%s is %s: %+v", item.MessageID, got, item.Events)
		case slices.ContainsFunc(item.Events, func(e message.Event) bool { return e.Body != 0 }):
			t.Errorf("%s still has sums: %+v", item.MessageID, item.Events)
		}
	}
	if total, err := f.Total(t.Context()); len(want) > 0 || total.Events[message.Rejected] != 2*orders || total.Events[message.Delivered] != 4*orders {
		t.Errorf("%d lines are missing, and the total is %+v, %v", len(want), total, err)
	}
	f.ok(f.scrub(t.Context(), (*checker).checkAll))
	if report, err := f.Damage(t.Context()); err != nil || report.Places > 0 {
		t.Errorf("%+v, %v", report, err)
	}
}

func TestTheBodyOfAnEditIsNoCopy(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	id, edited := f.dead("order", "boom"), []byte("edited")
	edit := f.event(id, message.Event{Kind: message.Replayed, Queue: "q", Copy: &message.Copy{}})
	edit.Content = &message.Content{Properties: []byte{0, 0}, Body: edited}
	f.Record(edit)
	f.Record(f.delivery(id, "order", edited, message.Consumed)...)
	f.Record(f.delivery(id, "line", []byte("a copy"), message.Consumed)...)
	if items := f.scan(Filter{}, OldestFirst); len(items) != 2 || items[0].Summary.Leg("q").Deliveries != 1 || items[1].MessageID != "line" {
		t.Errorf("the ledger has %+v", items)
	}
}

func TestAConsumedMessageIsStillToldFromItsCopy(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	publish := f.published("order")
	f.Record(publish, f.event(publish.ID, message.Event{Kind: message.Acked, Attempt: 1}))
	for _, body := range [][]byte{publish.Content.Body, publish.Content.Body, []byte("a copy")} {
		f.Record(f.delivery(publish.ID, string(body), body, message.Consumed)...)
		f.ok(f.Sync(t.Context()))
	}
	if items := f.scan(Filter{}, OldestFirst); len(items) != 2 || items[0].Summary.Leg("q").Deliveries != 2 || items[1].MessageID != "a copy" {
		t.Errorf("the ledger has %+v", items)
	}
}

func TestACopysAnswerFindsItWithoutItsParent(t *testing.T) {
	t.Parallel()
	f, body := newFixture(t), []byte("a copy")
	gone := message.NewID(f.Now(), message.Origin{9}, 77)
	entries := f.delivery(gone, "line", body, message.Rejected)
	entries[0].ID = CopyID(gone, message.SumOf(body))
	f.Record(entries...)
	if item := f.get(entries[0].ID); item.Summary.State() != message.StateRejected {
		t.Errorf("the copy has the events %+v", item.Events)
	}
}
