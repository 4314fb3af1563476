package publisher

import (
	"context"
	"errors"
	"fmt"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// ErrClosed is the error of a publisher that has stopped.
var ErrClosed = errors.New("the publisher has stopped")

var errTakenOver = errors.New("this node was out of touch with the ledger, so the leader has taken the message over")

// UnconfirmedError is about a message that was accepted, and that the broker has not confirmed.
// The ledger holds it, so publishing it again would make a duplicate.
type UnconfirmedError struct {
	ID message.ID
	// State is pending if the wait ended first, lost if a re-send is scheduled, dead if it needs a person,
	// and killed if one has given up on it.
	State message.State
	// Reason is the broker's, or says why the wait ended.
	Reason string
	// Err is the context's error or ErrClosed, if one of them ended the wait.
	Err error
}

func (e *UnconfirmedError) Error() string {
	outcome := "will still be sent"
	switch e.State {
	case message.StateDead:
		outcome = "is dead until someone replays it"
	case message.StateLost:
		outcome = "will be re-sent"
	case message.StateKilled:
		outcome = "will not be sent unless someone restores it"
	default:
	}
	return fmt.Sprintf("message %s is not confirmed, and %s: %s", e.ID, outcome, e.Reason)
}

func (e *UnconfirmedError) Unwrap() error { return e.Err }

// Future is the eventual outcome of a message that has been handed to the publisher.
type Future struct {
	ID      message.ID
	receipt ledger.Receipt
	done    chan struct{}
	err     error
	// inLedger means that its message waits in the ledger, where it can end without the broker's answer.
	inLedger bool
	// node is the number that this node had when it accepted the message.
	node message.Node
}

// Accepted returns nil once the ledger has the message. An error other than an *UnconfirmedError means that it never will.
func (f *Future) Accepted(ctx context.Context) error {
	err := f.receipt.Wait(ctx)
	if err != nil && errors.Is(err, ctx.Err()) {
		return &UnconfirmedError{ID: f.ID, State: message.StatePending, Reason: err.Error() + " while the ledger was committing it", Err: err}
	}
	return err
}

// Wait returns nil once the broker has confirmed the message. Its errors are those of Accepted.
func (f *Future) Wait(ctx context.Context) error {
	if err := f.Accepted(ctx); err != nil {
		return err
	}
	select {
	case <-f.done:
		return f.err
	default:
	}
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return f.abandoned(ctx.Err())
	}
}

func (f *Future) abandoned(why error) error {
	return &UnconfirmedError{ID: f.ID, State: message.StatePending, Reason: why.Error(), Err: why}
}

func (f *Future) resolve(err error) {
	f.err = err
	close(f.done)
}

// IsUnconfirmed reports whether err is about a message that was accepted all the same.
func IsUnconfirmed(err error) bool { return errors.As(err, new(*UnconfirmedError)) }
