package alert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/verdict"
)

// With fewer than these, one failure would be a large share. It shows as a dead message instead.
const (
	leastPublishes     = 20
	leastCompensations = 10
)

// reading is an alert's figure in one place. The zero reading is unknown, and leaves the alert as it is.
type reading struct {
	known bool
	// value is nil if nothing is left to measure, which is evidence too.
	value *float64
	// few marks a rate of too few messages to fire on. It can still resolve.
	few bool
	// note stands for the figure in a summary. It never holds a user's or the broker's words.
	note string
	// doubt is why an unknown reading is so.
	doubt verdict.Verdict
}

func measured[T int | float64](value T) reading {
	return reading{known: true, value: new(float64(value))}
}

func unknown(doubt verdict.Verdict) reading { return reading{doubt: doubt} }

func failed(err error) reading {
	return unknown(verdict.Doubt(err.Error(), "the ledger must be readable"))
}

func ofCondition(v verdict.Verdict, level Level, note string) reading {
	switch v.State {
	case verdict.Unwell:
		return reading{known: true, value: new(float64(level.Rank())), note: note}
	case verdict.Well:
		return measured(0)
	default:
		return unknown(v)
	}
}

// facts are what the alerts are judged on. Finding them reads counters, never messages.
type facts struct {
	*health.Report
	now message.Instant
	// crashed means that Tracker has crashed lately.
	crashed bool
	// whole has the readings of the rules that are not per place.
	whole map[Name]reading
	// paused has the queues of the replays that their canaries have paused. It is nil if the jobs cannot be read.
	paused map[topology.Destination]bool
	// left has, for the queues with retry rules, the dead that no rule is going to retry.
	left map[topology.Destination]deaths
}

func (s *Service) measure(ctx context.Context, now message.Instant) (*facts, error) {
	f := &facts{Report: s.options.Health(ctx), now: now}
	f.whole = map[Name]reading{
		BrokerUnreachable: ofCondition(f.Reachable.Verdict, Critical, ""),
		BrokerBlocked:     ofCondition(f.Accepting.Verdict, Critical, ""),
		LedgerFailing:     ofCondition(verdict.Worst(f.Writing.Verdict, f.Reading.Verdict), Critical, ""),
	}
	f.readStorage()
	return f, errors.Join(f.readGaps(ctx, s.ledger), f.readBackup(ctx, s.ledger, s.noBackupSince()), f.readJobs(ctx, s.ledger), f.readRetries(ctx, s.options.Retries))
}

// read is a rule's reading for one queue or exchange.
func (f *facts) read(name Name, r *health.Record) reading {
	confirms, compensations := cmp.Or(r.Confirms, &ledger.Tally{}), cmp.Or(r.Compensations, &ledger.Tally{})
	switch dead := f.deathsIn(r); {
	case name == ConfirmRate && r.IsExchange && confirms.Rated > 0:
		// Each re-send is rated too, so a few messages that keep failing would otherwise pass for many.
		return rate(confirms.Confirmed, confirms.Rated, confirms.Rated-confirms.Compensations < leastPublishes)
	case name == ConfirmRate && !r.IsExchange:
		return reading{known: true}
	case name == CompensationSuccess && compensations.Compensations > 0:
		return rate(compensations.Compensated, compensations.Compensations, compensations.Compensations < leastCompensations)
	case name == CompensationLatency && compensations.CompensationLatency.Count > 0:
		p95, _ := compensations.CompensationLatency.Quantile(0.95)
		return measured(p95.Seconds())
	case name == ConfirmRate || name == CompensationSuccess || name == CompensationLatency:
		if r.Dead+r.Failing > 0 {
			return unknown(verdict.Doubt("nothing has been sent lately, and failed messages remain", "replay or kill them"))
		}
	case name == DeadCount && dead.count > 0:
		return measured(dead.count)
	case name == DeadAge && dead.count > 0:
		return measured(max(f.now.Sub(dead.oldest).Truncate(time.Second).Seconds(), 0))
	case name == NewGroups && dead.count > 0:
		return measured(dead.newGroups)
	case name == Stuck && r.Flow.State == verdict.Unknown:
		return unknown(r.Flow)
	case name == Stuck:
		return measured(r.Stuck)
	case name == QueueDown && r.Down != "":
		return ofCondition(verdict.Bad("down"), Critical, "")
	case name == QueueDown && !r.IsExchange && r.CountedAt == 0 && !r.Flow.IsWell():
		return unknown(verdict.Doubt(r.Flow.Why, r.Flow.ToKnow))
	case name == Untracked && r.Tracking.Lost:
		return ofCondition(r.Tracking.Verdict(), Warning, fmt.Sprintf("%d%% is tracked", int(*r.Tracking.Share*100)))
	case name == Capture && r.CaptureState == capture.Waiting:
		return ofCondition(r.Capture, Warning, string(r.CaptureState))
	case name == Capture && r.CaptureState != "":
		return ofCondition(r.Capture, Critical, string(r.CaptureState))
	}
	return f.readAbsent(name, r.Destination)
}

func rate(part, whole int64, few bool) reading {
	r := measured(float64(part) / float64(whole))
	r.few = few
	return r
}

// readAbsent is the reading for a place that shows no sign of the trouble. That is good news only if a sign would have shown.
func (f *facts) readAbsent(name Name, place topology.Destination) reading {
	switch {
	case name == JobPaused && f.paused[place]:
		return ofCondition(verdict.Bad("paused"), Warning, "by its canary")
	case name == JobPaused && f.paused != nil:
		return measured(0)
	case name == JobPaused:
		return unknown(verdict.Doubt("the jobs cannot be read", "the ledger must be readable"))
	case !f.Reachable.IsWell() || !f.Writing.IsWell() || !f.Reading.IsWell() || name == ConfirmRate && !f.Accepting.IsWell():
		return unknown(verdict.Doubt("the broker or the ledger is not known to work", "mend that first"))
	case name == DeadCount || name == NewGroups:
		return measured(0)
	case name != DeadAge && !f.Current:
		return unknown(f.Coverage)
	case slices.Contains([]Name{DeadAge, ConfirmRate, CompensationSuccess, CompensationLatency}, name):
		return reading{known: true, note: "no failed message is left"}
	default:
		return measured(0)
	}
}

// readGaps leaves out the crash of a lone server: nothing passes through Tracker while it is down, and what goes round it is Untracked.
func (f *facts) readGaps(ctx context.Context, l *ledger.Ledger) error {
	gaps, err := l.Gaps(ctx, f.now.Add(-health.RecentWindow))
	f.crashed = slices.ContainsFunc(gaps, ledger.Gap.IsCrash)
	if f.whole[Gaps] = measured(len(slices.DeleteFunc(gaps, ledger.Gap.HadNoTraffic))); err != nil {
		f.whole[Gaps] = failed(err)
	}
	return err
}

// readBackup counts from began if there has never been one.
func (f *facts) readBackup(ctx context.Context, l *ledger.Ledger, began message.Instant) error {
	last, err := l.LastBackup(ctx)
	if f.whole[BackupAge] = measured(max(f.now.Sub(cmp.Or(last, began)).Truncate(time.Second).Seconds(), 0)); err != nil {
		f.whole[BackupAge] = failed(err)
	}
	return err
}

// noBackupSince is when the wait for a first backup began. A restart must not resolve the alert by beginning it anew.
func (s *Service) noBackupSince() message.Instant {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.episodes[Key{Name: BackupAge}]; e != nil {
		return min(s.began, e.Since.Add(-time.Duration(s.rule(BackupAge).Warning*float64(time.Second))))
	}
	return s.began
}

func (f *facts) readJobs(ctx context.Context, l *ledger.Ledger) error {
	jobs, err := l.OpenJobs(ctx)
	if err != nil {
		return err
	}
	f.paused = map[topology.Destination]bool{}
	for _, job := range jobs {
		if job.State != ledger.JobPaused || !strings.HasPrefix(job.Why, "canary") {
			continue
		}
		var first ledger.Place
		if len(job.Terms.Places) > 0 {
			first = job.Terms.Places[0]
		}
		f.paused[topology.Destination{Place: topology.Place{VHost: first.VHost, Name: cmp.Or(first.Queue, ledger.NoQueue)}}] = true
	}
	return nil
}

func (f *facts) readStorage() {
	storage := &f.Storage
	if !f.Reading.IsWell() && storage.Damage.Places == 0 {
		unread := unknown(verdict.Doubt(f.Reading.Why, "the ledger must be readable"))
		f.whole[LedgerDamaged], f.whole[LedgerSize], f.whole[FailuresRemoved] = unread, unread, unread
		return
	}
	f.whole[LedgerDamaged], f.whole[LedgerSize], f.whole[FailuresRemoved] = measured(storage.Damage.Places), measured(0), measured(0)
	if storage.Removal != nil {
		f.whole[FailuresRemoved] = measured(1)
	}
	if o := storage.Overrun; o != nil {
		f.whole[LedgerSize] = measured(math.Ceil(float64(o.Used-o.Limit) / (1 << 20)))
	} else if !storage.SizeKnown {
		f.whole[LedgerSize] = unknown(verdict.Doubt("retention has not measured the ledger yet", "wait a minute"))
	}
}
