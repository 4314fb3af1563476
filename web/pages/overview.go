package pages

import (
	"cmp"
	"context"
	"net/url"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/timetext"
	"github.com/tracker/tracker/web/templates"
)

const (
	defaultRange = "5m"
	shownNotices = 8
)

func (p *Pages) overview(c *call) error {
	routes, err := c.read.Routes(c.ctx)
	if err != nil {
		return err
	}
	params := only(c.form, "range", "vhost", "exchange", "queue")
	span := cmp.Or(params.Get("range"), defaultRange)
	if params.Get("range") == "" {
		if alone, err := c.read.CaptureAlone(c.ctx); err != nil {
			return err
		} else if alone {
			span = "24h" // Dead letters come now and then, so five minutes would mostly be empty.
		}
	}
	return c.page(templates.SectionOverview, "Overview", templates.Overview(templates.OverviewView{
		Query: params, Routes: routes,
		Ranges: ranges(), Range: span,
		Needs: c.region(regionNeeds, nil), Queues: c.region(regionWorstQueues, nil), States: c.region(regionStates, nil),
		Charts: c.region(regionCharts, templates.With(params, "range", span)), Clients: c.region(regionClients, nil), Nodes: c.nodesRegion(), Notices: c.region(regionNotices, nil),
	}))
}

func ranges() []string { return []string{defaultRange, "1h", "6h", "24h", "7d", "30d"} }

// only returns the named parameters that are not empty.
func only(params url.Values, names ...string) url.Values {
	kept := url.Values{}
	for _, name := range names {
		if params.Get(name) != "" {
			kept[name] = params[name]
		}
	}
	return kept
}

func (p *Pages) states(ctx context.Context, _ url.Values) (templ.Component, error) {
	counts, err := read(ctx).States(ctx, query.Filter{})
	if err != nil {
		return nil, err
	}
	alone, err := read(ctx).CaptureAlone(ctx)
	return templates.States(counts, alone), err
}

func (p *Pages) charts(ctx context.Context, params url.Values) (templ.Component, error) {
	span, err := timetext.ParseDuration(cmp.Or(params.Get("range"), defaultRange))
	if err != nil {
		return nil, refusal.BadField("range", "range: %s", err)
	}
	filter, err := read(ctx).Filter(only(params, "vhost", "exchange", "queue"))
	if err != nil {
		return nil, err
	}
	report, gaps, err := read(ctx).Chart(ctx, filter, span)
	if err != nil {
		return nil, err
	}
	view := templates.ChartsView{Report: &report, Gaps: gaps, Route: filter.Conditions}
	if view.OfQueue = params.Has("panels"); view.OfQueue {
		return templates.Charts(view), nil
	}
	if view.CaptureAlone, err = read(ctx).CaptureAlone(ctx); err != nil || !view.CaptureAlone {
		return templates.Charts(view), err
	}
	item, leg, err := read(ctx).OldestDead(ctx, filter)
	if item != nil {
		view.Oldest = &templates.LegView{Item: item, Leg: leg}
	}
	return templates.Charts(view), err
}

func (p *Pages) notices(ctx context.Context, _ url.Values) (templ.Component, error) {
	notices, err := read(ctx).Notices(ctx, shownNotices)
	return templates.Notices(notices), err
}
