// Package consumer is the tap consumer: it runs a handler on each message of a
// queue, and records what happens.
//
// A message stays unanswered at the broker until its handler has succeeded, or
// until the ledger has committed it as dead, with its bytes. So a crash or a cut
// connection at any point costs at most a redelivery. Retries wait in this
// process, because a requeue would come straight back and use up a quorum
// queue's delivery limit.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/tap/publisher"
)

const (
	// stableSession is how long a session must last before the next reconnect is a quick one.
	stableSession = 5 * time.Second
	// cancelGrace is how long a handler gets to return once its context is cancelled.
	cancelGrace = time.Second
)

// Group is the consumers that share a ledger.
type Group struct {
	// Checkup is told of subscriptions and deliveries. It may be replaced before any consumer runs.
	Checkup *checkup.Checkup

	ledger    *ledger.Ledger
	dialer    *link.Dialer
	log       *slog.Logger
	legBodies legBodies

	mu      sync.Mutex // orders the start of a run and Close
	open    context.Context
	close   context.CancelFunc
	running sync.WaitGroup
}

// NewGroup returns a group with no consumers.
func NewGroup(l *ledger.Ledger, dialer *link.Dialer, log *slog.Logger) *Group {
	g := &Group{Checkup: checkup.New(), ledger: l, dialer: dialer, log: log}
	g.legBodies.legs = map[legKey]legBody{}
	g.open, g.close = context.WithCancel(context.Background())
	return g
}

// Close drains the running consumers, and returns when they have stopped.
func (g *Group) Close() {
	g.mu.Lock()
	g.close()
	g.mu.Unlock()
	g.running.Wait()
}

func (g *Group) join() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open.Err() != nil {
		return false
	}
	g.running.Add(1)
	return true
}

// Consumer handles the messages of one queue.
type Consumer struct {
	group   *Group
	options Options
}

// New checks the options. It does not connect.
func (g *Group) New(options Options) (*Consumer, error) {
	options = options.withDefaults()
	if err := options.check(); err != nil {
		return nil, fmt.Errorf("the consumer of %.60q: %w", options.Queue, err)
	}
	return &Consumer{g, options}, nil
}

// run is one call of Run: what outlives a connection.
type run struct {
	*Group
	Options
	// slots has an entry for each handler that is running.
	slots chan struct{}
	// work is the context of handlers. It outlives Run's own by the drain.
	work        context.Context
	tasks       sync.WaitGroup
	untaggedIDs untaggedIDs
}

// Run consumes until ctx ends or the group closes, and then drains.
func (c *Consumer) Run(ctx context.Context) error {
	if !c.group.join() {
		return publisher.ErrClosed
	}
	defer c.group.running.Done()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(c.group.open, stop)()

	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	r := &run{Group: c.group, Options: c.options, slots: make(chan struct{}, c.options.Concurrency), work: work}
	drained, cancel := withGrace(ctx, r.DrainTimeout)
	defer cancel()

	err := r.stayConnected(ctx, drained)
	stop()
	finished := whenDone(&r.tasks)
	select {
	case <-finished:
		return err
	case <-drained.Done():
	}
	abandon()
	select {
	case <-finished:
		return err
	case <-time.After(cancelGrace):
		return fmt.Errorf("a handler of %q is still running %v after it was told to stop; its message is back in the queue", r.Queue, r.DrainTimeout+cancelGrace)
	}
}

func (r *run) stayConnected(ctx, drained context.Context) error {
	if err := r.loadHeld(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	var backoff link.Backoff
	var subscribed bool
	var noted string
	for {
		began := time.Now()
		s, err := r.connect(ctx)
		if err == nil {
			if noted != "" {
				r.note(slog.LevelInfo, "consuming again")
			}
			subscribed, noted = true, ""
			if err = s.serve(ctx, drained); time.Since(began) > stableSession {
				backoff.Reset()
			}
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case !subscribed && isRefusal(err):
			// At the start, a refusal means a wrong name or password. Later it is probably temporary, and is retried.
			return fmt.Errorf("cannot consume %q: %w", r.Queue, err)
		case err.Error() != noted:
			noted = err.Error()
			r.note(slog.LevelWarn, noted)
		}
		if backoff.Wait(ctx) != nil {
			return nil
		}
	}
}

func isRefusal(err error) bool {
	var closed *link.CloseError
	return errors.Is(err, link.ErrLogin) || errors.Is(err, link.ErrVHost) || errors.As(err, &closed) && closed.Cause == link.ChannelClosed
}

func (r *run) note(level slog.Level, text string) {
	r.log.Log(r.work, level, text, "consumer", r.Name, "queue", r.Queue)
	r.ledger.Note(ledger.Notice{At: r.ledger.Now(), VHost: r.dialer.VHost(), Actor: r.Name, Text: fmt.Sprintf("consumer of %s: %s", r.Queue, text)})
}

// retryLedger repeats a step that needs the ledger until it works or ctx ends.
// Its message stays unanswered meanwhile, so the prefetch stops the flow.
func (r *run) retryLedger(ctx context.Context, what string, step func() error) error {
	var backoff link.Backoff
	for first := true; ; first = false {
		err := step()
		if err == nil || ctx.Err() != nil {
			return err
		}
		if first {
			r.log.Error("waiting for the ledger", "to", what, "consumer", r.Name, "queue", r.Queue, "error", err)
		}
		if backoff.Wait(ctx) != nil {
			return err
		}
	}
}

// withGrace returns a context that ends the given time after ctx does.
func withGrace(ctx context.Context, delay time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(delay, cancel) })
	return later, func() { stop(); cancel() }
}

func whenDone(group *sync.WaitGroup) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	return done
}
