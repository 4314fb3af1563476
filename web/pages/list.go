package pages

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) list(c echo.Context) error {
	ctx, params := c.Request().Context(), query.Conditions(c.QueryParams())
	filter, err := read(ctx).Filter(params)
	if err != nil {
		return err
	}
	view := templates.ListView{Filter: params, State: filter.State}
	if view.Routes, err = read(ctx).Routes(ctx); err != nil {
		return err
	}
	if view.Group, err = read(ctx).Group(ctx, filter); err != nil {
		return err
	} else if view.Group != nil {
		if view.Fields, err = read(ctx).Fields(ctx, filter); err != nil {
			return err
		}
	}
	l := p.live(c)
	shown := templates.With(params, "cursor", c.QueryParam("cursor"))
	if scanned, err := read(ctx).NeedsScan(ctx, filter); err != nil {
		return err
	} else if scanned {
		s, err := scanOf(ctx, shown)
		if err == nil {
			err = read(ctx).StepFor(ctx, s, firstLook)
		}
		if err != nil {
			return err
		}
		progress, err := p.progress(ctx, s)
		if err != nil {
			return err
		}
		view.Scan, shown = &progress, foundRows(s)
	}
	view.Rows = l.region(regionRows, shown)
	if filter.State == message.StateDead {
		return l.page(templates.SectionDead, "Dead messages", templates.List(view))
	}
	return l.page(templates.SectionMessages, "Messages", templates.List(view))
}

// rows is a page of the list, or the hits of a scan, and, after it, any other rows that the browser is holding still.
func (p *Pages) rows(ctx context.Context, params url.Values) (templ.Component, error) {
	filter, err := read(ctx).Filter(params)
	if err != nil {
		return nil, err
	}
	cursor, err := wholeNumber(params, "cursor")
	if err != nil {
		return nil, err
	}
	var listing query.Listing
	if params.Has("found") {
		listing.Items, err = read(ctx).Named(ctx, namedIDs(params.Get("found"), nil))
	} else {
		listing, err = read(ctx).List(ctx, filter, query.Cursor(cursor), query.PageLength)
	}
	if err != nil {
		return nil, err
	}
	held, err := read(ctx).Named(ctx, namedIDs(params.Get("hold"), listing.Items))
	if err != nil {
		return nil, err
	}
	view := templates.RowsView{Filter: query.Conditions(params), Paged: cursor != 0, Hits: params.Has("found"), Next: cursorText(listing.Next)}
	for i, item := range slices.Concat(listing.Items, held) {
		leg, err := p.legView(ctx, item, filter.LegToShow(item))
		if err != nil {
			return nil, err
		}
		view.Rows = append(view.Rows, templates.Row{LegView: leg, Extra: i >= len(listing.Items)})
	}
	return templates.Rows(view), nil
}

// namedIDs reads up to a page of ids, leaving out those that are listed already.
func namedIDs(names string, listed []*query.Item) (ids []message.ID) {
	for text := range strings.SplitSeq(names, ",") {
		id, err := message.ParseID(text)
		if err == nil && len(ids) < query.PageLength && !slices.ContainsFunc(listed, func(item *query.Item) bool { return item.ID == id }) {
			ids = append(ids, id)
		}
	}
	return ids
}
