package ledger

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// List returns what it has once it has looked for this long, or found roughly this many bytes.
const (
	listBudget = time.Second
	listBytes  = 12 << 20
)

// Cursor is a place in a listing. The zero Cursor is its start and, as a Next, its end.
type Cursor int64

// Listing is a part of the messages that match a filter, newest first.
type Listing struct {
	Items []*Item
	// Next continues the listing. A search that ran out of time or room has one even if it is short of its limit.
	Next Cursor
}

// Get returns a message with everything recorded before the call. It fails with ErrNotFound.
func (l *Ledger) Get(ctx context.Context, id message.ID) (*Item, error) {
	return l.get(ctx, Filter{IDs: []message.ID{id}})
}

func (l *Ledger) get(ctx context.Context, f Filter) (*Item, error) {
	for item, err := range l.Scan(ctx, f, NewestFirst) {
		return item, err
	}
	id := f.IDs[0]
	if id.Origin() == l.origin && l.wasDamaged(ctx, pageOf(id.Seq())) {
		return nil, fmt.Errorf("%w where message %s would be, so it is %w", ErrDamaged, id, ErrNotFound)
	}
	return nil, fmt.Errorf("message %s is %w", id, ErrNotFound)
}

// List returns up to limit messages from a cursor on.
func (l *Ledger) List(ctx context.Context, f Filter, cursor Cursor, limit int) (Listing, error) {
	var listing Listing
	deadline, size := time.Now().Add(listBudget), 0
	f.Before = cmp.Or(message.Seq(cursor), f.Before)
	w := walk[*Item]{ledger: l, filter: &f, order: NewestFirst, derive: itself}
	w.visit = func(read part, items []*Item) bool {
		for _, item := range items {
			if len(listing.Items) >= max(limit, 1) || size >= listBytes {
				listing.Next = Cursor(item.Seq + 1)
				return false
			}
			listing.Items, size = append(listing.Items, item), size+item.memory()
		}
		if time.Now().After(deadline) {
			listing.Next = Cursor(read.from)
		}
		return listing.Next == 0
	}
	err := w.run(ctx)
	return listing, err
}

// Scan yields every match among the messages recorded before it began, in constant memory.
// It holds no transaction, so each message is as it stood shortly before its turn came.
func (l *Ledger) Scan(ctx context.Context, f Filter, order Order) iter.Seq2[*Item, error] {
	return Gather(ctx, l, f, order, itself)
}

// Gather is Scan for work on each match that is worth sharing among cores. It yields what derive made of them.
func Gather[T any](ctx context.Context, l *Ledger, f Filter, order Order, derive Derive[T]) iter.Seq2[T, error] {
	return fallible(func(yield func(T) bool) error {
		w := walk[T]{ledger: l, filter: &f, order: order, derive: derive}
		w.visit = func(_ part, found []T) bool {
			return !slices.ContainsFunc(found, func(one T) bool { return !yield(one) })
		}
		return w.run(ctx)
	})
}

func itself(_ context.Context, item *Item, _ *ContentReader) (*Item, error) { return item, nil }
