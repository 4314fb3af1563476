package pages

import (
	"context"
	"net/http"
	"net/url"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

// legView adds the plan that must be shown beside a Replay button.
func (p *Pages) legView(ctx context.Context, item *ledger.Item, leg *message.Leg) (templates.LegView, error) {
	view := templates.LegView{Item: item, Leg: leg}
	if !leg.Failed() || !templates.ViewerOf(ctx).Role.Allows(actor.Operator) {
		return view, nil
	}
	plan, err := p.Replays.Plan(ctx, item, leg)
	for i := range plan.Changes {
		p.maskChange(&plan.Changes[i])
	}
	view.Plan = &plan
	return view, err
}

// oneLeg selects the leg that a form names, as it stood when the form was drawn.
// Whoever clicks second is then told what the first did, and nothing is done twice.
func oneLeg(item *ledger.Item, form url.Values) (replay.Request, error) {
	asOf, err := wholeNumber(form, "as_of")
	if err == nil && (asOf == 0 || form.Get("queue") == "") {
		err = request.Invalid("the form must name the queue, and give as_of")
	}
	return replay.Request{
		Filter:    ledger.Filter{IDs: []message.ID{item.ID}, Queue: form.Get("queue")},
		Selection: describe(url.Values{"id": {item.ID.String()}, "queue": {form.Get("queue")}}),
		AsOf:      message.Instant(asOf), Reason: form.Get("reason"),
	}, err
}

func (p *Pages) start(c echo.Context, verb ledger.Verb, r replay.Request) (ledger.Job, error) {
	ctx, who := c.Request().Context(), request.OperatorOf(c)
	switch verb {
	case ledger.VerbKill:
		return p.Replays.Kill(ctx, who, r)
	case ledger.VerbRestore:
		return p.Replays.Restore(ctx, who, r)
	default:
		return p.Replays.Replay(ctx, who, r)
	}
}

// click acts on one leg with no dialog.
func (p *Pages) click(verb ledger.Verb) echo.HandlerFunc {
	return func(c echo.Context) error {
		form, err := formOf(c)
		if err != nil {
			return err
		}
		item, err := p.item(c.Request().Context(), c.Param("id"))
		if err != nil {
			return err
		}
		r, err := oneLeg(item, form)
		if err != nil {
			return err
		}
		job, err := p.start(c, verb, r)
		if err != nil {
			return err
		}
		switch name := templates.Name(item); verb {
		case ledger.VerbKill:
			return c.JSON(http.StatusOK, answer{Text: "Killed " + name + ".", Undo: p.Prefix.Path(templates.JobPath(job.ID) + "/undo")})
		case ledger.VerbRestore:
			return say(c, "Restored "+name+".")
		default:
			return say(c, "Replaying "+name+".")
		}
	}
}
