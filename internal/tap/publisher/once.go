package publisher

import (
	"context"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// AcceptOnce is Accept for a call that may be repeated. For a day, the same actor and key get the first
// call's ids and nothing more is sent; with other messages they get ledger.ErrKeyReused. An empty key is none.
func (p *Publisher) AcceptOnce(ctx context.Context, actor, key string, messages []Outgoing) ([]message.ID, error) {
	if key == "" {
		return p.Accept(ctx, actor, messages)
	}
	name := ledger.PublishKey{Mark: ledger.NewMark([]byte(actor), []byte(key))}
	for i := range messages {
		m := &messages[i]
		properties, err := m.Properties.Append(nil)
		if err != nil {
			return nil, &InvalidError{i, err}
		}
		name.Request = ledger.NewMark(name.Request[:], []byte(m.VHost), []byte(m.Exchange), []byte(m.RoutingKey), properties, m.Body)
	}
	release, err := p.ledger.Hold(ctx, name.Mark)
	if err != nil {
		return nil, err
	}
	defer release()
	if ids, err := p.ledger.PublishedUnder(ctx, name); ids != nil || err != nil {
		return ids, err
	}
	futures := make([]Future, len(messages))
	if err := p.submitAll(ctx, call{actor: actor, key: &name}, messages, futures); err != nil {
		return nil, err
	}
	// Hold the key until the commit's outcome is known, or a repeated call could miss it and publish again.
	return acceptedIDs(context.WithoutCancel(ctx), futures)
}
