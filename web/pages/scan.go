package pages

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

// A scan is a search that no index answers. The browser asks for it a step at a time, so it ends when the browser
// stops asking and the server keeps nothing. Its hits are shown as a live list of just those messages.

const (
	// firstLook is how long a page waits for its scan before it leaves the rest to the browser.
	firstLook = 300 * time.Millisecond
	// fewDead messages can be searched again for each change, even if each has a block of the ledger to itself.
	fewDead = 1000
	// pastDead starts the cursor of a scan that has finished with the dead messages, which come first.
	pastDead = "rest-"
)

func unindexed(f *ledger.Filter) bool {
	return f.Where != nil && f.IDs == nil && f.MessageID == "" && f.CorrelationID == "" && f.Parent.IsZero() && f.Action == 0
}

// needsScan spares a search of a few dead messages, whose list can then stay live.
func (p *Pages) needsScan(ctx context.Context, f *ledger.Filter) (bool, error) {
	if !unindexed(f) || f.State != message.StateDead {
		return unindexed(f), nil
	}
	dead := 0
	err := p.countFacets(ctx, f, func(_, _ string, _ value, legs int) { dead += legs })
	return dead > fewDead, err
}

// scan is where a scan stands.
type scan struct {
	conditions url.Values
	filter     ledger.Filter
	found      []string
	cursor     ledger.Cursor
	rest, done bool
}

func (p *Pages) scanOf(query url.Values) (*scan, error) {
	filter, err := p.Filter(query)
	if err != nil {
		return nil, err
	} else if !unindexed(&filter) {
		return nil, request.Invalid("that filter needs no scan")
	}
	position, rest := strings.CutPrefix(query.Get("cursor"), pastDead)
	cursor, err := wholeNumber(url.Values{"cursor": {position}}, "cursor")
	return &scan{
		conditions: request.FilterQuery(query), filter: filter, cursor: ledger.Cursor(cursor), rest: rest || filter.State != 0,
		found: strings.FieldsFunc(query.Get("found"), func(r rune) bool { return r == ',' }),
	}, err
}

func (s *scan) running() bool { return !s.done && len(s.found) < pageLength }

// step reads on for about a second. After an error the scan is where it was.
func (s *scan) step(ctx context.Context, l *ledger.Ledger) error {
	filter, dead := s.filter, s.filter
	dead.State = message.StateDead
	if !s.rest {
		filter = dead
	} else if filter.State == 0 {
		filter.Where = func(item *ledger.Item, content message.Content) bool {
			seen := slices.ContainsFunc(item.Summary.Legs, func(leg message.Leg) bool { return dead.HasLeg(item, &leg) })
			return !seen && s.filter.Where(item, content)
		}
	}
	listing, err := l.List(ctx, filter, s.cursor, pageLength-len(s.found))
	if err != nil {
		return err
	}
	for _, item := range listing.Items {
		s.found = append(s.found, item.ID.String())
	}
	if s.cursor = listing.Next; s.cursor == 0 {
		s.rest, s.done = true, s.rest
	}
	return nil
}

// begin goes as far as it can without keeping the page waiting.
func (s *scan) begin(ctx context.Context, l *ledger.Ledger) error {
	ctx, cancel := context.WithTimeout(ctx, firstLook)
	defer cancel()
	for s.running() {
		if err := s.step(ctx, l); errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) rowsQuery() url.Values {
	query := templates.With(s.conditions)
	query.Set("found", strings.Join(s.found, ","))
	return query
}

func (p *Pages) progress(ctx context.Context, s *scan) (templates.Scan, error) {
	view := templates.Scan{View: templates.Path(regionRows, s.rowsQuery()), Found: len(s.found), Done: s.done}
	cursor := strconv.FormatInt(int64(s.cursor), 10)
	// A search of one state keeps a list's cursor, because by the next page there may be too few dead to scan.
	if s.rest && s.filter.State == 0 {
		cursor = pastDead + cursor
	}
	if s.running() {
		view.Next = p.Prefix.Path(templates.Path("/messages/scan", templates.With(s.rowsQuery(), "cursor", cursor)))
	} else if !s.done {
		view.Older = p.Prefix.Path(templates.Path("/messages", templates.With(s.conditions, "cursor", cursor)))
	}
	if s.rest && s.cursor != 0 {
		for oldest, err := range p.Ledger.Scan(ctx, ledger.Filter{Since: s.filter.Since, Folded: true}, ledger.OldestFirst) {
			if err != nil {
				return view, err
			}
			newest := p.Ledger.NextSeq()
			view.Percent = min(int(100*(newest-message.Seq(s.cursor))/max(newest-oldest.Seq, 1)), 99)
			break
		}
	}
	view.Describe(s.rest, s.filter.State == 0)
	return view, nil
}

func (p *Pages) scanOn(c echo.Context) error {
	ctx := c.Request().Context()
	s, err := p.scanOf(c.QueryParams())
	if err == nil && s.running() {
		err = s.step(ctx, p.Ledger)
	}
	if err != nil {
		return err
	}
	view, err := p.progress(ctx, s)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, view)
}
