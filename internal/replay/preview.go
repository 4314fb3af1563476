package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// maxListed bounds a preview's lists of destinations and of changes.
const maxListed = 200

// Plan is what one click on a leg would do.
type Plan struct {
	ID message.ID
	// Exchange is empty for the default exchange.
	Exchange, RoutingKey string
	// Queue is the only one that the replay can reach, or empty if the exchange decides.
	Queue   string
	Changes []format.Change
	// Duplicate warns that the message has reached, or may have reached, its queue and not failed there.
	Duplicate bool
	// MaybeReplayed warns that it comes from a restored backup, and may have been replayed since that was made.
	MaybeReplayed bool
	// Obstacle, if set, says why the leg cannot be replayed this way, even as a duplicate.
	Obstacle Obstacle
}

// Plan works out a leg's ordinary replay. It does not ask the broker.
func (s *Service) Plan(ctx context.Context, item *ledger.Item, leg *message.Leg) (Plan, error) {
	terms := ledger.Terms{AsOf: leg.Version, Duplicates: true}
	if cause := obstacle(ledger.VerbReplay, &terms, item, leg); cause != "" {
		return Plan{Obstacle: cause}, nil
	}
	return s.plan(ctx, s.ledger.ContentReader(), item, leg, &Request{})
}

func (s *Service) plan(ctx context.Context, contents *ledger.ContentReader, item *ledger.Item, leg *message.Leg, r *Request) (Plan, error) {
	ref, _ := item.Revision(leg, r.Revision) // A leg that has none is left out before this.
	content, err := contents.Read(ctx, ref)
	if errors.Is(err, ledger.ErrDamaged) {
		return Plan{Obstacle: Damaged}, nil
	} else if err != nil {
		return Plan{}, err
	}
	if r.Edit != nil {
		content = *r.Edit
	}
	routed := *leg
	routed.Via, routed.Target = r.Via, r.Target
	prepared, unsendable := s.publisher.Prepare(item.ID, item.VHost, item.Copy, &routed, content)
	plan := Plan{
		ID:       item.ID,
		Exchange: prepared.Exchange, RoutingKey: prepared.RoutingKey, Queue: prepared.Queue, Changes: prepared.Changes,
	}
	if change, differs := editChange(leg, r); differs {
		plan.Changes = slices.Insert(plan.Changes, 0, change)
	}
	plan.warn(item, leg)
	if unsendable != nil {
		plan.Obstacle = Obstacle(unsendable.Error())
	}
	return plan, nil
}

// editChange says which content is sent, if there is more than one.
func editChange(leg *message.Leg, r *Request) (change format.Change, differs bool) {
	change = format.Change{Field: "content", From: "the original"}
	switch {
	case r.Edit != nil:
		change.From, change.To, change.Why = "what is stored", "the edit", "The original is kept."
	case r.Revision > 0:
		change.To, change.Why = fmt.Sprint("edit ", r.Revision), "You chose that version."
	case leg.Edited && r.Revision == message.Original:
		change.From, change.To, change.Why = "an earlier edit", "the original", "You chose that version."
	case leg.Edited:
		change.To, change.Why = "an earlier edit", "It was edited for an earlier replay. The original can be sent instead."
	}
	return change, change.To != ""
}

// warn sets the parts of a plan that come from the leg's history.
func (p *Plan) warn(item *ledger.Item, leg *message.Leg) {
	p.Duplicate = !leg.Failed() || leg.WasConsumed || leg.MaybeDuplicate || leg.Capture.Has(message.Copied|message.PossibleDuplicate)
	p.MaybeReplayed = item.MaybeReplayed(leg)
}

// Count is what a request selects.
type Count struct {
	// AsOf freezes the set: pass it, with Total as Expect, in the request that acts on it.
	AsOf  message.Version
	Total int
	// LeftOut counts the matching legs that are not in it, by why.
	LeftOut map[Obstacle]int
	// Approval is set if the job touches a queue that has that setting. It then needs a reason, and may have to wait.
	Approval *ledger.Approval
}

// Count counts the legs that a replay, kill or restore would act on.
func (s *Service) Count(ctx context.Context, verb ledger.Verb, r Request) (Count, error) {
	c, err := s.choose(ctx, verb, &r, false, func(*ledger.Item, *message.Leg, *Plan) error { return nil })
	return c.count(), err
}

// Preview is what a replay would do.
type Preview struct {
	Count
	// Canary reports whether the job would have one.
	Canary bool
	// Unwatched lists the destinations where a canary could see no outcome. It would pause after its first stage.
	Unwatched []ledger.Place
	// Destinations are largest first.
	Destinations []Destination
	Changes      []CommonChange
	// Oldest and Newest are when messages in the set were first seen or, if their letters say that this was earlier, died.
	Oldest, Newest message.Instant
	// Expired counts those that died of old age, and so may be stale on purpose.
	Expired int
	// Of the possible duplicates, Consumed have been consumed there before, and StillQueued may be in their queue
	// or dead-letter queue yet. Unsure may have arrived once although their send failed, or have been captured twice.
	Consumed, StillQueued, Unsure int
	// MaybeReplayed counts those that come from a restored backup, and may have been replayed since.
	MaybeReplayed int
	// Edited counts those that were edited for an earlier replay. Edits counts the edits of a message that is selected by its id alone.
	Edited, Edits int
	// QueueUnknown counts the legs left out because they need a queue to be chosen.
	QueueUnknown int
	// Offers are the queues to choose from for those.
	Offers []Offer
}

// Destination is where some of a replay's messages go: to one queue or, if Queue is empty, wherever Exchange routes them.
type Destination struct {
	VHost, Queue, Exchange string
	Count                  int
	// Broker is what the broker says of the queue, or nil if it could not be asked.
	Broker *publisher.Queue
	// captured counts those that were taken from a dead-letter queue.
	captured int
}

// CommonChange is a difference that Count messages share. From and To are those of the First.
type CommonChange struct {
	format.Change
	Count int
	First message.ID
}

// Preview describes a replay without changing anything.
func (s *Service) Preview(ctx context.Context, r Request) (Preview, error) {
	var p Preview
	var deadLetterQueues []ledger.DeadLetterQueue
	c, err := s.choose(ctx, ledger.VerbReplay, &r, true, func(item *ledger.Item, leg *message.Leg, plan *Plan) error {
		if p.add(item, leg, plan); len(r.Filter.IDs) == 1 {
			p.Edits = len(item.Edits())
		}
		deadLetterQueues = s.addDeadLetterQueues(deadLetterQueues, item, leg, &r)
		return nil
	})
	if err != nil {
		return Preview{}, err
	}
	p.Count, p.Canary = c.count(), r.canary(c.total)
	p.QueueUnknown = c.leftOut[Obstacle(publisher.ErrQueueUnknown.Error())]
	if err := s.countKilled(ctx, &r, &p); err != nil {
		return Preview{}, err
	}
	if p.Total > firstStage {
		p.Unwatched = slices.DeleteFunc(s.look(ctx, deadLetterQueues).blind, func(to ledger.Place) bool {
			return s.topology.Consumers(topology.Place{VHost: to.VHost, Name: to.Queue}) > 0
		})
	}
	if p.Offers, err = s.offers(ctx, c.clues); err != nil {
		return Preview{}, err
	}
	p.Offers = slices.DeleteFunc(p.Offers, func(o Offer) bool { return !(ledger.Owner{VHost: o.VHost, Name: o.Queue}).In(r.Filter.Scope) })
	s.noteAMQP10(ctx, &p)
	slices.SortStableFunc(p.Destinations, func(a, b Destination) int { return cmp.Compare(b.Count, a.Count) })

	places := make([]ledger.Place, min(len(p.Destinations), maxPlaces))
	for i := range places {
		places[i] = ledger.Place{VHost: p.Destinations[i].VHost, Queue: p.Destinations[i].Queue}
	}
	s.inspect(ctx, places, func(ctx context.Context, i int, inspector *publisher.Inspector, err error) {
		if err != nil {
			return
		}
		if queue, err := inspector.Queue(ctx, places[i].Queue); err == nil {
			p.Destinations[i].Broker = &queue
		}
	})
	return p, nil
}

// countKilled tells a hand-back of the dead that killed letters stay behind, in the ledger alone.
func (s *Service) countKilled(ctx context.Context, r *Request, p *Preview) error {
	if r.Via != message.ViaSource || r.Filter.State != message.StateDead || r.Only != nil {
		return nil
	}
	killed := Request{Filter: r.Filter}
	killed.Filter.State = message.StateKilled
	_, err := s.choose(ctx, ledger.VerbRestore, &killed, false, func(_ *ledger.Item, leg *message.Leg, _ *Plan) error {
		if _, err := publisher.Destination(leg, r.Via, ""); err == nil {
			p.LeftOut[IsKilled]++
		}
		return nil
	})
	return err
}

func (p *Preview) add(item *ledger.Item, leg *message.Leg, plan *Plan) {
	at := min(item.At, leg.Age())
	p.Oldest, p.Newest = min(cmp.Or(p.Oldest, at), at), max(p.Newest, at)
	if leg.Edited {
		p.Edited++
	}
	if format.Expired(leg.Reason) {
		p.Expired++
	}
	if plan.MaybeReplayed {
		p.MaybeReplayed++
	}
	switch {
	case leg.WasConsumed:
		p.Consumed++
	case !leg.Failed() || leg.Capture.Has(message.Copied):
		p.StillQueued++
	case plan.Duplicate:
		p.Unsure++
	}

	to := Destination{VHost: item.VHost, Queue: plan.Queue, Count: 1}
	if leg.Source != "" {
		to.captured = 1
	}
	if to.Queue == "" {
		to.Exchange = item.ExchangeName()
	}
	if i := slices.IndexFunc(p.Destinations, func(d Destination) bool {
		return d.Queue == to.Queue && d.Exchange == to.Exchange && d.VHost == to.VHost
	}); i >= 0 {
		p.Destinations[i].Count++
		p.Destinations[i].captured += to.captured
	} else if len(p.Destinations) < maxListed {
		p.Destinations = append(p.Destinations, to)
	}
	for _, change := range plan.Changes {
		if i := slices.IndexFunc(p.Changes, func(c CommonChange) bool { return c.Field == change.Field && c.Why == change.Why }); i >= 0 {
			p.Changes[i].Count++
		} else if len(p.Changes) < maxListed {
			p.Changes = append(p.Changes, CommonChange{change, 1, item.ID})
		}
	}
}
