package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const (
	// One step of retention keeps the writer for a few milliseconds.
	sweepPages  = 16
	sweepBlocks = 128

	actedOnStays = 24 * time.Hour

	sizeCheckEvery = time.Second
	// ageCheckEvery is longer, because each sweep by age looks again at the old pages that remain.
	ageCheckEvery = time.Minute
)

// Retention says how long messages are kept. A zero field sets no limit.
// Held messages, and those that are being sent or are in a job, are kept whatever it says.
type Retention struct {
	// Age and FailureAge run from a message's last event. A failure is a message with a dead, rejected or killed leg.
	Age, FailureAge time.Duration
	// Bytes limits the ledger's size. The oldest messages go first, and failures last.
	Bytes int64
}

// Usage is how much of its file the ledger uses.
type Usage struct {
	// Used bytes hold data, and Free ones are reused before the file grows.
	Used, Free int64
}

// Usage measures the ledger.
func (l *Ledger) Usage(ctx context.Context) (Usage, error) {
	var u Usage
	err := l.reads.QueryRowContext(ctx, `
		SELECT (page_count - freelist_count) * page_size, freelist_count * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&u.Used, &u.Free)
	return u, err
}

// Retain applies a retention until ctx ends.
func (l *Ledger) Retain(ctx context.Context, r Retention) error {
	s := sweeper{Ledger: l}
	ticker := time.NewTicker(sizeCheckEvery)
	defer ticker.Stop()
	for aged := (time.Time{}); ; {
		// The very newest are spared, since their answers are still to come.
		began, horizon := time.Now(), s.horizon.Load()
		err := s.shrinkTo(ctx, r.Bytes, ago(sizeCheckEvery))
		// A ledger that cannot be brought under its limit is looked through in vain, so that gets a small share of the time.
		if usage, _ := l.Usage(ctx); r.Bytes != 0 && usage.Used > r.Bytes && s.horizon.Load() == horizon {
			ticker.Reset(max(sizeCheckEvery, 20*time.Since(began)))
		} else {
			ticker.Reset(sizeCheckEvery)
		}
		if time.Since(aged) >= ageCheckEvery {
			aged, err = time.Now(), errors.Join(err, s.expire(ctx, r))
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, ErrWrite) {
			l.log.Error("retention failed", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

// sweeper removes messages a step at a time.
type sweeper struct {
	*Ledger
	// bucket is the next one of the keys to prune.
	bucket int64
}

// sweep is one pass through the pages, oldest first.
type sweep struct {
	failures bool
	before   message.Instant
	// spareSince, if set, spares what an operator has acted on since.
	spareSince message.Instant
	next       pageNumber
}

func isFailure(state message.State) bool {
	return state == message.StateDead || state == message.StateRejected || state == message.StateKilled
}

func (w *sweep) takes(item *Item) bool {
	failed := false
	for i := range item.Summary.Legs {
		leg := &item.Summary.Legs[i]
		if leg.Held || leg.SendState != message.SendNone {
			return false
		}
		failed = failed || isFailure(leg.State)
	}
	// A full ledger must not take away the undo of a kill, or the bytes of a replay that may yet fail.
	for i := range item.Events {
		if e := &item.Events[i]; w.spareSince != 0 && e.At > w.spareSince && (e.Kind == message.Killed || e.Kind == message.Replayed) {
			return false
		}
	}
	return item.lastAt() < w.before && (w.failures || !failed)
}

func (s *sweeper) expire(ctx context.Context, r Retention) error {
	// Failures outlast the rest, whatever their own limit says.
	for _, w := range []sweep{{before: ago(r.Age)}, {before: min(ago(r.FailureAge), ago(r.Age)), failures: true}} {
		for more := w.before != 0; more; {
			var err error
			if more, err = s.step(ctx, &w); err != nil {
				return err
			}
		}
	}
	return s.dropBlocks(ctx, ago(r.Age))
}

func ago(age time.Duration) message.Instant {
	if age == 0 {
		return 0
	}
	return message.InstantOf(time.Now().Add(-age))
}

func (s *sweeper) shrinkTo(ctx context.Context, limit int64, before message.Instant) error {
	for _, w := range []sweep{{before: before, spareSince: ago(actedOnStays)}, {before: before, spareSince: ago(actedOnStays), failures: true}} {
		for more := limit != 0; more; {
			usage, err := s.Usage(ctx)
			if err != nil || usage.Used <= limit {
				return err
			}
			if more, err = s.step(ctx, &w); err != nil {
				return err
			}
			if err := s.dropBlocks(ctx, message.Instant(s.horizon.Load())); err != nil {
				return err
			}
		}
	}
	return nil
}

// step removes what it may from the next few pages, and reports whether there may be more.
func (s *sweeper) step(ctx context.Context, w *sweep) (bool, error) {
	pages, err := selectColumn[pageNumber](ctx, s.reads, `
		SELECT DISTINCT page FROM postings INDEXED BY postings_by_page CROSS JOIN facets USING (facet)
		WHERE page >= ?1 AND page < coalesce((SELECT page FROM spans WHERE page >= ?1 AND first_at >= ?2 ORDER BY page LIMIT 1), ?3)
			AND lead AND NOT held AND duty = 0 AND first_at < ?2 AND (?4 OR state NOT IN (?5, ?6, ?7))
		ORDER BY page LIMIT ?8`,
		w.next, w.before, int64(math.MaxInt64), w.failures, message.StateDead, message.StateRejected, message.StateKilled, sweepPages)
	if err != nil || len(pages) == 0 {
		return false, err
	}
	w.next = pages[len(pages)-1] + 1
	err = s.writeFolded(ctx, func(tx *txn) error {
		for _, number := range pages {
			if err := tx.removeFrom(number, w); err != nil {
				return err
			}
		}
		if err := errors.Join(tx.flush(), tx.exec("UPDATE ledger SET horizon = ?", s.horizon.Load())); err != nil {
			return err
		}
		s.bucket = (s.bucket + 1) % keyBuckets
		return tx.pruneKeys(s.bucket, w.next)
	})
	if err != nil {
		return false, fmt.Errorf("remove old messages: %w", err)
	}
	return true, nil
}

// removeFrom leaves tallies and job outcomes as they are: what happened still happened.
func (tx *txn) removeFrom(number pageNumber, w *sweep) error {
	selected, err := selectValue[bool](context.Background(), tx, "SELECT EXISTS (SELECT 1 FROM selections WHERE page = ?)", number)
	if err != nil || selected {
		return err
	}
	p, err := tx.page(number)
	if err = errors.Join(err, tx.loadStream()); err != nil {
		return err
	}
	l := tx.ledger
	for item := range p.all {
		if !w.takes(item) {
			continue
		}
		if item.ID.Origin() != l.origin || item.ID.Seq() != item.Seq {
			delete(tx.projection.aliases, item.ID)
			err = errors.Join(err, tx.exec("DELETE FROM aliases WHERE id = ?", item.ID[:]))
		}
		for ref := range item.contents {
			if ref.Offset < tx.stream.floor && ref.Size() > 0 {
				err = errors.Join(err, tx.exec("DELETE FROM kept WHERE start = ?", ref.Offset))
			}
		}
		l.horizon.Store(max(l.horizon.Load(), int64(min(item.At, w.before))))
		*item = Item{}
		tx.markDirty(p)
	}
	return err
}

// dropBlocks drops the blocks written before an instant, first saving the contents in them that are still wanted.
func (s *sweeper) dropBlocks(ctx context.Context, before message.Instant) error {
	for {
		// The limit is inside, so that a young ledger is not read to its end.
		old, err := selectColumn[int64](ctx, s.reads,
			"SELECT block FROM (SELECT block, at FROM blocks ORDER BY block LIMIT ?) WHERE at < ?", sweepBlocks, before)
		if err != nil || len(old) == 0 {
			return err
		}
		if err := s.writeFolded(ctx, func(tx *txn) error { return tx.raiseFloor((slices.Max(old) + 1) * blockSize) }); err != nil {
			return fmt.Errorf("drop old content: %w", err)
		}
	}
}

func (tx *txn) raiseFloor(floor int64) error {
	ctx := context.Background()
	pages, err := selectColumn[pageNumber](ctx, tx, "SELECT page FROM spans INDEXED BY spans_by_content WHERE low < ?", floor)
	if err = errors.Join(err, tx.loadStream()); err != nil {
		return err
	}
	contents := tx.ledger.contentReader(tx)
	keep := func(ref message.ContentRef) error {
		if ref.Offset < tx.stream.floor || ref.Offset >= floor || ref.Size() == 0 {
			return nil
		}
		data, err := contents.fromStream(ctx, ref)
		if err != nil {
			return err
		}
		return tx.exec("INSERT OR IGNORE INTO kept VALUES (?, ?)", ref.Offset, tx.ledger.zstd.EncodeAll(data, nil))
	}
	for _, number := range pages {
		p, err := tx.page(number)
		if err != nil {
			return err
		}
		for item := range p.all {
			for ref := range item.contents {
				if err := keep(*ref); err != nil {
					return err
				}
			}
		}
		low, _ := p.extent(floor)
		if err := tx.exec("UPDATE spans SET low = nullif(?, 0) WHERE page = ?", low, number); err != nil {
			return err
		}
	}
	tx.stream.floor = floor
	return tx.exec("DELETE FROM blocks WHERE block < ?", floor/blockSize)
}
