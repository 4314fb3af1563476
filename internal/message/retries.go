package message

import "slices"

// This file is the part of the state function that follows a consumer's own retries. The consumer publishes the
// message again, under the same id, so a chain of retries is one leg with several deliveries.

// retried takes the place of the consumer's answer, which may have come just before it.
func (s *Summary) retried(leg *Leg, e *Event) {
	s.reachedQueue(e.At)
	leg.unanswered = max(leg.unanswered-1, 0)
	switch leg.State {
	case StateDelivered:
		if leg.unanswered > 0 && e.Actor != leg.Holder {
			return // The next consumer's delivery was seen first.
		}
	case StateConsumed:
		if !e.Flags.Has(AfterAnswer) {
			return
		}
		leg.WasConsumed = false
		s.reopen(leg)
	case StateDead:
		if !s.undoDeath(leg) {
			return
		}
	case StateConfirmed, StateRejected:
	default:
		return
	}
	leg.enter(StateRetrying, e.At, e.Reason)
	leg.retryTo, leg.reported = e.Target, leg.reported || e.Reason != ""
}

// InRetry reports whether the leg waits for a retry that its consumer published.
func (l *Leg) InRetry() bool { return l.State == StateRetrying && l.SendState == SendNone }

// retryFailed follows the broker's refusal of a retry. The consumer has let go of the message, so nothing will bring it back.
func (s *Summary) retryFailed(leg *Leg, e *Event) {
	switch {
	case !leg.InRetry():
	case e.Flags.Has(RolledBack):
		leg.enter(StateDelivered, e.At, "")
		leg.unanswered++
	default:
		s.die(leg, e.At, e.Reason)
		leg.MaybeDuplicate = leg.MaybeDuplicate || e.Kind == Nacked || e.Kind == Lost && !e.Flags.Has(Final)
		leg.lostRetry = true
	}
}

// superseded follows a delivery or a dead letter that another copy stands for. Only a requeue changes anything.
func (s *Summary) superseded(leg *Leg, e *Event) {
	if e.Kind == Requeued && (leg.InRetry() || leg.State == StateDead && leg.lostRetry && s.undoDeath(leg)) {
		leg.enter(StateConfirmed, e.At, e.Reason)
	}
}

// undoDeath takes back a death that proves to have been none, unless the ledger has taken its dead letter.
func (s *Summary) undoDeath(leg *Leg) bool {
	if leg.Held {
		return false
	}
	for i, death := range slices.Backward(s.Deaths) {
		if death.Queue == leg.Queue {
			s.Deaths, leg.Deaths = slices.Delete(s.Deaths, i, i+1), leg.Deaths-1
			break
		}
	}
	leg.died, leg.lostRetry, leg.awaitedDeadLetters = false, false, 0
	s.reopen(leg)
	return true
}

// reopen takes back the outcome of a replay that is still being tried.
func (s *Summary) reopen(leg *Leg) {
	if leg.compensation != 0 {
		s.Compensations[leg.compensation-1].Outcome = OutcomeConfirmed
	}
}

// takeOver ends the wait of each leg that sent its retry to this queue, which has a consumer of its own.
func (s *Summary) takeOver(leg *Leg, e *Event) {
	for i := 0; s.retries && i < len(s.Legs); i++ {
		if from := &s.Legs[i]; from != leg && from.InRetry() && from.retryTo == leg.Queue {
			from.enter(StateConsumed, e.At, "")
			from.Reason, from.Held = "", false
			leg.compensation = max(leg.compensation, from.compensation)
		}
	}
}
