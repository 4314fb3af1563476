package stats

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/team"
)

const (
	// MaxLabelled bounds the queues and vhosts that get series of their own.
	MaxLabelled = 100
	// otherQueues labels the rest. No queue can have this name, which brokers reserve.
	otherQueues = "amq.other"

	scrapeTimeout = 10 * time.Second
)

// Sources are what the metrics are read from.
type Sources struct {
	Ledger *ledger.Ledger
	// Scope, if not nil, limits what is read from the ledger. The other sources must keep to it too.
	Scope   *team.Scope
	States  func(context.Context) (map[message.State]int, error)
	Storage func(context.Context) (ledger.Health, error)
	Brokers func() []publisher.Status
	Health  func(context.Context) *health.Report
	Alerts  alert.View
}

// Metrics serves the ledger's figures, the health records and the alerts to Prometheus.
func Metrics(from Sources) http.Handler {
	registry := prometheus.NewRegistry()
	if registry.MustRegister(collector{from}); from.Scope == nil {
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	// A ledger that cannot be read must not take the news of that with it.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

type collector struct{ Sources }

// Describe describes nothing, because a figure with no data has no series.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	for _, collect := range []func(context.Context, scrape) error{c.queues, c.alerts, c.storage, c.states, c.totals, c.windows} {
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

func (c collector) storage(ctx context.Context, s scrape) error {
	s.flag("leader", "Whether this node is the leader. Every node gives the same figures for the ledger and the queues.", c.Ledger.Leads(), nil)
	s.gauge("nodes", "The running nodes that share the ledger.", float64(max(len(c.Ledger.Nodes()), 1)), nil)
	s.flag("shared_ledger", "Whether the ledger is in PostgreSQL. The nodes that share one have the same label.", c.Ledger.IsShared(), prometheus.Labels{"ledger": c.Ledger.Identity()})
	s.flag("ledger_writable", "Whether the ledger can write.", c.Ledger.Failure() == nil, nil)
	health, err := c.Storage(ctx)
	if err != nil {
		return err
	}
	s.gauge("ledger_damaged_places", "Damaged places in the ledger that nobody has accepted.", float64(health.Damage.Places), nil)
	s.gauge("ledger_damaged_messages", "Messages that were lost, or lost their content, in those places.", float64(health.Damage.Messages), nil)
	s.flag("ledger_over_size", "Whether the ledger stays over its size limit.", health.Overrun != nil, nil)
	s.flag("ledger_removing_failures", "Whether the size limit has removed failures in the last hour.", health.Removal != nil, nil)
	jobs, err := c.Ledger.OpenJobs(ctx)
	waiting, unread := c.Ledger.AwaitingJobs(ctx)
	jobs, err = append(jobs, waiting...), errors.Join(err, unread)
	counts := map[ledger.JobState]float64{ledger.JobAwaitingApproval: 0, ledger.JobRunning: 0, ledger.JobPaused: 0}
	for _, job := range jobs {
		if job.ShareOf(c.Scope) == ledger.WholeShare {
			counts[job.State]++
		}
	}
	for state, count := range counts {
		s.gauge("jobs", "Jobs that are not over.", count, prometheus.Labels{"state": string(state)})
	}
	return err
}

func (c collector) states(ctx context.Context, s scrape) error {
	counts, err := c.States(ctx)
	for _, state := range message.States() {
		s.gauge("messages", "Messages in the ledger, by the state they show.", float64(counts[state]), prometheus.Labels{"state": state.String()})
	}
	return err
}

func (c collector) totals(ctx context.Context, s scrape) error {
	total, err := c.Ledger.TotalIn(ctx, c.Scope)
	for _, kind := range message.Kinds() {
		s.add(prometheus.CounterValue, "events_total", "Events recorded.", float64(total.Events[kind]), prometheus.Labels{"event": kind.String()})
	}
	return err
}

// windows gives rates and latencies as gauges. Later evidence can take a success back, and a counter must never fall.
func (c collector) windows(ctx context.Context, s scrape) error {
	for window, length := range map[string]time.Duration{"5m": 5 * time.Minute, "1h": time.Hour} {
		r, err := Read(ctx, c.Ledger, message.InstantOf(time.Now().Add(-length)), 0, ledger.Filter{Scope: c.Scope})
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
