package ledger

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// listBudget is how long List looks before it returns what it has.
const listBudget = time.Second

// Cursor is a place in a listing. The zero Cursor is its start and, as a Next, its end.
type Cursor int64

// Listing is a part of the messages that match a filter, newest first.
type Listing struct {
	Items []*Item
	// Next continues the listing. A search that ran out of time has one even if it is short of its limit.
	Next Cursor
}

// Get returns a message with everything recorded before the call. It fails with ErrNotFound.
func (l *Ledger) Get(ctx context.Context, id message.ID) (*Item, error) {
	for item, err := range l.Scan(ctx, Filter{IDs: []message.ID{id}}, NewestFirst) {
		return item, err
	}
	return nil, fmt.Errorf("message %s is %w", id, ErrNotFound)
}

// List returns up to limit messages from a cursor on.
func (l *Ledger) List(ctx context.Context, f Filter, cursor Cursor, limit int) (Listing, error) {
	var listing Listing
	deadline := time.Now().Add(listBudget)
	err := l.walk(ctx, &f, NewestFirst, message.Seq(cursor), func(item *Item) bool {
		if len(listing.Items) >= max(limit, 1) {
			listing.Next = Cursor(item.Seq + 1)
			return false
		}
		listing.Items = append(listing.Items, item)
		return true
	}, func(done pageNumber) bool {
		if done == 0 || time.Now().Before(deadline) {
			return true
		}
		listing.Next = Cursor(done.seq(0))
		return false
	})
	return listing, err
}

// Scan yields every match among the messages recorded before it began, in constant memory.
// It holds no transaction, so each message is as it stood when its turn came.
func (l *Ledger) Scan(ctx context.Context, f Filter, order Order) iter.Seq2[*Item, error] {
	return fallible(func(yield func(*Item) bool) error {
		return l.walk(ctx, &f, order, 0, yield, func(pageNumber) bool { return true })
	})
}

// walk visits the matches below a position (0 for all), and asks after each page whether to go on.
func (l *Ledger) walk(ctx context.Context, f *Filter, order Order, below message.Seq, visit func(*Item) bool, goOn func(pageNumber) bool) error {
	if below <= 0 {
		if !f.Folded {
			l.catchUp(ctx)
		}
		below = l.NextSeq()
	}
	last, from := pageOf(below-1), pageOf(f.After)
	if order == NewestFirst {
		from = last
	}
	m := l.newMatcher(f)
	var failure error
	var encoded []byte
	var records []record
	err := l.candidates(ctx, f, order, from, func(number pageNumber) bool {
		if number > last {
			return false
		}
		if encoded, failure = l.unpackPage(ctx, l.reads, number, encoded[:0]); failure != nil {
			return false
		}
		if possible, err := m.mayMatchPage(ctx, number, encoded); err != nil || !possible {
			failure = err
			return err == nil && goOn(number)
		}
		if records, failure = appendRecords(records[:0], number, string(encoded)); failure != nil {
			return false
		}
		if order == NewestFirst {
			slices.Reverse(records)
		}
		for i := range records {
			if records[i].seq >= below || records[i].seq <= f.After || !m.mayMatch(&records[i]) {
				continue
			}
			item, matches := &Item{}, false
			if failure = records[i].decode(item); failure == nil {
				matches, failure = m.matches(ctx, item)
			}
			if failure != nil || matches && !visit(item) {
				return false
			}
		}
		return goOn(number)
	})
	if err == nil {
		err = failure
	}
	if err != nil {
		return fmt.Errorf("read messages: %w", err)
	}
	return nil
}
