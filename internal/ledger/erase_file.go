package ledger

import (
	"context"
	"errors"
)

// This file is the part of an erasure that reaches below the rows, into SQLite's file and log.

const (
	// overwrittenAtOnce is how much free space one step overwrites. SQLite uses the latest freed first.
	overwrittenAtOnce = 4 << 20
	// stepsForOneID bounds those steps for one message that is erased by its id, since a script may do that many times.
	stepsForOneID = 4
)

// overwriting zeroes the pages that work frees. Always doing so would double the journal's writes.
func (tx *txn) overwriting(work func() error) error {
	if tx.lane != nil {
		return work()
	}
	if _, err := tx.conn.ExecContext(context.Background(), "PRAGMA secure_delete = ON"); err != nil {
		return err
	}
	err := work()
	_, reset := tx.conn.ExecContext(context.Background(), "PRAGMA secure_delete = FAST")
	return errors.Join(err, reset)
}

// overwriteFreeSpace takes the pages that earlier writes freed for rows of zeros, and then frees them again. It reports whether it left some.
func (e *eraser) overwriteFreeSpace(ctx context.Context) (left bool, err error) {
	if e.IsShared() {
		return false, nil // emptyLog vacuums.
	}
	whole := e.job.Total > 1 || e.job.Stage.Erasure.Searched
	left = true
	for steps := 0; left && err == nil && (whole || steps < stepsForOneID); steps++ {
		err = e.step(ctx, func(tx *txn, _ *Job) error {
			// Four bytes of each page link it to the next.
			free, err := selectValue[int64](ctx, tx, "SELECT freelist_count * (page_size - 4) FROM pragma_freelist_count, pragma_page_size")
			left = free > overwrittenAtOnce
			return errors.Join(err, tx.exec("INSERT INTO filler VALUES (zeroblob(?))", min(free+1024, overwrittenAtOnce)))
		})
	}
	for more := true; more && err == nil; {
		err = e.step(ctx, func(tx *txn, _ *Job) (err error) {
			if err := tx.exec("DELETE FROM filler WHERE rowid = (SELECT min(rowid) FROM filler)"); err != nil {
				return err
			}
			more, err = selectValue[bool](ctx, tx, "SELECT EXISTS (SELECT 1 FROM filler)")
			return err
		})
	}
	return left, err
}

// emptyLog empties the write-ahead log, which has the old pages, and reports whether it could.
// That shuts the writer out while it waits for readers, so it is tried only when none is far behind, and briefly.
func (l *Ledger) emptyLog(ctx context.Context) bool {
	if l.shared != nil {
		return l.vacuum(ctx, "true") == nil
	}
	conn, err := l.reads.Conn(ctx)
	if err != nil {
		return false
	}
	defer conn.Close()
	var busy bool
	var logged, copied int
	if err := conn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(PASSIVE)").Scan(&busy, &logged, &copied); err != nil || busy || copied < logged {
		return false
	}
	if _, err := conn.ExecContext(ctx, "PRAGMA busy_timeout = 50"); err != nil {
		return false
	}
	err = conn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &logged, &copied)
	_, reset := conn.ExecContext(ctx, "PRAGMA "+busyTimeout)
	return errors.Join(err, reset) == nil && !busy
}
