package ledger

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// A wire tap that did not see an id published cannot know whether a delivery has only copied it, and so records the
// sum of its body. This file gives such a copy a timeline of its own. On its parent's, one's success would hide
// another's failure, and a replay would send the parent's body to the copy's queue.

// CopyID names the message that carries parent's id with another body.
func CopyID(parent message.ID, body message.BodySum) message.ID {
	return ChildID(parent, binary.BigEndian.AppendUint64(nil, uint64(body)))
}

// isCopy reports whether a delivery with this body was another message than the item whose id it carried.
func (tx *txn) isCopy(item *Item, body message.BodySum) (bool, error) {
	if body == 0 || item.ID.IsZero() || item.BodyCheck == body.Check() {
		return false, nil
	}
	if known, err := tx.hasCopy(item.ID, body); known || err != nil {
		return known, err
	}
	if item.BodyCheck == 0 && !item.Content.Stored() ||
		slices.ContainsFunc(item.Events, func(e message.Event) bool { return e.Flags.Has(message.Rewritten) }) {
		return false, nil
	}
	for ref := range item.contents {
		data, err := tx.contentReader().checked(context.Background(), *ref)
		if isUnreadable(err) {
			return item.BodyCheck != 0, nil
		} else if err != nil || mayBeSentAs(splitContent(*ref, data), body) {
			return false, err
		}
	}
	return true, nil
}

// hasCopy reports whether a body has been taken for a copy. It stays one, whatever becomes of its parent, or a delivery and its answer could part.
func (tx *txn) hasCopy(parent message.ID, body message.BodySum) (bool, error) {
	if body == 0 {
		return false, nil
	}
	seq, err := tx.alias(CopyID(parent, body))
	return seq != 0, err
}

// dropBodyCheck saves the room of a check that only spares isCopy a read. A lone wire tap seldom asks about a consumed message.
func (tx *txn) dropBodyCheck(item *Item) {
	if tx.lane == nil && item.Content.Stored() && item.Summary.State() == message.StateConsumed {
		item.BodyCheck = 0
	}
}

// mayBeSentAs reports whether a replay of a content, or its framework's retry, can have this body.
func mayBeSentAs(content message.Content, body message.BodySum) bool {
	properties, _ := wire.ParseProperties(content.Properties) // The format makes what it can of unreadable ones.
	return message.SumOf(content.Body) == body || !bytes.Equal(format.Stable(&properties, content.Body), content.Body) ||
		message.SumOf(format.ForReplay("", properties, content.Body, "").Body) == body
}

// toCopy readdresses an entry to the copy with this body.
func (e *journalEntry) toCopy(body message.BodySum) *journalEntry {
	e.envelope.Parent, e.envelope.BodyCheck = e.id, body.Check()
	e.id, e.event.Body = CopyID(e.id, body), 0
	return e
}

// awaitsPublish reports whether an item is known only from deliveries. Until its publish comes from another node,
// the first body that was delivered passes for its own, and its events keep their sums.
func (item *Item) awaitsPublish() bool {
	return item.BodyCheck != 0 && !item.Content.Stored() && !item.isPublished()
}

// separateCopy takes away the deliveries that an item had before its publish, if they prove to be a copy's.
// Their envelope was first. The item is not good afterwards.
func (tx *txn) separateCopy(item *Item, first message.Envelope) error {
	hasSum := func(e message.Event) bool { return e.Body != 0 }
	at := slices.IndexFunc(item.Events, hasSum)
	if at < 0 {
		return nil
	}
	body := item.Events[at].Body
	copied, err := tx.isCopy(item, body)
	var moved []message.Event
	if copied {
		moved = slices.DeleteFunc(slices.Clone(item.Events), func(e message.Event) bool { return e.Body != body })
		item.Events = slices.DeleteFunc(item.Events, func(e message.Event) bool { return e.Body == body })
	}
	for i := range item.Events {
		item.Events[i].Body = 0
	}
	if !copied {
		return err
	}
	// Its own body may have been taken for a copy meanwhile. A check that fits nothing has isCopy ask about each.
	item.BodyCheck = ^item.BodyCheck
	first.Content = message.ContentRef{PropertiesSize: first.Content.PropertiesSize, BodySize: first.Content.BodySize}
	entry := (&journalEntry{id: item.ID, hasEnvelope: true, envelope: first}).toCopy(body)
	if err := tx.project(entry); err != nil {
		return err
	}
	p, seq, err := tx.locate(entry.id, false)
	if err != nil || p == nil {
		return err
	}
	tx.unsettle(p, seq)
	item = p.item(seq)
	for _, e := range moved { // They have been counted already.
		e.Body = 0
		item.noteEvent(&e)
		item.Events = append(item.Events, e)
	}
	return nil
}
