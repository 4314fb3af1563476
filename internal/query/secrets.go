package query

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/wire"
)

// Masks open and mask the content that filters and fields read. The zero Masks has the built-in rules.
type Masks struct {
	rules mask.Rules
	// ledger, if set, has the other contents of an edited message.
	ledger *ledger.Ledger
	keys   *Keys
	// off hides nothing. Only an ErasureFilter has it.
	off bool
}

func (p *Parts) masks() Masks { return Masks{rules: p.Mask, ledger: p.Ledger, keys: p.Keys} }

// opened is a content in the one form that is shown, searched and grouped by.
type opened struct {
	properties wire.Properties
	body       payload.Opened
}

func (m Masks) open(content message.Content) *opened {
	properties, _ := wire.ParseProperties(content.Properties) // What is unreadable is kept, and masked too.
	return &opened{properties, m.rules.Schemas.Open(&properties, content.Body)}
}

// mask hides the secrets of a content, and those of its message that it repeats.
func (m Masks) mask(item *Item, o *opened) {
	if m.off {
		return
	}
	// Only an edit takes a secret's name out of a message, so other messages are spared the reads.
	edited := slices.ContainsFunc(item.Events, func(e message.Event) bool { return e.Kind == message.Replayed && e.Copy != nil })
	secrets := item.ErrorSecrets(m.rules)
	if edited && m.ledger != nil {
		var err error
		if secrets, err = m.secrets(context.Background(), item); err != nil {
			*o = opened{} // What cannot be masked is not read.
			return
		}
	}
	secrets.Learn(&o.properties, &o.body)
	o.mask(secrets)
}

func (o *opened) mask(secrets *mask.Secrets) {
	if secrets.Found() {
		o.properties = secrets.Properties(o.properties)
		for i, part := range o.body.Parts {
			o.body.Parts[i] = secrets.Part(&o.body, part)
		}
	}
}

// Secrets finds what is masked anywhere in a message, to mask any text that is made from it.
func (p *Parts) Secrets(ctx context.Context, item *Item) (*mask.Secrets, error) {
	return p.masks().secrets(ctx, item)
}

func (m Masks) secrets(ctx context.Context, item *Item) (*mask.Secrets, error) {
	refs := []message.ContentRef{item.Content}
	for i := range item.Events {
		if ref := cmp.Or(item.Events[i].Copy, &item.Copy).Content; !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	secrets, contents := item.ErrorSecrets(m.rules), m.ledger.ContentReader()
	for _, ref := range refs {
		content, err := contents.Read(ctx, ref)
		if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return nil, err
		}
		secrets.LearnContent(content)
	}
	return secrets, nil
}
