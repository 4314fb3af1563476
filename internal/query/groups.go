package query

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
)

const (
	trendParts = 24
	// MaxOffered bounds a list of names to choose from. Others can still be typed.
	MaxOffered = 500
)

// Group is the legs of one queue that are in one state for one cause.
type Group struct {
	ledger.Route
	State       message.State
	Count       int
	First, Last message.Instant
	// QueueUnknown means that Queue is only where some of them were captured.
	QueueUnknown bool
	// Duplicates counts those that may have been captured twice.
	Duplicates int

	// AddHistory sets these.
	LastReplay *Job
	Note       *ledger.GroupNote
	// MaybeReplayed means that some come from a restored backup, and may have been replayed since.
	MaybeReplayed bool
	// Awaiting lists the jobs that would draw from it, once they are approved.
	Awaiting []Job
	// AddRetries sets this.
	Retries Retries
	// AddAdvice may set this.
	Advice *HeaderAdvice
	// AddTrends sets these.
	Trend  []int64
	Sample *Item
}

// QueueCondition is the value of a filter's "queue" that selects one queue, or the publishes that reached none.
func QueueCondition(queue string) string { return pattern.Quote(cmp.Or(queue, NoQueue)) }

// Filter selects the group's legs.
func (g *Group) Filter() url.Values {
	return Conditions(url.Values{"state": {g.State.String()}, "vhost": {g.VHost}, "queue": {QueueCondition(g.Queue)}, "cause": {g.Cause}})
}

func (g *Group) selected() ledger.Filter {
	return ledger.Filter{State: g.State, VHost: g.VHost, Queue: cmp.Or(g.Queue, NoQueue), Cause: g.Cause}
}

// facets are the ledger's counters that fit a filter's state, route and cause. Every count goes through it.
func (r *Reader) facets(ctx context.Context, f ledger.Filter) ([]ledger.Facet, error) {
	var states []message.State
	if f = r.selects(f); f.State != 0 {
		states = append(states, f.State)
	}
	r.catchUp(ctx)
	facets, err := r.parts.Ledger.Facets(ctx, states...)
	return slices.DeleteFunc(facets, func(facet ledger.Facet) bool { return !f.HasFacet(&facet) }), err
}

// Groups lists the groups that fit a filter's route and cause, largest first. Without a state they are the dead.
func (r *Reader) Groups(ctx context.Context, f Filter) ([]*Group, error) {
	f.State = cmp.Or(f.State, message.StateDead)
	facets, err := r.facets(ctx, f.Filter)
	groups := map[ledger.Route]*Group{}
	for _, facet := range facets {
		route := ledger.Route{VHost: facet.VHost, Queue: facet.Queue, Cause: facet.Cause}
		g := groups[route]
		if g == nil {
			g = &Group{Route: route, State: f.State, First: facet.First}
			groups[route] = g
		}
		g.Count, g.First, g.Last = g.Count+facet.Count, min(g.First, facet.First), max(g.Last, facet.Last)
		g.QueueUnknown = g.QueueUnknown || facet.Capture.Has(message.QueueUnknown)
		if facet.Capture.Has(message.PossibleDuplicate) {
			g.Duplicates += facet.Count
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *Group) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.VHost, b.VHost))
	}), err
}

// Group returns the dead group that a filter names, if it names one.
func (f *Filter) Group() (ledger.Route, bool) {
	route := ledger.Route{VHost: f.VHost, Queue: f.Queue, Cause: f.Cause}
	if route.Queue == NoQueue {
		route.Queue = ""
	}
	return route, f.State == message.StateDead && f.VHost != "" && f.Queue != "" && f.Cause != ""
}

// Group describes the dead group that a filter names, with its history, even if it is empty now. It is nil for any other filter.
func (r *Reader) Group(ctx context.Context, f Filter) (*Group, error) {
	route, named := f.Group()
	if !named {
		return nil, nil
	}
	groups, err := r.Groups(ctx, Filter{Filter: ledger.Filter{VHost: f.VHost, Queue: f.Queue, Cause: f.Cause}})
	groups = append(groups, &Group{Route: route, State: f.State})[:1]
	r.AddRetries(ctx, groups)
	return groups[0], cmp.Or(err, r.AddHistory(ctx, groups), r.AddAdvice(ctx, groups))
}

// Noted lists the dead groups that have a note and a message that a filter matches, largest first.
func (r *Reader) Noted(ctx context.Context, f Filter) (noted []*Group, err error) {
	if f.State != 0 && f.State != message.StateDead {
		return nil, nil
	}
	groups, err := r.Groups(ctx, f)
	if err != nil {
		return nil, err
	}
	for _, g := range groups {
		if g.Note, err = r.note(ctx, g.Route); err != nil {
			return nil, err
		} else if g.Note == nil {
			continue
		}
		// Groups come from counters, which know nothing of ids, times or text.
		f.State, f.VHost, f.Queue, f.Cause = g.State, g.VHost, cmp.Or(g.Queue, NoQueue), g.Cause
		if found, err := r.Live().List(ctx, f, 0, 1); err != nil {
			return nil, err
		} else if len(found.Items) > 0 || found.Next != 0 {
			noted = append(noted, g)
		}
	}
	return noted, nil
}

// AddHistory adds what people have said of groups, and done to them.
func (r *Reader) AddHistory(ctx context.Context, groups []*Group) (err error) {
	for i := 0; i < len(groups) && err == nil; i++ {
		g := groups[i]
		if g.Note, err = r.note(ctx, g.Route); err == nil {
			g.LastReplay, err = r.parts.Ledger.LastReplay(ctx, g.VHost, g.Queue, g.Cause)
		}
		if g.LastReplay != nil && !r.hasJob(g.LastReplay) {
			g.LastReplay = nil
		}
		if err == nil && g.Cause != "" {
			g.MaybeReplayed, err = r.parts.Ledger.AnyMaybeReplayed(ctx, r.selects(g.selected()))
		}
		if err == nil {
			g.Awaiting, err = r.requests(r.parts.Ledger.AwaitingIn(ctx, g.Route))
		}
	}
	return err
}

// note is nil for a group that is not the scope's alone, as that of publishes that reached no queue is not.
func (r *Reader) note(ctx context.Context, group ledger.Route) (*ledger.GroupNote, error) {
	if !r.scope.HasQueue(group.VHost, group.Queue) {
		return nil, nil
	}
	return r.parts.Ledger.GroupNote(ctx, group)
}

// AddTrends adds each group's newest message, and its deaths over the span that it returns: an hour, or a day if any is older.
func (r *Reader) AddTrends(ctx context.Context, groups []*Group) (time.Duration, error) {
	span := time.Hour
	if slices.ContainsFunc(groups, func(g *Group) bool { return time.Since(g.First.Time()) > time.Hour }) {
		span = 24 * time.Hour
	}
	// Whole parts keep the bars from creeping between renders.
	part := span / trendParts
	end := time.Now().Truncate(part).Add(part)
	trends, err := r.parts.Ledger.TrendsIn(ctx, r.scope.Limit(), message.InstantOf(end.Add(-span)), message.InstantOf(end), trendParts)
	for i := 0; i < len(groups) && err == nil; i++ {
		g := groups[i]
		var newest Listing
		newest, err = r.List(ctx, Filter{Filter: g.selected()}, 0, 1)
		if g.Trend = trends[g.Route]; len(newest.Items) > 0 {
			g.Sample = newest.Items[0]
		}
	}
	return span, err
}

// Routes are names that have been seen, for a person to choose from.
type Routes struct{ Exchanges, Queues []string }

// Routes lists the first MaxOffered of each kind, in order.
func (r *Reader) Routes(ctx context.Context) (Routes, error) {
	facets, err := r.Live().facets(ctx, ledger.Filter{})
	exchanges, queues := map[string]bool{}, map[string]bool{}
	for i := range facets {
		exchanges[facets[i].Exchange], queues[facets[i].Queue] = true, true
	}
	offered := func(names map[string]bool) []string {
		delete(names, "")
		delete(names, ledger.AnyServerNamed)
		return slices.Sorted(maps.Keys(names))[:min(len(names), MaxOffered)]
	}
	return Routes{offered(exchanges), offered(queues)}, err
}

// named returns the names for the condition "queue" or "exchange".
func (r Routes) named(condition string) []string {
	if strings.EqualFold(condition, "queue") {
		return r.Queues
	}
	return r.Exchanges
}
