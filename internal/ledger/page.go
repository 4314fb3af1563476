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
	// extraCopies are further copies of its content, stored when it was seen again. Only Erase has a use for them.
	extraCopies []message.ContentRef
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

// lastAt is when anything last happened to the message.
func (item *Item) lastAt() message.Instant {
	if len(item.Events) == 0 {
		return item.At
	}
	return max(item.At, item.Events[len(item.Events)-1].At)
}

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
			if ref.Offset >= floor {
				start, end = min(cmp.Or(start, ref.Offset), ref.Offset), max(end, ref.Offset+int64(ref.Size()))
			}
		}
	}
	return start, end
}

// append encodes the page, and returns the time that its messages span.
func (p *page) append(dst []byte) (encoded []byte, first, last message.Instant) {
	for item := range p.all {
		var states int
		for i := range item.Summary.Legs {
			states |= 1 << item.Summary.Legs[i].State
		}
		dst = append(appendNumber(appendNumber(dst, item.Seq%pageSize), states), item.ID[:]...)
		sizeAt := len(dst)
		dst = item.append(append(dst, make([]byte, sizeBytes)...))
		binary.LittleEndian.PutUint32(dst[sizeAt:], uint32(len(dst)-sizeAt-sizeBytes))

		first, last = min(cmp.Or(first, item.At), item.At), max(last, item.lastAt())
		if len(item.Events) > 0 {
			first = min(first, item.Events[0].At)
		}
	}
	return dst, first, last
}

func (item *Item) append(dst []byte) []byte {
	dst = appendNumber(appendEnvelope(dst, &item.Envelope), len(item.Events))
	since := item.At
	for i := range item.Events {
		dst = appendEvent(dst, &item.Events[i], since)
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
		var size [sizeBytes]byte
		copy(size[:], d.bytes(sizeBytes))
		if r.rest = d.bytes(int64(binary.LittleEndian.Uint32(size[:]))); d.err != nil || slot < next || slot >= pageSize {
			return nil, errDamaged
		}
		records, next = append(records, r), slot+1
	}
	return records, nil
}

// decode fills an empty item.
func (r *record) decode(item *Item) error {
	err := r.decodeEvents(item)
	if err == nil {
		item.Summary.Derive(&item.Message)
	}
	return err
}

// decodeEvents is decode without the summary.
func (r *record) decodeEvents(item *Item) error {
	d := decoder{rest: r.rest}
	item.Seq, item.ID, item.extraCopies = r.seq, r.id, item.extraCopies[:0]
	d.envelope(&item.Envelope)
	item.Events = append(item.Events[:0], make([]message.Event, d.count())...)
	since := item.At
	for i := range item.Events {
		d.event(&item.Events[i], since)
		since = item.Events[i].At
	}
	for range d.count() {
		item.extraCopies = append(item.extraCopies, d.ref())
	}
	return d.err
}

// decode fills an empty page.
func (p *page) decode(encoded string) error {
	records, err := appendRecords(make([]record, 0, pageSize), p.number, encoded)
	for i := 0; i < len(records) && err == nil; i++ {
		err = records[i].decode(&p.items[records[i].seq%pageSize])
	}
	return err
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

// unpackPage appends a page's encoding to dst: nothing, if none is stored.
func (l *Ledger) unpackPage(ctx context.Context, q querier, number pageNumber, dst []byte) ([]byte, error) {
	into := unpacker{zstd: l.zstd, data: dst}
	_, err := selectAll(ctx, q, func(*struct{}) []any { return []any{&into} }, "SELECT data FROM pages WHERE page = ?", number)
	return into.data, err
}
