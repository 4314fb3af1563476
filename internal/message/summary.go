package message

import "slices"

// Summary is what a message's events add up to.
type Summary struct {
	// Legs has one entry for each queue the message was seen in. The publish
	// itself is a leg with no queue, listed until it is known to have reached one.
	Legs []Leg
	// Publishes lists every time the message was handed to the broker.
	Publishes []Publish
	// Compensations lists its re-sends and replays.
	Compensations []Compensation
	// Deaths lists every time that a leg became dead.
	Deaths []Death
	// Undone lists the kills that have been taken back, once for each leg.
	Undone []ActionID

	// places finds a leg by its queue while a wide fan-out is being derived.
	places map[string]int
	// retries is set once a consumer has retried the message.
	retries bool
}

// searchedLegs is the most legs that are looked through one by one.
const searchedLegs = 16

// Death is a leg becoming dead.
type Death struct {
	Queue  string
	At     Instant
	Reason string
}

// Publish is one send and the broker's answer to it.
type Publish struct {
	Queue   string
	Attempt int
	SentAt  Instant
	// Answer is Acked, Nacked, Returned or Lost; zero while there is none.
	Answer     Kind
	AnsweredAt Instant
	// Rated reports whether the publish belongs in the confirm rate once it is answered.
	Rated bool
}

// Compensation is one re-send or replay.
type Compensation struct {
	Queue string
	// Action is zero for a re-send.
	Action  ActionID
	Outcome Outcome
	// SettledAt is when the broker took it, refused it or was given up on.
	SettledAt Instant
	// SentTwice marks a replay that was cut off and sent again, so it may be a duplicate.
	SentTwice bool
}

// Summary works out the message's state. It orders the events in place.
func (m *Message) Summary() Summary {
	var s Summary
	s.Derive(m)
	return s
}

// Derive sets s to the summary of m, reusing its memory. It orders m's events in place.
func (s *Summary) Derive(m *Message) {
	m.Order()
	s.Legs, s.Publishes, s.Compensations, s.Deaths = s.Legs[:0], s.Publishes[:0], s.Compensations[:0], s.Deaths[:0]
	s.Undone = s.Undone[:0]
	if m.Accepted || len(m.Events) == 0 {
		publish := s.leg(m, "")
		publish.enter(StatePending, m.At, "")
		if m.Accepted {
			publish.Held, publish.ours, publish.SendState = true, true, SendDue
		}
	}
	for i := range m.Events {
		leg := s.leg(m, m.Events[i].Queue)
		leg.latest = max(leg.latest, m.Events[i].Version)
		deaths := leg.Deaths
		if s.apply(leg, &m.Events[i]); leg.Deaths > deaths {
			s.Deaths = append(s.Deaths, Death{leg.Queue, leg.Since, leg.Reason})
		}
	}
	if s.places, s.retries = nil, false; len(s.Legs) > 1 {
		// By index, since a leg is large and this runs for every message that is read.
		kept := 0
		for i := range s.Legs {
			if leg := &s.Legs[i]; leg.State != StateConfirmed || leg.Queue != "" && !leg.movedOn {
				s.Legs[kept] = *leg
				kept++
			}
		}
		s.Legs = s.Legs[:kept]
	}
}

// Lead is the leg whose state the message shows: its worst.
func (s *Summary) Lead() *Leg {
	lead := &s.Legs[0]
	for i := range s.Legs {
		if s.Legs[i].State > lead.State {
			lead = &s.Legs[i]
		}
	}
	return lead
}

// State is the state of the message's worst leg.
func (s *Summary) State() State { return s.Lead().State }

// Held reports whether the ledger may have the only copy for any leg.
func (s *Summary) Held() bool {
	return slices.ContainsFunc(s.Legs, func(l Leg) bool { return l.Held })
}

// Leg finds the leg for a queue, or returns nil.
func (s *Summary) Leg(queue string) *Leg {
	if s.places != nil {
		if i, known := s.places[queue]; known {
			return &s.Legs[i]
		}
		return nil
	}
	for i := range s.Legs {
		if s.Legs[i].Queue == queue {
			return &s.Legs[i]
		}
	}
	return nil
}

func (s *Summary) leg(m *Message, queue string) *Leg {
	if leg := s.Leg(queue); leg != nil {
		return leg
	}
	s.Legs = append(s.Legs, Leg{Queue: queue, Copy: m.Copy, State: StateConfirmed, Since: m.At, Version: m.Recorded, latest: m.Recorded})
	if len(s.Legs) > searchedLegs {
		if s.places == nil {
			s.places = make(map[string]int, min(cap(s.Legs), len(m.Events)))
		}
		for i := len(s.places); i < len(s.Legs); i++ {
			s.places[s.Legs[i].Queue] = i
		}
	}
	return &s.Legs[len(s.Legs)-1]
}

func (s *Summary) apply(leg *Leg, e *Event) {
	if e.Flags.Has(Superseded) {
		s.superseded(leg, e)
		return
	}
	switch e.Kind {
	case Retried:
		s.retries = true
		s.retried(leg, e)
	case Sent:
		s.sent(leg, e)
	case Acked, Nacked, Returned, Lost:
		switch {
		case e.Flags.Has(Suspended):
			s.suspended(leg, e)
		case e.Flags.Has(OfRetry):
			s.retryFailed(leg, e)
		default:
			s.answered(leg, e)
		}
	case Resent:
		s.resent(leg, e)
	case Replayed:
		s.replayed(leg, e)
	case Delivered, Redelivered:
		s.inherit(leg)
		s.takeOver(leg, e)
		s.delivered(leg, e)
	case Consumed, Skipped, Requeued, Rejected:
		s.settled(leg, e)
	case DeadLettered:
		s.inherit(leg)
		s.deadLettered(leg, e)
	case Killed:
		s.killed(leg, e)
	case Restored:
		s.restored(leg, e)
	default:
	}
}

// score sets the outcome of the leg's current compensation, if it has one.
func (s *Summary) score(leg *Leg, outcome Outcome, at Instant) {
	if leg.compensation == 0 {
		return
	}
	compensation := &s.Compensations[leg.compensation-1]
	// A replay that reached several queues is scored by the worst.
	if leg.Queue != compensation.Queue && compensation.Outcome == OutcomeDeadAgain || outcome == OutcomeConfirmed && compensation.Outcome == OutcomeConsumed {
		return
	}
	if !compensation.Outcome.Succeeded() && outcome.Settled() {
		compensation.SettledAt = at
	}
	compensation.Outcome = outcome
}

// inherit lets what happens on a leg score the replay of another leg that sent the message there.
func (s *Summary) inherit(leg *Leg) {
	for i := 0; i < len(s.Legs) && len(s.Compensations) > 0; i++ {
		from := &s.Legs[i]
		if from == leg || from.Action == 0 || from.compensation <= leg.compensation || from.awaitsReplay() {
			continue
		}
		if from.Via == ViaQueue && from.Target == leg.Queue {
			leg.compensation, from.movedOn = from.compensation, true
		} else if from.Via == ViaExchange || from.Via == ViaLeg && from.Queue == "" {
			leg.compensation, from.movedOn = from.compensation, from.Capture.Has(QueueUnknown)
		}
		if leg.compensation == from.compensation && (from.Edited || leg.Edited) {
			leg.Edited, leg.Copy.Content = from.Edited, from.Copy.Content
		}
	}
}

func (s *Summary) startCompensation(leg *Leg, action ActionID) {
	s.Compensations = append(s.Compensations, Compensation{Queue: leg.Queue, Action: action, Outcome: OutcomeQueued})
	leg.compensation = len(s.Compensations)
}
