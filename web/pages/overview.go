package pages

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stats"
	"github.com/tracker/tracker/internal/timetext"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

const (
	defaultRange = "5m"
	readNotices  = 1000
	shownNotices = 8
	// maxOffered bounds a drop-down. Other names can still be given in the address.
	maxOffered = 500
)

func (p *Pages) overview(c echo.Context) error {
	routes, err := p.routes(c.Request().Context())
	if err != nil {
		return err
	}
	l, query := p.live(c), only(c.QueryParams(), "range", "vhost", "exchange", "queue")
	span := cmp.Or(query.Get("range"), defaultRange)
	if query.Get("range") == "" {
		if alone, err := p.captureAlone(c.Request().Context()); err != nil {
			return err
		} else if alone {
			span = "24h" // Dead letters come now and then, so five minutes would mostly be empty.
		}
	}
	return l.page(templates.SectionOverview, "Overview", templates.Overview(templates.OverviewView{
		Query: query, Routes: routes,
		Ranges: []string{defaultRange, "1h", "6h", "24h", "7d", "30d"}, Range: span,
		Needs: l.region(regionNeeds, nil), States: l.region(regionStates, nil),
		Charts: l.region(regionCharts, templates.With(query, "range", span)), Clients: l.region(regionClients, nil), Notices: l.region(regionNotices, nil),
	}))
}

// captureAlone reports whether dead letters are all that Tracker sees, to judge by the newest messages.
func (p *Pages) captureAlone(ctx context.Context) (bool, error) {
	newest, err := p.Ledger.List(ctx, ledger.Filter{Folded: true}, 0, pageLength)
	if len(newest.Items) == 0 {
		return len(p.Captures.Status()) > 0, err
	}
	return !slices.ContainsFunc(newest.Items, func(item *ledger.Item) bool {
		return item.Accepted || len(item.Events) == 0 || item.Events[0].Kind != message.DeadLettered
	}), err
}

// only returns the named parameters that are not empty.
func only(query url.Values, names ...string) url.Values {
	kept := url.Values{}
	for _, name := range names {
		if value := query.Get(name); value != "" {
			kept.Set(name, value)
		}
	}
	return kept
}

func (p *Pages) routes(ctx context.Context) (templates.Routes, error) {
	facets, err := p.Ledger.Facets(ctx)
	names := func(of func(ledger.Facet) string) []string {
		var all []string
		for _, facet := range facets {
			if name := of(facet); name != "" && name != ledger.AnyServerNamed {
				all = append(all, name)
			}
		}
		slices.Sort(all)
		all = slices.Compact(all)
		return all[:min(len(all), maxOffered)]
	}
	return templates.Routes{
		Exchanges: names(func(f ledger.Facet) string { return f.Exchange }),
		Queues:    names(func(f ledger.Facet) string { return f.Queue }),
	}, err
}

func (p *Pages) states(ctx context.Context, _ url.Values) (templ.Component, error) {
	counts, err := p.Ledger.States(ctx)
	if err != nil {
		return nil, err
	}
	alone, err := p.captureAlone(ctx)
	return templates.States(counts, alone), err
}

func (p *Pages) charts(ctx context.Context, query url.Values) (templ.Component, error) {
	span, err := timetext.ParseDuration(cmp.Or(query.Get("range"), defaultRange))
	if err != nil {
		return nil, request.Invalid("range: %s", err)
	}
	route := ledger.Route{VHost: query.Get("vhost"), Exchange: query.Get("exchange"), Queue: query.Get("queue")}
	report, err := stats.Chart(ctx, p.Ledger, span, route)
	if err != nil {
		return nil, err
	}
	view := templates.ChartsView{Report: &report, Route: only(query, "vhost", "exchange", "queue"), Range: cmp.Or(query.Get("range"), defaultRange)}
	if view.Gaps, err = p.Ledger.Gaps(ctx, message.InstantOf(report.Since)); err != nil {
		return nil, err
	}
	// The ledger does not say when earlier runs were watching.
	view.Gaps = append(view.Gaps, ledger.Gap{To: p.started})
	if view.CaptureAlone, err = p.captureAlone(ctx); err != nil || !view.CaptureAlone {
		return templates.Charts(view), err
	}
	dead := ledger.Filter{State: message.StateDead, VHost: route.VHost, Exchange: route.Exchange, Queue: route.Queue, Folded: true}
	for item, err := range p.Ledger.Scan(ctx, dead, ledger.OldestFirst) {
		if err != nil {
			return nil, err
		}
		view.Oldest = &templates.LegView{Item: item, Leg: legToShow(item, &dead)}
		break
	}
	return templates.Charts(view), nil
}

func (p *Pages) notices(ctx context.Context, _ url.Values) (templ.Component, error) {
	latest, err := p.Ledger.Notices(ctx, readNotices)
	var folded []templates.Notice
	for _, notice := range latest {
		i := slices.IndexFunc(folded, func(n templates.Notice) bool {
			return n.Text == notice.Text && n.Actor == notice.Actor && n.VHost == notice.VHost
		})
		if i >= 0 {
			folded[i].Times++
		} else if len(folded) < shownNotices {
			folded = append(folded, templates.Notice{Notice: notice, Times: 1})
		}
	}
	return templates.Notices(folded), err
}
