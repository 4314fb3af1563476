package stuck

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// loopQuiet is how long after its last delivery a loop counts as over.
	loopQuiet = 10 * time.Minute
	// longestHold is the broker's default consumer timeout, after which it takes a delivery back.
	longestHold = 30 * time.Minute
)

// look is one pass over the queues.
type look struct {
	*Service
	report Report
	// legs has the facets of each queue, and moved when a leg last changed state among each exchange's messages.
	legs        map[topology.Place][]ledger.Facet
	moved       map[topology.Place]message.Instant
	unreachable map[string]error
}

func (l *look) run(ctx context.Context) error {
	gaps, err := l.ledger.Gaps(ctx, 0)
	if err != nil {
		return err
	}
	for _, gap := range gaps {
		l.report.Gap = max(l.report.Gap, gap.To)
	}
	facets, err := l.ledger.Facets(ctx)
	if err != nil {
		return err
	}
	l.legs, l.moved = map[topology.Place][]ledger.Facet{}, map[topology.Place]message.Instant{}
	for _, f := range facets {
		queue, exchange := topology.Place{VHost: f.VHost, Name: f.Queue}, topology.Place{VHost: f.VHost, Name: f.Exchange}
		l.legs[queue], l.moved[exchange] = append(l.legs[queue], f), max(l.moved[exchange], f.Last)
	}

	observed := l.topology.Observed()
	slices.SortFunc(observed, topology.Place.Compare)
	l.report.Observed = len(observed)
	memories := make(map[topology.Place]*queueMemory, len(observed))
	for _, queue := range observed {
		memories[queue] = cmp.Or(l.queues[queue], &queueMemory{scanned: map[string]message.Seq{}})
	}
	l.queues = memories
	for _, queue := range observed {
		if err := l.undelivered(ctx, queue); err != nil {
			return err
		}
		if err := l.delivered(ctx, queue); err != nil {
			return err
		}
		if err := l.heldAcrossGap(ctx, queue); err != nil {
			return err
		}
	}
	return nil
}

// has reports whether any leg of a queue has entered a state since an instant.
func (l *look) has(queue topology.Place, state message.State, since message.Instant) bool {
	return slices.ContainsFunc(l.legs[queue], func(f ledger.Facet) bool { return f.State == state && f.Last > since })
}

// scan visits matches until visit returns false, and reports whether it stopped at ScanLimit.
func (l *look) scan(ctx context.Context, f ledger.Filter, order ledger.Order, visit func(*ledger.Item) bool) (cut bool, err error) {
	f.Folded = true
	read := 0
	for item, err := range l.ledger.Scan(ctx, f, order) {
		if read++; err != nil || read > ScanLimit {
			return err == nil, err
		}
		if !visit(item) {
			break
		}
	}
	return false, nil
}

// delivered finds the legs that consumers hold too long, or keep getting again.
func (l *look) delivered(ctx context.Context, queue topology.Place) error {
	r := &l.report
	unanswered, looping := Group{Place: queue, Kind: Unanswered}, Group{Place: queue, Kind: Looping}
	counted := map[message.ID]bool{} // A looping leg changes state between the scans.
	for _, state := range []message.State{message.StateDelivered, message.StateConfirmed, message.StateRejected} {
		since := r.Gap
		if state != message.StateDelivered {
			since = max(since, r.At.Add(-loopQuiet))
		}
		if !l.has(queue, state, since) {
			continue
		}
		filter := ledger.Filter{VHost: queue.VHost, Queue: queue.Name, State: state, Since: since}
		cut, err := l.scan(ctx, filter, ledger.OldestFirst, func(item *ledger.Item) bool {
			leg := item.Summary.Leg(queue.Name)
			if leg.DeliveredAt <= since || counted[item.ID] {
				return true
			}
			counted[item.ID] = true
			deliveries, first := sinceReplay(item, queue.Name)
			found := Leg{Item: item, Queue: queue.Name, Basis: Seen, Since: leg.DeliveredAt, Holder: leg.Holder, Deliveries: deliveries}
			if state == message.StateDelivered && r.At.Sub(leg.DeliveredAt) >= r.Unanswered {
				unanswered.add(found)
			} else if deliveries >= r.Deliveries {
				found.Since = first
				looping.add(found)
			}
			return true
		})
		if err != nil {
			return err
		}
		unanswered.AtLeast, looping.AtLeast = unanswered.AtLeast || cut && state == message.StateDelivered, looping.AtLeast || cut
	}
	r.add(unanswered)
	r.add(looping)
	return nil
}

// heldAcrossGap doubts a queue with an overdue delivery whose answer may have fallen in the gap.
// One from before this start is held no longer, because its connection ended with Tracker.
func (l *look) heldAcrossGap(ctx context.Context, queue topology.Place) error {
	r := &l.report
	since, until := max(l.began, r.At.Add(-r.Unanswered-longestHold)), min(r.Gap, r.At.Add(-r.Unanswered))
	if until <= since || !l.has(queue, message.StateDelivered, since) {
		return nil
	}
	filter := ledger.Filter{VHost: queue.VHost, Queue: queue.Name, State: message.StateDelivered, Since: since, Until: until}
	_, err := l.scan(ctx, filter, ledger.OldestFirst, func(item *ledger.Item) bool {
		at := item.Summary.Leg(queue.Name).DeliveredAt
		held := at > since && at <= until
		if held {
			r.doubt(queue, "a consumer may still hold messages from before the last gap in the record")
		}
		return !held
	})
	return err
}

func (r *Report) doubt(queue topology.Place, why string) {
	r.Unjudged = append(r.Unjudged, Unjudged{queue, why, true})
}

// sinceReplay counts a leg's deliveries since a person last replayed it, and says when the first was.
func sinceReplay(item *ledger.Item, queue string) (deliveries int, first message.Instant) {
	for i := range item.Events {
		switch e := &item.Events[i]; {
		case e.Queue != queue:
		case e.Kind == message.Replayed:
			deliveries, first = 0, 0
		case e.Kind == message.Delivered || e.Kind == message.Redelivered:
			deliveries, first = deliveries+1+e.Repeats, cmp.Or(first, e.At)
		}
	}
	return deliveries, first
}

// add counts a leg, and lists it if it is among the oldest.
func (g *Group) add(leg Leg) {
	g.Count++
	i, _ := slices.BinarySearchFunc(g.Legs, leg.Since+1, func(l Leg, since message.Instant) int { return cmp.Compare(l.Since, since) })
	if i < Listed {
		leg.Item = new(*leg.Item) // A copy, so that a report does not keep whole pages in memory.
		g.Legs = slices.Insert(g.Legs[:min(len(g.Legs), Listed-1)], i, leg)
	}
}

func (r *Report) add(g Group) {
	if g.Count > 0 {
		r.Groups = append(r.Groups, g)
	}
}
