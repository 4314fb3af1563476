package message

// This file is the half of the state function that follows a delivery to the consumer's answer.

// ReasonRejected is all that the broker, or the wire tap, knows of why a consumer refused a message.
const ReasonRejected = "rejected"

func (s *Summary) delivered(leg *Leg, e *Event) {
	s.reachedQueue(e.At)
	leg.Deliveries += 1 + e.Repeats
	if leg.awaitsReplay() {
		return
	}
	overtaken := leg.overtook(e)
	if leg.firstUnseen = e.Kind == Redelivered && (leg.firstUnseen || !leg.seen); overtaken {
		leg.unanswered++ // Its requeue then changes nothing, while any other answer counts.
		return
	}
	if !leg.died && !leg.seen {
		// This ends a replay's wait for its confirm, which may never come, so it must end custody too.
		leg.Held = false
		s.score(leg, OutcomeConfirmed, e.At)
	}
	leg.enter(StateDelivered, e.At, "")
	leg.adopt(e.Copy)
	leg.Holder, leg.DeliveredAt, leg.seen = e.Actor, e.At, true
	leg.unanswered++
}

// overtook reports whether the leg's outcome is newer than a delivery that was seen after it.
func (l *Leg) overtook(e *Event) bool {
	if !e.Flags.Has(Late) {
		// A first delivery can wait in the network, or in a frozen node, until its redelivery has been handled.
		return l.State == StateConsumed && l.firstUnseen && e.Kind == Delivered
	}
	switch l.State {
	case StateConsumed:
		return true
	case StateRejected, StateDead, StateKilled:
		// One that dead-lettering has rerouted may be on its way back from a retry queue.
		return e.Kind == Redelivered || e.Copy == nil
	default:
		return false
	}
}

// awaitsReplay reports whether a replay has yet to leave, so that anything seen now is an older copy.
func (l *Leg) awaitsReplay() bool { return l.State == StateRetrying && l.Attempt < l.firstAttempt }

func (s *Summary) settled(leg *Leg, e *Event) {
	if e.Flags.Has(Reported) {
		leg.Reason, leg.reported = e.Reason, true
		return
	}
	// An answer whose delivery fell in a gap still counts, unless it is a late one from before a replay.
	expected := leg.unanswered > 0 || leg.Deliveries == 0 && leg.Deaths == 0 ||
		leg.State == StateRejected && e.Flags.Has(Final)
	leg.unanswered = max(leg.unanswered-1, 0)
	if !expected && !e.Flags.Has(Custody) {
		return
	}
	s.reachedQueue(e.At)
	reason := e.Reason
	if leg.reported && reason == ReasonRejected {
		reason = "" // The error that the application reported says more.
	}
	switch {
	case e.Kind == Requeued:
		// The next consumer's delivery can be seen before the close that freed it.
		if leg.State == StateDelivered && (leg.unanswered == 0 || e.Actor == leg.Holder) {
			leg.enter(StateConfirmed, e.At, e.Reason)
		}
	case e.Kind == Rejected && e.Flags.Has(Final):
		leg.awaitedDeadLetters++
		leg.adopt(e.Copy)
		s.die(leg, e.At, reason)
		leg.Held = leg.Held || e.Flags.Has(Custody)
	case e.Kind == Rejected:
		leg.enter(StateRejected, e.At, reason)
		leg.RetryAt, leg.Step = e.RetryAt, GraceStep
	case e.Kind == Skipped && leg.State == StateDead:
		// A skipped duplicate says nothing of the copy that died.
	default:
		leg.enter(StateConsumed, e.At, "")
		leg.Reason, leg.Held, leg.WasConsumed = "", false, true
		s.score(leg, OutcomeConsumed, e.At)
	}
}

func (s *Summary) deadLettered(leg *Leg, e *Event) {
	s.reachedQueue(e.At)
	reason := e.Reason
	if e.Flags.Has(AfterRejection) {
		if leg.awaitedDeadLetters > 0 {
			leg.awaitedDeadLetters--
			// Capture can lag: this death was dealt with before its dead letter arrived.
			if leg.State == StateConsumed || leg.State == StateKilled || leg.State == StateDelivered || leg.awaitsReplay() {
				return
			}
		}
		if leg.Reason != "" && (leg.reported || leg.State == StateDead || leg.State == StateRejected) {
			reason = leg.Reason // The handler's error says more than "rejected".
		}
	}
	if leg.State == StateConsumed {
		// Frameworks publish to their error queue and then ack: that ack was no success.
		leg.WasConsumed = false
	}
	leg.adopt(e.Copy)
	if leg.Via == ViaSource && !leg.seen && !leg.died && !leg.awaitsReplay() && e.Source == leg.Source {
		// It is the letter that was handed back, and has not failed again.
		s.score(leg, OutcomeConfirmed, e.At)
		leg.enter(StateDead, e.At, reason)
		leg.compensation = 0
	}
	s.die(leg, e.At, reason)
	if e.Letter != nil && e.Letter.DiedAt != 0 {
		leg.FailedAt = min(leg.FailedAt, e.Letter.DiedAt)
	}
	// For the same reason, the ack that is still to come must not heal the leg.
	leg.unanswered = 0
	if e.Source != "" {
		leg.Source, leg.Capture, leg.Letter = e.Source, e.Flags, e.Letter
		leg.Held = leg.Held || !e.Flags.Has(Copied)
	}
}

func (s *Summary) die(leg *Leg, at Instant, reason string) {
	if leg.State != StateDead {
		leg.Deaths++
	}
	leg.enter(StateDead, at, reason)
	leg.died, leg.ReplayError = true, ""
	s.score(leg, OutcomeDeadAgain, at)
}
