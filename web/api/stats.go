package api

import (
	"cmp"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stats"
	"github.com/tracker/tracker/web/request"
)

const usualRange = time.Hour

type figures struct {
	Name string `json:"name"`
	// States is how things stand now, whatever the range.
	States map[message.State]int `json:"states"`
	Since  time.Time             `json:"since"`
	Until  time.Time             `json:"until"`
	stats.Figures
	Step   float64       `json:"step_seconds,omitzero"`
	Series []stats.Point `json:"series,omitzero"`
}

func (a *API) getStats(c echo.Context) error {
	query, err := readQuery(c, "since", "until", "vhost", "exchange", "queue", "series")
	if err != nil {
		return err
	}
	filter, err := request.ParseFilter(query, time.Now())
	if err != nil {
		return err
	}
	series, err := readSwitch(query, "series", false)
	if err != nil {
		return err
	}
	ctx := c.Request().Context()
	a.catchUp(ctx)
	since := cmp.Or(filter.Since, cmp.Or(filter.Until, message.InstantOf(time.Now())).Add(-usualRange))
	report, err := stats.Read(ctx, a.Ledger, since, filter.Until, ledger.Route{VHost: filter.VHost, Exchange: filter.Exchange, Queue: filter.Queue})
	if err != nil {
		return err
	}
	facets, err := a.Ledger.Facets(ctx)
	if err != nil {
		return err
	}
	shown := figures{Name: a.Name, States: map[message.State]int{}, Since: report.Since, Until: report.Until, Figures: report.Figures}
	for _, state := range message.States() {
		shown.States[state] = 0
	}
	for i := range facets {
		// As in a list, a message counts by its worst leg unless a queue is named.
		if facet := &facets[i]; hasFacet(&filter, facet) && (facet.Lead || filter.Queue != "") {
			shown.States[facet.State] += facet.Count
		}
	}
	if series {
		shown.Step, shown.Series = report.Step.Seconds(), report.Points
	}
	return answer(c, shown)
}

// hasFacet reports whether a facet fits a filter's route and cause.
func hasFacet(f *ledger.Filter, facet *ledger.Facet) bool {
	fits := func(want, have string) bool { return want == "" || want == have }
	return fits(f.VHost, facet.VHost) && fits(f.Exchange, facet.Exchange) && fits(f.Cause, facet.Cause) &&
		fits(f.Queue, cmp.Or(facet.Queue, ledger.NoQueue))
}
