package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/query"
)

// Sections are the settings that have no flag, and that a reload replaces. They are never changed in place.
type Sections struct {
	// Ignore names the exchanges and queues whose traffic the wire tap only forwards.
	Ignore pattern.List `key:"ignore"`
	// Keys gives, for each business key, the places in a message that may hold its value.
	Keys map[KeyName][]KeySource `key:"keys"`
	// Protobuf lists descriptor sets.
	Protobuf     DescriptorSets  `key:"protobuf"`
	Teams        map[string]Team `key:"teams"`
	Queues       QueueRules      `key:"queues"`
	Environments Environments    `key:"environments"`
}

// Changed lists the sections that differ from those of old.
func (s *Sections) Changed(old *Sections) (names []string) {
	before := fieldsOf(reflect.ValueOf(old).Elem())
	for name, field := range fieldsOf(reflect.ValueOf(s).Elem()) {
		if !reflect.DeepEqual(field.Interface(), before[name].Interface()) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Queue returns a queue's settings. Each, and each alert by itself, is from the first rule that matches and sets it.
func (s *Sections) Queue(vhost, name string) QueueSettings {
	found := QueueSettings{Alert: Thresholds{}}
	for _, rule := range slices.Backward(s.Queues) {
		if rule.Match.Match(vhost, name) {
			for name, value := range rule.Alert {
				found.Alert[alert.Name(strings.ToLower(strings.TrimSpace(string(name))))] = value
			}
			found.Approval, found.ErrorHeaders = cmp.Or(rule.Approval, found.Approval), cmp.Or(rule.ErrorHeaders, found.ErrorHeaders)
			if rule.Retry != nil {
				found.Retry = rule.Retry
			}
		}
	}
	return found
}

// CustomFormats lists the rules that have error-headers.
func (s *Sections) CustomFormats() (formats format.CustomFormats) {
	for _, rule := range s.Queues {
		if rule.ErrorHeaders != nil {
			formats = append(formats, format.CustomFormat{Match: rule.Match, ErrorHeaders: format.ErrorHeaders(*rule.ErrorHeaders)})
		}
	}
	return formats
}

// QueueRule gives settings to some queues.
type QueueRule struct {
	Match pattern.List `key:"match,required"`
	QueueSettings
}

func (r *QueueRule) check() error {
	if reflect.ValueOf(r.QueueSettings).IsZero() {
		return errors.New("this rule has a match and no setting")
	}
	return nil
}

// QueueSettings are nil where nothing is set. An empty Retry that is not nil turns retries off.
type QueueSettings struct {
	Alert        Thresholds    `key:"alert"`
	Approval     *Approval     `key:"approval"`
	Retry        []RetryRule   `key:"retry"`
	ErrorHeaders *ErrorHeaders `key:"error-headers"`
}

// Thresholds maps an alert to WARNING:CRITICAL or off, as --alert does.
type Thresholds map[alert.Name]string

func (t *Thresholds) check() error { return alert.Thresholds(*t).Check() }

// Approval makes an act on more than Above messages wait for a second person.
type Approval struct {
	Above uint `key:"above"`
}

// RetryRule replays a dead message whose cause fits, once after each delay.
type RetryRule struct {
	Cause pattern.Glob    `key:"cause,required"`
	After []time.Duration `key:"after,required"`
	// Name is what the audit trail calls it.
	Name string `key:"name"`
}

// ErrorHeaders names the headers of a home-made error format: the error, the queue that failed, and those that a replay drops.
type ErrorHeaders struct {
	Cause string   `key:"cause"`
	Queue string   `key:"queue"`
	Drop  []string `key:"drop"`
}

func (h *ErrorHeaders) check() error {
	if h.Cause == "" && h.Queue == "" && len(h.Drop) == 0 {
		return errors.New("no header is named; give cause, queue or drop")
	}
	for _, name := range append([]string{h.Cause, h.Queue}, h.Drop...) {
		if name == "*" || strings.Contains(strings.TrimSuffix(name, "*"), "*") || strings.Contains(h.Cause+h.Queue, "*") {
			return errors.New("a * may only end a name in drop, as in 'x-retry-*'")
		}
	}
	return nil
}

// KeyName is the word before the colon in a search such as order:1234.
type KeyName string

func (n *KeyName) check() error {
	if !regexp.MustCompile(`^\pL[\pL\pN_-]*$`).MatchString(string(*n)) {
		return errors.New("a key's name is a letter, and then letters, digits, - and _")
	} else if query.IsBoxField(string(*n)) {
		return fmt.Errorf("a search for %s:… already means something else; give the key another name", *n)
	}
	return nil
}

// KeySource is a header's name, or else the fields that lead to a value in the body.
type KeySource struct {
	Header string
	Body   []string
}

func (s KeySource) String() string {
	if s.Header != "" {
		return "header." + s.Header
	}
	return "body." + strings.Join(s.Body, ".")
}

// ParseKeys reads keys that are not from a file.
func ParseKeys(texts map[string][]string) (keys map[KeyName][]KeySource, _ error) {
	for text, fields := range texts {
		name, sources := KeyName(text), make([]KeySource, len(fields))
		err := name.check()
		for i, field := range fields {
			err = errors.Join(err, sources[i].UnmarshalText([]byte(field)))
		}
		if err != nil {
			return nil, fmt.Errorf("the key %.60q: %w", text, err)
		} else if keys == nil {
			keys = map[KeyName][]KeySource{}
		}
		keys[name] = sources
	}
	return keys, nil
}

// UnmarshalText reads header.NAME or body.FIELD.FIELD.
func (s *KeySource) UnmarshalText(text []byte) error {
	switch place, name, _ := strings.Cut(string(text), "."); {
	case place == "header" && name != "":
		s.Header = name
	case place == "body" && !slices.Contains(strings.Split(name, "."), ""):
		s.Body = strings.Split(name, ".")
	default:
		return fmt.Errorf("%.60q must be like body.order.id or header.order-id", text)
	}
	return nil
}
