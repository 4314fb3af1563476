package ledger

import (
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// Narrowed is a message that is kept for its leg in one queue, in a few hundred bytes however many queues it reached.
type Narrowed struct {
	record record
	ledger *Ledger
}

// Narrowed keeps the legs that bear on the one in a queue: the publish, any that was replayed, and one that shows that the publish arrived.
func (item *Item) Narrowed(queue string) Narrowed {
	queues := []string{"", queue}
	if i := slices.IndexFunc(item.Events, func(e message.Event) bool { return e.Kind == message.Delivered }); i >= 0 {
		queues = append(queues, item.Events[i].Queue)
	}
	for i := range item.Events {
		if e := &item.Events[i]; e.Kind == message.Replayed && !slices.Contains(queues, e.Queue) {
			queues = append(queues, e.Queue)
		}
	}
	kept := Item{Message: item.Message}
	kept.Events = nil
	for i := range item.Events {
		if slices.Contains(queues, item.Events[i].Queue) {
			kept.Events = append(kept.Events, item.Events[i])
		}
	}
	return Narrowed{record{seq: item.Seq, id: item.ID, rest: string(kept.append(nil, 0))}, item.ledger}
}

// ID is the message's.
func (n *Narrowed) ID() message.ID { return n.record.id }

// Item is the message with the legs that were kept. It knows none of the secrets in its errors, so its content must not be shown.
func (n *Narrowed) Item() *Item {
	item := &Item{ledger: n.ledger}
	_ = n.record.decode(decoder{}, item) // It was encoded here.
	return item
}
