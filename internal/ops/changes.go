package ops

import (
	"context"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
)

// changeMasks masks what a replay would change, each change with the secrets of the message that it quotes.
type changeMasks struct {
	parts *query.Parts
	// known is a message that the caller has read. To get it again would make each row of a live list wait for the writer.
	known *query.Item
	// secrets are those of the last message, or nil if it could not be read.
	last    message.ID
	secrets *mask.Secrets
}

func (m *changeMasks) mask(ctx context.Context, id message.ID, change *format.Change) {
	if id != m.last {
		m.last, m.secrets = id, nil
		item := m.known
		if item == nil || item.ID != id {
			item, _ = m.parts.Ledger.Get(ctx, id) // It is nil if it cannot be read.
		}
		if item != nil {
			m.secrets, _ = m.parts.Secrets(ctx, item) // Without them, all is hidden.
		}
	}
	for _, text := range []*string{&change.From, &change.To} {
		if m.secrets != nil {
			*text = m.secrets.Field(change.Field, *text)
		} else if *text != "" {
			*text = mask.Hidden
		}
	}
}
