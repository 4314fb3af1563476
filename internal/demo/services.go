package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tracker/tracker"
)

// consumers returns the shop's services that use the tap consumer.
func (s *shop) consumers() ([]*tracker.Consumer, error) {
	var consumers []*tracker.Consumer
	for _, service := range []struct {
		queue       string
		concurrency int
		handle      func(context.Context, order, tracker.Delivery) error
	}{
		{billingQueue, 8, s.charge},
		{shippingQueue, 8, s.ship},
		{courierQueue, 2, s.bookCourier},
		{invoiceQueue, 1, workFor(100 * time.Millisecond)},
		{refundQueue, 2, workFor(20 * time.Millisecond)},
		{pointsQueue, 2, workFor(5 * time.Millisecond)},
	} {
		options := tracker.ConsumerOptions{
			Name: service.queue + "-service", Concurrency: service.concurrency,
			Attempts: 3, RetryDelay: 300 * time.Millisecond, DrainTimeout: time.Second,
			Idempotency: &tracker.Idempotency{Key: func(d tracker.Delivery) string { return d.MessageId }},
		}
		if service.queue == invoiceQueue {
			options.Prefetch = 1 // so that a burst stays in the queue, and fills it
		}
		consumer, err := s.tracker.Consumer(s.name(service.queue), func(ctx context.Context, d tracker.Delivery) error {
			var o order
			if err := json.Unmarshal(d.Body, &o); err != nil {
				return tracker.Permanent(fmt.Errorf("read the order: %w", err))
			}
			return service.handle(ctx, o, d)
		}, options)
		if err != nil {
			return nil, err
		}
		consumers = append(consumers, consumer)
	}
	return consumers, nil
}

func (s *shop) charge(ctx context.Context, o order, d tracker.Delivery) error {
	switch broken := !s.cured.Load(); {
	case broken && o.Currency == "ISK":
		return tracker.Permanent(fmt.Errorf("charge order %d: no exchange rate for %s", o.Number, o.Currency))
	case broken && o.Payment == "wallet":
		return fmt.Errorf("charge order %d: the wallet gateway answered 503 Service Unavailable", o.Number)
	case o.every(17) && d.Attempt == 1:
		return fmt.Errorf("charge order %d: deadlock detected in the accounts database", o.Number)
	}
	return pause(ctx, rand.N(40*time.Millisecond))
}

func (s *shop) ship(ctx context.Context, o order, _ tracker.Delivery) error {
	if s.cured.Load() && o.Address == nil {
		return nil
	}
	// Until the cure, an order without an address really does panic here.
	if o.Address.Country == "IE" {
		return pause(ctx, rand.N(60*time.Millisecond))
	}
	return pause(ctx, rand.N(20*time.Millisecond))
}

func workFor(d time.Duration) func(context.Context, order, tracker.Delivery) error {
	return func(ctx context.Context, _ order, _ tracker.Delivery) error { return pause(ctx, d) }
}
