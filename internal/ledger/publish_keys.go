package ledger

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const publishKeyLifetime = 24 * time.Hour

// PublishKey names a publish that may be repeated. Request stands for its messages.
type PublishKey struct{ Mark, Request Mark }

// SubmitKeyed is Submit that also remembers the entries' ids under a key, in the same commit.
// The caller holds the key's mark, and has found nothing published under it.
func (l *Ledger) SubmitKeyed(ctx context.Context, key PublishKey, entries []Entry) (Receipt, error) {
	var ids []byte
	for i := range entries {
		ids = append(ids, entries[i].ID[:]...)
	}
	now := l.Now()
	return l.submit(ctx, entries, func(tx *txn) error {
		// Expired keys go faster than new ones come.
		if err := tx.exec("DELETE FROM publish_keys WHERE mark IN (SELECT mark FROM publish_keys WHERE expires_at <= ? LIMIT 4 /* unlocked */)", now); err != nil {
			return err
		}
		if tx.lane == nil {
			return tx.exec("INSERT OR REPLACE INTO publish_keys VALUES (?, ?, ?, ?)", key.Mark[:], key.Request[:], ids, now.Add(publishKeyLifetime))
		}
		// A node that was taken for dead has lost its hold, and another may have used the key since.
		return tx.exec(`
			WITH own AS (
				INSERT INTO publish_keys VALUES (?1, ?2, ?3, ?4)
				ON CONFLICT (mark) DO UPDATE SET request = ?2, ids = ?3, expires_at = ?4 WHERE publish_keys.expires_at <= ?5 RETURNING true)
			SELECT tracker_require(EXISTS (SELECT FROM own), 'key')`, key.Mark[:], key.Request[:], ids, now.Add(publishKeyLifetime), now)
	})
}

// PublishedUnder returns the ids that were committed under a key, or nil.
func (l *Ledger) PublishedUnder(ctx context.Context, key PublishKey) ([]message.ID, error) {
	type row struct{ request, ids []byte }
	rows, err := selectAll(ctx, l.reads, func(r *row) []any { return []any{&r.request, &r.ids} },
		"SELECT request, ids FROM publish_keys WHERE mark = ? AND expires_at > ? AND intact", key.Mark[:], l.Now())
	switch {
	case err != nil:
		return nil, fmt.Errorf("look up an idempotency key: %w", err)
	case len(rows) == 0:
		return nil, nil
	case !bytes.Equal(rows[0].request, key.Request[:]):
		return nil, ErrKeyReused
	case len(rows[0].ids)%len(message.ID{}) != 0:
		return nil, ErrDamaged
	}
	var ids []message.ID
	for id := range slices.Chunk(rows[0].ids, len(message.ID{})) {
		ids = append(ids, message.ID(id))
	}
	return ids, nil
}
