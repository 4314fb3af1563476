package pages

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/templates"
)

// jobPage adds, for someone who may decide, what a job that awaits approval would do. A POST reveals its edit.
func (p *Pages) jobPage(c *call) error {
	view := templates.JobPageView{Job: c.region(regionJob, url.Values{"id": {c.Param("id")}})}
	if review, err := p.ops.Review(c.ctx, c.by, c.Param("id"), c.Request().Method == http.MethodPost); err == nil {
		view.Review = &review
	} else if refusal.Of(err) == nil || c.Request().Method == http.MethodPost {
		c.ok(err)
	}
	return c.page(templates.SectionJobs, "Job "+c.Param("id"), templates.JobPage(view))
}

func (p *Pages) approve(c *call) error {
	job, err := p.ops.Approve(c.ctx, c.by, c.Param("id"), ops.Decision{Reason: c.form.Get("reason"), Override: c.form.Has("override")})
	if err != nil {
		return err
	}
	return c.goTo(templates.JobPath(job.ID))
}

func (p *Pages) decline(c *call) error {
	job, err := p.ops.Decline(c.ctx, c.by, c.Param("id"), c.form.Get("reason"))
	if err != nil {
		return err
	}
	return c.goTo(templates.JobPath(job.ID))
}

// followClick deals with a click on a leg in a queue that has approval, and reports whether it was one. A button has
// no room for a reason, so it leads to the preview, whose conditions are given.
func followClick(c *call, verb query.Verb, preview url.Values, job *query.Job, err error) (bool, error) {
	if refused := refusal.Of(err); refused != nil && refused.Field == "reason" && strings.TrimSpace(c.form.Get("reason")) == "" {
		return true, c.goTo(templates.Path("/"+string(verb), preview))
	} else if err == nil && job.State == query.JobAwaitingApproval {
		return true, c.goTo(templates.JobPath(job.ID))
	}
	return err != nil, err
}

func (p *Pages) steerRule(verb query.Verb, done string) func(*call) error {
	return func(c *call) error {
		if _, err := p.ops.SteerRule(c.ctx, c.by, verb, c.Param("id"), c.form.Get("reason")); err != nil {
			return err
		}
		return c.say(done)
	}
}
