package ledger

import (
	"cmp"
	"encoding/binary"

	"github.com/tracker/tracker/internal/message"
)

// pageRows is what is stored of a page: its own row, its span and its postings. They are made in one pass over its messages.
type pageRows struct {
	encoded []byte
	// records says where each message is in encoded.
	records [pageSize]struct{ start, end int }
	// first and last are the time that its messages span.
	first, last message.Instant
	contents    extent
	// states has a bit for the state of each leg.
	states int64

	causes   causes
	postings map[facetKey]*pagePosting
	// latest is the posting of latestKey. Most legs are like the one before.
	latest    *pagePosting
	latestKey facetKey
}

// newPageRows uses buffer's memory.
func newPageRows(buffer []byte, causes causes) *pageRows {
	return &pageRows{encoded: buffer[:0], causes: causes, postings: map[facetKey]*pagePosting{}}
}

// rows are those of a page that is not being changed.
func (p *page) rows(buffer []byte) *pageRows {
	rows := newPageRows(buffer, causes{})
	for item := range p.all {
		rows.add(p, item)
	}
	return rows
}

// add takes the page's next message, whose summary must be up to date. The record of one that has not changed is copied.
func (r *pageRows) add(p *page, item *Item) {
	var states int64
	for i := range item.Summary.Legs {
		states |= 1 << item.Summary.Legs[i].State
	}
	s, at := &p.slots[slotOf(item.Seq)], &r.records[slotOf(item.Seq)]
	at.start, r.states = len(r.encoded), r.states|states
	if !p.hasRecord(s) {
		s.record = item.encode(p.fingerprint(), &p.buffer)
	}
	r.encoded = append(appendNumber(appendNumber(r.encoded, slotOf(item.Seq)), states|int64(when(s.record.compressed, 1))), item.ID[:]...)
	r.encoded = append(binary.LittleEndian.AppendUint32(r.encoded, uint32(len(s.record.rest))), s.record.rest...)
	at.end = len(r.encoded)

	r.first, r.last = min(cmp.Or(r.first, item.At), item.At), max(r.last, item.At)
	for i := range item.Events {
		r.first, r.last = min(r.first, item.Events[i].At), max(r.last, item.Events[i].At)
	}
	r.contents.add(item, 1)
	r.addPostings(item, s.stale)
	s.stale = false
}

// extent is a stretch of the stream. It is 0 to 0 if it holds nothing.
type extent struct{ start, end int64 }

// add takes in a message's contents from floor on.
func (e *extent) add(item *Item, floor int64) {
	for ref := range item.contents {
		if ref.Offset >= floor && !isApart(*ref) {
			e.start, e.end = min(cmp.Or(e.start, ref.Offset), ref.Offset), max(e.end, ref.Offset+int64(ref.Size()))
		}
	}
}

// lowestContent is where the page's first content from floor on starts, or 0.
func (p *page) lowestContent(floor int64) int64 {
	var e extent
	for item := range p.all {
		e.add(item, floor)
	}
	return e.start
}
