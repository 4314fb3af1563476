package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// newWriter reads where the last run left off. On a disk that refuses writes it
// still succeeds, so that people can look; the writer then keeps trying.
func newWriter(ctx context.Context, l *Ledger) (*writer, error) {
	conn, err := l.reads.Conn(ctx)
	if err != nil {
		return nil, err
	}
	w := &writer{Ledger: l, tx: &txn{ledger: l, conn: conn, statements: map[string]*sql.Stmt{}}}
	if err = w.mendOwnRow(ctx); err == nil {
		err = w.planResume(ctx)
	}
	if err == nil {
		if err = w.transact(func(*txn) error { return nil }); errors.Is(err, ErrWrite) || errors.Is(err, ErrDamaged) {
			w.report(err)
			err = nil
		}
	}
	if err != nil {
		return nil, errors.Join(err, w.tx.close())
	}
	l.checkpoint() // From now on, a copy of the file alone shows that it was in use.
	return w, nil
}

func (w *writer) planResume(ctx context.Context) error {
	var (
		origin                  []byte
		nextSeq, clock, horizon int64
		backupAt                message.Instant
		running                 bool
	)
	err := w.tx.conn.QueryRowContext(ctx, `
		SELECT origin, started_at, running, horizon, backup_at, version,
			max(next_seq, coalesce((SELECT max(next_seq) FROM journal WHERE intact), 0)),
			max(clock, coalesce((SELECT max(at) FROM journal WHERE intact), 0))
		FROM ledger`).Scan(&origin, &w.startedAt, &running, &horizon, &backupAt, &w.versions.issued, &nextSeq, &clock)
	if err != nil {
		return err
	}
	copy(w.origin[:], origin)
	w.nextSeq.Store(nextSeq)
	w.versions.committed.Store(int64(w.versions.issued))
	w.horizon.Store(horizon)
	if err := errors.Join(w.loadGaps(w.tx), w.startClock(ctx, w.tx, message.Instant(clock)), w.gathering.load(ctx, w.tx), w.loadOrigins(ctx, w.tx)); err != nil {
		return err
	}
	// An id holds milliseconds, so those of this run start on a new one.
	start := (w.Now()/1000 + 1) * 1000
	w.clock.holdAt(start)
	w.versions.next(start) // This run's events must come after the last one's, whatever the clock says.

	missing, err := w.commits.load(ctx, w.tx, origin, running)
	if err != nil {
		return err
	}
	from := min(message.Instant(clock), start)
	if backupAt != 0 {
		from, missing = min(backupAt, from), gapRestore
	}
	if w.restore = (restore{message.Seq(nextSeq), start}); missing == "" {
		if w.restore, err = loadRestore(ctx, w.tx, w.restore); err != nil {
			return err
		}
	}
	if missing != "" || running {
		w.noteGap(Gap{From: from, To: start, Reason: cmp.Or(missing, GapCrash)})
	}
	lastStart := w.startedAt
	w.resume = func(tx *txn) error {
		w.startedAt = lastStart
		_, err := tx.fold()
		if w.startedAt = start; err != nil {
			return err
		}
		settle := tx.interruptSends
		if missing != "" {
			settle = tx.suspendWork
		}
		if err := errors.Join(settle(), w.restore.save(tx), tx.skipEmptyIndexing()); err != nil {
			return err
		}
		// The gap is saved with the mark that would otherwise hide it.
		if _, err := w.saveNotes(tx); err != nil {
			return err
		}
		return tx.exec("UPDATE ledger SET running = 1, backup_at = 0, started_at = ?", start)
	}
	return nil
}

func (w *writer) transact(work func(*txn) error) error {
	if w.resume != nil {
		if err := w.transactCounted(w.resume); err != nil {
			return err
		}
		w.resume = nil
	}
	return w.transactCounted(work)
}

func (w *writer) transactCounted(work func(*txn) error) error {
	var jumps int64
	err := w.tx.transact(func(tx *txn) error {
		if err := work(tx); err != nil {
			return err
		}
		if jumps = w.clock.version.Load(); jumps != w.clock.savedVersion {
			if err := tx.saveJumps(); err != nil {
				return err
			}
		}
		if w.shared != nil {
			return nil // Each writer counts its own.
		}
		return tx.saveNumbers(savedCommits, w.commits.n+1)
	})
	if err == nil {
		w.clock.savedVersion = jumps
	}
	if err == nil && w.shared == nil {
		w.commits.committed()
	}
	return err
}

// pagesOfOrphans lists the pages with a send whose answer no running node awaits. In a folder, that is for the start of a run.
func (l *Ledger) pagesOfOrphans(ctx context.Context, q querier) ([]pageNumber, error) {
	orphaned := ""
	if l.shared != nil {
		orphaned = " AND step NOT IN (SELECT node FROM nodes)"
	}
	return selectColumn[pageNumber](ctx, q,
		"SELECT DISTINCT page FROM facets JOIN postings USING (facet) WHERE send_state > 0 AND send_state = ?"+orphaned+" ORDER BY page", message.SendInFlight)
}

// interruptSends gives up on the answers that the last run, or a node that has gone, was waiting for.
func (tx *txn) interruptSends() error {
	running, err := tx.runningNodes()
	if err != nil {
		return err
	}
	pages, err := tx.ledger.pagesOfOrphans(context.Background(), tx)
	if err != nil {
		return err
	}
	return tx.claim(pages, func(item *Item, leg *message.Leg, add func(message.Event)) bool {
		if leg.SendState == message.SendInFlight && !slices.Contains(running, item.SenderOf(leg)) {
			add(message.Event{Kind: message.Lost, Flags: message.Interrupted, Attempt: leg.Attempt, Action: leg.Action,
				Reason: "Tracker stopped before the broker answered"})
		}
		return true
	})
}

// suspendWork keeps a restored ledger from repeating what the original went on to do.
func (tx *txn) suspendWork() error {
	pages, err := selectColumn[pageNumber](context.Background(), tx,
		"SELECT DISTINCT page FROM facets JOIN postings USING (facet) WHERE send_state > 0 OR state = ? ORDER BY page", message.StateLost)
	if err != nil {
		return err
	}
	err = tx.claim(pages, func(_ *Item, leg *message.Leg, add func(message.Event)) bool {
		if leg.SendState != message.SendNone || leg.State == message.StateLost {
			add(message.Event{Kind: message.Lost, Flags: message.Suspended, Attempt: leg.Attempt,
				Reason: "paused by a restore: it was waiting to be sent when the backup was made, and may have been sent since"})
		}
		return true
	})
	if err != nil {
		return err
	}
	return tx.exec("UPDATE jobs SET state = ?, why = ? WHERE state = ? AND intact",
		JobPaused, "paused by a restore: it may have gone further since the backup was made", JobRunning)
}
