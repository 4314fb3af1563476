package pages

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) capturePage(c *call) error {
	return c.page(templates.SectionCapture, "Capture", templates.Capture(c.region(regionCaptures, nil), c.region(regionCandidates, nil)))
}

func (p *Pages) captures(ctx context.Context, _ url.Values) (templ.Component, error) {
	return templates.Captures(read(ctx).CaptureDepths(ctx)), nil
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

func (c *call) target() (capture.Target, error) {
	return c.read.Target(c.form.Get("vhost"), c.form.Get("queue"))
}

func (p *Pages) askToCapture(c *call) error {
	target, err := c.target()
	if err != nil {
		return err
	}
	found, err := p.discover(c.ctx)
	if err != nil {
		return err
	}
	// A typed name loses the spaces around it, unless a queue really has them.
	view := templates.StartCaptureView{CanDiscover: found.CanDiscover}
	for _, view.Target = range []capture.Target{target, {VHost: strings.TrimSpace(target.VHost), Queue: strings.TrimSpace(target.Queue)}} {
		if i := slices.IndexFunc(found.Candidates, func(c capture.Candidate) bool { return c.Target == view.Target }); i >= 0 {
			view.Known = &found.Candidates[i]
			break
		}
	}
	for _, status := range c.read.Captures() {
		if status.Target == view.Target {
			view.Last = status.Spec
		}
	}
	return c.page(templates.SectionCapture, "Capture "+view.Target.Queue, templates.StartCapture(view))
}

func (p *Pages) startCapture(c *call) error {
	target, err := c.target()
	if err != nil {
		return err
	}
	first, err := wholeNumber(c.form, "first")
	mode := c.form.Get("mode")
	switch {
	case err != nil:
		return err
	case mode != "all" && mode != "first" && mode != "copy":
		return refusal.BadField("mode", "mode must be all, first or copy")
	case mode == "first" && first == 0:
		return refusal.BadField("first", "say how many messages to take")
	case mode != "first" && strings.TrimSpace(c.form.Get("first")) != "":
		return refusal.BadField("first", `choose "Only the first", or leave its number empty`)
	}
	spec := capture.Spec{Target: target, First: int(first), Copy: mode == "copy", Force: c.form.Has("force")}
	if err := p.ops.StartCapture(c.ctx, c.by, spec, c.form.Get("reason")); err != nil {
		return err
	}
	return c.goTo("/capture")
}

func (p *Pages) stopCapture(c *call) error {
	target, err := c.target()
	if err != nil {
		return err
	}
	if err := p.ops.StopCapture(c.ctx, c.by, target, c.form.Get("reason")); err != nil {
		return err
	}
	return c.say("Capture is stopped. New dead letters stay in the queue.")
}
