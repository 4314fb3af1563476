package replay_test

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/testkit"
)

func TestAWholeQueueIsCountedAsIfEachLegWereRead(t *testing.T) {
	s, random := newShop(t), rand.New(rand.NewPCG(1, 2))
	fates := [][]message.Event{
		{{Kind: message.Delivered}},
		{{Kind: message.Delivered}, {Kind: message.Consumed}},
		{{Kind: message.Delivered}, {Kind: message.Rejected, Reason: "later"}},
		{{Kind: message.DeadLettered, Reason: "boom"}},
		{{Kind: message.DeadLettered, Reason: "boom"}, {Kind: message.Killed}},
	}
	for range 3000 {
		at, queue := s.Ledger.Now(), []string{"billing", "billing.eu", "shipping"}[random.IntN(3)]
		id, events := s.Ledger.NewID(at), fates[random.IntN(len(fates))]
		// A publish that reached no queue has no copy among the failures.
		if random.IntN(200) == 0 {
			queue, events = "", []message.Event{{Kind: message.Sent, Attempt: 1}, {Kind: message.Returned, Attempt: 1, Flags: message.Unrouted}}
		}
		envelope := message.Envelope{At: at, VHost: s.Publisher.VHost(), Copy: message.Copy{Exchange: "orders", RoutingKey: "order.created"}}
		s.Ledger.Record(ledger.Entry{ID: id, Envelope: &envelope, Content: &message.Content{Properties: []byte{0, 0}, Body: []byte("order")}})
		for _, e := range events {
			e.At, e.Queue = s.Ledger.Now(), queue
			s.Ledger.Record(ledger.Entry{ID: id, Event: e})
		}
	}
	patterns := func(text string) pattern.List { return pattern.List{testkit.Must(pattern.Parse(text))} }
	for _, filter := range []ledger.Filter{{Queue: "billing"}, {Queue: "billing", Exchange: "orders"}, {Queues: patterns("billing*")}, {Queues: patterns("!shipping")}} {
		for _, verb := range []ledger.Verb{ledger.VerbReplay, ledger.VerbKill, ledger.VerbRestore} {
			got := testkit.Must(s.Replays.Count(t.Context(), verb, replay.Request{Filter: filter}))
			each := func(*ledger.Item, *message.Leg) bool { return true }
			want := testkit.Must(s.Replays.Count(t.Context(), verb, replay.Request{Filter: filter, Only: each}))
			if !filter.IsWholeQueues() || got.Total == 0 || got.Total != want.Total || !maps.Equal(got.LeftOut, want.LeftOut) {
				t.Errorf("%s of %q %v: %+v, and leg by leg %+v", verb, filter.Queue, filter.Queues, got, want)
			}
		}
	}
}
