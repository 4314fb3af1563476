package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/ledger/postgres"
	"github.com/tracker/tracker/internal/message"
)

// errUnsure is for a commit that was still in doubt when the ledger closed.
var errUnsure = fmt.Errorf("%w before the database said whether it had made the commit", ErrClosed)

// runJournal commits what this node appends to a shared ledger.
func (w *writer) runJournal() error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for armed := true; ; {
		select {
		case <-w.arrived:
		case <-w.hurry:
			_ = w.commitShared() // Receipts and Failure carry the error.
		case result := <-w.shared.flushes:
			result <- w.commitShared()
		case <-timer.C:
			armed = false
			_ = w.commitShared()
		case <-w.stop:
			err := w.commitShared()
			for _, b := range w.unwritten {
				b.finish(errUnsure)
			}
			return err
		}
		if w.hasUnsavedNotes() {
			notify(w.shared.foldDue)
		}
		if failing := w.failures[journalLane].Load() != nil; !armed && failing {
			timer.Reset(retryDelay)
			armed = true
		} else if !armed && w.unfolded.Load() > 0 {
			timer.Reset(foldDelay / 2)
			armed = true
		}
	}
}

// commitShared is commit for a database, which may leave a commit unanswered. A held batch of such a commit stays
// unwritten until that is settled, and its callers wait: it is committed once, or the ledger closes first.
func (w *writer) commitShared() error {
	ln, began := w.tx.lane, w.Now()
	observed, held := w.take()
	if observed == nil && held == nil && len(w.unwritten) == 0 && w.failures[journalLane].Load() == nil {
		return nil
	}
	committed, err := w.tx.reconnect()
	if committed {
		w.finish(w.unwritten[:w.unanswered], nil)
		w.unwritten = w.unwritten[w.unanswered:]
	}
	if observed != nil {
		w.unwritten = append(w.unwritten, observed)
	}
	batches := slices.Clone(w.unwritten)
	if held != nil {
		batches = append(batches, held)
	}
	if err == nil {
		ln.epoch = 0
		for _, b := range batches {
			ln.epoch = earliestEpoch(ln.epoch, b.epoch)
		}
		write := func(tx *txn) error { return tx.journal(batches) }
		if err = w.tx.runShared(false, write); errors.Is(err, errFenced) {
			err = w.tx.runShared(false, write)
		}
		if errors.Is(err, postgres.ErrUnanswered) {
			w.unwritten, w.unanswered, held = batches, len(batches), nil
		}
	}
	switch {
	case err == nil:
		w.finish(batches, nil)
		w.unwritten = nil
		w.shared.recorded.Store(int64(began))
	case errors.Is(err, ErrDeposed), errors.Is(err, errKeyUsed):
		isRefused := func(b *batch) bool { return b.epoch != 0 }
		if errors.Is(err, errKeyUsed) {
			isRefused = func(b *batch) bool { return len(b.hooks) > 0 }
		}
		refused := slices.DeleteFunc(slices.Clone(batches), func(b *batch) bool { return !isRefused(b) })
		w.unwritten = slices.DeleteFunc(batches, isRefused)
		w.finish(refused, err)
		return w.commitShared()
	case held != nil:
		w.finish([]*batch{held}, err)
	default:
		w.release(nil)
	}
	if observed != nil {
		observed.finish(err)
	}
	if w.report(err); err == nil && w.Leads() {
		notify(w.shared.wake)
	}
	return err
}

// recordedTo is where the gap would begin if the node died now. Its beats may go on while its commits fail.
func (l *Ledger) recordedTo() message.Instant {
	if now := l.Now(); l.unfolded.Load() == 0 {
		l.shared.recorded.Store(int64(now))
	}
	return message.Instant(l.shared.recorded.Load())
}

func earliestEpoch(a, b int64) int64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// finish answers the callers of batches that the writer will not try again.
func (w *writer) finish(batches []*batch, err error) {
	w.release(batches)
	w.unfolded.Add(-int64(len(batches)))
	for _, b := range batches {
		b.finish(err)
	}
}

// runFolds does this node's work on the projection of a shared ledger. It ends after the journal's writer.
func (w *writer) runFolds(journaling <-chan struct{}) error {
	retry := time.NewTicker(retryDelay)
	defer retry.Stop()
	// unsure is the request whose commit was not answered. It waits for the truth, since a claim that nobody knows of is never carried out.
	var unsure *request
	for {
		var r request
		select {
		case r = <-w.requests:
		case <-w.shared.foldDue:
			r = request{folded: true, partly: true}
		case <-retry.C:
			if r = (request{folded: true, partly: true}); unsure == nil && w.failures[foldLane].Load() == nil {
				continue
			}
		case <-journaling:
			if unsure != nil {
				unsure.answer(errUnsure)
			}
			return w.serve(request{folded: true, partly: true})
		}
		committed, err := w.tx.reconnect()
		if err == nil && unsure != nil {
			if committed {
				unsure.answer(nil)
			} else {
				unsure.answer(fmt.Errorf("%w: the connection to PostgreSQL was lost", ErrWrite))
			}
			unsure = nil
		}
		if err != nil {
			w.report(err)
		} else if err = w.serve(r); errors.Is(err, postgres.ErrUnanswered) {
			unsure = &r
			continue
		}
		r.answer(err)
	}
}

// interruptOrphans gives up on the answers that nodes which have gone were waiting for.
func (l *Ledger) interruptOrphans(ctx context.Context) error {
	if pages, err := l.pagesOfOrphans(ctx, l.reads); err != nil || len(pages) == 0 {
		return err
	}
	return l.writeFolded(ctx, (*txn).interruptSends)
}
