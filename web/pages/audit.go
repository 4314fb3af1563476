package pages

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) audit(c echo.Context) error {
	l, query := p.live(c), only(c.QueryParams(), "actor", "action", "since", "until", "before")
	return l.page(templates.SectionAudit, "Audit", templates.Audit(query, l.region(regionActions, query)))
}

func (p *Pages) actionFilter(query url.Values) (ledger.ActionFilter, error) {
	filter, err := p.Filter(query)
	if err != nil {
		return ledger.ActionFilter{}, err
	}
	before, err := wholeNumber(query, "before")
	return ledger.ActionFilter{
		Verb:  ledger.Verb(strings.ToLower(strings.TrimSpace(query.Get("action")))),
		Actor: filter.Actor, Since: filter.Since, Until: filter.Until, Before: message.ActionID(before),
	}, err
}

// onePage cuts records that were read with one to spare, and says where the next page starts, if there is one.
func onePage[T any](records []T, id func(T) message.ActionID) (page []T, next string) {
	if len(records) <= pageLength {
		return records, ""
	}
	return records[:pageLength], strconv.FormatInt(int64(id(records[pageLength-1])), 10)
}

func (p *Pages) actions(ctx context.Context, query url.Values) (templ.Component, error) {
	filter, err := p.actionFilter(query)
	if err != nil {
		return nil, err
	}
	actions, err := p.Ledger.Actions(ctx, filter, pageLength+1)
	page, next := onePage(actions, func(a ledger.Action) message.ActionID { return a.ID })
	return templates.Actions(query, page, next), err
}
