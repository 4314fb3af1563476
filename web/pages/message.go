package pages

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

// message shows a message. A POST reveals it, which a link pasted in a chat therefore cannot do.
func (p *Pages) message(c *call) error {
	item, err := c.read.Message(c.ctx, c.Param("id"))
	if err != nil {
		return err
	}
	view := templates.MessageView{Item: item, Query: only(c.QueryParams(), "copy", "queue", "body")}
	view.Copies, view.Copy = copies(item, view.Query)

	if view.Revealed = c.Request().Method == http.MethodPost; view.Revealed {
		view.Content, err = p.ops.Reveal(c.ctx, c.by, item, view.Copy.Ref)
	} else {
		view.Content, err = c.read.Content(c.ctx, item, view.Copy.Ref)
	}
	if err != nil {
		return err
	}
	if view.Related, err = c.read.Related(c.ctx, item); err != nil {
		return err
	}

	own := url.Values{"id": {item.ID.String()}}
	view.Legs, view.Timeline = c.region(regionLegs, own), c.region(regionTimeline, own)
	return c.page(templates.SectionMessages, templates.Name(item), templates.Message(view))
}

func (p *Pages) erase(c *call) error {
	item, err := p.ops.Erase(c.ctx, c.by, c.Param("id"), c.form.Get("reason"))
	if err != nil {
		return err
	}
	return c.goTo(templates.MessagePath(item.ID))
}

// copies lists a message's different contents, and picks the one asked for, or else the one that a replay would start from.
func copies(item *query.Item, params url.Values) (all []templates.ContentCopy, chosen templates.ContentCopy) {
	chosen = templates.ContentCopy{Ref: item.Content}
	all = append(all, chosen)
	for i, edit := range item.Edits() {
		if all = append(all, templates.ContentCopy{Edit: i + 1, Ref: edit}); params.Get("copy") == strconv.Itoa(i+1) {
			chosen = all[i+1]
		}
	}
	wanted := cmp.Or(params.Get("queue"), templates.QueueKey(item.Summary.Lead().Queue))
	for _, leg := range item.Summary.Legs {
		if leg.Copy.Content != item.Content {
			all = append(all, templates.ContentCopy{Queue: templates.QueueKey(leg.Queue), Ref: leg.Copy.Content})
			if templates.QueueKey(leg.Queue) == wanted && params.Get("copy") != "first" && chosen.Edit == 0 {
				chosen = all[len(all)-1]
			}
		}
	}
	return all, chosen
}

func (p *Pages) legs(ctx context.Context, params url.Values) (templ.Component, error) {
	item, err := read(ctx).Message(ctx, params.Get("id"))
	if err != nil {
		return nil, err
	}
	views := make([]templates.LegView, len(item.Summary.Legs))
	for i := range views {
		if views[i], err = p.legView(ctx, item, &item.Summary.Legs[i]); err != nil {
			return nil, err
		} else if views[i].Awaiting, err = read(ctx).AwaitingOn(ctx, item, views[i].Leg); err != nil {
			return nil, err
		}
	}
	return templates.Legs(item, views), nil
}

func (p *Pages) timeline(ctx context.Context, params url.Values) (templ.Component, error) {
	item, err := read(ctx).Message(ctx, params.Get("id"))
	return templates.Timeline(item), err
}
