package message

// Leg is a message's state in one queue or, with no queue, as a publish.
type Leg struct {
	Queue string
	State State
	// Since is when the leg entered its state.
	Since Instant
	// Version is that of the ledger when the leg entered its state. A selection is frozen by it.
	Version Version
	// Reason says why the leg last failed. Success clears it.
	Reason string
	// ReplayError says why the broker did not take the latest replay. Reason then still says why the message failed.
	ReplayError string
	// FailedAt is when the leg first failed, however often it has been replayed or killed since. Success clears it.
	FailedAt Instant
	// Edited reports whether Copy stems from an operator's edit.
	Edited bool
	// Held reports whether the ledger may have the only copy.
	Held bool
	// SendState is what the tap publisher has still to do for the leg.
	SendState SendState
	// Copy is the route and content that a replay starts from.
	Copy Copy
	// Attempt is the number of the leg's latest send.
	Attempt int
	// Step counts the schedule steps used; RetryAt is when the latest is due.
	Step    int
	RetryAt Instant
	// Action, Via and Target describe the latest replay.
	Action ActionID
	Via    Via
	Target string
	// Holder is the consumer that had the latest delivery, at DeliveredAt.
	Holder      string
	DeliveredAt Instant
	Deliveries  int
	Deaths      int
	// WasConsumed reports whether a consumer has ever finished with it here.
	WasConsumed bool
	// MaybeDuplicate reports whether a send may have reached a queue although it did not succeed.
	MaybeDuplicate bool
	// Source is the queue that the latest dead letter was captured from, and Capture holds that event's flags.
	Source  string
	Capture Flags
	// Letter is nil for one that an earlier release captured.
	Letter *Letter

	round
	// ours marks a leg that the tap publisher sends.
	ours bool
	// unanswered counts deliveries that no consumer has answered.
	unanswered int
	// awaitedDeadLetters counts final rejections whose dead letter has not been captured.
	awaitedDeadLetters int
	// compensation is the current entry of Summary.Compensations, counted from 1.
	compensation int
	beforeKill   savedState
	// latest is the highest version among the leg's events so far.
	latest Version
}

// round is what is known since the leg was first published or last replayed.
type round struct {
	// firstAttempt keeps late answers to an earlier round's sends from counting.
	firstAttempt int
	acked        bool
	// nacked means that some queue refused it, so a delivery from another proves nothing.
	nacked bool
	// seen means that it has reached a queue.
	seen bool
	// firstUnseen means that it has been redelivered, and its first delivery has not been seen.
	firstUnseen bool
	// died means that it failed at a consumer, after which the broker's answers change nothing.
	died bool
	// reported means that Reason came from the application itself.
	reported bool
	// movedOn means that a replay sent it to another queue, whose leg now stands for this one.
	movedOn bool
	// retryTo is where its consumer sent the latest retry, and lostRetry means that the broker did not take that.
	retryTo   string
	lostRetry bool
}

// savedState is the part of a leg that a kill sets aside and a restore brings back.
type savedState struct {
	state   State
	held    bool
	send    SendState
	retryAt Instant
	kill    ActionID
}

// SendState is the tap publisher's unfinished work on a leg. Its numbers are stored in ledgers.
type SendState uint8

// The send states.
const (
	SendNone SendState = iota
	// SendDue is to be sent as soon as the broker can take it.
	SendDue
	// SendInFlight has been sent and awaits the broker's answer.
	SendInFlight
)

// Failed reports whether the leg is in a state that a person may replay without a duplicate warning.
func (l *Leg) Failed() bool {
	switch l.State {
	case StateDead, StateRejected, StateUnrouted, StateLost:
		return l.SendState == SendNone
	default:
		return false
	}
}

// HandedBack reports whether the leg has been returned to its Source, and has not been seen since.
func (l *Leg) HandedBack() bool { return l.Via == ViaSource && l.State == StateConfirmed && !l.seen }

// Age is when a failed or killed leg first failed, or when any other entered its state.
func (l *Leg) Age() Instant {
	if l.FailedAt != 0 && (l.State == StateDead || l.State == StateKilled || l.State == StateRejected) {
		return l.FailedAt
	}
	return l.Since
}

// Killable reports whether a kill would stop anything or settle a failure.
func (l *Leg) Killable() bool { return l.Failed() || l.SendState == SendDue }

// enter moves the leg to a state, which cancels any send and schedule.
func (l *Leg) enter(state State, at Instant, reason string) {
	if l.State != state {
		l.State, l.Since, l.Version = state, at, l.latest
	}
	if reason != "" {
		l.Reason = reason
	}
	if state == StateConsumed {
		l.FailedAt = 0
	} else if state == StateDead && l.FailedAt == 0 {
		l.FailedAt = at
	}
	l.SendState, l.RetryAt = SendNone, 0
}

// adopt takes the route, and the content if it has any, that an event saw.
func (l *Leg) adopt(seen *Copy) {
	if seen == nil {
		return
	}
	l.Copy.Exchange, l.Copy.RoutingKey = seen.Exchange, seen.RoutingKey
	if seen.Content.Stored() || seen.Content.Damaged {
		l.Copy.Content = seen.Content
	}
}

func (s *Summary) replayed(leg *Leg, e *Event) {
	if leg.State == StateKilled {
		leg.Held = leg.beforeKill.held
	}
	leg.enter(StateRetrying, e.At, "")
	leg.adopt(e.Copy)
	if leg.ReplayError = ""; e.Copy != nil {
		leg.Edited = e.IsEdit()
	}
	leg.round = round{firstAttempt: leg.Attempt + 1}
	leg.ours, leg.SendState, leg.unanswered = true, SendDue, 0
	leg.Action, leg.Via, leg.Target = e.Action, e.Via, e.Target
	s.startCompensation(leg, e.Action)
}

func (s *Summary) killed(leg *Leg, e *Event) {
	if !leg.Killable() {
		return
	}
	if leg.SendState == SendDue {
		s.score(leg, OutcomeFailed, e.At)
	}
	leg.beforeKill = savedState{leg.State, leg.Held, leg.SendState, leg.RetryAt, e.Action}
	leg.enter(StateKilled, e.At, "")
	leg.Held = false
}

func (s *Summary) restored(leg *Leg, e *Event) {
	if leg.State != StateKilled {
		return
	}
	was := leg.beforeKill
	if was.kill > 0 {
		s.Undone = append(s.Undone, was.kill)
	}
	leg.enter(was.state, e.At, "")
	leg.Held, leg.SendState, leg.RetryAt = was.held, was.send, was.retryAt
	if leg.SendState == SendDue && (leg.State == StateRetrying || leg.Action != 0) {
		s.score(leg, OutcomeQueued, e.At)
	}
}

func (s *Summary) suspended(leg *Leg, e *Event) {
	if leg.SendState != SendNone {
		s.score(leg, OutcomeUnknown, e.At)
	}
	leg.enter(StateDead, e.At, e.Reason)
	leg.MaybeDuplicate = true
	leg.Deaths++
}
