package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/retry"
)

const (
	maxRuleName   = 100
	maxRetryDelay = 365 * 24 * time.Hour
)

// Approvals lists the entries that have approval.
func (s *Sections) Approvals() (settings replay.ApprovalSettings) {
	for _, entry := range s.Queues {
		if entry.Approval != nil {
			settings = append(settings, replay.ApprovalSetting{Match: entry.Match, Above: int(min(entry.Approval.Above, math.MaxInt32))})
		}
	}
	return settings
}

// RetryRules lists the entries that have retry.
func (s *Sections) RetryRules() (entries retry.Entries) {
	for _, entry := range s.Queues {
		if entry.Retry != nil {
			rules := make([]retry.Rule, len(entry.Retry))
			for i, rule := range entry.Retry {
				rules[i] = retry.NewRule(strings.TrimSpace(rule.Name), entry.Match, rule.Cause, rule.After)
			}
			entries = append(entries, retry.Entry{Match: entry.Match, Rules: rules})
		}
	}
	return entries
}

func (r *RetryRule) check() error {
	switch {
	case len(r.After) == 0:
		return errors.New("after needs a delay for each attempt, as in [5m, 30m, 2h]")
	case slices.Min(r.After) <= 0 || slices.Max(r.After) > maxRetryDelay:
		return errors.New("each delay in after must be more than 0, and at most a year")
	case len(r.Name) > maxRuleName || strings.ContainsFunc(r.Name, unicode.IsControl):
		return fmt.Errorf("a rule's name is one line of at most %d bytes", maxRuleName)
	}
	return nil
}

// QueueRules are the entries of the section queues.
type QueueRules []QueueRule

func (all *QueueRules) check() error {
	named := map[string]bool{"": false}
	for _, entry := range *all {
		for _, rule := range entry.Retry {
			name := strings.TrimSpace(rule.Name)
			if named[name] {
				return fmt.Errorf("two retry rules have the name %q", name)
			}
			named[name] = name != ""
		}
	}
	return nil
}
