package stuck

import (
	"cmp"
	"context"
	"slices"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// recentLegs is how many of a queue's latest messages show how far its consumers have come.
const recentLegs = 16

// queueMemory spares a look what earlier ones have ruled out.
type queueMemory struct {
	// floor is an instant before which nothing that entered the queue can be called undelivered.
	floor message.Instant
	// scanned has, by exchange, a position up to which nothing of its is waiting.
	scanned map[string]message.Seq
	// bypassed is set if the broker last showed a consumer that is not observed.
	bypassed bool
	// refusal is the broker's, which is not asked again until refusedUntil.
	refusal      error
	refusedUntil message.Instant
}

type route struct{ exchange, key string }

// progress is how far a queue's consumers have come. A queue delivers in order, so whatever is ahead of that has left it.
type progress struct {
	// queuedAt, deliveredAt and seq are those of the newest message that was seen both published and delivered.
	queuedAt, deliveredAt message.Instant
	seq                   message.Seq
	routes                map[route]bool
}

// waiting is a message that should be in a queue. It can be called stuck only if the broker is known to have taken it.
type waiting struct {
	Leg
	confirmed bool
}

func (l *look) undelivered(ctx context.Context, queue topology.Place) error {
	r, memory := &l.report, l.queues[queue]
	settings, _ := l.topology.Queue(queue)
	floor, cutoff := max(memory.floor, r.Gap), r.At.Add(-r.Undelivered)
	bound := l.topology.Sources(queue)
	sources := l.activeSources(queue, bound, floor)
	// The floor passes a gap once the queue is known to hold nothing from before it.
	beforeGap := memory.floor < r.Gap
	if settings.Stream || settings.Exclusive || len(sources) == 0 && !beforeGap {
		return nil
	}
	p, err := l.progress(ctx, queue)
	if beforeGap = beforeGap && p.queuedAt <= r.Gap; err != nil || p.queuedAt >= cutoff && !beforeGap {
		return err
	}
	broker := l.ask(ctx, queue, &settings)
	if broker == nil {
		return nil
	}

	group := Group{Place: queue, Kind: Undelivered, Broker: broker}
	floor = max(floor, p.queuedAt)
	var all []waiting
	if l.has(queue, message.StateConfirmed, floor) {
		if all, group.AtLeast, err = l.putBack(ctx, queue, floor, &p); err != nil {
			return err
		}
	}
	for _, exchange := range sources {
		memory.scanned[exchange] = max(memory.scanned[exchange], p.seq)
		expected, cut, err := l.expected(ctx, queue, exchange, floor, func(r route) bool {
			return p.routes[r] && exchange != message.DefaultExchange && !slices.Contains(bound, exchange)
		})
		if err != nil {
			return err
		}
		all, group.AtLeast = append(all, expected...), group.AtLeast || cut
	}
	if beforeGap && broker.Messages > len(all) && !group.AtLeast {
		r.doubt(queue, "the broker has messages ready in it that may be from before the last gap in the record")
	}
	// If the broker has fewer, the oldest have expired, been purged or been taken unobserved.
	slices.SortStableFunc(all, func(a, b waiting) int { return cmp.Compare(a.Since, b.Since) })
	if gone := len(all) - broker.Messages; gone > 0 {
		memory.floor, all = max(memory.floor, all[gone].Since-1), all[gone:]
		if group.AtLeast {
			return nil // More may have gone. The next look starts from here.
		}
	}
	for _, w := range all {
		if w.confirmed && w.Since <= cutoff {
			group.add(w.Leg)
		}
	}
	r.add(group)
	return nil
}

// activeSources lists the exchanges that may feed a queue, and whose messages have moved since an instant.
func (l *look) activeSources(queue topology.Place, bound []string, since message.Instant) []string {
	sources := append([]string{message.DefaultExchange}, bound...)
	for _, f := range l.legs[queue] {
		sources = append(sources, f.Exchange)
	}
	slices.Sort(sources)
	return slices.DeleteFunc(slices.Compact(sources), func(exchange string) bool {
		return l.moved[topology.Place{VHost: queue.VHost, Name: exchange}] <= since
	})
}

func (l *look) progress(ctx context.Context, queue topology.Place) (progress, error) {
	p, read := progress{routes: map[route]bool{}}, 0
	_, err := l.scan(ctx, ledger.Filter{VHost: queue.VHost, Queue: queue.Name}, ledger.NewestFirst, func(item *ledger.Item) bool {
		leg := item.Summary.Leg(queue.Name)
		// One that was replayed or dead-lettered into the queue says nothing of its order, or of what is routed to it.
		direct := leg.Copy.Exchange == item.Exchange && leg.Copy.RoutingKey == item.RoutingKey && leg.Action == 0
		if at, _ := queuedAt(item); at != 0 && leg.Deliveries > 0 && direct {
			p.routes[route{item.Exchange, item.RoutingKey}] = true
			if p.queuedAt == 0 {
				p.queuedAt, p.deliveredAt, p.seq = item.At, leg.DeliveredAt, item.Seq
			}
		}
		read++
		return read < recentLegs && p.queuedAt < l.report.At.Add(-l.report.Undelivered)
	})
	return p, err
}

// queuedAt is when the message's own publish reached the broker, or zero if it has failed, is under way or was not seen.
func queuedAt(item *ledger.Item) (at message.Instant, confirmed bool) {
	leg := item.Summary.Leg("")
	if leg != nil && leg.State != message.StateConfirmed && leg.State != message.StateUnconfirmed {
		return 0, false
	}
	for _, p := range item.Summary.Publishes {
		if p.Queue == "" && (p.Answer == message.Acked || p.Answer == 0) {
			at = cmp.Or(p.AnsweredAt, p.SentAt)
		}
	}
	return at, leg == nil || leg.State == message.StateConfirmed
}

// putBack finds the legs that a requeue or a replay has left in the queue.
func (l *look) putBack(ctx context.Context, queue topology.Place, floor message.Instant, p *progress) (all []waiting, cut bool, err error) {
	filter := ledger.Filter{VHost: queue.VHost, Queue: queue.Name, State: message.StateConfirmed, Since: floor}
	cut, err = l.scan(ctx, filter, ledger.OldestFirst, func(item *ledger.Item) bool {
		leg := item.Summary.Leg(queue.Name)
		deliveries, _ := sinceReplay(item, queue.Name)
		overtaken := deliveries > 0 && p.deliveredAt > leg.Since // A requeue goes to the front.
		elsewhere := deliveries == 0 && leg.Via != message.ViaLeg
		if leg.Since > floor && !overtaken && !elsewhere {
			all = append(all, waiting{Leg{item, queue.Name, Seen, leg.Since, leg.Holder, deliveries}, true})
		}
		return true
	})
	return all, cut, err
}

// expected finds an exchange's messages that should have a leg in the queue, and have none.
func (l *look) expected(ctx context.Context, queue topology.Place, exchange string, floor message.Instant, usual func(route) bool) (all []waiting, cut bool, err error) {
	type verdict struct {
		since   message.Instant
		reaches bool
	}
	verdicts, scanned := map[string]verdict{}, l.queues[queue].scanned
	filter, pending := ledger.Filter{VHost: queue.VHost, Exchange: exchange, Since: floor, After: scanned[exchange]}, false
	cut, err = l.scan(ctx, filter, ledger.OldestFirst, func(item *ledger.Item) bool {
		v, judged := verdicts[item.RoutingKey]
		if !judged {
			v.since, v.reaches = l.topology.Reaches(item.Exchange, item.RoutingKey, queue)
			verdicts[item.RoutingKey] = v
		}
		at, confirmed := queuedAt(item)
		switch {
		case at <= floor || item.Summary.Leg(queue.Name) != nil:
		case v.reaches && at >= v.since:
			all = append(all, waiting{Leg{Item: item, Queue: queue.Name, Basis: Inferred, Since: at}, confirmed})
		case usual(route{item.Exchange, item.RoutingKey}):
			all = append(all, waiting{Leg{Item: item, Queue: queue.Name, Basis: Unknown, Since: at}, confirmed})
		}
		if pending = pending || item.Summary.State() == message.StatePending; len(all) == 0 && !pending {
			// The next look goes on from here, so a queue's few messages are found among an exchange's millions.
			scanned[exchange] = item.Seq
		}
		return true
	})
	return all, cut && len(all) > 0, err
}
