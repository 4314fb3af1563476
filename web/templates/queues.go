package templates

import (
	"fmt"
	"math"
	"net/url"
	"strings"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/verdict"
)

// QueuesView is a listing, with the rows of it that are shown.
type QueuesView struct {
	query.Queues
	Listing query.QueueListing
	Query   url.Values
	Rows    []*health.Record
}

// queueColumn is a figure of the Queues page. class says on which screens there is room for it.
type queueColumn struct {
	sort, title, meaning, class string
	// cell is empty if the figure is unknown.
	cell func(*health.Record) (text string, tone Tone)
}

func queueColumns() []queueColumn {
	count := func(n *int, tone Tone) (string, Tone) {
		if n == nil {
			return "", Quiet
		}
		return number(*n), when(*n == 0, Quiet, tone)
	}
	return []queueColumn{
		{"ready", "Ready", "Waiting in the queue", "", func(q *health.Record) (string, Tone) { return count(q.Ready, "") }},
		{"unacked", "Unacked", "Held by consumers", "wide", func(q *health.Record) (string, Tone) { return count(q.Unacked, "") }},
		{"consumers", "Consumers", "Subscribed now", "wide w-consumers", func(q *health.Record) (string, Tone) { return count(q.Consumers, "") }},
		{"in", "In/s", "Messages published to it each second", "widest", func(q *health.Record) (string, Tone) { return rate(q.RateIn) }},
		{"out", "Out/s", "Messages delivered from it each second", "widest", func(q *health.Record) (string, Tone) { return rate(q.RateOut) }},
		{"dead", "Dead", "Failed here, and needing a person", "wide", func(q *health.Record) (string, Tone) { return count(&q.Dead, Bad) }},
		{"stuck", "Stuck", "Undelivered, unanswered or looping", "wide", func(q *health.Record) (string, Tone) {
			return count(when(q.Stuck == 0 && !q.Flow.IsWell(), nil, &q.Stuck), Warn)
		}},
		{"tracked", "Tracked", "The share of its latest deliveries that Tracker saw, with their publishes", "wide", func(q *health.Record) (string, Tone) {
			switch t := q.Tracking; {
			case q.CaptureState == capture.Capturing:
				return "captured", Quiet
			case t.Share == nil:
				return "", Quiet
			default:
				return fmt.Sprintf("%.0f%%", math.Floor(*t.Share*100)), when(t.Lost, Warn, "")
			}
		}},
	}
}

func rate(perSecond *float64) (string, Tone) {
	switch {
	case perSecond == nil:
		return "", Quiet
	case *perSecond == 0:
		return "0", Quiet
	case *perSecond < 0.05:
		return "<0.1", ""
	case *perSecond < 10:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", *perSecond), ".0"), ""
	default:
		return number(int64(math.Round(*perSecond))), ""
	}
}

func healthLook(state verdict.State) look {
	return map[verdict.State]look{verdict.Well: {Good, iconDone}, verdict.Unwell: {Bad, iconWarning}, verdict.Unknown: {Quiet, iconUnknown}}[state]
}

// explained is a verdict's reason, and what would make an unknown known.
func explained(v verdict.Verdict) string {
	if v.ToKnow == "" {
		return sentence(line(v.Why))
	}
	return sentence(line(v.Why)) + " To know, " + v.ToKnow + "."
}

// QueuePath is the path of a queue's own page.
func QueuePath(vhost, name string) string {
	return Path("/queue", url.Values{"vhost": {vhost}, "queue": {name}})
}

// QueueFilter selects a queue's messages.
func QueueFilter(place topology.Place) url.Values {
	return url.Values{"vhost": {place.VHost}, "queue": {query.QueueCondition(place.Name)}}
}

// placePattern is the pattern that matches one queue or exchange, or is empty for the zero place.
func placePattern(place topology.Place) string {
	if place.Name == "" {
		return ""
	}
	return pattern.Pattern{Name: pattern.Glob{place.Name}, VHost: pattern.Glob{place.VHost}}.String()
}
