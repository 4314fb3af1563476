// Package link is one connection to a broker. It moves messages with their exact
// property bytes, reports deliveries, returns and confirms in wire order, and
// never makes a caller wait on the socket.
//
// amqp091-go does the handshake, heartbeats and control methods. Messages and
// their answers bypass it, because it loses header types and order, closes the
// connection over headers that brokers do send, and can reorder confirms.
package link

import (
	"context"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// MaxFrame bounds an incoming frame. It is far above the usual frame_max,
	// which a broker exceeds when dead-lettering adds to a message's headers.
	MaxFrame = 16 << 20
	// MaxBody bounds an incoming body. It is RabbitMQ's own ceiling.
	MaxBody = 512 << 20
	// closeGrace is how long a broker gets to answer a close.
	closeGrace = 2 * time.Second
)

// Link is an open connection. It does not reconnect. It is safe for concurrent use.
type Link struct {
	conn      *amqp.Connection
	transport *transport
	address   string
	opening   ctxLock // one channel opens at a time, so the transport can tell its number

	mu      sync.Mutex
	closing bool
	calls   sync.WaitGroup // library calls, which may outlive their callers' contexts
}

// Address returns the node's host and port.
func (l *Link) Address() string { return l.address }

// Done is closed when the link has ended, after the Done of each of its channels.
func (l *Link) Done() <-chan struct{} { return l.transport.done }

// Err returns nil while the link is usable, and then a *CloseError.
func (l *Link) Err() error { return l.transport.closeReason() }

// Close sends what is queued and ends the link, within about two seconds even if
// the broker is not reading. It must not be called from a handler.
func (l *Link) Close() {
	reason := &CloseError{Cause: ClosedHere}
	l.transport.refuse(reason)
	l.mu.Lock()
	l.closing = true
	l.mu.Unlock()
	cutoff := time.AfterFunc(closeGrace, func() { l.transport.abort(reason) })
	defer cutoff.Stop()
	_ = l.conn.Close() // whatever the outcome, the library closes the transport
	<-l.Done()
	l.calls.Wait()
}

// Open opens a channel for publishing or consuming.
func (l *Link) Open(ctx context.Context, handlers Handlers) (*Channel, error) {
	return l.open(ctx, &handlers)
}

func (l *Link) open(ctx context.Context, handlers *Handlers) (*Channel, error) {
	ch := &Channel{link: l, handlers: handlers, calling: newCtxLock(), done: make(chan struct{})}
	err := l.call(ctx, l.opening, func() (err error) {
		l.transport.expect(ch)
		ch.control, err = l.conn.Channel()
		return err
	}, func() { _ = ch.control.Close() })
	if err != nil {
		return nil, ch.explain(err)
	}
	return ch, nil
}

// Control runs f on a channel of its own, to declare, bind or inspect. If the
// broker refuses, the error is a *CloseError and other channels are unharmed.
// f must pass no name that fails wire.CheckName. f has returned by the time
// Control does: if it is still waiting two seconds after ctx ends, the link is cut.
func (l *Link) Control(ctx context.Context, f func(*amqp.Channel) error) error {
	ch, err := l.open(ctx, nil)
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	if !l.spawn(func() {
		result <- f(ch.control)
		_ = ch.control.Close() // f's outcome is known, and nothing else used the channel
	}) {
		return l.Err()
	}
	select {
	case err = <-result:
		return ch.explain(err)
	case <-ctx.Done():
	}
	select {
	case err = <-result:
		return ch.explain(err)
	case <-time.After(closeGrace):
		l.transport.abort(networkFailure(errors.New("the broker did not answer in time")))
		<-result
		return ctx.Err()
	}
}

// ctxLock is a lock that can be waited for with a context.
type ctxLock chan struct{}

func newCtxLock() ctxLock { return make(ctxLock, 1) }

// call runs a library call under the lock t and waits for it, or for ctx. An abandoned call keeps the lock until the broker
// answers, so that answers cannot be mixed up; if it then succeeds, undo (which may be nil) runs.
func (l *Link) call(ctx context.Context, t ctxLock, f func() error, undo func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case t <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	result, abandoned := make(chan error), make(chan struct{})
	if !l.spawn(func() {
		defer func() { <-t }()
		err := f()
		select {
		case result <- err:
		case <-abandoned:
			if err == nil && undo != nil {
				undo()
			}
		}
	}) {
		<-t
		return l.Err()
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		close(abandoned)
		return ctx.Err()
	}
}

// spawn runs f on a goroutine that Close waits for, unless Close has begun.
func (l *Link) spawn(f func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closing {
		l.calls.Go(f)
	}
	return !l.closing
}
