package link

import (
	"errors"
	"fmt"
)

var (
	// ErrLogin marks a user name or password that the broker refused.
	ErrLogin = errors.New("the broker refused the user name or password")
	// ErrVHost marks a vhost that does not exist, or that the user may not use.
	ErrVHost = errors.New("the vhost does not exist, or the user has no access to it")
)

// Cause says what ended a channel or link.
type Cause uint8

// The causes.
const (
	ClosedHere       Cause = iota // Close was called
	ChannelClosed                 // the broker closed this channel, and the link lives on
	ConnectionClosed              // the broker closed the connection
	NetworkFailed                 // the connection broke, timed out or sent an invalid frame
)

// CloseError is the reason why a channel or link ended.
type CloseError struct {
	Cause Cause
	Code  int    // the broker's reply code, such as 404, or 0
	Text  string // the broker's words
	Err   error  // set with NetworkFailed
}

func (e *CloseError) Error() string {
	switch e.Cause {
	case ChannelClosed:
		return fmt.Sprintf("the broker closed the channel: %d %s", e.Code, e.Text)
	case ConnectionClosed:
		return fmt.Sprintf("the broker closed the connection: %d %s", e.Code, e.Text)
	case NetworkFailed:
		return fmt.Sprintf("the connection to the broker failed: %v", e.Err)
	default:
		return "closed by Tracker"
	}
}

func (e *CloseError) Unwrap() error { return e.Err }

func networkFailure(err error) *CloseError { return &CloseError{Cause: NetworkFailed, Err: err} }
