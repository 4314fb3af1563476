package ledger

import (
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// Route says where something happened. In a query, an empty field matches any.
type Route struct {
	// Exchange is the name of the one that the message was first published to.
	VHost, Exchange, Queue string
	// Cause is set for Deaths alone.
	Cause string
	// Addressed is as in a Facet. It is set as a route is read, and never stored.
	Addressed string
}

type secondAndRoute struct {
	second int64
	route  Route
}

// counting gathers what a fold changes in the rollups, by the second.
type counting struct {
	changes map[secondAndRoute]counters
	// recent spares most events the hashing of their route: a publish's and a queue's alternate.
	recent [2]recentChange
}

type recentChange struct {
	key    secondAndRoute
	change counters
}

func (r *counting) at(at message.Instant, item *Item, queue, cause string) counters {
	key := secondAndRoute{secondOf(at), Route{VHost: item.VHost, Exchange: item.countedExchange(queue), Queue: pooledQueue(queue), Cause: cause}}
	for i := range r.recent {
		if hit := &r.recent[i]; hit.key == key && hit.change != nil {
			return hit.change
		}
	}
	change := r.changes[key]
	if change == nil {
		if r.changes == nil {
			r.changes = map[secondAndRoute]counters{}
		}
		// Clones, so that a key does not keep its message's record in memory.
		change, key.route = counters{}, Route{
			VHost: strings.Clone(key.route.VHost), Exchange: strings.Clone(key.route.Exchange), Queue: strings.Clone(key.route.Queue), Cause: strings.Clone(cause),
		}
		r.changes[key] = change
	}
	r.recent[1], r.recent[0] = r.recent[0], recentChange{key, change}
	return change
}

func (r *counting) countEvent(item *Item, e *message.Event) {
	if e.Flags.Has(message.Republished|message.Reported|message.RolledBack|message.Suspended) || e.IsHandBack() {
		return // It borrows its kind, and is no answer from a broker or a consumer.
	}
	change := r.at(e.At, item, e.Queue, "")
	change[counter(e.Kind)]++
	if e.Kind == message.Consumed {
		if sentAt := firstSend(item); sentAt != 0 {
			change.observe(consumeLatency, sentAt, e.At, 1)
		}
	}
}

// firstSend is zero for a message whose publish was not seen.
func firstSend(item *Item) message.Instant {
	for i := range item.Events {
		if e := &item.Events[i]; e.Kind == message.Sent && e.Queue == "" {
			return e.At
		}
	}
	return 0
}

// countSummary counts the facts that later events can change.
func (r *counting) countSummary(item *Item, causes causes, sign int64) {
	s := &item.Summary
	for _, publish := range s.Publishes {
		if !publish.Rated || publish.Answer == 0 {
			continue
		}
		change := r.at(publish.AnsweredAt, item, publish.Queue, "")
		change[countRated] += sign
		if publish.Answer == message.Acked {
			change[countConfirmed] += sign
			change.observe(confirmLatency, publish.SentAt, publish.AnsweredAt, sign)
		}
	}
	for _, death := range s.Deaths {
		r.at(death.At, item, death.Queue, causes.of(death.Reason))[countDeaths] += sign
	}
	for _, compensation := range s.Compensations {
		if !compensation.Outcome.Settled() || item.IsHandBack(compensation) {
			continue
		}
		change := r.at(compensation.SettledAt, item, compensation.Queue, "")
		change[countCompensations] += sign
		if compensation.Outcome.Succeeded() {
			change[countCompensated] += sign
			change.observe(compensationLatency, troubleStart(item, compensation.Queue), compensation.SettledAt, sign)
		}
	}
}

// IsHandBack picks out the replays that mend nothing, and so are no compensation.
func (item *Item) IsHandBack(compensation message.Compensation) bool {
	for i := 0; compensation.Action != 0 && i < len(item.Events); i++ {
		if e := &item.Events[i]; e.Kind == message.Replayed && e.Action == compensation.Action {
			return e.Via == message.ViaSource
		}
	}
	return false
}

func troubleStart(item *Item, queue string) message.Instant {
	if sentAt := firstSend(item); sentAt != 0 {
		return sentAt
	}
	for _, death := range item.Summary.Deaths {
		if death.Queue == queue {
			return death.At
		}
	}
	return item.At
}
