package message

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is a kind of event. Its numbers are stored in ledgers: append only.
type Kind uint8

// The kinds of event.
const (
	Sent Kind = iota + 1
	Acked
	Nacked
	Returned
	Lost
	Delivered
	Redelivered
	Consumed
	Requeued
	Rejected
	Skipped
	DeadLettered
	Resent
	Replayed
	Killed
	Restored
	Retried

	// KindLimit is one more than the highest Kind.
	KindLimit
)

func (k Kind) String() string {
	return nameOf(k, "sent", "acked", "nacked", "returned", "lost", "delivered", "redelivered", "consumed",
		"requeued", "rejected", "skipped", "dead-lettered", "resent", "replayed", "killed", "restored", "retried")
}

// Kinds lists every kind of event.
func Kinds() []Kind { return valuesBelow(KindLimit) }

// ParseKind reads an event's name, forgiving case and surrounding space.
func ParseKind(text string) (Kind, error) { return parseName("an event", text, Kinds()) }

// MarshalText implements encoding.TextMarshaler.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Kind) UnmarshalText(text []byte) (err error) {
	*k, err = ParseKind(string(text))
	return err
}

// State is where a leg stands. A higher State is worse. Its numbers are stored in ledgers.
type State uint8

// The states, from best to worst.
const (
	StateConsumed State = iota + 1
	StateKilled
	StateUnrouted
	StateDelivered
	StateConfirmed
	StateUnconfirmed
	StatePending
	StateRetrying
	StateRejected
	StateLost
	StateDead

	stateLimit
)

func (s State) String() string {
	return nameOf(s, "consumed", "killed", "unrouted", "delivered", "confirmed", "unconfirmed", "pending",
		"retrying", "rejected", "lost", "dead")
}

// States lists every state, from best to worst.
func States() []State { return valuesBelow(stateLimit) }

// ParseState reads a state's name, forgiving case and surrounding space.
func ParseState(text string) (State, error) { return parseName("a state", text, States()) }

// MarshalText implements encoding.TextMarshaler.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *State) UnmarshalText(text []byte) (err error) {
	*s, err = ParseState(string(text))
	return err
}

// Outcome is what became of a re-send or replay. Its numbers are stored in ledgers: append only.
type Outcome uint8

// The outcomes.
const (
	// OutcomeQueued waits for the broker to be reachable.
	OutcomeQueued Outcome = iota + 1
	// OutcomeSent waits for the broker's answer.
	OutcomeSent
	OutcomeConfirmed
	OutcomeConsumed
	OutcomeDeadAgain
	// OutcomeFailed means that the broker refused it, or that it was killed before it left.
	OutcomeFailed
	// OutcomeUnknown means that the broker never answered.
	OutcomeUnknown

	outcomeLimit
)

func (o Outcome) String() string {
	return nameOf(o, "queued", "sent", "confirmed", "consumed", "dead_again", "failed", "unknown")
}

// Outcomes lists every outcome.
func Outcomes() []Outcome { return valuesBelow(outcomeLimit) }

// MarshalText implements encoding.TextMarshaler.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *Outcome) UnmarshalText(text []byte) (err error) {
	*o, err = parseName("an outcome", string(text), Outcomes())
	return err
}

// Settled reports whether the broker has answered or been given up on.
func (o Outcome) Settled() bool { return o != OutcomeQueued && o != OutcomeSent }

// Succeeded reports whether the broker took the message and it has not died again.
func (o Outcome) Succeeded() bool { return o == OutcomeConfirmed || o == OutcomeConsumed }

// Failed reports whether the message died again, was refused, or cannot be accounted for.
func (o Outcome) Failed() bool {
	return o == OutcomeDeadAgain || o == OutcomeFailed || o == OutcomeUnknown
}

// Failures sums the counts of the failed outcomes.
func Failures(counts map[Outcome]int) (n int) {
	for outcome, count := range counts {
		if outcome.Failed() {
			n += count
		}
	}
	return n
}

func nameOf[T ~uint8](value T, names ...string) string {
	if value == 0 || int(value) > len(names) {
		return ""
	}
	return names[value-1]
}

func valuesBelow[T ~uint8](limit T) []T {
	values := make([]T, limit-1)
	for i := range values {
		values[i] = T(i + 1)
	}
	return values
}

func parseName[T fmt.Stringer](what, text string, values []T) (T, error) {
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = value.String()
	}
	if i := slices.Index(names, strings.ToLower(strings.TrimSpace(text))); i >= 0 {
		return values[i], nil
	}
	var none T
	return none, fmt.Errorf("%.60q is not %s; use one of %s", text, what, strings.Join(names, ", "))
}
