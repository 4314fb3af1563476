package ledger

import (
	"context"
	"errors"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// restore is a time when the ledger went back to an earlier state: a backup, or a file that had lost commits.
type restore struct {
	// below is the position of the first message that came after it.
	below message.Seq
	at    message.Instant
}

// loadRestore reads the latest restore, which covers every message that earlier ones did.
func loadRestore(ctx context.Context, q querier, now restore) (restore, error) {
	saved, err := loadNumbers(ctx, q, savedRestores)
	switch {
	case errors.Is(err, ErrDamaged):
		return now, nil // There was one, and any message so far may be from before it.
	case len(saved) != 2:
		return restore{}, err
	}
	return restore{message.Seq(saved[0]), message.Instant(saved[1])}, nil
}

func (r restore) save(tx *txn) error {
	if r == (restore{}) {
		return nil
	}
	return tx.saveNumbers(savedRestores, int64(r.below), int64(r.at))
}

// AnyMaybeReplayed reports whether MaybeReplayed holds for any leg that a filter selects. In a ledger that was never restored it reads nothing.
func (l *Ledger) AnyMaybeReplayed(ctx context.Context, f Filter) (found bool, err error) {
	if l.restore.below == 0 {
		return false, nil
	}
	w := walk[bool]{ledger: l, filter: &f, order: OldestFirst, below: l.restore.below}
	w.derive = func(_ context.Context, item *Item, _ *ContentReader) (bool, error) {
		return item.MaybeReplayed(f.FirstLeg(item)), nil
	}
	w.visit = func(_ part, marks []bool) bool {
		found = slices.Contains(marks, true)
		return !found
	}
	err = w.run(ctx)
	return found, err
}

// MaybeReplayed reports whether a leg comes from a restored backup, or from a ledger that lost commits, so that it may
// have been replayed with no record of that here. It stays so, since no later event can tell.
func (item *Item) MaybeReplayed(leg *message.Leg) bool {
	l := item.ledger
	if l == nil || item.Seq >= l.restore.below {
		return false
	}
	// One that a consumer first got after the restore was in its queue all the while.
	return leg.DeliveredAt <= l.restore.at || slices.ContainsFunc(item.Events, func(e message.Event) bool {
		return e.Queue == leg.Queue && e.At <= l.restore.at
	})
}
