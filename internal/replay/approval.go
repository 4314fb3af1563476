package replay

// This file decides which jobs wait for a second person, and carries out what that person decides.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// ApprovalSetting makes what one person does to its queues wait, once that is more than Above legs in an hour.
type ApprovalSetting struct {
	Match pattern.List
	Above int
}

// ApprovalSettings are in the order of the configuration file. A queue has the first that matches it.
type ApprovalSettings []ApprovalSetting

func (all ApprovalSettings) of(vhost, queue string) int {
	return slices.IndexFunc(all, func(s ApprovalSetting) bool { return queue != "" && s.Match.Match(vhost, queue) })
}

// inVHost lists the settings that some queue of a vhost could have.
func (all ApprovalSettings) inVHost(vhost string) (found []int) {
	for i, setting := range all {
		includes := slices.DeleteFunc(slices.Clone(setting.Match), func(p pattern.Pattern) bool { return p.Exclude })
		if len(includes) == 0 || slices.ContainsFunc(includes, func(p pattern.Pattern) bool { return p.VHost == nil || p.VHost.Match(vhost) }) {
			found = append(found, i)
		}
	}
	return found
}

// tally counts a selection's legs under each approval setting that they touch.
type tally struct {
	settings ApprovalSettings
	topology *topology.Map
	verb     ledger.Verb
	request  *Request

	legs   map[int]int
	places map[ledger.Reach]bool
	edited bool
	// under has the settings of each way that has been seen.
	under map[way][]int
}

// way is where a leg is and where it goes. It has a route only if it has no queue at one of those ends.
type way struct {
	vhost, from, to string
	route           topology.Route
}

// newTally is nil for a job that needs no approval wherever it is.
func (s *Service) newTally(verb ledger.Verb, r *Request) *tally {
	if s.approvals == nil || verb != ledger.VerbReplay && verb != ledger.VerbKill || r.Rule != "" {
		return nil
	}
	settings := s.approvals()
	if len(settings) == 0 {
		return nil
	}
	return &tally{settings: settings, topology: s.topology, verb: verb, request: r, legs: map[int]int{}, places: map[ledger.Reach]bool{}, under: map[way][]int{}}
}

func (t *tally) add(item *ledger.Item, leg *message.Leg) {
	if t == nil {
		return
	}
	r, w := t.request, way{vhost: item.VHost, from: leg.Queue, to: leg.Queue}
	if t.verb == ledger.VerbReplay {
		w.to, _ = publisher.Destination(leg, r.Via, r.Target) // A leg that has none is left out before this.
	}
	if w.from == "" || w.to == "" {
		w.route = topology.Route{Exchange: item.Exchange, Key: item.RoutingKey}
	}
	settings, known := t.under[w]
	if !known {
		if len(t.under) >= maxSharedPlans {
			clear(t.under)
		}
		settings = t.follow(w)
		t.under[w] = settings
	}
	for _, i := range settings {
		t.legs[i]++
	}
	// An earlier edit counts too, since it may have been made where nobody had to see it.
	t.edited = t.edited || len(settings) > 0 && t.verb == ledger.VerbReplay && r.SendsEdit(leg)
}

// follow notes the places on a way, and returns their settings.
func (t *tally) follow(w way) (settings []int) {
	queues := []string{w.from, w.to}
	switch {
	case w.from != "" && w.to != "":
	case w.route.Exchange == "":
		queues = append(queues, w.route.Key)
	default:
		t.places[ledger.Reach{VHost: w.vhost, Name: w.route.Exchange, IsExchange: true}] = true
		reached, complete := t.topology.MayReach(w.vhost, w.route)
		for _, queue := range reached {
			if t.settings.of(w.vhost, queue) >= 0 {
				queues = append(queues, queue)
			}
		}
		if !complete && w.to == "" && t.verb == ledger.VerbReplay {
			settings = t.settings.inVHost(w.vhost) // It may lead anywhere.
		}
	}
	for _, queue := range queues {
		if queue != "" {
			t.places[ledger.Reach{VHost: w.vhost, Name: queue}] = true
		}
		if i := t.settings.of(w.vhost, queue); i >= 0 && !slices.Contains(settings, i) {
			settings = append(settings, i)
		}
	}
	return settings
}

// approval is nil unless the selection touches a queue that has the setting.
func (t *tally) approval() *ledger.Approval {
	if t == nil || len(t.legs) == 0 {
		return nil
	}
	a := &ledger.Approval{NewEdit: t.request.Edit != nil, StopsCaptures: t.request.MayStopCaptures, Why: t.request.Waits}
	if t.edited {
		a.Why = "it sends an edit"
	}
	for _, i := range slices.Sorted(maps.Keys(t.legs)) {
		limit := ledger.Limit{Setting: fmt.Sprint(t.settings[i].Match), Above: t.settings[i].Above, Legs: t.legs[i]}
		if !slices.ContainsFunc(a.Limits, func(l ledger.Limit) bool { return l.Setting == limit.Setting }) {
			a.Limits = append(a.Limits, limit)
		}
	}
	a.Places = slices.SortedFunc(maps.Keys(t.places), func(a, b ledger.Reach) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) })
	return a
}

// GuardsKills returns a test of whether killing what the ledger holds of a message falls under an approval setting.
// The test is not safe for concurrent use.
func (s *Service) GuardsKills() func(*ledger.Item) bool {
	t := s.newTally(ledger.VerbKill, &Request{})
	return func(item *ledger.Item) bool {
		if t == nil {
			return false
		}
		clear(t.legs)
		for i := range item.Summary.Legs {
			if leg := &item.Summary.Legs[i]; leg.Held {
				t.add(item, leg)
			}
		}
		return len(t.legs) > 0
	}
}

// NoReason refuses a replay or kill that touches a queue with approval, and gives no reason.
func NoReason(verb ledger.Verb) error {
	return refusal.BadField("reason", "give a reason, which a %s needs in a queue that has approval", verb)
}

// WouldWait says why a person's job would wait for approval if it were started now, or is empty if it would not.
func (s *Service) WouldWait(ctx context.Context, who actor.Actor, c *Count) (string, error) {
	if c.Approval == nil {
		return "", nil
	} else if c.Approval.Why != "" {
		return c.Approval.Why, nil
	}
	return s.ledger.OverLimit(ctx, who.Name, c.Approval.Limits)
}

// Requested is the request that a job which awaits approval stands for. It selects the legs that were frozen, and no others.
func (s *Service) Requested(ctx context.Context, job *ledger.Job) (r Request, err error) {
	frozen, err := s.ledger.Frozen(ctx, job.ID)
	if err != nil {
		return r, err
	}
	t := &job.Terms
	r = Request{
		Filter: frozen.Filter(), Only: frozen.Has, AsOf: t.AsOf,
		Via: t.Via, Target: t.Target, Rate: t.Rate, Canary: &t.Canary, Watch: t.Watch, Duplicates: t.Duplicates, Revision: t.Revision,
	}
	if t.Approval.NewEdit {
		if r.Edit, err = s.ledger.RequestedEdit(ctx, job.ID); err != nil {
			return r, err
		}
	}
	if len(frozen) > 1 {
		r.Filter.State = t.Approval.State // A leg in another has changed, and failures are read apart from the traffic.
		return r, nil
	}
	// An edit's number means something only with its message's id.
	var ids []message.ID
	for item, err := range s.ledger.Scan(ctx, r.Filter, ledger.OldestFirst) {
		if err != nil {
			return r, err
		} else if frozen.Has(item, nil) {
			ids = append(ids, item.ID)
		}
	}
	if r.Filter.IDs = ids; len(ids) != 1 {
		r.Revision = min(r.Revision, message.Latest)
	}
	return r, nil
}

// Awaits refuses a job that is not waiting for a decision.
func (s *Service) Awaits(job *ledger.Job) error {
	switch {
	case job.State == ledger.JobAwaitingApproval && s.ledger.Now() < job.LapsesAt():
		return nil
	case job.State == ledger.JobAwaitingApproval:
		return refusal.New(refusal.Conflict, "job %d has lapsed, because nobody approved it within a day", job.ID)
	case job.ApprovedBy != "":
		return refusal.New(refusal.Conflict, "%s has approved job %d already", job.ApprovedBy, job.ID)
	case job.Terms.Approval != nil:
		return refusal.New(refusal.Conflict, "job %d no longer awaits approval: %s", job.ID, job.Why)
	default:
		return refusal.New(refusal.Conflict, "job %d needs no approval, and is %s", job.ID, job.State)
	}
}

func decision(verb ledger.Verb, who actor.Actor, job *ledger.Job, reason string) ledger.Action {
	return ledger.Action{Verb: verb, Actor: who.Name, Source: who.Source, Reason: reason, Detail: fmt.Sprintf("job=%d; requested by %s", job.ID, job.Actor)}
}

// Approve lets a waiting job run. The verb is ledger.VerbApprove or ledger.VerbOverride. A kill has finished when it returns.
func (s *Service) Approve(ctx context.Context, verb ledger.Verb, who actor.Actor, job ledger.Job, reason string) (err error) {
	defer s.wake()
	if err := s.ledger.ApproveJob(ctx, job.ID, decision(verb, who, &job, reason), s.Awaits); err != nil {
		return err
	}
	for job.State = ledger.JobRunning; err == nil && job.Verb == ledger.VerbKill && job.State == ledger.JobRunning; {
		job, err = s.ledger.AdvanceJob(ctx, job.ID, legsPerCommit, act)
	}
	return err
}

// Decline ends a waiting job.
func (s *Service) Decline(ctx context.Context, who actor.Actor, job *ledger.Job, reason string) error {
	return s.ledger.SteerJob(ctx, job.ID, new(decision(ledger.VerbDecline, who, job, reason)), func(job *ledger.Job) error {
		err := s.Awaits(job)
		if job.State, job.Why = ledger.JobCancelled, "declined by "+who.Name; reason != "" {
			job.Why += ": " + reason
		}
		return err
	})
}

// Lapse ends the jobs that have awaited approval for a day at a time, which is now outside tests.
func (s *Service) Lapse(ctx context.Context, now time.Time) error {
	jobs, err := s.ledger.AwaitingJobs(ctx)
	decided := errors.New("it has been decided meanwhile")
	for i := 0; i < len(jobs) && err == nil && jobs[i].LapsesAt() <= message.InstantOf(now); i++ {
		record := decision(ledger.VerbLapse, actor.Actor{Name: "tracker", Source: "configuration"}, &jobs[i], "")
		err = s.ledger.SteerJob(ctx, jobs[i].ID, &record, func(job *ledger.Job) error {
			if job.State != ledger.JobAwaitingApproval {
				return decided
			}
			job.State, job.Why = ledger.JobCancelled, "lapsed, because nobody approved it within a day"
			return nil
		})
		if errors.Is(err, decided) {
			err = nil
		}
	}
	return err
}

// WatchRequests passes tell each request and each override, and lets requests lapse, until ctx ends.
// It goes by the ledger, so that a crash just after a request does not lose its notification.
func (s *Service) WatchRequests(ctx context.Context, tell func(job *ledger.Job, overridden bool) error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		// A notification that could not be marked as told would be sent each second.
		if s.ledger.Failure() == nil {
			s.report(ctx, "cannot look after the requests for approval", errors.Join(s.ledger.TellOfApprovals(ctx, tell), s.Lapse(ctx, s.ledger.Now().Time())))
		}
	}
}
