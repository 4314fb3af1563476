package api

import (
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stats"
)

type figures struct {
	Name string `json:"name"`
	// States is how things stand now, whatever the range.
	States map[message.State]int `json:"states"`
	Since  time.Time             `json:"since"`
	Until  time.Time             `json:"until"`
	// Partial says why the figures may be too low.
	Partial string `json:"partial,omitzero"`
	stats.Figures
	Step   float64       `json:"step_seconds,omitzero"`
	Series []stats.Point `json:"series,omitzero"`
}

func (a *API) getStats(c call) error {
	params, filter, err := readConditions(c, "since", "until", "vhost", "exchange", "queue", "series")
	if err != nil {
		return err
	}
	series, err := readSwitch(params, "series", false)
	if err != nil {
		return err
	}
	report, err := c.read.Figures(c.ctx, filter)
	if err != nil {
		return err
	}
	counts, err := c.read.States(c.ctx, filter)
	if err != nil {
		return err
	}
	shown := figures{Name: a.name, States: map[message.State]int{}, Since: report.Since, Until: report.Until, Partial: string(report.Partial), Figures: report.Figures}
	for _, state := range message.States() {
		shown.States[state] = counts[state]
	}
	if series {
		shown.Step, shown.Series = report.Step.Seconds(), report.Points
	}
	return answer(c, shown)
}
