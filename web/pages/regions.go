package pages

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

// region is a part of a page that stays up to date. The same function draws it for the page and for the socket.
// It reads only what is folded, so that watching never makes work for the ledger's writer.
type region struct {
	// every is the least time between two of its renders, beyond the hub's own.
	every time.Duration
	build func(ctx context.Context, _ url.Values) (templ.Component, error)
}

// The regions, by the ids of their elements.
const (
	regionNav        = "nav"
	regionNeeds      = "needs"
	regionStates     = "states"
	regionCharts     = "charts"
	regionNotices    = "notices"
	regionClients    = "clients"
	regionRows       = "rows"
	regionGroups     = "groups"
	regionGroupNews  = "group-news"
	regionLegs       = "legs"
	regionTimeline   = "timeline"
	regionJobs       = "jobs"
	regionJob        = "job"
	regionActions    = "actions"
	regionCaptures   = "captures"
	regionCandidates = "candidates"
)

func (p *Pages) regions() map[string]region {
	return map[string]region{
		regionNav:          {build: p.nav},
		regionNeeds:        {build: p.needs},
		regionStates:       {build: p.states},
		regionCharts:       {build: p.charts, every: time.Second},
		regionNotices:      {build: p.notices, every: time.Second},
		regionClients:      {build: p.clients, every: time.Second},
		regionNodes:        {build: p.nodes, every: time.Second},
		regionRows:         {build: p.rows},
		regionGroups:       {build: p.groups},
		regionGroupNews:    {build: p.groupNews, every: time.Second},
		regionLegs:         {build: p.legs},
		regionTimeline:     {build: p.timeline},
		regionJobs:         {build: p.jobs},
		regionJob:          {build: p.job},
		regionActions:      {build: p.actions},
		regionCaptures:     {build: p.captures},
		regionCandidates:   {build: p.candidates, every: 5 * time.Second},
		regionStuck:        {build: p.stuck, every: 2 * time.Second},
		regionCheckup:      {build: p.checkup, every: 2 * time.Second},
		regionRules:        {build: p.rules, every: time.Second},
		regionQueues:       {build: p.queues, every: time.Second},
		regionWorstQueues:  {build: p.worstQueues, every: time.Second},
		regionQueueSummary: {build: p.queueSummary, every: time.Second},
		regionQueueStuck:   {build: p.queueStuck, every: 2 * time.Second},
		regionQueueDetails: {build: p.queueDetails, every: 3 * time.Second},
		regionAlerts:       {build: p.alerts, every: time.Second},
		regionEnvironments: {build: p.environments, every: time.Second},
		regionFlow:         {build: p.flow, every: time.Second},
	}
}

// asLive is a request's context with the reader that regions use.
func asLive(ctx context.Context) context.Context {
	return route.WithCaller(ctx, route.Caller(ctx), read(ctx).Live())
}

// region builds a region for a page. After an error, which page reports, it has no content.
func (c *call) region(name string, params url.Values) templates.Region {
	built := templates.Region{Name: name, Query: params}
	if c.err == nil {
		if content, err := c.pages.regions()[name].build(asLive(c.ctx), params); c.ok(err) {
			built.Content = content
		}
	}
	return built
}

// viewSource renders a view, which is a region's name and its query: "rows?state=dead".
func (p *Pages) viewSource(viewer templates.Viewer, reader *query.Reader, view string) (source, error) {
	name, rawQuery, _ := strings.Cut(view, "?")
	r, known := p.regions()[name]
	params, err := url.ParseQuery(rawQuery)
	if !known || err != nil {
		return source{}, fmt.Errorf("%.60q is not a view", view)
	}
	return source{key: reader.Sight() + " " + view, every: r.every, frame: func(ctx context.Context) frame {
		// The caller has no name, since everyone with their roles and view shares the render.
		ctx = templates.For(route.WithCaller(ctx, viewer.Who(), reader), viewer)
		var html strings.Builder
		content, err := r.build(ctx, params)
		if err == nil {
			err = content.Render(ctx, &html)
		}
		if err != nil {
			html.Reset()
			_ = templates.RegionFailure(p.explain(ctx, err)).Render(ctx, &html) // It fails only once nobody is watching.
		}
		return regionFrame(name, html.String())
	}}, nil
}

// statesSource is what a program gets that connects and asks for no view.
func (p *Pages) statesSource(reader *query.Reader) source {
	return source{key: reader.Sight() + " counts", frame: func(ctx context.Context) frame {
		states, err := reader.States(ctx, query.Filter{})
		if err != nil {
			p.explain(ctx, err)
		}
		return frame{states: states}
	}}
}

// explain puts an error into words for the reader, and logs one whose cause is kept from them.
func (p *Pages) explain(ctx context.Context, err error) string {
	failure := route.Explain(err)
	if failure.Kind == 0 && ctx.Err() == nil {
		p.log.Error("a live view could not be read", "error", err)
	}
	return failure.Text
}
