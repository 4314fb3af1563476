package api

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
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

// MarshalJSON implements json.Marshaler.
func (v Values) MarshalJSON() ([]byte, error) {
	if len(v) == 1 {
		return json.Marshal(v[0])
	}
	return json.Marshal([]string(v))
}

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
	params := url.Values{}
	switch {
	case s.IDs != nil && s.Filter != nil:
		return nil, refusal.Invalidf(`give "ids" or "filter", not both; a filter takes ids as "id"`)
	case len(s.IDs) > 0:
		params["id"] = s.IDs
	case len(s.Filter) == 0:
		return nil, refusal.Invalidf(`nothing is selected; give "ids", or a "filter" such as {"state":"dead","queue":"billing"}`)
	}
	for name, values := range s.Filter {
		params[name] = values
	}
	if err := checkNames("condition", params, query.FilterNames()); err != nil {
		return nil, err
	}
	for name, values := range params {
		if len(values) == 0 || slices.ContainsFunc(values, func(value string) bool { return strings.TrimSpace(value) == "" }) {
			return nil, refusal.Invalidf("the condition %q is empty; give it a value, or leave it out to select any%s", name, emptyName(name))
		}
	}
	return params, nil
}

// emptyName says how to ask for what really has an empty name.
func emptyName(condition string) string {
	return map[string]string{
		"exchange": " (the default exchange is " + message.DefaultExchange + ")",
		"queue":    " (a publish that reached no queue is in " + query.NoQueue + ")",
	}[condition]
}

func (s *Selection) filter(c call) (query.Filter, error) {
	conditions, err := s.conditions()
	if err != nil {
		return query.Filter{}, err
	}
	return c.read.Filter(conditions)
}

func (s *Selection) request(c call, verb query.Verb) (r ops.JobRequest, err error) {
	r.Verb, r.AsOf, r.Expect, r.Reason = verb, message.VersionOf(s.AsOf), s.Expect, s.Reason
	r.Key = c.Request().Header.Get("Idempotency-Key")
	if s.First != nil {
		if r.First = *s.First; r.First < 1 {
			return r, refusal.BadField("first", `"first" must be at least 1; leave it out to take all that match`)
		}
	}
	r.Select, err = s.filter(c)
	return r, err
}

// readFilter reads a query string that has a filter's conditions, and may have the other parameters named.
func readFilter(c call, others ...string) (url.Values, query.Filter, error) {
	return readConditions(c, append(query.FilterNames(), others...)...)
}

// readConditions reads a query string that may have only the parameters named, and the filter in it.
func readConditions(c call, names ...string) (url.Values, query.Filter, error) {
	params, err := readQuery(c, names...)
	if err != nil {
		return nil, query.Filter{}, err
	}
	filter, err := c.read.Filter(params)
	return params, filter, err
}
