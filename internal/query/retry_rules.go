package query

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/retry"
)

// RetryRule is a rule and how it stands, as far as the reader may see.
type RetryRule struct {
	retry.Status
	// Queues are its patterns or, for someone who sees only some teams, the names of their queues that have it.
	Queues []string
	// Due counts the dead legs that it is going to retry.
	Due int
	// Jobs are those of its jobs that wait for a person.
	Jobs []message.ActionID
}

// RuledQueues lists, by rule, the known queues that have it.
func (p *Parts) RuledQueues(ctx context.Context) (map[string][]ledger.Place, error) {
	facets, err := p.Ledger.Facets(ctx)
	known, entries := map[ledger.Place]bool{}, p.Retries.Entries()
	for i := range facets {
		known[ledger.Place{VHost: facets[i].VHost, Queue: facets[i].Queue}] = true
	}
	for _, queue := range p.Checkup.Topology.Queues() {
		known[ledger.Place{VHost: queue.VHost, Queue: queue.Name}] = true
	}
	ruled := map[string][]ledger.Place{}
	for queue := range known {
		for _, rule := range entries.Of(queue) {
			ruled[rule.Name] = append(ruled[rule.Name], queue)
		}
	}
	return ruled, err
}

// RetryRules lists the rules in the order of the configuration file.
func (r *Reader) RetryRules(ctx context.Context) (rules []RetryRule, _ error) {
	statuses, err := r.parts.Retries.Statuses(ctx)
	if len(statuses) == 0 {
		return nil, err
	}
	var ruled map[string][]ledger.Place
	if !r.scope.IsEverything() {
		if ruled, err = r.parts.RuledQueues(ctx); err != nil {
			return nil, err
		}
	}
	shares := r.shares(ctx)
	for _, status := range statuses {
		rule := RetryRule{Status: status}
		for _, queue := range ruled[rule.Name] {
			if r.scope.HasQueue(queue.VHost, queue.Queue) {
				rule.Queues = append(rule.Queues, queue.Queue)
			}
		}
		slices.Sort(rule.Queues)
		for i := 0; i < len(rule.Match) && r.scope.IsEverything(); i++ {
			rule.Queues = append(rule.Queues, rule.Match[i].String())
		}
		for group, share := range shares {
			if r.scope.HasQueue(group.VHost, group.Queue) {
				rule.Due += share.Due[rule.Name]
			}
		}
		maps.DeleteFunc(rule.Stalled, func(queue ledger.Place, _ message.ActionID) bool { return !r.scope.HasQueue(queue.VHost, queue.Queue) })
		if rule.Jobs = slices.Sorted(maps.Values(rule.Stalled)); len(rule.Queues) > 0 {
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// RetryRule returns the one with an id or a name.
func (r *Reader) RetryRule(ctx context.Context, name string) (RetryRule, error) {
	rules, err := r.RetryRules(ctx)
	name = strings.TrimSpace(name)
	if i := slices.IndexFunc(rules, func(rule RetryRule) bool { return rule.ID == name || rule.Name == name }); i >= 0 || err != nil {
		return append(rules, RetryRule{})[max(i, 0)], err
	}
	return RetryRule{}, refusal.New(refusal.NotFound, "there is no retry rule with the id or name %.100q", name)
}

// shares is empty if they cannot be read in time. The dead then show as any others do.
func (r *Reader) shares(ctx context.Context) map[ledger.Route]*retry.Share {
	shares, _ := r.parts.Retries.Shares(ctx)
	return shares
}

// Outlook says what a retry rule will do about a leg. It is nil if none fits.
func (r *Reader) Outlook(ctx context.Context, item *Item, leg *message.Leg) (*retry.Outlook, error) {
	return r.parts.Retries.Outlook(ctx, item, leg)
}

// Retries is what the retry rules make of a dead group.
type Retries struct {
	// Rule is the one that the group's cause fits, if any.
	Rule *retry.Rule
	// Due counts the legs that a rule is going to retry, the first of them at Next.
	Due  int
	Next message.Instant
	// Suggestion is set if no rule takes the group, and one could.
	Suggestion *retry.Suggestion
}

// AddRetries adds what the retry rules make of dead groups.
func (r *Reader) AddRetries(ctx context.Context, groups []*Group) {
	shares, entries := r.shares(ctx), r.parts.Retries.Entries()
	for _, g := range groups {
		if g.State != message.StateDead || g.Queue == "" {
			continue
		}
		share := cmp.Or(shares[g.Route], &retry.Share{})
		g.Retries = Retries{Rule: entries.RuleFor(g.Route), Next: share.Next}
		for _, due := range share.Due {
			g.Retries.Due = min(g.Retries.Due+due, g.Count)
		}
		if g.Retries.Rule == nil && g.Retries.Due == 0 && !g.QueueUnknown {
			g.Retries.Suggestion = new(entries.Suggest(g.Route))
		}
	}
}
