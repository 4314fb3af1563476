package api

import (
	"cmp"
	"time"

	"github.com/tracker/tracker/internal/query"
)

// RetryRule is a rule of the configuration file, and how it stands.
type RetryRule struct {
	ID     string   `json:"id"`
	Name   string   `json:"name"`
	Queues []string `json:"queues"`
	Cause  string   `json:"cause"`
	After  []string `json:"after"`
	// Since is when it first appeared. It takes no earlier death.
	Since time.Time `json:"since,omitzero"`
	// Due counts the dead legs that it is going to retry.
	Due      int       `json:"due"`
	Paused   bool      `json:"paused"`
	PausedBy string    `json:"paused_by,omitzero"`
	PausedAt time.Time `json:"paused_at,omitzero"`
	Reason   string    `json:"reason,omitzero"`
	// PausedJobs are those of its jobs that wait for a person.
	PausedJobs []string `json:"paused_jobs,omitzero"`
}

// RetryRules lists them in the order of the file.
type RetryRules struct {
	Rules []RetryRule `json:"rules"`
}

// Retry is what a rule makes of a dead leg.
type Retry struct {
	Rule string `json:"rule"`
	// Attempts have been made, of at most Of.
	Attempts int `json:"attempts"`
	Of       int `json:"of"`
	// WhyNot is set if there will be no other. Otherwise the leg's retry_at says when.
	WhyNot string `json:"why_not,omitzero"`
}

func retryRuleOf(r *query.RetryRule) RetryRule {
	shown := RetryRule{
		ID: r.ID, Name: r.Name, Queues: r.Queues, Cause: r.Cause.String(), Since: r.Since.Time(), Due: r.Due,
		Paused: r.PausedBy != "", PausedBy: r.PausedBy, PausedAt: r.PausedAt.Time(), Reason: r.Why,
	}
	for _, delay := range r.After {
		shown.After = append(shown.After, delay.String())
	}
	for _, job := range r.Jobs {
		shown.PausedJobs = append(shown.PausedJobs, numberCell(int64(job)))
	}
	return shown
}

func (a *API) listRetryRules(c call) error {
	if err := readNothing(c); err != nil {
		return err
	}
	rules, err := c.read.RetryRules(c.ctx)
	if err != nil {
		return err
	}
	var shown RetryRules
	for i := range rules {
		shown.Rules = append(shown.Rules, retryRuleOf(&rules[i]))
	}
	return answer(c, shown)
}

func (a *API) steerRule(verb query.Verb) func(call) error {
	return func(c call) error {
		asked, err := readOptional[ReasonRequest](c)
		if err != nil {
			return err
		}
		rule, err := a.ops.SteerRule(c.ctx, c.by, verb, c.Param("id"), asked.Reason)
		if err != nil {
			return err
		}
		return answer(c, retryRuleOf(&rule))
	}
}

// addRetries adds what the rules make of a message's legs.
func (c call) addRetries(m *Message, item *query.Item) error {
	for i := range m.Legs {
		leg, shown := &item.Summary.Legs[i], &m.Legs[i]
		outlook, err := c.read.Outlook(c.ctx, item, leg)
		if err != nil {
			return err
		} else if outlook != nil {
			shown.RetryAt = cmp.Or(outlook.At, leg.RetryAt).Time()
			shown.Retry = &Retry{outlook.Rule.Name, outlook.Attempts, len(outlook.Rule.After), outlook.Why}
		}
	}
	return nil
}
