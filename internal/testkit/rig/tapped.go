package rig

import (
	"context"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/internal/testkit"
)

// Tapped is a rig with a wire tap and a check-up, on a vhost of its own.
type Tapped struct {
	*Rig
	VHost   *testkit.VHost
	Checkup *checkup.Checkup
	url     string
}

// StartTapped starts one, which runs until the end of its test.
func StartTapped(t testing.TB) *Tapped {
	t.Helper()
	v := testkit.NewVHost(t)
	r := &Tapped{Rig: Start(t, Options{URLs: []string{v.URL}}), VHost: v, Checkup: checkup.New()}
	dialer, err := link.NewDialer(r.URLs, link.Options{})
	r.OK(err)
	wireTap, err := wiretap.Listen(t.Context(), r.Ledger, dialer, wiretap.Options{Address: "127.0.0.1:0", Checkup: r.Checkup})
	r.OK(err)
	r.url = v.URLVia(wireTap.Addr().String())
	r.Run(wireTap.Run)
	return r
}

// Run runs a part until the end of the test.
func (r *Rig) Run(part func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := part(r.t.Context()); err != nil {
			r.t.Error(err)
		}
	})
	r.t.Cleanup(running.Wait)
}

// Client opens a channel on a new, named connection through the tap.
func (r *Tapped) Client(name string) *amqp.Channel {
	r.t.Helper()
	connection, err := amqp.DialConfig(r.url, amqp.Config{Properties: amqp.Table{"connection_name": name}})
	r.OK(err)
	r.t.Cleanup(func() { _ = connection.Close() })
	ch, err := connection.Channel()
	r.OK(err)
	return ch
}

// Consume subscribes with manual acks. A prefetch of zero sets none.
func (r *Rig) Consume(ch *amqp.Channel, queue string, prefetch int) <-chan amqp.Delivery {
	r.t.Helper()
	if prefetch > 0 {
		r.OK(ch.Qos(prefetch, 0, false))
	}
	deliveries, err := ch.Consume(queue, "worker", false, false, false, false, nil)
	r.OK(err)
	return deliveries
}

// Next waits for a delivery.
func (r *Rig) Next(deliveries <-chan amqp.Delivery) (d amqp.Delivery) {
	r.t.Helper()
	select {
	case d = <-deliveries:
	case <-r.Context().Done():
	}
	if d.DeliveryTag == 0 {
		r.t.Fatal("no delivery came")
	}
	return d
}

// Confirmed publishes a persistent message for each message id, in confirm mode, and waits for the broker.
func (r *Rig) Confirmed(ch *amqp.Channel, exchange, key string, messageIDs ...string) {
	r.t.Helper()
	r.OK(ch.Confirm(false))
	for _, id := range messageIDs {
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{MessageId: id, DeliveryMode: amqp.Persistent})
		r.OK(err)
		_, err = confirm.WaitContext(r.Context())
		r.OK(err)
	}
}
