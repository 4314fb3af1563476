package wiretap

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// This file keeps apart the messages that a client off the tap has published under an id that it was given. If they
// shared a leg, one's success would hide another's failure, and a replay would send their parent's body to their queue.

// resumedBodies is how many of the latest messages have their bodies read at a start.
const resumedBodies = 10_000

// hasCopiedID reports whether a delivery is known not to be the message whose id it carries.
func (in *incoming) hasCopiedID() bool {
	own, known := in.proxy.options.Bodies.Find(in.carried)
	if !known || own == in.sum() {
		return false
	}
	// Some frameworks rewrite the body at each retry, which a worker off the tap may have made.
	properties, _ := wire.ParseProperties(in.properties) // The format makes what it can of unreadable ones.
	return bytes.Equal(format.Stable(&properties, in.body), in.body)
}

// childID is the id that capture and the Go consumer give the same message. It keeps the body if that is at hand.
func (in *incoming) childID() message.ID {
	if uint64(len(in.body)) != in.size {
		return ledger.ChildID(in.carried, binary.BigEndian.AppendUint64(nil, in.digest))
	}
	in.kept = in.size <= uint64(in.proxy.options.BodyLimit)
	return ledger.ChildID(in.carried, in.body)
}

// ofOneMessage narrows the deliveries that carried an id to those of the message with this body, if there is one.
func ofOneMessage(found []sighting, digest uint64) []sighting {
	i := slices.IndexFunc(found, func(d sighting) bool { return d.digest == digest })
	if i < 0 {
		return found
	}
	id := found[i].id
	return slices.DeleteFunc(found, func(d sighting) bool { return d.id != id })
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
			index.Published(item.ID, index.Sum(content.Body))
		}
	}
	return nil
}
