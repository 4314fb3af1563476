package pages

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

// discoveryBudget keeps a management API that hangs from holding up the page.
const discoveryBudget = 5 * time.Second

func (p *Pages) capturePage(c echo.Context) error {
	l := p.live(c)
	return l.page(templates.SectionCapture, "Capture", templates.Capture(l.region(regionCaptures, nil), l.region(regionCandidates, nil)))
}

func (p *Pages) captures(context.Context, url.Values) (templ.Component, error) {
	return templates.Captures(p.Captures.Status()), nil
}

func (p *Pages) discover(ctx context.Context) (templates.CandidatesView, error) {
	view := templates.CandidatesView{CanDiscover: p.Captures.CanDiscover()}
	if !view.CanDiscover {
		return view, nil
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryBudget)
	defer cancel()
	var err error
	view.Candidates, err = p.Captures.Discover(ctx)
	if refusal, refused := errors.AsType[*refusal.Error](err); refused {
		view.Problem, err = refusal.Text, nil
	}
	return view, err
}

func (p *Pages) candidates(ctx context.Context, _ url.Values) (templ.Component, error) {
	view, err := p.discover(ctx)
	view.Candidates = slices.DeleteFunc(view.Candidates, func(c capture.Candidate) bool { return c.State != "" })
	view.Candidates = view.Candidates[:min(len(view.Candidates), maxOffered)]
	return templates.Candidates(view), err
}

func (p *Pages) targetOf(values url.Values) (capture.Target, error) {
	target := capture.Target{VHost: values.Get("vhost"), Queue: values.Get("queue")}
	if target.VHost == "" {
		target.VHost = p.Publisher.VHost()
	}
	if target.Queue == "" {
		return target, request.Invalid("name the queue to capture")
	}
	return target, nil
}

func (p *Pages) askToCapture(c echo.Context) error {
	target, err := p.targetOf(c.QueryParams())
	if err != nil {
		return err
	}
	found, err := p.discover(c.Request().Context())
	if err != nil {
		return err
	}
	// A typed name loses its stray spaces, unless a queue really has them.
	view := templates.StartCaptureView{CanDiscover: found.CanDiscover}
	for _, view.Target = range []capture.Target{target, {VHost: strings.TrimSpace(target.VHost), Queue: strings.TrimSpace(target.Queue)}} {
		if i := slices.IndexFunc(found.Candidates, func(c capture.Candidate) bool { return c.Target == view.Target }); i >= 0 {
			view.Known = &found.Candidates[i]
			break
		}
	}
	for _, status := range p.Captures.Status() {
		if status.Target == view.Target {
			view.Last = status.Spec
		}
	}
	return p.live(c).page(templates.SectionCapture, "Capture "+view.Target.Queue, templates.StartCapture(view))
}

func (p *Pages) startCapture(c echo.Context) error {
	form, err := formOf(c)
	if err != nil {
		return err
	}
	spec := capture.Spec{Force: form.Has("force")}
	if spec.Target, err = p.targetOf(form); err != nil {
		return err
	}
	switch form.Get("mode") {
	case "all":
	case "copy":
		spec.Copy = true
	case "first":
		first, err := wholeNumber(form, "first")
		if err != nil {
			return err
		} else if first == 0 {
			return request.Invalid("say how many messages to take")
		}
		spec.First = int(first)
	default:
		return request.Invalid("mode must be all, first or copy")
	}
	if err := p.Captures.Start(c.Request().Context(), request.OperatorOf(c), spec, strings.TrimSpace(form.Get("reason"))); err != nil {
		return err
	}
	return p.goTo(c, "/capture")
}

func (p *Pages) stopCapture(c echo.Context) error {
	form, err := formOf(c)
	if err != nil {
		return err
	}
	target, err := p.targetOf(form)
	if err != nil {
		return err
	}
	if err := p.Captures.Stop(c.Request().Context(), request.OperatorOf(c), target, strings.TrimSpace(form.Get("reason"))); err != nil {
		return err
	}
	return say(c, "Capture is stopped. New dead letters stay in the queue.")
}
