package stats

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/verdict"
)

// placeLabels are those of a queue or an exchange, after some others. The zero place has none.
func placeLabels(place topology.Destination, others ...string) prometheus.Labels {
	labels := prometheus.Labels{}
	for i := 0; i < len(others); i += 2 {
		labels[others[i]] = others[i+1]
	}
	switch {
	case place.Name == "":
	case place.IsExchange:
		labels["vhost"], labels["exchange"] = label(place.VHost), label(place.Name)
		if place.Addressed != "" {
			labels["queue"] = label(place.Addressed)
		}
	default:
		labels["vhost"], labels["queue"] = label(place.VHost), label(place.Name)
	}
	return labels
}

// byPlace gathers one metric's series. Names that differ only in what a label cannot hold share one, and so do those past the bound.
type byPlace struct {
	values map[topology.Destination]float64
	join   func(a, b float64) float64
}

func sums() byPlace {
	return byPlace{map[topology.Destination]float64{}, func(a, b float64) float64 { return a + b }}
}

func maxima() byPlace {
	return byPlace{map[topology.Destination]float64{}, func(a, b float64) float64 { return max(a, b) }}
}

func (b byPlace) add(place topology.Destination, value float64) {
	place.VHost, place.Name, place.Addressed = label(place.VHost), label(place.Name), label(place.Addressed)
	b.values[place] = b.join(b.values[place], value)
}

// emit gives the greatest values series of their own, and joins the rest.
func (b byPlace) emit(s scrape, name, help string, others ...string) {
	places := slices.SortedFunc(maps.Keys(b.values), func(x, y topology.Destination) int {
		return cmp.Or(cmp.Compare(b.values[y], b.values[x]), x.Compare(y.Place), cmp.Compare(x.Addressed, y.Addressed))
	})
	rest := topology.Destination{Place: topology.Place{Name: otherQueues}}
	for _, small := range places[min(len(places), MaxLabelled):] {
		b.add(rest, b.values[small])
		delete(b.values, small)
	}
	for place, value := range b.values {
		s.gauge(name, help, value, placeLabels(place, others...))
	}
}

func (c collector) queues(ctx context.Context, s scrape) error {
	report := c.Health(ctx)
	const ranks = "0 is well, 1 unknown and 2 unwell."
	s.gauge("health", "The broker, the ledger and every queue together: "+ranks, float64(report.Verdict().State.Rank()), nil)
	c.brokers(s, report)

	states, doubts := map[verdict.State]int{verdict.Well: 0, verdict.Unknown: 0, verdict.Unwell: 0}, 0
	ranked, ready, unacked, consumers, tracked, captures := maxima(), sums(), sums(), sums(), maxima(), maxima()
	for _, q := range report.Queues {
		if states[q.State]++; q.Flow.State == verdict.Unknown {
			doubts++
		}
		if q.CaptureState != "" && q.Capture.State != verdict.Unknown {
			captures.add(q.Destination, float64(q.Capture.State.Rank()/2))
		}
	}
	// One choice of queues serves every count, so that they can be compared.
	worst := slices.SortedFunc(slices.Values(report.Queues), (*health.Record).Compare)
	for _, q := range worst[:min(len(worst), MaxLabelled)] {
		ranked.add(q.Destination, float64(q.State.Rank()))
		for i, count := range []*int{q.Ready, q.Unacked, q.Consumers} {
			if count != nil {
				[]byPlace{ready, unacked, consumers}[i].add(q.Destination, float64(*count))
			}
		}
		if q.Tracking.Share != nil {
			tracked.add(q.Destination, *q.Tracking.Share)
		}
	}
	for state, count := range states {
		s.gauge("queues", "Queues, by their health.", float64(count), prometheus.Labels{"health": state.String()})
	}
	s.gauge("queues_in_doubt", "Queues of which it is unknown whether messages are stuck.", float64(doubts), nil)
	ranked.emit(s, "queue_health", "The health of the worst queues: "+ranks)
	ready.emit(s, "queue_ready", "Their ready messages.")
	unacked.emit(s, "queue_unacked", "Their unacked messages.")
	consumers.emit(s, "queue_consumers", "Their consumers.")
	tracked.emit(s, "queue_tracked_ratio", "The share of their traffic that Tracker sees.")
	captures.emit(s, "capture_failing", "Whether a capture is refused, halted or waiting for its queue.")
	deadMetrics(s, report)
	stuckMetrics(s, report)
	return nil
}

func (c collector) brokers(s scrape, report *health.Report) {
	troubled := func(s publisher.Status) int {
		if !s.Connected || s.Blocked {
			return 1
		}
		return 0
	}
	seen := map[string]bool{}
	// Past the bound, it is the healthy that go without a series.
	for _, status := range slices.SortedStableFunc(slices.Values(c.Brokers()), func(a, b publisher.Status) int { return troubled(b) - troubled(a) }) {
		if vhost := label(status.VHost); !seen[vhost] && len(seen) < MaxLabelled {
			seen[vhost] = true
			s.flag("broker_connected", "Whether the tap publisher is connected.", status.Connected, prometheus.Labels{"vhost": vhost})
			s.flag("broker_blocked", "Whether the broker blocks publishers.", report.Accepting.State == verdict.Unwell, prometheus.Labels{"vhost": vhost})
		}
	}
}

func deadMetrics(s scrape, report *health.Report) {
	dead, oldest := sums(), report.At
	for r := range report.Records {
		if place := r.Destination; r.Dead > 0 {
			if place.IsExchange {
				place = topology.Destination{Place: topology.Place{VHost: place.VHost, Name: ledger.NoQueue}}
			}
			dead.add(place, float64(r.Dead))
			oldest = min(oldest, r.OldestDead)
		}
	}
	if len(dead.values) > 0 {
		s.gauge("oldest_dead_age_seconds", "How long the oldest dead leg has been dead.", report.At.Sub(oldest).Seconds(), nil)
	}
	dead.emit(s, "dead_legs", "Dead legs, by the queue they failed in.")
}

// stuckMetrics gives a zero only if nothing is known to hide a stuck message.
func stuckMetrics(s scrape, report *health.Report) {
	if report.Stuck == nil {
		return
	}
	for _, kind := range stuck.Kinds() {
		counts := sums()
		for _, g := range report.Stuck.Groups {
			if g.Kind == kind {
				counts.add(topology.Destination{Place: g.Place}, float64(g.Count))
			}
		}
		if len(counts.values) == 0 && report.Coverage.IsWell() && len(report.Stuck.Unjudged()) == 0 {
			counts.add(topology.Destination{}, 0)
		}
		counts.emit(s, "stuck_legs", "Legs that are stuck, at least.", "kind", string(kind))
	}
}

func (c collector) alerts(_ context.Context, s scrape) error {
	for _, a := range c.Alerts.Alerts() {
		levels, silenced := maxima(), maxima()
		for _, firing := range a.Firing {
			if firing.Silence == nil {
				levels.add(firing.Place, float64(firing.Level.Rank()))
			} else {
				silenced.add(firing.Place, float64(firing.Level.Rank()))
			}
		}
		if a.IsWell() {
			levels.add(topology.Destination{}, 0)
		}
		levels.emit(s, "alert_level", "An alert where it fires: 1 is warning and 2 critical. It is 0, with no place, if all is known to be well.", "alert", string(a.Name))
		silenced.emit(s, "alert_silenced_level", "The same for one that is silenced.", "alert", string(a.Name))
		switch {
		case a.Value == nil || a.Off:
		case a.Name == alert.NewGroups:
			s.gauge("new_groups", "Failure groups whose first death was in the last 15 minutes.", *a.Value, nil)
		case a.Name == alert.Gaps:
			s.gauge("recent_gaps", "Gaps in the record in the last 15 minutes, not counting a single server's restarts.", *a.Value, nil)
		case a.Name == alert.BackupAge:
			s.gauge("backup_age_seconds", "The age of the last backup.", *a.Value, nil)
		}
	}
	waiting := 0.0
	for _, n := range c.Alerts.History() {
		if n.Delivery == alert.Waiting {
			waiting++
		}
	}
	s.gauge("notifications_waiting", "Notifications that a webhook has not taken yet.", waiting, nil)
	return nil
}
