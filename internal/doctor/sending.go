package doctor

import (
	"cmp"
	"context"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/wire"
)

// maxFound bounds the queues that are checked without being named, because each check leaves lines in the broker's log.
const maxFound = 50

func (e *examination) checkReplays(ctx context.Context, captured []capture.Target) {
	var targets []capture.Target
	for _, queue := range e.ReplayTo {
		targets = append(targets, capture.Target{VHost: e.dialer.VHost(), Queue: queue})
	}
	found := slices.DeleteFunc(e.feeding(ctx, captured), func(target capture.Target) bool { return slices.Contains(targets, target) })
	if len(found) > maxFound {
		e.say(Note, "replay", "checking %d of the %d queues whose dead letters are captured; name others with --replay-to", maxFound, len(found))
		found = found[:maxFound]
	}
	if len(found)+len(targets) == 0 {
		e.say(Note, "replay", "not checked; name a queue whose messages you would replay with --replay-to")
	}
	for _, target := range append(targets, found...) {
		subject, fanout := "replay to "+e.name(target), publisher.FanoutPrefix+target.Queue
		fanout = fanout[:min(len(fanout), wire.MaxName)]
		needs := []need{{configure, fanout}, {write, fanout}, {read, fanout}, {write, target.Queue}, {write, defaultExchange}}
		if e.exists(ctx, subject, target.VHost, target.Queue, func(ctx context.Context, node *link.Link) error {
			_, err := node.CountQueue(ctx, target.Queue)
			return err
		}) {
			e.require(ctx, subject, target.VHost, needs, "permitted")
		}
	}
}

// feeding lists the work queues whose dead letters may reach a captured queue. Nothing is replayed to a retry queue.
func (e *examination) feeding(ctx context.Context, captured []capture.Target) (found []capture.Target) {
	var layout topology.Map
	if e.management == nil || len(captured) == 0 {
		return nil
	} else if err := layout.Read(ctx, e.management); err != nil {
		e.say(Note, "replay", "cannot tell which queues' dead letters are captured: %v", err)
	}
	for i := range e.queues {
		queue := &e.queues[i]
		target := capture.Target{VHost: queue.VHost, Queue: queue.Name}
		exchange, deadLetters := queue.DeadLetterExchange()
		if !deadLetters || queue.Exclusive || capture.IsCopy(queue.Name) || slices.Contains(captured, target) || queue.HasTTL() && queue.Consumers == 0 {
			continue
		}
		if slices.ContainsFunc(captured, func(c capture.Target) bool {
			place := topology.Place{VHost: c.VHost, Name: c.Queue}
			key, keyed := queue.DeadLetterKey()
			_, reaches := layout.Reaches(exchange, key, place)
			return c.VHost == queue.VHost && (keyed && reaches || !keyed && slices.Contains(layout.Sources(place), exchange))
		}) {
			found = append(found, target)
		}
	}
	return found
}

func (e *examination) checkPublishing(ctx context.Context) {
	for _, exchange := range e.PublishTo {
		exchange = cmp.Or(exchange, defaultExchange)
		subject := "publish to " + exchange
		if exchange == defaultExchange || e.exists(ctx, subject, "", exchange, func(ctx context.Context, node *link.Link) error {
			return node.Control(ctx, func(ch *amqp.Channel) error {
				return ch.ExchangeDeclarePassive(exchange, amqp.ExchangeDirect, false, false, false, false, nil)
			})
		}) {
			e.require(ctx, subject, "", []need{{write, exchange}}, "permitted")
		}
	}
}
