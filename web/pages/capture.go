package pages

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) capturePage(c echo.Context) error {
	l := p.live(c)
	return l.page(templates.SectionCapture, "Capture", templates.Capture(l.region(regionCaptures, nil), l.region(regionCandidates, nil)))
}

func (p *Pages) captures(ctx context.Context, _ url.Values) (templ.Component, error) {
	return templates.Captures(read(ctx).Captures()), nil
}

func (p *Pages) discover(ctx context.Context) (templates.CandidatesView, error) {
	view := templates.CandidatesView{CanDiscover: read(ctx).CanDiscover()}
	if !view.CanDiscover {
		return view, nil
	}
	var err error
	view.Candidates, err = read(ctx).Candidates(ctx)
	if refused := refusal.Of(err); refused != nil {
		view.Problem, err = refused.Text, nil
	}
	return view, err
}

func (p *Pages) candidates(ctx context.Context, _ url.Values) (templ.Component, error) {
	view, err := p.discover(ctx)
	view.Candidates = slices.DeleteFunc(view.Candidates, func(c capture.Candidate) bool { return c.State != "" })
	view.Candidates = view.Candidates[:min(len(view.Candidates), query.MaxOffered)]
	return templates.Candidates(view), err
}

func targetOf(c echo.Context, values url.Values) (capture.Target, error) {
	return read(c.Request().Context()).Target(values.Get("vhost"), values.Get("queue"))
}

func (p *Pages) askToCapture(c echo.Context) error {
	target, err := targetOf(c, c.QueryParams())
	if err != nil {
		return err
	}
	ctx := c.Request().Context()
	found, err := p.discover(ctx)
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
	for _, status := range read(ctx).Captures() {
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
	if spec.Target, err = targetOf(c, form); err != nil {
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
			return refusal.Invalidf("say how many messages to take")
		}
		spec.First = int(first)
	default:
		return refusal.Invalidf("mode must be all, first or copy")
	}
	if err := p.ops.StartCapture(c.Request().Context(), caller(c), spec, form.Get("reason")); err != nil {
		return err
	}
	return p.goTo(c, "/capture")
}

func (p *Pages) stopCapture(c echo.Context) error {
	form, err := formOf(c)
	if err != nil {
		return err
	}
	target, err := targetOf(c, form)
	if err != nil {
		return err
	}
	if err := p.ops.StopCapture(c.Request().Context(), caller(c), target, form.Get("reason")); err != nil {
		return err
	}
	return say(c, "Capture is stopped. New dead letters stay in the queue.")
}
