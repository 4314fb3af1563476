package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tracker/tracker/internal/ledger/postgres"
)

const (
	// foldDelay lets most of a message's events gather, so that its page is written once.
	foldDelay = 25 * time.Millisecond
	// retryDelay spaces out attempts on a disk that has refused a write.
	retryDelay = 250 * time.Millisecond
)

// request is work for the writer's goroutine.
type request struct {
	work func(*txn) error
	// folded means that the work needs to see everything appended before it.
	folded bool
	// repair means that the work needs nothing before it, and is not counted as a commit.
	repair bool
	result chan error

	// These are for a shared ledger. flushed means that this node's appends are in the journal, and partly that some of a long journal will do.
	flushed, partly bool
	epoch           int64
	// upTo is the journal's last row at the request's first turn.
	upTo int64
}

func (r *request) answer(err error) {
	if r.result != nil {
		r.result <- err
	}
}

// write runs work in a transaction of the writer's. If ctx ends, the work was not started.
func (l *Ledger) write(ctx context.Context, work func(*txn) error) error {
	return l.ask(ctx, request{work: work})
}

// writeFolded is write, with everything that was appended before it folded.
func (l *Ledger) writeFolded(ctx context.Context, work func(*txn) error) error {
	return l.ask(ctx, request{work: work, folded: true})
}

func (l *Ledger) ask(ctx context.Context, r request) error {
	if l.shared != nil && r.folded && !r.flushed {
		if err := l.flushJournal(ctx); err != nil {
			return err
		}
	}
	r.result, r.epoch = make(chan error, 1), epochOf(ctx)
	select {
	case l.requests <- r:
		return <-r.result
	case <-l.stopped:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Sync returns once readers can see everything that was appended before it, and all that other nodes have committed.
func (l *Ledger) Sync(ctx context.Context) error {
	if l.shared != nil {
		return l.syncShared(ctx)
	} else if l.unfolded.Load() == 0 {
		return nil
	}
	return l.ask(ctx, request{folded: true})
}

// catchUp is Sync for readers. If the ledger cannot write, they read what has been folded so far.
func (l *Ledger) catchUp(ctx context.Context) {
	if l.Failure() == nil {
		_ = l.Sync(ctx) // The read that follows meets a cancelled ctx too, and Failure reports the rest.
	}
}

// writer is the one goroutine that changes the ledger or, in a shared one, is one of a node's two.
type writer struct {
	*Ledger
	tx *txn
	// unwritten holds observed batches whose commit failed.
	unwritten []*batch
	// unanswered counts the first of those, if their commit may have taken effect.
	unanswered int
	// journaled counts the batches committed since the last fold.
	journaled int64
	// resume, until it has succeeded, finishes what the last run left. Nothing else is written before it.
	resume func(*txn) error
}

func (w *writer) run() error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	armed := true
	for {
		select {
		case <-w.arrived:
		case <-w.hurry:
			_ = w.commit() // Receipts and Failure carry the error.
		case r := <-w.requests:
			r.result <- w.serve(r)
		case <-timer.C:
			armed = false
			_ = w.serve(request{folded: true}) // Failure carries the error.
		case <-w.stop:
			err := w.serve(request{folded: true, work: func(tx *txn) error { return tx.exec("UPDATE ledger SET running = 0") }})
			return errors.Join(err, w.tx.close())
		}
		switch {
		case armed:
		case w.Failure() != nil:
			timer.Reset(retryDelay)
			armed = true
		case w.unfolded.Load() > 0 || w.hasUnsavedNotes():
			timer.Reset(foldDelay)
			armed = true
		}
	}
}

// commit makes both lanes durable. Observed entries go first, since a held one may follow from them.
func (w *writer) commit() error {
	observed, held := w.take()
	if observed != nil {
		w.unwritten = append(w.unwritten, observed)
	}
	batches := w.unwritten
	if held != nil {
		batches = append(batches, held)
	}
	if len(batches) == 0 {
		return nil
	}
	err := w.transact(func(tx *txn) error { return tx.journal(batches) })
	w.report(err)
	switch {
	case err == nil:
		w.journaled += int64(len(batches))
		w.unwritten = nil
		w.release(batches)
	case held != nil:
		w.unfolded.Add(-1)
		w.release([]*batch{held})
	default:
		w.release(nil)
	}
	for _, b := range []*batch{observed, held} {
		if b != nil {
			b.finish(err)
		}
	}
	return err
}

func (w *writer) serve(r request) error {
	for {
		behind, err := w.serveTurn(&r)
		if behind && errors.Is(err, postgres.ErrUnanswered) {
			return fmt.Errorf("%w: %s", ErrWrite, cleanly(err)) // Whatever came of that commit, the work was not in it.
		} else if !behind || err != nil {
			return err
		}
	}
}

// serveTurn runs one transaction. It reports whether it left out the work, because more of a long journal must be folded first.
func (w *writer) serveTurn(r *request) (behind bool, err error) {
	if w.shared != nil {
		w.tx.lane.epoch = r.epoch
	} else if r.folded {
		if err := w.commit(); err != nil {
			return false, err
		}
	}
	var saved savedNotes
	noted, transact := r.folded && w.hasUnsavedNotes(), w.transact
	// Only a durable commit shows that a disk which has failed works again.
	if r.work == nil && !noted && w.resume == nil && w.Failure() == nil {
		transact = w.tx.transactUnsynced
	} else if r.repair {
		transact = w.tx.transact
	}
	err = transact(func(tx *txn) (err error) {
		if noted {
			if saved, err = w.saveNotes(tx); err != nil {
				return err
			}
		}
		if r.folded {
			if stoppedAt, err := tx.fold(); err != nil {
				return err
			} else if stoppedAt != 0 && !r.partly {
				r.upTo = cmp.Or(r.upTo, tx.lane.state.journaled)
				behind = stoppedAt < r.upTo
			}
		}
		if r.work == nil || behind {
			return nil
		}
		return r.work(tx)
	})
	// Work may refuse for reasons of its own, which say nothing of the disk.
	if (err == nil && r.folded || r.work == nil || errors.Is(err, ErrWrite)) && !errors.Is(err, ErrDeposed) {
		w.report(err)
	}
	if err != nil {
		return behind, err
	}
	if r.folded {
		w.unfolded.Add(-w.journaled)
		w.journaled = 0
	}
	if noted {
		w.forgetNotes(saved)
	}
	if w.tx.projection.sendsDue {
		w.tx.projection.sendsDue = false
		notify(w.sendsDue)
	}
	w.changed.wake()
	return behind, nil
}

// report keeps Failure current.
func (w *writer) report(err error) {
	if w.tx.lane != nil {
		w.reportOn(w.tx.lane.number, err)
	} else {
		w.reportOn(foldLane, err)
	}
}

func (l *Ledger) reportOn(lane int, err error) {
	failing := l.Failure() != nil
	if err == nil {
		if l.failures[lane].Store(nil); failing && l.Failure() == nil {
			l.log.Info("the ledger can write again")
			l.changed.wake()
		}
		return
	}
	if !errors.Is(err, ErrWrite) {
		err = errors.Join(ErrWrite, err)
	}
	if l.failures[lane].Store(&err); !failing {
		l.log.Error("the ledger cannot write", "error", err)
		if errors.Is(err, ErrDamaged) {
			l.suspectTables()
		}
		l.changed.wake()
	}
}
