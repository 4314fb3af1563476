package ledger

import (
	"context"
	"fmt"

	"github.com/tracker/tracker/internal/message"
)

// pageSize is how many messages share a row. It is part of the ledger's format.
const pageSize = 128

// Item is a stored message with what its events add up to.
type Item struct {
	Seq message.Seq
	message.Message
	Summary message.Summary

	// spares are further copies of its content, stored when it was seen again. Only Erase has a use for them.
	spares []message.ContentRef
}

// maxSpares bounds the spares of a message in a redelivery loop.
const maxSpares = 1024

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

// lowestFrom is the lowest offset of a content at or above floor, or 0 if there is none.
func (p *page) lowestFrom(floor int64) (lowest int64) {
	for item := range p.all {
		for ref := range item.contents {
			if ref.Offset >= floor && (lowest == 0 || ref.Offset < lowest) {
				lowest = ref.Offset
			}
		}
	}
	return lowest
}

// append encodes the page, and returns the time that its messages span.
func (p *page) append(dst []byte) (encoded []byte, first, last message.Instant) {
	for item := range p.all {
		dst = append(appendNumber(dst, item.Seq%pageSize), item.ID[:]...)
		dst = appendNumber(appendEnvelope(dst, &item.Envelope), len(item.Events))
		if first == 0 || item.At < first {
			first = item.At
		}
		since := item.At
		for i := range item.Events {
			dst = appendEvent(dst, &item.Events[i], since)
			since = item.Events[i].At
			first = min(first, since)
		}
		last = max(last, item.lastAt())
		dst = appendNumber(dst, len(item.spares))
		for _, spare := range item.spares {
			dst = appendRef(dst, spare)
		}
	}
	return dst, first, last
}

func (p *page) decode(encoded string) error {
	d := decoder{rest: encoded}
	for d.more() {
		slot := d.number()
		if slot < 0 || slot >= pageSize {
			return errDamaged
		}
		item := &p.items[slot]
		*item = Item{Seq: p.number.seq(int(slot))}
		item.ID = d.id()
		d.envelope(&item.Envelope)
		item.Events = make([]message.Event, d.count())
		since := item.At
		for i := range item.Events {
			d.event(&item.Events[i], since)
			since = item.Events[i].At
		}
		for range d.count() {
			item.spares = append(item.spares, d.ref())
		}
		if d.err == nil {
			item.Summary.Derive(&item.Message)
		}
	}
	return d.err
}

// readPage returns an empty page if none is stored.
func (l *Ledger) readPage(ctx context.Context, q querier, number pageNumber) (*page, error) {
	p := &page{number: number}
	packed, err := selectValue[[]byte](ctx, q, "SELECT data FROM pages WHERE page = ?", number)
	if err != nil || packed == nil {
		return p, err
	}
	encoded, err := l.zstd.DecodeAll(packed, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return p, p.decode(string(encoded))
}
