package ledger

import (
	"context"

	"github.com/tracker/tracker/internal/message"
)

const (
	entryEnvelope parts = 1 << iota
	entryEvent
	entryContent
)

// append encodes an entry. Its content's place is noted relative to the batch, whose own is not known yet.
func (b *batch) append(e *Entry) {
	has := when(e.Envelope != nil, entryEnvelope) | when(e.Event.Kind != 0, entryEvent) | when(e.Content != nil, entryContent)
	dst := append(appendNumber(b.entries, has), e.ID[:]...)
	if e.Envelope != nil {
		dst = appendEnvelope(dst, e.Envelope)
	}
	if e.Event.Kind != 0 {
		dst = appendEvent(dst, &e.Event, e.ID.Issued())
	}
	if e.Content != nil {
		dst = appendRef(dst, message.ContentRef{Offset: int64(b.content.size), PropertiesSize: len(e.Content.Properties), BodySize: len(e.Content.Body)})
		b.content.append(e.Content.Properties)
		b.content.append(e.Content.Body)
	}
	b.entries = dst
}

// journalEntry is an Entry as the journal gives it back.
type journalEntry struct {
	id          message.ID
	hasEnvelope bool
	envelope    message.Envelope
	event       message.Event
}

func (d *decoder) entry(e *journalEntry, contentBase int64) {
	has := parts(d.number())
	*e = journalEntry{id: d.id(), hasEnvelope: has&entryEnvelope != 0}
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

// journal is the durable step: a row for each batch, and its content.
func (tx *txn) journal(batches []*batch) error {
	for _, b := range batches {
		base, err := tx.store(b.content.used()...)
		if err != nil {
			return err
		}
		if len(b.entries) > 0 {
			err := tx.exec("INSERT INTO journal (at, next_seq, content_base, entries) VALUES (?, ?, ?, ?)",
				tx.ledger.Now(), tx.ledger.NextSeq(), base, b.entries)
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

// fold moves the journal into the projection.
func (tx *txn) fold() error {
	type row struct {
		contentBase int64
		entries     string
	}
	rows, err := selectAll(context.Background(), tx, func(r *row) []any { return []any{&r.contentBase, &r.entries} },
		"SELECT content_base, entries FROM journal ORDER BY n")
	if err != nil {
		return err
	}
	var entry journalEntry
	for _, row := range rows {
		for d := (decoder{rest: row.entries}); d.more(); {
			if d.entry(&entry, row.contentBase); d.err != nil {
				return d.err
			}
			if err := tx.project(&entry); err != nil {
				return err
			}
		}
	}
	if err := tx.exec("DELETE FROM journal"); err != nil {
		return err
	}
	if err := tx.exec("UPDATE ledger SET next_seq = ?, clock = ?", tx.ledger.NextSeq(), tx.ledger.Now()); err != nil {
		return err
	}
	// Claims that follow in this transaction find their legs through the postings.
	return tx.flush()
}
