package stuck

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// recentLegs is how many of a queue's latest messages show how far its consumers have come.
	recentLegs = 16
	// lookedUp is how many groups a report may have before those that the broker's counts show go without their messages.
	lookedUp = 50
)

type route struct{ exchange, key string }

// progress is how far a queue's consumers have come. A queue delivers in order, so whatever is ahead of that has left it.
type progress struct {
	// queuedAt, deliveredAt and seq are those of the newest message that was seen both published and delivered.
	queuedAt, deliveredAt message.Instant
	seq                   message.Seq
	routes                map[route]bool
}

// undelivered finds the messages that wait in the queue too long. Those in looping are listed already.
func (q *queuePass) undelivered(ctx context.Context, looping map[message.ID]bool) (g Group, err error) {
	g = Group{Kind: Undelivered}
	if q.Broker.Stream {
		return g, nil
	}
	stalled := q.stalled(ctx)
	// With thousands of queues that nobody consumes, only the first few have their messages looked up.
	if q.tracked || q.addressed.queues[q.Place] && q.meantToMove() || stalled && len(q.report.Groups) < lookedUp {
		if err := q.expectedWaiting(ctx, &g, looping); err != nil {
			return g, err
		}
	}
	if stalled && q.Broker.Ready-len(looping) >= max(g.Count, 1) {
		g.Count, g.AtLeast, g.Since = q.Broker.Ready-len(looping), false, min(cmp.Or(g.Since, q.state.Waiting), q.state.Waiting)
	}
	return g, nil
}

// expectedWaiting adds the messages that the ledger places in the queue, as far as the broker's count bears that out.
func (q *queuePass) expectedWaiting(ctx context.Context, g *Group, looping map[message.ID]bool) error {
	r, state, queue := &q.report, q.state, q.Place
	floor, cutoff := max(state.floor, r.Gap), r.At.Add(-r.Undelivered)
	// The floor passes a gap once the queue is known to hold nothing from before it.
	beforeGap := state.floor < r.Gap
	if q.Broker.Exclusive || state.floor >= cutoff && !beforeGap {
		return nil
	}
	bound := q.topology.Sources(queue)
	sources := q.activeSources(queue, bound, floor)
	if len(sources) == 0 && !beforeGap {
		return nil
	}
	reached, err := q.progress(ctx, queue)
	if beforeGap = beforeGap && reached.queuedAt <= r.Gap; err != nil || reached.queuedAt >= cutoff && !beforeGap {
		return err
	}
	if q.ask(ctx); q.Broker.At == 0 || q.Broker.Ready == 0 || q.Unobserved > 0 {
		return nil
	}

	floor = max(floor, reached.queuedAt)
	var all []Leg
	if q.has(queue, message.StateConfirmed, floor) {
		if all, g.AtLeast, err = q.putBack(ctx, queue, floor, &reached); err != nil {
			return err
		}
	}
	for _, exchange := range sources {
		state.scanned[exchange] = max(state.scanned[exchange], reached.seq)
		expected, cut, err := q.expected(ctx, queue, exchange, floor, func(r route) bool {
			return reached.routes[r] && exchange != message.DefaultExchange && !slices.Contains(bound, exchange)
		})
		if err != nil {
			return err
		}
		all, g.AtLeast = append(all, expected...), g.AtLeast || cut
	}
	if beforeGap && q.Broker.Ready > len(all) && !g.AtLeast {
		q.doubt("the broker has messages ready in it that may be from before the last gap in the record", "it must empty, or an observed consumer get a later message")
	}
	// If the broker has fewer, the oldest have expired, been purged or been taken unobserved.
	slices.SortStableFunc(all, func(a, b Leg) int { return cmp.Compare(a.Since, b.Since) })
	if gone := len(all) - q.Broker.Ready; gone > 0 {
		state.floor, all = max(state.floor, all[gone].Since-1), all[gone:]
		if g.AtLeast {
			q.doubt("it has a long backlog, which Tracker is still reading", "wait for the next check")
			return nil // More may have gone. The next pass starts from here.
		}
	}
	for _, leg := range all {
		if leg.Since <= cutoff && !looping[leg.kept.ID()] {
			g.add(leg)
		}
	}
	return nil
}

// activeSources lists the exchanges that may feed a queue, and whose messages have moved since an instant.
func (p *pass) activeSources(queue topology.Place, bound []string, since message.Instant) []string {
	sources := append([]string{message.DefaultExchange}, bound...)
	for _, f := range p.legs[queue] {
		sources = append(sources, f.Exchange)
	}
	slices.Sort(sources)
	return slices.DeleteFunc(slices.Compact(sources), func(exchange string) bool {
		return p.moved[topology.Place{VHost: queue.VHost, Name: exchange}] <= since
	})
}

func (p *pass) progress(ctx context.Context, queue topology.Place) (progress, error) {
	reached, read := progress{routes: map[route]bool{}}, 0
	_, err := p.scan(ctx, ledger.Filter{VHost: queue.VHost, Queue: queue.Name}, ledger.NewestFirst, func(item *ledger.Item) bool {
		leg := item.Summary.Leg(queue.Name)
		// One that was replayed or dead-lettered into the queue says nothing of its order, or of what is routed to it.
		direct := leg.Copy.Exchange == item.Exchange && leg.Copy.RoutingKey == item.RoutingKey && leg.Action == 0
		if at, _ := queuedAt(item); at != 0 && leg.Deliveries > 0 && direct {
			reached.routes[route{item.Exchange, item.RoutingKey}] = true
			if reached.queuedAt == 0 {
				reached.queuedAt, reached.deliveredAt, reached.seq = item.At, leg.DeliveredAt, item.Seq
			}
		}
		read++
		return read < recentLegs && reached.queuedAt < p.report.At.Add(-p.report.Undelivered)
	})
	return reached, err
}

// queuedAt is when the message's own publish reached the broker, or zero if it has failed, is under way or was not seen.
func queuedAt(item *ledger.Item) (at message.Instant, confirmed bool) {
	leg := item.Summary.Leg("")
	if leg != nil && leg.State != message.StateConfirmed && leg.State != message.StateUnconfirmed {
		return 0, false
	}
	for _, reached := range item.Summary.Publishes {
		if reached.Queue == "" && (reached.Answer == message.Acked || reached.Answer == 0) {
			at = cmp.Or(reached.AnsweredAt, reached.SentAt)
		}
	}
	return at, leg == nil || leg.State == message.StateConfirmed
}

// putBack finds the legs that a requeue or a replay has left in the queue.
func (p *pass) putBack(ctx context.Context, queue topology.Place, floor message.Instant, reached *progress) (all []Leg, cut bool, err error) {
	filter := ledger.Filter{VHost: queue.VHost, Queue: queue.Name, State: message.StateConfirmed, Since: floor}
	cut, err = p.scan(ctx, filter, ledger.OldestFirst, func(item *ledger.Item) bool {
		leg := item.Summary.Leg(queue.Name)
		deliveries, _ := sinceReplay(item, queue.Name)
		overtaken := deliveries > 0 && reached.deliveredAt > leg.Since // A requeue goes to the front.
		elsewhere := deliveries == 0 && leg.Via != message.ViaLeg
		if leg.Since > floor && !overtaken && !elsewhere {
			all = append(all, newLeg(item, queue.Name, Seen, leg.Since, leg.Holder, deliveries))
		}
		return true
	})
	return all, cut, err
}

// expected finds an exchange's messages that should have a leg in the queue, and have none.
func (p *pass) expected(ctx context.Context, queue topology.Place, exchange string, floor message.Instant, usual func(route) bool) (all []Leg, cut bool, err error) {
	type verdict struct {
		since   message.Instant
		reaches bool
	}
	verdicts, scanned := map[string]verdict{}, p.queues[queue].scanned
	filter, pending := ledger.Filter{VHost: queue.VHost, Exchange: exchange, Since: floor, After: scanned[exchange]}, false
	cut, err = p.scan(ctx, filter, ledger.OldestFirst, func(item *ledger.Item) bool {
		v, judged := verdicts[item.RoutingKey]
		if !judged {
			v.since, v.reaches = p.topology.Reaches(item.Exchange, item.RoutingKey, queue)
			verdicts[strings.Clone(item.RoutingKey)] = v
		}
		at, _ := queuedAt(item)
		switch {
		case at <= floor || item.Summary.Leg(queue.Name) != nil:
		case v.reaches && at >= v.since:
			all = append(all, newLeg(item, queue.Name, Inferred, at, "", 0))
		case usual(route{item.Exchange, item.RoutingKey}):
			all = append(all, newLeg(item, queue.Name, Unknown, at, "", 0))
		}
		if pending = pending || item.Summary.State() == message.StatePending; len(all) == 0 && !pending {
			// The next pass goes on from here, so a queue's few messages are found among an exchange's millions.
			scanned[exchange] = item.Seq
		}
		return true
	})
	return all, cut && len(all) > 0, err
}
