package pages

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/web/request"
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

func (p *Pages) stuckPage(c echo.Context) error {
	l, query := p.live(c), only(c.QueryParams(), append(request.ThresholdNames(), "queue")...)
	return l.page(templates.SectionStuck, "Stuck", templates.StuckPage(query, p.Stuck.Thresholds(), l.region(regionStuck, query)))
}

func (p *Pages) stuck(ctx context.Context, query url.Values) (templ.Component, error) {
	thresholds, err := request.ParseThresholds(query)
	if err != nil {
		return nil, err
	}
	report, err := p.Stuck.Look(ctx, thresholds)
	if err != nil {
		return nil, err
	}
	view, chosen := templates.StuckView{Report: report, Query: query}, query.Get("queue")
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
		shown := templates.StuckGroup{Group: group}
		for i := 0; i < len(group.Legs) && templates.ViewerOf(ctx).Role.Allows(actor.Operator); i++ {
			plan, err := p.Stuck.Plan(ctx, group.Kind, &group.Legs[i])
			if err != nil {
				return nil, err
			}
			shown.Plans = append(shown.Plans, plan)
		}
		view.Groups = append(view.Groups, shown)
	}
	return templates.Stuck(view), nil
}

func (p *Pages) sendCopy(c echo.Context) error {
	form, err := formOf(c)
	if err != nil {
		return err
	}
	ctx := c.Request().Context()
	item, err := p.item(ctx, c.Param("id"))
	if err != nil {
		return err
	}
	asOf, err := wholeNumber(form, "as_of")
	if err != nil {
		return err
	}
	_, err = p.Stuck.SendCopy(ctx, request.OperatorOf(c), stuck.Copy{ID: item.ID, Queue: form.Get("queue"), AsOf: message.Instant(asOf)})
	if err != nil {
		return err
	}
	return say(c, "Sending another copy of "+templates.Name(item)+".")
}

func (p *Pages) checkupPage(c echo.Context) error {
	l := p.live(c)
	return l.page(templates.SectionCheckup, "Check-up", templates.CheckupPage(l.region(regionCheckup, only(c.QueryParams(), "grade"))))
}

func (p *Pages) checkup(_ context.Context, query url.Values) (templ.Component, error) {
	view := templates.CheckupView{Report: p.Checkup.Report(time.Now()), Grade: checkup.Grade(query.Get("grade")), Grades: map[checkup.Grade]int{}}
	if view.Grade != "" && !slices.Contains(checkup.Grades(), view.Grade) {
		return nil, request.Invalid("grade: %.60q is not one of A, B, C, D and ?", view.Grade)
	}
	for _, route := range view.Report.Routes {
		if view.Grades[route.Grade]++; view.Grade != "" && view.Grade != route.Grade {
			continue
		} else if len(view.Routes) < shownRoutes {
			view.Routes = append(view.Routes, route)
		} else {
			view.More++
		}
	}
	return templates.Checkup(view), nil
}

func (p *Pages) alertsPage(c echo.Context) error {
	l := p.live(c)
	return l.page(templates.SectionAlerts, "Alerts", templates.AlertsPage(p.Alerts.Format(), l.region(regionAlerts, nil)))
}

func (p *Pages) alerts(context.Context, url.Values) (templ.Component, error) {
	history := p.Alerts.History()
	return templates.Alerts(p.Alerts.Alerts(), history[:min(len(history), shownNotifications)]), nil
}

func (p *Pages) testWebhook(c echo.Context) error {
	who := request.OperatorOf(c)
	if err := p.Alerts.Test(c.Request().Context(), who.Name, who.Source); err != nil {
		return err
	}
	return say(c, "The webhook took the test notification.")
}

// countFindings gives the navigation its badges. It waits for nothing.
func (p *Pages) countFindings(view *templates.NavView) {
	if report := p.Stuck.Latest(); report != nil {
		view.Stuck = report.Total(stuck.Kinds()...)
	}
	view.Firing = p.Alerts.Firing()
}

func (p *Pages) stuckNeeds(context.Context) ([]templates.Need, error) {
	report := p.Stuck.Latest()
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
func (p *Pages) alertNeeds(context.Context) ([]templates.Need, error) {
	var needs []templates.Need
	if firing := p.Alerts.Firing(); len(firing) > 0 {
		needs = append(needs, templates.AlertsNeed(firing))
	}
	for _, n := range slices.Backward(p.Alerts.History()) {
		if n.Delivery == alert.Waiting && n.Failure != "" {
			return append(needs, templates.Need{
				Tone: templates.Warn, Title: "Notifications are not getting through", Detail: n.Failure, Path: "/alerts", When: "began", At: n.At,
			}), nil
		}
	}
	return needs, nil
}
