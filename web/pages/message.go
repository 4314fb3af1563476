package pages

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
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

// message shows a message. A POST reveals it, which a link pasted in a chat therefore cannot do.
func (p *Pages) message(c echo.Context) error {
	ctx := c.Request().Context()
	item, err := p.item(ctx, c.Param("id"))
	if err != nil {
		return err
	}
	view := templates.MessageView{Item: item, Query: only(c.QueryParams(), "copy", "queue", "body")}
	view.Copies, view.Copy = copies(item, view.Query)

	if view.Revealed = c.Request().Method == http.MethodPost; view.Revealed {
		if err := p.auditReveal(c, item.ID, "on its page"); err != nil {
			return err
		}
	}
	if err := p.addContent(c, &view); err != nil {
		return err
	}
	if view.Related, err = p.related(ctx, item); err != nil {
		return err
	}

	l, own := p.live(c), url.Values{"id": {item.ID.String()}}
	view.Legs, view.Timeline = l.region(regionLegs, own), l.region(regionTimeline, own)
	return l.page(templates.SectionMessages, templates.Name(item), templates.Message(view))
}

// related finds the message that caused this one, those that it caused, and those with its correlation id.
func (p *Pages) related(ctx context.Context, item *ledger.Item) ([]templates.Related, error) {
	const shown = 6
	var kinds, found []templates.Related
	if item.Continues && !item.Parent.IsZero() {
		kinds = append(kinds, templates.Related{Title: "Continues", Filter: url.Values{"id": {item.Parent.String()}}})
	} else if !item.Parent.IsZero() {
		kinds = append(kinds, templates.Related{Title: "Caused by", Filter: url.Values{"id": {item.Parent.String()}}})
	}
	kinds = append(kinds, templates.Related{Title: "Led to", Filter: url.Values{"parent": {item.ID.String()}}})
	if strings.TrimSpace(item.CorrelationID) != "" {
		kinds = append(kinds, templates.Related{Title: "Same correlation id", Filter: url.Values{"correlation_id": {item.CorrelationID}}})
	}
	for _, kind := range kinds {
		filter, err := p.Filter(kind.Filter)
		if err != nil {
			return nil, err
		}
		filter.Folded = true
		listing, err := p.Ledger.List(ctx, filter, 0, shown)
		if err != nil {
			return nil, err
		}
		kind.Items, kind.More = slices.DeleteFunc(listing.Items, func(other *ledger.Item) bool { return other.ID == item.ID }), listing.Next != 0
		// A parent that has gone is still worth knowing of.
		if len(kind.Items) > 0 || filter.IDs != nil {
			found = append(found, kind)
		}
	}
	return found, nil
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
