package pages

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

const (
	regionQueues       = "queues"
	regionWorstQueues  = "worst"
	regionQueueSummary = "summary"
	regionQueueStuck   = "queue-stuck"
	regionQueueDetails = "details"

	shownQueues      = 100
	shownWorstQueues = 5
)

func (p *Pages) queuesPage(c *call) error {
	params := only(c.form, query.QueueListingNames()...)
	return c.page(templates.SectionQueues, "Queues", templates.QueuesPage(params, c.region(regionQueues, params)))
}

func (p *Pages) queues(ctx context.Context, params url.Values) (templ.Component, error) {
	listing, err := query.ParseQueueListing(params)
	if err != nil {
		return nil, err
	}
	found := read(ctx).Queues(ctx, listing)
	return templates.Queues(templates.QueuesView{Queues: found, Listing: listing, Query: params, Rows: found.Queues[:min(len(found.Queues), shownQueues)]}), nil
}

func (p *Pages) worstQueues(ctx context.Context, _ url.Values) (templ.Component, error) {
	found := read(ctx).Queues(ctx, query.QueueListing{})
	return templates.WorstQueues(found.Queues[:min(len(found.Queues), shownWorstQueues)], found), nil
}

func (p *Pages) queuePage(c *call) error {
	target, err := c.target()
	if err != nil {
		return err
	}
	place, span := topology.Place{VHost: target.VHost, Name: target.Queue}, cmp.Or(c.form.Get("range"), "1h")
	self := url.Values{"vhost": {place.VHost}, "queue": {place.Name}}
	return c.page(templates.SectionQueues, place.Name, templates.QueuePage(templates.QueuePageView{
		Place: place, Ranges: ranges(), Range: span,
		Summary: c.region(regionQueueSummary, self), Stuck: c.region(regionQueueStuck, self), Details: c.region(regionQueueDetails, self),
		Charts: c.region(regionCharts, templates.With(templates.QueueFilter(place), "range", span, "panels", "queue")),
	}))
}

func (p *Pages) queueSummary(ctx context.Context, params url.Values) (templ.Component, error) {
	r := read(ctx)
	q, err := r.Queue(ctx, params.Get("vhost"), params.Get("queue"))
	if err != nil {
		return nil, err
	}
	filter, err := r.Filter(templates.QueueFilter(q.Place))
	if err != nil {
		return nil, err
	}
	view := templates.QueueSummaryView{
		Record:  q,
		Firing:  slices.DeleteFunc(r.Firing(), func(i alert.Instance) bool { return i.Place != q.Destination }),
		Capture: slices.DeleteFunc(r.CaptureDepths(ctx), func(c query.Capture) bool { return c.Pattern || c.VHost != q.VHost || c.Queue != q.Name }),
	}
	view.Groups, err = groupsView(ctx, filter)
	return templates.QueueSummary(view), err
}

// queueStuck shows the latest check, so that looking at a queue asks the broker nothing about it.
func (p *Pages) queueStuck(ctx context.Context, params url.Values) (templ.Component, error) {
	report := read(ctx).Health(ctx).Stuck
	if report == nil {
		return templ.NopComponent, nil
	}
	view, err := p.stuckView(ctx, report, params)
	return templates.StuckGroups(view), err
}

func (p *Pages) queueDetails(ctx context.Context, params url.Values) (templ.Component, error) {
	r := read(ctx)
	q, err := r.Queue(ctx, params.Get("vhost"), params.Get("queue"))
	if err != nil {
		return nil, err
	}
	view, routes := templates.QueueDetailsView{Record: q, Consumers: r.Consumers(ctx, q)}, r.Checkup().Routes
	if i := slices.IndexFunc(routes, func(route checkup.Route) bool { return route.IsQueue && route.Place == q.Place }); i >= 0 {
		view.Route = &routes[i]
	}
	return templates.QueueDetails(view), nil
}
