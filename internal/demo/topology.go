package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// The shop's queues and exchanges, without their prefix.
const (
	shopExchange    = "shop"
	loyaltyExchange = "loyalty"

	billingQueue  = "billing"
	shippingQueue = "shipping"
	invoiceQueue  = "invoices"
	refundQueue   = "refunds"
	pointsQueue   = "points"
	emailQueue    = "emails"
	deadEmails    = "emails.dead"
	payoutQueue   = "payouts"
	payoutRetries = "payouts.retry"
	failedPayouts = "payouts.error"
)

// Its routing keys.
const (
	orderPlaced     = "order.placed"
	invoiceDue      = "invoice.due"
	refundRequested = "refund.requested"
	pointsEarned    = "points.earned"
	payoutDue       = "payout.due"
	emailWanted     = "email.receipt"
)

const (
	invoiceQueueLength = 10
	payoutDelay        = time.Second
	// queueExpiry is when the broker removes the queues of a demo that was killed before it could.
	queueExpiry = 10 * time.Minute
	maxDemos    = 20
)

// topology is what the demo makes on the broker. It connects afresh for each change, so it outlasts an outage.
type topology struct {
	dialer *link.Dialer
	prefix string
	expiry time.Duration
	// untouched means that the broker refused the very first queue, so there is nothing to remove.
	untouched bool
}

func (t *topology) name(short string) string { return t.prefix + short }

func (t *topology) queues() map[string]amqp.Table {
	return map[string]amqp.Table{
		billingQueue: {}, shippingQueue: {}, refundQueue: {}, pointsQueue: {}, deadEmails: {}, payoutQueue: {}, failedPayouts: {},
		payoutRetries: {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": t.name(payoutQueue), "x-message-ttl": payoutDelay.Milliseconds()},
		invoiceQueue:  {"x-max-length": invoiceQueueLength, "x-overflow": "reject-publish"},
		emailQueue:    {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": t.name(deadEmails)},
		paymentQueue:  {}, warehouseQueue: {}, courierQueue: {},
	}
}

// choosePrefix finds names that are not in use, because the demo deletes its names when it ends.
func (t *topology) choosePrefix(ctx context.Context) error {
	connection, err := t.dialer.Dial(ctx, "", "Tracker demo", nil)
	if err != nil {
		return err
	}
	defer connection.Close()
	t.prefix = "demo."
	for n := 2; n <= maxDemos; n++ {
		if taken, err := t.anyExists(ctx, connection); !taken {
			return err
		}
		t.prefix = fmt.Sprintf("demo.%d.", n)
	}
	return errors.New("the broker has too many queues or exchanges named demo.…; delete some, or use another vhost")
}

func (t *topology) anyExists(ctx context.Context, connection *link.Link) (bool, error) {
	exchanges := []string{shopExchange, loyaltyExchange}
	for _, name := range slices.AppendSeq(slices.Clone(exchanges), maps.Keys(t.queues())) {
		err := connection.Control(ctx, func(ch *amqp.Channel) error {
			if slices.Contains(exchanges, name) {
				return ch.ExchangeDeclarePassive(t.name(name), amqp.ExchangeTopic, false, false, false, false, nil)
			}
			_, err := ch.QueueDeclarePassive(t.name(name), false, false, false, false, nil)
			return err
		})
		switch refusal, _ := errors.AsType[*link.CloseError](err); {
		case err == nil, refusal != nil && refusal.Code == amqp.ResourceLocked:
			return true, nil
		case refusal == nil || refusal.Code != amqp.NotFound:
			return false, err
		}
	}
	return false, nil
}

func (t *topology) change(ctx context.Context, steps func(*amqp.Channel) error) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	connection, err := t.dialer.Dial(ctx, "", "Tracker demo", nil)
	if err != nil {
		return err
	}
	defer connection.Close()
	return connection.Control(ctx, steps)
}

// declare makes the broken shop: refunds are not bound, and the loyalty exchange is missing.
func (t *topology) declare(ch *amqp.Channel) error {
	first := true
	for queue, arguments := range t.queues() {
		arguments["x-expires"] = t.expiry.Milliseconds()
		if _, err := ch.QueueDeclare(t.name(queue), true, false, false, false, arguments); err != nil {
			refusal, _ := errors.AsType[*amqp.Error](err)
			t.untouched = first && refusal != nil && refusal.Code == amqp.AccessRefused
			return err
		}
		first = false
	}
	return t.route(ch, shopExchange, map[string]string{
		billingQueue: orderPlaced, shippingQueue: orderPlaced, invoiceQueue: invoiceDue, emailQueue: emailWanted, payoutQueue: payoutDue,
		paymentQueue: expressOrdered, warehouseQueue: paymentTaken, courierQueue: parcelPacked,
	})
}

// keep renews the queues until ctx ends. One with no consumer, such as the delay queue, would otherwise expire under a running demo.
func (t *topology) keep(ctx context.Context, log *slog.Logger) {
	ticker := time.NewTicker(t.expiry / 10)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if err := t.change(ctx, t.renew); err != nil && ctx.Err() == nil {
				log.Warn("could not renew the shop's queues", "error", err)
			}
		}
	}
}

func (t *topology) renew(ch *amqp.Channel) error {
	for queue := range t.queues() {
		if _, err := ch.QueueDeclarePassive(t.name(queue), false, false, false, false, nil); err != nil {
			return err
		}
	}
	return nil
}

// route declares an exchange that goes when its queues do, and binds each to its key.
func (t *topology) route(ch *amqp.Channel, exchange string, keys map[string]string) error {
	err := ch.ExchangeDeclare(t.name(exchange), amqp.ExchangeTopic, true, true, false, false, nil)
	for queue, key := range keys {
		if err == nil {
			err = ch.QueueBind(t.name(queue), key, t.name(exchange), false, nil)
		}
	}
	return err
}

func (t *topology) cure(ch *amqp.Channel) error {
	if err := t.route(ch, shopExchange, map[string]string{refundQueue: refundRequested}); err != nil {
		return err
	}
	return t.route(ch, loyaltyExchange, map[string]string{pointsQueue: pointsEarned})
}

func (t *topology) damage(ch *amqp.Channel) error {
	if err := ch.QueueUnbind(t.name(refundQueue), refundRequested, t.name(shopExchange), nil); err != nil {
		return err
	}
	return ch.ExchangeDelete(t.name(loyaltyExchange), false, false)
}

// remove also deletes the exchanges that replays into the shop's queues have made.
func (t *topology) remove(ch *amqp.Channel) error {
	if t.untouched {
		return nil
	}
	exchanges := []string{t.name(shopExchange), t.name(loyaltyExchange)}
	for queue := range t.queues() {
		if _, err := ch.QueueDelete(t.name(queue), false, false, false); err != nil {
			return err
		}
		exchanges = append(exchanges, publisher.FanoutPrefix+t.name(queue))
	}
	for _, exchange := range exchanges {
		if err := ch.ExchangeDelete(exchange, false, false); err != nil {
			return err
		}
	}
	return nil
}
