package api_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stats"
	"github.com/tracker/tracker/internal/testkit"
)

func (s *server) metrics() testkit.Answer {
	return testkit.Caller{T: s.T, Base: s.root, Token: s.Token}.Get("/metrics")
}

func TestNoDataIsNull(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.Get("/stats").Want(http.StatusOK, `"dead":0`, `"confirm_rate":null`, `"confirm_latency":null`,
		`"compensation_success_rate":null`, `"compensation_latency":null`)
	if scraped := s.metrics().Want(http.StatusOK, `tracker_messages{state="dead"} 0`, "tracker_ledger_writable 1").Body; strings.Contains(scraped, "confirm_ratio") || strings.Contains(scraped, "success_ratio") {
		t.Error("a rate with no data has a series")
	}
}

func TestFiguresOfAKnownRun(t *testing.T) {
	if testkit.OnPostgres() {
		t.Skip("the leader would mark as lost the publish that the seeding node leaves unanswered")
	}
	t.Parallel()
	const ms, second = 1000, 1_000_000
	s := newServer(t, func(s seeder) {
		publish := func(events ...message.Event) {
			s.add(message.Envelope{}, nil, append(events, message.Event{Kind: message.Sent, Attempt: 1})...)
		}
		at := func(kind message.Kind, attempt int, at message.Instant) message.Event {
			return message.Event{Kind: kind, Attempt: attempt, At: at}
		}
		for range 10 {
			publish(at(message.Acked, 1, 4*ms))
		}
		publish(at(message.Returned, 1, ms), at(message.Acked, 1, 2*ms))
		publish(message.Event{Kind: message.Returned, Flags: message.Unrouted, Attempt: 1, At: ms}, at(message.Acked, 1, 2*ms))
		publish()
		nacked := message.Event{Kind: message.Nacked, Attempt: 1, At: ms, RetryAt: 1, Step: 1}
		for _, after := range []message.Instant{10 * second, 20 * second, 60 * second} {
			publish(nacked, at(message.Resent, 0, after-5*ms), at(message.Sent, 2, after-4*ms), at(message.Acked, 2, after))
		}
		publish(nacked, at(message.Resent, 0, second), at(message.Sent, 2, 2*second), at(message.Nacked, 2, 3*second))
	})
	got := testkit.Decode[struct {
		stats.Figures
		States map[string]int
		Series []stats.Point
	}](s.Get("/stats?series=true&since=10m"))

	// Of 19 publishes with an outcome, 10 first sends and 3 re-sends were acked. Unrouted and unanswered ones do not count.
	same(t, "confirm rate", *got.ConfirmRate, 13.0/19)
	same(t, "confirm latency", got.ConfirmLatency.Mean, 0.004)
	same(t, "compensation success rate", *got.CompensationSuccessRate, 0.75)
	latency := got.CompensationLatency
	same(t, "compensation latency", []float64{float64(latency.Count), latency.Mean}, []float64{3, 30})
	if math.Abs(latency.P50/20-1) > 0.035 || math.Abs(latency.P95/60-1) > 0.035 || latency.P99 != latency.P95 {
		t.Errorf("the quantiles are %+v", latency)
	}
	same(t, "states", []int{got.States["confirmed"], got.States["dead"], got.States["unrouted"], got.States["pending"]}, []int{13, 2, 1, 1})
	if throughput := got.Throughput[message.Sent]; math.Abs(throughput/(21.0/600)-1) > 0.02 {
		t.Errorf("%v sent a second", throughput)
	}
	var answered int64
	for _, point := range got.Series {
		answered += point.Answered
	}
	same(t, "the sum of the series", answered, 19)
	same(t, "a quiet step's rate", got.Series[0].ConfirmRate, nil)

	s.Get("/stats?exchange=other").Want(http.StatusOK, `"confirm_rate":null`, `"confirmed":0`)
	s.Get("/stats?since=30s").Want(http.StatusOK, `"confirm_rate":null`, `"confirmed":13`)
	s.Get("/stats?since=1970-01-01T00:00:00Z&series=true").Want(http.StatusOK, `"answered":19`)
	s.metrics().Want(http.StatusOK, `tracker_compensation_success_ratio{window="5m"} 0.75`,
		`tracker_compensation_latency_seconds{statistic="mean",window="1h"} 30`, `tracker_events_total{event="sent"} 21`)
}

func TestMetricLabelsAreBounded(t *testing.T) {
	t.Parallel()
	s := newServer(t, func(s seeder) {
		for i := range stats.MaxLabelled + 20 {
			s.add(message.Envelope{}, nil, message.Event{Kind: message.DeadLettered, Queue: fmt.Sprint("q\"\n\xff", i)})
		}
	})
	scraped := s.metrics().Want(http.StatusOK, `tracker_dead_legs{queue="amq.other",vhost=""} 20`, `queue="q\"`+"\uFFFD\uFFFD"+`0"`).Body
	same(t, "series", strings.Count(scraped, "\ntracker_dead_legs{"), stats.MaxLabelled+1)
}
