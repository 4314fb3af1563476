package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// Obstacle says why a leg is left out of a job. The empty Obstacle is none.
type Obstacle string

// The obstacles, apart from those of a route.
const (
	Changed    Obstacle = "it has changed since you looked"
	InOtherJob Obstacle = "it is waiting in another replay"
	UnderWay   Obstacle = "it is being sent already"
	NotFailed  Obstacle = "it has not failed, so a replay would be a duplicate"
	IsKilled   Obstacle = "it has been killed; restore it first"
	NoContent  Obstacle = "its content was not stored"
	Damaged    Obstacle = "its stored content is damaged"
	NoSuchEdit Obstacle = "it has no edit of that number"
	NotDead    Obstacle = "it is not dead or waiting to be sent"
	NotKilled  Obstacle = "it is not killed"
)

// obstacle is checked when a leg is selected, and again when its turn comes.
func obstacle(verb ledger.Verb, terms *ledger.Terms, item *ledger.Item, leg *message.Leg) Obstacle {
	content, exists := item.Revision(leg, terms.Revision)
	switch {
	case leg.Version > terms.AsOf, terms.Approval != nil && terms.Approval.State != 0 && terms.Approval.State != leg.State:
		return Changed
	case verb == ledger.VerbKill && !leg.Killable():
		return NotDead
	case verb == ledger.VerbRestore && leg.State != message.StateKilled:
		return NotKilled
	case verb != ledger.VerbReplay:
		return ""
	case leg.SendState != message.SendNone:
		return UnderWay
	case leg.State == message.StateKilled:
		return IsKilled
	case !leg.Failed() && !terms.Duplicates:
		return NotFailed
	case !exists:
		return NoSuchEdit
	case content.Damaged:
		return Damaged
	case !content.Stored():
		return NoContent
	}
	if _, err := publisher.Destination(leg, terms.Via, terms.Target); err != nil {
		return Obstacle(err.Error())
	} else if terms.Rule != "" {
		return NeedsPerson(item, leg)
	}
	return ""
}

// act is the ledger.Act of every job.
func act(job *ledger.Job, item *ledger.Item, leg *message.Leg) (message.Event, bool) {
	e := message.Event{Kind: message.Replayed, Via: job.Terms.Via, Target: job.Terms.Target}
	switch {
	case job.Verb == ledger.VerbKill:
		e = message.Event{Kind: message.Killed}
	case job.Verb == ledger.VerbRestore:
		e = message.Event{Kind: message.Restored}
	case job.Terms.Rule != "":
		e.Flags = message.ByRule
	case job.Terms.Edit.Stored():
		e.Copy = &message.Copy{Exchange: leg.Copy.Exchange, RoutingKey: leg.Copy.RoutingKey, Content: job.Terms.Edit}
	case job.Terms.Revision > 0 || leg.Edited && !job.IsHandBack():
		// Each replay of an edited leg names its content, so that the timeline says which was sent.
		e.Flags, e.Copy = message.EarlierEdit, &message.Copy{Exchange: leg.Copy.Exchange, RoutingKey: leg.Copy.RoutingKey}
		if e.Copy.Content, _ = item.Revision(leg, job.Terms.Revision); job.Terms.Revision == message.Original {
			e.Flags = message.Unedited
		}
	}
	return e, obstacle(job.Verb, &job.Terms, item, leg) == ""
}

// selects never sends a second copy to a queue on the strength of another queue's events.
func (r *Request) selects(item *ledger.Item, leg *message.Leg) bool {
	return r.Filter.HasLeg(item, leg) && (!r.Duplicates || leg.Failed() || r.Filter.HasEventOf(item, leg)) && (r.Only == nil || r.Only(item, leg))
}

// choice is what a request selects.
type choice struct {
	terms   ledger.Terms
	total   int
	leftOut map[Obstacle]int
	clues   clues
	tally   *tally
	// why explains the first leg left out for a reason that a person may not expect.
	why string
}

// candidate is a message that matches, with a plan for each leg that needs one of its own.
type candidate struct {
	*ledger.Item
	plans map[int]*Plan
}

// choose passes each leg that a request selects to take, oldest first. If planned, it passes the leg's plan too.
// take must keep neither the item nor the leg.
func (s *Service) choose(ctx context.Context, verb ledger.Verb, r *Request, planned bool, take func(*ledger.Item, *message.Leg, *Plan) error) (choice, error) {
	if r.Duplicates || r.Only != nil || !r.Filter.IsWholeQueues() {
		return s.chooseAmong(ctx, verb, r, planned, take)
	}
	// Nearly all of a queue's legs are in order, so those are counted and not read.
	troubled := *r
	troubled.Filter.Troubled = true
	c, err := s.chooseAmong(ctx, verb, &troubled, planned, take)
	if err == nil && c.total == 0 {
		return s.chooseAmong(ctx, verb, r, planned, take) // One of the others may show who was first.
	} else if err != nil {
		return c, err
	}
	facets, err := s.ledger.Facets(ctx)
	for i := range facets {
		if f := &facets[i]; r.Filter.HasFacet(f) && !troubled.Filter.HasFacet(f) {
			c.leftOut[inOrder(verb)] += f.Count
		}
	}
	return c, err
}

// inOrder is the obstacle of a leg that has nothing wrong with it.
func inOrder(verb ledger.Verb) Obstacle {
	return map[ledger.Verb]Obstacle{ledger.VerbReplay: NotFailed, ledger.VerbKill: NotDead, ledger.VerbRestore: NotKilled}[verb]
}

func (s *Service) chooseAmong(ctx context.Context, verb ledger.Verb, r *Request, planned bool, take func(*ledger.Item, *message.Leg, *Plan) error) (choice, error) {
	if err := r.Check(); err != nil {
		return choice{}, err
	} else if r.Revision > 0 && len(r.Filter.IDs) != 1 {
		return choice{}, refusal.BadField("version", "an edit's number belongs to one message; name just its id")
	}
	c := choice{leftOut: map[Obstacle]int{}, clues: clues{}, tally: s.newTally(verb, r), terms: ledger.Terms{
		AsOf: s.ledger.Version(ctx), Via: r.Via, Target: r.Target, Rate: r.Rate, Watch: r.Watch, Duplicates: r.Duplicates, Revision: r.Revision,
		Rule: r.Rule,
	}}
	if r.AsOf != 0 {
		c.terms.AsOf = min(r.AsOf, c.terms.AsOf)
	}
	reserved, shared := s.ledger.Reserved(), sharedPlans{service: s, request: r, contents: s.ledger.ContentReader()}
	consider := func(ctx context.Context, item *ledger.Item, contents *ledger.ContentReader) (found candidate, err error) {
		found.Item = item
		for i := 0; planned && i < len(item.Summary.Legs) && err == nil; i++ {
			if leg := &item.Summary.Legs[i]; !shared.covers(leg) && r.selects(item, leg) && obstacle(verb, &c.terms, item, leg) == "" {
				if found.plans == nil {
					found.plans = map[int]*Plan{}
				}
				found.plans[i] = new(Plan)
				*found.plans[i], err = s.plan(ctx, contents, item, leg, r)
			}
		}
		return found, err
	}
	filter := r.Filter
	filter.Transient = true
	for found, err := range ledger.Gather(ctx, s.ledger, filter, ledger.OldestFirst, consider) {
		if err != nil {
			return c, err
		}
		item := found.Item
		for i := range item.Summary.Legs {
			leg := &item.Summary.Legs[i]
			if !r.selects(item, leg) || verb == ledger.VerbRestore && !killedBy(item, leg, r.Filter.Action) {
				continue
			}
			cause := obstacle(verb, &c.terms, item, leg)
			if cause == "" && verb == ledger.VerbReplay {
				if waiting, err := reserved.Has(ctx, item, leg); err != nil {
					return c, err
				} else if waiting {
					cause = InOtherJob
				}
			}
			plan := found.plans[i]
			if cause == "" && planned && plan == nil {
				if plan, err = shared.of(ctx, item, leg); err != nil {
					return c, err
				}
			}
			if cause == "" && planned && plan.Obstacle == Damaged {
				cause = Damaged
			}
			if cause != "" {
				c.leaveOut(item, leg, cause)
				continue
			}
			if verb == ledger.VerbReplay && r.Filter.Scope != nil {
				if err := s.checkDestination(ctx, shared.contents, item, leg, r); err != nil {
					return c, err
				}
			}
			if err := take(item, leg, plan); err != nil {
				return c, err
			}
			c.tally.add(item, leg)
			if c.total++; c.total == r.First {
				return c, nil
			}
			if verb == ledger.VerbReplay && (r.Via == message.ViaExchange || r.Via == message.ViaQueue) {
				break // Each further leg would put another copy in the same place.
			}
		}
	}
	return c, nil
}

func (c *choice) count() Count { return Count{c.terms.AsOf, c.total, c.leftOut, c.tally.approval()} }

func (c *choice) leaveOut(item *ledger.Item, leg *message.Leg, cause Obstacle) {
	expected := cause == NotFailed || cause == NotDead || cause == NotKilled
	if expected && len(item.Summary.Legs) > 1 && c.why != "" {
		return // A message's other queues, where it did not fail, are not worth reporting.
	}
	if c.leftOut[cause]++; cause == Obstacle(publisher.ErrQueueUnknown.Error()) {
		c.clues.add(item, leg)
	}
	if c.why != "" && expected {
		return
	}
	c.why = string(cause)
	if last := lastAct(item, leg); last != nil && (cause == Changed || cause == UnderWay || expected) {
		c.why = fmt.Sprintf("%s %s it at %s, and it is now %s", last.Actor, last.Kind, last.At.Time().Format(time.TimeOnly+" MST"), leg.State)
	}
}

func lastAct(item *ledger.Item, leg *message.Leg) *message.Event {
	for i := range slices.Backward(item.Events) {
		if e := &item.Events[i]; e.Queue == leg.Queue && (e.Kind == message.Replayed || e.Kind == message.Killed || e.Kind == message.Restored) {
			return e
		}
	}
	return nil
}

// killedBy keeps the undoing of one kill from undoing another. Zero stands for any.
func killedBy(item *ledger.Item, leg *message.Leg, kill message.ActionID) bool {
	last := lastAct(item, leg)
	return kill == 0 || last != nil && last.Action == kill
}

// nothingTo has a code only if nothing needed doing. A failure that had to be left out still needs a person.
func (c *choice) nothingTo(verb ledger.Verb, expect *int) error {
	refused := refusal.New(refusal.Conflict, "nothing to %s: %s", verb, cmp.Or(c.why, "no message matches"))
	for cause := range c.leftOut {
		if cause != NotFailed && cause != NotDead && cause != NotKilled {
			return refused
		}
	}
	// To a caller who expected some, none is a failure.
	if expect == nil || *expect == 0 {
		refused.Code = refusal.NothingMatches
	}
	return refused
}
