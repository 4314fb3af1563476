package health

import (
	"testing"
	"time"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stuck"
)

func TestAStaleCountDoesNotBringAConsumerBackToTheTap(t *testing.T) {
	place, now := topology.Destination{Place: topology.Place{VHost: "/", Name: "billing"}}, message.InstantOf(time.Now())
	var tally ledger.Tally
	var state tracking
	state.restore(savedTracking{}, DefaultEvery)
	check := func(when string, observed, unobserved int, wantLost bool) {
		t.Helper()
		now = now.Add(DefaultEvery)
		r := &stuck.Report{At: now, Queues: []stuck.Queue{{
			Place: place.Place, Observed: observed, Unobserved: unobserved,
			Broker: counts.Queue{At: now, Consumers: new(observed + unobserved), Totals: &management.Totals{Delivered: deliveries(&tally)}},
		}}}
		span := now.Sub(state.advance(r, now))
		found := state.judge(r, map[topology.Destination]*ledger.Tally{place: &tally}, span, true, func(topology.Place) bool { return false })
		if found[place].Lost != wantLost {
			t.Fatalf("%s, the tracking is %+v", when, found[place])
		}
	}
	check("at first", 1, 0, false)
	tally.Events[message.Delivered] = 24
	check("with tracked traffic", 1, 0, false)
	check("once the consumer has left the tap", 0, 1, true)
	state.restore(state.saved(), DefaultEvery)
	check("after a restart, with a count from before it connected", 0, 0, true)
	check("once it is back", 1, 0, false)
}
