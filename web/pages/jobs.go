package pages

import (
	"context"
	"net/url"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) jobList(c *call) error {
	return c.page(templates.SectionJobs, "Jobs", templates.Plain(c.region(regionJobs, only(c.form, "before"))))
}

func (p *Pages) jobs(ctx context.Context, params url.Values) (templ.Component, error) {
	filter, page, err := pageOf(ctx, params)
	if err != nil {
		return nil, err
	}
	jobs, next, err := read(ctx).Jobs(ctx, filter, page)
	if err != nil {
		return nil, err
	}
	view := templates.JobsView{Jobs: jobs, Next: route.CursorText(next)}
	if view.Awaiting, err = read(ctx).AwaitingJobs(ctx); err == nil {
		view.Rules, err = read(ctx).RetryRules(ctx)
	}
	return templates.Jobs(view), err
}

func (p *Pages) job(ctx context.Context, params url.Values) (templ.Component, error) {
	job, err := read(ctx).Job(ctx, params.Get("id"))
	return templates.Job(&job), err
}

func (p *Pages) steer(verb query.Verb, done string) func(*call) error {
	return func(c *call) error {
		if _, err := p.ops.Steer(c.ctx, c.by, verb, c.Param("id")); err != nil {
			return err
		}
		return c.say(done)
	}
}

func (p *Pages) undo(c *call) error {
	job, err := p.ops.Undo(c.ctx, c.by, c.Param("id"))
	if err != nil {
		return err
	}
	if !job.State.Over() {
		return c.goTo(templates.JobPath(job.ID))
	}
	return c.say("Restored " + templates.Count(job.Started, "message") + ".")
}
