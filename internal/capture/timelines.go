package capture

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// maxAncestors bounds how many parents are followed through a framework's retries.
const maxAncestors = 1000

// timelines holds the messages that a batch's letters may belong to.
type timelines struct {
	ledger   *ledger.Ledger
	source   Target
	items    map[message.ID]*ledger.Item
	contents *ledger.ContentReader
	// taken holds the legs that this batch has already given a letter.
	taken map[legKey]bool
	// letters counts this batch's letters on each leg, superseded ones included.
	letters map[legKey]int
	copying bool
	// created holds the ids, of other ledgers and of copies, that this batch has already given a message.
	created map[message.ID]bool
}

type legKey struct {
	id    message.ID
	queue string
}

// loadTimelines reads each message that a letter names, and its ancestors, a generation at a time.
func loadTimelines(ctx context.Context, l *ledger.Ledger, spec Spec, letters []*letter) (*timelines, error) {
	t := &timelines{ledger: l, source: spec.Target, copying: spec.Copy, items: map[message.ID]*ledger.Item{}, contents: l.ContentReader(),
		taken: map[legKey]bool{}, letters: map[legKey]int{}, created: map[message.ID]bool{}}
	var wanted []message.ID
	want := func(ids ...message.ID) {
		for _, id := range ids {
			if _, asked := t.items[id]; !id.IsZero() && !asked {
				t.items[id], wanted = nil, append(wanted, id)
			}
		}
	}
	for i := range letters {
		want(letters[i].carried, letters[i].TrackerID, letters[i].earlier, letters[i].known)
	}
	if len(wanted) > 0 {
		// Wait for pending writes, or the read could miss a dead letter's message.
		if err := l.Sync(ctx); err != nil {
			return nil, err
		}
	}
	for generation := 0; len(wanted) > 0 && generation < maxAncestors; generation++ {
		ids := wanted
		wanted = nil
		for item, err := range l.Scan(ctx, ledger.Filter{IDs: ids}, ledger.OldestFirst) {
			if err != nil {
				return nil, err
			}
			kept := *item
			if t.items[item.ID] = &kept; item.Continues || generation == 0 {
				want(item.Parent)
			}
		}
	}
	return t, nil
}

// stillCaptured returns a message and the event of its capture from this source, unless it has been sent since.
// After that, a letter with the same bytes is a new death.
func (t *timelines) stillCaptured(id message.ID) (*ledger.Item, message.Event) {
	item := t.items[id]
	if item == nil {
		return nil, message.Event{}
	}
	var sent []string
	for _, e := range slices.Backward(item.Events) {
		if e.Kind == message.Sent {
			sent = append(sent, e.Queue)
		}
		if e.Kind == message.DeadLettered && e.Source == t.source.Queue {
			if slices.Contains(sent, e.Queue) {
				break
			}
			return item, e
		}
	}
	return nil, message.Event{}
}

// place puts a letter's entry on the timeline that it belongs to. If it has none, or joining would set
// aside another message's bytes, the entry stays that of a new message.
func (t *timelines) place(ctx context.Context, l *letter, entry *ledger.Entry) error {
	item, leg := t.choose(l)
	if item == nil {
		// Another ledger's id is kept, so that consumers still know the message.
		if id := l.TrackerID; !id.IsZero() && t.items[id] == nil && !t.created[id] {
			entry.ID, t.created[id] = id, true
		} else {
			l.envelope.Parent = id
		}
		return nil
	}
	key, stored := legKey{item.ID, entry.Event.Queue}, item.Content
	if leg != nil {
		key.queue, stored = leg.Queue, leg.Copy.Content
	}
	same, err := t.hasBody(ctx, stored, l)
	if err != nil {
		return err
	}
	var copyID message.ID
	if !same && !l.Wrapped {
		// A delivery of it has been recorded under this id, or may be yet.
		copyID = ledger.CopyID(item.ID, message.SumOf(l.Body))
		switch child, err := t.ledger.Get(ctx, copyID); {
		case err == nil && l.carried != child.ID:
			t.items[child.ID], l.carried, l.known = child, child.ID, child.ID
			return t.place(ctx, l, entry)
		case err == nil:
			copyID = message.ID{}
		case !errors.Is(err, ledger.ErrNotFound):
			return err
		}
	}
	// The wire tap has followed it through retries, which may have changed its body.
	same = same || leg != nil && lastRepublish(item, leg.Queue) != nil && (leg.State != message.StateConsumed || t.isOutdated(item, leg, l))
	if queue, err := t.supersededOn(ctx, item, leg, l); err != nil {
		return err
	} else if same && queue != "" {
		t.letters[legKey{item.ID, queue}]++
		entry.ID, entry.Event.Queue, entry.Event.Flags = item.ID, queue, entry.Event.Flags|message.Superseded
		return nil
	}
	if !same || t.taken[key] || holdsLetter(item, key.queue) {
		// Two subscribers that share an error queue may both fail, so only a known queue suggests a duplicate.
		if l.envelope.Parent = item.ID; same && l.Queue != "" {
			entry.Event.Flags |= message.PossibleDuplicate
		} else if !same && !copyID.IsZero() && !t.created[copyID] {
			l.copyID, t.created[copyID] = copyID, true
		}
		return nil
	}
	t.taken[key] = true
	t.letters[key]++
	entry.ID, entry.Event.Queue = item.ID, key.queue
	if hasOverdueLetter(item) {
		entry.Event.Flags |= message.PossibleDuplicate
	}
	if leg == nil {
		return nil
	}
	witnessed := awaitsErrorLetter(item, leg)
	if leg.Action != 0 || witnessed || !l.AfterRejection && l.Queue == "" {
		// The letter knows only the route of the replay, or of its own way to the error queue.
		l.route.Exchange, l.route.RoutingKey = leg.Copy.Exchange, leg.Copy.RoutingKey
	}
	entry.Event.Flags = entry.Event.Flags&^message.QueueUnknown | leg.Capture&message.QueueUnknown
	if leg.State == message.StateDead {
		entry.Event.Flags &^= message.PossibleDuplicate // Nobody has dealt with this death yet.
	}
	if l.Queue != "" && l.Queue != leg.Queue && !witnessed {
		entry.Event.Reason = "in " + l.Queue + ": " + l.Reason
	} else if (witnessed || leg.InRetry()) && saysLittle(l.Reason) && leg.Reason != "" {
		entry.Event.Reason = leg.Reason
	}
	return nil
}

// supersededOn returns the queue of the leg on which another letter, or a later attempt, stands for this letter, or "".
func (t *timelines) supersededOn(ctx context.Context, item *ledger.Item, leg *message.Leg, l *letter) (string, error) {
	switch {
	case leg == nil:
	case t.isOutdated(item, leg, l):
		return leg.Queue, nil
	case t.taken[legKey{item.ID, leg.Queue}]:
	case holdsLetter(item, leg.Queue) && leg.Source != t.source.Queue && !leg.Capture.Has(message.QueueUnknown):
		return leg.Queue, nil
	case awaitsErrorLetter(item, leg), leg.State == message.StateRejected:
		return "", nil
	}
	return t.duplicateOf(ctx, item, l)
}

// choose finds a letter's message and, if it has one for the failing queue, the leg. Of a message
// that a framework moved on under new ids, it is the nearest that was seen to fail, or else the first.
func (t *timelines) choose(l *letter) (chosen *ledger.Item, leg *message.Leg) {
	item := t.items[cmp.Or(l.known, l.carried)]
	if l.Wrapped {
		// The wrapper has an id of its own if the wire tap saw it published, and could not tell which delivery had failed.
		if item == nil || l.known.IsZero() && !l.TrackerID.IsZero() {
			item = t.items[l.TrackerID]
		} else if t.items[item.Parent] != nil && item.Summary.Leg("") != nil {
			item = t.items[item.Parent]
		}
	}
	for range maxAncestors {
		if item == nil || item.VHost != l.vhost {
			break
		}
		if chosen, leg = item, t.witnessedLeg(item, l); leg == nil {
			leg = t.failingLeg(item, l)
		}
		if !item.Continues || leg != nil && (leg.Failed() || leg.Action != 0 || leg.Deliveries > 0) {
			break
		}
		item = t.items[item.Parent]
	}
	return chosen, leg
}

// hasBody reports whether stored content is the letter's message. Content that is gone counts as a match, since nothing can be overwritten.
func (t *timelines) hasBody(ctx context.Context, stored message.ContentRef, l *letter) (bool, error) {
	content, err := t.contents.Read(ctx, stored)
	if errors.Is(err, ledger.ErrNotFound) {
		return true, nil
	}
	if err != nil || bytes.Equal(content.Body, l.Body) {
		return err == nil, err
	}
	properties, _ := wire.ParseProperties(content.Properties)
	return bytes.Equal(format.Read(format.Letter{Properties: properties, Body: content.Body}).Stable, l.Stable), nil
}
