package stuck

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// loopQuiet is how long after its last delivery a loop counts as over.
	loopQuiet = 10 * time.Minute
	// longestHold is the broker's default consumer timeout, after which it takes a delivery back. From RabbitMQ 4.3 a classic queue has none.
	longestHold = 30 * time.Minute
)

// delivered finds the messages that consumers hold too long, or keep getting again. Of the latter, ready has those now in the queue.
func (q *queuePass) delivered(ctx context.Context) (unanswered, looping Group, ready map[message.ID]bool, err error) {
	unanswered, looping, ready = Group{Kind: Unanswered}, Group{Kind: Looping}, map[message.ID]bool{}
	r, visited, held := &q.report, map[message.ID]bool{}, map[message.ID]bool{}
	visit := func(item *ledger.Item) bool {
		leg := item.Summary.Leg(q.Name)
		if leg == nil || visited[item.ID] { // A looping leg changes state between the scans.
			return true
		}
		visited[item.ID] = true
		deliveries, first := sinceReplay(item, q.Name)
		holds, earlier := q.holds(item)
		if len(holds) > 0 {
			held[item.ID], q.Holding, q.oldestHold = true, q.Holding+len(holds), min(cmp.Or(q.oldestHold, holds[0].at), holds[0].at)
		}
		loops := deliveries >= r.Deliveries && leg.DeliveredAt > max(r.Gap, r.At.Add(-loopQuiet)) &&
			slices.Contains([]message.State{message.StateDelivered, message.StateConfirmed, message.StateRejected}, leg.State)
		switch {
		case len(holds) > 0 && (r.At.Sub(holds[0].at) >= r.Unanswered || !loops && r.At.Sub(holds[0].at)+earlier >= r.Unanswered):
			since := holds[0].at.Add(-earlier)
			unanswered.add(newLeg(item, q.Name, Seen, since, holds[0].by, deliveries))
			unanswered.heldBy(holds[0].by, 1, since)
		case loops:
			looping.add(newLeg(item, q.Name, Seen, first, leg.Holder, deliveries))
			if leg.State == message.StateConfirmed {
				ready[item.ID] = true
			}
		}
		return true
	}
	for _, state := range []message.State{message.StateDelivered, message.StateConfirmed, message.StateRejected} {
		since := max(r.Gap, r.At.Add(-loopQuiet))
		entered := since
		if state == message.StateDelivered {
			// After a requeue that was not seen, the next delivery leaves the leg in the state that it entered long ago.
			since, entered = min(since, q.runningSince()), 0
		}
		if !q.has(q.Place, state, entered) {
			continue
		}
		cut, err := q.scan(ctx, ledger.Filter{VHost: q.VHost, Queue: q.Name, State: state, Since: since}, ledger.OldestFirst, visit)
		if err != nil {
			return unanswered, looping, nil, err
		}
		unanswered.AtLeast, looping.AtLeast = unanswered.AtLeast || cut && state == message.StateDelivered, looping.AtLeast || cut
	}
	var movedOn []message.ID
	for id := range q.state.held {
		if !visited[id] {
			movedOn = append(movedOn, id)
		}
	}
	if len(movedOn) > 0 {
		if _, err := q.scan(ctx, ledger.Filter{IDs: movedOn}, ledger.OldestFirst, visit); err != nil {
			return unanswered, looping, nil, err
		}
	}
	q.state.held = held
	if others := q.heldUnobserved(); others > 0 && q.Unobserved > 0 {
		unanswered.Count += others
		unanswered.heldBy(UnobservedHolder, others, q.state.Holding)
	} else if others > 0 {
		// A cancelled consumer, one that uses basic.get, or a delivery that fell in a gap.
		unanswered.Count, unanswered.AtLeast = unanswered.Count+others, false
		unanswered.heldBy(UnknownHolder, others, q.state.Holding)
	}
	return unanswered, looping, ready, nil
}

// hold is a delivery that has had no answer.
type hold struct {
	by   string
	at   message.Instant
	node message.Node
}

// holds lists a message's open deliveries in the queue, oldest first. earlier is how long consumers have had it before
// without finishing, since a hung consumer that reconnects gets the same message again.
func (q *queuePass) holds(item *ledger.Item) (open []hold, earlier time.Duration) {
	end := func(i int, at message.Instant) {
		earlier += max(min(at, q.endOfRun(open[i].at)).Sub(open[i].at), 0)
		open = slices.Delete(open, i, i+1)
	}
	copies := 1
	for i := range item.Events {
		e := &item.Events[i]
		if e.Queue != q.Name || e.Flags.Has(message.Reported) {
			continue
		}
		own := slices.IndexFunc(open, func(h hold) bool { return h.by == e.Actor })
		switch e.Kind {
		case message.Replayed, message.Retried:
			copies = len(open) + 1
		case message.Delivered, message.Redelivered:
			if len(open) >= copies { // The broker has taken it back, though that was not seen.
				end(max(own, 0), e.At)
			}
			open = append(open, hold{e.Actor, e.At, e.Node})
		case message.Requeued:
			if own >= 0 {
				end(own, e.At)
			}
		case message.Consumed, message.Rejected, message.Skipped:
			if own >= 0 {
				open = slices.Delete(open, own, own+1)
			}
			earlier = 0
		default:
		}
	}
	return slices.DeleteFunc(open, func(h hold) bool { return !q.stillHeld(h) }), earlier
}

// endOfRun is the latest that a delivery is known to have lasted, if Tracker crashed after it.
func (q *queuePass) endOfRun(at message.Instant) message.Instant {
	end := q.report.At
	for _, gap := range q.gaps {
		if gap.To > at {
			end = min(end, gap.From)
		}
	}
	return end
}

// stillHeld is false for a delivery that has ended unseen, or may have.
func (q *queuePass) stillHeld(h hold) bool {
	r := &q.report
	switch age := r.At.Sub(h.at); {
	case q.hasEnded(h):
	case q.Broker.Unacked != nil && *q.Broker.Unacked == 0 && q.Broker.Totals != nil && q.Broker.At.Sub(h.at) > max(q.options.Lag, time.Minute):
	case h.at > q.ownGap:
		return true
	case age >= r.Unanswered && (age < r.Unanswered+longestHold || q.Observed > 0 && q.answeredAt() < r.Gap):
		q.doubt("a consumer may still hold messages from before the last gap in the record", "they must be answered or requeued")
	}
	return false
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
