package query

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stats"
)

const usualRange = time.Hour

// States counts the messages on a filter's route by state. As in a list, each counts by its worst leg unless a queue is named.
func (r *Reader) States(ctx context.Context, f Filter) (map[message.State]int, error) {
	if !r.scope.IsEverything() && !f.Conditions.Has("queue") {
		return r.scopedStates(ctx, f.Filter)
	} else if len(f.Conditions) == 0 {
		r.catchUp(ctx)
		return r.parts.Ledger.States(ctx)
	}
	facets, err := r.facets(ctx, f.Filter)
	counts := map[message.State]int{}
	for i := range facets {
		if facet := &facets[i]; facet.Lead || f.Conditions.Has("queue") {
			counts[facet.State] += facet.Count
		}
	}
	return counts, err
}

// Figures are those of a filter's route and times, by default the last hour.
func (r *Reader) Figures(ctx context.Context, f Filter) (stats.Report, error) {
	r.catchUp(ctx)
	since := cmp.Or(f.Since, cmp.Or(f.Until, message.InstantOf(time.Now())).Add(-usualRange))
	return stats.Read(ctx, r.parts.Ledger, since, f.Until, r.selects(f.Filter))
}

// Chart is the figures of a filter's route for the span that ends now, and the times in it that Tracker was not recording.
func (r *Reader) Chart(ctx context.Context, f Filter, span time.Duration) (report stats.Report, unseen []Gap, err error) {
	report, err = stats.Chart(ctx, r.parts.Ledger, span, r.selects(f.Filter))
	if err == nil {
		unseen, err = r.Gaps(ctx, message.InstantOf(report.Since))
	}
	// The ledger does not say when earlier runs were watching.
	return report, append(unseen, Gap{To: r.started}), err
}

// OldestDead is the first dead message on a filter's route, and its leg. They are nil if there is none.
func (r *Reader) OldestDead(ctx context.Context, f Filter) (*Item, *message.Leg, error) {
	f.State = message.StateDead
	item, err := r.first(ctx, f.Filter)
	if item == nil {
		return nil, nil, err
	}
	return item, f.LegToShow(item), nil
}

// CaptureAlone reports whether dead letters are all that Tracker sees, to judge by the newest messages.
func (r *Reader) CaptureAlone(ctx context.Context) (bool, error) {
	// Where there is other traffic, the newest message usually shows it.
	for _, limit := range []int{1, PageLength} {
		newest, err := r.Live().List(ctx, Filter{}, 0, limit)
		if len(newest.Items) == 0 {
			return len(r.Captures()) > 0, err
		} else if slices.ContainsFunc(newest.Items, func(item *Item) bool {
			return item.Accepted || len(item.Events) == 0 || item.Events[0].Kind != message.DeadLettered
		}) {
			return false, nil
		}
	}
	return true, nil
}

// Metrics serves the figures to Prometheus.
func (r *Reader) Metrics() http.Handler {
	if r.scope.IsEverything() {
		return r.metrics
	}
	return r.newMetrics()
}

func (r *Reader) newMetrics() http.Handler {
	r = r.Live()
	return stats.Metrics(stats.Sources{
		Ledger: r.parts.Ledger, Scope: r.scope.Limit(), Storage: r.LedgerHealth, Brokers: r.Brokers, Health: r.Health, Alerts: r.alerts(),
		States: func(ctx context.Context) (map[message.State]int, error) { return r.States(ctx, Filter{}) },
	})
}
