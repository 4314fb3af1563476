package pages

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) item(ctx context.Context, idText string) (*ledger.Item, error) {
	id, err := message.ParseID(idText)
	if err != nil {
		return nil, request.Errorf(http.StatusNotFound, "%s", err)
	}
	return p.Ledger.Get(ctx, id)
}

func (p *Pages) message(c echo.Context) error {
	ctx := c.Request().Context()
	item, err := p.item(ctx, c.Param("id"))
	if err != nil {
		return err
	}
	view := templates.MessageView{Item: item, Query: only(c.QueryParams(), "copy", "queue", "body")}
	view.Copies, view.Copy = copies(item, view.Query)

	content, err := p.Ledger.Content(ctx, view.Copy.Ref)
	if view.Stored = err == nil; err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return err
	}
	if view.Properties, err = wire.ParseProperties(content.Properties); err != nil {
		view.Problem = err.Error()
	}
	forms := templates.BodyForms(content.Body)
	view.Body, view.Form = content.Body, forms[max(slices.Index(forms, templates.BodyForm(view.Query.Get("body"))), 0)]

	children, err := p.Ledger.List(ctx, ledger.Filter{Parent: item.ID}, 0, 1)
	if err != nil {
		return err
	}
	view.Caused = len(children.Items) > 0

	l, own := p.live(c), url.Values{"id": {item.ID.String()}}
	view.Legs, view.Timeline = l.region(regionLegs, own), l.region(regionTimeline, own)
	return l.page(templates.SectionMessages, templates.Name(item), templates.Message(view))
}

// copies lists a message's different contents, and picks the one asked for, or else the one that a replay would start from.
func copies(item *ledger.Item, query url.Values) (all []templates.ContentCopy, chosen templates.ContentCopy) {
	chosen = templates.ContentCopy{Ref: item.Content}
	all = append(all, chosen)
	wanted := cmp.Or(query.Get("queue"), templates.QueueKey(item.Summary.Lead().Queue))
	for _, leg := range item.Summary.Legs {
		if leg.Copy.Content != item.Content {
			all = append(all, templates.ContentCopy{Queue: templates.QueueKey(leg.Queue), Ref: leg.Copy.Content})
			if templates.QueueKey(leg.Queue) == wanted && query.Get("copy") != "first" {
				chosen = all[len(all)-1]
			}
		}
	}
	return all, chosen
}

func (p *Pages) liveItem(ctx context.Context, query url.Values) (*ledger.Item, error) {
	id, err := message.ParseID(query.Get("id"))
	if err != nil {
		return nil, request.Invalid("%s", err)
	}
	for item, err := range p.Ledger.Scan(ctx, ledger.Filter{IDs: []message.ID{id}, Folded: true}, ledger.NewestFirst) {
		return item, err
	}
	return nil, request.Errorf(http.StatusNotFound, "the message is no longer in the ledger")
}

func (p *Pages) legs(ctx context.Context, query url.Values) (templ.Component, error) {
	item, err := p.liveItem(ctx, query)
	if err != nil {
		return nil, err
	}
	views := make([]templates.LegView, len(item.Summary.Legs))
	for i := range views {
		if views[i], err = p.legView(ctx, item, &item.Summary.Legs[i]); err != nil {
			return nil, err
		}
	}
	return templates.Legs(item, views), nil
}

func (p *Pages) timeline(ctx context.Context, query url.Values) (templ.Component, error) {
	item, err := p.liveItem(ctx, query)
	return templates.Timeline(item), err
}
