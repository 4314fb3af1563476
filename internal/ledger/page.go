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
		last = max(last, item.At, since)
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
