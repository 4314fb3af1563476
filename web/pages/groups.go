package pages

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

const (
	shownGroups = 50
	trendParts  = 24
)

func (p *Pages) dead(c echo.Context) error {
	query := templates.With(request.FilterQuery(c.QueryParams()), "state", message.StateDead.String())
	filter, err := p.Filter(query)
	if err != nil {
		return err
	}
	l, ctx := p.live(c), c.Request().Context()
	view := templates.DeadView{Filter: query, By: strings.TrimSpace(c.QueryParam("by"))}
	if view.By == "" && len(query) > 1 {
		// Groups come from counters, which know nothing of other conditions.
		view.By = "cause"
	}
	if view.Fields, err = p.suggestFields(ctx, filter); err != nil {
		return err
	}
	if view.By == "" {
		view.Body = templates.Live(l.region(regionGroups, nil))
	} else {
		values, err := p.countValues(ctx, query, filter, view.By)
		if err != nil {
			return err
		}
		view.Body = templates.Values(values)
	}
	return l.page(templates.SectionDead, "Dead", templates.Dead(view))
}

// deadGroups lists the groups, largest first, with what the ledger's counters know of them.
func (p *Pages) deadGroups(ctx context.Context) ([]*templates.Group, error) {
	facets, err := p.Ledger.Facets(ctx, message.StateDead)
	groups := map[ledger.Route]*templates.Group{}
	for _, f := range facets {
		route := ledger.Route{VHost: f.VHost, Queue: f.Queue, Cause: f.Cause}
		g := groups[route]
		if g == nil {
			g = &templates.Group{Route: route, First: f.First}
			groups[route] = g
		}
		g.Count, g.First, g.Last = g.Count+f.Count, min(g.First, f.First), max(g.Last, f.Last)
		g.QueueUnknown = g.QueueUnknown || f.Capture.Has(message.QueueUnknown)
		if f.Capture.Has(message.PossibleDuplicate) {
			g.Duplicates += f.Count
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *templates.Group) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.VHost, b.VHost))
	}), err
}

func (p *Pages) groups(ctx context.Context, _ url.Values) (templ.Component, error) {
	all, err := p.deadGroups(ctx)
	if err != nil {
		return nil, err
	}
	view := templates.GroupsView{Groups: all[:min(len(all), shownGroups)], Smaller: max(len(all)-shownGroups, 0), TrendSpan: "hour"}
	span := time.Hour
	if slices.ContainsFunc(view.Groups, func(g *templates.Group) bool { return time.Since(g.First.Time()) > time.Hour }) {
		span, view.TrendSpan = 24*time.Hour, "day"
	}
	// Whole parts keep the bars from creeping between renders.
	part := span / trendParts
	end := time.Now().Truncate(part).Add(part)
	trends, err := p.Ledger.Trends(ctx, message.InstantOf(end.Add(-span)), message.InstantOf(end), trendParts)
	if err != nil {
		return nil, err
	}
	for _, g := range view.Groups {
		view.ManyVHosts, g.Trend = view.ManyVHosts || g.VHost != all[0].VHost, trends[g.Route]
		if err := p.addHistory(ctx, g); err != nil {
			return nil, err
		}
		members := ledger.Filter{State: message.StateDead, VHost: g.VHost, Queue: templates.QueueKey(g.Queue), Cause: g.Cause, Folded: true}
		sample, err := p.Ledger.List(ctx, members, 0, 1)
		if err != nil {
			return nil, err
		}
		if len(sample.Items) > 0 {
			g.Sample = sample.Items[0]
		}
	}
	return templates.Groups(view), nil
}

// addHistory adds what people have said of a group, and done to it.
func (p *Pages) addHistory(ctx context.Context, g *templates.Group) (err error) {
	if g.Note, err = p.Ledger.GroupNote(ctx, g.Route); err == nil {
		g.LastReplay, err = p.Ledger.LastReplay(ctx, g.VHost, g.Queue, g.Cause)
	}
	return err
}

// groupOf returns the group that a filter names, if it names one.
func groupOf(f ledger.Filter) (ledger.Route, bool) {
	route := ledger.Route{VHost: f.VHost, Queue: f.Queue, Cause: f.Cause}
	if route.Queue == ledger.NoQueue {
		route.Queue = ""
	}
	return route, f.State == message.StateDead && f.VHost != "" && f.Queue != "" && f.Cause != ""
}

func (p *Pages) saveNote(c echo.Context) error {
	form, err := formOf(c)
	if err != nil {
		return err
	}
	filter, err := p.Filter(form)
	if err != nil {
		return err
	}
	group, named := groupOf(filter)
	text := strings.TrimSpace(form.Get("note"))
	if !named {
		return request.Invalid("a note belongs to a group: give its state, vhost, queue and cause")
	} else if utf8.RuneCountInString(text) > ledger.MaxNote {
		return request.Invalid("the note is longer than the limit of %d characters", ledger.MaxNote)
	}
	caller := request.CallerOf(c)
	if err := p.Ledger.SetGroupNote(c.Request().Context(), group, text, caller.Name, caller.Source); err != nil {
		return err
	}
	if text == "" {
		return say(c, "The note is removed.")
	}
	return say(c, "The note is saved. It shows with this group on the dead page.")
}
