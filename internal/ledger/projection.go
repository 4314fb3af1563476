package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const (
	// These bound the writer's memory, however scattered the events of one fold are. It may hold one page more.
	maxCachedPages = 2 * maxClaimedPages
	maxCachedBytes = 24 << 20
	// cacheLife is short because cached texts keep whole journal rows in memory.
	cacheLife = 2 * time.Second
)

// passingStates are those that a leg is soon out of, so a page that has one will be written again.
const passingStates = 1<<message.StatePending | 1<<message.StateRetrying | 1<<message.StateConfirmed | 1<<message.StateDelivered

// projection is the writer's working copy of the folded state. The zero value is empty and valid.
type projection struct {
	since   time.Time
	pages   map[pageNumber]*page
	aliases map[message.ID]message.Seq
	// pageAliases gives the first position of a page. No page of an origin has a later alias than that in latestAliases.
	pageAliases   map[pageAlias]message.Seq
	latestAliases map[message.Origin]pageAlias
	causes        causes
	// savedRules are those that are known to be stored.
	savedRules *causeRules
	facets     map[facetKey]int64
	dirty      []*page
	// unused holds empty pages whose memory is used again.
	unused []*page
	// size is roughly the bytes that the pages take, and pinned those of the journal rows that their texts point into.
	size, pinned int
	// crowded means that a page has more than it can keep decoded, so a message's entries are best applied together.
	crowded bool

	early earlyEvents

	keys    keyLog
	backlog keyBacklog
	// keyRules is nil until they have been read.
	keyRules *[]storedRule
	counting counting
	outcomes map[jobOutcome]int
	// sendsDue means that the tap publisher has been given something to send.
	sendsDue bool

	// These are buffers.
	encoded, packed, copied []byte
}

func (pr *projection) grow(p *page, bytes int) { pr.size, p.size = pr.size+bytes, p.size+bytes }

func (pr *projection) isFull() bool {
	return len(pr.pages) >= maxCachedPages || pr.size >= maxCachedBytes
}

func (tx *txn) page(number pageNumber) (*page, error) { return tx.openPage(number, true) }

// openPage reads nothing for a page that cannot have been stored.
func (tx *txn) openPage(number pageNumber, stored bool) (*page, error) {
	pr := &tx.projection
	if p := pr.pages[number]; p != nil {
		return p, nil
	}
	if pr.isFull() {
		if err := tx.flush(); err != nil {
			return nil, err
		}
	}
	if pr.pages == nil {
		pr.since, pr.pages, pr.aliases = time.Now(), map[pageNumber]*page{}, map[message.ID]message.Seq{}
		pr.causes, pr.facets, pr.pageAliases = causes{}, map[facetKey]int64{}, map[pageAlias]message.Seq{}
	}
	var p *page
	if last := len(pr.unused) - 1; last >= 0 {
		p, pr.unused = pr.unused[last], pr.unused[:last]
	} else {
		p = &page{writer: tx}
	}
	if p.number, pr.pages[number] = number, p; !stored {
		p.postings = map[int64]posting{}
		return p, nil
	}
	damage, err := tx.ledger.loadPage(context.Background(), tx, p, &pr.encoded)
	pr.grow(p, 2*len(pr.encoded)+p.decoded+p.spare.memory()) // Its records as they were read, and as they are written.
	if err != nil || damage == nil {
		return p, err
	}
	return p, tx.setAsidePage(p, damage)
}

// addClaim adds an event that happens now, in the writer.
func (tx *txn) addClaim(p *page, item *Item, e *message.Event) {
	if e.At = tx.ledger.Now(); tx.lane != nil {
		e.At = max(e.At, item.newest+1) // The claim before may be another node's.
	} else {
		tx.ledger.versions.stamp(e)
	}
	if e.Copy != nil {
		tx.projection.backlog.add(item.Seq, true)
	}
	tx.addEvent(p, item, e)
}

// addEvent leaves the item's summary as it was until the next flush.
func (tx *txn) addEvent(p *page, item *Item, e *message.Event) {
	tx.unsettle(p, item.Seq)
	e.Round = item.roundOf(e)
	e.Version = tx.version()
	item.noteEvent(e)
	item.Events = append(item.Events, *e)
	tx.maskNewest(item)
	if tx.projection.grow(p, eventBytes); e.Kind == message.Delivered {
		tx.projection.grow(p, legBytes)
	}
	tx.projection.counting.countEvent(item, e)
}

// unsettle takes an item that is about to change out of the counters.
func (tx *txn) unsettle(p *page, seq message.Seq) {
	if item, s := p.item(seq), &p.slots[slotOf(seq)]; !s.stale {
		s.stale = true
		tx.projection.count(item, -1)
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
	if pr.outcomes == nil {
		pr.outcomes = map[jobOutcome]int{}
	}
	for _, kill := range item.Summary.Undone {
		pr.outcomes[jobOutcome{kill, undone}] += sign
	}
	for _, compensation := range item.Summary.Compensations {
		if compensation.Action == 0 {
			continue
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
			rows := newPageRows(pr.encoded, pr.causes)
			if err := tx.writePage(p, rows); err != nil {
				return err
			}
			// It is unlikely to change again, and the next page takes its memory while the processor still has that cached.
			if rows.states == 1<<message.StateConsumed && p.isFull() && !p.crowded {
				pr.release(p)
			}
		}
		pr.dirty = nil
		for _, write := range []func() error{tx.dropEmptyFacets, tx.saveCauseRules, tx.writeKeys, tx.writeKeyBacklog, tx.writeRollups, tx.writeOutcomes} {
			if err := write(); err != nil {
				return err
			}
		}
	}
	if pr.isFull() || pr.pinned >= maxCachedBytes || pr.pages != nil && time.Since(pr.since) > cacheLife {
		pr.evict()
	}
	return nil
}

// evict forgets the pages, which must have been written.
func (pr *projection) evict() {
	for _, p := range pr.pages {
		pr.release(p)
	}
	pr.pages, pr.aliases, pr.pageAliases, pr.causes, pr.facets, pr.pinned, pr.crowded = nil, nil, nil, nil, nil, 0, false
}

func (pr *projection) release(p *page) {
	delete(pr.pages, p.number)
	pr.size -= p.size
	p.reset()
	pr.unused = append(pr.unused, p)
}

// settle derives the items that have changed, copies their failures' contents apart, and makes the page's rows.
func (tx *txn) settle(p *page, rows *pageRows) error {
	copier := failureCopier{tx: tx, page: p, contents: tx.contentReader(), data: tx.projection.copied[:0]}
	for item := range p.all {
		stale := p.slots[slotOf(item.Seq)].stale
		if stale {
			item.FoldRepeats()
			item.Summary.Derive(&item.Message)
			tx.projection.count(item, 1)
			tx.dropBodyCheck(item)
		}
		if stale || p.reindex {
			if err := copier.copyApart(item); err != nil {
				return err
			}
		}
		rows.add(p, item)
	}
	tx.projection.copied = copier.data
	return copier.finish()
}

func (tx *txn) writePage(p *page, rows *pageRows) error {
	pr := &tx.projection
	if err := tx.loadStream(); err != nil {
		return err
	}
	if err := tx.settle(p, rows); err != nil {
		return err
	}
	if err := tx.writePostings(p, rows); err != nil {
		return err
	}
	pr.encoded, p.dirty, p.reindex, p.hadFailures = rows.encoded, false, false, rows.states&failureStates != 0
	if len(pr.encoded) == 0 && p.alias != nil {
		delete(pr.pageAliases, pageAlias(p.alias))
		if err := tx.exec("DELETE FROM aliases WHERE id = ?", p.alias); err != nil {
			return err
		}
	}
	if len(pr.encoded) == 0 {
		return errors.Join(tx.exec("DELETE FROM pages WHERE page = ?", p.number), tx.exec("DELETE FROM spans WHERE page = ?", p.number))
	}
	with := codecQuickZstd
	if rows.states&passingStates != 0 {
		with = codecMinLZ
	}
	pr.packed = tx.ledger.zstd.seal(pr.packed, with, int64(p.number), pr.encoded)
	if err := tx.exec("INSERT OR REPLACE INTO pages VALUES (?, ?)", p.number, pr.packed); err != nil {
		return err
	}
	low := rows.contents.start
	if low < tx.stream.floor {
		low = p.lowestContent(tx.stream.floor)
	}
	return tx.exec("INSERT OR REPLACE INTO spans VALUES (?, ?, ?, nullif(?, 0), ?, ?)", p.number, rows.first, rows.last, low, rows.contents.start, rows.contents.end)
}
