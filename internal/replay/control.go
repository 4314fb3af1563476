package replay

import (
	"context"
	"fmt"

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
		case failing(job):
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
		job.State, job.Why = ledger.JobCancelled, "cancelled by "+who.Name
		return !was.Over()
	})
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
