package pages

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

// A scan's hits are shown as a live list of just those messages.

const (
	// firstLook is how long a page waits for its scan before it leaves the rest to the browser.
	firstLook = 300 * time.Millisecond
	// pastDead starts the cursor of a scan that has finished with the dead messages, which come first.
	pastDead = "rest-"
)

func scanOf(ctx context.Context, params url.Values) (*query.Scan, error) {
	filter, err := read(ctx).Filter(params)
	position, past := strings.CutPrefix(params.Get("cursor"), pastDead)
	cursor, unreadable := wholeNumber(url.Values{"cursor": {position}}, "cursor")
	before, uncounted := wholeNumber(params, "before")
	return &query.Scan{
		Before: int(before), Filter: filter, Cursor: query.Cursor(cursor), PastDead: past || filter.State != 0, Found: namedIDs(params.Get("found"), nil),
	}, cmp.Or(err, unreadable, uncounted)
}

func foundRows(s *query.Scan) url.Values {
	found := make([]string, len(s.Found))
	for i, id := range s.Found {
		found[i] = id.String()
	}
	params := templates.With(s.Filter.Conditions)
	params.Set("found", strings.Join(found, ","))
	return params
}

func (p *Pages) progress(ctx context.Context, s *query.Scan) (view templates.Scan, err error) {
	view = templates.Scan{View: templates.Path(regionRows, foundRows(s)), Found: s.Before + len(s.Found), Done: s.Done}
	cursor := strconv.FormatInt(int64(s.Cursor), 10)
	// A search of one state keeps a list's cursor, because by the next page there may be too few dead to scan.
	if s.PastDead && s.Filter.State == 0 {
		cursor = pastDead + cursor
	}
	if s.Running() {
		view.Next = p.prefix.Path(templates.Path("/messages/scan", templates.With(foundRows(s), "cursor", cursor, "before", strconv.Itoa(s.Before))))
	} else if !s.Done {
		view.Older = p.prefix.Path(templates.Path("/messages", templates.With(s.Filter.Conditions, "cursor", cursor, "before", strconv.Itoa(view.Found))))
	}
	view.Percent, err = read(ctx).Percent(ctx, s)
	view.Describe(s.Before, s.PastDead, s.Filter.State == 0)
	return view, err
}

func (p *Pages) scanOn(c *call) error {
	s, err := scanOf(c.ctx, c.form)
	if err == nil {
		err = c.read.Step(c.ctx, s)
	}
	if err != nil {
		return err
	}
	view, err := p.progress(c.ctx, s)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, view)
}
