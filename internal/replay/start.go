package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/team"
)

const (
	// maxPlaces is how many of a job's destinations are checked beforehand and watched by its canary.
	maxPlaces = 16
	// brokerTimeout bounds a check with the broker. If that times out, the replay goes ahead unchecked.
	brokerTimeout = 3 * time.Second
)

// Replay starts a replay job. A small one has been handed to the publisher when it returns.
func (s *Service) Replay(ctx context.Context, who actor.Actor, r Request) (ledger.Job, error) {
	return s.start(ctx, ledger.VerbReplay, who, &r)
}

// Kill gives up on legs, and returns when it has. If ctx ends first, the job goes on.
func (s *Service) Kill(ctx context.Context, who actor.Actor, r Request) (ledger.Job, error) {
	return s.complete(ctx, ledger.VerbKill, who, r)
}

// Restore brings killed legs back to where they stood, as Kill takes them away.
func (s *Service) Restore(ctx context.Context, who actor.Actor, r Request) (ledger.Job, error) {
	return s.complete(ctx, ledger.VerbRestore, who, r)
}

// UndoIn restores the legs in a scope that one kill killed.
func (s *Service) UndoIn(ctx context.Context, who actor.Actor, scope *team.Scope, kill message.ActionID) (ledger.Job, error) {
	job, err := s.ledger.Job(ctx, kill)
	if err != nil {
		return ledger.Job{}, err
	}
	if job.Verb != ledger.VerbKill {
		return ledger.Job{}, refusal.New(refusal.Invalid, "job %d is a %s, and only a kill can be undone", kill, job.Verb)
	}
	if !job.State.Over() {
		if err := s.Cancel(ctx, who, kill); err != nil && !errors.As(err, new(*refusal.Error)) {
			return ledger.Job{}, err
		}
	}
	return s.Restore(ctx, who, Request{Filter: ledger.Filter{Action: kill, Scope: scope}, Selection: fmt.Sprint("job=", kill), Reason: fmt.Sprint("undo of job ", kill)})
}

func (s *Service) complete(ctx context.Context, verb ledger.Verb, who actor.Actor, r Request) (ledger.Job, error) {
	job, err := s.start(ctx, verb, who, &Request{
		Filter: r.Filter, Selection: r.Selection, First: r.First, AsOf: r.AsOf, Expect: r.Expect, Reason: r.Reason, Key: r.Key,
	})
	for err == nil && job.State == ledger.JobRunning {
		job, err = s.ledger.AdvanceJob(ctx, job.ID, legsPerCommit, act)
	}
	return job, err
}

func (s *Service) start(ctx context.Context, verb ledger.Verb, who actor.Actor, r *Request) (job ledger.Job, err error) {
	defer func() {
		if errors.Is(err, ledger.ErrKeyReused) {
			job, err = ledger.Job{}, refusal.New(refusal.Conflict, "%v", err)
		}
	}()
	n := ledger.NewJob{
		Action:    ledger.Action{Verb: verb, Actor: who.Name, Source: who.Source, Reason: strings.TrimSpace(r.Reason), Detail: r.detail()},
		Selection: &ledger.Selection{}, Edit: r.Edit, Key: r.Key, Digest: r.digest(verb), First: legsPerCommit,
	}
	if earlier, err := s.ledger.JobByKey(ctx, n.Key, n.Digest); err != nil {
		return ledger.Job{}, err
	} else if earlier != nil {
		return *earlier, nil
	}

	var places, fanouts []ledger.Place
	var chosen message.ContentRef
	var deadLetterQueues []ledger.DeadLetterQueue
	c, err := s.choose(ctx, verb, r, false, func(item *ledger.Item, leg *message.Leg, _ *Plan) error {
		n.Selection.Add(item, leg)
		chosen, _ = item.Revision(leg, r.Revision)
		queue, _ := publisher.Destination(leg, r.Via, r.Target) // For a replay, choose has checked it.
		if place := (ledger.Place{VHost: item.VHost, Queue: queue}); r.Via == message.ViaSource && r.Waits == "" && s.captures != nil &&
			!slices.Contains(places, place) && s.captures(item.VHost, queue) {
			return refusal.New(refusal.Conflict, "%s is still being captured, so what is handed back would come straight out again; stop the capture first", queue)
		}
		places = addPlace(places, ledger.Place{VHost: item.VHost, Queue: queue})
		if verb == ledger.VerbReplay {
			deadLetterQueues = s.addDeadLetterQueues(deadLetterQueues, item, leg, r)
		}
		if queue != "" && (queue != leg.Copy.RoutingKey || r.Via == message.ViaSource) {
			fanouts = addPlace(fanouts, ledger.Place{VHost: item.VHost, Queue: queue})
		}
		return nil
	})
	if err != nil {
		return ledger.Job{}, err
	}
	if err := s.checkFirstStillHolds(ctx, r); err != nil {
		return ledger.Job{}, err
	}
	if r.Edit != nil && c.total > 1 {
		return ledger.Job{}, refusal.New(refusal.Invalid, "an edit is for one message in one queue, and this selects %d", c.total)
	}
	if n.Approval = c.tally.approval(); n.Approval != nil && n.Action.Reason == "" {
		return ledger.Job{}, NoReason(verb)
	} else if n.Approval == nil && r.Waits != "" && c.total > 0 {
		return ledger.Job{}, refusal.New(refusal.Conflict, "this no longer needs approval, and nothing was done; look again")
	}
	if n.Terms = c.terms; verb == ledger.VerbReplay {
		if err := s.checkPermissions(ctx, fanouts); err != nil {
			return ledger.Job{}, err
		}
		if n.Terms.Revision, err = s.storedRevision(ctx, r, chosen); err != nil {
			return ledger.Job{}, err
		}
		n.Terms.Places = places
		if s.pace(&n, r.canary(c.total)); n.Terms.Canary {
			n.Terms.DeadLetterQueues = deadLetterQueues
			if n.Stage.Depths = s.depths(ctx, deadLetterQueues); len(n.Stage.Depths) < len(deadLetterQueues) {
				n.First = 1
			}
		}
		if c.total > CanaryAbove && !n.Terms.Canary && r.Via != message.ViaSource {
			n.Action.Detail += "; no canary"
		}
	}
	n.Approve = func(job *ledger.Job) error {
		switch {
		case job.Total == job.Skipped && c.total > 0:
			return refusal.New(refusal.Conflict, "nothing to %s: someone else has just acted on it", verb)
		case job.Total == 0:
			return c.nothingTo(verb, r.Expect)
		case r.Expect != nil && *r.Expect != job.Total:
			return Unexpected(job.Total, *r.Expect)
		}
		return nil
	}
	if job, err = s.ledger.StartJob(ctx, n, act); err != nil {
		return ledger.Job{}, err
	}
	s.wake()
	return job, nil
}

// checkFirstStillHolds refuses a previewed "first N" once another job may have taken some of them:
// the next in line would take their place, and nobody has seen those.
func (s *Service) checkFirstStillHolds(ctx context.Context, r *Request) error {
	if r.First == 0 || r.AsOf == 0 {
		return nil
	}
	later, err := s.ledger.Jobs(ctx, ledger.ActionFilter{}, recentJobs)
	if len(later) == recentJobs && later[recentJobs-1].Terms.StartedIn > r.AsOf {
		return refusal.New(refusal.Conflict, "many jobs have started since you looked, so the first %d may be different ones now; look again", r.First)
	}
	later = slices.DeleteFunc(later, func(job ledger.Job) bool { return job.ShareOf(r.Filter.Scope) == ledger.NoShare })
	if len(later) > 0 && later[0].Terms.StartedIn > r.AsOf {
		return refusal.New(refusal.Conflict, "%s has started a %s since you looked, so the first %d may be different ones now; look again", later[0].Actor, later[0].Verb, r.First)
	}
	return err
}

func addPlace(places []ledger.Place, place ledger.Place) []ledger.Place {
	if len(places) < maxPlaces && !slices.Contains(places, place) {
		return append(places, place)
	}
	return places
}

// pace sets how a replay begins.
func (s *Service) pace(n *ledger.NewJob, canary bool) {
	if canary {
		n.Terms.Canary, n.Terms.Watch = true, cmp.Or(n.Terms.Watch, DefaultWatch)
		n.Stage, n.First = ledger.Stage{Allowed: firstStage}, firstStage
	}
	// What has been started cannot be paused, so little is started for a broker that is not taking it.
	if n.Terms.Rate > 0 || n.Selection.Len() > CanaryAbove && !s.flowing(n.Terms.Places) {
		n.First = 1
	}
}

func (s *Service) flowing(places []ledger.Place) bool {
	return !slices.ContainsFunc(places, func(p ledger.Place) bool { return s.publisher.Pace(p.VHost) == publisher.Stopped })
}

// checkPermissions refuses a replay that the broker is known to forbid. Any other trouble is recorded on each message.
func (s *Service) checkPermissions(ctx context.Context, fanouts []ledger.Place) error {
	var refused error
	s.inspect(ctx, fanouts, func(ctx context.Context, i int, inspector *publisher.Inspector, err error) {
		if err == nil {
			err = inspector.Bind(ctx, fanouts[i].Queue)
		}
		if route := (*publisher.RouteError)(nil); errors.As(err, &route) && route.Forbidden {
			refused = refusal.New(refusal.Conflict, "%s", route.Text)
		}
	})
	return refused
}

// inspect calls ask for each place that is a queue, with an inspector for its vhost or the reason why there is none.
func (s *Service) inspect(ctx context.Context, places []ledger.Place, ask func(context.Context, int, *publisher.Inspector, error)) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	inspectors := map[string]*publisher.Inspector{}
	for i, place := range places {
		if place.Queue == "" {
			continue
		}
		var err error
		if inspectors[place.VHost] == nil {
			inspectors[place.VHost], err = s.publisher.Inspect(ctx, place.VHost)
		}
		ask(ctx, i, inspectors[place.VHost], err)
	}
	for _, inspector := range inspectors {
		if inspector != nil {
			inspector.Close()
		}
	}
}
