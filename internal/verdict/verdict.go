// Package verdict is the answer to "is all well?". Its zero value is unknown, so that good news has to be stated.
package verdict

import (
	"fmt"
	"slices"
)

// State is well, unwell or unknown.
type State uint8

// The states.
const (
	Unknown State = iota
	Well
	Unwell
)

func (s State) String() string { return [...]string{"unknown", "well", "unwell"}[s] }

// MarshalText implements encoding.TextMarshaler.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *State) UnmarshalText(text []byte) error {
	i := slices.Index([]string{"unknown", "well", "unwell"}, string(text))
	if i < 0 {
		return fmt.Errorf("%.60q is not well, unwell or unknown", text)
	}
	*s = State(i)
	return nil
}

// Rank is 0 for Well, 1 for Unknown and 2 for Unwell.
func (s State) Rank() int { return [...]int{1, 0, 2}[s] }

// Verdict is a state with its reason.
type Verdict struct {
	State State
	// Why says what is wrong, or what is missing for an answer. It is empty for Well.
	Why string
	// ToKnow says what would make an unknown known.
	ToKnow string
}

// Good is the verdict on something that was seen to be well.
func Good() Verdict { return Verdict{State: Well} }

// Bad is the verdict on something that was seen to be unwell.
func Bad(format string, args ...any) Verdict {
	return Verdict{State: Unwell, Why: fmt.Sprintf(format, args...)}
}

// Doubt is the verdict on something for which evidence is lacking.
func Doubt(why, toKnow string) Verdict { return Verdict{Why: why, ToKnow: toKnow} }

// IsWell reports whether there is evidence that all is well.
func (v Verdict) IsWell() bool { return v.State == Well }

// Worst returns the first of the worst verdicts.
func Worst(first Verdict, rest ...Verdict) Verdict {
	for _, v := range rest {
		if v.State.Rank() > first.State.Rank() {
			first = v
		}
	}
	return first
}
