package replay

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// legsPerCommit is the most legs that a job starts in one transaction.
	legsPerCommit = 1024
	// maxUnsettled bounds a job's replays that the broker has not answered, and so what a pause cannot stop.
	maxUnsettled = 4 * legsPerCommit
	// jobTick is how often a running job is looked at while nothing changes.
	jobTick = 50 * time.Millisecond
)

// progress is what is known of a running job beyond the ledger. A restart makes it anew.
type progress struct {
	limiter *rate.Limiter
	watch   watch
}

func (s *Service) runJobs(ctx context.Context) {
	known := map[message.ActionID]*progress{}
	for ctx.Err() == nil {
		changed := s.ledger.Changed()
		err := s.advanceJobs(ctx, known)
		s.report(ctx, "cannot carry a job forward", err)
		var tick <-chan time.Time
		switch {
		case err != nil:
			changed, tick = nil, time.After(time.Second)
		case len(known) > 0:
			tick = time.After(jobTick)
		case s.ledger.IsShared(): // Another node may start one.
			changed, tick = nil, time.After(2*jobTick)
		default:
			changed = nil
		}
		select {
		case <-ctx.Done():
		case <-s.jobsChanged:
		case <-s.publisher.RunningLow():
			// A job makes room by the answers that it can read. Without this, the broker would idle until the next fold.
			_ = s.ledger.Sync(ctx) // The ledger reports a failure itself.
		case <-changed:
		case <-tick:
		}
	}
}

// advanceJobs gives each running job one turn, and leaves exactly those jobs in known.
func (s *Service) advanceJobs(ctx context.Context, known map[message.ActionID]*progress) error {
	jobs, err := s.ledger.OpenJobs(ctx)
	jobs = slices.DeleteFunc(jobs, func(job ledger.Job) bool { return job.State != ledger.JobRunning || job.Verb == ledger.VerbErase })
	maps.DeleteFunc(known, func(id message.ActionID, _ *progress) bool {
		return !slices.ContainsFunc(jobs, func(job ledger.Job) bool { return job.ID == id })
	})
	for i := range jobs {
		job := &jobs[i]
		if known[job.ID] == nil {
			known[job.ID] = newProgress(job)
		}
		err = errors.Join(err, s.advance(ctx, job, known[job.ID]))
	}
	return err
}

func newProgress(job *ledger.Job) *progress {
	p := &progress{}
	if perSecond := job.Terms.Rate; perSecond > 0 {
		// The token bucket starts empty and holds two ticks' worth, so that a resumed job does not begin with a burst.
		burst := int(min(perSecond*2*jobTick.Seconds(), legsPerCommit)) + 1
		p.limiter = rate.NewLimiter(rate.Limit(perSecond), burst)
		p.limiter.AllowN(time.Now(), burst)
	}
	return p
}

func (s *Service) advance(ctx context.Context, job *ledger.Job, p *progress) error {
	room := min(job.Remaining(), legsPerCommit)
	if job.Verb == ledger.VerbReplay {
		switch {
		case job.Remaining() == 0 && job.Unsettled() == 0:
			return s.decide(ctx, job, func(job *ledger.Job) { job.State = ledger.JobDone })
		case job.Remaining() == 0:
			return nil
		case job.Terms.Canary && (failing(job) || job.Started >= job.Stage.Allowed):
			return s.evaluateStage(ctx, job, &p.watch)
		case len(job.Stage.Depths) < len(job.Terms.DeadLetterQueues):
			if !s.flowing(job.Terms.Places) {
				return nil
			} else if depths := s.depths(ctx, job.Terms.DeadLetterQueues); depths != nil {
				return s.decide(ctx, job, func(job *ledger.Job) { job.Stage.Depths = depths })
			}
			return nil
		case job.Terms.Canary:
			room = min(room, job.Stage.Allowed-job.Started)
		}
		if p.limiter != nil {
			// Wait for several tokens, since a commit for each one would keep the ledger's writer busy.
			if tokens := int(p.limiter.Tokens()); tokens >= min(room, p.limiter.Burst()/4) {
				room = min(room, tokens)
			} else {
				room = 0
			}
		}
		if room <= 0 || job.Unsettled()+room > maxUnsettled || !s.flowing(job.Terms.Places) {
			return nil
		}
		if p.limiter != nil {
			p.limiter.AllowN(time.Now(), room)
		}
	}
	_, err := s.ledger.AdvanceJob(ctx, job.ID, room, act)
	return err
}

// decide makes an automatic change to a job, unless an operator has stopped it meanwhile.
func (s *Service) decide(ctx context.Context, job *ledger.Job, change func(*ledger.Job)) error {
	return s.ledger.SteerJob(ctx, job.ID, nil, func(latest *ledger.Job) error {
		if latest.State == ledger.JobRunning {
			change(latest)
		}
		return nil
	})
}
