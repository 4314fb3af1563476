package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

const (
	// foldedAtOnce bounds the bytes of the journal that are in memory, after the row that passes it, and journalRowsAtOnce its rows.
	foldedAtOnce      = 16 << 20
	journalRowsAtOnce = 256
	// foldedInOneTurn is the bytes after which a node commits, and lets others have the lock. PostgreSQL walks every
	// version of a row that one transaction has made, so the time of a longer one grows with the square of its size.
	foldedInOneTurn = 4 << 20
)

type journalRow struct {
	n, contentBase int64
	entries        string
}

// fold moves the journal into the projection. Of a shared one, it leaves what other nodes have added meanwhile.
// It also leaves the rest of a long one, and then returns the last row folded.
func (tx *txn) fold() (stoppedAt int64, _ error) {
	for size, more := 0, true; more; {
		rows, err := tx.readJournal(&more)
		if err != nil {
			return 0, err
		}
		if tx.lane != nil {
			tx.lane.knowsOrigins = false
		}
		folded := make(numbers, len(rows))
		for i, row := range rows {
			folded[i], size = row.n, size+len(row.entries)
		}
		if err := tx.foldRows(rows); err != nil {
			return 0, err
		}
		if tx.lane == nil && !more {
			err = tx.exec("DELETE FROM journal") // With any row whose key is damaged.
		} else {
			err = tx.exec("DELETE FROM journal WHERE n IN (SELECT value FROM json_each(?))", folded)
		}
		if err != nil {
			return 0, err
		}
		if !more || tx.lane == nil {
			continue
		}
		if last := rows[len(rows)-1].n; last >= tx.lane.state.journaled || size >= foldedInOneTurn {
			if notify(tx.ledger.shared.foldDue); last < tx.lane.state.journaled {
				stoppedAt = last
			}
			break
		}
	}
	if err := tx.saveEarlyEvents(); err != nil {
		return 0, err
	}
	if err := tx.exec("UPDATE ledger SET next_seq = ?, clock = ?, version = ?", tx.ledger.NextSeq(), tx.ledger.Now(), tx.version()); err != nil {
		return 0, err
	}
	// Claims that follow in this transaction find their legs through the postings.
	return stoppedAt, tx.flush()
}

// readJournal reads the first rows. It sets a damaged one aside, and gives it as empty.
func (tx *txn) readJournal(more *bool) (rows []journalRow, err error) {
	type stored struct {
		n           int64
		contentBase sql.Null[int64]
		entries     storedBytes
	}
	var damaged [][]byte
	size := 0
	err = eachRow(context.Background(), tx, func(s *stored) []any { return []any{&s.n, &s.contentBase, &s.entries} }, func(s *stored) bool {
		if !s.contentBase.Valid {
			damaged, s.entries = append(damaged, s.entries), nil
		}
		rows, size = append(rows, journalRow{s.n, s.contentBase.V, string(s.entries)}), size+len(s.entries)
		return size < foldedAtOnce
	}, "SELECT n, CASE WHEN intact THEN content_base END, entries FROM journal ORDER BY n LIMIT ?", journalRowsAtOnce)
	*more = size >= foldedAtOnce || len(rows) == journalRowsAtOnce
	for i := 0; i < len(damaged) && err == nil; i++ {
		err = tx.setAsideBatch(damaged[i])
	}
	return rows, err
}

// foldRows applies entries as they came while the pages that they change fit in memory, and the rest message by message.
func (tx *txn) foldRows(rows []journalRow) error {
	type postponed struct {
		seq       message.Seq
		row, left int32
	}
	var later []postponed
	var entry journalEntry
	for i, row := range rows {
		tx.projection.pinned += len(row.entries)
		for d := tx.ledger.writerDecoder(row.entries); d.more(); {
			left := len(d.rest)
			if d.entry(&entry, row.contentBase); d.err != nil {
				// Only a row from before format 9 can be damaged and yet fit its checksum.
				if err := tx.setAsideBatch([]byte(row.entries[len(row.entries)-left:])); err != nil {
					return err
				}
			} else if later != nil || tx.projection.crowded || tx.projection.isFull() {
				seq, err := tx.likelySeq(entry.id)
				if later = append(later, postponed{seq, int32(i), int32(left)}); err != nil {
					return err
				}
			} else if err := tx.project(&entry); err != nil {
				return err
			}
		}
	}
	slices.SortStableFunc(later, func(a, b postponed) int { return cmp.Compare(a.seq, b.seq) })
	for _, at := range later {
		row := &rows[at.row]
		d := tx.ledger.writerDecoder(row.entries[len(row.entries)-int(at.left):])
		d.entry(&entry, row.contentBase)
		if err := tx.project(&entry); err != nil {
			return err
		}
	}
	return nil
}

// project applies a journal entry. Its message's entries may come in any order, and twice.
func (tx *txn) project(e *journalEntry) error {
	p, seq, err := tx.locate(e.id, e.hasEnvelope)
	if err != nil {
		return err
	}
	if !e.hasEnvelope && (p == nil || p.id(seq).IsZero()) {
		if copied, err := tx.hasCopy(e.id, e.event.Body); err != nil {
			return err
		} else if copied {
			return tx.project(e.toCopy(e.event.Body))
		}
		return tx.keepEarly(e)
	} else if p == nil {
		return nil
	}
	item := p.item(seq)
	if copied, err := tx.isCopy(item, e.event.Body); err != nil {
		return err
	} else if copied {
		return tx.project(e.toCopy(e.event.Body))
	}
	var replaced *message.Envelope
	if tx.projection.crowded = tx.projection.crowded || p.crowded; item.ID.IsZero() {
		tx.unsettle(p, seq)
		item.Seq, item.Recorded = seq, tx.version()
		item.ID, item.Envelope, item.Events = e.id, e.envelope, slices.Grow(item.Events, 4)
		tx.projection.keys.add(item)
		if err := tx.applyEarly(p, item); err != nil {
			return err
		} else if len(item.Events) > 0 {
			tx.projection.backlog.add(seq, true)
		}
	} else if e.hasEnvelope {
		replaced = tx.mergeEnvelope(p, item, e)
	}
	if e.envelope.Content.Stored() {
		tx.projection.backlog.add(seq, e.traced)
	}
	if e.event.Body != 0 && !item.awaitsPublish() {
		e.event.Body = 0
	}
	if e.event.Kind != 0 {
		tx.mergeEvent(p, item, &e.event)
	}
	if replaced != nil {
		return tx.separateCopy(item, *replaced)
	}
	return nil
}

func isPublish(e *message.Event) bool { return e.Kind == message.Sent && e.Queue == "" }

func (item *Item) isPublished() bool {
	return item.Accepted || slices.ContainsFunc(item.Events, func(e message.Event) bool { return isPublish(&e) })
}

// mergeEnvelope takes what a second envelope adds: the publisher's own account, or a content that was missing.
// It returns the envelope that the publisher's has replaced, if any.
func (tx *txn) mergeEnvelope(p *page, item *Item, e *journalEntry) (replaced *message.Envelope) {
	extra := e.envelope.Content
	switch {
	case (e.envelope.Accepted || isPublish(&e.event)) && !item.isPublished():
		tx.unsettle(p, item.Seq)
		replaced = new(item.Envelope)
		if extra, item.Envelope = item.Content, e.envelope; !item.Content.Stored() {
			item.Content, extra = extra, item.Content
		}
		tx.projection.keys.add(item)
	case extra.Stored() && (item.Content == message.ContentRef{} || item.Content.Damaged && item.Content.Sum == extra.Sum):
		tx.unsettle(p, item.Seq)
		item.Content = extra
		tx.ledger.mask.withContents(context.Background(), tx.contentReader, item, item.Events)
		return nil
	case e.event.Copy != nil && !slices.ContainsFunc(item.Events, func(known message.Event) bool { return known.Same(&e.event) }):
		return nil // The event has the content.
	}
	if extra.Stored() && len(item.extraCopies) < maxExtraCopies {
		tx.unsettle(p, item.Seq)
		item.extraCopies = append(item.extraCopies, extra)
	}
	return replaced
}

// mergeEvent adds an event unless the item has it.
func (tx *txn) mergeEvent(p *page, item *Item, e *message.Event) {
	if e.At <= item.newest {
		for i := range item.Events {
			if known := &item.Events[i]; known.At == e.At && known.Same(e) {
				return
			}
		}
	}
	tx.addEvent(p, item, e)
}
