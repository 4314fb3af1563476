package pages

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

const (
	regionStuck   = "stuck"
	regionCheckup = "checkup"
	regionAlerts  = "alerts"

	// With more groups than a screen holds, each shows its oldest few, until one queue is chosen.
	legsOfEach         = 5
	shownStuckGroups   = 50
	shownRoutes        = 100
	shownNotifications = 30
)

func (p *Pages) stuckPage(c *call) error {
	params := only(c.form, append(query.ThresholdNames(), "queue")...)
	return c.page(templates.SectionStuck, "Stuck", templates.StuckPage(params, c.read.StuckThresholds(), c.region(regionStuck, params)))
}

func (p *Pages) stuck(ctx context.Context, params url.Values) (templ.Component, error) {
	thresholds, err := query.ParseThresholds(params)
	if err != nil {
		return nil, err
	}
	report, err := read(ctx).Stuck(ctx, thresholds)
	if err != nil {
		return nil, err
	}
	view, chosen := templates.StuckView{Report: report, Query: params}, params.Get("queue")
	for _, group := range report.Groups {
		if chosen != "" && group.Name != chosen {
			continue
		}
		if len(view.Groups) == shownStuckGroups {
			view.More++
			continue
		}
		if chosen == "" {
			group.Legs = group.Legs[:min(len(group.Legs), legsOfEach)]
		}
		plans, err := p.ops.PlanCopies(ctx, route.Caller(ctx), &group)
		if err != nil {
			return nil, err
		}
		view.Groups = append(view.Groups, templates.StuckGroup{Group: group, Plans: plans})
	}
	return templates.Stuck(view), nil
}

func (p *Pages) sendCopy(c *call) error {
	item, err := c.read.Message(c.ctx, c.Param("id"))
	if err != nil {
		return err
	}
	asOf, err := wholeNumber(c.form, "as_of")
	if err != nil {
		return err
	}
	_, err = p.ops.SendCopy(c.ctx, c.by, stuck.Copy{ID: item.ID, Queue: c.form.Get("queue"), AsOf: message.Version(asOf), Reason: c.form.Get("reason")})
	if err != nil {
		return err
	}
	return c.say("Sending another copy of " + templates.Name(item) + ".")
}

func (p *Pages) checkupPage(c *call) error {
	return c.page(templates.SectionCheckup, "Check-up", templates.CheckupPage(c.region(regionCheckup, only(c.form, "grade"))))
}

func (p *Pages) checkup(ctx context.Context, params url.Values) (templ.Component, error) {
	view := templates.CheckupView{Report: read(ctx).Checkup(), Grade: checkup.Grade(params.Get("grade")), Grades: map[checkup.Grade]int{}}
	if view.Grade != "" && !slices.Contains(checkup.Grades(), view.Grade) {
		return nil, refusal.BadField("grade", "grade: %.60q is not one of A, B, C, D and ?", view.Grade)
	}
	for _, graded := range view.Report.Routes {
		if view.Grades[graded.Grade]++; view.Grade != "" && view.Grade != graded.Grade {
			continue
		} else if len(view.Routes) < shownRoutes {
			view.Routes = append(view.Routes, graded)
		} else {
			view.More++
		}
	}
	return templates.Checkup(view), nil
}

func (p *Pages) alertsPage(c *call) error {
	return c.page(templates.SectionAlerts, "Alerts", templates.AlertsPage(c.read.WebhookFormat(), c.region(regionAlerts, nil)))
}

func (p *Pages) alerts(ctx context.Context, _ url.Values) (templ.Component, error) {
	history := read(ctx).Notifications()
	return templates.Alerts(read(ctx).Alerts(), history[:min(len(history), shownNotifications)]), nil
}

func (p *Pages) testWebhook(c *call) error {
	if err := p.ops.TestWebhook(c.ctx, c.by); err != nil {
		return err
	}
	return c.say("The webhook took the test notification.")
}

// countFindings gives the navigation its badges. It waits for nothing.
func (p *Pages) countFindings(ctx context.Context, view *templates.NavView) {
	if report := read(ctx).LatestStuck(); report != nil {
		view.Stuck = report.Total(stuck.Kinds()...)
	}
	view.Firing = read(ctx).Firing()
}

func (p *Pages) stuckNeeds(ctx context.Context) ([]templates.Need, error) {
	report := read(ctx).LatestStuck()
	if report == nil {
		return nil, nil
	}
	groups := slices.SortedStableFunc(slices.Values(report.Groups), func(a, b stuck.Group) int { return cmp.Compare(b.Count, a.Count) })
	var needs []templates.Need
	for i := range groups[:min(len(groups), mostOfAKind)] {
		needs = append(needs, templates.StuckNeed(&groups[i]))
	}
	if rest := len(groups) - mostOfAKind; rest > 0 {
		needs = append(needs, templates.Need{Tone: templates.Warn, Title: templates.Count(rest, "more group") + " of stuck messages", Path: "/stuck"})
	}
	if n := report.InDoubt(); n > 0 {
		needs = append(needs, templates.Need{Tone: templates.Warn, Title: "Tracker cannot tell what is stuck in " + templates.Count(n, "queue"), Path: "/stuck"})
	}
	return needs, nil
}

// alertNeeds is one line, since most alerts repeat what the lines around it say.
func (p *Pages) alertNeeds(ctx context.Context) ([]templates.Need, error) {
	var needs []templates.Need
	if firing := read(ctx).Firing(); len(firing) > 0 {
		needs = append(needs, templates.AlertsNeed(firing))
	}
	for _, n := range slices.Backward(read(ctx).Notifications()) {
		if n.Delivery == alert.Waiting && n.Failure != "" {
			return append(needs, templates.Need{
				Tone: templates.Warn, Title: "Notifications are not getting through", Detail: n.Failure, Path: "/alerts", When: "began", At: n.At,
			}), nil
		}
	}
	return needs, nil
}
