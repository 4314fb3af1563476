// Package retry runs the retry rules, which replay dead messages that nobody has looked at.
//
// A rule starts ordinary jobs, one at a time in each queue. Its attempts are the events of those jobs, and when it
// first appeared and whether it is paused are in the ledger, so what is in memory is only a way to find work.
package retry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
)

const (
	// lookEvery is the time between looks for due legs, and idleFactor how many times as long as a look took that is at least.
	lookEvery  = 250 * time.Millisecond
	idleFactor = 10
	// After a job, a rule waits half its shortest delay and restPerLeg for each leg, up to longestRest, so that a storm makes few jobs.
	restPerLeg  = 5 * time.Millisecond
	longestRest = 30 * time.Second
	// Grace is how late an attempt may be before its message counts as dead like any other.
	Grace = 2 * time.Minute
)

// Options are a Service's settings. Any may be zero.
type Options struct {
	// ReadOnly keeps the rules from acting.
	ReadOnly bool
	Logger   *slog.Logger
}

// Service runs the rules. It is safe for concurrent use, and a nil one has no rules.
type Service struct {
	ledger  *ledger.Ledger
	replays *replay.Service
	options Options
	entries atomic.Pointer[Entries]
	latest  atomic.Pointer[standing]

	// surveying has room for one, who may use queues.
	surveying chan struct{}
	queues    map[ledger.Place]*queueSurvey
}

// New returns a service that has no rules yet.
func New(l *ledger.Ledger, replays *replay.Service, options Options) *Service {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &Service{ledger: l, replays: replays, options: options, surveying: make(chan struct{}, 1), queues: map[ledger.Place]*queueSurvey{}}
}

// Entries returns the rules in force.
func (s *Service) Entries() Entries {
	if s == nil || s.entries.Load() == nil {
		return nil
	}
	return *s.entries.Load()
}

// Configure puts rules in force. If the ledger cannot record them now, they take nothing until Run has done so.
func (s *Service) Configure(ctx context.Context, entries Entries) {
	s.entries.Store(&entries)
	s.report(ctx, "cannot record the retry rules", s.record(ctx))
}

// record writes only if the ledger has other rules than the configuration. Among several nodes, the leader's counts.
func (s *Service) record(ctx context.Context) error {
	stored, err := s.ledger.RetryRules(ctx)
	if err != nil || s.options.ReadOnly || !s.ledger.Leads() {
		return err
	}
	recorded, configured := map[string]ledger.RuleReach{}, s.Entries().reaches()
	for name, rule := range stored {
		if rule.Since != 0 {
			recorded[name] = rule.Reach
		}
	}
	if reflect.DeepEqual(recorded, configured) {
		return nil
	}
	defer s.latest.Store(nil)
	return s.ledger.SetRetryRules(ctx, configured)
}

func (s *Service) report(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, ledger.ErrWrite) {
		s.options.Logger.Warn(what, "error", err)
	}
}

// lane is one rule's work in one queue.
type lane struct {
	rule  string
	queue ledger.Place
}

// standing is what the ledger says of the rules at one time.
type standing struct {
	entries *Entries
	rules   map[string]ledger.RetryRule
	open    map[lane]*ledger.Job
	// It serves until changed closes, or until a time.
	changed <-chan struct{}
	until   time.Time
}

func (s *Service) readStanding(ctx context.Context) (st *standing, err error) {
	st = &standing{entries: s.entries.Load(), open: map[lane]*ledger.Job{}, changed: s.ledger.Changed(), until: time.Now().Add(lookEvery)}
	if st.rules, err = s.ledger.RetryRules(ctx); err != nil {
		return nil, err
	}
	for name, reach := range st.entries.reaches() {
		if rule := st.rules[name]; !reach.Within(&rule.Reach) {
			rule.Since = 0 // It has changed, and that is not recorded yet.
			st.rules[name] = rule
		}
	}
	jobs, err := s.ledger.OpenJobs(ctx)
	if err != nil {
		return nil, err
	}
	for i := range jobs {
		if terms := &jobs[i].Terms; terms.Rule != "" && len(terms.Places) > 0 {
			st.open[lane{terms.Rule, terms.Places[0]}] = &jobs[i]
		}
	}
	s.latest.Store(st)
	return st, nil
}

// recentStanding spares each row of a list its own reads.
func (s *Service) recentStanding(ctx context.Context) (*standing, error) {
	if st := s.latest.Load(); st != nil && st.entries == s.entries.Load() && time.Now().Before(st.until) {
		select {
		case <-st.changed:
		default:
			return st, nil
		}
	}
	return s.readStanding(ctx)
}

// held says why an attempt that is due at a time cannot be counted on, or is empty.
func (s *Service) held(st *standing, l lane, due message.Instant) string {
	switch job := st.open[l]; {
	case s.options.ReadOnly:
		return "this server is read-only"
	case st.rules[l.rule].PausedBy != "":
		return "the rule is paused"
	case job != nil && job.State == ledger.JobPaused:
		return fmt.Sprintf("the rule's job %d is paused", job.ID)
	case s.ledger.Now().Sub(due) > Grace:
		return "its attempt is overdue"
	}
	return ""
}

// Outlook says what a rule will do about a leg. It is nil if no rule fits.
func (s *Service) Outlook(ctx context.Context, item *ledger.Item, leg *message.Leg) (*Outlook, error) {
	queue := ledger.Place{VHost: item.VHost, Queue: leg.Queue}
	if leg.State != message.StateDead || len(s.Entries().Of(queue)) == 0 {
		return nil, nil
	}
	st, err := s.recentStanding(ctx)
	if err != nil {
		return nil, err
	}
	o := outlook(st.entries.Of(queue), st.rules, item, leg)
	if o != nil && o.At != 0 {
		if o.Why = s.held(st, lane{o.Rule.Name, queue}, o.At); o.Why != "" {
			o.At = 0
		}
	}
	return o, nil
}

// Run starts the jobs that are due until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	s.report(ctx, "cannot record the retry rules", s.record(ctx))
	rests := map[lane]time.Time{}
	for {
		began, wait := time.Now(), lookEvery
		if len(s.Entries()) > 0 && !s.options.ReadOnly {
			if err := s.startDue(ctx, rests); err != nil {
				s.report(ctx, "cannot apply the retry rules", err)
				wait = 5 * time.Second
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(wait, min(idleFactor*time.Since(began), longestRest))):
		}
	}
}

// startDue notes in rests until when each lane is left alone.
func (s *Service) startDue(ctx context.Context, rests map[lane]time.Time) error {
	if err := s.record(ctx); err != nil {
		return err
	}
	due := map[lane][]ledger.Page{}
	st, err := s.survey(ctx, func(st *standing, queue ledger.Place, page ledger.Page, p *part) {
		if l := (lane{p.rule, queue}); p.rule != "" && p.due <= s.ledger.Now() && st.open[l] == nil && st.rules[p.rule].PausedBy == "" && time.Now().After(rests[l]) {
			due[l] = append(due[l], page)
		}
	})
	if err != nil {
		return err
	}
	for l, until := range rests {
		if time.Now().After(until) {
			delete(rests, l)
		}
	}
	for l, pages := range due {
		rest, err := s.start(ctx, st, l, pages)
		if rests[l] = time.Now().Add(min(rest, longestRest)); err != nil && !errors.Is(err, ledger.ErrRuleHeld) {
			s.report(ctx, "a retry rule could not start its job", fmt.Errorf("%s, in %s: %w", l.rule, l.queue.Queue, err))
		}
	}
	return nil
}

// start replays a lane's due legs, and says how long the lane then rests.
func (s *Service) start(ctx context.Context, st *standing, l lane, pages []ledger.Page) (time.Duration, error) {
	rules, now := st.entries.Of(l.queue), s.ledger.Now()
	rule := &rules[slices.IndexFunc(rules, func(r Rule) bool { return r.Name == l.rule })]
	job, err := s.replays.Replay(ctx, actor.Actor{Name: "retry rule " + rule.Name, Source: "configuration"}, replay.Request{
		Rule: rule.Name, Reason: fmt.Sprintf("the cause fits %.200s", rule.Cause),
		Filter:    ledger.Filter{State: message.StateDead, VHost: l.queue.VHost, Queue: l.queue.Queue, Pages: pages},
		Selection: fmt.Sprintf("state=dead vhost=%s queue=%s; those that are due", l.queue.VHost, l.queue.Queue),
		Only: func(item *ledger.Item, leg *message.Leg) bool {
			o := outlook(rules, st.rules, item, leg)
			return o != nil && o.Rule == rule && o.At != 0 && o.At <= now
		},
	})
	if refused := refusal.Of(err); refused != nil && refused.Code == refusal.NothingMatches || errors.Is(err, ledger.ErrRuleHeld) {
		return time.Second, nil // A person got there first.
	} else if err != nil {
		return longestRest, err
	}
	return slices.Min(rule.After)/2 + time.Duration(job.Total)*restPerLeg, nil
}

// Steer pauses or resumes a rule. The verb is ledger.VerbPauseRule or ledger.VerbResumeRule.
func (s *Service) Steer(ctx context.Context, verb ledger.Verb, who actor.Actor, rule *Rule, reason string) error {
	defer s.latest.Store(nil)
	if err := s.record(ctx); err != nil {
		return err
	}
	changed, err := s.ledger.SteerRetryRule(ctx, rule.Name, ledger.Action{Verb: verb, Actor: who.Name, Source: who.Source, Reason: reason})
	if err != nil || changed {
		return err
	} else if verb == ledger.VerbPauseRule {
		return refusal.New(refusal.Conflict, "the rule %s is paused already", rule.Name)
	}
	return refusal.New(refusal.Conflict, "the rule %s is not paused", rule.Name)
}

// Status is how a rule stands.
type Status struct {
	*Rule
	// Since is when it first appeared. It takes no earlier death.
	Since message.Instant
	// PausedBy is empty unless it is paused, and Why is their reason.
	PausedBy, Why string
	PausedAt      message.Instant
	// Stalled has, for each queue in which it waits for a person, its paused job.
	Stalled map[ledger.Place]message.ActionID
}

// Statuses lists the rules in the order of the configuration file.
func (s *Service) Statuses(ctx context.Context) (all []Status, _ error) {
	if len(s.Entries()) == 0 {
		return nil, nil
	}
	st, err := s.recentStanding(ctx)
	if err != nil {
		return nil, err
	}
	for _, entry := range *st.entries {
		for i := range entry.Rules {
			stored := st.rules[entry.Rules[i].Name]
			status := Status{&entry.Rules[i], stored.Since, stored.PausedBy, stored.Why, stored.PausedAt, map[ledger.Place]message.ActionID{}}
			for l, job := range st.open {
				if l.rule == status.Name && job.State == ledger.JobPaused {
					status.Stalled[l.queue] = job.ID
				}
			}
			if !slices.ContainsFunc(all, func(other Status) bool { return other.Name == status.Name }) {
				all = append(all, status)
			}
		}
	}
	return all, nil
}
