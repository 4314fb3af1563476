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

// pass is one check of every observed queue.
type pass struct {
	*Service
	report Report
	// legs has the facets of each queue, and moved when a leg last changed state among each exchange's messages.
	legs        map[topology.Place][]ledger.Facet
	moved       map[topology.Place]message.Instant
	unreachable map[string]error
}

func (p *pass) run(ctx context.Context) error {
	gaps, err := p.ledger.Gaps(ctx, 0)
	if err != nil {
		return err
	}
	for _, gap := range gaps {
		p.report.Gap = max(p.report.Gap, gap.To)
	}
	facets, err := p.ledger.Facets(ctx)
	if err != nil {
		return err
	}
	p.legs, p.moved = map[topology.Place][]ledger.Facet{}, map[topology.Place]message.Instant{}
	for _, f := range facets {
		queue, exchange := topology.Place{VHost: f.VHost, Name: f.Queue}, topology.Place{VHost: f.VHost, Name: f.Exchange}
		p.legs[queue], p.moved[exchange] = append(p.legs[queue], f), max(p.moved[exchange], f.Last)
	}

	observed := p.topology.Observed()
	slices.SortFunc(observed, topology.Place.Compare)
	p.report.Observed = len(observed)
	states := make(map[topology.Place]*queueState, len(observed))
	for _, queue := range observed {
		states[queue] = cmp.Or(p.queues[queue], &queueState{scanned: map[string]message.Seq{}})
	}
	p.queues = states
	for _, queue := range observed {
		if err := p.undelivered(ctx, queue); err != nil {
			return err
		}
		if err := p.delivered(ctx, queue); err != nil {
			return err
		}
		if err := p.heldAcrossGap(ctx, queue); err != nil {
			return err
		}
	}
	return nil
}

// has reports whether any leg of a queue has entered a state since an instant.
func (p *pass) has(queue topology.Place, state message.State, since message.Instant) bool {
	return slices.ContainsFunc(p.legs[queue], func(f ledger.Facet) bool { return f.State == state && f.Last > since })
}

// scan visits matches until visit returns false, and reports whether it stopped at ScanLimit.
func (p *pass) scan(ctx context.Context, f ledger.Filter, order ledger.Order, visit func(*ledger.Item) bool) (cut bool, err error) {
	f.Folded = true
	read := 0
	for item, err := range p.ledger.Scan(ctx, f, order) {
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
func (p *pass) delivered(ctx context.Context, queue topology.Place) error {
	r := &p.report
	unanswered, looping := Group{Place: queue, Kind: Unanswered}, Group{Place: queue, Kind: Looping}
	counted := map[message.ID]bool{} // A looping leg changes state between the scans.
	for _, state := range []message.State{message.StateDelivered, message.StateConfirmed, message.StateRejected} {
		since := r.Gap
		if state != message.StateDelivered {
			since = max(since, r.At.Add(-loopQuiet))
		}
		if !p.has(queue, state, since) {
			continue
		}
		filter := ledger.Filter{VHost: queue.VHost, Queue: queue.Name, State: state, Since: since}
		cut, err := p.scan(ctx, filter, ledger.OldestFirst, func(item *ledger.Item) bool {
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

// heldAcrossGap marks a queue as in doubt if it has an overdue delivery whose ack may have fallen in the gap. Deliveries
// from before this start are left out, because their connections ended when Tracker stopped.
func (p *pass) heldAcrossGap(ctx context.Context, queue topology.Place) error {
	r := &p.report
	since, until := max(p.began, r.At.Add(-r.Unanswered-longestHold)), min(r.Gap, r.At.Add(-r.Unanswered))
	if until <= since || !p.has(queue, message.StateDelivered, since) {
		return nil
	}
	filter := ledger.Filter{VHost: queue.VHost, Queue: queue.Name, State: message.StateDelivered, Since: since, Until: until}
	_, err := p.scan(ctx, filter, ledger.OldestFirst, func(item *ledger.Item) bool {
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
	i, _ := slices.BinarySearchFunc(g.Legs, leg.Since+1, func(p Leg, since message.Instant) int { return cmp.Compare(p.Since, since) })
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
