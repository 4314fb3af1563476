package ledger

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
)

const (
	upkeepEvery = 200 * time.Millisecond
	// upkeepRetry spaces out work that has failed.
	upkeepRetry = 10 * time.Second
	maxSuspects = 1024

	// indexRules numbers what the index holds of a failure. Raise it when that changes, as it does with message.Cause.
	indexRules = 3
	// allIndexed is the indexed_below of a ledger whose failures are all indexed.
	allIndexed = -1
)

// upkeep is the work that nobody waits for: mending what readers stumble on, indexing failures, and emptying the log.
type upkeep struct {
	mu sync.Mutex
	// pages and contents may be damaged. A content is given by where its first block starts, and where it ends.
	pages      map[pageNumber]bool
	contents   map[int64]int64
	unrecorded []Damage

	// tables asks for a check of the small tables, and reindexAll for the failures to be indexed again.
	tables, reindexAll atomic.Bool
	// indexed means that every failure has been indexed under today's rules.
	indexed atomic.Bool
}

func (l *Ledger) suspectTables() { l.upkeep.tables.Store(true) }

func (l *Ledger) suspectPage(number pageNumber) {
	u := &l.upkeep
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.pages == nil {
		u.pages = map[pageNumber]bool{}
	}
	if len(u.pages) < maxSuspects {
		u.pages[number] = true
	}
}

func (l *Ledger) suspectContent(ref message.ContentRef) {
	if number, _ := failureBlockOf(ref); isApart(ref) {
		l.suspectPage(pageNumber(number >> blocksPerPageBits))
		return
	}
	u := &l.upkeep
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.contents == nil {
		u.contents = map[int64]int64{}
	}
	if start := ref.Offset - ref.Offset%blockSize; len(u.contents) < maxSuspects {
		u.contents[start] = max(u.contents[start], start+blockSize, ref.Offset+int64(ref.Size()))
	}
}

// keepUp runs until ctx ends.
func (l *Ledger) keepUp(ctx context.Context) {
	if l.withoutUpkeep {
		return
	}
	var leading sync.WaitGroup
	defer leading.Wait()
	lead := func(work func(context.Context)) {
		leading.Go(func() { _ = l.Lead(ctx, func(ctx context.Context) error { work(ctx); return nil }) })
	}
	lead(func(ctx context.Context) {
		l.upkeep.indexed.Store(false)
		l.repeat(ctx, l.indexFailures)
	})
	if l.shared != nil {
		leading.Go(func() { l.keepPostsRead(ctx) })
		leading.Go(func() { l.answerFlushes(ctx) })
		lead(l.clearBoard)
		lead(l.keepVacuumed)
		lead(func(ctx context.Context) {
			for ; ctx.Err() == nil; pause(ctx, upkeepEvery) {
				_ = l.interruptOrphans(ctx) // A ledger that cannot write reports that itself.
			}
		})
	}
	// The last run may have been stopped before it could empty the log.
	erased, _ := selectValue[message.Instant](ctx, l.reads, "SELECT at FROM actions WHERE verb = ? ORDER BY action DESC LIMIT 1", VerbErase)
	l.logHasErased.CompareAndSwap(false, erased != 0)
	l.repeat(ctx, func(ctx context.Context) error {
		if l.logHasErased.Swap(false) && !l.emptyLog(ctx) {
			l.logHasErased.Store(true)
		}
		return l.mendSuspects(ctx)
	})
}

func (l *Ledger) repeat(ctx context.Context, work func(context.Context) error) {
	for ; ctx.Err() == nil; pause(ctx, upkeepEvery) {
		if err := work(ctx); err != nil && ctx.Err() == nil {
			if errors.Is(err, ErrDamaged) {
				l.noteDamage(damagedFile(err))
			}
			pause(ctx, upkeepRetry) // A ledger that cannot write reports that itself.
		}
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (l *Ledger) mendSuspects(ctx context.Context) error {
	u := &l.upkeep
	u.mu.Lock()
	pages, contents := u.pages, u.contents
	u.pages, u.contents = nil, nil
	u.mu.Unlock()
	if pages == nil && contents != nil {
		pages = map[pageNumber]bool{}
	}
	for from, to := range contents {
		numbers, err := l.pagesWithContent(ctx, from, to)
		if err != nil {
			return err
		}
		for _, number := range numbers {
			pages[number] = true
		}
	}
	for number := range pages {
		// Most suspicions come of a race with retention, and are cleared without the writer.
		damaged := false
		c := checker{Ledger: l, q: l.reads, copied: u.indexed.Load(), found: func(Damage) { damaged = true }}
		if err := c.checkPage(ctx, number); damaged || err != nil {
			l.mendPage(ctx, number)
		}
	}
	if u.tables.Swap(false) {
		return l.scrub(ctx, (*checker).checkSmallTables)
	}
	return nil
}

// indexedWith stands for all the rules by which failures are indexed.
func (l *Ledger) indexedWith() int64 {
	return indexRules<<48 | format.ClassRules<<32 | int64(l.mask.fingerprint.Load())
}

// skipEmptyIndexing spares a ledger that has no failures, such as a new one, the work of indexFailures.
func (tx *txn) skipEmptyIndexing() error {
	return tx.exec("UPDATE ledger SET indexed_with = ?, indexed_below = ? WHERE NOT EXISTS (SELECT 1 FROM facets WHERE cause != '')", tx.ledger.indexedWith(), allIndexed)
}

// indexFailures writes each page that has a cause again, after an upgrade or a change of the rules. It goes on
// where it left off. Until it is done, readers take from the pages what the failures table lacks.
func (l *Ledger) indexFailures(ctx context.Context) error {
	again := l.upkeep.reindexAll.Swap(false)
	if l.upkeep.indexed.Load() && !again {
		return nil
	}
	l.upkeep.indexed.Store(false)
	if err := l.indexDoubtful(ctx); err != nil { // A salvage, or a repair that was cut short, leaves some.
		return err
	}
	from, err := selectValue[pageNumber](ctx, l.reads, "SELECT indexed_below FROM ledger WHERE indexed_with = ? AND NOT ?", l.indexedWith(), again)
	save := func(tx *txn, below pageNumber) error {
		return tx.exec("UPDATE ledger SET indexed_with = ?, indexed_below = ?", l.indexedWith(), below)
	}
	if err == nil && from != allIndexed {
		err = l.forPages(ctx, `
			SELECT DISTINCT page FROM postings INDEXED BY postings_by_page CROSS JOIN facets USING (facet)
			WHERE page >= ? AND cause != '' ORDER BY page LIMIT ?`, from, func(tx *txn, p *page) error {
			p.reindex = true
			tx.markDirty(p)
			return save(tx, p.number+1)
		})
		if err == nil {
			err = l.write(ctx, func(tx *txn) error { return save(tx, allIndexed) })
		}
	}
	l.upkeep.indexed.Store(err == nil)
	return err
}
