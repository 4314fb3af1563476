package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
)

const (
	firstOrder = 10001
	// openingRush orders are placed at once, so that the dashboard has something to show from the start.
	openingRush = 120
	// orderGap is the mean time between later orders.
	orderGap = 125 * time.Millisecond
	// Invoices go out in bursts that overflow their queue.
	invoiceBurst = 2 * invoiceQueueLength
	invoiceEvery = 100
)

// order is the body of every message. Its number decides what goes wrong, so each failure comes round regularly.
type order struct {
	Number   int      `json:"order"`
	Customer string   `json:"customer"`
	Item     string   `json:"item"`
	Cents    int      `json:"cents"`
	Currency string   `json:"currency"`
	Payment  string   `json:"payment"`
	Address  *address `json:"address"`
	// Step is how far an express order has come.
	Step string `json:"step,omitempty"`
}

type address struct {
	Country string `json:"country"`
}

func newOrder(number int) order {
	o := order{
		Number: number, Customer: fmt.Sprintf("customer-%d@example.com", 100+rand.N(900)),
		Item: pick("kettle", "lamp", "notebook", "umbrella", "backpack"), Cents: 500 + rand.N(12000),
		Currency: "EUR", Payment: "card", Address: &address{Country: pick("DE", "FR", "NL", "IE")},
	}
	if o.every(11) {
		o.Payment = "wallet"
	}
	if o.every(29) {
		o.Currency = "ISK"
	}
	if o.every(37) {
		o.Address = nil // collected from the shop
	}
	return o
}

func (o order) every(n int) bool { return o.Number%n == 0 }

func pick(choices ...string) string { return choices[rand.N(len(choices))] }

func (o order) publishing(key string) amqp.Publishing {
	body, _ := json.Marshal(o) // An order holds nothing that JSON refuses.
	return amqp.Publishing{
		MessageId: fmt.Sprintf("%s-%d", key, o.Number), CorrelationId: fmt.Sprintf("order-%d", o.Number), Type: key,
		ContentType: "application/json", DeliveryMode: amqp.Persistent, Timestamp: time.Now(), AppId: "storefront",
		Headers: amqp.Table{"schema": int16(2), "region": "eu-west"}, Body: body,
	}
}

// sell places orders until ctx ends.
func (s *shop) sell(ctx context.Context) error {
	publisher := s.tracker.Publisher()
	for number := firstOrder; ; number++ {
		o := newOrder(number)
		for _, m := range s.messagesFor(o) {
			// The future is dropped: from here on, the dashboard tells what became of the message.
			if _, err := publisher.PublishAsync(ctx, m); err != nil {
				return fmt.Errorf("place an order: %w", err)
			}
		}
		if o.every(3) {
			select {
			case s.receipts <- o:
			default: // The mailer is away, and the shop sells on.
			}
		}
		if number >= firstOrder+openingRush && pause(ctx, rand.N(2*orderGap)) != nil {
			return nil
		}
	}
}

func (s *shop) messagesFor(o order) (messages []tracker.Message) {
	add := func(exchange, key string, about order) {
		messages = append(messages, tracker.Message{Exchange: s.name(exchange), RoutingKey: key, Publishing: about.publishing(key)})
	}
	add(shopExchange, orderPlaced, o)
	if o.every(23) {
		add(shopExchange, orderPlaced, o) // a double click
	}
	if o.every(41) {
		add(shopExchange, refundRequested, o)
	}
	if o.every(53) {
		add(loyaltyExchange, pointsEarned, o)
	}
	if o.every(invoiceEvery) {
		for back := range invoiceBurst {
			add(shopExchange, invoiceDue, newOrder(o.Number-back))
		}
	}
	return messages
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
