package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// The verbs of what the size limit does by itself.
const (
	VerbRemoveFailures Verb = "remove-failures"
	VerbOverrun        Verb = "overrun"
)

const (
	retentionActor = "retention"
	actedOnStays   = 24 * time.Hour
	// overrunAfter is how long the ledger must stay over its limit before that is news. A burst passes it for a second or two.
	overrunAfter = 5 * time.Second
	// Failures are removed only if that can free this part of the limit as well. Otherwise the next second's messages would undo it.
	headroom = 10
)

// Usage is how much of its file the ledger uses.
type Usage struct {
	// Used bytes hold data, and Free ones are reused before the file grows.
	Used, Free int64
}

// Usage measures the ledger. The free space that an erasure is overwriting counts as free.
func (l *Ledger) Usage(ctx context.Context) (Usage, error) {
	if l.shared != nil {
		return l.sharedUsage(ctx)
	}
	var u Usage
	err := l.reads.QueryRowContext(ctx, `
		SELECT (page_count - freelist_count) * page_size - filled, freelist_count * page_size + filled
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size, (SELECT coalesce(sum(length(data)), 0) AS filled FROM filler)`).Scan(&u.Used, &u.Free)
	return u, err
}

// Overrun is a ledger that retention cannot bring under its limit.
type Overrun struct {
	Since       message.Instant
	Used, Limit int64
}

func (o *Overrun) String() string {
	return fmt.Sprintf("the ledger uses %.1f MiB, and its limit is %.1f MiB: too much of it is held, in a job or newly acted on", mebibytes(o.Used), mebibytes(o.Limit))
}

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// shrinkTo removes traffic, then the bytes that no message needs, and then failures if that is enough.
func (s *sweeper) shrinkTo(ctx context.Context, limit int64, spared period) error {
	if limit == 0 {
		return s.reportOverrun(ctx, 0, 0)
	}
	w := sweep{spared: spared, spareSince: s.recent(actedOnStays).first, limit: limit}
	err := s.whileOver(ctx, &w, func() (bool, error) { return s.stepAndDrop(ctx, &w) })
	if err == nil && w.excess > 0 {
		err = s.whileOver(ctx, &w, func() (bool, error) { return s.dropSomeBlocks(ctx, spared, math.MaxInt64) })
	}
	if w.failures, w.next = true, 0; err == nil && w.excess > 0 {
		var enough bool
		if enough, err = s.canFree(ctx, w, w.excess+limit/headroom); enough {
			err = s.whileOver(ctx, &w, func() (bool, error) { return s.step(ctx, &w) })
		}
	}
	if err != nil {
		return err
	}
	return s.reportOverrun(ctx, limit, w.excess)
}

// whileOver takes steps while there are more and the ledger is over its limit. It leaves the excess in w.
func (s *sweeper) whileOver(ctx context.Context, w *sweep, step func() (more bool, _ error)) error {
	for more := true; ; {
		usage, err := s.Usage(ctx)
		if w.excess = usage.Used - w.limit; err != nil || w.excess <= 0 || !more {
			return err
		}
		if more, err = step(); err != nil {
			return err
		}
	}
}

// stepAndDrop follows a step by dropping the blocks before the first content that the sweep has yet to reach.
func (s *sweeper) stepAndDrop(ctx context.Context, w *sweep) (bool, error) {
	if more, err := s.step(ctx, w); !more {
		return false, err
	}
	after := w.next - 1
	if w.unreached != 0 {
		after = w.next
	}
	below, err := selectValue[int64](ctx, s.reads, "SELECT low FROM spans INDEXED BY spans_by_content WHERE low IS NOT NULL AND page > ? ORDER BY low LIMIT 1", after)
	below = min(cmp.Or(below, math.MaxInt64), cmp.Or(w.unreached, math.MaxInt64))
	for more := true; more && err == nil; {
		more, err = s.dropSomeBlocks(ctx, w.spared, below)
	}
	return true, err
}

// canFree reports whether a sweep would free some number of bytes. It gives each message an equal share of its page's rows.
func (s *sweeper) canFree(ctx context.Context, w sweep, wanted int64) (bool, error) {
	var buffer []byte
	for p := new(page); wanted > 0; {
		pages, err := s.nextPages(ctx, &w)
		if err != nil || len(pages) == 0 {
			return false, err
		}
		for _, p.number = range pages {
			p.reset()
			if _, err := s.loadPage(ctx, s.reads, p, &buffer); err != nil {
				return false, err
			}
			freed, err := s.freedFrom(ctx, p, &w)
			if wanted, w.next = wanted-freed, p.number+1; err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

func (s *sweeper) freedFrom(ctx context.Context, p *page, w *sweep) (freed int64, err error) {
	var all, taken, apart, takenApart int64
	for item := range p.all {
		takes := w.takes(item)
		if all++; takes {
			taken++
		}
		seen := map[int64]bool{}
		for ref := range item.contents {
			switch size := int64(ref.Size()); {
			case seen[ref.Offset]:
			case isApart(*ref) && takes:
				apart, takenApart = apart+size, takenApart+size
			case isApart(*ref):
				apart += size
			case takes:
				kept, keptErr := selectValue[int64](ctx, s.reads, "SELECT length(data) FROM kept WHERE start = ?", ref.Offset)
				freed, err = freed+kept, errors.Join(err, keptErr)
			}
			seen[ref.Offset] = true
		}
	}
	first, last := p.number.failureBlocks()
	rows, rowsErr := selectValue[int64](ctx, s.reads, `
		SELECT (SELECT coalesce(sum(length(data)), 0) FROM failure_blocks WHERE block BETWEEN ?1 AND ?2) * ?3 / ?4
			+ ((SELECT coalesce(sum(length(data)), 0) FROM pages WHERE page = ?5)
				+ (SELECT coalesce(sum(length(data)), 0) FROM postings INDEXED BY postings_by_page JOIN failures ON posting = (facet << 33) + page WHERE page = ?5)) * ?6 / ?7`,
		first, last, takenApart, max(apart, 1), p.number, taken, max(all, 1))
	return freed + rows, errors.Join(err, rowsErr)
}

// auditRemoved commits the record of the failures that a step removes for size with their removal.
func (tx *txn) auditRemoved(w *sweep) error {
	total, detail := 0, ""
	for _, queue := range slices.Sorted(maps.Keys(w.removed)) {
		if total += w.removed[queue]; len(detail) < 1000 {
			detail += fmt.Sprintf(", %d in %s", w.removed[queue], cmp.Or(queue, "no queue"))
		}
	}
	if total == 0 {
		return nil
	}
	detail = fmt.Sprintf("removed the oldest %s to stay under %.1f MiB:%s", counted(total, "failure"), mebibytes(w.limit), detail[1:])
	tx.ledger.log.Warn("the size limit is removing failures", "detail", detail)
	return tx.audit(Action{Verb: VerbRemoveFailures, Actor: retentionActor, Detail: detail})
}

func (s *sweeper) reportOverrun(ctx context.Context, limit, excess int64) error {
	if excess <= 0 {
		s.sizeKnown.Store(true)
		if s.overSince = (time.Time{}); s.overrun.Swap(nil) != nil {
			s.log.Info("the ledger is within its size limit again")
			s.changed.wake()
		}
		return nil
	}
	if s.overSince.IsZero() {
		s.overSince = time.Now()
	}
	overrun := &Overrun{Since: message.InstantOf(s.overSince), Used: limit + excess, Limit: limit}
	if time.Since(s.overSince) < overrunAfter {
		return nil
	}
	known := s.overrun.Swap(overrun) != nil
	if s.sizeKnown.Store(true); known {
		return nil
	}
	s.log.Warn("the ledger is over its size limit", "detail", overrun.String())
	return s.Audit(ctx, Action{Verb: VerbOverrun, Actor: retentionActor, Detail: overrun.String()})
}
