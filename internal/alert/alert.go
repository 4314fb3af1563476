// Package alert compares figures with thresholds, and calls a webhook when an
// alert fires, when it first becomes critical, and when it resolves.
//
// What is firing and what has still to be sent are saved together, before
// anything is sent, so a restart neither repeats a notification nor loses one.
// Only a crash between a send and its record repeats it, with the same id.
package alert

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stuck"
)

const (
	// Calm is how long a figure must be within its thresholds before its alert resolves.
	Calm = time.Minute
	// Kept is how many notifications are remembered, sent or not.
	Kept = 200

	judgeEvery = 5 * time.Second
	saveLimit  = 5 * time.Second
)

// Options are a Service's settings. Rules and Stuck are required.
type Options struct {
	Rules []Rule
	// Stuck gives the latest report of stuck messages, or nil.
	Stuck func() *stuck.Report
	// Webhook is nil if there is none.
	Webhook *Webhook
	Logger  *slog.Logger
}

// Alert is a rule and its current state.
type Alert struct {
	Rule
	Level Level
	// Value is nil if there is no data.
	Value *float64
	// Queues are those that contribute most to the figure.
	Queues []string
	// Since is when it fired. Calming marks one that fires still, though its figure is back within the thresholds.
	Since   message.Instant
	Calming bool
}

// episode is an alert from its firing to its resolving.
type episode struct {
	Level, Peak      Level
	Since, CalmSince message.Instant
}

type saved struct {
	Firing map[Name]episode
	// History is oldest first.
	History []Notification
}

// Service judges the alerts. It is safe for concurrent use.
type Service struct {
	ledger  *ledger.Ledger
	options Options
	began   message.Instant
	// queued wakes the sender.
	queued chan struct{}

	saving   sync.Mutex
	snapshot *ledger.Snapshot[saved]

	mu       sync.Mutex
	state    saved
	readings readings
}

// Open reads what was firing, and what was unsent, when the ledger was last closed.
func Open(ctx context.Context, l *ledger.Ledger, options Options) (s *Service, err error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	s = &Service{ledger: l, options: options, began: l.Now(), queued: make(chan struct{}, 1)}
	if s.snapshot, s.state, err = ledger.OpenSnapshot[saved](ctx, l, "alerts"); err != nil {
		return nil, err
	}
	if s.state.Firing == nil {
		s.state.Firing = map[Name]episode{}
	}
	return s, nil
}

// Run judges and notifies until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	var sender sync.WaitGroup
	defer sender.Wait()
	sender.Go(func() { s.notify(ctx) })
	for {
		if err := s.Judge(ctx, time.Now()); err != nil && ctx.Err() == nil {
			s.options.Logger.Warn("cannot judge some alerts", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(judgeEvery):
		}
	}
}

// Judge measures every alert at a time, which is now outside tests, and queues a notification of each change.
func (s *Service) Judge(ctx context.Context, now time.Time) error {
	at := message.InstantOf(now)
	measured, err := s.measure(ctx, at)
	s.mu.Lock()
	s.readings = measured
	for i := range s.options.Rules {
		rule := &s.options.Rules[i]
		if r, known := measured[rule.Name]; known || rule.Off {
			s.step(rule, r, at)
		} else if e, firing := s.state.Firing[rule.Name]; firing {
			e.CalmSince = 0 // Time without a measurement does not count towards resolving.
			s.state.Firing[rule.Name] = e
		}
	}
	s.mu.Unlock()
	s.save(ctx)
	select {
	case s.queued <- struct{}{}:
	default:
	}
	return err
}

func (s *Service) step(rule *Rule, r reading, now message.Instant) {
	level := rule.levelOf(r.value)
	e, firing := s.state.Firing[rule.Name]
	switch {
	case level != OK:
		e.Level, e.Since, e.CalmSince = level, cmp.Or(e.Since, now), 0
		if level.Rank() > e.Peak.Rank() {
			e.Peak = level
			s.queue(Firing, rule, r, e, now)
		}
	case !firing:
		return
	case rule.Off || e.CalmSince != 0 && now.Sub(e.CalmSince) >= Calm:
		delete(s.state.Firing, rule.Name)
		s.queue(Resolved, rule, r, e, now)
		return
	default:
		e.CalmSince = cmp.Or(e.CalmSince, now)
	}
	s.state.Firing[rule.Name] = e
}

func (s *Service) queue(status Status, rule *Rule, r reading, e episode, now message.Instant) {
	n := Notification{
		ID: rand.Text(), Status: status, Alert: rule.Name, Level: e.Peak, Summary: rule.Summary(r.value), Queues: r.queues,
		Value: r.value, Threshold: rule.Threshold(e.Peak), Unit: rule.Unit, Path: rule.Path, At: now, Since: e.Since, Delivery: NoWebhook,
	}
	if s.options.Webhook != nil {
		n.Delivery = Waiting
	}
	s.state.History = append(s.state.History[max(len(s.state.History)+1-Kept, 0):], n)
	s.options.Logger.Warn("an alert is "+string(status), "alert", rule.Name, "summary", n.Summary)
}

// save is allowed to fail: a ledger that cannot write is when notifications matter most. The next Judge tries again.
func (s *Service) save(ctx context.Context) {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	state := saved{maps.Clone(s.state.Firing), slices.Clone(s.state.History)}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveLimit)
	defer cancel()
	if err := s.snapshot.Save(ctx, state); err != nil && !errors.Is(err, ledger.ErrWrite) {
		s.options.Logger.Warn("cannot save the alerts", "error", err)
	}
}

// Alerts lists every alert, in the order of the rules.
func (s *Service) Alerts() []Alert {
	s.mu.Lock()
	defer s.mu.Unlock()
	alerts := make([]Alert, len(s.options.Rules))
	for i, rule := range s.options.Rules {
		r, e := s.readings[rule.Name], s.state.Firing[rule.Name]
		if rule.Off && rule.Name == BackupAge {
			r = reading{}
		}
		alerts[i] = Alert{rule, cmp.Or(e.Level, OK), r.value, r.queues, e.Since, e.CalmSince != 0}
	}
	return alerts
}

// Firing lists the alerts that are firing, worst first.
func (s *Service) Firing() []Alert {
	firing := slices.DeleteFunc(s.Alerts(), func(a Alert) bool { return a.Level == OK })
	slices.SortStableFunc(firing, func(a, b Alert) int { return b.Level.Rank() - a.Level.Rank() })
	return firing
}

// History lists the latest notifications, newest first.
func (s *Service) History() []Notification {
	s.mu.Lock()
	defer s.mu.Unlock()
	history := slices.Clone(s.state.History)
	slices.Reverse(history)
	return history
}
