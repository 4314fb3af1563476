package pages

import (
	"context"
	"net/url"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) jobList(c echo.Context) error {
	l := p.live(c)
	return l.page(templates.SectionJobs, "Jobs", templates.Plain(l.region(regionJobs, only(c.QueryParams(), "before"))))
}

func (p *Pages) jobs(ctx context.Context, params url.Values) (templ.Component, error) {
	filter, page, err := pageOf(ctx, params)
	if err != nil {
		return nil, err
	}
	jobs, next, err := read(ctx).Jobs(ctx, filter, page)
	return templates.Jobs(jobs, cursorText(next)), err
}

func (p *Pages) jobPage(c echo.Context) error {
	l := p.live(c)
	return l.page(templates.SectionJobs, "Job "+c.Param("id"), templates.Plain(l.region(regionJob, url.Values{"id": {c.Param("id")}})))
}

func (p *Pages) job(ctx context.Context, params url.Values) (templ.Component, error) {
	job, err := read(ctx).Job(ctx, params.Get("id"))
	return templates.Job(&job), err
}

func (p *Pages) steer(verb query.Verb, done string) echo.HandlerFunc {
	return func(c echo.Context) error {
		if _, err := p.ops.Steer(c.Request().Context(), caller(c), verb, c.Param("id")); err != nil {
			return err
		}
		return say(c, done)
	}
}

func (p *Pages) undo(c echo.Context) error {
	job, err := p.ops.Undo(c.Request().Context(), caller(c), c.Param("id"))
	if err != nil {
		return err
	}
	if !job.State.Over() {
		return p.goTo(c, templates.JobPath(job.ID))
	}
	return say(c, "Restored "+templates.Count(job.Started, "message")+".")
}
