package pages

import (
	"context"
	"net/url"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

const regionFlow = "flow"

func (p *Pages) flowPage(c *call) error {
	params := only(c.form, "key", "id")
	title, diagram := "Flow", templates.Region{Name: regionFlow, Query: params}
	if flow, err := c.read.Flow(c.ctx, params.Get("key"), params.Get("id")); c.ok(err) {
		title = templates.FlowTitle(flow)
		diagram.Content, c.err = p.diagram(c.ctx, flow, params)
	}
	return c.page(templates.SectionMessages, title, templates.FlowPage(diagram))
}

func (p *Pages) flow(ctx context.Context, params url.Values) (templ.Component, error) {
	flow, err := read(ctx).Flow(ctx, params.Get("key"), params.Get("id"))
	if err != nil {
		return nil, err
	}
	return p.diagram(ctx, flow, params)
}

func (p *Pages) diagram(ctx context.Context, flow *query.Flow, params url.Values) (templ.Component, error) {
	view := templates.NewFlowView(flow, params)
	for i := range view.Steps {
		if s := &view.Steps[i]; s.Leg != nil && (s.Failed() || s.State == message.StateKilled) {
			now, err := p.legView(ctx, s.Item, s.Leg)
			if s.Now = &now; err != nil {
				return nil, err
			}
		}
	}
	return templates.Flow(view), nil
}
