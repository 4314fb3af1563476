package doctor

import (
	"cmp"
	"context"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/wire"
)

// maxFound bounds the queues that are checked without being named, because each check leaves lines in the broker's log.
const maxFound = 50

func (e *examination) checkReplays(ctx context.Context, captured []capture.Target) {
	var targets []capture.Target
	for _, queue := range e.ReplayTo {
		target := capture.Target{VHost: e.dialer.VHost(), Queue: queue}
		if e.exists(ctx, "replay to "+queue, queue, func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
			return err
		}) {
			targets = append(targets, target)
		}
	}
	found := e.deadLettering(captured)
	if len(found) > maxFound {
		e.say(Note, "replay", "checking %d of the %d queues that have a dead-letter exchange; name others with --replay-to", maxFound, len(found))
		found = found[:maxFound]
	}
	if len(found)+len(e.ReplayTo) == 0 {
		e.say(Note, "replay", "not checked; name a queue whose messages you would replay with --replay-to")
	}
	for _, target := range found {
		if !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	for _, target := range targets {
		fanout := publisher.FanoutPrefix + target.Queue
		fanout = fanout[:min(len(fanout), wire.MaxName)]
		needs := []need{{configure, fanout}, {write, fanout}, {read, fanout}, {write, target.Queue}, {write, defaultExchange}}
		e.require(ctx, "replay to "+e.name(target), target.VHost, needs, "permitted")
	}
}

// deadLettering lists the queues that have a dead-letter exchange, in the vhosts that Tracker works in.
func (e *examination) deadLettering(captured []capture.Target) (found []capture.Target) {
	for i := range e.queues {
		queue := &e.queues[i]
		target := capture.Target{VHost: queue.VHost, Queue: queue.Name}
		inUse := queue.VHost == e.dialer.VHost() || slices.ContainsFunc(captured, func(c capture.Target) bool { return c.VHost == queue.VHost })
		if _, ok := queue.DeadLetterExchange(); ok && inUse && !queue.Exclusive && !capture.IsCopy(queue.Name) && !slices.Contains(captured, target) {
			found = append(found, target)
		}
	}
	return found
}

func (e *examination) checkPublishing(ctx context.Context) {
	for _, exchange := range e.PublishTo {
		exchange = cmp.Or(exchange, defaultExchange)
		subject := "publish to " + exchange
		if exchange == defaultExchange || e.exists(ctx, subject, exchange, func(ch *amqp.Channel) error {
			return ch.ExchangeDeclarePassive(exchange, amqp.ExchangeDirect, false, false, false, false, nil)
		}) {
			e.require(ctx, subject, "", []need{{write, exchange}}, "permitted")
		}
	}
}
