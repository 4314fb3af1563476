package ops

import (
	"cmp"
	"context"
	"errors"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// Publish accepts all of the messages or none, and returns their ids. A repeat under the same key returns the first ids.
func (s *Service) Publish(ctx context.Context, by actor.Actor, key string, messages []publisher.Outgoing) ([]message.ID, error) {
	scope, err := s.within(&by, Publish)
	if err := errors.Join(err, replay.CheckKey(key)); err != nil {
		return nil, err
	}
	for i := 0; i < len(messages) && !scope.IsEverything(); i++ {
		m := &messages[i]
		if err := replay.CheckPublish(scope, cmp.Or(m.VHost, s.parts.Publisher.VHost()), m.Exchange, m.RoutingKey, m.Properties.Headers); err != nil {
			return nil, refusal.New(refusal.Forbidden, "messages[%d]: %s; no message was accepted", i, err)
		}
	}
	ids, err := s.parts.Publisher.AcceptOnce(ctx, by.Name, ownKey(scope, key), messages)
	if invalid, ok := errors.AsType[*publisher.InvalidError](err); ok {
		return nil, RefuseMessage(invalid.Index, invalid.Err)
	} else if errors.Is(err, ledger.ErrKeyReused) {
		return nil, refusal.New(refusal.Conflict, "%s; no message was accepted", err)
	}
	return ids, err
}

// RefuseMessage refuses a publish for the fault of one of its messages.
func RefuseMessage(index int, err error) error {
	return refusal.Invalidf("messages[%d]: %s; no message was accepted", index, err)
}
