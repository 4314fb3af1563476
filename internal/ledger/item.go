package ledger

import (
	"encoding/binary"
	"slices"

	"github.com/minio/minlz"

	"github.com/tracker/tracker/internal/message"
)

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
	// claimRound is the Round of the next claim.
	claimRound message.Round
	// stored is the record that it was decoded from, which its texts point into.
	stored string
	// unmasked has its errors as they came, where those are masked. staleMasks means that other rules masked them.
	unmasked   []string
	staleMasks bool
	// narrowed means that legs have been left out, which were not in a reader's scope.
	narrowed bool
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

func (item *Item) memory() int {
	return cap(item.Events)*eventBytes + cap(item.Summary.Legs)*legBytes + len(item.stored)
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

const (
	sizeBytes      = 4
	compressedFrom = 8 << 10
	maxRecordHead  = 2*binary.MaxVarintLen64 + len(message.ID{}) + sizeBytes
	// maxSharedBytes is the largest row that one of its messages may keep in memory.
	maxSharedBytes = 128 << 10
)

// record is a stored message, with just enough read for a filter to pass over it.
type record struct {
	seq message.Seq
	id  message.ID
	// states has a bit for the state of each leg.
	states int64
	rest   string
	// compressed says that rest is. It is stored as the bit of the state 0, which no leg has.
	compressed bool
}

// encode gives an item's record, without its states. A long one is compressed, so that a page of such is small in memory too.
func (item *Item) encode(fingerprint uint32, buffer *[]byte) record {
	*buffer = item.append((*buffer)[:0], fingerprint)
	size := len(*buffer)
	if size < compressedFrom || size > minlz.MaxBlockSize {
		return record{seq: item.Seq, id: item.ID, rest: string(*buffer)}
	}
	*buffer = slices.Grow(*buffer, minlz.MaxEncodedLen(size))
	packed, _ := minlz.Encode((*buffer)[size:cap(*buffer)], *buffer, minlz.LevelFastest) // It fails only for more than MaxBlockSize.
	return record{seq: item.Seq, id: item.ID, rest: string(packed), compressed: true}
}

// expanded is the record, not compressed. One that cannot be expanded is empty, and so fails to decode.
func (r record) expanded(buffer *[]byte) record {
	if !r.compressed {
		return r
	}
	*buffer = append((*buffer)[:0], r.rest...)
	compressed := len(*buffer)
	r.rest, r.compressed = "", false
	if size, err := minlz.DecodedLen(*buffer); err == nil && size <= minlz.MaxBlockSize {
		*buffer = slices.Grow(*buffer, size)
		if encoded, err := minlz.Decode((*buffer)[compressed:compressed+size], *buffer); err == nil {
			r.rest = string(encoded)
		}
	}
	return r
}

// appendRecords splits a row's encoding. The records of a small row share one string, and each of a large one has its own.
func appendRecords(records []record, number pageNumber, encoded []byte) ([]record, error) {
	shared, next := len(encoded) <= maxSharedBytes, int64(0)
	var d decoder
	if shared {
		d.rest = string(encoded)
	}
	for len(encoded) > 0 {
		if !shared {
			d.rest = string(encoded[:min(len(encoded), maxRecordHead)])
		}
		before, slot := len(d.rest), d.number()
		r := record{seq: number.seq(int(slot)), states: d.number(), id: d.id()}
		size := int64(d.uint32())
		r.compressed = r.states&1 != 0
		if encoded = encoded[before-len(d.rest):]; d.err != nil || slot < next || slot >= pageSize || r.id.IsZero() || size > int64(len(encoded)) {
			return nil, ErrDamaged
		}
		if shared {
			r.rest = d.bytes(size)
		} else {
			r.rest = string(encoded[:size])
		}
		records, next, encoded = append(records, r), slot+1, encoded[size:]
	}
	return records, nil
}

// decode fills an item, with the settings of a decoder. The record must be expanded.
func (r *record) decode(d decoder, item *Item) error {
	err := r.decodeEvents(d, item)
	if err == nil {
		item.Summary.Derive(&item.Message)
	}
	return err
}

// decodeEvents is decode without the summary.
func (r *record) decodeEvents(d decoder, item *Item) error {
	d.rest, item.stored = r.rest, r.rest
	item.Seq, item.ID, item.extraCopies = r.seq, r.id, item.extraCopies[:0]
	d.envelope(&item.Envelope)
	item.Recorded, item.newest, item.claimRound = d.versionOr(item.At), 0, 0
	item.Events = append(item.Events[:0], make([]message.Event, d.count())...)
	since := item.At
	for i := range item.Events {
		d.event(&item.Events[i], since)
		since = item.Events[i].At
		item.noteEvent(&item.Events[i])
	}
	for range d.count() {
		item.extraCopies = append(item.extraCopies, d.ref())
	}
	item.staleMasks = d.staleMasks
	return d.err
}
