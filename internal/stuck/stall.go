package stuck

// This file judges a queue by the broker's counts, which cover the traffic that Tracker does not see.

import (
	"cmp"
	"context"
	"time"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/verdict"
)

// queueState is what earlier passes have learnt of a queue.
type queueState struct {
	memory
	// floor is an instant before which nothing that entered the queue can be placed there by the ledger.
	floor message.Instant
	// scanned has, by exchange, a position up to which nothing of its is waiting.
	scanned map[string]message.Seq
	// unobserved is set if the broker last showed a consumer that is not observed.
	unobserved bool
	// held has the messages that consumers were last seen to hold. Another copy of one moves its leg on, and hides the first.
	held map[message.ID]bool
	// countedAt is the time of the counts in memory.
	countedAt message.Instant
	// undated is how many are left of the messages that the first count found. The counts cannot tell their age.
	undated int
	// emptySince is when a queue that was stuck was first found empty, or zero if it is not.
	emptySince message.Instant
}

// memory is the part that outlives a restart.
type memory struct {
	topology.Place
	// Waiting is since when messages have been ready and none delivered. Holding is the same for unacked and answered.
	Waiting, Holding message.Instant `json:",omitempty"`
	// Unfinished is since when consumers have had messages and acked none, however many they were given.
	Unfinished message.Instant `json:",omitempty"`
	// StuckAt is when something was last found stuck, until the queue has recovered, and AnsweredAt the last sign of an answer.
	StuckAt, AnsweredAt message.Instant `json:",omitempty"`
	HadConsumers        bool            `json:",omitempty"`
	// NamedAt is when the ledger last named a message that an observed consumer would not finish.
	NamedAt message.Instant `json:",omitempty"`
	// These are the latest counts.
	Ready, Unacked      int   `json:",omitempty"`
	Delivered, Finished int64 `json:",omitempty"`
}

func (s *Service) state(queue topology.Place) *queueState {
	if s.queues[queue] == nil {
		s.queues[queue] = &queueState{memory: memory{Place: queue}, scanned: map[string]message.Seq{}}
	}
	return s.queues[queue]
}

// standing reports whether two counts in a row have shown no movement.
func (s *queueState) standing() bool {
	return s.Waiting != 0 && s.Waiting != s.countedAt || s.Holding != 0 && s.Holding != s.countedAt || s.Unfinished != 0 && s.Unfinished != s.countedAt
}

func (s *queueState) worthSaving() bool { return s.standing() || s.StuckAt != 0 || s.HadConsumers }

// saved leaves out the counts of a queue that moves, which would make every check write.
func (s *queueState) saved() memory {
	if s.standing() || s.StuckAt != 0 {
		return s.memory
	}
	return memory{Place: s.Place, HadConsumers: s.HadConsumers}
}

// observe compares a count with the one before. deliveredAt and answeredAt are the ledger's latest signs of movement.
func (s *queueState) observe(c *counts.Queue, deliveredAt, answeredAt message.Instant, tracked bool) {
	if c.At <= s.countedAt {
		return
	}
	consumers, unacked := *cmp.Or(c.Consumers, new(0)), *cmp.Or(c.Unacked, new(0))
	s.HadConsumers = s.HadConsumers || tracked || consumers > 0
	delivered, finished := s.Delivered, s.Finished
	if c.Totals != nil {
		delivered, finished = c.Totals.Delivered, c.Totals.Finished()
	}
	// Expiry lowers the count too, so where consumers are expected only their deliveries will do, if those are counted.
	drained := c.Ready < s.Ready && (c.Totals == nil || !s.HadConsumers)
	if finished > s.Finished || drained && consumers == 0 {
		s.AnsweredAt = c.At
	}
	// The broker has no total of rejections, which show as deliveries that add nothing to what is held. So does a
	// hung consumer's reconnect, which is why this only restarts the clock, and is no sign of recovery.
	turnedOver := delivered > s.Delivered && unacked == s.Unacked
	s.Waiting = since(s.Waiting, c.At, c.Ready > 0, drained || delivered > s.Delivered || max(deliveredAt, answeredAt) > s.Waiting)
	s.Holding = since(s.Holding, c.At, unacked > 0, finished > s.Finished || turnedOver || unacked < s.Unacked || answeredAt > s.Holding)
	s.Unfinished = since(s.Unfinished, c.At, unacked > 0, finished > s.Finished || answeredAt > s.Unfinished)
	if depth := c.Ready + unacked; s.countedAt == 0 {
		s.undated = depth
	} else {
		s.undated = max(s.undated-max(s.Ready+s.Unacked-depth, int(finished-s.Finished), 0), 0)
	}
	s.countedAt, s.Ready, s.Unacked, s.Delivered, s.Finished = c.At, c.Ready, unacked, delivered, finished
}

// since is when a count last moved, or zero if it is empty.
func since(before, now message.Instant, some, moved bool) message.Instant {
	switch {
	case !some:
		return 0
	case moved || before == 0:
		return now
	default:
		return before
	}
}

// meantToMove is false for a queue that holds messages by design.
func (q *queuePass) meantToMove() bool {
	return q.Purpose == Work && (!q.Broker.Delays || q.state.HadConsumers)
}

// stalled reports whether the broker has had messages ready for too long, and delivered none.
func (q *queuePass) stalled(ctx context.Context) bool {
	s := q.state
	stood := q.report.At.Sub(s.Waiting)
	if s.Waiting == 0 || stood < q.report.Undelivered || !q.meantToMove() || q.lastEntered(message.StateDelivered, message.StateConsumed) > s.Waiting {
		return false
	}
	if s.countedAt.Sub(s.Waiting) < q.options.Lag {
		q.ask(ctx)
	}
	seen := q.Broker.Consumers != nil && q.Unobserved == 0 && (q.Broker.Exact || s.countedAt.Sub(s.Waiting) >= q.options.Lag)
	counted := q.Broker.Totals != nil && s.countedAt.Sub(s.Waiting) >= q.options.Lag
	return q.Broker.At != 0 && q.Broker.Ready > 0 && (seen || counted)
}

// heldUnobserved counts the messages that the broker has had out for too long, with no answer, beyond those that observed consumers hold.
func (q *queuePass) heldUnobserved() int {
	s, c := q.state, &q.Broker
	if c.Unacked == nil || c.Totals == nil || c.Stream || s.Holding == 0 || s.countedAt.Sub(s.Holding) < max(q.report.Unanswered, q.options.Lag) || q.answeredAt() > s.Holding {
		return 0
	}
	return max(*c.Unacked-q.Holding, 0)
}

// visibility says whether a stuck message would have been found.
func (q *queuePass) visibility() verdict.Verdict {
	switch c := &q.Broker; {
	case c.Down != "":
		return verdict.Doubt("the broker reports it as "+c.Down, "bring its nodes back")
	case c.At == 0 && c.Doubt.Why != "":
		return c.Doubt
	case c.At == 0:
		return verdict.Doubt("it has not been counted yet", "wait for the next check")
	case q.report.At.Sub(c.At) > max(q.report.Undelivered, time.Minute):
		return verdict.Doubt("it is idle and may have x-expires, so the broker is seldom asked about it", counts.UseManagement)
	case c.Stream:
	case c.Unacked == nil && q.Unobserved > 0:
		return verdict.Doubt("it has a consumer that goes round the tap, so Tracker cannot see what is held", "connect that consumer through the wire tap, or "+counts.UseManagement)
	case c.Unacked != nil && c.Totals == nil && c.Ready+*c.Unacked > 0 && (c.Consumers == nil || q.Unobserved > 0):
		return verdict.Doubt("it has a consumer that goes round the tap, and the broker has no totals to show whether it moves",
			"connect that consumer through the wire tap, or turn on the broker's metrics collector")
	case q.Unobserved > 0 && q.state.Unfinished != 0 && q.state.countedAt.Sub(q.state.Unfinished) >= max(q.report.Unanswered, q.options.Lag):
		return verdict.Doubt("its consumer goes round the tap and acks nothing that it gets, so messages may be looping", "it must ack one, or connect through the wire tap")
	}
	return verdict.Good()
}

// backlog is unknown while messages that may be older than any threshold have nobody to take them.
func (q *queuePass) backlog() verdict.Verdict {
	if q.state.undated == 0 || q.Broker.Ready == 0 || q.Observed+q.Unobserved > 0 || q.Broker.Stream || !q.meantToMove() {
		return verdict.Good()
	}
	return verdict.Doubt("it has no consumer, and holds messages of unknown age that were there when Tracker first looked",
		"start its consumer, or capture it if it is a dead-letter queue")
}

// recovery keeps a queue that was stuck unknown until it has moved. A restart or a reconnect takes messages back from a hung
// consumer, so for as long as a new hang would take to show, a message held for more than a moment counts against it too.
func (q *queuePass) recovery() verdict.Verdict {
	s, r := q.state, &q.report
	if s.StuckAt == 0 || q.Broker.At == 0 {
		return verdict.Good()
	}
	held := q.Holding
	if q.Unobserved > 0 && q.Broker.Unacked != nil {
		held = *q.Broker.Unacked
	}
	if q.Broker.Ready > 0 || held > 0 || *cmp.Or(q.Broker.Unacked, new(0)) > 0 {
		s.emptySince = 0
	} else if s.emptySince < s.StuckAt {
		s.emptySince = r.At
	}
	// A message that has just been delivered again is for a time in no count, so the queue must stay empty for longer.
	settle := q.options.Lag / 5
	if q.Unobserved > 0 {
		settle = q.options.Lag
	}
	empty := s.emptySince != 0 && q.Broker.At > s.StuckAt && r.At.Sub(s.emptySince) >= settle
	watched := r.At.Sub(max(s.StuckAt, q.began)) > max(r.Undelivered, r.Unanswered)+q.options.Lag
	switch {
	case !empty && max(s.AnsweredAt, q.answeredAt()) <= s.StuckAt && (q.meantToMove() || held > 0):
		return verdict.Doubt("messages were stuck in it, and no consumer has finished one since", "a consumer must ack or reject one, or the queue be emptied")
	case q.Unobserved > 0 && held > q.Holding && r.At.Sub(s.NamedAt) < longestHold: // The answers may all be to other messages.
		return verdict.Doubt("messages were stuck in it, and a consumer that goes round the tap may hold them now", "it must hold none, or connect through the wire tap")
	case !watched && (q.oldestHold != 0 && r.At.Sub(q.oldestHold) > q.options.Lag/3 || s.Holding != 0 && s.countedAt.Sub(s.Holding) >= q.options.Lag):
		return verdict.Doubt("messages were stuck in it, and a consumer is holding some again", "the consumer must answer them")
	case watched && r.Thresholds == q.options.Thresholds:
		s.StuckAt, s.NamedAt = 0, 0
	}
	return verdict.Good()
}
