package request

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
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
		"q", "since", "until", "id", "parent", "where", "actor", "event", "job", "behind",
	}
}

// Repeatable reports whether a condition may be given more than once.
func Repeatable(name string) bool { return name == "id" || name == "where" || name == "q" }

// FilterQuery returns the conditions in a query string, without those that are blank and without other parameters.
func FilterQuery(query url.Values) url.Values {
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

// Filter reads the conditions that FilterQuery keeps. None of them can see a masked value.
func (s *Services) Filter(query url.Values) (ledger.Filter, error) {
	return parseFilter(query, time.Now(), s.Mask)
}

// ParseFilter is Services.Filter for a caller that searches no content, and so needs only the built-in masks.
func ParseFilter(query url.Values, now time.Time) (ledger.Filter, error) {
	return parseFilter(query, now, mask.Rules{})
}

func parseFilter(query url.Values, now time.Time, rules mask.Rules) (ledger.Filter, error) {
	p := filterParser{now: now, rules: rules}
	conditions := FilterQuery(query)
	for _, name := range FilterNames() {
		if len(conditions[name]) > 1 && !Repeatable(name) {
			return ledger.Filter{}, Invalid("%s is given twice; a filter takes one", name)
		}
		for _, value := range conditions[name] {
			if err := p.set(name, value); err != nil {
				return ledger.Filter{}, Invalid("%s: %s", name, err)
			}
		}
	}
	if p.Until != 0 && p.Since > p.Until {
		return ledger.Filter{}, Invalid("since is later than until")
	}
	if len(p.texts) > 0 {
		p.Hints = hintsFor(p.texts)
		p.conditions = append(p.conditions, mentions(p.texts, rules))
	}
	if len(p.conditions) > 0 {
		p.Where = func(item *ledger.Item, content message.Content) bool {
			return !slices.ContainsFunc(p.conditions, func(c condition) bool { return !c(item, content) })
		}
	}
	return p.Filter, nil
}

type filterParser struct {
	ledger.Filter
	conditions []condition
	texts      []string
	now        time.Time
	rules      mask.Rules
}

// set keeps names exactly as they are: "billing " can be another queue than "billing".
func (p *filterParser) set(name, value string) (err error) {
	switch name {
	case "state":
		p.State, err = message.ParseState(value)
	case "vhost":
		p.VHost = value
	case "queue":
		p.Queue = value
	case "exchange":
		p.Exchange = value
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
		p.Since, err = ParseInstant(value, p.now)
	case "until":
		p.Until, err = ParseInstant(value, p.now)
	case "id":
		return p.addID(value)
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
	if len(p.conditions) == maxConditions {
		return fmt.Errorf("there are more than the limit of %d", maxConditions)
	}
	c, err := parseWhere(text, p.rules)
	p.conditions = append(p.conditions, c)
	return err
}

// ParseInstant is ParseTime for a filter, where zero would mean no bound.
func ParseInstant(text string, now time.Time) (message.Instant, error) {
	at, err := timetext.ParseTime(text, now)
	return max(message.InstantOf(at), 1), err
}

// ParseJobID reads the number of a job, or of any other action.
func ParseJobID(text string) (message.ActionID, error) {
	id, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(text), "#"), 10, 64)
	if err != nil || id < 1 {
		return 0, Invalid("%.60q is not a job's number", text)
	}
	return message.ActionID(id), nil
}
