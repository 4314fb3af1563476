package query

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

// fewDead messages can be searched again for each change, even if each has a block of the ledger to itself.
const fewDead = 1000

// Scan is a search that no index answers, and where it stands. The caller asks for it a step at a time,
// so it ends when they stop asking and the server keeps nothing. Without a state, it reads the dead first.
type Scan struct {
	Filter Filter
	Found  []message.ID
	Cursor Cursor
	// Before counts the hits on earlier pages.
	Before int
	// PastDead means that it has finished with the dead messages, or does not put them first.
	PastDead, Done bool
}

func (f *Filter) unindexed() bool {
	return (f.Where != nil || f.InAnyCopy != nil) && f.IDs == nil && f.AnyIDs == nil && f.MessageID == "" && f.CorrelationID == "" && f.Parent.IsZero() && f.Action == 0
}

// NeedsScan reports whether a filter must be searched step by step. A search of a few dead messages need not, so its list stays live.
func (r *Reader) NeedsScan(ctx context.Context, f Filter) (bool, error) {
	if f.Key.Rule != "" {
		unindexed, err := r.Unindexed(ctx, f)
		return unindexed != nil && f.unindexed(), err
	} else if !f.unindexed() || f.State != message.StateDead {
		return f.unindexed(), nil
	}
	facets, err := r.Live().facets(ctx, f.Filter)
	dead := 0
	for i := range facets {
		dead += facets[i].Count
	}
	return dead > fewDead, err
}

// Running reports whether the scan has more to read, and room for what it finds.
func (s *Scan) Running() bool { return !s.Done && len(s.Found) < PageLength }

// Step reads on for about a second. After an error the scan is where it was.
func (r *Reader) Step(ctx context.Context, s *Scan) error {
	if !s.Filter.unindexed() {
		return refusal.Invalidf("that filter needs no scan")
	} else if !s.Running() {
		return nil
	}
	filter, dead := s.Filter, s.Filter
	dead.State = message.StateDead
	if !s.PastDead {
		filter = dead
	} else if filter.State == 0 {
		filter.Where = func(item *Item, content message.Content) bool {
			seen := slices.ContainsFunc(item.Summary.Legs, func(leg message.Leg) bool { return dead.HasLeg(item, &leg) })
			return !seen && (s.Filter.Where == nil || s.Filter.Where(item, content))
		}
	}
	listing, err := r.List(ctx, filter, s.Cursor, PageLength-len(s.Found))
	if err != nil {
		return err
	}
	for _, item := range listing.Items {
		s.Found = append(s.Found, item.ID)
	}
	if s.Cursor = listing.Next; s.Cursor == 0 {
		s.PastDead, s.Done = true, s.PastDead
	}
	return nil
}

// StepFor takes as many steps as fit in a time.
func (r *Reader) StepFor(ctx context.Context, s *Scan, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for s.Running() {
		if err := r.Step(ctx, s); errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Percent says how much of the ledger a scan has read since it finished with the dead.
func (r *Reader) Percent(ctx context.Context, s *Scan) (int, error) {
	if !s.PastDead || s.Cursor == 0 {
		return 0, nil
	}
	oldest, err := r.Live().first(ctx, ledger.Filter{Since: s.Filter.Since})
	if oldest == nil {
		return 0, err
	}
	newest := r.parts.Ledger.NextSeq()
	return min(int(100*(newest-message.Seq(s.Cursor))/max(newest-oldest.Seq, 1)), 99), nil
}
