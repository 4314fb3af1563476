package pages

import (
	"context"
	"net/url"
	"slices"

	"github.com/a-h/templ"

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

	// With more groups than a screen holds, each shows its oldest few, until one queue is chosen.
	legsOfEach       = 5
	shownStuckGroups = 50
	shownRoutes      = 100
)

func (p *Pages) stuckPage(c *call) error {
	params := only(c.form, append(query.ThresholdNames(), "queue", "vhost")...)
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
	view, err := p.stuckView(ctx, report, params)
	return templates.Stuck(view), err
}

func (p *Pages) stuckView(ctx context.Context, report *stuck.Report, params url.Values) (templates.StuckView, error) {
	view, chosen := templates.StuckView{Report: report, Query: params}, params.Get("queue")
	for _, group := range report.Groups {
		if chosen != "" && group.Name != chosen || params.Has("vhost") && group.VHost != params.Get("vhost") {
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
			return view, err
		}
		view.Groups = append(view.Groups, templates.StuckGroup{Group: group, Plans: plans})
	}
	return view, nil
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
	job, err := p.ops.SendCopy(c.ctx, c.by, stuck.Copy{ID: item.ID, Queue: c.form.Get("queue"), AsOf: message.Version(asOf), Reason: c.form.Get("reason")})
	preview := url.Values{"id": {item.ID.String()}, "queue": {query.QueueCondition(c.form.Get("queue"))}, "duplicates": {"on"}}
	if done, err := followClick(c, query.VerbReplay, preview, &job, err); done {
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
