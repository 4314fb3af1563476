package query

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

// PageLength is how many rows a page shows at once.
const PageLength = 50

// selects is a filter as the ledger is to apply it for this reader. Every read of messages goes through it.
func (r *Reader) selects(f ledger.Filter) ledger.Filter {
	f.Folded, f.Scope, f.Lookups = r.folded, r.scope.Limit(), r.lookups
	return f
}

// List returns up to limit messages, newest first.
func (r *Reader) List(ctx context.Context, f Filter, cursor Cursor, limit int) (Listing, error) {
	return r.parts.Ledger.List(ctx, r.selects(f.Filter), cursor, limit)
}

// Message returns the message that a text is the tracker id of.
func (r *Reader) Message(ctx context.Context, idText string) (*Item, error) {
	id, err := message.ParseID(idText)
	if err != nil {
		return nil, refusal.New(refusal.NotFound, "%s; to find a message id, filter by message_id", err)
	}
	item, err := r.first(ctx, ledger.Filter{IDs: []message.ID{id}})
	if item == nil && err == nil {
		err = cmp.Or[error](r.CheckReach(ctx, ledger.Filter{IDs: []message.ID{id}}), refusal.New(refusal.NotFound, "message %s is not in the ledger", id))
	}
	return item, err
}

// first is the oldest message that matches, or nil.
func (r *Reader) first(ctx context.Context, f ledger.Filter) (*Item, error) {
	for item, err := range r.parts.Ledger.Scan(ctx, r.selects(f), ledger.OldestFirst) {
		return item, err
	}
	return nil, nil
}

// Named returns the messages with some ids, in that order. It leaves out those that are not there.
func (r *Reader) Named(ctx context.Context, ids []message.ID) ([]*Item, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	found, err := r.List(ctx, Filter{Filter: ledger.Filter{IDs: ids}}, 0, len(ids))
	slices.SortFunc(found.Items, func(a, b *Item) int { return slices.Index(ids, a.ID) - slices.Index(ids, b.ID) })
	return found.Items, err
}

// Known says which of some ids the ledger has.
func (r *Reader) Known(ctx context.Context, ids []message.ID) (map[message.ID]bool, error) {
	known := make(map[message.ID]bool, len(ids))
	if len(ids) == 0 {
		return known, nil
	}
	for item, err := range r.parts.Ledger.Scan(ctx, r.selects(ledger.Filter{IDs: ids}), ledger.OldestFirst) {
		if err != nil {
			return nil, err
		}
		known[item.ID] = true
	}
	return known, nil
}

// LegIn returns a message's leg in one queue, which may be NoQueue.
func LegIn(item *Item, queue string) (*message.Leg, error) {
	for i := range item.Summary.Legs {
		if leg := &item.Summary.Legs[i]; cmp.Or(leg.Queue, NoQueue) == cmp.Or(queue, NoQueue) {
			return leg, nil
		}
	}
	return nil, refusal.New(refusal.NotFound, "message %s was not seen in the queue %.255q", item.ID, queue)
}

// LegToShow picks the leg that a row is about: the one that the filter is
// after or, if it has moved on, the one that was last acted on.
func (f *Filter) LegToShow(item *Item) *message.Leg {
	// A row that is about one client's events shows that client's queue.
	for _, byClient := range []bool{f.Actor != "", false} {
		fits := func(leg *message.Leg) bool { return f.HasLeg(item, leg) && (!byClient || f.HasEventOf(item, leg)) }
		if lead := item.Summary.Lead(); fits(lead) {
			return lead
		}
		for i := range item.Summary.Legs {
			if leg := &item.Summary.Legs[i]; fits(leg) {
				return leg
			}
		}
	}
	if leg := item.Summary.Leg(f.Queue); leg != nil && f.Queue != "" {
		return leg
	}
	for _, e := range slices.Backward(item.Events) {
		if leg := item.Summary.Leg(e.Queue); leg != nil && e.Action != 0 {
			return leg
		}
	}
	return item.Summary.Lead()
}

// Related is the newest messages that stand in one relation to another.
type Related struct {
	Title  string
	Filter url.Values
	Items  []*Item
	More   bool
}

// Related finds the message that caused this one, those that it caused, and those with its correlation id.
func (r *Reader) Related(ctx context.Context, item *Item) ([]Related, error) {
	const shown = 6
	var kinds, found []Related
	if item.Continues && !item.Parent.IsZero() {
		kinds = append(kinds, Related{Title: "Continues", Filter: url.Values{"id": {item.Parent.String()}}})
	} else if !item.Parent.IsZero() {
		kinds = append(kinds, Related{Title: "Caused by", Filter: url.Values{"id": {item.Parent.String()}}})
	}
	kinds = append(kinds, Related{Title: "Led to", Filter: url.Values{"parent": {item.ID.String()}}})
	if strings.TrimSpace(item.CorrelationID) != "" {
		kinds = append(kinds, Related{Title: "Same correlation id", Filter: url.Values{"correlation_id": {item.CorrelationID}}})
	}
	for _, kind := range kinds {
		listing, err := r.Live().listBy(ctx, kind.Filter, shown)
		if err != nil {
			return nil, err
		}
		kind.Items, kind.More = slices.DeleteFunc(listing.Items, func(other *Item) bool { return other.ID == item.ID }), listing.Next != 0
		// A parent that retention has removed is still listed.
		if len(kind.Items) > 0 || kind.Filter.Has("id") {
			found = append(found, kind)
		}
	}
	return found, nil
}

func (r *Reader) listBy(ctx context.Context, conditions url.Values, limit int) (Listing, error) {
	filter, err := r.Filter(conditions)
	if err != nil {
		return Listing{}, err
	}
	return r.List(ctx, filter, 0, limit)
}
