package tracker

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/tap/consumer"
	"github.com/tracker/tracker/internal/wire"
)

// HandleFunc processes one message. It returns nil to ack it, a Permanent error to give up
// at once, or any other error to be called again after a delay. A panic counts as an error.
// ctx stays alive while the consumer drains, so use it rather than the program's own.
type HandleFunc func(ctx context.Context, d Delivery) error

// Permanent marks an error that no retry will cure, such as a body that does not parse.
// The message is dead at once. The result may be wrapped, and Permanent(nil) is nil.
func Permanent(err error) error { return consumer.Permanent(err) }

// Delivery is a message as a handler gets it. The handler may keep it or change it.
type Delivery struct {
	// ID finds the message in the dashboard.
	ID ID
	// Exchange is the one that it came through, which after a replay is not the original. RoutingKey is kept.
	Exchange, RoutingKey string
	// Publishing holds the properties, headers and body.
	amqp.Publishing
	// Attempt counts the calls for this delivery, from 1.
	Attempt int
	// Redelivered reports that the broker has handed the message out before, so it may have been handled.
	Redelivered bool
}

// ConsumerOptions adjust a Consumer. The zero value is a sound start.
type ConsumerOptions struct {
	// Name is shown on timelines and in the broker's list of connections. The default is the queue's.
	Name string
	// Concurrency is how many handlers may run at once. The default is 1.
	Concurrency int
	// Prefetch is how many messages the broker may send ahead. The default is 20 for each handler.
	Prefetch int
	// MaxPrefetch, if set, lets the prefetch follow the queue's depth between Prefetch,
	// whose default is then 2 for each handler, and this.
	MaxPrefetch int
	// Attempts is how often a handler is called before its message is dead. The default is 5.
	Attempts int
	// RetryDelay is the wait after the first failure, and doubles up to a minute. The default is 1 s.
	// The waits may add up to 15 minutes at most. Later messages are handled meanwhile.
	RetryDelay time.Duration
	// DrainTimeout is how long handlers get to finish when the consumer stops. The default is 10 s.
	DrainTimeout time.Duration
	// Idempotency, if set, skips duplicates of a message that has been handled.
	Idempotency *Idempotency
}

// Idempotency says which messages of a queue are duplicates. Only success is remembered,
// and a person's replay into the queue runs the handler again.
type Idempotency struct {
	// Key returns what duplicates have in common, such as an order number.
	// If it is nil or returns "", they are those with the same tracker id and body.
	Key func(Delivery) string
	// For is how long a success is remembered. The default is 24 hours.
	For time.Duration
}

// Consumer runs a handler on the messages of one queue, and records what happens. A message
// that fails for good is stored in the ledger, where it can be replayed, and then rejected.
type Consumer struct{ consumer *consumer.Consumer }

// Consumer checks the options and returns a consumer, which does nothing until it is Run.
func (t *Tracker) Consumer(queue string, handle HandleFunc, options ConsumerOptions) (*Consumer, error) {
	settings := consumer.Options{
		Queue: queue, Name: options.Name, Concurrency: options.Concurrency,
		Prefetch: options.Prefetch, MaxPrefetch: options.MaxPrefetch,
		Attempts: options.Attempts, RetryDelay: options.RetryDelay, DrainTimeout: options.DrainTimeout,
	}
	if handle != nil {
		settings.Handle = func(ctx context.Context, d consumer.Delivery) error { return handle(ctx, deliveryOf(d)) }
	}
	if once := options.Idempotency; once != nil {
		settings.Idempotent, settings.MarkLifetime = true, once.For
		if key := once.Key; key != nil {
			settings.Key = func(d consumer.Delivery) string { return key(deliveryOf(d)) }
		}
	}
	c, err := t.app.Consumers.New(settings)
	if err != nil {
		return nil, err
	}
	return &Consumer{c}, nil
}

// Run consumes until ctx ends or the Tracker closes, finishes the messages in hand, and returns nil.
// It waits for a broker that is down, and reconnects by itself. It returns an error if its first
// subscription is refused: see ErrAccessRefused and ErrNoQueue.
func (c *Consumer) Run(ctx context.Context) error { return public(c.consumer.Run(ctx)) }

func deliveryOf(d consumer.Delivery) Delivery {
	p := &d.Properties
	publishing := amqp.Publishing{
		Headers: p.Headers.AMQP(), ContentType: p.ContentType, ContentEncoding: p.ContentEncoding, DeliveryMode: p.DeliveryMode,
		Priority: p.Priority, CorrelationId: p.CorrelationID, ReplyTo: p.ReplyTo, Expiration: p.Expiration,
		MessageId: p.MessageID, Type: p.Type, UserId: p.UserID, AppId: p.AppID, Body: d.Body,
	}
	if p.Present()&wire.FlagTimestamp != 0 {
		publishing.Timestamp = time.Unix(int64(p.Timestamp), 0)
	}
	return Delivery{
		ID: ID{d.ID}, Exchange: d.Exchange, RoutingKey: d.RoutingKey, Publishing: publishing,
		Attempt: d.Attempt, Redelivered: d.Redelivered,
	}
}
