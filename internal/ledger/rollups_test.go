package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
)

// bySecond is a span whose figures come from the finest rollups, and which no slow run of a test outlasts.
const bySecond = 6 * time.Minute

// dieIn records a death in a queue, and folds it.
func (f *fixture) dieIn(queue string) {
	publish := f.published("")
	f.Record(publish, f.event(publish.ID, message.Event{Kind: message.Rejected, Queue: queue, Flags: message.Final, Reason: "boom"}))
	f.ok(f.Sync(f.t.Context()))
}

func TestCountsAreExactBeforeAndAfterTheyAreAddedUp(t *testing.T) {
	t.Parallel()
	const queues = 2 * digestFrom
	f := newFixture(t)
	sum := func(span time.Duration, route Filter) (sum Tally) {
		series, err := f.Tallies(t.Context(), f.Now().Add(-span), f.Now(), route)
		f.ok(err)
		for i, bucket := range series.Buckets {
			if sum.Add(&bucket.Tally); i > 0 && bucket.At <= series.Buckets[i-1].At {
				t.Errorf("over %v, a bucket is repeated or out of order", span)
			}
		}
		return sum
	}
	for deaths := int64(1); deaths <= 2*maxChangeRows+5; deaths++ {
		if f.dieIn(fmt.Sprint("queue-", deaths%queues)); deaths == maxChangeRows+9 {
			f.ok(f.Close())
			f = openFixture(t, f.dir)
		}
		total, err := f.Total(t.Context())
		if f.ok(err); total.Deaths != deaths || total.Events[message.Sent] != deaths {
			t.Fatalf("after %d deaths the total is %+v", deaths, total)
		}
		for _, span := range []time.Duration{bySecond, 30 * 24 * time.Hour} {
			trends, err := f.TrendsIn(t.Context(), nil, f.Now().Add(-span), f.Now(), 1)
			f.ok(err)
			trend := append(trends[Route{VHost: "/", Queue: "queue-0", Cause: "boom"}], 0)[0]
			all, one := sum(span, Filter{}), sum(span, Filter{Queue: "queue-0"})
			if want := deaths / queues; all.Deaths != deaths || one.Events[message.Rejected] != want || trend != want {
				t.Fatalf("after %d deaths, over %v: %d in all; in one queue %d, and %d in its trend", deaths, span, all.Deaths, one.Events[message.Rejected], trend)
			}
		}
	}
	if changes, digests := f.count("rollup_changes"), f.count("rollup_digests"); changes >= maxChangeRows || digests == 0 {
		t.Errorf("%d changes wait, and there are %d digests", changes, digests)
	}
}

// consumeIn records messages that are published to an exchange and consumed in a queue.
func (f *fixture) consumeIn(exchange, queue string, count int) {
	for range count {
		publish := f.published("")
		publish.Envelope.Exchange = exchange
		f.Record(publish, f.event(publish.ID, message.Event{Kind: message.Consumed, Queue: queue}))
	}
}

func (f *fixture) addUp() {
	f.ok(f.writeFolded(f.t.Context(), (*txn).addUpChanges))
}

func (f *fixture) figures(span time.Duration, filter Filter) (sum Tally, partial Partial) {
	series, err := f.Tallies(f.t.Context(), f.Now().Add(-span), f.Now(), filter)
	f.ok(err)
	for i := range series.Buckets {
		sum.Add(&series.Buckets[i].Tally)
	}
	return sum, series.Partial
}

func TestBusyAndFailingRoutesKeepTheirFigures(t *testing.T) {
	t.Parallel()
	const crowd = 5200
	for name, route := range map[string]func(i int) (exchange, queue string){
		"reply queues":    func(i int) (string, string) { return "", fmt.Sprint("reply.", i) },
		"reply exchanges": func(i int) (string, string) { return fmt.Sprint("client-", i), fmt.Sprint("reply.", i) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			for round := range 2 {
				for i := range crowd / 2 {
					exchange, queue := route(round*crowd + i)
					f.consumeIn(exchange, queue, 1)
				}
				f.addUp()
				f.consumeIn("orders", "billing", 20)
				f.dieIn("payouts")
				f.addUp()
			}
			for _, span := range []time.Duration{bySecond, time.Hour, 24 * time.Hour, 40 * 24 * time.Hour} {
				billing := pattern.List{{Name: pattern.Glob{"bill", ""}}}
				for _, filter := range []Filter{{Queue: "billing"}, {Exchange: "orders"}, {Queues: billing}, {Exchanges: pattern.List{{Name: pattern.Glob{"ord", ""}}}}} {
					// A pattern may match a name that was pooled.
					if sum, partial := f.figures(span, filter); sum.Events[message.Consumed] != 40 || partial != "" && filter.Queue != "" {
						t.Errorf("over %v, %+v has %d consumed (%s)", span, filter, sum.Events[message.Consumed], partial)
					}
				}
				if sum, partial := f.figures(span, Filter{Queue: "payouts"}); sum.Deaths != 2 || partial != "" {
					t.Errorf("over %v, payouts has %d deaths (%s)", span, sum.Deaths, partial)
				}
				if sum, partial := f.figures(span, Filter{}); sum.Events[message.Consumed] != crowd+40 || partial != "" {
					t.Errorf("over %v, the total is %d (%s)", span, sum.Events[message.Consumed], partial)
				}
				for i := 0; i < crowd/2; i += 97 {
					exchange, queue := route(i)
					for _, filter := range []Filter{{Queue: queue}, {Queue: queue, Exchange: exchange, VHost: "/"}, {Queues: pattern.List{{Name: pattern.Glob{queue}}}}} {
						if sum, partial := f.figures(span, filter); sum.Events[message.Consumed] != 1 && partial != PartialPooled {
							t.Fatalf("over %v, %+v is silently zero", span, filter)
						}
					}
				}
			}
		})
	}
}

func TestDamagedRollupCostsOnlyItsOwnFigures(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.dieIn("billing")
	f.addUp()
	// The hour's rollup gets a changed count, which would still decode.
	hours := resolutions()[3].key(3, 0)
	f.ok(f.write(t.Context(), func(tx *txn) error {
		data, err := selectValue[[]byte](t.Context(), tx, "SELECT data FROM rollups WHERE bucket >= ? ORDER BY bucket LIMIT 1", hours)
		if err != nil {
			return err
		}
		data[len(data)-5] ^= 4
		return tx.exec("UPDATE rollups SET data = ? WHERE bucket >= ? AND bucket < ?", data, hours, resolutions()[4].key(4, 0))
	}))
	for deaths := range int64(2) {
		for _, filter := range []Filter{{}, {Queue: "billing"}} {
			if sum, partial := f.figures(40*24*time.Hour, filter); sum.Deaths != deaths || partial != PartialDamaged {
				t.Errorf("by the hour there are %d deaths (%s), want %d", sum.Deaths, partial, deaths)
			}
			if sum, partial := f.figures(bySecond, filter); sum.Deaths != deaths+1 || partial != "" {
				t.Errorf("by the second there are %d deaths (%s), want %d", sum.Deaths, partial, deaths+1)
			}
		}
		f.dieIn("billing")
		f.addUp()
	}
}
