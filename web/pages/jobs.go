package pages

import (
	"context"
	"net/url"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) jobList(c echo.Context) error {
	l := p.live(c)
	return l.page(templates.SectionJobs, "Jobs", templates.Plain(l.region(regionJobs, only(c.QueryParams(), "before"))))
}

func (p *Pages) jobs(ctx context.Context, query url.Values) (templ.Component, error) {
	filter, err := p.actionFilter(query)
	if err != nil {
		return nil, err
	}
	jobs, err := p.Ledger.Jobs(ctx, filter, pageLength+1)
	return templates.Jobs(onePage(jobs, func(j ledger.Job) message.ActionID { return j.ID })), err
}

func (p *Pages) jobPage(c echo.Context) error {
	l := p.live(c)
	return l.page(templates.SectionJobs, "Job "+c.Param("id"), templates.Plain(l.region(regionJob, url.Values{"id": {c.Param("id")}})))
}

func (p *Pages) job(ctx context.Context, query url.Values) (templ.Component, error) {
	id, err := request.ParseJobID(query.Get("id"))
	if err != nil {
		return nil, err
	}
	job, err := p.Ledger.Job(ctx, id)
	return templates.Job(&job), err
}

func steer(act func(context.Context, actor.Actor, message.ActionID) error, done string) echo.HandlerFunc {
	return func(c echo.Context) error {
		id, err := request.ParseJobID(c.Param("id"))
		if err != nil {
			return err
		}
		if err := act(c.Request().Context(), request.OperatorOf(c), id); err != nil {
			return err
		}
		return say(c, done)
	}
}

func (p *Pages) undo(c echo.Context) error {
	id, err := request.ParseJobID(c.Param("id"))
	if err != nil {
		return err
	}
	job, err := p.Replays.Undo(c.Request().Context(), request.OperatorOf(c), id)
	if err != nil {
		return err
	}
	if !job.State.Over() {
		return p.goTo(c, templates.JobPath(job.ID))
	}
	return say(c, "Restored "+templates.Count(job.Started, "message")+".")
}
