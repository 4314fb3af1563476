package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/broker/link"
)

// An express order passes through four services, each of which publishes a new message. Only the order's number
// and a trace tie them together, which is what the flow page shows.
const (
	paymentQueue   = "payments"
	warehouseQueue = "warehouse"
	courierQueue   = "courier"

	expressOrdered = "express.ordered"
	paymentTaken   = "payment.taken"
	parcelPacked   = "parcel.packed"

	// firstExpress is one that the courier fails on.
	firstExpress = 1234
	expressGap   = 3 * time.Second
)

// sendParcels runs the plain AMQP clients until ctx ends.
func (s *shop) sendParcels(ctx context.Context) error {
	var group errgroup.Group
	number := firstExpress
	for name, work := range map[string]func(*amqp.Channel) error{
		"checkout":  func(ch *amqp.Channel) error { return s.checkOut(ctx, ch, &number) },
		"payments":  func(ch *amqp.Channel) error { return s.passOn(ctx, ch, paymentQueue, paymentTaken) },
		"warehouse": func(ch *amqp.Channel) error { return s.passOn(ctx, ch, warehouseQueue, parcelPacked) },
	} {
		group.Go(func() error {
			for backoff := (link.Backoff{}); ; {
				if err := s.onTap(ctx, name, work); ctx.Err() == nil {
					s.log.Warn("a service lost its connection", "service", name, "error", err)
				}
				if backoff.Wait(ctx) != nil {
					return nil
				}
			}
		})
	}
	return group.Wait()
}

func (s *shop) onTap(ctx context.Context, name string, work func(*amqp.Channel) error) error {
	connection, err := amqp.DialConfig(s.mailerURL, amqp.Config{Properties: amqp.Table{"connection_name": name}})
	if err != nil {
		return err
	}
	defer hangUp(connection)
	// The library's calls take no notice of a context.
	defer context.AfterFunc(ctx, func() { hangUp(connection) })()
	ch, err := connection.Channel()
	if err != nil {
		return err
	}
	if err := errors.Join(ch.Confirm(false), ch.Qos(10, 0, false)); err != nil {
		return err
	}
	return work(ch)
}

func (s *shop) checkOut(ctx context.Context, ch *amqp.Channel, number *int) (err error) {
	for ; err == nil; *number++ {
		trace := fmt.Sprintf("00-%016x%016x-%016x-01", rand.Uint64(), rand.Uint64(), rand.Uint64())
		if err = s.publishTraced(ctx, ch, expressOrdered, newOrder(*number), trace); err == nil {
			err = pause(ctx, expressGap)
		}
	}
	return err
}

func (s *shop) publishTraced(ctx context.Context, ch *amqp.Channel, key string, o order, trace string) error {
	o.Step = key
	m := o.publishing(key)
	m.CorrelationId, m.Headers["traceparent"] = "", trace
	return ch.PublishWithContext(ctx, s.name(shopExchange), key, true, false, m)
}

// passOn answers each message in a queue with the next.
func (s *shop) passOn(ctx context.Context, ch *amqp.Channel, queue, next string) error {
	deliveries, err := ch.Consume(s.name(queue), "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for d := range deliveries {
		var o order
		if json.Unmarshal(d.Body, &o) == nil && pause(ctx, 20*time.Millisecond+rand.N(100*time.Millisecond)) == nil {
			trace, _ := d.Headers["traceparent"].(string)
			err = s.publishTraced(ctx, ch, next, o, trace)
		}
		if err = errors.Join(err, d.Ack(false)); err != nil {
			return err
		}
	}
	return amqp.ErrClosed
}

func (s *shop) bookCourier(ctx context.Context, o order, _ tracker.Delivery) error {
	if !s.cured.Load() && (o.Number-firstExpress)%10 == 0 {
		return fmt.Errorf("book a pickup for order %d: the courier has no free slot today", o.Number)
	}
	return pause(ctx, rand.N(80*time.Millisecond))
}
