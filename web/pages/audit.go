package pages

import (
	"cmp"
	"context"
	"net/url"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) audit(c *call) error {
	params := only(c.form, "actor", "action", "since", "until", "before")
	return c.page(templates.SectionAudit, "Audit", templates.Audit(params, c.region(regionActions, params)))
}

// pageOf reads which audit records or jobs a page is to show.
func pageOf(ctx context.Context, params url.Values) (query.Filter, query.Page, error) {
	filter, err := read(ctx).Filter(params)
	before, unreadable := wholeNumber(params, "before")
	return filter, query.Page{Before: message.ActionID(before), Limit: query.PageLength}, cmp.Or(err, unreadable)
}

func (p *Pages) actions(ctx context.Context, params url.Values) (templ.Component, error) {
	filter, page, err := pageOf(ctx, params)
	if err != nil {
		return nil, err
	}
	actions, next, err := read(ctx).Actions(ctx, filter, params.Get("action"), page)
	return templates.Actions(params, actions, route.CursorText(next)), err
}
