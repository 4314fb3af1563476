package pages

import (
	"context"
	"net/http"
	"net/url"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

// legView adds the plan that must be shown beside a Replay button.
func (p *Pages) legView(ctx context.Context, item *query.Item, leg *message.Leg) (templates.LegView, error) {
	plan, err := p.ops.Plan(ctx, route.Caller(ctx), item, leg)
	view := templates.LegView{Item: item, Leg: leg, Plan: plan}
	if err == nil {
		view.Retry, err = read(ctx).Outlook(ctx, item, leg)
	}
	return view, err
}

// oneLeg selects the leg that a form names, as it stood when the form was drawn.
// Whoever clicks second is then told what the first did, and nothing is done twice.
func oneLeg(ctx context.Context, verb query.Verb, item *query.Item, form url.Values) (r ops.JobRequest, err error) {
	asOf, err := wholeNumber(form, "as_of")
	if err != nil {
		return r, err
	} else if asOf == 0 || form.Get("queue") == "" {
		return r, refusal.Invalidf("the form must name the queue, and give as_of")
	}
	r.Verb, r.AsOf, r.Reason = verb, message.Version(asOf), form.Get("reason")
	r.Select, err = read(ctx).Filter(url.Values{"id": {item.ID.String()}, "queue": {query.QueueCondition(form.Get("queue"))}})
	return r, err
}

// click acts on one leg with no dialog.
func (p *Pages) click(verb query.Verb) func(*call) error {
	return func(c *call) error {
		item, err := c.read.Message(c.ctx, c.Param("id"))
		if err != nil {
			return err
		}
		r, err := oneLeg(c.ctx, verb, item, c.form)
		if err != nil {
			return err
		}
		job, err := p.ops.Start(c.ctx, c.by, r)
		if done, err := followClick(c, verb, r.Select.Conditions, &job, err); done {
			return err
		}
		switch name := templates.Name(item); verb {
		case query.VerbKill:
			return c.JSON(http.StatusOK, answer{Text: "Killed " + name + ".", Undo: p.prefix.Path(templates.JobPath(job.ID) + "/undo")})
		case query.VerbRestore:
			return c.say("Restored " + name + ".")
		default:
			if leg := r.Select.LegToShow(item); item.MaybeReplayed(leg) {
				return c.say("Replaying " + name + ". It comes from a restored backup, and may have been replayed since.")
			}
			return c.say("Replaying " + name + ".")
		}
	}
}
