package stats

import (
	"context"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// maxPoints bounds a chart. Past it, steps are joined.
const maxPoints = 750

// Read returns the figures of a route from since to until, or to now if that is zero.
// The range is widened to whole steps of the ledger's rollups.
func Read(ctx context.Context, l *ledger.Ledger, since, until message.Instant, route ledger.Filter) (Report, error) {
	now := message.InstantOf(time.Now())
	if until == 0 || until > now {
		until = now
	}
	since = max(min(since, until), 1)
	series, err := l.Tallies(ctx, since, until, route)
	if err != nil {
		return Report{}, err
	}
	return report(series, since, until, now), nil
}

func report(series ledger.Series, since, until, now message.Instant) Report {
	step := message.Instant(series.Step.Microseconds())
	since, until = since-since%step, until-until%step+step
	step *= ((until-since)/step + maxPoints - 1) / maxPoints

	var total ledger.Tally
	tallies := make([]ledger.Tally, (until-since+step-1)/step)
	for i := range series.Buckets {
		bucket := &series.Buckets[i]
		total.Add(&bucket.Tally)
		tallies[(bucket.At-since)/step].Add(&bucket.Tally)
	}
	// Only the part of a step that has passed counts towards its throughput.
	until = min(until, now)
	r := Report{
		Since: time.UnixMicro(int64(since)).UTC(), Until: until.Time(), Figures: figuresOf(&total, until.Sub(since)),
		Partial: series.Partial, Step: step.Sub(0), Points: make([]Point, len(tallies)),
	}
	for i := range tallies {
		at := since + message.Instant(i)*step
		r.Points[i] = Point{time.UnixMicro(int64(at)).UTC(), figuresOf(&tallies[i], min(at+step, until).Sub(at))}
	}
	return r
}

func figuresOf(t *ledger.Tally, span time.Duration) Figures {
	f := Figures{
		ConfirmRate: ratio(t.Confirmed, t.Rated), Confirmed: t.Confirmed, Answered: t.Rated,
		CompensationSuccessRate: ratio(t.Compensated, t.Compensations), Compensated: t.Compensated, CompensationAttempts: t.Compensations,
		ConfirmLatency:      latencyOf(&t.ConfirmLatency),
		CompensationLatency: latencyOf(&t.CompensationLatency),
		ConsumeLatency:      latencyOf(&t.ConsumeLatency),
		Deaths:              t.Deaths,
		Events:              map[message.Kind]int64{},
		Throughput:          map[message.Kind]float64{},
	}
	for kind, count := range t.Events {
		if count != 0 {
			f.Events[message.Kind(kind)] = count
			// Divide by at least a second, or one event in a very short step would be a spike.
			f.Throughput[message.Kind(kind)] = float64(count) / max(span.Seconds(), 1)
		}
	}
	return f
}

func ratio(part, whole int64) *float64 {
	if whole <= 0 {
		return nil
	}
	return new(float64(part) / float64(whole))
}

func latencyOf(h *ledger.Histogram) *Latency {
	mean, some := h.Mean()
	if !some {
		return nil
	}
	quantile := func(q float64) float64 {
		duration, _ := h.Quantile(q) // The histogram is not empty, since it has a mean.
		return duration.Seconds()
	}
	return &Latency{Count: h.Count, Mean: mean.Seconds(), P50: quantile(0.5), P95: quantile(0.95), P99: quantile(0.99)}
}
