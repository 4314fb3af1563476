package retry

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/pattern"
)

// Suggestion is the lines of the configuration file that would retry a group.
type Suggestion struct {
	YAML string
	// Joins means that the queue has rules, and that the lines go in their list. A second entry would hide them, or be hidden.
	Joins bool
}

// RuleFor is the rule that a group's cause fits, or nil.
func (all Entries) RuleFor(group ledger.Route) *Rule {
	return ruleFor(all.Of(ledger.Place{VHost: group.VHost, Queue: group.Queue}), group.Cause)
}

// Suggest writes a rule for a group, whose cause is masked as it is shown.
func (all Entries) Suggest(group ledger.Route) Suggestion {
	// What a gathered cause leaves open is open in the rule too.
	rule := fmt.Sprintf("{cause: %q, after: [5m, 30m, 2h]}", globOf(group.Cause, `‹[^›]*›|\x{FFFD}`))
	if len(all.Of(ledger.Place{VHost: group.VHost, Queue: group.Queue})) > 0 {
		return Suggestion{"- " + rule + "\n", true}
	}
	// Space before a pattern is taken for a slip.
	name := group.Queue
	match := pattern.Pattern{Name: globOf(strings.TrimLeftFunc(name, unicode.IsSpace), `\x{FFFD}`), VHost: globOf(group.VHost, `\x{FFFD}`)}
	if strings.TrimLeftFunc(name, unicode.IsSpace) != name {
		match.Name = append(pattern.Glob{""}, match.Name...)
	}
	return Suggestion{YAML: fmt.Sprintf("queues:\n  - match: [%q]\n    retry:\n      - %s\n", match.String(), rule)}
}

// globOf is a text with a wildcard for each match of open. U+FFFD there also stands for bytes that are not UTF-8, which YAML cannot hold.
func globOf(text, open string) pattern.Glob {
	// A backslash before a wildcard would escape it.
	return regexp.MustCompile(`(?:\\*(?:`+open+`))+`).Split(text, -1)
}
