package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/message"
)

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
	sum := func(span time.Duration, route Route) (sum Tally) {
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
		for _, span := range []time.Duration{time.Minute, 30 * 24 * time.Hour} {
			trends, err := f.Trends(t.Context(), f.Now().Add(-span), f.Now(), 1)
			f.ok(err)
			trend := append(trends[Route{VHost: "/", Queue: "queue-0", Cause: "boom"}], 0)[0]
			all, one := sum(span, Route{}), sum(span, Route{Queue: "queue-0"})
			if want := deaths / queues; all.Deaths != deaths || one.Events[message.Rejected] != want || trend != want {
				t.Fatalf("after %d deaths, over %v: %d in all; in one queue %d, and %d in its trend", deaths, span, all.Deaths, one.Events[message.Rejected], trend)
			}
		}
	}
	if changes, digests := f.count("rollup_changes"), f.count("rollup_digests"); changes >= maxChangeRows || digests == 0 {
		t.Errorf("%d changes wait, and there are %d digests", changes, digests)
	}
}
