package pages

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

const shownGroups = 50

func (p *Pages) dead(c echo.Context) error {
	ctx := c.Request().Context()
	params := templates.With(query.Conditions(c.QueryParams()), "state", message.StateDead.String())
	filter, err := read(ctx).Filter(params)
	if err != nil {
		return err
	}
	l := p.live(c)
	view := templates.DeadView{Filter: params, By: strings.TrimSpace(c.QueryParam("by"))}
	if view.By == "" && len(params) > 1 {
		// Groups come from counters, which know nothing of other conditions.
		view.By = "cause"
	}
	if view.Fields, err = read(ctx).Fields(ctx, filter); err != nil {
		return err
	}
	if view.By == "" {
		view.Body = templates.Live(l.region(regionGroups, nil))
	} else {
		values, err := read(ctx).Regroup(ctx, filter, view.By)
		if err != nil {
			return err
		}
		view.Body = templates.Values(values)
	}
	return l.page(templates.SectionDead, "Dead", templates.Dead(view))
}

func (p *Pages) groups(ctx context.Context, _ url.Values) (templ.Component, error) {
	all, err := read(ctx).Groups(ctx, query.Filter{})
	if err != nil {
		return nil, err
	}
	view := templates.GroupsView{Groups: all[:min(len(all), shownGroups)], Smaller: max(len(all)-shownGroups, 0), TrendSpan: "hour"}
	view.ManyVHosts = slices.ContainsFunc(view.Groups, func(g *query.Group) bool { return g.VHost != all[0].VHost })
	span, err := read(ctx).AddTrends(ctx, view.Groups)
	if span > time.Hour {
		view.TrendSpan = "day"
	}
	return templates.Groups(view), cmp.Or(err, read(ctx).AddHistory(ctx, view.Groups))
}

func (p *Pages) saveNote(c echo.Context) error {
	form, err := formOf(c)
	if err != nil {
		return err
	}
	ctx := c.Request().Context()
	filter, err := read(ctx).Filter(form)
	if err != nil {
		return err
	}
	if err := p.ops.SetNote(ctx, caller(c), filter, form.Get("note"), form.Get("replaces")); err != nil {
		return err
	}
	if strings.TrimSpace(form.Get("note")) == "" {
		return say(c, "The note is removed.")
	}
	return say(c, "The note is saved. It shows with this group on the dead page.")
}
