package query

import (
	"cmp"
	"context"
	"errors"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/wire"
)

// shownParts bounds the messages of a batch that are opened.
const shownParts = 100

// Content is one copy of a message, opened for reading.
type Content struct {
	// Stored is false if the ledger does not have it.
	Stored bool
	// Damaged means that it had it, and can no longer read it.
	Damaged    bool
	Properties wire.Properties
	// Problem says why the properties could not all be read.
	Problem string
	// Body has the first parts of BatchSize.
	Body      payload.Opened
	BatchSize int
	// Masked means that something in the message is hidden.
	Masked bool
	Links  []LinkOut
	// Errors holds the error texts that are masked elsewhere, once they have been revealed.
	Errors []string
}

// LinkOut leads to the message in another system.
type LinkOut struct{ Label, Address string }

// FirstContent is a message's content as it was first seen.
func FirstContent(item *Item) message.ContentRef {
	return cmp.Or(item.Content, item.Summary.Lead().Copy.Content)
}

// Content opens one of a message's contents, masked.
func (r *Reader) Content(ctx context.Context, item *Item, ref message.ContentRef) (Content, error) {
	c, err := r.parts.Open(ctx, item, ref)
	if err != nil {
		return Content{}, err
	}
	secrets, err := r.parts.Secrets(ctx, item)
	if err != nil {
		return Content{}, err
	}
	c.mask(secrets)
	c.Masked = c.Masked || item.HasMaskedErrors()
	return c, nil
}

// Open is Reader.Content without the masks. It is for ops, which audits that.
func (p *Parts) Open(ctx context.Context, item *Item, ref message.ContentRef) (c Content, err error) {
	content, err := p.Ledger.Content(ctx, ref)
	if c.Stored, c.Damaged = err == nil, errors.Is(err, ledger.ErrDamaged); err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return c, err
	}
	for _, link := range p.Links {
		if address, complete := link.For(item, content, p.masks()); complete {
			c.Links = append(c.Links, LinkOut{link.Label, address})
		}
	}
	if c.Properties, err = wire.ParseProperties(content.Properties); err != nil {
		c.Problem = err.Error()
	}
	c.Body = p.Mask.Schemas.Open(&c.Properties, content.Body)
	c.BatchSize, c.Body.Parts = len(c.Body.Parts), c.Body.Parts[:min(len(c.Body.Parts), shownParts)]
	return c, nil
}

func (c *Content) mask(secrets *mask.Secrets) {
	c.Properties, c.Masked = secrets.Properties(c.Properties), secrets.Found()
	for i, part := range c.Body.Parts {
		part = truncate(part, payload.MaxOpened/len(c.Body.Parts))
		c.Body.Parts[i] = secrets.Part(&c.Body, part)
	}
}

// truncate cuts a body that is far longer than a page shows, and not inside a character.
func truncate(body []byte, limit int) []byte {
	if len(body) < limit {
		return body
	}
	for end := limit - 1; end > limit-utf8.UTFMax; end-- {
		if utf8.RuneStart(body[end]) {
			return body[:end]
		}
	}
	return body[:limit]
}
