// Package stats turns the ledger's rollups into rates and latencies, for pages,
// the API and Prometheus. A figure with no data behind it is nil, never 0 or 100%.
package stats

import (
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// Figures describe one stretch of time.
type Figures struct {
	// ConfirmRate, from 0 to 1, is publishes acked and not returned, over those
	// that asked for a confirm and have an outcome. Unrouted ones are left out.
	ConfirmRate *float64 `json:"confirm_rate"`
	// Confirmed and Answered are the two counts behind ConfirmRate.
	Confirmed int64 `json:"confirmed"`
	Answered  int64 `json:"answered"`
	// ConfirmLatency runs from a send to its ack.
	ConfirmLatency *Latency `json:"confirm_latency"`

	// CompensationSuccessRate, from 0 to 1, is re-sends and replays that
	// succeeded, over those that have an outcome.
	CompensationSuccessRate *float64 `json:"compensation_success_rate"`
	// Compensated and CompensationAttempts are the two counts behind it.
	Compensated          int64 `json:"compensated"`
	CompensationAttempts int64 `json:"compensation_attempts"`
	// CompensationLatency runs from the first send, or from the death if that is
	// all that was seen, to the re-send or replay that succeeded.
	CompensationLatency *Latency `json:"compensation_latency"`

	// ConsumeLatency runs from the first send to a consumer's ack.
	ConsumeLatency *Latency `json:"consume_latency"`
	// Deaths counts the times that a leg became dead.
	Deaths int64 `json:"deaths"`
	// Events counts events by kind, and Throughput is the same for each second.
	// A kind that did not occur is absent.
	Events     map[message.Kind]int64   `json:"events"`
	Throughput map[message.Kind]float64 `json:"throughput"`
}

// Latency summarises durations, in seconds.
type Latency struct {
	Count int64   `json:"count"`
	Mean  float64 `json:"mean_seconds"`
	P50   float64 `json:"p50_seconds"`
	P95   float64 `json:"p95_seconds"`
	P99   float64 `json:"p99_seconds"`
}

// Point is the figures for one step of a chart, which starts At.
type Point struct {
	At time.Time `json:"at"`
	Figures
}

// Report is the figures for a range, in total and step by step.
type Report struct {
	Since, Until time.Time
	Figures
	// Partial says why the figures may be too low, if they may.
	Partial ledger.Partial
	Step    time.Duration
	// Points has one entry for every step, quiet ones included, oldest first.
	Points []Point
}
