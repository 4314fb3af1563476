package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// One mark in sweepEvery removes up to sweepSize expired ones. So they go faster than they
// come, with no job to run, and no commit is held up by a large deletion.
const (
	sweepEvery = 16
	sweepSize  = 8 * sweepEvery
)

// Mark stands for all the duplicates of a message. It is a digest, so that keys of any length cost the same.
type Mark [16]byte

// NewMark digests a list of values. Lists that differ only in where their values end give different marks.
func NewMark(values ...[]byte) Mark {
	digest := sha256.New()
	var buffer [sha256.Size]byte
	for _, value := range values {
		digest.Write(binary.AppendUvarint(buffer[:0], uint64(len(value))))
		digest.Write(value)
	}
	return Mark(digest.Sum(buffer[:0]))
}

// ChildID names a message that came inside another, or under its id. It keeps the parent's
// time and is otherwise derived, so that each sight of the message gives the same.
func ChildID(parent message.ID, values ...[]byte) message.ID {
	digest := NewMark(append([][]byte{parent[:]}, values...)...)
	copy(parent[6:], digest[:])
	return parent
}

// MarkHandled durably remembers a mark for the given time from now. Calls made together share a commit.
func (l *Ledger) MarkHandled(ctx context.Context, mark Mark, lifetime time.Duration) error {
	now := l.Now()
	return l.commitWith(ctx, nil, func(tx *txn) error {
		if mark[0]%sweepEvery == 0 {
			err := tx.exec("DELETE FROM handled WHERE mark IN (SELECT mark FROM handled WHERE expires_at <= ? LIMIT ? /* unlocked */)", now, sweepSize)
			if err != nil {
				return err
			}
		}
		return tx.exec("INSERT OR REPLACE INTO handled VALUES (?, ?, ?)", mark[:], now, now.Add(lifetime))
	})
}

// HandledAt returns when a mark was last set, or zero if it never was or has expired.
func (l *Ledger) HandledAt(ctx context.Context, mark Mark) (message.Instant, error) {
	at, err := selectValue[message.Instant](ctx, l.reads, "SELECT at FROM handled WHERE mark = ? AND expires_at > ? AND intact", mark[:], l.Now())
	if err != nil {
		return 0, fmt.Errorf("look up a handled message: %w", err)
	}
	return at, nil
}
