package templates

import (
	"encoding/json"
	"math"
	"net/url"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/stats"
)

// unit tells charts.js how to print a value.
type unit string

const (
	unitPercent unit = "percent"
	unitSeconds unit = "seconds"
	unitRate    unit = "rate"
	unitCount   unit = "count"
)

// panel describes a chart in terms of any stretch's figures, so that its lines, legend and headline agree.
type panel struct {
	id, title, meaning string
	unit               unit
	lines              []measure
	// headline is the range's figure, and a few words on what is behind it.
	headline func(*stats.Figures) (figure, basis string)
	// quiet says why there may be no data.
	quiet string
	// event and behind select the messages that the chart counts, and failures those behind a dip in a rate.
	event            message.Kind
	behind, failures string
	// ofPublishes marks a chart of publishes, which belong to an exchange.
	ofPublishes bool
}

// filter selects the messages behind the chart, or behind a dip in it.
func (p panel) filter(route url.Values, dip bool) url.Values {
	if dip && p.failures != "" {
		return With(route, "behind", p.failures)
	}
	return With(route, "event", p.event.String(), "behind", p.behind)
}

func (p panel) dips(f *stats.Figures) bool { return p.failures != "" && *p.lines[0].value(f) < 1 }

// measure is one line. Its value is nil where there is no data.
type measure struct {
	label string
	tone  Tone
	value func(*stats.Figures) *float64
}

func panels() []panel {
	return []panel{
		{
			id: "throughput", title: "Throughput", unit: unitRate,
			meaning: "Events each second. Failed counts nacked, returned, lost and rejected.",
			quiet:   "Nothing was sent, consumed or captured in this range.",
			lines: []measure{
				perSecond("sent", Info, message.Sent), perSecond("consumed", Good, message.Consumed),
				perSecond("failed", Warn, message.Nacked, message.Returned, message.Lost, message.Rejected),
				perSecond("dead-lettered", Bad, message.DeadLettered),
			},
			headline: func(f *stats.Figures) (string, string) {
				busiest := slices.MaxFunc([]message.Kind{message.Sent, message.Consumed, message.DeadLettered, message.Rejected},
					func(a, b message.Kind) int { return int(f.Events[a] - f.Events[b]) })
				return number(f.Events[busiest]), busiest.String() + " events"
			},
		},
		{
			id: "confirm-rate", title: "Confirm rate", unit: unitPercent, event: message.Sent, failures: query.BehindFailedPublish, ofPublishes: true,
			meaning: "Publishes acked and not returned, over those that asked for a confirm and have an outcome.",
			quiet:   "No publish got the broker's answer in this range.",
			lines:   []measure{{"confirmed", Info, func(f *stats.Figures) *float64 { return f.ConfirmRate }}},
			headline: func(f *stats.Figures) (string, string) {
				return percent(*f.ConfirmRate), number(f.Confirmed) + " of " + number(f.Answered)
			},
		},
		latencyPanel(panel{
			id: "confirm-latency", title: "Confirm latency", event: message.Acked, ofPublishes: true,
			meaning: "From a send to the broker's ack.", quiet: "No publish was acked in this range.",
		}, func(f *stats.Figures) *stats.Latency { return f.ConfirmLatency }),
		latencyPanel(panel{
			id: "consume-latency", title: "Publish to consume", event: message.Consumed,
			meaning: "From the first send to a consumer's ack.", quiet: "No message was seen both sent and consumed in this range.",
		}, func(f *stats.Figures) *stats.Latency { return f.ConsumeLatency }),
		compensationLatency(), compensationSuccess(),
	}
}

// panels always has the confirm rate and the compensation latency on the overview, since their alerts lead there.
func (view *ChartsView) panels() []panel {
	all := panels()
	if view.OfQueue {
		return slices.DeleteFunc(all, func(p panel) bool { return p.ofPublishes })
	} else if !view.CaptureAlone {
		return all
	}
	arrivals := panel{
		id: "arrivals", title: "Arrivals", unit: unitCount, event: message.DeadLettered,
		meaning: "Dead letters in each step.", quiet: "No dead letter arrived in this range.",
		lines:    []measure{{"dead-lettered", Bad, func(f *stats.Figures) *float64 { return new(float64(f.Events[message.DeadLettered])) }}},
		headline: func(f *stats.Figures) (string, string) { return number(f.Events[message.DeadLettered]), "dead letters" },
	}
	return append([]panel{arrivals}, slices.DeleteFunc(all, func(p panel) bool { return p.id == "confirm-latency" || p.id == "consume-latency" })...)
}

func compensationLatency() panel {
	return latencyPanel(panel{
		id: "compensation-latency", title: "Compensation latency", behind: query.BehindCompensation,
		meaning: "A compensation is an automatic re-send or a replay. This is the time from the first send, or the death, to the one that succeeded.", quiet: "No re-send or replay succeeded in this range.",
	}, func(f *stats.Figures) *stats.Latency { return f.CompensationLatency })
}

func compensationSuccess() panel {
	return panel{
		id: "compensation-success", title: "Compensation success rate", unit: unitPercent, behind: query.BehindCompensation, failures: query.BehindFailedCompensation,
		meaning: "Re-sends and replays that succeeded, over those that have an outcome.",
		quiet:   "Nothing was re-sent or replayed in this range.",
		lines:   []measure{{"succeeded", Good, func(f *stats.Figures) *float64 { return f.CompensationSuccessRate }}},
		headline: func(f *stats.Figures) (string, string) {
			return percent(*f.CompensationSuccessRate), number(f.Compensated) + " of " + number(f.CompensationAttempts)
		},
	}
}

func perSecond(label string, tone Tone, kinds ...message.Kind) measure {
	return measure{label, tone, func(f *stats.Figures) *float64 {
		var rate float64
		for _, kind := range kinds {
			rate += f.Throughput[kind]
		}
		return &rate
	}}
}

func latencyPanel(p panel, of func(*stats.Figures) *stats.Latency) panel {
	part := func(label string, tone Tone, value func(*stats.Latency) float64) measure {
		return measure{label, tone, func(f *stats.Figures) *float64 {
			if of(f) == nil {
				return nil
			}
			return new(value(of(f)))
		}}
	}
	p.unit, p.lines = unitSeconds, []measure{
		part("mean", Quiet, func(l *stats.Latency) float64 { return l.Mean }),
		part("p50", Info, func(l *stats.Latency) float64 { return l.P50 }),
		part("p95", Other, func(l *stats.Latency) float64 { return l.P95 }),
		part("p99", Warn, func(l *stats.Latency) float64 { return l.P99 }),
	}
	p.headline = func(f *stats.Figures) (string, string) { return seconds(of(f).Mean), "mean of " + number(of(f).Count) }
	return p
}

func (p panel) hasData(total *stats.Figures) bool {
	return slices.ContainsFunc(p.lines, func(m measure) bool {
		value := m.value(total)
		return value != nil && (p.unit != unitRate && p.unit != unitCount || *value > 0)
	})
}

// unseen reports whether a step may be empty only because Tracker was not recording.
func unseen(point *stats.Point, step time.Duration, gaps []query.Gap) bool {
	from := message.InstantOf(point.At)
	return len(point.Events) == 0 && slices.ContainsFunc(gaps, func(gap query.Gap) bool { return gap.From < from.Add(step) && gap.To > from })
}

// figures is the chart as charts.js reads it.
func (p panel) figures(report *stats.Report, gaps []query.Gap, link, dipLink string) (string, error) {
	type line struct {
		Label  string     `json:"label"`
		Tone   Tone       `json:"tone"`
		Values []*float64 `json:"values"`
	}
	chart := struct {
		Unit  unit    `json:"unit"`
		Step  float64 `json:"step"`
		Link  string  `json:"link"`
		Dip   string  `json:"dip"`
		Times []int64 `json:"times"`
		Lines []line  `json:"lines"`
	}{Unit: p.unit, Step: report.Step.Seconds(), Link: link, Dip: dipLink}
	for i := range report.Points {
		chart.Times = append(chart.Times, report.Points[i].At.Unix())
	}
	for _, m := range p.lines {
		values := make([]*float64, len(report.Points))
		for i := range report.Points {
			point := &report.Points[i]
			if value := m.value(&point.Figures); value != nil && !unseen(point, report.Step, gaps) {
				values[i] = new(math.Floor(*value*1e6) / 1e6)
			}
		}
		chart.Lines = append(chart.Lines, line{m.label, m.tone, values})
	}
	text, err := json.Marshal(chart)
	return string(text), err
}
