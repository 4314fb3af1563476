package pages

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) list(c *call) error {
	params := query.Conditions(c.form)
	routes, err := c.read.Routes(c.ctx)
	if err != nil {
		return err
	}
	filter, err := c.read.Filter(params)
	view := templates.ListView{Filter: params, State: filter.State, Routes: routes, Keys: c.read.KeyNames()}
	if !c.ok(err) {
		view.State, _ = message.ParseState(params.Get("state")) // It may be the mistake, which the page shows.
		return c.page(templates.SectionMessages, "Messages", templates.List(view))
	}
	if view.Group, err = c.read.Group(c.ctx, filter); err != nil {
		return err
	} else if view.Group != nil {
		view.GroupNews = c.region(regionGroupNews, view.Group.Filter())
		if view.Fields, err = c.read.Fields(c.ctx, filter); err != nil {
			return err
		}
	}
	shown := templates.With(params, "cursor", c.form.Get("cursor"))
	if view.Unindexed, err = c.read.Unindexed(c.ctx, filter); err != nil {
		return err
	}
	if scanned, err := c.read.NeedsScan(c.ctx, filter); err != nil {
		return err
	} else if scanned {
		s, err := scanOf(c.ctx, templates.With(shown, "before", c.form.Get("before")))
		if err == nil {
			err = c.read.StepFor(c.ctx, s, firstLook)
		}
		if err != nil {
			return err
		}
		progress, err := p.progress(c.ctx, s)
		if err != nil {
			return err
		}
		view.Scan, shown = &progress, foundRows(s)
	}
	view.Rows = c.region(regionRows, shown)
	if filter.State == message.StateDead {
		return c.page(templates.SectionDead, "Dead messages", templates.List(view))
	}
	return c.page(templates.SectionMessages, "Messages", templates.List(view))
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
	view := templates.RowsView{Filter: query.Conditions(params), Paged: cursor != 0, Hits: params.Has("found"), Next: route.CursorText(listing.Next)}
	items := slices.Concat(listing.Items, held)
	many := slices.ContainsFunc(items, func(item *query.Item) bool { return item.VHost != items[0].VHost })
	for i, item := range items {
		leg, err := p.legView(ctx, item, cmp.Or(heldLeg(item, params.Get("hold")), filter.LegToShow(item)))
		if err != nil {
			return nil, err
		}
		view.Rows = append(view.Rows, templates.Row{LegView: leg, Extra: i >= len(listing.Items), ManyVHosts: many})
	}
	return templates.Rows(view), nil
}

// heldLeg is the leg that a held row shows, if the browser named one as ID.MARK.
func heldLeg(item *query.Item, names string) *message.Leg {
	_, mark, named := strings.Cut(names, item.ID.String()+".")
	for i := 0; named && i < len(item.Summary.Legs); i++ {
		if leg := &item.Summary.Legs[i]; strings.HasPrefix(mark, templates.QueueMark(leg)) {
			return leg
		}
	}
	return nil
}

// namedIDs reads up to a page of ids, leaving out those that are listed already.
func namedIDs(names string, listed []*query.Item) (ids []message.ID) {
	for text := range strings.SplitSeq(names, ",") {
		text, _, _ = strings.Cut(text, ".")
		id, err := message.ParseID(text)
		if err == nil && len(ids) < query.PageLength && !slices.ContainsFunc(listed, func(item *query.Item) bool { return item.ID == id }) {
			ids = append(ids, id)
		}
	}
	return ids
}
