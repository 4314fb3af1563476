// Package refusal is the one error whose text is meant for whoever asked. Any other error's cause is kept for the log.
package refusal

import (
	"errors"
	"fmt"
)

// Kind says whose move it is after a refusal.
type Kind uint8

// The kinds.
const (
	// Invalid means that the request is at fault.
	Invalid Kind = iota + 1
	// SignedOut means that the caller is not known.
	SignedOut
	// Forbidden means that the caller may not do that.
	Forbidden
	// NotFound means that what the request names is not there.
	NotFound
	// Conflict means that things are not as the request supposes.
	Conflict
	// TooLarge means that the request is past a limit on size.
	TooLarge
	// Busy means that too much is waiting already.
	Busy
	// Unavailable means that Tracker cannot do it now, and may later.
	Unavailable
	// Upstream means that the broker or another server did not answer as it should.
	Upstream
)

// Code names a refusal that a program may want to tell from the others of its kind.
type Code string

// The codes.
const (
	// NothingMatches means that a replay, kill or restore had nothing to do.
	NothingMatches Code = "nothing_matches"
	// NoteExists means that a note would replace someone else's, unread.
	NoteExists Code = "note_exists"
)

// Error is a request that was turned down.
type Error struct {
	Kind Kind
	Code Code
	Text string
	// Field names the input at fault, if one is, so that a form can show Text beside it.
	Field string
	// Forceable reports that asking again with force would override it.
	Forceable bool
}

func (e *Error) Error() string { return e.Text }

// New makes a refusal.
func New(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

// Invalidf refuses bad input.
func Invalidf(format string, args ...any) error { return New(Invalid, format, args...) }

// BadField refuses the value of one input.
func BadField(field, format string, args ...any) error {
	return &Error{Kind: Invalid, Field: field, Text: fmt.Sprintf(format, args...)}
}

// Of returns the refusal in err, or nil if there is none.
func Of(err error) *Error {
	refused, _ := errors.AsType[*Error](err)
	return refused
}
