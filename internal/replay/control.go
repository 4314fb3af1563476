package replay

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

// Pause stops a job from starting more legs. Those already started are still sent.
func (s *Service) Pause(ctx context.Context, who actor.Actor, id message.ActionID) error {
	return s.control(ctx, ledger.VerbPause, who, id, func(job *ledger.Job) bool {
		was := job.State
		job.State, job.Why = ledger.JobPaused, "paused by "+who.Name
		return was == ledger.JobRunning
	})
}

// Resume lets a paused job go on. One that its canary stopped over failures begins again with a first, small stage.
func (s *Service) Resume(ctx context.Context, who actor.Actor, id message.ActionID) error {
	defer s.wake()
	return s.control(ctx, ledger.VerbResume, who, id, func(job *ledger.Job) bool {
		was := job.State
		switch {
		case !job.Terms.Canary:
		case failing(job) || job.Stage.Refilled:
			job.Stage = stageOf(job, firstStage)
		case job.Stage.Stalled:
			job.Stage = nextStage(job)
		}
		job.State, job.Why = ledger.JobRunning, ""
		return was == ledger.JobPaused
	})
}

// Cancel ends a job. The legs that it has not reached stay as they are.
func (s *Service) Cancel(ctx context.Context, who actor.Actor, id message.ActionID) error {
	return s.control(ctx, ledger.VerbCancel, who, id, func(job *ledger.Job) bool {
		was := job.State
		why := "cancelled by " + who.Name
		if strings.HasPrefix(job.Why, canarySays) {
			why += " after a pause by the " + job.Why
		}
		if job.Terms.Rule != "" {
			why += ", which paused its rule"
		}
		job.State, job.Why = ledger.JobCancelled, why
		return !was.Over()
	})
}

// Explain adds what a running job is waiting for, if that is the broker or a leader.
func (s *Service) Explain(job *ledger.Job) {
	runsJobs := func(n ledger.NodeStatus) bool { return n.Leader && n.Priority != ledger.LastResort }
	if job.State == ledger.JobRunning && s.ledger.IsShared() && !slices.ContainsFunc(s.ledger.Nodes(), runsJobs) {
		job.Waiting = "no node that can run jobs is leading; a read-only one cannot"
		return
	}
	if job.State != ledger.JobRunning || job.Verb != ledger.VerbReplay {
		return
	}
	for _, status := range s.brokers() {
		if (!status.Connected || status.Blocked) && status.Reason != "" &&
			slices.ContainsFunc(job.Terms.Places, func(p ledger.Place) bool { return p.VHost == status.VHost }) {
			job.Waiting = "the broker cannot be reached: " + status.Reason
			if status.Connected {
				job.Waiting = "the broker is blocking publishers: " + status.Reason
			}
		}
	}
}

// control commits change with its audit record, unless change reports that it does not apply.
func (s *Service) control(ctx context.Context, verb ledger.Verb, who actor.Actor, id message.ActionID, change func(*ledger.Job) bool) error {
	action := ledger.Action{Verb: verb, Actor: who.Name, Source: who.Source, Detail: fmt.Sprint("job=", id)}
	return s.ledger.SteerJob(ctx, id, &action, func(job *ledger.Job) error {
		if was := job.State; !change(job) {
			return refusal.New(refusal.Conflict, "cannot %s job %d: it is %s", verb, id, was)
		}
		return nil
	})
}
