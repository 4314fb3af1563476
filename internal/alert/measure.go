package alert

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stats"
	"github.com/tracker/tracker/internal/stuck"
)

const (
	confirmWindow = 5 * time.Minute
	recentWindow  = 15 * time.Minute
	// With fewer than these, one failure would be a large share. It shows as a dead message instead.
	leastPublishes     = 20
	leastCompensations = 10
	namedQueues        = 3
)

// reading is an alert's figure, which is nil if there is no data.
type reading struct {
	value *float64
	// queues are those that contribute most to the figure.
	queues []string
}

type readings map[Name]reading

// measure reads counters, never messages. An alert that cannot be measured is left out, and so stays as it is.
func (s *Service) measure(ctx context.Context, now message.Instant) (readings, error) {
	r := readings{}
	r.stuck(s.options.Stuck())
	return r, errors.Join(r.rates(ctx, s.ledger, now), r.dead(ctx, s.ledger, now), r.gaps(ctx, s.ledger, now), r.health(ctx, s.ledger),
		r.backup(ctx, s.ledger, now, s.noBackupSince()))
}

// noBackupSince is when the wait for a first backup began. A restart must not resolve the alert by beginning it anew.
func (s *Service) noBackupSince() message.Instant {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rule := range s.options.Rules {
		if e, firing := s.state.Firing[BackupAge]; firing && rule.Name == BackupAge {
			return min(s.began, e.Since.Add(-time.Duration(rule.Warning*float64(time.Second))))
		}
	}
	return s.began
}

func (r readings) rates(ctx context.Context, l *ledger.Ledger, now message.Instant) error {
	publishes, err := stats.Read(ctx, l, now.Add(-confirmWindow), 0, ledger.Filter{})
	if err != nil {
		return err
	}
	compensations, err := stats.Read(ctx, l, now.Add(-recentWindow), 0, ledger.Filter{})
	if err != nil {
		return err
	}
	var confirms, successes, latency reading
	if publishes.Answered >= leastPublishes {
		confirms.value = publishes.ConfirmRate
	}
	if compensations.CompensationAttempts >= leastCompensations {
		successes.value = compensations.CompensationSuccessRate
	}
	if compensations.CompensationLatency != nil {
		latency.value = &compensations.CompensationLatency.P95
	}
	r[ConfirmRate], r[CompensationSuccess], r[CompensationLatency] = confirms, successes, latency
	return nil
}

// counted adds up counts by queue.
func counted(counts map[string]int) reading {
	total := 0
	for _, count := range counts {
		total += count
	}
	delete(counts, "")
	queues := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return reading{new(float64(total)), queues[:min(len(queues), namedQueues)]}
}

func (r readings) dead(ctx context.Context, l *ledger.Ledger, now message.Instant) error {
	facets, err := l.Facets(ctx, message.StateDead)
	if err != nil {
		return err
	}
	dead, fresh, groups, oldest := map[string]int{}, map[string]int{}, map[ledger.Route]message.Instant{}, reading{}
	for _, f := range facets {
		dead[f.Queue] += f.Count
		group := ledger.Route{VHost: f.VHost, Queue: f.Queue, Cause: f.Cause}
		groups[group] = min(cmp.Or(groups[group], f.First), f.First)
		if age := max(now.Sub(f.First).Truncate(time.Second).Seconds(), 0); oldest.value == nil || age > *oldest.value {
			oldest = reading{&age, counted(map[string]int{f.Queue: 1}).queues}
		}
	}
	for group, first := range groups {
		if now.Sub(first) < recentWindow {
			fresh[group.Queue]++
		}
	}
	r[DeadCount], r[DeadAge], r[NewGroups] = counted(dead), oldest, counted(fresh)
	return nil
}

func (r readings) stuck(report *stuck.Report) {
	if report == nil {
		return
	}
	counts := map[string]int{}
	for _, group := range report.Groups {
		counts[group.Name] += group.Count
	}
	switch {
	case len(counts) == 0 && report.InDoubt() > 0:
		// A queue in doubt may still be stuck, so it must not resolve the alert.
	case report.Observed == 0:
		r[Stuck] = reading{}
	default:
		r[Stuck] = counted(counts)
	}
}

func (r readings) gaps(ctx context.Context, l *ledger.Ledger, now message.Instant) error {
	gaps, err := l.Gaps(ctx, now.Add(-recentWindow))
	if err == nil {
		r[Gaps] = reading{value: new(float64(len(gaps)))}
	}
	return err
}

// backup counts from the start if there has never been one.
func (r readings) backup(ctx context.Context, l *ledger.Ledger, now, began message.Instant) error {
	last, err := l.LastBackup(ctx)
	if err == nil {
		r[BackupAge] = reading{value: new(max(now.Sub(cmp.Or(last, began)).Truncate(time.Second).Seconds(), 0))}
	}
	return err
}

func (r readings) health(ctx context.Context, l *ledger.Ledger) error {
	health, err := l.Health(ctx)
	if err != nil {
		return err
	}
	var over, removed float64
	if o := health.Overrun; o != nil {
		over = math.Ceil(float64(o.Used-o.Limit) / (1 << 20))
	}
	if health.Removal != nil {
		removed = 1
	}
	r[LedgerDamaged], r[FailuresRemoved] = reading{value: new(float64(health.Damage.Places))}, reading{value: &removed}
	// Just after a start, retention has yet to say, and that must not resolve the alert.
	if health.SizeKnown {
		r[LedgerSize] = reading{value: &over}
	}
	return nil
}
