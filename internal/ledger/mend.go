package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// This file sets damage aside, and rebuilds what can be rebuilt.

func (tx *txn) setAsidePage(p *page, lost *lostPage) error {
	stored, err := selectValue[[]byte](context.Background(), tx, "SELECT CAST(data AS BLOB) FROM pages WHERE page = ?", p.number)
	if err != nil {
		return err
	}
	if lost.Messages > 0 {
		tx.ledger.noteGap(Gap{From: lost.first, To: lost.last, Reason: "a part of the ledger was damaged"})
	}
	p.reindex = true
	tx.markDirty(p)
	return errors.Join(tx.recordDamage(lost.Damage, stored), tx.trimFailureBlocks(p))
}

func damagedBatch(place int64) Damage {
	return Damage{Part: partJournal, Place: place,
		Detail: "a batch in the journal cannot be read: the messages and events that were committed in it are lost, and held ones may be among them"}
}

func (tx *txn) setAsideBatch(entries []byte) error {
	from, err := selectValue[message.Instant](context.Background(), tx, "SELECT clock FROM ledger")
	if err != nil {
		return err
	}
	now := tx.ledger.Now()
	tx.ledger.noteGap(Gap{From: from, To: now, Reason: "a part of the ledger was damaged"})
	return tx.recordDamage(damagedBatch(int64(now)), entries)
}

// mendPage checks a page, its contents and its index rows in the writer, where nothing can change meanwhile.
func (l *Ledger) mendPage(ctx context.Context, number pageNumber) {
	err := l.writeFolded(ctx, func(tx *txn) error { return tx.mendPage(number) })
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrClosed) {
		return
	}
	l.suspectTables()
	// What cannot be set aside is still reported.
	c := checker{Ledger: l, q: l.reads, found: l.noteDamage}
	if err := c.checkPage(ctx, number); errors.Is(err, ErrDamaged) {
		l.noteDamage(damagedFile(err))
	}
}

func (tx *txn) mendPage(number pageNumber) error {
	ctx, l := context.Background(), tx.ledger
	if _, cached := tx.projection.pages[number]; cached {
		tx.projection.evict() // It is what is stored that is in doubt.
	}
	p, err := tx.page(number)
	if err = errors.Join(err, tx.loadStream()); err != nil {
		return err
	}
	if !p.dirty {
		if err := tx.mendIndex(p); err != nil {
			return err
		}
	}
	contents := l.contentReader(tx)
	return contents.damagedContents(ctx, p, func(item *Item, ref message.ContentRef) error {
		p.reindex = true
		tx.markDirty(p)
		damage, replacement := damagedContent(item), ref
		replacement.Damaged = true
		for i, extra := range item.extraCopies {
			if ref.Sum == 0 || extra.Sum != ref.Sum || extra.Size() != ref.Size() {
				continue
			}
			if _, err := contents.checked(ctx, extra); err == nil {
				damage.Part, damage.Messages, damage.Detail = "copy", 0, damage.Detail+"; another copy has taken its place, and nothing is lost"
				replacement, item.extraCopies = extra, slices.Delete(item.extraCopies, i, i+1)
				break
			}
		}
		item.replaceContent(ref.Offset, replacement)
		item.extraCopies = append(item.extraCopies, ref) // What is left of it can still be erased.
		l.forgetContent(item.ID)
		return errors.Join(tx.recordDamage(damage, nil), tx.exec("DELETE FROM kept WHERE start = ?", ref.Offset))
	})
}

func (tx *txn) mendIndex(p *page) error {
	ctx, l := context.Background(), tx.ledger
	rows, err := selectAll(ctx, tx, (*storedRow).columns,
		"SELECT posting, data FROM postings INDEXED BY postings_by_page JOIN failures ON posting = (facet << 33) + page WHERE page = ?", p.number)
	for _, row := range rows {
		if !hasIntactSeal(row.key, row.data) {
			err = errors.Join(err, tx.exec("DELETE FROM failures WHERE posting = ?", row.key))
			p.reindex = true
			tx.markDirty(p)
		}
	}
	if err != nil {
		return err
	}
	damage, err := l.damagedIndex(ctx, tx, p, l.upkeep.indexed.Load(), &tx.projection.encoded)
	if err != nil || damage == nil {
		return err
	}
	p.reindex = true
	tx.markDirty(p)
	for item := range p.all {
		if alias := l.aliasOf(item); alias != nil {
			err = errors.Join(err, tx.exec("INSERT OR REPLACE INTO aliases VALUES (?, ?)", alias, aliasedSeq(alias, item)))
		}
	}
	tx.ledger.suspectTables() // The counts of facets may be wrong too.
	return errors.Join(err, tx.recordDamage(*damage, nil))
}

// mendTable deals with a table in which a check has found damage. Rows that fail their checksum stay, and nothing reads them.
func (l *Ledger) mendTable(ctx context.Context, d Damage) error {
	if d.Part == partFacets {
		return l.repairFacets(ctx, d)
	}
	if d.Part == "keys" {
		if err := l.rebuildKeys(ctx); err != nil {
			return err
		}
	}
	return l.writeFolded(ctx, func(tx *txn) (err error) {
		switch d.Part {
		case "tail":
			tx.stream = stream{}
			return tx.loadStream()
		case "failures":
			err = tx.exec("DELETE FROM failures WHERE posting = ?", d.Place)
			l.suspectPage(pageOfFailure(d.Place))
		case "keys":
			err = errors.Join(tx.exec("DELETE FROM keys WHERE NOT intact"), tx.forgetKeyRules())
		case "jobs", "actions", "selections":
			// The legs of a job that is lost are free again.
			err = tx.exec(`DELETE FROM selections WHERE NOT intact OR action NOT IN
				(SELECT action FROM jobs JOIN actions USING (action) WHERE jobs.intact AND actions.intact)`)
		}
		return errors.Join(err, tx.recordDamage(d, nil))
	})
}

// rebuildKeys adds every message's keys again. Those that were there already do no harm.
func (l *Ledger) rebuildKeys(ctx context.Context) error {
	return l.forPages(ctx, "SELECT page FROM spans WHERE page >= ? ORDER BY page LIMIT ?", 0, func(tx *txn, p *page) error {
		for item := range p.all {
			tx.projection.keys.add(item)
		}
		return tx.writeKeys()
	})
}

// forPages works through the pages that a query gives, a few to a transaction.
func (l *Ledger) forPages(ctx context.Context, query string, from pageNumber, work func(*txn, *page) error) error {
	for {
		pages, err := selectColumn[pageNumber](ctx, l.reads, query, from, sweepPages)
		if err != nil || len(pages) == 0 {
			return err
		}
		began := time.Now()
		err = l.write(ctx, func(tx *txn) error {
			for _, number := range pages {
				p, err := tx.page(number)
				if err == nil {
					err = work(tx, p)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if from = slices.Max(pages) + 1; err != nil {
			return err
		}
		pause(ctx, time.Since(began)) // Recording keeps half of the writer's time.
	}
}

// mendOwnRow makes up for a damaged row in the table ledger, from the newest page. It comes before the row is used.
func (w *writer) mendOwnRow(ctx context.Context) error {
	intact, err := readable(selectColumn[bool](ctx, w.tx, "SELECT intact FROM ledger"))
	if err != nil || slices.Equal(intact, []bool{true}) {
		return err
	}
	last, err := readable(selectColumn[pageNumber](ctx, w.tx, "SELECT page FROM pages ORDER BY page DESC LIMIT ?", sweepPages))
	if err != nil {
		return err
	}
	var origin []byte
	for _, number := range last {
		records, _ := w.readRecords(ctx, w.tx, number, nil, new([]byte), nil) // A damaged page has none.
		if i := slices.IndexFunc(records, func(r record) bool { return r.id.Seq() == r.seq }); i >= 0 && origin == nil {
			origin = new(records[i].id.Origin())[:]
		}
	}
	now := message.InstantOf(time.Now())
	w.clock.begin()
	return w.tx.transact(func(tx *txn) error {
		return errors.Join(tx.exec("DELETE FROM ledger"), tx.exec(`
			INSERT INTO ledger (origin, next_seq, clock, started_at, running, horizon, backup_at, version)
			VALUES (coalesce(?1, randomblob(5)), ?2, ?3, 0, 1, ?3, 0, ?3)`, origin, (slices.Max(append(last, 0))+1).seq(0), now),
			tx.recordDamage(Damage{Part: "ledger", Place: int64(now), Detail: "the ledger's own row failed its checksum, and has been made anew"}, nil))
	})
}

// pagesWithContent lists the pages that may refer to a part of the stream.
func (l *Ledger) pagesWithContent(ctx context.Context, from, to int64) ([]pageNumber, error) {
	return selectColumn[pageNumber](ctx, l.reads, "SELECT page FROM spans WHERE first < ? AND last > ?", to, from)
}
