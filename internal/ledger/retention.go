package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const (
	// One step of retention keeps the writer for a few milliseconds.
	sweepPages  = 16
	sweepBlocks = 128

	sizeCheckEvery = time.Second
	// ageCheckEvery is longer, because each sweep by age looks again at the old pages that remain.
	ageCheckEvery = time.Minute
)

// Retention says how long messages are kept. A zero field sets no limit.
// Held messages, and those that are being sent or are in a job, are kept whatever it says.
type Retention struct {
	// Age and FailureAge run from a message's last event. A failure is a message with a dead, rejected or killed leg.
	Age, FailureAge time.Duration
	// Bytes limits the ledger's size. The oldest messages go first, and failures only if that is enough.
	Bytes int64
}

// Retain applies a retention until ctx ends.
func (l *Ledger) Retain(ctx context.Context, r Retention) error {
	s := sweeper{Ledger: l}
	if l.shared != nil {
		defer s.postSize(ctx)()
	}
	ticker := time.NewTicker(sizeCheckEvery)
	defer ticker.Stop()
	for aged := (time.Time{}); ; {
		// The very newest are spared, since their answers are still to come.
		began, horizon := time.Now(), s.horizon.Load()
		err := s.shrinkTo(ctx, r.Bytes, l.recent(sizeCheckEvery))
		// A ledger that cannot be brought under its limit is looked through in vain, so that gets a small share of the time.
		if usage, _ := l.Usage(ctx); r.Bytes != 0 && usage.Used > r.Bytes && s.horizon.Load() == horizon {
			ticker.Reset(min(max(sizeCheckEvery, 20*time.Since(began)), overrunAfter))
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
	// overSince is when the ledger was first left over its limit, or zero.
	overSince time.Time
}

// sweep is one pass through the pages, oldest first.
type sweep struct {
	failures bool
	// spared is the time in which a message must have had no event.
	spared period
	// spareSince, if set, spares what an operator has acted on since.
	spareSince message.Instant
	next       pageNumber

	// limit is set in a sweep for size. Its step stops once it has removed excess bytes of content.
	limit, excess int64
	// unreached is the lowest content of the messages that a step has stopped short of, or zero.
	unreached int64
	// removed counts the step's failures by their queue.
	removed map[string]int
}

func (w *sweep) takes(item *Item) bool {
	// A full ledger must not take away the undo of a kill, or the bytes of a replay that may yet fail.
	for i := range item.Events {
		if e := &item.Events[i]; w.spareSince != 0 && e.At > w.spareSince && (e.Kind == message.Killed || e.Kind == message.Replayed) {
			return false
		}
	}
	recent := !w.spared.excludes(item.At) || slices.ContainsFunc(item.Events, func(e message.Event) bool { return !w.spared.excludes(e.At) })
	return !recent && (w.failures || failedLeg(item) == nil) && !isInUse(item)
}

func failedLeg(item *Item) *message.Leg {
	for i := range item.Summary.Legs {
		if leg := &item.Summary.Legs[i]; isFailure(leg.State) {
			return leg
		}
	}
	return nil
}

func (s *sweeper) expire(ctx context.Context, r Retention) error {
	// Failures outlast the rest, whatever their own limit says.
	failureAge := max(r.FailureAge, r.Age)
	if r.FailureAge == 0 || r.Age == 0 {
		failureAge = 0
	}
	for _, w := range []sweep{{spared: s.recent(r.Age)}, {spared: s.recent(failureAge), failures: true}} {
		for more := w.spared != (period{}); more; {
			var err error
			if more, err = s.step(ctx, &w); err != nil {
				return err
			}
		}
	}
	return s.dropBlocks(ctx, s.recent(r.Age))
}

// nextPages lists the next few pages from which a sweep may take something.
func (s *sweeper) nextPages(ctx context.Context, w *sweep) ([]pageNumber, error) {
	// Pages are in the order of their times, unless the clock has jumped back.
	inOrder := !s.clock.hasShown(w.spared.first)
	return selectColumn[pageNumber](ctx, s.reads, `
		SELECT DISTINCT page FROM postings INDEXED BY postings_by_page CROSS JOIN facets USING (facet)
		WHERE page >= ?1 AND page < coalesce((SELECT page FROM spans WHERE ?10 AND page >= ?1 AND first_at >= ?2 ORDER BY page LIMIT 1), ?3)
			AND (lead OR state = 0) AND NOT held AND send_state = 0 AND first_at NOT BETWEEN ?2 AND ?9 AND (?4 OR state NOT IN (?5, ?6, ?7))
			AND NOT EXISTS (SELECT 1 FROM selections s WHERE s.page = postings.page)
		ORDER BY page LIMIT ?8`,
		w.next, w.spared.first, int64(math.MaxInt64), w.failures, message.StateDead, message.StateRejected, message.StateKilled, sweepPages, w.spared.last, inOrder)
}

// step removes what it may from the next few pages, and reports whether there may be more.
func (s *sweeper) step(ctx context.Context, w *sweep) (bool, error) {
	pages, err := s.nextPages(ctx, w)
	if err != nil || len(pages) == 0 {
		return false, err
	}
	w.unreached, w.removed = 0, map[string]int{}
	err = s.writeFolded(ctx, func(tx *txn) error {
		for _, w.next = range pages {
			if finished, err := tx.removeFrom(w.next, w); err != nil {
				return err
			} else if !finished {
				break
			}
			w.next++
		}
		if err := errors.Join(tx.flush(), tx.exec("UPDATE ledger SET horizon = ?", s.horizon.Load()), tx.auditRemoved(w)); err != nil {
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

// removeFrom reports whether it got to the page's end. It leaves tallies and job outcomes as they are: what happened still happened.
func (tx *txn) removeFrom(number pageNumber, w *sweep) (finished bool, err error) {
	selected, err := selectValue[bool](context.Background(), tx, "SELECT EXISTS (SELECT 1 FROM selections WHERE page = ?)", number)
	if err != nil || selected {
		return true, err
	}
	p, err := tx.page(number)
	if err = errors.Join(err, tx.loadStream()); err != nil {
		return false, err
	}
	finished, trim := true, false
	for item := range p.all {
		if !w.takes(item) {
			continue
		}
		finished = finished && (w.limit == 0 || w.excess > 0)
		for ref := range item.contents {
			if trim = trim || finished && isApart(*ref); !finished && !isApart(*ref) {
				w.unreached = min(cmp.Or(w.unreached, ref.Offset), ref.Offset)
			}
		}
		if finished {
			tx.markDirty(p)
			err = errors.Join(err, tx.remove(p, item, w))
		}
	}
	if trim {
		err = errors.Join(err, tx.trimFailureBlocks(p))
	}
	return finished, err
}

func (tx *txn) remove(p *page, item *Item, w *sweep) (err error) {
	l := tx.ledger
	if alias := l.aliasOf(item); len(alias) == len(pageAlias{}) {
		p.alias = alias
	} else if alias != nil {
		delete(tx.projection.aliases, item.ID)
		err = tx.exec("DELETE FROM aliases WHERE id = ?", item.ID[:])
	}
	for ref := range item.contents {
		if ref.Offset < tx.stream.floor && ref.Size() > 0 {
			err = errors.Join(err, tx.exec("DELETE FROM kept WHERE start = ?", ref.Offset))
		}
	}
	if leg := failedLeg(item); leg != nil && w.limit != 0 {
		w.removed[strings.Clone(leg.Queue)]++
	}
	// Compression makes it free less than this, so a step errs on the side of keeping.
	if item.Content.Stored() {
		w.excess -= int64(item.Content.Size())
	}
	l.forgetContent(item.ID)
	l.horizon.Store(max(l.horizon.Load(), int64(min(item.At, w.spared.first))))
	*item = Item{}
	return err
}

// dropBlocks drops the blocks written outside a period, first saving the contents in them that are still wanted.
func (s *sweeper) dropBlocks(ctx context.Context, spared period) (err error) {
	for more := spared != (period{}); more && err == nil; {
		more, err = s.dropSomeBlocks(ctx, spared, math.MaxInt64)
	}
	return err
}

// dropSomeBlocks is one step of that, for blocks that end below an offset. It reports whether it dropped any.
func (s *sweeper) dropSomeBlocks(ctx context.Context, spared period, below int64) (bool, error) {
	// The limit is inside, so that a young ledger is not read to its end.
	old, err := selectColumn[int64](ctx, s.reads,
		"SELECT block FROM (SELECT block, at FROM blocks ORDER BY block LIMIT ?) oldest WHERE at NOT BETWEEN ? AND ? AND block < ?",
		sweepBlocks, spared.first, spared.last, below/blockSize)
	if err != nil || len(old) == 0 {
		return false, err
	}
	floor := slices.Max(old) + 1
	if err = s.closeBlocksBelow(ctx, floor); err == nil {
		err = s.writeFolded(ctx, func(tx *txn) error { return tx.raiseFloor(floor * blockSize) })
	}
	if err != nil {
		return false, fmt.Errorf("drop old content: %w", err)
	}
	return true, nil
}

func (tx *txn) raiseFloor(floor int64) error {
	ctx := context.Background()
	pages, err := selectColumn[pageNumber](ctx, tx, "SELECT page FROM spans INDEXED BY spans_by_content WHERE low < ?", floor)
	if err = errors.Join(err, tx.loadStream()); err != nil {
		return err
	}
	keep := func(number pageNumber, ref message.ContentRef) error {
		if ref.Offset < tx.stream.floor || ref.Offset >= floor || ref.Size() == 0 {
			return nil
		}
		data, err := tx.contentReader().checked(ctx, ref)
		if isUnreadable(err) {
			tx.ledger.suspectPage(number)
			return nil
		} else if err != nil {
			return err
		}
		return tx.exec("INSERT OR IGNORE INTO kept VALUES (?, ?)", ref.Offset, tx.ledger.zstd.seal(nil, codecZstd, ref.Offset, data))
	}
	for _, number := range pages {
		p, err := tx.page(number)
		if err != nil {
			return err
		}
		for item := range p.all {
			for ref := range item.contents {
				if err := keep(number, *ref); err != nil {
					return err
				}
			}
		}
		if err := tx.exec("UPDATE spans SET low = nullif(?, 0) WHERE page = ?", p.lowestContent(floor), number); err != nil {
			return err
		}
	}
	if tx.stream.floor = min(floor, tx.stream.tailStart); tx.lane != nil {
		if err := tx.exec("UPDATE counters SET n = greatest(n, ?) WHERE name = 'floor'", floor); err != nil {
			return err
		}
	}
	return tx.exec("DELETE FROM blocks WHERE block < ?", floor/blockSize)
}
