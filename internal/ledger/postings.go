package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// posting sums up a page's legs in one facet.
type posting struct {
	legs             int
	first, last, due message.Instant
}

// pagePosting is a posting as its page's messages give it.
type pagePosting struct {
	posting
	// slots lists the messages of a failure's facet. uncopied means that one is too large to copy.
	slots             []int
	changed, uncopied bool
}

// addPostings needs the item encoded.
func (r *pageRows) addPostings(item *Item, changed bool) {
	lead, slot, copies := item.Summary.Lead(), slotOf(item.Seq), 0
	for i := range item.Summary.Legs {
		leg := &item.Summary.Legs[i]
		if key := r.causes.facet(item, leg, lead); r.latest == nil || key != r.latestKey {
			if r.latestKey, r.latest = key, r.postings[key]; r.latest == nil {
				r.latest = &pagePosting{posting: posting{first: leg.Age()}}
				r.postings[key] = r.latest
			}
		}
		post := r.latest
		post.legs++
		post.first, post.last = min(post.first, leg.Age()), max(post.last, leg.Since)
		if leg.RetryAt != 0 && (post.due == 0 || leg.RetryAt < post.due) {
			post.due = leg.RetryAt
		}
		if isFailure(leg.State) {
			copies += r.records[slot].end - r.records[slot].start
			post.slots, post.changed, post.uncopied = append(post.slots, slot), post.changed || changed, post.uncopied || copies > maxFailureCopies
		}
	}
}

// failureRecords is the posting's row of failures, which is empty if it has none. It uses buffer's memory.
func (post *pagePosting) failureRecords(buffer []byte, rows *pageRows) []byte {
	records := buffer[:0]
	for i := 0; i < len(post.slots) && !post.uncopied; i++ {
		at := rows.records[post.slots[i]]
		records = append(records, rows.encoded[at.start:at.end]...)
	}
	return records
}

// writePostings brings a page's postings and failures up to date; triggers carry the difference to the facets.
func (tx *txn) writePostings(p *page, made *pageRows) error {
	outdated, err := tx.storedPostings(p)
	if err != nil {
		return err
	}
	p.postings = make(map[int64]posting, len(made.postings))
	for key, post := range tx.ledger.gathering.gather(p.number, made.postings) {
		id, err := tx.facetID(key)
		if err != nil {
			return err
		}
		was, known := outdated[id]
		delete(outdated, id)
		// SQLite's triggers do not see the row that an insert replaces.
		if p.postings[id] = post.posting; known && was != post.posting && tx.lane == nil {
			err = tx.exec("DELETE FROM postings WHERE facet = ? AND page = ?", id, p.number)
		}
		if was != post.posting {
			err = errors.Join(err, tx.exec("INSERT OR REPLACE INTO postings VALUES (?, ?, ?, ?, ?, ?)", id, p.number, post.legs, post.first, post.last, post.due))
		}
		if isFailure(key.State) && (was != post.posting || post.changed || p.reindex) {
			tx.projection.copied = post.failureRecords(tx.projection.copied, made)
			err = errors.Join(err, tx.writeFailures(failureKey(id, p.number), tx.projection.copied))
		}
		if err != nil {
			return err
		}
		tx.projection.sendsDue = tx.projection.sendsDue || key.SendState == message.SendDue
	}
	for id := range outdated {
		if err := tx.exec("DELETE FROM postings WHERE facet = ? AND page = ?", id, p.number); err != nil {
			return err
		}
		if !p.hadFailures && !p.reindex {
			continue
		}
		if err := tx.writeFailures(failureKey(id, p.number), nil); err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) storedPostings(p *page) (map[int64]posting, error) {
	if p.postings != nil {
		return p.postings, nil
	}
	type stored struct {
		facet int64
		posting
	}
	postings := map[int64]posting{}
	err := eachRow(context.Background(), tx, func(s *stored) []any { return []any{&s.facet, &s.legs, &s.first, &s.last, &s.due} }, func(s *stored) bool {
		postings[s.facet] = s.posting
		return true
	}, "SELECT facet, n, first_at, last_at, due_at FROM postings INDEXED BY postings_by_page WHERE page = ?", p.number)
	if errors.Is(err, ErrDamaged) {
		return nil, tx.exec("DELETE FROM postings WHERE page = ?", p.number)
	}
	return postings, err
}

// fewFacets are looked up one by one. Past that, one round trip for all costs less.
const fewFacets = 32

func (tx *txn) facetID(key facetKey) (id int64, err error) {
	known, ctx := tx.projection.facets, context.Background()
	if id, found := known[key]; found {
		return id, nil
	}
	if len(known) == fewFacets && tx.lane != nil {
		type stored struct {
			facetKey
			id int64
		}
		err := eachRow(ctx, tx, func(f *stored) []any { return append(f.columns(), &f.id) }, func(f *stored) bool {
			known[f.facetKey] = f.id
			return true
		}, "SELECT "+facetKeyColumns+", facet FROM facets")
		if id, found := known[key]; found || err != nil {
			return id, err
		}
	}
	// A sequence would spend a number on each conflict, and a failure's key has room for only 30 bits of it.
	id, err = selectValue[int64](ctx, tx, `
		INSERT INTO facets (facet, `+facetKeyColumns+`) VALUES ((SELECT coalesce(max(facet), 0) + 1 FROM facets), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (`+facetKeyColumns+`) DO UPDATE SET n = facets.n RETURNING facet`, key.columns()...)
	known[key] = id
	return id, err
}

// columns are those of facetKeyColumns.
func (k *facetKey) columns() []any {
	return []any{&k.State, &k.VHost, &k.Queue, &k.Exchange, &k.Cause, &k.SendState, &k.Step, &k.Capture, &k.Held, &k.Lead}
}

// dropEmptyFacets looks at the postings too, in case a count is damaged.
func (tx *txn) dropEmptyFacets() error {
	dropped, err := selectColumn[int64](context.Background(), tx,
		"DELETE FROM facets WHERE n = 0 AND NOT EXISTS (SELECT 1 FROM postings p WHERE p.facet = facets.facet) RETURNING facet")
	if err != nil {
		return fmt.Errorf("%w: %w", ErrWrite, err)
	}
	if slices.Sort(dropped); len(dropped) > 0 {
		maps.DeleteFunc(tx.projection.facets, func(_ facetKey, id int64) bool {
			_, gone := slices.BinarySearch(dropped, id)
			return gone
		})
	}
	return nil
}
