package ops

import (
	"context"
	"slices"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
)

const changedSinceRequest replay.Obstacle = "it has changed since the request was made"

// Decision is what a second person makes of a job that awaits approval.
type Decision struct {
	Reason string
	// Override lets an admin run it without a second person. It needs a reason, and the team is told.
	Override bool
}

// Review is a job that awaits approval, as whoever decides sees it.
type Review struct {
	Job query.Job
	// Preview is of the legs that were frozen when it was asked for. Those that have changed since are left out.
	Preview
	// Edit is set if it sends an edit of one message.
	Edit *query.Edit
	// CannotApprove says why the reader may not approve it, or is empty.
	CannotApprove string
	MayOverride   bool
}

// holdsAll reports whether an actor has a role in every place that a request touches.
func (s *Service) holdsAll(by actor.Actor, least actor.Role, request *ledger.Approval) bool {
	return request.Within(s.parts.Scope(by, least))
}

// awaiting returns the job that a text is the number of, if it awaits approval.
func (s *Service) awaiting(ctx context.Context, by actor.Actor, number string) (query.Job, *query.Reader, error) {
	reader, err := s.begin(by, Approve)
	if err != nil {
		return query.Job{}, nil, err
	}
	job, err := reader.Job(ctx, number)
	if err != nil {
		return query.Job{}, nil, err
	} else if err := s.parts.Replays.Awaits(&job); err != nil {
		return query.Job{}, nil, err
	} else if !s.holdsAll(by, actor.Operator, job.Terms.Approval) {
		return query.Job{}, nil, refusal.New(refusal.Forbidden, "job %d needs an operator of every team that it touches, and %s has %s", job.ID, by.Name, by.Roles())
	}
	return job, reader, nil
}

func ownRequest(by actor.Actor, job *query.Job) error {
	if by.SamePerson(job.Actor) {
		return refusal.New(refusal.Forbidden, "%s asked for job %d, so it needs another operator's approval; in an emergency an admin can override that", job.Actor, job.ID)
	}
	return nil
}

// Review shows what a job that awaits approval would do. With reveal, an edit's secrets are not masked, which is audited.
func (s *Service) Review(ctx context.Context, by actor.Actor, number string, reveal bool) (v Review, err error) {
	var reader *query.Reader
	if v.Job, reader, err = s.awaiting(ctx, by, number); err != nil {
		return v, err
	}
	if err := ownRequest(by, &v.Job); err != nil {
		v.CannotApprove = err.Error()
	}
	v.MayOverride = s.holdsAll(by, actor.Admin, v.Job.Terms.Approval)
	r, err := s.parts.Replays.Requested(ctx, &v.Job)
	if err != nil {
		return v, err
	}
	if v.Preview, err = s.preview(ctx, v.Job.Verb, r); err != nil {
		return v, err
	}
	if v.Noted, err = reader.NotedIn(ctx, &v.Job); err != nil {
		return v, err
	}
	// Retention may have removed some.
	delete(v.LeftOut, replay.Changed)
	gone := v.Job.Total - v.Total
	for _, n := range v.LeftOut {
		gone -= n
	}
	if gone > 0 {
		v.LeftOut[changedSinceRequest] = gone
	}
	if len(r.Filter.IDs) != 1 || v.Job.Verb != ledger.VerbReplay {
		return v, nil
	}
	item, err := reader.Message(ctx, r.Filter.IDs[0].String())
	if err != nil {
		return v, err
	}
	i := slices.IndexFunc(item.Summary.Legs, func(leg message.Leg) bool { return r.Only(item, &leg) })
	if i < 0 || !r.SendsEdit(&item.Summary.Legs[i]) {
		return v, nil
	}
	if reveal {
		if _, err := s.auditReveal(ctx, by, item, item.Summary.Legs[i].Copy.Content); err != nil {
			return v, err
		}
	}
	v.Edit, err = s.parts.Edit(ctx, item, &item.Summary.Legs[i], &r, reveal)
	return v, err
}

// Approve lets a job run, less the legs that have changed since it was asked for. A kill has finished when it returns.
func (s *Service) Approve(ctx context.Context, by actor.Actor, number string, d Decision) (query.Job, error) {
	job, reader, err := s.awaiting(ctx, by, number)
	if err != nil {
		return query.Job{}, err
	}
	verb, neededFor := ledger.VerbApprove, ""
	if !d.Override {
		err = ownRequest(by, &job)
	} else if verb, neededFor = ledger.VerbOverride, "an override"; !s.holdsAll(by, actor.Admin, job.Terms.Approval) {
		err = refusal.New(refusal.Forbidden, "an override needs the %s role, and %s has %s", actor.Admin, by.Name, by.Roles())
	}
	if err != nil {
		return query.Job{}, err
	} else if d.Reason, err = checkReason(d.Reason, neededFor); err != nil {
		return query.Job{}, err
	} else if err := s.clearWay(ctx, by, &job); err != nil {
		return query.Job{}, err
	} else if err := s.parts.Replays.Approve(ctx, verb, by, job, d.Reason); err != nil {
		return query.Job{}, err
	}
	return reader.Job(ctx, number)
}

// clearWay stops the captures that would take an approved hand-back's messages again. Either person's role will do for that.
func (s *Service) clearWay(ctx context.Context, by actor.Actor, job *query.Job) error {
	if !job.IsHandBack() {
		return nil
	}
	r, err := s.parts.Replays.Requested(ctx, job)
	if err != nil {
		return err
	}
	preview, err := s.preview(ctx, job.Verb, r)
	if err != nil {
		return err
	} else if len(preview.Stops) > 0 && !job.Terms.Approval.StopsCaptures && !s.mayStop(by, preview.Stops) {
		return stillCaptured(preview.Stops[0])
	}
	for i := 0; i < len(preview.Stops) && err == nil; i++ {
		err = s.parts.Captures.Stop(ctx, by, preview.Stops[i], job.Reason)
	}
	return err
}

// Decline ends a job that awaits approval. Its legs stay as they are.
func (s *Service) Decline(ctx context.Context, by actor.Actor, number, reason string) (query.Job, error) {
	job, reader, err := s.awaiting(ctx, by, number)
	if err != nil {
		return query.Job{}, err
	} else if reason, err = checkReason(reason, ""); err != nil {
		return query.Job{}, err
	} else if err := s.parts.Replays.Decline(ctx, by, &job, reason); err != nil {
		return query.Job{}, err
	}
	return reader.Job(ctx, number)
}
