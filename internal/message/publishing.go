package message

// This file is the half of the state function that follows a send to the broker's answer.

func (s *Summary) sent(leg *Leg, e *Event) {
	s.Publishes = append(s.Publishes, Publish{
		Queue: leg.Queue, Attempt: e.Attempt, SentAt: e.At, Rated: !e.Flags.Has(NoConfirm),
	})
	leg.Attempt = e.Attempt
	if leg.arrived() {
		return
	}
	if e.Flags.Has(NoConfirm) {
		leg.enter(StateUnconfirmed, e.At, "")
		return
	}
	leg.enter(StatePending, e.At, "")
	if leg.ours {
		leg.SendState = SendInFlight
	}
	s.score(leg, OutcomeSent, e.At)
}

// arrived reports whether the current round is known to have reached every queue that it should.
func (l *Leg) arrived() bool { return l.acked || l.died || l.seen && !l.nacked }

func (s *Summary) answered(leg *Leg, e *Event) {
	if e.Flags.Has(Republished) {
		leg.healByRepublish(e.At)
		return
	}
	publish := s.publish(leg.Queue, e.Attempt)
	earlier := publish.Answer
	// The first answer stands, and so a return wins over its ack. Only silence can be overruled.
	if earlier != 0 && (earlier != Lost || e.Kind == Lost) {
		return
	}
	publish.Answer, publish.AnsweredAt = e.Kind, e.At
	publish.Rated = publish.Rated && !e.Flags.Has(Unrouted|RolledBack)

	switch {
	case e.Attempt < leg.firstAttempt || leg.died || leg.acked:
	case e.Kind == Acked:
		leg.acked, leg.Held = true, false
		if leg.Queue == "" || !leg.seen {
			s.confirm(leg, e.At)
		}
	case earlier == Lost || e.Attempt != leg.Attempt:
		// That attempt's failure has been acted on already.
	case e.Kind == Nacked && leg.Queue == "":
		// A delivery that overtook this nack ended custody too soon.
		leg.nacked, leg.Held = true, leg.Held || leg.ours && leg.seen
		s.failed(leg, e)
	case !leg.arrived():
		s.failed(leg, e)
	}
}

// healByRepublish ends a failure that its own publisher has made good. The publish's answer stands.
func (l *Leg) healByRepublish(at Instant) {
	if l.State == StateDead && !l.Held {
		l.enter(StateConfirmed, at, "")
		l.Reason, l.acked = "", true
	}
}

// publish finds a send by its attempt. An answer whose send fell in a gap gets an entry of its own.
func (s *Summary) publish(queue string, attempt int) *Publish {
	for i := len(s.Publishes) - 1; i >= 0; i-- {
		if p := &s.Publishes[i]; p.Attempt == attempt && p.Queue == queue {
			return p
		}
	}
	s.Publishes = append(s.Publishes, Publish{Queue: queue, Attempt: attempt})
	return &s.Publishes[len(s.Publishes)-1]
}

func (s *Summary) confirm(leg *Leg, at Instant) {
	leg.enter(StateConfirmed, at, "")
	leg.Reason, leg.Held = "", false
	s.score(leg, OutcomeConfirmed, at)
}

func (s *Summary) failed(leg *Leg, e *Event) {
	outcome := OutcomeFailed
	if e.Kind == Lost && !e.Flags.Has(Final) {
		outcome = OutcomeUnknown
	}
	leg.MaybeDuplicate = leg.MaybeDuplicate || outcome == OutcomeUnknown || e.Kind == Nacked
	switch {
	case e.Flags.Has(RolledBack):
		// Its publisher gave it up. A person who thinks otherwise can restore it, and replay it.
		leg.enter(StateKilled, e.At, e.Reason)
		leg.beforeKill, leg.Held = savedState{state: StateDead, held: leg.Held}, false
	case e.Flags.Has(Interrupted):
		leg.enter(StateLost, e.At, e.Reason)
		leg.SendState = SendDue
		if leg.Action != 0 {
			outcome = OutcomeQueued
		}
	case e.RetryAt != 0:
		leg.enter(StateLost, e.At, e.Reason)
		leg.RetryAt, leg.Step = e.RetryAt, e.Step
	case e.Flags.Has(Unrouted):
		leg.enter(StateUnrouted, e.At, e.Reason)
	case leg.Action != 0 && leg.Queue != "" && leg.Reason != "":
		// The message has not been tried again, so it is no new death and stays in its group.
		leg.enter(StateDead, e.At, "")
		leg.ReplayError = e.Reason
	default:
		leg.enter(StateDead, e.At, e.Reason)
		leg.Deaths++
	}
	s.score(leg, outcome, e.At)
}

func (s *Summary) resent(leg *Leg, e *Event) {
	if leg.State != StateLost {
		return
	}
	leg.enter(StateRetrying, e.At, "")
	leg.SendState = SendDue
	if leg.Action != 0 {
		// Finishing an interrupted replay is part of that replay.
		s.Compensations[leg.compensation-1].SentTwice = true
		return
	}
	s.startCompensation(leg, 0)
}

// reachedQueue takes a sighting in a queue as the answer that the publish may never get.
func (s *Summary) reachedQueue(at Instant) {
	publish := s.Leg("")
	if publish == nil || publish.seen || publish.State == StateRetrying && publish.Action != 0 && publish.Attempt < publish.firstAttempt {
		return
	}
	publish.seen = true
	if !publish.nacked && !publish.acked {
		s.confirm(publish, at)
	}
}
