package stuck

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/verdict"
)

// maxAsked bounds a pass's own passive declares. Past it, the counts of the last check serve.
const maxAsked = 300

// pass is one look at every known queue.
type pass struct {
	*Service
	report Report
	// legs has the facets of each queue, and moved when a leg last changed state among each exchange's messages.
	legs  map[topology.Place][]ledger.Facet
	moved map[topology.Place]message.Instant
	gaps  []ledger.Gap
	// ownGap is the end of the latest gap that a running Tracker may have had. Another node's crash is none.
	ownGap message.Instant
	nodes  []ledger.NodeStatus
	asker  *counts.Asker
	asked  int
}

func (p *pass) run(ctx context.Context) (err error) {
	if p.gaps, err = p.ledger.Gaps(ctx, 0); err != nil {
		return err
	}
	for _, gap := range p.gaps {
		if p.report.Gap = max(p.report.Gap, gap.To); !gap.IsCrash() || !p.ledger.IsShared() {
			p.ownGap = max(p.ownGap, gap.To)
		}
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
	if p.report.Coverage, err = p.coverage(ctx, facets); err != nil {
		return err
	}

	places, tracked, known := slices.AppendSeq(p.names(), maps.Keys(p.counted.Queues)), map[topology.Place]bool{}, map[topology.Place]bool{}
	for _, place := range p.topology.Observed() {
		tracked[place] = true
	}
	slices.SortFunc(places, topology.Place.Compare)
	for _, place := range slices.Compact(places) {
		q := &queuePass{pass: p, Queue: Queue{Place: place, Verdict: verdict.Good(), Purpose: p.options.Purpose(place)}, state: p.state(place), tracked: tracked[place]}
		if err := q.run(ctx); err != nil {
			return err
		}
		if known[place] = !q.gone; !q.gone {
			p.report.Queues = append(p.report.Queues, q.Queue)
		}
	}
	maps.DeleteFunc(p.addressed.queues, func(place topology.Place, _ bool) bool { return !known[place] })
	// While the list of queues is missing, so may be one that still stands still.
	maps.DeleteFunc(p.queues, func(place topology.Place, _ *queueState) bool {
		exists, met := known[place]
		return !exists && (met || p.counted.Unlisted == nil || errors.Is(p.counted.Unlisted, counts.ErrNoManagement))
	})
	return ctx.Err()
}

// queuePass is a pass's look at one queue.
type queuePass struct {
	*pass
	Queue
	state *queueState
	// tracked means that an observed consumer has used it.
	tracked     bool
	fresh, gone bool
	// oldestHold is the time of the oldest delivery that an observed consumer has not answered.
	oldestHold message.Instant
}

func (q *queuePass) run(ctx context.Context) error {
	var counted bool
	if q.Broker, counted = q.counted.Queues[q.Place]; counted {
		q.state.observe(&q.Broker, q.lastEntered(message.StateDelivered), q.answeredAt(), q.tracked)
	}
	q.countConsumers()
	// An extra consumer may only be one that has just left, since counts lag.
	if !counted || q.Unobserved > 0 && q.tracked && !q.state.unobserved || q.state.StuckAt != 0 && q.Broker.Ready == 0 {
		q.ask(ctx)
	}
	q.state.unobserved = q.Unobserved > 0
	if q.gone || q.Purpose == Captured {
		q.Unobserved, q.state.memory, q.state.countedAt = 0, memory{Place: q.Place}, 0
		return nil
	}
	unanswered, looping, loopingReady, err := q.delivered(ctx)
	if err != nil {
		return err
	}
	undelivered, err := q.undelivered(ctx, loopingReady)
	if err != nil || q.gone {
		return err
	}
	var found []string
	for _, g := range []Group{undelivered, unanswered, looping} {
		if g.Count > 0 {
			g.Place, g.Broker = q.Place, q.Broker
			g.trim()
			q.report.Groups, q.Stuck, found = append(q.report.Groups, g), q.Stuck+g.Count, append(found, g.Summary())
		}
	}
	if len(found) == 0 {
		if err := q.doubtRetries(ctx); err != nil {
			return err
		}
		q.Verdict = verdict.Worst(q.visibility(), q.recovery(), q.Verdict, q.backlog())
		return nil
	}
	if q.Verdict = verdict.Bad("%s", strings.Join(found, ", ")); q.report.Thresholds == q.options.Thresholds {
		q.state.StuckAt = q.report.At
		if len(unanswered.Legs)+len(looping.Legs) > 0 {
			q.state.NamedAt = q.report.At
		}
	}
	return nil
}

// ask replaces the queue's counts with exact ones, once in a pass.
func (q *queuePass) ask(ctx context.Context) {
	if q.fresh {
		return
	}
	if q.fresh, q.asked = true, q.asked+1; q.asked > maxAsked {
		return
	}
	before := q.topology.Consumers(q.Place)
	asked, exists := q.asker.Ask(ctx, q.Place)
	q.Broker, q.gone = asked, !exists
	q.countConsumers()
	q.Unobserved = max(q.Unobserved-max(before-q.Observed, 0), 0)
}

// countConsumers also raises the floor: the ledger cannot place a message in a queue that has since been empty, or taken from unseen.
func (q *queuePass) countConsumers() {
	q.Observed, q.Unobserved = q.topology.Consumers(q.Place), 0
	if q.Broker.Consumers != nil {
		q.Unobserved = max(*q.Broker.Consumers-q.Observed, 0)
	}
	if q.Broker.At != 0 && (q.Broker.Ready == 0 || q.Unobserved > 0 && q.state.unobserved) {
		q.state.floor = max(q.state.floor, q.Broker.At.Add(-q.lag()))
	}
}

// lag is how much older than they seem the queue's counts of ready messages and consumers may be.
func (q *queuePass) lag() time.Duration {
	if q.Broker.Exact {
		return 0
	}
	return q.options.Lag
}

func (q *queuePass) doubt(why, toKnow string) {
	q.Verdict = verdict.Worst(q.Verdict, verdict.Doubt(why, toKnow))
}

// lastEntered is when one of the queue's legs last entered any of some states.
func (q *queuePass) lastEntered(states ...message.State) (last message.Instant) {
	for _, f := range q.legs[q.Place] {
		if slices.Contains(states, f.State) {
			last = max(last, f.Last)
		}
	}
	return last
}

// answeredAt is when a consumer was last seen to finish with one of the queue's messages.
func (q *queuePass) answeredAt() message.Instant {
	return q.lastEntered(message.StateConsumed, message.StateRejected, message.StateDead)
}

// has reports whether any leg of a queue has entered a state since an instant.
func (p *pass) has(queue topology.Place, state message.State, since message.Instant) bool {
	return slices.ContainsFunc(p.legs[queue], func(f ledger.Facet) bool { return f.State == state && f.Last > since })
}

// scan visits matches until visit returns false, and reports whether it stopped at ScanLimit. visit must not keep the item.
func (p *pass) scan(ctx context.Context, f ledger.Filter, order ledger.Order, visit func(*ledger.Item) bool) (cut bool, err error) {
	f.Folded, f.Transient = true, true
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
