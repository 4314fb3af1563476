package ops

import (
	"context"
	"slices"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
)

// SteerRule pauses or resumes the retry rule with an id or a name, and returns it as it then stands.
// The verb is query.VerbPauseRule or query.VerbResumeRule.
func (s *Service) SteerRule(ctx context.Context, by actor.Actor, verb query.Verb, name, reason string) (query.RetryRule, error) {
	reader, err := s.begin(by, SteerRule)
	if err != nil {
		return query.RetryRule{}, err
	}
	rule, err := reader.RetryRule(ctx, name)
	if err != nil {
		return query.RetryRule{}, err
	}
	queues, err := s.parts.RuledQueues(ctx)
	if err != nil {
		return query.RetryRule{}, err
	}
	scope := s.parts.Scope(by, actor.Operator)
	if slices.ContainsFunc(queues[rule.Name], func(q ledger.Place) bool { return !scope.HasQueue(q.VHost, q.Queue) }) {
		return query.RetryRule{}, refusal.New(refusal.Forbidden, "the rule %s needs an operator of every team whose queues it retries, and %s has %s", rule.Name, by.Name, by.Roles())
	} else if reason, err = checkReason(reason, ""); err != nil {
		return query.RetryRule{}, err
	} else if err := s.parts.Retries.Steer(ctx, verb, signed(by, reader), rule.Rule, reason); err != nil {
		return query.RetryRule{}, err
	}
	return reader.RetryRule(ctx, rule.ID)
}
