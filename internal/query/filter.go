package query

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/timetext"
)

const (
	// MaxIDs bounds the ids in one filter.
	MaxIDs = 10_000
	// maxConditions bounds the conditions on fields, each of which reads every candidate's content.
	maxConditions = 20
)

// FilterNames lists a filter's conditions, as query strings, JSON and flags name them.
func FilterNames() []string {
	return []string{
		"state", "vhost", "queue", "exchange", "cause", "source", "message_id", "correlation_id", "type", "routing_key",
		"q", "since", "until", "id", "parent", "where", "actor", "event", "job", "behind", "any_id", "key",
	}
}

// Repeatable reports whether a condition may be given more than once.
func Repeatable(name string) bool {
	return name == "id" || name == "any_id" || name == "where" || name == "q" || name == "queue" || name == "exchange"
}

// Conditions returns the conditions in a query string, without those that are blank and without other parameters.
func Conditions(query url.Values) url.Values {
	conditions := url.Values{}
	for _, name := range FilterNames() {
		for _, value := range query[name] {
			if strings.TrimSpace(value) != "" {
				conditions.Add(name, value)
			}
		}
	}
	return conditions
}

// OnClock rewrites the since and until that a person typed, on the clock that now is in, so that they mean the same anywhere.
func OnClock(params url.Values, now time.Time) error {
	for _, name := range []string{"since", "until"} {
		for i, text := range params[name] {
			if strings.TrimSpace(text) == "" {
				continue
			}
			at, err := timetext.ReadClock(text, now, name == "until")
			if err != nil {
				return refusal.BadField(name, "%s: %s", name, err)
			}
			params[name][i] = at
		}
	}
	return nil
}

// Filter selects messages. The zero Filter selects all.
type Filter struct {
	ledger.Filter
	// Conditions are what it was read from.
	Conditions url.Values
	key        KeyValue
}

// String is the filter as audit records give it.
func (f Filter) String() string {
	var parts []string
	for _, name := range FilterNames() {
		for _, value := range f.Conditions[name] {
			if strings.ContainsFunc(value, func(r rune) bool { return r == '"' || r == ' ' || !strconv.IsPrint(r) }) {
				value = strconv.Quote(value)
			}
			parts = append(parts, name+"="+value)
		}
	}
	return cmp.Or(strings.Join(parts, " "), "everything")
}

// Filter reads the conditions in a query string. None of them can see a masked value.
func (r *Reader) Filter(query url.Values) (Filter, error) {
	f, err := ParseFilter(query, time.Now(), r.parts.masks())
	f.Scope = r.scope.Limit()
	return f, err
}

// ParseFilter is Reader.Filter, with times ago counted back from now.
func ParseFilter(query url.Values, now time.Time, masks Masks) (Filter, error) {
	p := filterParser{now: now, masks: masks}
	conditions := Conditions(query)
	for _, name := range FilterNames() {
		if len(conditions[name]) > 1 && !Repeatable(name) {
			return Filter{}, refusal.BadField(name, "%s is given twice; a filter takes one", name)
		}
		for _, value := range conditions[name] {
			if err := p.set(name, value); err != nil {
				return Filter{}, refusal.BadField(name, "%s: %s", name, err)
			}
		}
	}
	if p.Until != 0 && p.Since > p.Until {
		return Filter{}, refusal.BadField("since", "since is later than until")
	}
	if len(p.texts) > 0 {
		p.Hints = append(p.Hints, hintsFor(p.texts)...)
		p.searches = append(p.searches, mentions(p.texts, masks))
	}
	p.Where, p.InAnyCopy = all(p.conditions), all(p.searches)
	p.Queue, p.Queues = oneName(p.Queues)
	p.Exchange, p.Exchanges = oneName(p.Exchanges)
	return Filter{p.Filter, conditions, p.key}, nil
}

// all is nil for no conditions.
func all(conditions []condition) condition {
	if len(conditions) == 0 {
		return nil
	}
	return func(item *Item, content message.Content) bool {
		return !slices.ContainsFunc(conditions, func(c condition) bool { return !c(item, content) })
	}
}

// oneName turns a list that is a single plain name into that name, which the ledger has indexes for.
func oneName(list pattern.List) (string, pattern.List) {
	if len(list) == 1 && !list[0].Exclude && list[0].VHost == nil {
		if name, plain := list[0].Name.Literal(); plain {
			return name, nil
		}
	}
	return "", list
}

func addPattern(list *pattern.List, text string) error {
	if len(*list) == maxConditions {
		return fmt.Errorf("there are more than the limit of %d", maxConditions)
	}
	p, err := pattern.Parse(text)
	*list = append(*list, p)
	return err
}

type filterParser struct {
	ledger.Filter
	// conditions must hold for what a replay would send, and searches for any copy of the message.
	conditions, searches []condition
	key                  KeyValue
	texts                []string
	now                  time.Time
	masks                Masks
}

// set keeps names exactly as they are: "billing " can be another queue than "billing".
func (p *filterParser) set(name, value string) (err error) {
	switch name {
	case "state":
		p.State, err = message.ParseState(value)
	case "vhost":
		p.VHost = value
	case "queue":
		return addPattern(&p.Queues, value)
	case "exchange":
		return addPattern(&p.Exchanges, value)
	case "cause":
		p.Cause = value
	case "source":
		p.Source = value
	case "message_id":
		p.MessageID = value
	case "correlation_id":
		p.CorrelationID = value
	case "type", "routing_key":
		return p.require(name + "=" + value)
	case "where":
		return p.require(value)
	case "q":
		if p.texts = append(p.texts, strings.TrimSpace(value)); len(p.texts) > maxConditions {
			return fmt.Errorf("there are more words than the limit of %d; put a phrase in quotes", maxConditions)
		}
	case "behind":
		c, err := behind(value, &p.Filter)
		p.conditions = append(p.conditions, c)
		return err
	case "since":
		p.Since, err = parseInstant(value, p.now, false)
	case "until":
		p.Until, err = parseInstant(value, p.now, true)
	case "id":
		return p.addID(value)
	case "any_id":
		if len(p.AnyIDs) >= 3*maxPastedIDs {
			return fmt.Errorf("there are more than the limit of %d", maxPastedIDs)
		}
		p.AnyIDs = append(p.AnyIDs, spellings(value)...)
	case "key":
		k, value, err := p.masks.parseKey(value)
		if err != nil {
			return err
		}
		p.key, p.Key = KeyValue{k.name, value}, ledger.ContentKey{Rule: k.rule.Name, Values: []string{folded(value)}}
		p.Hints, p.searches = keyHints(k, value), append(p.searches, p.masks.hasKey(k, value))
	case "parent":
		p.Parent, err = parseID(value)
	case "actor":
		p.Actor = strings.TrimSpace(value)
	case "event":
		p.Kind, err = message.ParseKind(value)
	case "job":
		p.Action, err = ParseJobID(value)
	}
	return err
}

// spellings are the cases in which an id is looked for.
func spellings(id string) []string {
	return slices.Compact([]string{strings.ToLower(id), id, strings.ToUpper(id)})
}

func (p *filterParser) addID(text string) error {
	if len(p.IDs) == MaxIDs {
		return fmt.Errorf("there are more than the limit of %d; select by other conditions", MaxIDs)
	}
	id, err := parseID(text)
	p.IDs = append(p.IDs, id)
	return err
}

// parseID refuses the zero id, which in a filter would mean any.
func parseID(text string) (message.ID, error) {
	id, err := message.ParseID(text)
	if err == nil && id.IsZero() {
		err = errors.New("a tracker id is never all zeros")
	}
	return id, err
}

func (p *filterParser) require(text string) error {
	if len(p.conditions)+len(p.searches) >= maxConditions {
		return fmt.Errorf("there are more than the limit of %d", maxConditions)
	}
	c, err := parseWhere(text, p.masks)
	if i := strings.IndexAny(text, "=~"); i >= 0 && (text[i] == '~' || p.masks.off) {
		p.searches = append(p.searches, c)
	} else {
		p.conditions = append(p.conditions, c)
	}
	return err
}

// parseInstant is ParseTime for a filter, where zero would mean no bound.
func parseInstant(text string, now time.Time, until bool) (message.Instant, error) {
	at, err := timetext.ParseTime(text, now, until)
	return max(message.InstantOf(at), 1), err
}

// ParseJobID reads the number of a job, or of any other action.
func ParseJobID(text string) (message.ActionID, error) {
	id, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(text), "#"), 10, 64)
	if err != nil || id < 1 {
		return 0, refusal.Invalidf("%.60q is not a job's number", text)
	}
	return message.ActionID(id), nil
}
