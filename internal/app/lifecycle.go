package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/tracker/tracker/internal/tap/publisher"
)

// ErrClosed is the error of an App that has been closed.
var ErrClosed = publisher.ErrClosed

// lifecycle owns the goroutine of each part.
type lifecycle struct {
	log *slog.Logger
	// whole ends, with the cause, when the first part fails or the stop begins.
	whole context.Context
	end   context.CancelCauseFunc
	stop  func() error

	mu sync.Mutex
	// stops ends what has been started, last first, so that nothing outlives what it uses.
	stops   []func() error
	closing bool
	// kept is how many of the stops Drain leaves to Close.
	kept int
}

func newLifecycle(log *slog.Logger) *lifecycle {
	l := &lifecycle{log: log}
	l.whole, l.end = context.WithCancelCause(context.Background())
	l.stop = sync.OnceValue(func() (err error) {
		l.mu.Lock()
		l.closing = true
		l.mu.Unlock()
		l.end(ErrClosed)
		for _, stop := range slices.Backward(l.stops) {
			err = errors.Join(err, stop())
		}
		return err
	})
	return l
}

// drainFromHere makes Drain stop the parts that are started after this call.
func (l *lifecycle) drainFromHere() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.kept = len(l.stops)
}

// Drain begins a stop: /readyz fails, live pages go elsewhere, and the wire tap's clients finish and leave.
// Requests are served as usual until Close.
func (l *lifecycle) Drain() {
	l.end(ErrClosed)
	l.mu.Lock()
	stops := l.stops[l.kept:]
	l.mu.Unlock()
	for _, stop := range slices.Backward(stops) {
		_ = stop() // Close returns the same error.
	}
}

// Done closes when a part has failed, or the App closes.
func (l *lifecycle) Done() <-chan struct{} { return l.whole.Done() }

// Err is nil until Done closes, and then the failed part's error or ErrClosed.
func (l *lifecycle) Err() error { return context.Cause(l.whole) }

// OnClose adds a step to Close, ahead of the earlier ones. It reports false if Close has begun.
func (l *lifecycle) OnClose(stop func() error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closing {
		l.stops = append(l.stops, sync.OnceValue(stop))
	}
	return !l.closing
}

// closedOr puts ErrClosed in place of the error of a call that met a closed part.
func (l *lifecycle) closedOr(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && l.closing {
		return ErrClosed
	}
	return err
}

// start runs a part until Close, which returns its error. It reports false if Close has begun.
func (l *lifecycle) start(part string, run func(context.Context) error) bool {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	if !l.OnClose(func() error { cancel(); return <-done }) {
		cancel()
		return false
	}
	go func() {
		err := run(ctx)
		if ctx.Err() == nil && err != nil {
			l.log.Error("a part of Tracker has stopped", "part", part, "error", err)
			err = fmt.Errorf("%s has stopped: %s", part, err.Error()) // Not wrapped, so that no cause is taken for a clean close.
			l.end(err)
		} else if errors.Is(err, context.Canceled) {
			err = nil
		}
		done <- err
	}()
	return true
}
