package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// maxOverwritten bounds the free space that one erasure overwrites. SQLite uses the latest freed first.
const maxOverwritten = 16 << 20

// ErrHeld refuses to erase what may be the only copy of a message.
var ErrHeld = errors.New("the ledger may have the only copy of this message; replay or kill it first")

// Erase overwrites every stored copy of a message's properties, body and error texts, and audits that.
// Its ids, route and timeline stay, and it can no longer be replayed. A long read, such as a backup,
// keeps the old bytes in the file until it ends.
func (l *Ledger) Erase(ctx context.Context, id message.ID, by Action) error {
	by.Verb, by.Detail = VerbErase, "id="+id.String()
	err := l.writeFolded(ctx, func(tx *txn) error {
		p, seq, err := tx.locate(id, false)
		if err != nil {
			return err
		}
		if p == nil || p.id(seq) != id {
			return fmt.Errorf("message %s is %w", id, ErrNotFound)
		}
		item := p.item(seq)
		if isInUse(item) {
			return ErrHeld
		}
		if err := tx.overwriting(func() error { return tx.erase(p, item) }); err != nil {
			return err
		}
		return tx.audit(by)
	})
	if err == nil && !l.emptyLog(context.WithoutCancel(ctx)) {
		l.logHasErased.Store(true)
	}
	return err
}

// isInUse reports whether the ledger may have a message's only copy, or is sending it.
func isInUse(item *Item) bool {
	return slices.ContainsFunc(item.Summary.Legs, func(leg message.Leg) bool { return leg.Held || leg.SendState != message.SendNone })
}

// overwriting zeroes the pages that work frees, and then those that earlier writes freed. Always doing so would double the journal's writes.
func (tx *txn) overwriting(work func() error) (err error) {
	if tx.lane != nil {
		return work()
	}
	if _, err := tx.conn.ExecContext(context.Background(), "PRAGMA secure_delete = ON"); err != nil {
		return err
	}
	defer func() {
		_, reset := tx.conn.ExecContext(context.Background(), "PRAGMA secure_delete = FAST")
		err = errors.Join(err, reset)
	}()
	if err := work(); err != nil {
		return err
	}
	err = tx.exec("INSERT INTO filler SELECT zeroblob(min(freelist_count * page_size, ?)) FROM pragma_freelist_count, pragma_page_size", maxOverwritten)
	return errors.Join(err, tx.exec("DELETE FROM filler"))
}

func (tx *txn) erase(p *page, item *Item) error {
	tx.unsettle(p, item.Seq)
	refs := item.extraCopies
	item.extraCopies = nil
	for ref := range item.contents {
		refs = append(refs, *ref)
		*ref = message.ContentRef{PropertiesSize: ref.PropertiesSize, BodySize: ref.BodySize}
	}
	for i := range item.Events {
		if e := &item.Events[i]; e.HasError() {
			e.Reason, e.Unmasked = erasedError, ""
		}
	}
	for _, ref := range refs {
		if err := tx.blank(ref); err != nil {
			return err
		}
	}
	if err := errors.Join(tx.trimFailureBlocks(p), tx.exec("DELETE FROM early_events WHERE instr(data, ?) > 0", item.ID[:])); err != nil {
		return err
	}
	return tx.flush()
}

// blank puts zeros in place of a content in the stream.
func (tx *txn) blank(ref message.ContentRef) error {
	if ref.Size() == 0 || isApart(ref) {
		return nil
	}
	if err := errors.Join(tx.loadStream(), tx.exec("DELETE FROM kept WHERE start = ?", ref.Offset)); err != nil {
		return err
	}
	s, end := &tx.stream, min(ref.Offset+int64(ref.Size()), tx.stream.end())
	for start := max(ref.Offset-ref.Offset%blockSize, s.floor); max(start, ref.Offset) < end; start += blockSize {
		from, to := max(ref.Offset-start, 0), min(end-start, blockSize)
		if start == s.tailStart {
			clear(s.tail[from:to])
			return tx.rewriteTail()
		}
		number := start / blockSize
		block, err := tx.ledger.contentReader(tx).block(context.Background(), number, int(to))
		if isUnreadable(err) {
			tx.ledger.suspectContent(ref)
			err = tx.exec("DELETE FROM blocks WHERE block = ?", number)
		} else if err == nil {
			clear(block[from:to])
			err = tx.exec("UPDATE blocks SET data = ? WHERE block = ?", tx.ledger.zstd.seal(nil, codecZstd, number, block), number)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// emptyLog empties the write-ahead log, which has the old pages, and reports whether it could.
// That shuts the writer out while it waits for readers, so it is tried only when none is far behind, and briefly.
func (l *Ledger) emptyLog(ctx context.Context) bool {
	if l.shared != nil {
		return l.vacuum(ctx, "true") == nil
	}
	conn, err := l.reads.Conn(ctx)
	if err != nil {
		return false
	}
	defer conn.Close()
	var busy bool
	var logged, copied int
	if err := conn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(PASSIVE)").Scan(&busy, &logged, &copied); err != nil || busy || copied < logged {
		return false
	}
	if _, err := conn.ExecContext(ctx, "PRAGMA busy_timeout = 50"); err != nil {
		return false
	}
	err = conn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &logged, &copied)
	_, reset := conn.ExecContext(ctx, "PRAGMA "+busyTimeout)
	return errors.Join(err, reset) == nil && !busy
}
