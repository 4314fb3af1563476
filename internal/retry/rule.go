package retry

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/replay"
)

// Rule replays a dead message whose cause fits, once after each delay.
type Rule struct {
	// Name is made from its patterns unless it is given. ID is made from Name, and is safe in a URL.
	Name, ID string
	Match    pattern.List
	Cause    pattern.Glob
	After    []time.Duration
}

// NewRule completes a rule. name may be empty.
func NewRule(name string, match pattern.List, cause pattern.Glob, after []time.Duration) Rule {
	digest := func(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }
	if name == "" {
		// The queues' patterns stay out of it, because a team may see the name of a rule that it shares with others.
		name = fmt.Sprintf("%.100s (%.6s)", cause, digest(fmt.Sprint(match, cause)))
	}
	return Rule{name, digest(name), match, cause, after}
}

// Entry is the rules of some queues. With none, it keeps later entries from them.
type Entry struct {
	Match pattern.List
	Rules []Rule
}

// Entries are in the order of the configuration file. A queue has the first that matches it.
type Entries []Entry

// Of returns a queue's rules.
func (all Entries) Of(queue ledger.Place) []Rule {
	for _, entry := range all {
		if queue.Queue != "" && entry.Match.Match(queue.VHost, queue.Queue) {
			return entry.Rules
		}
	}
	return nil
}

func (all Entries) reaches() map[string]ledger.RuleReach {
	reaches := map[string]ledger.RuleReach{}
	var before []string
	for _, entry := range all {
		for _, rule := range entry.Rules {
			if _, repeated := reaches[rule.Name]; !repeated {
				reaches[rule.Name] = ledger.RuleReach{Queues: fmt.Sprint(entry.Match), Cause: rule.Cause.String(), Except: slices.Clone(before)}
			}
		}
		before = append(before, fmt.Sprint(entry.Match))
	}
	return reaches
}

// ruleFor is the first rule that fits one of the ways to name a failure, or nil.
func ruleFor(rules []Rule, texts ...string) *Rule {
	for i := range rules {
		if slices.ContainsFunc(texts, rules[i].Cause.Match) {
			return &rules[i]
		}
	}
	return nil
}

// Outlook is what a rule will do about a dead leg.
type Outlook struct {
	Rule *Rule
	// Attempts counts the replays that rules have made of it.
	Attempts int
	// At is when the next is due. It is zero if there will be none, and Why then says why.
	At  message.Instant
	Why string
}

// outlook is nil if no rule fits the leg. It does not consider whether the rule is at work.
func outlook(rules []Rule, stored map[string]ledger.RetryRule, item *ledger.Item, leg *message.Leg) *Outlook {
	if leg.State != message.StateDead {
		return nil
	}
	o := &Outlook{Rule: ruleFor(rules, item.CauseOf(leg), message.Cause(leg.Reason), message.Headline(leg.Reason))}
	if o.Rule == nil {
		return nil
	}
	retries := item.Retries(leg.Queue)
	o.Attempts = retries.Attempts
	since := stored[o.Rule.Name].Since
	undated := leg.Capture.Has(message.Backlog) && (leg.Letter == nil || leg.Letter.DiedAt == 0) && o.Attempts == 0 && leg.DeliveredAt < since
	switch obstacle := replay.NeedsPerson(item, leg); {
	case o.Attempts >= len(o.Rule.After):
		o.Why = "it has used all its attempts"
	case retries.Rounds >= message.MaxRounds:
		o.Why = fmt.Sprintf("a new dead letter has followed each of %d retries in a row, so it may be one message whose consumer changes its id and body", retries.Rounds)
	case obstacle != "":
		o.Why = string(obstacle)
	case since == 0 || leg.Age() < since:
		o.Why = "it died before the rule existed"
	case undated:
		o.Why = "it was waiting when its capture began, and may have died before the rule existed"
	default:
		o.At = leg.Since.Add(o.Rule.After[o.Attempts])
	}
	return o
}
