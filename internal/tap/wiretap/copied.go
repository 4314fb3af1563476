package wiretap

import (
	"bytes"
	"context"
	"slices"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/bodies"
	"github.com/tracker/tracker/internal/wire"
)

// This file keeps apart the messages that a client off the tap has published under an id that it was given.
// The ledger does that too, but too late to have their bodies stored.

// resumedBodies is how many of the latest messages have their bodies read at a start.
const resumedBodies = 10_000

// checkID gives a delivery an id of its own if it is known not to be the message whose id it carries.
// If that is not known, it leaves the question to the ledger.
func (ch *channel) checkID(d *delivery) {
	c, in := ch.conn, &ch.incoming
	own, known := c.proxy.options.Bodies.Find(in.carried)
	if known {
		if !own.Excludes(in.sum()) {
			return
		}
		// Some frameworks rewrite the body at each retry, which a worker off the tap may have made.
		properties, _ := wire.ParseProperties(in.properties) // The format makes what it can of unreadable ones.
		if !bytes.Equal(format.Stable(&properties, in.body), in.body) {
			return
		}
		in.kept = uint64(len(in.body)) == in.size && in.size <= uint64(c.proxy.options.BodyLimit)
	}
	switch {
	case known && !c.proxy.ledger.IsShared(): // Otherwise an edit or a retry on another node may have changed the body.
		d.id = ledger.CopyID(in.carried, in.digest)
	case c.proxy.ledger.KeepsContent(c.vhost, message.Copy{Exchange: in.deliver.Exchange}):
		d.unverified = in.digest
	}
}

// ofOneMessage narrows the deliveries that carried an id to those of the message with this body, if there is one.
func ofOneMessage(found []sighting, digest message.BodySum) []sighting {
	i := slices.IndexFunc(found, func(d sighting) bool { return d.digest == digest })
	if i < 0 {
		return found
	}
	// Once it has been published again, one with another body may be its next try.
	match := found[i]
	return slices.DeleteFunc(found, func(d sighting) bool { return d.id != match.id || d.digest != digest && !match.republished })
}

// loadBodies reads the bodies of the last run's latest messages, whose ids may still be on their way.
func (p *Proxy) loadBodies(ctx context.Context) error {
	index, contents, read := p.options.Bodies, p.ledger.ContentReader(), 0
	if index == nil {
		return nil
	}
	for item, err := range p.ledger.Scan(ctx, ledger.Filter{}, ledger.NewestFirst) {
		if read++; err != nil || read > resumedBodies {
			return err
		}
		// A retry, a replay or a move to an error queue may have changed the body.
		if item.Summary.Leg("") == nil || !item.Content.Stored() || slices.ContainsFunc(item.Events, func(e message.Event) bool {
			return e.Kind == message.Retried || e.Kind == message.Replayed || e.Kind == message.DeadLettered && e.Source == ""
		}) {
			continue
		}
		if content, err := contents.Read(ctx, item.Content); err == nil {
			index.Published(item.ID, bodies.SumOf(content.Body))
		}
	}
	return nil
}
