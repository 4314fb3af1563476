package ledger

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
)

// Random events, over many folds and restarts, must leave the counters and every index
// in agreement with the messages themselves.
func TestIndexesAgreeWithMessages(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			f, model := randomLedger(t, rand.New(rand.NewPCG(seed, 1)))
			checkCounters(f, model)
			checkFilters(f, model)
		})
	}
}

func randomLedger(t *testing.T, random *rand.Rand) (*fixture, []*Item) {
	f := newFixture(t)
	var model []*Item
	queues, reasons := []string{"", "billing", "shipping", "amq.gen-1"}, []string{"", "card 17 declined", "timeout"}
	for step := range 2500 {
		if random.IntN(4) == 0 || len(model) == 0 {
			// Leaving positions empty spreads the messages over more pages than the writer caches.
			f.nextSeq.Add(random.Int64N(120))
			entry := f.published(fmt.Sprint("order-", random.IntN(200)))
			entry.Envelope.Exchange, entry.Envelope.Accepted = []string{"", "orders"}[random.IntN(2)], random.IntN(2) == 0
			if random.IntN(5) == 0 {
				entry.ID = message.NewID(entry.Event.At, message.Origin{1}, message.Seq(step))
			}
			nack := f.event(entry.ID, message.Event{Kind: message.Nacked, Attempt: 1})
			f.Record(entry, nack)
			model = append(model, &Item{Message: message.Message{ID: entry.ID, Envelope: *entry.Envelope, Events: []message.Event{entry.Event, nack.Event}}})
			continue
		}
		item := model[random.IntN(len(model))]
		kind := message.Kinds()[1+random.IntN(len(message.Kinds())-1)]
		entry := f.event(item.ID, message.Event{
			Kind: kind, Queue: queues[random.IntN(4)], Reason: reasons[random.IntN(3)], Attempt: random.IntN(3), Flags: message.Final * message.Flags(random.IntN(2)),
		})
		item.Events = append(item.Events, entry.Event)
		f.Record(entry)
		if step%1000 == 999 {
			f.ok(f.Close())
			f = openFixture(t, f.dir)
		}
	}
	for _, item := range model {
		item.Summary.Derive(&item.Message)
	}
	return f, model
}

func checkCounters(f *fixture, model []*Item) {
	states := map[message.State]int{}
	var want Tally
	for _, item := range model {
		states[item.Summary.State()]++
		want.Deaths += int64(len(item.Summary.Deaths))
		for _, e := range item.Events {
			want.Events[e.Kind]++
		}
		for _, publish := range item.Summary.Publishes {
			if publish.Rated && publish.Answer != 0 {
				want.Rated++
			}
		}
		for _, compensation := range item.Summary.Compensations {
			if compensation.Outcome.Succeeded() {
				want.Compensated++
			}
		}
	}
	if diff := cmp.Diff(states, f.states()); diff != "" {
		f.t.Error(diff)
	}
	total, err := f.Total(f.t.Context())
	f.ok(err)
	tallies := []Tally{total}
	for _, span := range []time.Duration{5 * time.Minute, time.Hour, 24 * time.Hour, 30 * 24 * time.Hour} {
		series, err := f.Tallies(f.t.Context(), f.Now().Add(-span), f.Now(), Filter{})
		f.ok(err)
		var sum Tally
		for _, bucket := range series.Buckets {
			sum.Add(&bucket.Tally)
		}
		tallies = append(tallies, sum)
	}
	for i, got := range tallies {
		if got.Events != want.Events || got.Deaths != want.Deaths || got.Rated != want.Rated || got.Compensated != want.Compensated ||
			got.CompensationLatency.Count != want.Compensated {
			f.t.Errorf("tally %d = %+v\nwant %+v", i, got, want)
		}
	}
}

func checkFilters(f *fixture, model []*Item) {
	middle := model[len(model)/2]
	for _, filter := range []Filter{
		{}, {State: message.StateDead}, {State: message.StateDelivered, Queue: "amq.gen-1"}, {Queue: "nowhere"},
		{State: message.StateDead, Queue: "billing", Cause: message.Cause("card 99 declined")}, {Cause: NoCause, Exchange: message.DefaultExchange},
		{MessageID: middle.MessageID}, {IDs: []message.ID{model[0].ID, middle.ID}}, {IDs: []message.ID{}},
		{Queues: pattern.List{{Name: pattern.Glob{"amq.gen-1"}}, {Name: pattern.Glob{"bill", ""}}}}, {State: message.StateDead, Queues: pattern.List{{Name: pattern.Glob{"billing"}, Exclude: true}}},
		{Exchanges: pattern.List{{Name: pattern.Glob{"ord", ""}}}}, {Exchanges: pattern.List{{Name: pattern.Glob{"amq.", ""}}}},
		{Since: middle.At, Until: model[len(model)/2+20].At},
		{Hints: []string{"CARD 17"}, Where: func(item *Item, _ message.Content) bool {
			return slices.ContainsFunc(item.Events, func(e message.Event) bool { return strings.Contains(e.Reason, "card 17") })
		}},
	} {
		var want []message.ID
		for _, item := range model {
			m := f.newMatcher(&filter)
			named := (filter.IDs == nil || slices.Contains(filter.IDs, item.ID)) && admits(filter.MessageID, item.MessageID) &&
				admits(filter.Exchange, item.ExchangeName()) && fits(filter.Exchanges, item.VHost, item.ExchangeName())
			if matches, _ := m.matches(f.t.Context(), item); matches && named {
				want = append(want, item.ID)
			}
		}
		var listed, scanned []message.ID
		for cursor, more := Cursor(0), true; more; more = cursor != 0 {
			listing, err := f.List(f.t.Context(), filter, cursor, 97)
			f.ok(err)
			for _, item := range listing.Items {
				listed = append(listed, item.ID)
			}
			cursor = listing.Next
		}
		for _, item := range f.scan(filter, OldestFirst) {
			scanned = append(scanned, item.ID)
		}
		if slices.Reverse(listed); !slices.Equal(listed, scanned) {
			f.t.Errorf("%+v: List gave %d messages and Scan %d, or in another order", filter, len(listed), len(scanned))
		}
		byText := func(a, b message.ID) int { return slices.Compare(a[:], b[:]) }
		if !slices.Equal(slices.SortedFunc(slices.Values(scanned), byText), slices.SortedFunc(slices.Values(want), byText)) {
			f.t.Errorf("%+v: found %d messages, want %d", filter, len(scanned), len(want))
		}
	}
}

func TestQuantilesAreWithinTheStatedError(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	var exact []int64
	counts := counters{}
	for range 5000 {
		micros := int64(math.Exp(random.Float64() * 30))
		exact = append(exact, micros)
		counts.observe(confirmLatency, 0, message.Instant(micros), 1)
	}
	slices.Sort(exact)
	var tally Tally
	for c, n := range counts {
		tally.addCounter(c, n)
	}
	for _, q := range []float64{0.01, 0.5, 0.95, 0.99, 1} {
		got, _ := tally.ConfirmLatency.Quantile(q)
		if want := float64(exact[int(math.Ceil(q*5000))-1]); math.Abs(float64(got.Microseconds())-want) > want/32 {
			t.Errorf("quantile %v = %d µs, want %v", q, got.Microseconds(), want)
		}
	}
	if _, some := tally.ConsumeLatency.Quantile(0.5); some {
		t.Error("an empty histogram has a median")
	}
}
