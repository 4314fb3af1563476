package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// The verbs of acts on a retry rule.
const (
	VerbPauseRule  Verb = "pause-rule"
	VerbResumeRule Verb = "resume-rule"
)

// ErrRuleHeld refuses the job of a retry rule that is paused, is gone, or has a job open in that queue.
var ErrRuleHeld = errors.New("the retry rule may not start a job now")

// RetryRule is what the ledger remembers of one. Its delays are in the configuration alone.
type RetryRule struct {
	Name string
	// Since is when it first had its present Reach. It is zero while the rule is not configured.
	Since message.Instant
	Reach RuleReach
	// PausedBy is empty unless it is paused, and Why is their reason.
	PausedBy, Why string
	PausedAt      message.Instant
}

// RuleReach is the patterns that decide which deaths are a rule's.
type RuleReach struct {
	Queues string `json:"queues"`
	Cause  string `json:"cause"`
	// Except has the queues of the entries that come before it, and so keep those from it.
	Except []string `json:"except,omitempty"`
}

// Within reports whether the rule can take no death that it could not with an earlier reach.
func (r *RuleReach) Within(earlier *RuleReach) bool {
	return r.Queues == earlier.Queues && r.Cause == earlier.Cause &&
		!slices.ContainsFunc(earlier.Except, func(queues string) bool { return !slices.Contains(r.Except, queues) })
}

// RetryRules returns the rules by name.
func (l *Ledger) RetryRules(ctx context.Context) (map[string]RetryRule, error) {
	return readRetryRules(ctx, l.reads)
}

func readRetryRules(ctx context.Context, q querier) (map[string]RetryRule, error) {
	rules := map[string]RetryRule{}
	err := eachRow(ctx, q, func(r *RetryRule) []any {
		return []any{&r.Name, &r.Since, asJSON[RuleReach]{&r.Reach}, &r.PausedBy, &r.PausedAt, &r.Why}
	}, func(r *RetryRule) bool {
		rules[r.Name] = *r
		return true
	}, "SELECT name, since, reach, paused_by, paused_at, why FROM retry_rules WHERE intact")
	if err != nil {
		return nil, fmt.Errorf("read the retry rules: %w", err)
	}
	return rules, nil
}

// SetRetryRules records which rules are configured. One that is new, is back, or reaches further than it did counts from now.
// One that has gone loses its open jobs, and keeps its pause.
func (l *Ledger) SetRetryRules(ctx context.Context, configured map[string]RuleReach) error {
	return l.write(ctx, func(tx *txn) error {
		rules, err := readRetryRules(ctx, tx)
		if err != nil {
			return err
		}
		for name, rule := range rules {
			if reach, kept := configured[name]; rule.Since != 0 && (!kept || !reach.Within(&rule.Reach)) {
				rule.Since = 0
				rules[name], err = rule, errors.Join(err, tx.saveRetryRule(&rule), tx.cancelJobsOf(name, "its rule was removed or changed"))
			}
		}
		for name, reach := range configured {
			rule := rules[name]
			if rule.Name, rule.Reach = name, reach; rule.Since == 0 {
				rule.Since = l.Now()
			}
			err = errors.Join(err, tx.saveRetryRule(&rule))
		}
		return err
	})
}

func (tx *txn) saveRetryRule(r *RetryRule) error {
	return tx.exec(`INSERT INTO retry_rules (name, since, reach, paused_by, paused_at, why) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE
		SET since = excluded.since, reach = excluded.reach, paused_by = excluded.paused_by, paused_at = excluded.paused_at, why = excluded.why`,
		r.Name, r.Since, asJSON[RuleReach]{&r.Reach}, r.PausedBy, r.PausedAt, r.Why)
}

// SteerRetryRule pauses or resumes a rule, by the verb of act, and reports whether that changed it. A pause cancels its open jobs.
func (l *Ledger) SteerRetryRule(ctx context.Context, name string, act Action) (changed bool, err error) {
	err = l.write(ctx, func(tx *txn) (err error) {
		changed, err = tx.steerRetryRule(name, act)
		return err
	})
	return changed, err
}

func (tx *txn) steerRetryRule(name string, act Action) (changed bool, _ error) {
	rules, err := readRetryRules(context.Background(), tx)
	rule, known := rules[name]
	pause := act.Verb == VerbPauseRule
	if err != nil || !known || pause == (rule.PausedBy != "") {
		return false, err
	}
	act.Detail = "rule=" + name
	if err := tx.addAction(&act); err != nil {
		return false, err
	}
	if rule.PausedBy, rule.PausedAt, rule.Why = "", 0, ""; pause {
		rule.PausedBy, rule.PausedAt, rule.Why = act.Actor, act.At, act.Reason
		err = tx.cancelJobsOf(name, "its rule was paused by "+act.Actor)
	}
	return true, errors.Join(err, tx.saveRetryRule(&rule))
}

// pauseRuleOf follows a person's cancelling of a rule's job, which the rule would otherwise start again at once.
func (tx *txn) pauseRuleOf(job *Job, cancel *Action) error {
	if job.Terms.Rule == "" || cancel == nil || cancel.Verb != VerbCancel {
		return nil
	}
	_, err := tx.steerRetryRule(job.Terms.Rule, Action{Verb: VerbPauseRule, Actor: cancel.Actor, Source: cancel.Source, Reason: "a job of the rule was cancelled"})
	return err
}

func (tx *txn) openJobsOf(rule string) ([]Job, error) {
	jobs, err := readJobs(context.Background(), tx, " WHERE state IN (?, ?)", JobRunning, JobPaused)
	return slices.DeleteFunc(jobs, func(job Job) bool { return job.Terms.Rule != rule }), err
}

func (tx *txn) cancelJobsOf(rule, why string) error {
	jobs, err := tx.openJobsOf(rule)
	for i := 0; i < len(jobs) && err == nil; i++ {
		jobs[i].State, jobs[i].Why = JobCancelled, why
		err = tx.saveJob(&jobs[i])
	}
	return err
}

// admitRule checks a new job of a rule, which has one place.
func (tx *txn) admitRule(terms *Terms) error {
	if terms.Rule == "" {
		return nil
	}
	rules, err := readRetryRules(context.Background(), tx)
	if err != nil {
		return err
	}
	open, err := tx.openJobsOf(terms.Rule)
	if rule := rules[terms.Rule]; err == nil && (rule.Since == 0 || rule.PausedBy != "" ||
		slices.ContainsFunc(open, func(job Job) bool { return slices.Equal(job.Terms.Places, terms.Places) })) {
		return ErrRuleHeld
	}
	return err
}

// JobsAtWork returns, in order from an id on, the jobs that are open or have acted since a time. The latest of all is always among them.
func (l *Ledger) JobsAtWork(ctx context.Context, from message.ActionID, since message.Instant) ([]Job, error) {
	return readable(readJobs(ctx, l.reads, " WHERE action >= ? AND (moved_at >= ? OR state IN (?, ?) OR action = (SELECT max(action) FROM jobs)) ORDER BY action",
		from, since, JobRunning, JobPaused))
}

// Page numbers a run of messages that are stored together.
type Page = pageNumber

// Page is the one that the message is on.
func (item *Item) Page() Page { return pageOf(item.Seq) }

// DeadOnPage counts dead legs of one queue that are on one page, and alike.
type DeadOnPage struct {
	Page Page
	// Facet makes the counters differ when a leg that is dead already changes, as when its letter is captured.
	Facet   int64
	Cause   string
	Capture message.Flags
	Count   int
	// First is when the earliest first failed, and Last when the latest died.
	First, Last message.Instant
}

// DeadPages says where a queue's dead legs are, in order. It reads counters, never messages.
func (l *Ledger) DeadPages(ctx context.Context, queue Place) ([]DeadOnPage, error) {
	all, err := selectAll(ctx, l.reads, func(d *DeadOnPage) []any {
		return []any{&d.Page, &d.Facet, &d.Cause, &d.Capture, &d.Count, &d.First, &d.Last}
	},
		`SELECT p.page, f.facet, f.cause, f.capture, p.n, p.first_at, p.last_at FROM facets f JOIN postings p ON p.facet = f.facet
		WHERE f.state = ? AND f.vhost = ? AND f.queue = ? ORDER BY p.page, f.facet`, message.StateDead, queue.VHost, queue.Queue)
	if err != nil {
		return nil, fmt.Errorf("find a queue's dead legs: %w", err)
	}
	groups := map[string]string{}
	for i := range all {
		d := &all[i]
		if groups[d.Cause] == "" {
			groups[d.Cause] = l.gathering.groupOf(queue.VHost, queue.Queue, d.Cause)
		}
		d.Cause = groups[d.Cause]
	}
	return all, nil
}
