package ledger

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/tracker/tracker/internal/message"
)

// pageSize is how many messages share a row. It is part of the ledger's format.
const pageSize = 128

// Item is a stored message with what its events add up to.
type Item struct {
	Seq message.Seq
	message.Message
	Summary message.Summary

	// ledger is the one that a reader got it from.
	ledger *Ledger
	// extraCopies are further copies of its content, left in the stream. They are erased with it, and stand in if it is damaged.
	extraCopies []message.ContentRef
	// newest is the latest time of any event. A later one cannot have come before.
	newest message.Instant
	// unmasked has its errors as they came, where those are masked. staleMasks means that other rules masked them.
	unmasked   []string
	staleMasks bool
}

// maxExtraCopies bounds the extra copies of a message in a redelivery loop.
const maxExtraCopies = 1024

// contents yields each stored content that the message shows. The same one may come twice.
func (item *Item) contents(yield func(*message.ContentRef) bool) {
	if item.Content.Stored() && !yield(&item.Content) {
		return
	}
	for i := range item.Events {
		if seen := item.Events[i].Copy; seen != nil && seen.Content.Stored() && !yield(&seen.Content) {
			return
		}
	}
}

// replaceContent changes every reference to the content at an offset.
func (item *Item) replaceContent(offset int64, with message.ContentRef) {
	for ref := range item.contents {
		if ref.Offset == offset {
			*ref = with
		}
	}
	for i := range item.Summary.Legs {
		if ref := &item.Summary.Legs[i].Copy.Content; ref.Offset == offset {
			*ref = with
		}
	}
}

// Roughly what a decoded event and a leg take.
const (
	eventBytes = 200
	legBytes   = 360
)

func (item *Item) memory() int { return cap(item.Events)*eventBytes + cap(item.Summary.Legs)*legBytes }

type pageNumber int64

func pageOf(seq message.Seq) pageNumber { return pageNumber(seq / pageSize) }

func (n pageNumber) seq(slot int) message.Seq { return message.Seq(n)*pageSize + message.Seq(slot) }

// page holds the messages at consecutive positions. An empty slot has the zero ID.
type page struct {
	number pageNumber
	items  [pageSize]Item

	// stale marks the items whose summary is out of date, and has been taken out of the counters.
	stale [pageSize]bool
	dirty bool
	// reindex asks for all its failures to be copied again. hadFailures means that some may have been.
	reindex, hadFailures bool
	// records says where each item was last encoded.
	records [pageSize]struct{ start, end int }
}

// all yields the page's messages, oldest first.
func (p *page) all(yield func(*Item) bool) {
	for slot := range p.items {
		if item := &p.items[slot]; !item.ID.IsZero() && !yield(item) {
			return
		}
	}
}

// extent is the stretch of the stream that holds the page's contents from floor on. It is 0 to 0 if there are none.
func (p *page) extent(floor int64) (start, end int64) {
	for item := range p.all {
		for ref := range item.contents {
			if ref.Offset >= floor && !isApart(*ref) {
				start, end = min(cmp.Or(start, ref.Offset), ref.Offset), max(end, ref.Offset+int64(ref.Size()))
			}
		}
	}
	return start, end
}

// append encodes the page, and returns the time that its messages span.
func (p *page) append(dst []byte, fingerprint uint32) (encoded []byte, first, last message.Instant) {
	for item := range p.all {
		var states int
		for i := range item.Summary.Legs {
			states |= 1 << item.Summary.Legs[i].State
		}
		start := len(dst)
		dst = append(appendNumber(appendNumber(dst, item.Seq%pageSize), states), item.ID[:]...)
		sizeAt := len(dst)
		dst = item.append(append(dst, make([]byte, sizeBytes)...), fingerprint)
		binary.LittleEndian.PutUint32(dst[sizeAt:], uint32(len(dst)-sizeAt-sizeBytes))
		p.records[item.Seq%pageSize].start, p.records[item.Seq%pageSize].end = start, len(dst)

		first, last = min(cmp.Or(first, item.At), item.At), max(last, item.At)
		for i := range item.Events {
			first, last = min(first, item.Events[i].At), max(last, item.Events[i].At)
		}
	}
	return dst, first, last
}

func (item *Item) append(dst []byte, fingerprint uint32) []byte {
	w := encoder{fingerprint: fingerprint}
	dst = appendNumber(w.envelope(dst, &item.Envelope, item.Recorded), len(item.Events))
	since := item.At
	for i := range item.Events {
		dst = w.event(dst, &item.Events[i], since)
		since = item.Events[i].At
	}
	dst = appendNumber(dst, len(item.extraCopies))
	for _, spare := range item.extraCopies {
		dst = appendRef(dst, spare)
	}
	return dst
}

const sizeBytes = 4

// record is a stored message, with just enough read for a filter to pass over it.
type record struct {
	seq message.Seq
	id  message.ID
	// states has a bit for the state of each leg.
	states int64
	rest   string
}

// appendRecords splits a page's encoding.
func appendRecords(records []record, number pageNumber, encoded string) ([]record, error) {
	d, next := decoder{rest: encoded}, int64(0)
	for d.more() {
		slot := d.number()
		r := record{seq: number.seq(int(slot)), states: d.number(), id: d.id()}
		if r.rest = d.bytes(int64(d.uint32())); d.err != nil || slot < next || slot >= pageSize || r.id.IsZero() {
			return nil, ErrDamaged
		}
		records, next = append(records, r), slot+1
	}
	return records, nil
}

// decode fills an item, with the settings of a decoder.
func (r *record) decode(d decoder, item *Item) error {
	err := r.decodeEvents(d, item)
	if err == nil {
		item.Summary.Derive(&item.Message)
	}
	return err
}

// decodeEvents is decode without the summary.
func (r *record) decodeEvents(d decoder, item *Item) error {
	d.rest = r.rest
	item.Seq, item.ID, item.extraCopies = r.seq, r.id, item.extraCopies[:0]
	d.envelope(&item.Envelope)
	item.Recorded, item.newest = d.versionOr(item.At), 0
	item.Events = append(item.Events[:0], make([]message.Event, d.count())...)
	since := item.At
	for i := range item.Events {
		d.event(&item.Events[i], since)
		since, item.newest = item.Events[i].At, max(item.newest, item.Events[i].At)
	}
	for range d.count() {
		item.extraCopies = append(item.extraCopies, d.ref())
	}
	item.staleMasks = d.staleMasks
	return d.err
}

// decode fills an empty page.
func (p *page) decode(d decoder, records []record) (err error) {
	for i := 0; i < len(records) && err == nil; i++ {
		err = records[i].decode(d, &p.items[records[i].seq%pageSize])
	}
	p.noteFailures()
	return err
}

func (p *page) noteFailures() {
	p.hadFailures = false
	for item := range p.all {
		for i := range item.Summary.Legs {
			p.hadFailures = p.hadFailures || isFailure(item.Summary.Legs[i].State)
		}
	}
}

// maxReusedEvents keeps one long history from holding its memory for good.
const maxReusedEvents = 16

// reset empties the page, and keeps the memory of its lists.
func (p *page) reset() {
	for slot := range p.items {
		item := &p.items[slot]
		if cap(item.Events) > maxReusedEvents {
			*item = Item{}
		}
		clear(item.Events)
		clear(item.Summary.Legs[:cap(item.Summary.Legs)])
		clear(item.Summary.Publishes)
		s := item.Summary
		*item = Item{Summary: message.Summary{Legs: s.Legs[:0], Publishes: s.Publishes[:0]}, Message: message.Message{Events: item.Events[:0]}}
	}
}

// readRecords reads a page's records, through a buffer. It fails with ErrNotFound or ErrDamaged.
func (l *Ledger) readRecords(ctx context.Context, q querier, number pageNumber, records []record, buffer *[]byte) (_ []record, err error) {
	if *buffer, err = l.readSealed(ctx, q, (*buffer)[:0], "SELECT page, data FROM pages WHERE page = ?", int64(number)); err != nil {
		return records, err
	}
	return appendRecords(records, number, string(*buffer))
}
