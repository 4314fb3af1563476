package ops

import (
	"context"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/query"
)

// secretsOf is nil if the message is, or if it cannot be read.
func (s *Service) secretsOf(ctx context.Context, item *query.Item) *mask.Secrets {
	if item == nil {
		return nil
	}
	secrets, _ := s.parts.Secrets(ctx, item)
	return secrets
}

// maskChange masks what a replay would change, with the secrets of the message that it quotes. Without them, all is hidden.
func maskChange(secrets *mask.Secrets, change *format.Change) {
	for _, text := range []*string{&change.From, &change.To} {
		if secrets != nil {
			*text = secrets.Field(change.Field, *text)
		} else if *text != "" {
			*text = mask.Hidden
		}
	}
}
