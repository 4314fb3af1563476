package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// ErrHeld refuses to erase what may be the only copy of a message.
var ErrHeld = errors.New("the ledger may have the only copy of this message; replay or kill it first")

// Erase overwrites every stored copy of a message's properties and body, and audits that.
// Its ids, route and timeline stay, and it can no longer be replayed.
func (l *Ledger) Erase(ctx context.Context, id message.ID, by Action) error {
	by.Verb, by.Detail = VerbErase, "id="+id.String()
	err := l.writeFolded(ctx, func(tx *txn) (err error) {
		p, seq, err := tx.locate(id, false)
		if err != nil {
			return err
		}
		if p == nil || p.items[seq%pageSize].ID != id {
			return fmt.Errorf("message %s is %w", id, ErrNotFound)
		}
		item := &p.items[seq%pageSize]
		if slices.ContainsFunc(item.Summary.Legs, func(leg message.Leg) bool { return leg.Held || leg.SendState != message.SendNone }) {
			return ErrHeld
		}
		// Only now are freed pages zeroed too; always doing so would double the journal's writes.
		if _, err := tx.conn.ExecContext(context.WithoutCancel(ctx), "PRAGMA secure_delete = ON"); err != nil {
			return err
		}
		defer func() {
			_, reset := tx.conn.ExecContext(context.WithoutCancel(ctx), "PRAGMA secure_delete = FAST")
			err = errors.Join(err, reset)
		}()

		tx.unsettle(p, seq)
		refs := item.extraCopies
		for ref := range item.contents {
			refs = append(refs, *ref)
			ref.Offset = 0
		}
		item.extraCopies = nil
		for _, ref := range refs {
			if err := tx.blank(ref); err != nil {
				return err
			}
		}
		return tx.audit(by)
	})
	if err != nil {
		return err
	}
	// The write-ahead log still has the old pages. If a reader keeps it from being emptied, it is soon overwritten.
	_, err = l.reads.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	return err
}

// blank puts zeros in place of a content, wherever it is stored.
func (tx *txn) blank(ref message.ContentRef) error {
	if ref.Size() == 0 {
		return nil
	}
	if err := errors.Join(tx.loadStream(), tx.exec("DELETE FROM kept WHERE start = ?", ref.Offset)); err != nil {
		return err
	}
	s, end := &tx.stream, ref.Offset+int64(ref.Size())
	for start := max(ref.Offset-ref.Offset%blockSize, s.floor); start < end; start += blockSize {
		from, to := max(ref.Offset-start, 0), min(end-start, blockSize)
		if start == s.tailStart {
			clear(s.tail[from:to])
			return errors.Join(tx.exec("DELETE FROM tail"), tx.exec("INSERT INTO tail VALUES (?, ?)", start, s.tail))
		}
		block, err := tx.ledger.contentReader(tx).block(context.Background(), start/blockSize, blockSize)
		if err != nil {
			return err
		}
		clear(block[from:to])
		if err := tx.exec("UPDATE blocks SET data = ? WHERE block = ?", tx.ledger.zstd.EncodeAll(block, nil), start/blockSize); err != nil {
			return err
		}
	}
	return nil
}
