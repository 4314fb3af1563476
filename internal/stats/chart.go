package stats

import (
	"context"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// chartPoints is the target number of points in a chart. With more, a quiet system draws only noise.
const chartPoints = 72

// Chart is Read for the span that ends now, in a few round steps. They fall
// on the clock's own marks, so a point does not change as the span moves on.
func Chart(ctx context.Context, l *ledger.Ledger, span time.Duration, route ledger.Filter) (Report, error) {
	step := 24 * time.Hour
	for _, round := range []time.Duration{12 * time.Hour, 3 * time.Hour, time.Hour, 20 * time.Minute, 5 * time.Minute, time.Minute, 10 * time.Second} {
		if span <= chartPoints*round {
			step = round
		}
	}
	now := time.Now()
	since, until := max(message.InstantOf(now.Add(-span).Truncate(step)), 1), message.InstantOf(now)
	series, err := l.Tallies(ctx, since, until, route)
	if err != nil {
		return Report{}, err
	}
	series.Step = max(series.Step, step)
	return report(series, since, until, until), nil
}
