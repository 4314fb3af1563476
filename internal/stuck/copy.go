package stuck

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
)

// The obstacles to another copy, beyond those to any replay.
const (
	QueueUnknown replay.Obstacle = "its queue is unknown, because no known binding leads there"
	WouldLoop    replay.Obstacle = "another copy would loop as well"
	Unconfirmed  replay.Obstacle = "the broker has not confirmed it"
)

// Plan says what SendCopy would do with a leg.
func (s *Service) Plan(ctx context.Context, kind Kind, leg *Leg) (replay.Plan, error) {
	switch {
	case kind == Looping:
		return replay.Plan{Obstacle: WouldLoop}, nil
	case leg.Basis == Unknown:
		return replay.Plan{Obstacle: QueueUnknown}, nil
	}
	if _, confirmed := queuedAt(leg.Item); leg.Basis == Inferred && !confirmed {
		return replay.Plan{Obstacle: Unconfirmed}, nil
	}
	return s.replays.Plan(ctx, leg.Item, cmp.Or(leg.Item.Summary.Leg(leg.Queue), inferredLeg(leg.Item, leg.Queue)))
}

func inferredLeg(item *ledger.Item, queue string) *message.Leg {
	return &message.Leg{Queue: queue, State: message.StateConfirmed, Since: item.At, Copy: item.Copy}
}

// Copy asks for another copy of a message in one queue.
type Copy struct {
	ID    message.ID
	Queue string
	// AsOf is the version that the operator saw. A leg that has changed since is refused, which makes a second click harmless.
	AsOf   message.Version
	Reason string
}

// SendCopy replays a leg that has not failed, to its own queue alone. An inferred leg is recorded first.
func (s *Service) SendCopy(ctx context.Context, by actor.Actor, c Copy) (ledger.Job, error) {
	if c.Queue == "" || c.Queue == ledger.NoQueue || c.AsOf <= 0 {
		return ledger.Job{}, &refusal.Error{Kind: refusal.Invalid, Text: "another copy needs a queue, and as_of"}
	}
	item, err := s.ledger.Get(ctx, c.ID)
	if err != nil {
		return ledger.Job{}, err
	}
	if item.Summary.Leg(c.Queue) == nil {
		if err := s.infer(ctx, item, c.Queue); err != nil {
			return ledger.Job{}, err
		}
	}
	return s.replays.Replay(ctx, by, replay.Request{
		Filter: ledger.Filter{IDs: []message.ID{c.ID}, Queue: c.Queue}, AsOf: c.AsOf, Reason: c.Reason, Duplicates: true,
		Selection: fmt.Sprintf("another copy of %s for the queue %s", c.ID, c.Queue),
	})
}

// infer gives the message a leg of its own in the queue, so that the replay leaves its other legs as they are.
func (s *Service) infer(ctx context.Context, item *ledger.Item, queue string) error {
	_, reaches := s.topology.Reaches(item.Exchange, item.RoutingKey, topology.Place{VHost: item.VHost, Name: queue})
	at, confirmed := queuedAt(item)
	plan, err := s.replays.Plan(ctx, item, inferredLeg(item, queue))
	if err != nil {
		return err
	}
	switch {
	case !reaches:
		plan.Obstacle = QueueUnknown
	case at == 0 || !confirmed:
		plan.Obstacle = Unconfirmed
	}
	if plan.Obstacle != "" {
		return &refusal.Error{Kind: refusal.Conflict, Text: "no copy was sent: " + string(plan.Obstacle)}
	}
	return s.ledger.Commit(ctx, ledger.Entry{ID: item.ID, Event: message.Event{
		Kind: message.Acked, At: s.ledger.Now(), Queue: queue, Reason: "this queue is inferred from bindings",
	}})
}
