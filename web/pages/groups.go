package pages

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/templates"
)

const shownGroups = 50

func (p *Pages) dead(c *call) error {
	params := templates.With(query.Conditions(c.form), "state", message.StateDead.String())
	view := templates.DeadView{Filter: params, By: strings.TrimSpace(c.form.Get("by"))}
	if view.By == "" && len(params) > 1 {
		// Groups come from counters, which know nothing of other conditions.
		view.By = "cause"
	}
	filter, err := c.read.Filter(params)
	if c.ok(err) && c.ok(c.read.CheckRegroup(view.By)) && !c.checking() {
		view.Fields, err = c.read.Fields(c.ctx, filter)
		if c.ok(err) && view.By == "" {
			view.Body = templates.Live(c.region(regionGroups, nil))
		} else if c.err == nil {
			values, err := c.read.Regroup(c.ctx, filter, view.By)
			view.Body, c.err = templates.Values(values), err
		}
	}
	return c.page(templates.SectionDead, "Dead", templates.Dead(view))
}

func (p *Pages) groups(ctx context.Context, _ url.Values) (templ.Component, error) {
	view, err := groupsView(ctx, query.Filter{})
	if len(view.Groups) == 0 {
		view.Watching = read(ctx).Health(ctx).SeesDeaths()
	}
	return templates.Groups(view), err
}

func groupsView(ctx context.Context, filter query.Filter) (templates.GroupsView, error) {
	all, err := read(ctx).Groups(ctx, filter)
	if err != nil {
		return templates.GroupsView{}, err
	}
	view := templates.GroupsView{Groups: all[:min(len(all), shownGroups)], Smaller: max(len(all)-shownGroups, 0), TrendSpan: "hour"}
	view.ManyVHosts = manyVHosts(all)
	read(ctx).AddRetries(ctx, view.Groups)
	span, err := read(ctx).AddTrends(ctx, view.Groups)
	if span > time.Hour {
		view.TrendSpan = "day"
	}
	return view, cmp.Or(err, read(ctx).AddHistory(ctx, view.Groups), read(ctx).AddAdvice(ctx, view.Groups))
}

// groupNews is what is about to happen to the dead group that params name.
func (p *Pages) groupNews(ctx context.Context, params url.Values) (templ.Component, error) {
	filter, err := read(ctx).Filter(params)
	if err != nil {
		return nil, err
	}
	group, err := read(ctx).Group(ctx, filter)
	if group == nil || err != nil {
		return templ.NopComponent, err
	}
	rules, err := read(ctx).RetryRules(ctx)
	return templates.GroupNews(group, rules), err
}

func manyVHosts(groups []*query.Group) bool {
	return slices.ContainsFunc(groups, func(g *query.Group) bool { return g.VHost != groups[0].VHost })
}

func (p *Pages) saveNote(c *call) error {
	filter, err := c.read.Filter(c.form)
	if err != nil {
		return err
	}
	err = p.ops.SetNote(c.ctx, c.by, filter, c.form.Get("note"), c.form.Get("replaces"))
	if refused := refusal.Of(err); refused != nil && refused.Code == refusal.NoteExists {
		if group, err := c.read.Group(c.ctx, filter); err == nil && group.Note != nil {
			return c.JSON(http.StatusConflict, answer{
				Error: fmt.Sprintf("Since you looked, %s has left the note “%s”; save again to replace it, or add it to yours first", group.Note.Actor, group.Note.Text),
				Field: refused.Field, Set: map[string]string{"replaces": group.Note.Text},
			})
		}
	}
	if err != nil {
		return err
	}
	if strings.TrimSpace(c.form.Get("note")) == "" {
		return c.say("The note is removed.")
	}
	return c.say("The note is saved. It shows with this group on the dead page.")
}
