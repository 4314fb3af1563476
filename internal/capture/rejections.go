package capture

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// appendLag allows for the moment between an event's instant and its place in the ledger.
const appendLag = 100 * time.Millisecond

// consumedWindow bounds the search among consumed messages, which may be millions.
const consumedWindow = time.Minute

// rejections finds the message behind a letter that has no tracker id. A consumer that Tracker watches
// may have rejected it, and then it is in the ledger already, under an id that it never carried.
type rejections struct {
	ledger *ledger.Ledger
	queues map[Target]*rejected
}

// rejected holds one queue's rejections that await their dead letters.
type rejected struct {
	// since is when it last looked, and total how many rejections the ledger had then.
	since     message.Instant
	total     int64
	listed    map[message.ID]bool
	byContent map[fingerprint][]message.ID
}

func contentKey(d *format.Death) fingerprint {
	return digest(append([]byte{byte(len(d.MessageID))}, d.MessageID...), d.Stable)
}

func (r *rejections) match(ctx context.Context, letters []*letter) error {
	fresh := map[Target]*rejected{}
	for _, l := range letters {
		if !l.TrackerID.IsZero() || !l.earlier.IsZero() || l.Queue == "" || !l.AfterRejection {
			continue
		}
		queue := Target{l.vhost, l.Queue}
		waiting := fresh[queue]
		if waiting == nil {
			var err error
			if waiting, err = r.refresh(ctx, queue); err != nil {
				return err
			}
			fresh[queue] = waiting
		}
		if len(waiting.listed) == 0 {
			continue
		}
		key := contentKey(&l.Death)
		if l.known.IsZero() {
			l.known = takeFirst(waiting.byContent, key)
		} else if waiting.listed[l.known] {
			waiting.byContent[key] = slices.DeleteFunc(waiting.byContent[key], func(id message.ID) bool { return id == l.known })
		}
		delete(waiting.listed, l.known)
	}
	return nil
}

// awaitsUntaggedLetter reports whether a message was rejected before it had an id, and no letter has come of that.
func awaitsUntaggedLetter(item *ledger.Item, queue string) bool {
	leg := item.Summary.Leg(queue)
	// One that has gone on by itself was rejected into a delay queue, unless its consumer retried it too.
	if leg == nil || !leg.Failed() && leg.State != message.StateKilled && leg.Action == 0 && lastRepublish(item, queue) == nil {
		return false
	}
	rejected, republished, deliveries := false, false, 0
	for i := range item.Events {
		switch e := &item.Events[i]; {
		case e.Kind == message.Sent && e.Queue == "":
			return false // A message that Tracker saw published carries its id.
		case e.Source != "" && !republished:
			return false
		case e.Kind == message.Delivered && republished:
			deliveries++
		case e.Kind == message.Rejected:
			rejected = rejected || deliveries == 0
		case e.Kind == message.Retried || e.Kind == message.DeadLettered:
			republished = true // Its copies carry the id, and their letters may overtake the one that does not.
		}
	}
	return rejected
}

// refresh adds the rejections recorded since it last looked.
func (r *rejections) refresh(ctx context.Context, queue Target) (*rejected, error) {
	if r.queues == nil {
		r.queues = map[Target]*rejected{}
	}
	waiting := r.queues[queue]
	if waiting == nil {
		waiting = &rejected{listed: map[message.ID]bool{}, byContent: map[fingerprint][]message.ID{}}
		r.queues[queue] = waiting
	}
	now, contents := r.ledger.Now(), r.ledger.ContentReader()
	if err := r.ledger.Sync(ctx); err != nil {
		return nil, err
	}
	tally, err := r.ledger.Total(ctx)
	if err != nil || tally.Events[message.Rejected] == waiting.total {
		return waiting, err
	}
	filters, err := replayFilters(ctx, r.ledger, queue, waiting.since)
	if err != nil {
		return nil, err
	}
	// The states are in the order of a message's life, so that one that moves on meanwhile is still met.
	for _, state := range []message.State{
		message.StateDelivered, message.StateRetrying, message.StateDelivered, message.StateRejected, message.StateDead, message.StateKilled, message.StateConsumed,
	} {
		filter := ledger.Filter{VHost: queue.VHost, Queue: queue.Queue, State: state, Kind: message.Rejected, Since: waiting.since}
		if state == message.StateConsumed {
			filter.Since = max(filter.Since, now.Add(-consumedWindow))
		}
		filters = append(filters, filter)
	}
	for _, filter := range filters {
		for item, err := range r.ledger.Scan(ctx, filter, ledger.OldestFirst) {
			if err != nil {
				return nil, err
			}
			if waiting.listed[item.ID] || !awaitsUntaggedLetter(item, queue.Queue) {
				continue
			}
			content, err := contents.Read(ctx, item.Content)
			if errors.Is(err, ledger.ErrNotFound) {
				continue
			} else if err != nil {
				return nil, err
			}
			properties, _ := wire.ParseProperties(content.Properties)
			if death := format.Read(format.Letter{Properties: properties, Body: content.Body}); death.TrackerID.IsZero() {
				key := contentKey(&death)
				waiting.listed[item.ID], waiting.byContent[key] = true, append(waiting.byContent[key], item.ID)
			}
		}
	}
	waiting.since, waiting.total = now.Add(-appendLag), tally.Events[message.Rejected]
	return waiting, nil
}
