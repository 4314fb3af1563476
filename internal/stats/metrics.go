package stats

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
)

const (
	// MaxLabelled bounds the queues and vhosts that get series of their own.
	MaxLabelled = 100
	// otherQueues labels the rest. No queue can have this name, which brokers reserve.
	otherQueues = "amq.other"

	scrapeTimeout = 10 * time.Second
)

// Metrics serves the ledger's figures, and the state of the publisher's connections, to Prometheus.
func Metrics(l *ledger.Ledger, connections func() []publisher.Status, alerts prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector{l, connections}, alerts)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector struct {
	ledger      *ledger.Ledger
	connections func() []publisher.Status
}

// Describe describes nothing, because a figure with no data has no series.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	for _, collect := range []func(context.Context, scrape) error{c.health, c.states, c.dead, c.totals, c.windows} {
		if err := collect(ctx, metrics); err != nil {
			metrics <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		}
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	description := prometheus.NewDesc("tracker_"+name, help, nil, labels)
	metric, err := prometheus.NewConstMetric(description, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(description, err)
	}
	s <- metric
}

func (s scrape) gauge(name, help string, value float64, labels prometheus.Labels) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

func (s scrape) flag(name, help string, set bool, labels prometheus.Labels) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value, labels)
}

// label is a name as Prometheus can take it, and without the control characters that would act on a terminal.
func label(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, name)
}

func (c collector) health(ctx context.Context, s scrape) error {
	s.flag("ledger_writable", "Whether the ledger can write.", c.ledger.Failure() == nil, nil)
	health, err := c.ledger.Health(ctx)
	if err != nil {
		return err
	}
	s.gauge("ledger_damaged_places", "Damaged places in the ledger that nobody has accepted.", float64(health.Damage.Places), nil)
	s.gauge("ledger_damaged_messages", "Messages that were lost, or lost their content, in those places.", float64(health.Damage.Messages), nil)
	s.flag("ledger_over_size", "Whether the ledger stays over its size limit.", health.Overrun != nil, nil)
	s.flag("ledger_removing_failures", "Whether the size limit has removed failures in the last hour.", health.Removal != nil, nil)
	seen := map[string]bool{}
	troubled := func(s publisher.Status) int {
		if !s.Connected || s.Blocked {
			return 1
		}
		return 0
	}
	// Past the bound, it is the healthy that go without a series.
	for _, status := range slices.SortedStableFunc(slices.Values(c.connections()), func(a, b publisher.Status) int { return troubled(b) - troubled(a) }) {
		if vhost := label(status.VHost); !seen[vhost] && len(seen) < MaxLabelled {
			seen[vhost] = true
			s.flag("broker_connected", "Whether the tap publisher is connected.", status.Connected, prometheus.Labels{"vhost": vhost})
			s.flag("broker_blocked", "Whether the broker has blocked the tap publisher.", status.Blocked, prometheus.Labels{"vhost": vhost})
		}
	}
	jobs, err := c.ledger.OpenJobs(ctx)
	counts := map[ledger.JobState]float64{ledger.JobRunning: 0, ledger.JobPaused: 0}
	for _, job := range jobs {
		counts[job.State]++
	}
	for state, count := range counts {
		s.gauge("jobs", "Jobs that are not over.", count, prometheus.Labels{"state": string(state)})
	}
	return err
}

func (c collector) states(ctx context.Context, s scrape) error {
	counts, err := c.ledger.States(ctx)
	for _, state := range message.States() {
		s.gauge("messages", "Messages in the ledger, by the state they show.", float64(counts[state]), prometheus.Labels{"state": state.String()})
	}
	return err
}

func (c collector) dead(ctx context.Context, s scrape) error {
	facets, err := c.ledger.Facets(ctx, message.StateDead)
	if len(facets) == 0 {
		return err
	}
	type place struct{ vhost, queue string }
	counts, oldest := map[place]int{}, facets[0].First
	for _, facet := range facets {
		counts[place{label(facet.VHost), label(cmp.Or(facet.Queue, ledger.NoQueue))}] += facet.Count
		oldest = min(oldest, facet.First)
	}
	places := slices.SortedFunc(maps.Keys(counts), func(a, b place) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a.vhost, b.vhost), cmp.Compare(a.queue, b.queue))
	})
	for _, small := range places[min(len(places), MaxLabelled):] {
		counts[place{queue: otherQueues}] += counts[small]
		delete(counts, small)
	}
	for at, count := range counts {
		s.gauge("dead_legs", "Dead legs, by the queue they failed in.", float64(count), prometheus.Labels{"vhost": at.vhost, "queue": at.queue})
	}
	s.gauge("oldest_dead_age_seconds", "How long the oldest dead leg has been dead.", time.Since(oldest.Time()).Seconds(), nil)
	return nil
}

func (c collector) totals(ctx context.Context, s scrape) error {
	total, err := c.ledger.Total(ctx)
	for _, kind := range message.Kinds() {
		s.add(prometheus.CounterValue, "events_total", "Events recorded.", float64(total.Events[kind]), prometheus.Labels{"event": kind.String()})
	}
	return err
}

// windows gives rates and latencies as gauges. Later evidence can take a success back, and a counter must never fall.
func (c collector) windows(ctx context.Context, s scrape) error {
	for window, length := range map[string]time.Duration{"5m": 5 * time.Minute, "1h": time.Hour} {
		r, err := Read(ctx, c.ledger, message.InstantOf(time.Now().Add(-length)), 0, ledger.Filter{})
		if err != nil {
			return err
		}
		s.ratio("confirm_ratio", "Publishes acked and not returned, over those with an outcome.", window, r.ConfirmRate)
		s.ratio("compensation_success_ratio", "Re-sends and replays that succeeded, over those with an outcome.", window, r.CompensationSuccessRate)
		s.latency("confirm_latency_seconds", "From a send to its ack.", window, r.ConfirmLatency)
		s.latency("consume_latency_seconds", "From the first send to a consumer's ack.", window, r.ConsumeLatency)
		s.latency("compensation_latency_seconds", "From the first send, or the death, to the re-send or replay that succeeded.", window, r.CompensationLatency)
	}
	return nil
}

func (s scrape) ratio(name, help, window string, ratio *float64) {
	if ratio != nil {
		s.gauge(name, help, *ratio, prometheus.Labels{"window": window})
	}
}

func (s scrape) latency(name, help, window string, l *Latency) {
	if l == nil {
		return
	}
	for statistic, value := range map[string]float64{"mean": l.Mean, "p50": l.P50, "p95": l.P95, "p99": l.P99} {
		s.gauge(name, help, value, prometheus.Labels{"window": window, "statistic": statistic})
	}
}
