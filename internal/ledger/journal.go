package ledger

import (
	"cmp"

	"github.com/tracker/tracker/internal/message"
)

const (
	entryEnvelope parts = 1 << iota
	entryEvent
	entryContent
	entryTraced
)

// journalRowBytes is roughly the largest row of the journal. A row is copied several times on its way in and out.
const journalRowBytes = 1 << 20

// append encodes an entry. Its content's place is noted relative to the batch, whose own is not known yet.
func (b *batch) append(l *Ledger, e *Entry) {
	has := when(e.Envelope != nil, entryEnvelope) | when(e.Event.Kind != 0, entryEvent) | when(e.Content != nil, entryContent)
	has |= when(e.Content != nil && mayBeTraced(e.Content.Properties), entryTraced)
	dst := append(appendNumber(b.entries, has), e.ID[:]...)
	encoder := encoder{fingerprint: l.mask.fingerprint.Load()}
	if e.Envelope != nil {
		envelope := *e.Envelope
		if envelope.BodyCheck = e.Event.Body.Check(); e.Content != nil {
			envelope.BodyCheck = message.SumOf(e.Content.Body).Check()
		}
		dst = encoder.envelope(dst, &envelope, 0)
	}
	if event := e.Event; event.Kind != 0 {
		l.versions.stamp(&event)
		event.Version, event.Round = 0, 0 // The fold gives these.
		if event.Node != 0 {
			event.Version = 1 // What another node had read is not known.
		} else if l.shared != nil {
			event.Node, event.Counter, event.Version = l.Node(), cmp.Or(event.Counter, int64(event.At)), l.shared.readBy(event.At)
		}
		dst = encoder.event(dst, &event, e.ID.Issued())
	}
	if e.Content != nil {
		dst = appendRef(dst, refTo(int64(b.content.size), e.Content))
		b.content.append(e.Content.Properties)
		b.content.append(e.Content.Body)
	}
	if b.entries = dst; len(dst) >= (len(b.rowEnds)+1)*journalRowBytes {
		b.rowEnds = append(b.rowEnds, len(dst))
	}
}

// rows yields the batch's entries, as the journal's rows are to have them.
func (b *batch) rows(yield func([]byte) bool) {
	start := 0
	for _, end := range append(b.rowEnds, len(b.entries)) {
		if end > start && !yield(b.entries[start:end]) {
			return
		}
		start = end
	}
}

// journalEntry is an Entry as the journal gives it back.
type journalEntry struct {
	id          message.ID
	hasEnvelope bool
	traced      bool
	envelope    message.Envelope
	event       message.Event
}

func (d *decoder) entry(e *journalEntry, contentBase int64) {
	has := parts(d.number())
	d.version = 0
	*e = journalEntry{id: d.id(), hasEnvelope: has&entryEnvelope != 0, traced: has&entryTraced != 0}
	if e.hasEnvelope {
		d.envelope(&e.envelope)
	}
	if has&entryEvent != 0 {
		d.event(&e.event, e.id.Issued())
	}
	if has&entryContent != 0 {
		e.envelope.Content = d.ref()
		e.envelope.Content.Offset += contentBase
		if e.event.Copy != nil {
			e.event.Copy.Content = e.envelope.Content
		}
	}
}

// journal is the durable step: the rows of each batch, and its content.
func (tx *txn) journal(batches []*batch) error {
	for _, b := range batches {
		base, err := tx.store(b.content.used()...)
		if err != nil {
			return err
		}
		for entries := range b.rows {
			err := tx.exec("INSERT INTO journal (at, next_seq, content_base, entries) VALUES (?, ?, ?, ?)",
				tx.ledger.Now(), tx.ledger.NextSeq(), base, entries)
			if err != nil {
				return err
			}
		}
		for _, hook := range b.hooks {
			if err := hook(tx); err != nil {
				return err
			}
		}
	}
	return nil
}
