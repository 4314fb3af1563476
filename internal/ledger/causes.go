package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tracker/tracker/internal/message"
)

// Facets are keyed by the cause that a leg's group had when its page was written. Rules that are learnt later gather
// some of those further, so whatever reads a stored cause passes it through the rules again.

// causeRules has each queue's rules. It is never changed, only replaced.
type causeRules map[Place]message.CauseRules

// gathering keeps a queue's groups few, however its errors vary. Readers use only its rules.
type gathering struct {
	rules    atomic.Pointer[causeRules]
	learners map[Place]*message.CauseLearner
}

// maxLearners bounds the queues whose causes are being compared. Past it they all start again, and keep their rules.
const maxLearners = 1000

func (g *gathering) rulesOf(vhost, queue string) message.CauseRules {
	if rules := g.rules.Load(); rules != nil {
		return (*rules)[Place{vhost, queue}]
	}
	return nil
}

// gather joins the postings of a page whose causes are in one group. It learns from them first.
func (g *gathering) gather(number pageNumber, postings map[facetKey]*pagePosting) map[facetKey]*pagePosting {
	var failed []facetKey
	for key := range postings {
		if key.Cause != "" {
			failed = append(failed, key)
		}
	}
	// What is learnt depends on the order, which a map would leave to chance.
	slices.SortFunc(failed, func(a, b facetKey) int {
		return cmp.Or(cmp.Compare(postings[a].first, postings[b].first), cmp.Compare(a.Cause, b.Cause))
	})
	anyRule := false
	for _, key := range failed {
		g.learn(key.VHost, key.Queue, key.Cause, postings[key].legs, int64(number))
		anyRule = anyRule || g.rulesOf(key.VHost, key.Queue) != nil
	}
	if !anyRule {
		return postings
	}
	gathered := map[facetKey]*pagePosting{}
	for key, post := range postings {
		key.Cause = g.groupOf(key.VHost, key.Queue, key.Cause)
		if other := gathered[key]; other != nil {
			post.posting = posting{post.legs + other.legs, min(post.first, other.first), max(post.last, other.last),
				min(cmp.Or(post.due, other.due), cmp.Or(other.due, post.due))}
			post.slots, post.changed, post.uncopied = append(other.slots, post.slots...), post.changed || other.changed, post.uncopied || other.uncopied
		}
		gathered[key] = post
	}
	for _, post := range gathered {
		slices.Sort(post.slots)
	}
	return gathered
}

// groupOf is the cause of the group that a cause is in now.
func (g *gathering) groupOf(vhost, queue, cause string) string {
	if cause == "" {
		return ""
	}
	return g.rulesOf(vhost, queue).Gather(cause)
}

func (g *gathering) learn(vhost, queue, cause string, legs int, batch int64) {
	learner := g.learners[Place{vhost, queue}]
	if learner == nil {
		if g.learners == nil || len(g.learners) >= maxLearners {
			g.learners = map[Place]*message.CauseLearner{}
		}
		learner = &message.CauseLearner{Rules: g.rulesOf(vhost, queue)}
		g.learners[Place{strings.Clone(vhost), strings.Clone(queue)}] = learner
	}
	known := len(learner.Rules)
	if learner.Gather(cause, legs, batch); len(learner.Rules) > known {
		rules := maps.Clone(*g.rules.Load())
		rules[Place{strings.Clone(vhost), strings.Clone(queue)}] = learner.Rules
		g.rules.Store(&rules)
	}
}

// CauseOf is the cause of the group that a leg is in. It is empty unless the leg's state follows a failure.
func (item *Item) CauseOf(leg *message.Leg) string {
	if cause := causes(nil).ofLeg(leg); cause != "" {
		return item.causeRules(leg).Gather(cause)
	}
	return ""
}

// hasCause also finds a leg by the cause of a group that has since been gathered into a larger one.
func (item *Item) hasCause(leg *message.Leg, want string) bool {
	cause := causes(nil).ofLeg(leg)
	return cause != "" && item.causeRules(leg).Selects(want, cause)
}

func (item *Item) causeRules(leg *message.Leg) message.CauseRules {
	if item.ledger == nil {
		return nil
	}
	return item.ledger.gathering.rulesOf(item.VHost, leg.Queue)
}

// savedRules is one queue's rules as they are stored.
type savedRules struct {
	// Names need not be UTF-8, which JSON's strings must.
	VHost, Queue []byte
	Rules        message.CauseRules
}

// saveCauseRules keeps the rules in the transaction that first writes a facet under one.
func (tx *txn) saveCauseRules() error {
	rules := tx.ledger.gathering.rules.Load()
	if rules == tx.projection.savedRules {
		return nil
	}
	var all []savedRules
	for place, list := range *rules {
		all = append(all, savedRules{[]byte(place.VHost), []byte(place.Queue), list})
	}
	data, err := json.Marshal(all)
	tx.projection.savedRules = rules
	return errors.Join(err, tx.exec("INSERT OR REPLACE INTO continuity VALUES (?, ?)", savedCauseRules, withChecksum(data)))
}

func readCauseRules(ctx context.Context, q querier) (causeRules, error) {
	stored, err := readable(selectColumn[string](ctx, q, "SELECT data FROM continuity WHERE name = ?", savedCauseRules))
	var all []savedRules
	if data, err := withoutChecksum(strings.Join(stored, "")); err == nil {
		_ = json.Unmarshal([]byte(data), &all) // Rules that are lost come back from the facets.
	}
	rules := causeRules{}
	for _, saved := range all {
		rules[Place{string(saved.VHost), string(saved.Queue)}] = saved.Rules
	}
	return rules, err
}

// replace takes the rules that another node has saved.
func (g *gathering) replace(rules causeRules) {
	g.rules.Store(&rules)
	maps.DeleteFunc(g.learners, func(place Place, learner *message.CauseLearner) bool {
		return !reflect.DeepEqual(learner.Rules, rules[place])
	})
}

// load reads the rules, and shows the learners the groups that there are.
func (g *gathering) load(ctx context.Context, q querier) error {
	rules, err := readCauseRules(ctx, q)
	if err != nil {
		return err
	}
	facets, err := readable(selectAll(ctx, q, func(f *Facet) []any { return []any{&f.VHost, &f.Queue, &f.Cause, &f.Count} },
		"SELECT vhost, queue, cause, n FROM facets WHERE cause != '' ORDER BY facet"))
	gathered := map[Place]bool{}
	for _, f := range facets {
		place := Place{f.VHost, f.Queue}
		if message.IsGathered(f.Cause) && !slices.ContainsFunc(rules[place], func(r message.CauseRule) bool { return r.Text == f.Cause }) {
			rules[place] = append(rules[place], message.CauseRule{Text: f.Cause})
		}
		gathered[place] = gathered[place] || message.IsGathered(rules[place].Gather(f.Cause))
	}
	// Rules go once their flood has, so that a bold one does not take later faults.
	maps.DeleteFunc(rules, func(place Place, _ message.CauseRules) bool { return !gathered[place] && err == nil })
	g.rules.Store(&rules)
	for i, f := range facets {
		g.learn(f.VHost, f.Queue, f.Cause, f.Count, int64(-1-i))
	}
	return err
}

// causeCondition is true of the facets that may have a group's legs: those stored before it was gathered, and those since.
func (l *Ledger) causeCondition(group string) (condition string, args []any) {
	stored := []string{group}
	for _, rules := range *l.gathering.rules.Load() {
		for _, rule := range rules {
			if rule.Text != group && rules.Selects(rule.Text, group) {
				stored = append(stored, rule.Text)
			}
		}
	}
	if !message.IsGathered(group) {
		return "cause IN (SELECT value FROM json_each(?))", []any{texts(stored)}
	}
	return "(cause IN (SELECT value FROM json_each(?)) OR cause != '' AND cause GLOB ?)", []any{texts(stored), message.CauseRule{Text: group}.Glob()}
}
