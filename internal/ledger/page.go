package ledger

import (
	"context"

	"github.com/tracker/tracker/internal/message"
)

const (
	// pageSize is how many messages share a row. It is part of the ledger's format.
	pageSize = 128
	// maxDecodedBytes is roughly the most that a page keeps decoded, beside the message in hand.
	// A decoded message is ten times its record, and one that reached 500 queues takes 400 KB.
	maxDecodedBytes = 4 << 20
	// A message larger than maxDecodedItem is always packed, since its neighbours are probably like it.
	maxDecodedItem = 128 << 10
	// maxReusedEvents keeps one long history from holding its memory for good.
	maxReusedEvents = 16
)

type pageNumber int64

func pageOf(seq message.Seq) pageNumber { return pageNumber(seq / pageSize) }

func (n pageNumber) seq(slot int) message.Seq { return message.Seq(n)*pageSize + message.Seq(slot) }

// page holds the messages at consecutive positions. Those that do not fit in maxDecodedBytes are packed: they stay
// encoded, and are decoded one at a time. So an item is good only until the page is asked for another.
type page struct {
	number pageNumber
	slots  [pageSize]slot

	dirty bool
	// size is its part of the projection's.
	size int
	// reindex asks for all its failures to be copied again. hadFailures means that some may have been.
	reindex, hadFailures bool
	// postings are those that are stored, by facet, or nil if they have not been read.
	postings map[int64]posting
	// alias is set once a message has been removed that was found by it. It goes with the last.
	alias []byte

	// decoded is the sum of the slots' bytes, and inHand is the slot that was last asked for.
	decoded, inHand int
	// crowded means that some message has had to be packed.
	crowded bool
	// spare is the message that was last packed. The next that is decoded takes its lists.
	spare  Item
	buffer []byte
	// writer is set on the writer's pages, whose errors are masked by today's rules.
	writer *txn
}

// slot is a place on a page. An empty one has the zero ID.
type slot struct {
	// item has only its id and position while it is packed.
	item   Item
	packed bool
	// stale means that the item's summary is out of date, and has been taken out of the counters.
	stale bool
	// record is the item's encoding, if that is known. It is out of date while a decoded item may be changing.
	record record
	// bytes is what the item took when it was last put down.
	bytes int
}

func slotOf(seq message.Seq) int { return int(seq % pageSize) }

// id is that of the message at a position, or zero.
func (p *page) id(seq message.Seq) message.ID { return p.slots[slotOf(seq)].item.ID }

func (p *page) isFull() bool { return !p.slots[pageSize-1].item.ID.IsZero() }

// item takes the message at a position in hand. To change it, call unsettle or set reindex.
func (p *page) item(seq message.Seq) *Item {
	s := &p.slots[slotOf(seq)]
	if p.inHand != slotOf(seq) {
		p.putDown()
		p.inHand = slotOf(seq)
	}
	if s.packed {
		_ = p.unpack(s) // It was encoded here, or decoded once when the page was loaded.
		p.derive(s)
	}
	return &s.item
}

// all yields the page's messages, oldest first.
func (p *page) all(yield func(*Item) bool) {
	for slot := range p.slots {
		if !p.slots[slot].item.ID.IsZero() && !yield(p.item(p.number.seq(slot))) {
			return
		}
	}
}

// putDown packs the message in hand if the page has no room for it.
func (p *page) putDown() {
	s := &p.slots[p.inHand]
	bytes := s.item.memory()
	if p.decoded, s.bytes = p.decoded+bytes-s.bytes, bytes; hasRoom(p.decoded, bytes) || s.packed || s.item.ID.IsZero() {
		return
	}
	if !p.hasRecord(s) {
		s.record = s.item.encode(p.fingerprint(), &p.buffer)
	}
	p.spare, s.item = s.item, Item{Seq: s.item.Seq, Message: message.Message{ID: s.item.ID}}
	p.decoded, p.crowded, s.bytes, s.packed = p.decoded-bytes, true, 0, true
}

func hasRoom(pageBytes, itemBytes int) bool {
	return pageBytes <= maxDecodedBytes && itemBytes <= maxDecodedItem
}

// hasRecord reports whether a decoded item is still as its record has it.
func (p *page) hasRecord(s *slot) bool { return s.record.rest != "" && !s.stale && !p.reindex }

func (p *page) fingerprint() uint32 {
	if p.writer == nil {
		return 0
	}
	return p.writer.ledger.mask.fingerprint.Load()
}

// unpack decodes a slot's events.
func (p *page) unpack(s *slot) error {
	var d decoder
	if p.writer != nil {
		d = p.writer.ledger.writerDecoder("")
	}
	if s.packed = false; p.spare.Events != nil {
		s.item.Events, s.item.Summary, p.spare = p.spare.Events, p.spare.Summary, Item{}
	}
	return new(s.record.expanded(&p.buffer)).decodeEvents(d, &s.item)
}

func (p *page) derive(s *slot) {
	if s.item.Summary.Derive(&s.item.Message); s.item.staleMasks {
		s.record = record{}
		p.writer.ledger.mask.refresh(context.Background(), p.writer.contentReader, &s.item)
	}
}

// decode fills an empty page.
func (p *page) decode(records []record) error {
	for _, r := range records {
		s := &p.slots[slotOf(r.seq)]
		s.record, p.inHand = r, slotOf(r.seq)
		if err := p.unpack(s); err != nil {
			return err
		}
		// The summary of one that is about to be packed would be lost.
		if bytes := s.item.memory(); hasRoom(p.decoded+bytes, bytes) {
			p.derive(s)
		}
		p.putDown()
		p.hadFailures = p.hadFailures || r.states&failureStates != 0
	}
	return nil
}

// reset empties the page, and keeps the memory of its short lists.
func (p *page) reset() {
	for i := range p.slots {
		item := &p.slots[i].item
		if cap(item.Events) > maxReusedEvents {
			*item = Item{}
		}
		clear(item.Events)
		clear(item.Summary.Legs[:cap(item.Summary.Legs)])
		clear(item.Summary.Publishes)
		s := item.Summary
		p.slots[i] = slot{item: Item{Summary: message.Summary{Legs: s.Legs[:0], Publishes: s.Publishes[:0]}, Message: message.Message{Events: item.Events[:0]}}}
	}
	p.hadFailures, p.crowded, p.size, p.decoded, p.spare, p.buffer, p.postings, p.alias = false, false, 0, 0, Item{}, nil, nil, nil
}

// readRecords reads a page's records, through a buffer. It fails with ErrNotFound or ErrDamaged.
func (l *Ledger) readRecords(ctx context.Context, q querier, number pageNumber, records []record, buffer *[]byte, ahead *readAhead) (_ []record, err error) {
	if *buffer, err = l.readSealed(ctx, q, (*buffer)[:0], pagesTable(), int64(number), ahead); err != nil {
		return records, err
	}
	return appendRecords(records, number, *buffer)
}
