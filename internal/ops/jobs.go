package ops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/stuck"
)

// JobRequest asks for a replay, kill or restore. A hand-back is a replay with message.ViaSource.
type JobRequest struct {
	Verb query.Verb
	// Select takes the place of the request's own Filter and Selection.
	Select query.Filter
	replay.Request
}

// Preview is what a job would do. That of a kill or restore has only its Count.
type Preview struct {
	replay.Preview
	NeedsReason bool
	// Waits says why the job would wait for a second person's approval. It is empty if it would not.
	Waits string
	// Noted lists the dead groups that it draws from and that have a note.
	Noted []*query.Group
	// Stops lists the captures that a hand-back would stop first, because they would take its messages again.
	Stops []capture.Target
}

func (r *JobRequest) reasonNeededFor() string {
	if r.Verb == ledger.VerbKill && len(r.Select.IDs) != 1 {
		return "a kill of many messages"
	}
	return ""
}

// prepare makes the checks that a job and its preview share, and completes the request.
func (s *Service) prepare(ctx context.Context, by *actor.Actor, r *JobRequest) error {
	reader, err := s.begin(*by, Act(r.Verb))
	if err != nil {
		return err
	}
	*by, r.Select.Scope, r.Key = signed(*by, reader), reader.Scope().Limit(), ownKey(reader.Scope(), r.Key)
	r.Filter, r.Selection = r.Select.Filter, r.Select.String()
	if r.Via == message.ViaSource && r.Canary == nil {
		r.Canary = new(false) // No consumer answers in a dead-letter queue.
	}
	if err := requireKnown(ctx, reader, r.Filter.IDs); err != nil {
		return err
	} else if err := reader.CheckReach(ctx, r.Filter); err != nil {
		return err
	}
	return s.refuseMaskedEdit(ctx, &r.Request)
}

// requireKnown refuses an id that the ledger lacks, which would otherwise be passed over in silence.
func requireKnown(ctx context.Context, reader *query.Reader, ids []message.ID) error {
	known, err := reader.Known(ctx, ids)
	if i := slices.IndexFunc(ids, func(id message.ID) bool { return !known[id] }); err == nil && i >= 0 {
		return cmp.Or[error](reader.CheckReach(ctx, ledger.Filter{IDs: ids[i : i+1]}),
			refusal.New(refusal.NotFound, "message %s is not in the ledger, so nothing was done", ids[i]))
	}
	return err
}

// refuseMaskedEdit keeps a script that reads a message, changes it and sends it back from replaying masks in place of its secrets.
func (s *Service) refuseMaskedEdit(ctx context.Context, r *replay.Request) error {
	masks := func(content message.Content) int {
		return bytes.Count(content.Properties, []byte(mask.Hidden)) + bytes.Count(content.Body, []byte(mask.Hidden))
	}
	if r.Edit == nil || masks(*r.Edit) == 0 {
		return nil
	}
	for item, err := range s.parts.Ledger.Scan(ctx, r.Filter, ledger.NewestFirst) {
		if err != nil {
			return err
		}
		content, err := s.parts.Ledger.Content(ctx, r.Filter.FirstLeg(item).Copy.Content)
		if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return err
		} else if masks(content) < masks(*r.Edit) {
			return refusal.BadField("edit", `the edit has %s in place of a true value; start from the revealed message (POST /messages/{id}/reveal)`, mask.Hidden)
		}
	}
	return nil
}

// Preview says what Start would do. It changes nothing.
func (s *Service) Preview(ctx context.Context, by actor.Actor, r JobRequest) (p Preview, err error) {
	if err := s.prepare(ctx, &by, &r); err != nil {
		return p, err
	}
	reader, err := s.begin(by, Act(r.Verb))
	if err != nil {
		return p, err
	} else if p, err = s.preview(ctx, r.Verb, r.Request); err != nil {
		return p, err
	} else if r.Verb != ledger.VerbRestore {
		if p.Noted, err = reader.Noted(ctx, r.Select); err != nil {
			return p, err
		}
	}
	p.NeedsReason = r.reasonNeededFor() != "" || p.Approval != nil
	p.Waits, err = s.parts.Replays.WouldWait(ctx, by, &p.Count)
	return p, err
}

// preview is the part of a Preview that is the same for whoever asks and whoever approves.
func (s *Service) preview(ctx context.Context, verb query.Verb, r replay.Request) (p Preview, err error) {
	if verb != ledger.VerbReplay {
		p.Count, err = s.parts.Replays.Count(ctx, verb, r)
		return p, err
	}
	p.Preview, err = s.parts.Replays.Preview(ctx, r)
	var secrets *mask.Secrets
	for i, change := range p.Changes {
		if i == 0 || change.First != p.Changes[i-1].First {
			item, _ := s.parts.Ledger.Get(ctx, change.First) // It is nil if it cannot be read.
			secrets = s.secretsOf(ctx, item)
		}
		maskChange(secrets, &p.Changes[i].Change)
	}
	for _, to := range p.Destinations {
		if r.Via == message.ViaSource && s.parts.Captures.Active(to.VHost, to.Queue) {
			p.Stops = append(p.Stops, capture.Target{VHost: to.VHost, Queue: to.Queue})
			if to.Broker != nil && s.parts.Captures.Consumes(to.VHost, to.Queue) {
				to.Broker.Consumers = max(to.Broker.Consumers-1, 0) // It will have gone when the messages arrive.
			}
		}
	}
	return p, err
}

// Start starts a job. A kill or restore has finished when it returns, unless it awaits approval.
func (s *Service) Start(ctx context.Context, by actor.Actor, r JobRequest) (job query.Job, err error) {
	if err := s.prepare(ctx, &by, &r); err != nil {
		return job, err
	}
	if r.Reason, err = checkReason(r.Reason, r.reasonNeededFor()); err != nil {
		return job, err
	}
	switch {
	case r.Verb == ledger.VerbKill:
		return s.parts.Replays.Kill(ctx, by, r.Request)
	case r.Verb == ledger.VerbRestore:
		return s.parts.Replays.Restore(ctx, by, r.Request)
	case r.Via == message.ViaSource:
		return s.handBack(ctx, by, r)
	default:
		return s.parts.Replays.Replay(ctx, by, r.Request)
	}
}

// handBack first stops the captures that would take the messages again, unless the job is going to be refused anyway.
func (s *Service) handBack(ctx context.Context, by actor.Actor, r JobRequest) (job query.Job, err error) {
	preview, err := s.Preview(ctx, by, r)
	if err != nil {
		return job, err
	} else if r.Expect != nil && *r.Expect != preview.Total && preview.Total > 0 {
		return job, replay.Unexpected(preview.Total, *r.Expect)
	}
	switch r.Waits, r.MayStopCaptures = preview.Waits, len(preview.Stops) > 0 && s.mayStop(by, preview.Stops); {
	case len(preview.Stops) > 0 && !r.MayStopCaptures:
		return job, stillCaptured(preview.Stops[0])
	case preview.Approval != nil && r.Reason == "":
		return job, replay.NoReason(r.Verb)
	case r.Waits != "":
		preview.Stops = nil // They are stopped when it is approved.
	}
	for _, target := range preview.Stops {
		if err := s.StopCapture(ctx, by, target, r.Reason); err != nil {
			return job, err
		}
	}
	job, err = s.parts.Replays.Replay(ctx, by, r.Request)
	if refused := query.Explain(err); refused != nil && len(preview.Stops) > 0 {
		return job, refusal.New(refused.Kind, "the capture has been stopped, but nothing was handed back: %s", refused.Text)
	}
	return job, err
}

func (s *Service) mayStop(by actor.Actor, captures []capture.Target) bool {
	return !slices.ContainsFunc(captures, func(t capture.Target) bool { return !s.mayIn(by, Capture, t.VHost, t.Queue) })
}

func stillCaptured(target capture.Target) error {
	return refusal.New(refusal.Forbidden,
		"%s is still being captured, so what is handed back would come straight out again; stopping the capture needs the %s role", target.Queue, Capture.Least())
}

// Steer pauses, resumes or cancels the job that a text is the number of, and returns it as it then stands.
func (s *Service) Steer(ctx context.Context, by actor.Actor, verb query.Verb, number string) (job query.Job, err error) {
	reader, err := s.begin(by, Steer)
	if err != nil {
		return job, err
	}
	if job, err = reader.Job(ctx, number); err != nil {
		return job, err
	}
	if job.Verb == ledger.VerbErase {
		if err := s.Allow(by, Erase); err != nil {
			return query.Job{}, err
		}
	}
	switch verb {
	case query.VerbPause:
		err = s.parts.Replays.Pause(ctx, by, job.ID)
	case query.VerbResume:
		err = s.parts.Replays.Resume(ctx, by, job.ID)
	default:
		err = s.parts.Replays.Cancel(ctx, by, job.ID)
	}
	if err != nil {
		return job, err
	}
	return reader.Job(ctx, number)
}

// Undo restores what one kill killed.
func (s *Service) Undo(ctx context.Context, by actor.Actor, number string) (kill query.Job, err error) {
	reader, err := s.begin(by, Restore)
	if err != nil {
		return kill, err
	}
	if kill, err = reader.Job(ctx, number); err != nil {
		return kill, err
	}
	return s.parts.Replays.UndoIn(ctx, signed(by, reader), reader.Scope().Limit(), kill.ID)
}

// Plan is what a failed leg's ordinary replay would do. It is nil for another leg, or an actor who may not replay.
func (s *Service) Plan(ctx context.Context, by actor.Actor, item *query.Item, leg *message.Leg) (*replay.Plan, error) {
	if scope, err := s.within(&by, Replay); err != nil || !leg.Failed() || !item.OwnerOf(leg.Queue).In(&scope) {
		return nil, nil
	}
	plan, err := s.parts.Replays.Plan(ctx, item, leg)
	return s.masked(ctx, item, plan), err
}

// PlanCopies says what SendCopy would do with each leg of a group. It is nil for an actor who may not replay.
func (s *Service) PlanCopies(ctx context.Context, by actor.Actor, group *stuck.Group) (plans []replay.Plan, err error) {
	for i := 0; i < len(group.Legs) && err == nil && s.mayIn(by, Replay, group.VHost, group.Name); i++ {
		var plan replay.Plan
		plan, err = s.parts.Stuck.Plan(ctx, group.Kind, &group.Legs[i])
		plans = append(plans, *s.masked(ctx, group.Legs[i].Item, plan))
	}
	return plans, err
}

func (s *Service) masked(ctx context.Context, item *query.Item, plan replay.Plan) *replay.Plan {
	if len(plan.Changes) > 0 {
		secrets := s.secretsOf(ctx, item)
		for i := range plan.Changes {
			maskChange(secrets, &plan.Changes[i])
		}
	}
	return &plan
}

// SendCopy sends another copy of a stuck message to its queue.
func (s *Service) SendCopy(ctx context.Context, by actor.Actor, c stuck.Copy) (job query.Job, err error) {
	scope, err := s.within(&by, Replay)
	if err != nil {
		return job, err
	} else if c.ID.IsZero() {
		return job, refusal.BadField("id", "another copy needs the message's id")
	}
	if c.Reason, err = checkReason(c.Reason, ""); err != nil {
		return job, err
	}
	if !scope.IsEverything() {
		if own, err := s.parts.Stuck.MayCopy(ctx, scope, c); !own {
			return job, cmp.Or[error](err, refusal.New(refusal.NotFound, "message %s is not known to have gone to such a queue of %s", c.ID, scope))
		}
	}
	return s.parts.Stuck.SendCopy(ctx, by, c)
}
