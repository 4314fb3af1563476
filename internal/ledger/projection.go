package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const (
	// maxCachedPages bounds the writer's memory, however scattered the events of one fold are.
	maxCachedPages = 128
	// cacheLife is short because cached texts keep whole journal rows in memory.
	cacheLife = 2 * time.Second
)

// projection is the writer's working copy of the folded state. The zero value is empty and valid.
type projection struct {
	since   time.Time
	pages   map[pageNumber]*page
	aliases map[message.ID]message.Seq
	causes  causes
	facets  map[facetKey]int64
	dirty   []*page
	// unused holds empty pages whose memory is used again.
	unused []*page

	keys     keyLog
	counting counting
	outcomes map[jobOutcome]int
	// sendsDue means that the tap publisher has been given something to send.
	sendsDue bool

	encoded, packed []byte
}

func (tx *txn) page(number pageNumber) (*page, error) {
	pr := &tx.projection
	if p := pr.pages[number]; p != nil {
		return p, nil
	}
	if len(pr.pages) >= maxCachedPages {
		if err := tx.flush(); err != nil {
			return nil, err
		}
	}
	if pr.pages == nil {
		pr.since, pr.pages, pr.aliases = time.Now(), map[pageNumber]*page{}, map[message.ID]message.Seq{}
		pr.causes, pr.facets = causes{}, map[facetKey]int64{}
	}
	var p *page
	if last := len(pr.unused) - 1; last >= 0 {
		p, pr.unused = pr.unused[last], pr.unused[:last]
	} else {
		p = &page{}
	}
	p.number, pr.pages[number] = number, p
	var err error
	if pr.encoded, err = tx.ledger.unpackPage(context.Background(), tx, number, pr.encoded[:0]); err != nil {
		return nil, err
	}
	return p, p.decode(string(pr.encoded))
}

// project applies a journal entry.
func (tx *txn) project(e *journalEntry) error {
	p, seq, err := tx.locate(e.id, e.hasEnvelope)
	if err != nil || p == nil {
		return err
	}
	item := &p.items[seq%pageSize]
	if item.ID.IsZero() {
		if !e.hasEnvelope {
			return nil
		}
		tx.unsettle(p, seq)
		item.Seq = seq
		item.ID, item.Envelope, item.Events = e.id, e.envelope, slices.Grow(item.Events, 4)
		tx.projection.keys.add(item)
	} else if spare := e.envelope.Content; spare.Stored() && e.event.Copy == nil && len(item.extraCopies) < maxExtraCopies {
		tx.unsettle(p, seq)
		item.extraCopies = append(item.extraCopies, spare)
	}
	if e.event.Kind != 0 {
		tx.addEvent(p, item, &e.event)
	}
	return nil
}

// locate finds the position of an id, and its page. The page is nil if the id has none and create is false.
func (tx *txn) locate(id message.ID, create bool) (*page, message.Seq, error) {
	l := tx.ledger
	if seq := id.Seq(); id.Origin() == l.origin && seq < l.NextSeq() {
		p, err := tx.page(pageOf(seq))
		if err != nil {
			return nil, 0, err
		}
		// An earlier run may have issued positions that it never committed, and they have been issued again.
		if there := p.items[seq%pageSize].ID; there == id || there.IsZero() && id.Issued() >= l.startedAt {
			return p, seq, nil
		}
	}
	seq, known := tx.projection.aliases[id]
	if !known {
		var err error
		if seq, err = aliasOf(context.Background(), tx, id); err != nil {
			return nil, 0, err
		}
	}
	if seq == 0 {
		if !create || id.IsZero() {
			return nil, 0, nil
		}
		seq = l.issueSeq()
		if err := tx.exec("INSERT INTO aliases VALUES (?, ?)", id[:], seq); err != nil {
			return nil, 0, err
		}
	}
	p, err := tx.page(pageOf(seq))
	if err == nil {
		tx.projection.aliases[id] = seq
	}
	return p, seq, err
}

func aliasOf(ctx context.Context, q querier, id message.ID) (message.Seq, error) {
	return selectValue[message.Seq](ctx, q, "SELECT seq FROM aliases WHERE id = ?", id[:])
}

// addEvent leaves the item's summary as it was until the next flush.
func (tx *txn) addEvent(p *page, item *Item, e *message.Event) {
	tx.unsettle(p, item.Seq)
	item.Events = append(item.Events, *e)
	tx.projection.counting.countEvent(item, e)
}

// unsettle takes an item that is about to change out of the counters.
func (tx *txn) unsettle(p *page, seq message.Seq) {
	slot := seq % pageSize
	if !p.stale[slot] {
		p.stale[slot] = true
		tx.projection.count(&p.items[slot], -1)
	}
	tx.markDirty(p)
}

func (tx *txn) markDirty(p *page) {
	if !p.dirty {
		p.dirty = true
		tx.projection.dirty = append(tx.projection.dirty, p)
	}
}

// count adds what an item's summary contributes to the counters or, with sign -1, takes it away.
func (pr *projection) count(item *Item, sign int) {
	pr.counting.countSummary(item, pr.causes, int64(sign))
	for _, compensation := range item.Summary.Compensations {
		if compensation.Action == 0 {
			continue
		}
		if pr.outcomes == nil {
			pr.outcomes = map[jobOutcome]int{}
		}
		pr.outcomes[jobOutcome{compensation.Action, compensation.Outcome}] += sign
		if compensation.SentTwice {
			pr.outcomes[jobOutcome{compensation.Action, sentTwice}] += sign
		}
	}
}

// flush writes every change. Pages obtained before it must not be changed after it.
func (tx *txn) flush() error {
	pr := &tx.projection
	if len(pr.dirty) > 0 {
		for _, p := range pr.dirty {
			if err := tx.writePage(p); err != nil {
				return err
			}
		}
		pr.dirty = nil
		for _, write := range []func() error{tx.dropEmptyFacets, tx.writeKeys, tx.writeRollups, tx.writeOutcomes} {
			if err := write(); err != nil {
				return err
			}
		}
	}
	if len(pr.pages) >= maxCachedPages || pr.pages != nil && time.Since(pr.since) > cacheLife {
		for _, p := range pr.pages {
			p.reset()
			pr.unused = append(pr.unused, p)
		}
		pr.pages, pr.aliases, pr.causes, pr.facets = nil, nil, nil, nil
	}
	return nil
}

func (tx *txn) writePage(p *page) error {
	pr := &tx.projection
	for slot, stale := range p.stale {
		if item := &p.items[slot]; stale && !item.ID.IsZero() {
			item.FoldRepeats()
			item.Summary.Derive(&item.Message)
			pr.count(item, 1)
		}
	}
	p.stale, p.dirty = [pageSize]bool{}, false

	if err := tx.writePostings(p); err != nil {
		return err
	}
	var first, last message.Instant
	if pr.encoded, first, last = p.append(pr.encoded[:0]); len(pr.encoded) == 0 {
		return errors.Join(tx.exec("DELETE FROM pages WHERE page = ?", p.number), tx.exec("DELETE FROM spans WHERE page = ?", p.number))
	}
	if err := tx.loadStream(); err != nil {
		return err
	}
	pr.packed = tx.ledger.zstd.quick.EncodeAll(pr.encoded, pr.packed[:0])
	if err := tx.exec("INSERT OR REPLACE INTO pages VALUES (?, ?)", p.number, pr.packed); err != nil {
		return err
	}
	start, end := p.extent(1)
	low := start
	if start < tx.stream.floor {
		low, _ = p.extent(tx.stream.floor)
	}
	return tx.exec("INSERT OR REPLACE INTO spans VALUES (?, ?, ?, nullif(?, 0), ?, ?)", p.number, first, last, low, start, end)
}
