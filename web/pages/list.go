package pages

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

const pageLength = 50

func (p *Pages) list(c echo.Context) error {
	ctx, query := c.Request().Context(), request.FilterQuery(c.QueryParams())
	filter, err := p.Filter(query)
	if err != nil {
		return err
	}
	view := templates.ListView{Filter: query, State: filter.State}
	if view.Routes, err = p.routes(ctx); err != nil {
		return err
	}
	if route, named := groupOf(filter); named {
		if view.Group, err = p.group(ctx, route); err != nil {
			return err
		}
		if view.Fields, err = p.suggestFields(ctx, filter); err != nil {
			return err
		}
	}
	l := p.live(c)
	shown := templates.With(query, "cursor", c.QueryParam("cursor"))
	if scanned, err := p.needsScan(ctx, &filter); err != nil {
		return err
	} else if scanned {
		s, err := p.scanOf(shown)
		if err == nil {
			err = s.begin(ctx, p.Ledger)
		}
		if err != nil {
			return err
		}
		progress, err := p.progress(ctx, s)
		if err != nil {
			return err
		}
		view.Scan, shown = &progress, s.rowsQuery()
	}
	view.Rows = l.region(regionRows, shown)
	if filter.State == message.StateDead {
		return l.page(templates.SectionDead, "Dead messages", templates.List(view))
	}
	return l.page(templates.SectionMessages, "Messages", templates.List(view))
}

// group describes one group, even if it has no dead legs now.
func (p *Pages) group(ctx context.Context, route ledger.Route) (*templates.Group, error) {
	groups, err := p.deadGroups(ctx)
	if err != nil {
		return nil, err
	}
	group := &templates.Group{Route: route}
	if i := slices.IndexFunc(groups, func(g *templates.Group) bool { return g.Route == route }); i >= 0 {
		group = groups[i]
	}
	return group, p.addHistory(ctx, group)
}

// rows is a page of the list, or the hits of a scan, and, after it, any other rows that the browser is holding still.
func (p *Pages) rows(ctx context.Context, query url.Values) (templ.Component, error) {
	filter, err := p.Filter(query)
	if err != nil {
		return nil, err
	}
	cursor, err := wholeNumber(query, "cursor")
	if err != nil {
		return nil, err
	}
	filter.Folded = true
	var listing ledger.Listing
	if query.Has("found") {
		listing.Items, err = p.namedItems(ctx, query.Get("found"), nil)
	} else {
		listing, err = p.Ledger.List(ctx, filter, ledger.Cursor(cursor), pageLength)
	}
	if err != nil {
		return nil, err
	}
	held, err := p.namedItems(ctx, query.Get("hold"), listing.Items)
	if err != nil {
		return nil, err
	}
	view := templates.RowsView{Filter: request.FilterQuery(query), Paged: cursor != 0, Hits: query.Has("found")}
	if listing.Next != 0 {
		view.Next = strconv.FormatInt(int64(listing.Next), 10)
	}
	for i, item := range slices.Concat(listing.Items, held) {
		leg, err := p.legView(ctx, item, legToShow(item, &filter))
		if err != nil {
			return nil, err
		}
		view.Rows = append(view.Rows, templates.Row{LegView: leg, Extra: i >= len(listing.Items)})
	}
	return templates.Rows(view), nil
}

// namedItems reads the messages that are named and not yet listed, in the order named.
func (p *Pages) namedItems(ctx context.Context, names string, listed []*ledger.Item) ([]*ledger.Item, error) {
	var ids []message.ID
	for text := range strings.SplitSeq(names, ",") {
		id, err := message.ParseID(text)
		if err == nil && len(ids) < pageLength && !slices.ContainsFunc(listed, func(item *ledger.Item) bool { return item.ID == id }) {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	held, err := p.Ledger.List(ctx, ledger.Filter{IDs: ids, Folded: true}, 0, pageLength)
	slices.SortFunc(held.Items, func(a, b *ledger.Item) int { return slices.Index(ids, a.ID) - slices.Index(ids, b.ID) })
	return held.Items, err
}

// legToShow picks the leg that a row is about: the one that the filter is
// after or, if it has moved on, the one that was last acted on.
func legToShow(item *ledger.Item, filter *ledger.Filter) *message.Leg {
	if lead := item.Summary.Lead(); filter.HasLeg(item, lead) {
		return lead
	}
	for i := range item.Summary.Legs {
		if leg := &item.Summary.Legs[i]; filter.HasLeg(item, leg) {
			return leg
		}
	}
	if leg := item.Summary.Leg(filter.Queue); leg != nil && filter.Queue != "" {
		return leg
	}
	for _, e := range slices.Backward(item.Events) {
		if leg := item.Summary.Leg(e.Queue); leg != nil && e.Action != 0 {
			return leg
		}
	}
	return item.Summary.Lead()
}
