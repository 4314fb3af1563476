package capture

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/ledger"
)

const (
	maxFailedConnections = 3
	assumedFault         = "Tracker stopped without shutting down"
)

// worker captures one queue, one connection after another. It owns the queue's record until it is stopped.
type worker struct {
	service *Service
	spec    Spec
	cancel  context.CancelFunc
	done    chan struct{}

	mu     sync.Mutex
	record ledger.Capture
	status Status
}

func (s *Service) startWorker(ctx context.Context, record ledger.Capture) *worker {
	// The last leader lived to say that it was consuming, so no message had crashed it.
	if record.Fault == assumedFault && s.inherits(specOf(record).Target) {
		record.Strikes = max(record.Strikes-1, 0)
	}
	w := &worker{service: s, spec: specOf(record), record: record, done: make(chan struct{})}
	w.status = Status{Spec: w.spec, State: Waiting, Why: connecting, Since: time.Now()}
	ctx, w.cancel = context.WithCancel(ctx)
	if w.finished() {
		close(w.done)
		return w
	}
	go func() {
		defer close(w.done)
		w.run(ctx)
	}()
	return w
}

func (w *worker) stop() ledger.Capture {
	w.cancel()
	<-w.done
	return w.currentRecord()
}

func (w *worker) run(ctx context.Context) {
	var backoff link.Backoff
	for {
		before := w.currentRecord()
		err := w.connect(ctx)
		after := w.currentRecord()
		if ctx.Err() != nil {
			return
		}
		if w.spec.Copy && w.remaining() == 0 {
			w.service.deleteCopy(ctx, w.spec.Target)
		}
		if w.finished() {
			return
		}
		status := w.currentStatus()
		if after.Taken > before.Taken || status.State == Capturing && time.Since(status.Since) > w.service.interval {
			backoff.Reset()
		}
		if isRefusal(err) {
			w.report(Refused, err.Error())
		} else {
			w.report(Waiting, fmt.Sprint(err))
		}
		// Wait longer after each failed connection, so that a brief outage does not halt the capture.
		if after.Strikes > before.Strikes && !pause(ctx, time.Duration(after.Strikes)*w.service.interval) || backoff.Wait(ctx) != nil {
			return
		}
	}
}

// finished reports whether only an admin can make the capture go on, and says so in the status.
func (w *worker) finished() bool {
	switch record := w.currentRecord(); {
	case record.StoppedBy != "":
		w.report(Stopped, fmt.Sprintf("Stopped by %s.", record.StoppedBy))
	case w.remaining() == 0:
		w.report(Done, fmt.Sprintf("It has taken the first %d.", record.First))
	case record.Strikes >= maxFailedConnections:
		w.report(Halted, fmt.Sprintf("%d connections in a row were given messages and committed none, and each uses up a delivery limit. "+
			"The last ended because: %s. Put that right, then start the capture again.", record.Strikes, record.Fault))
	default:
		return false
	}
	return true
}

// remaining is how many more messages may be taken, or -1 if there is no limit.
func (w *worker) remaining() int {
	if w.spec.First == 0 {
		return -1
	}
	return max(w.spec.First-w.currentRecord().Taken, 0)
}

// connect drains the queue over one connection, for as long as it can.
func (w *worker) connect(ctx context.Context) error {
	s := w.service
	if err := s.ledger.Failure(); err != nil {
		return err
	}
	connection, err := s.dialer.Dial(ctx, w.spec.VHost, "tracker capture", nil)
	if err != nil {
		return err
	}
	defer connection.Close()
	record := w.currentRecord()
	found, err := s.inspect(ctx, connection, w.spec, record.Taken > 0)
	if err != nil {
		return err
	}
	queue, depth := w.spec.Queue, found.depth
	if w.spec.Copy {
		queue, record.Copied = copyName(queue), true
		if depth, err = declareCopy(ctx, connection, w.spec, found.bindings, w.spec.Force || s.inherits(w.spec.Target)); err != nil {
			return err
		}
	} else if record.Copied {
		record.Copied, record.Suspects = false, depth
		s.deleteCopy(ctx, w.spec.Target)
	}
	d, err := newDrain(ctx, w, connection, queue)
	if err != nil {
		return err
	}

	// The connection is saved as failed in advance, since a message may crash the
	// process. The write also shows that the ledger works.
	assumedFailed := record
	assumedFailed.Strikes, assumedFailed.Fault = record.Strikes+1, assumedFault
	if depth == 0 {
		assumedFailed = record
	}
	if err := s.ledger.SaveCapture(ctx, assumedFailed); err != nil {
		return err
	}
	w.update(func() { w.record, w.status.Depth = assumedFailed, depth })
	err = d.run(ctx)
	if d.committedAny() {
		return err
	}
	// A failure counts only if it may have used up a delivery limit. A message that breaks the connection
	// is not counted as received, so it is enough to have asked for one that was waiting.
	delivered := d.received.Load() > 0 || d.subscribed && depth > 0 && connection.Err() != nil
	if delivered && !found.unlimited && !errors.Is(err, ledger.ErrDeposed) {
		record.Strikes, record.Fault = record.Strikes+1, fmt.Sprint(err)
	}
	w.update(func() { w.record = record })
	if record != assumedFailed {
		saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		defer cancel()
		_ = s.ledger.SaveCapture(saving, record) // If it fails, the next connection saves it before it consumes.
	}
	return err
}

func (w *worker) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *worker) currentRecord() ledger.Capture {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.record
}

func (w *worker) currentStatus() Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	status := w.status
	status.Taken = w.record.Taken
	return status
}

func (w *worker) report(state State, why string) {
	w.mu.Lock()
	was := w.status
	w.status.State, w.status.Why = state, why
	if state != was.State {
		w.status.Since = time.Now()
	}
	w.mu.Unlock()
	if state == was.State && why == was.Why {
		return
	}
	level, details := slog.LevelInfo, []slog.Attr{slog.String("vhost", w.spec.VHost), slog.String("queue", w.spec.Queue)}
	if why != "" {
		details = append(details, slog.String("why", why))
	}
	if state.Troubled() || state == Capturing && why != "" {
		level = slog.LevelWarn
	}
	w.service.log.LogAttrs(context.Background(), level, "capture: "+string(state), details...)
}
