package api

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/web/request"
)

// Selection says what a replay, kill or restore acts on. It has IDs or a Filter.
type Selection struct {
	IDs    []string          `json:"ids,omitzero"`
	Filter map[string]Values `json:"filter,omitzero"`
	Terms
}

// Terms narrow and explain any job.
type Terms struct {
	First  *int      `json:"first,omitzero"`
	AsOf   time.Time `json:"as_of,omitzero"`
	Expect *int      `json:"expect,omitzero"`
	Reason string    `json:"reason,omitzero"`
	DryRun bool      `json:"dry_run,omitzero"`
}

// Values are those of one condition: a string, or an array for a condition that repeats.
type Values []string

// UnmarshalJSON implements json.Unmarshaler.
func (v *Values) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*v = Values{one}
	} else if json.Unmarshal(data, (*[]string)(v)) != nil {
		return errors.New("a condition must be a string")
	}
	return nil
}

// conditions never lets a selection become wider than was meant: a script's unset variable must not select everything.
func (s *Selection) conditions() (url.Values, error) {
	query := url.Values{}
	switch {
	case s.IDs != nil && s.Filter != nil:
		return nil, request.Invalid(`give "ids" or "filter", not both; a filter takes ids as "id"`)
	case len(s.IDs) > 0:
		query["id"] = s.IDs
	case len(s.Filter) == 0:
		return nil, request.Invalid(`nothing is selected; give "ids", or a "filter" such as {"state":"dead","queue":"billing"}`)
	}
	for name, values := range s.Filter {
		query[name] = values
	}
	if err := checkNames("condition", query, request.FilterNames()); err != nil {
		return nil, err
	}
	for name, values := range query {
		if len(values) == 0 || slices.ContainsFunc(values, func(value string) bool { return strings.TrimSpace(value) == "" }) {
			return nil, request.Invalid("the condition %q is empty; give it a value, or leave it out to select any%s", name, emptyName(name))
		}
	}
	return query, nil
}

// emptyName says how to ask for what really has an empty name.
func emptyName(condition string) string {
	return map[string]string{
		"exchange": " (the default exchange is " + message.DefaultExchange + ")",
		"queue":    " (a publish that reached no queue is in " + ledger.NoQueue + ")",
	}[condition]
}

func (a *API) selected(c echo.Context, s *Selection) (replay.Request, error) {
	conditions, err := s.conditions()
	if err != nil {
		return replay.Request{}, err
	}
	r, err := a.request(c, &s.Terms, conditions)
	if err == nil && r.Filter.IDs != nil {
		err = a.checkKnown(c.Request().Context(), r.Filter.IDs)
	}
	return r, err
}

func (a *API) request(c echo.Context, t *Terms, conditions url.Values) (r replay.Request, err error) {
	r = replay.Request{
		Selection: describeQuery(conditions), AsOf: message.InstantOf(t.AsOf), Expect: t.Expect, Reason: t.Reason,
		Key: c.Request().Header.Get("Idempotency-Key"),
	}
	if t.First != nil {
		if r.First = *t.First; r.First < 1 {
			return r, request.Invalid(`"first" must be at least 1; leave it out to take all that match`)
		}
	}
	r.Filter, err = a.Filter(conditions)
	return r, err
}

// describeQuery is a query string for an audit record.
func describeQuery(conditions url.Values) string {
	if len(conditions) == 0 {
		return "everything"
	}
	return conditions.Encode()
}

// checkKnown refuses ids that the ledger lacks, which would otherwise be passed over in silence.
func (a *API) checkKnown(ctx context.Context, ids []message.ID) error {
	known, err := a.known(ctx, ids)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(ids, func(id message.ID) bool { return !known[id] }); i >= 0 {
		return request.Errorf(http.StatusNotFound, "message %s is not in the ledger, so nothing was done", ids[i])
	}
	return nil
}

func (a *API) known(ctx context.Context, ids []message.ID) (map[message.ID]bool, error) {
	known := make(map[message.ID]bool, len(ids))
	for item, err := range a.Ledger.Scan(ctx, ledger.Filter{IDs: ids}, ledger.OldestFirst) {
		if err != nil {
			return nil, err
		}
		known[item.ID] = true
	}
	return known, nil
}

// readFilter reads a query string that has a filter's conditions, and may have the other parameters named.
func (a *API) readFilter(c echo.Context, others ...string) (url.Values, ledger.Filter, error) {
	query, err := readQuery(c, append(request.FilterNames(), others...)...)
	if err != nil {
		return nil, ledger.Filter{}, err
	}
	filter, err := a.Filter(query)
	return query, filter, err
}
