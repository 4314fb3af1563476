package stuck

// This file looks for the retries that a consumer published to a delay queue, and that never came back.

import (
	"context"
	"slices"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// doubtRetries makes the queue unknown if a retry is overdue. It is not called stuck, since it may have been taken unseen.
func (q *queuePass) doubtRetries(ctx context.Context) error {
	r := &q.report
	since, cutoff := max(r.Gap, r.At.Add(-unseenFor)), r.At.Add(-r.Undelivered)
	if q.Unobserved > 0 || since > cutoff || !q.has(q.Place, message.StateRetrying, since) {
		return nil
	}
	filter := ledger.Filter{VHost: q.VHost, Queue: q.Name, State: message.StateRetrying, Since: since, Until: cutoff}
	_, err := q.scan(ctx, filter, ledger.OldestFirst, func(item *ledger.Item) bool {
		leg := item.Summary.Leg(q.Name)
		if leg == nil || !leg.InRetry() || leg.Since < since || leg.Since > cutoff || !q.hasLeft(retryTarget(item, q.Name), leg.Since, cutoff) {
			return true
		}
		q.doubt("a retry that its consumer published has not come back from the delay queue, and may be lost",
			"check where the delay queue sends its dead letters, and replay the message "+item.ID.String())
		return false
	})
	return err
}

// hasLeft reports whether what entered a delay queue at an instant has been seen to be gone, or was due out before the cutoff.
func (q *queuePass) hasLeft(name string, entered, cutoff message.Instant) bool {
	if course := q.topology.Course(q.VHost, topology.Route{Key: name}, false); course.Delay > 0 {
		// Twice the delay allows for a chain of ever shorter ones, which the routing key picks from.
		return entered.Add(course.Delay).Add(course.Delay) <= cutoff
	}
	place := topology.Place{VHost: q.VHost, Name: name}
	settings, _ := q.topology.Queue(place)
	state := q.queues[place]
	// The broker may count a queue just before a publish reaches it.
	return settings.DeadLetters && state != nil && state.floor > entered.Add(q.options.Lag)
}

// retryTarget is where the queue's consumer sent the message's latest retry.
func retryTarget(item *ledger.Item, queue string) string {
	for _, e := range slices.Backward(item.Events) {
		if e.Kind == message.Retried && e.Queue == queue {
			return e.Target
		}
	}
	return ""
}
