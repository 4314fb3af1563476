package query

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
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
	// Masked means that something in Properties, in Body or in an error is hidden.
	Masked bool
	// Errors holds the error texts that are masked elsewhere, once they have been revealed.
	Errors []string
	Links  []LinkOut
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
	c.mask(r.parts.Mask)
	c.Masked = c.Masked || slices.ContainsFunc(item.Events, func(e message.Event) bool { return e.HasError() && strings.Contains(e.Reason, mask.Hidden) })
	return c, err
}

// Open is Reader.Content without the masks. It is for ops, which audits that.
func (p *Parts) Open(ctx context.Context, item *Item, ref message.ContentRef) (c Content, err error) {
	content, err := p.Ledger.Content(ctx, ref)
	if c.Stored, c.Damaged = err == nil, errors.Is(err, ledger.ErrDamaged); err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return c, err
	}
	for _, link := range p.Links {
		if address, complete := link.For(item, content, p.Mask); complete {
			c.Links = append(c.Links, LinkOut{link.Label, address})
		}
	}
	if c.Properties, err = wire.ParseProperties(content.Properties); err != nil {
		c.Problem = err.Error()
	}
	c.Body = payload.Open(&c.Properties, content.Body)
	c.BatchSize, c.Body.Parts = len(c.Body.Parts), c.Body.Parts[:min(len(c.Body.Parts), shownParts)]
	return c, nil
}

func (c *Content) mask(rules mask.Rules) {
	masked := rules.Properties(c.Properties)
	c.Properties, c.Masked = masked, !slices.Equal(masked.Headers, c.Properties.Headers)
	for i, part := range c.Body.Parts {
		part = truncate(part, payload.MaxOpened/len(c.Body.Parts))
		c.Body.Parts[i] = rules.Part(&c.Body, part)
		c.Masked = c.Masked || !bytes.Equal(c.Body.Parts[i], part)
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
