package tracker

import (
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/app"
	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// Match these with errors.Is.
var (
	// ErrClosed means that the Tracker has been closed.
	ErrClosed = errors.New("the Tracker is closed")
	// ErrCannotWrite means that the disk refused a write, as when it is full. Nothing of it was kept, and a later try may work.
	ErrCannotWrite = errors.New("the ledger cannot write")
	// ErrDataInUse, from Open, means that another Tracker has the data folder.
	ErrDataInUse = errors.New("the data folder is in use")
	// ErrNewerLedger, from Open, means that a newer release has written the ledger.
	ErrNewerLedger = errors.New("the ledger is from a newer Tracker")
	// ErrAccessRefused, from Consumer.Run, means that the broker refused the login, the vhost or the use of the queue.
	ErrAccessRefused = errors.New("the broker refused access")
	// ErrNoQueue, from Consumer.Run, means that the queue does not exist.
	ErrNoQueue = errors.New("the queue does not exist")
)

// State is where a message stands that the broker has not confirmed.
type State string

// The states that an UnconfirmedError can have.
const (
	// StatePending means that the wait ended first. The message will still be sent.
	StatePending State = "pending"
	// StateLost means that the publish failed, and a re-send is scheduled.
	StateLost State = "lost"
	// StateDead means that it needs a person to replay it.
	StateDead State = "dead"
	// StateKilled means that a person has given up on it.
	StateKilled State = "killed"
)

func (s State) String() string { return string(s) }

// UnconfirmedError is about a message that Tracker accepted and the broker has not
// confirmed. Do not publish it again: Tracker re-sends it, or holds it for a replay.
// Every other error from a Publisher means that the message was not accepted.
type UnconfirmedError struct {
	ID    ID
	State State
	// Reason is the broker's, or says why the wait ended.
	Reason string
	// Err is the context's error or ErrClosed, if one of them ended the wait.
	Err error
}

func (e *UnconfirmedError) Error() string {
	state, _ := message.ParseState(string(e.State)) // An unknown one reads as pending.
	return (&publisher.UnconfirmedError{ID: e.ID.id, State: state, Reason: e.Reason}).Error()
}

func (e *UnconfirmedError) Unwrap() error { return e.Err }

// InvalidError is about a message that AMQP cannot carry. Neither it nor the rest of its batch was accepted.
type InvalidError struct {
	// Index is the message's place in the batch, from 0.
	Index int
	Err   error
}

func (e *InvalidError) Error() string { return fmt.Sprintf("message %d: %v", e.Index+1, e.Err) }

func (e *InvalidError) Unwrap() error { return e.Err }

// public turns an internal error into one that a caller can match.
func public(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*publisher.UnconfirmedError](err); ok {
		return &UnconfirmedError{ID: ID{e.ID}, State: State(e.State.String()), Reason: e.Reason, Err: public(e.Err)}
	}
	if e, ok := errors.AsType[*publisher.InvalidError](err); ok {
		return &InvalidError{Index: e.Index, Err: e.Err}
	}
	switch closed, byBroker := errors.AsType[*link.CloseError](err); {
	case errors.Is(err, app.ErrClosed), errors.Is(err, ledger.ErrClosed):
		return ErrClosed
	case errors.Is(err, ledger.ErrWrite):
		return kindError{err, ErrCannotWrite}
	case errors.Is(err, ledger.ErrLocked):
		return kindError{err, ErrDataInUse}
	case errors.Is(err, ledger.ErrNewer):
		return kindError{err, ErrNewerLedger}
	case errors.Is(err, link.ErrLogin), errors.Is(err, link.ErrVHost), byBroker && closed.Code == amqp.AccessRefused:
		return kindError{err, ErrAccessRefused}
	case byBroker && closed.Code == amqp.NotFound:
		return kindError{err, ErrNoQueue}
	}
	return err
}

func result[T any](value T, err error) (T, error) { return value, public(err) }

// kindError keeps an error's text and causes, and also matches its kind.
type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.kind, e.error} }
