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

// rejections finds the message behind a letter that has no tracker id. A consumer that Tracker watches
// may have rejected it, and then it is in the ledger already, under an id that it never carried.
type rejections struct {
	ledger *ledger.Ledger
	vhost  string
	queues map[string]*rejected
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
	return digest(append([]byte{byte(len(d.MessageID))}, d.MessageID...), d.Body)
}

func (r *rejections) match(ctx context.Context, letters []letter) error {
	fresh := map[string]*rejected{}
	for i := range letters {
		l := &letters[i]
		if !l.TrackerID.IsZero() || !l.earlier.IsZero() || l.Queue == "" || !l.AfterRejection {
			continue
		}
		waiting := fresh[l.Queue]
		if waiting == nil {
			var err error
			if waiting, err = r.refresh(ctx, l.Queue); err != nil {
				return err
			}
			fresh[l.Queue] = waiting
		}
		if len(waiting.listed) == 0 {
			continue
		}
		key := contentKey(&l.Death)
		if ids := waiting.byContent[key]; len(ids) > 0 {
			l.rejected = ids[0]
			delete(waiting.listed, l.rejected)
			if waiting.byContent[key] = ids[1:]; len(ids) == 1 {
				delete(waiting.byContent, key)
			}
		}
	}
	return nil
}

// refresh adds the rejections recorded since it last looked.
func (r *rejections) refresh(ctx context.Context, queue string) (*rejected, error) {
	if r.queues == nil {
		r.queues = map[string]*rejected{}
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
	for _, state := range []message.State{message.StateRejected, message.StateDead} {
		filter := ledger.Filter{VHost: r.vhost, Queue: queue, State: state, Kind: message.Rejected, Since: waiting.since}
		for item, err := range r.ledger.Scan(ctx, filter, ledger.OldestFirst) {
			if err != nil {
				return nil, err
			}
			// A message that Tracker saw sent carries its id.
			if waiting.listed[item.ID] || slices.ContainsFunc(item.Events, func(e message.Event) bool { return e.Kind == message.Sent || e.Source != "" }) {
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
