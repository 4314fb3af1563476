package testkit

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// client is a vhost's plain AMQP connection. It opens again when next needed
// after a channel error or a broker restart.
type client struct {
	connection *amqp.Connection
	channel    *amqp.Channel
}

// Channel opens a new plain channel, which closes when the test ends.
func (v *VHost) Channel() *amqp.Channel {
	v.t.Helper()
	channel, err := v.connection().Channel()
	must(v.t, "open a channel", err)
	return channel
}

// DeclareQueue declares a durable queue; arguments may be nil.
func (v *VHost) DeclareQueue(name string, arguments amqp.Table) {
	v.t.Helper()
	_, err := v.channel().QueueDeclare(name, true, false, false, false, arguments)
	must(v.t, "declare queue "+name, err)
}

// DeclareExchange declares a durable exchange of a kind such as "topic".
func (v *VHost) DeclareExchange(name, kind string) {
	v.t.Helper()
	must(v.t, "declare exchange "+name, v.channel().ExchangeDeclare(name, kind, true, false, false, false, nil))
}

// Bind routes an exchange's messages that match key to a queue.
func (v *VHost) Bind(queue, exchange, key string) {
	v.t.Helper()
	must(v.t, "bind queue "+queue, v.channel().QueueBind(queue, key, exchange, false, nil))
}

// Publish sends messages in order and waits until the broker has acked them all.
func (v *VHost) Publish(exchange, key string, messages ...amqp.Publishing) {
	v.t.Helper()
	ctx, cancel := bounded()
	defer cancel()
	channel := v.channel()
	confirms := make([]*amqp.DeferredConfirmation, len(messages))
	for i, message := range messages {
		var err error
		confirms[i], err = channel.PublishWithDeferredConfirmWithContext(ctx, exchange, key, false, false, message)
		must(v.t, "publish", err)
	}
	for i, confirm := range confirms {
		acked, err := confirm.WaitContext(ctx)
		must(v.t, "wait for a confirm", err)
		if !acked {
			v.t.Fatalf("the broker did not ack message %d to exchange %q with key %q", i, exchange, key)
		}
	}
}

// Depth counts the messages that are ready in a queue, leaving out unacked ones.
func (v *VHost) Depth(queue string) int {
	v.t.Helper()
	state, err := v.channel().QueueDeclarePassive(queue, true, false, false, false, nil)
	must(v.t, "inspect queue "+queue, err)
	return state.Messages
}

// Collect waits for n messages from a queue, acks them and returns them. It
// leaves any others untouched.
func (v *VHost) Collect(queue string, n int) []amqp.Delivery {
	v.t.Helper()
	channel := v.channel()
	deliveries := make([]amqp.Delivery, 0, n)
	// A consumer would prefetch past n, and the rest would come back marked as redelivered.
	collected := func() bool {
		for len(deliveries) < n {
			delivery, ok, err := channel.Get(queue, true)
			must(v.t, "get from queue "+queue, err)
			if !ok {
				return false
			}
			deliveries = append(deliveries, delivery)
		}
		return true
	}
	if !poll(collected) {
		v.t.Fatalf("timed out with %d of %d messages from queue %s", len(deliveries), n, queue)
	}
	return deliveries
}

func (v *VHost) connection() *amqp.Connection {
	v.t.Helper()
	if v.client.connection == nil || v.client.connection.IsClosed() {
		connection, err := amqp.Dial(v.URL)
		must(v.t, "connect to the broker", err)
		v.client = client{connection: connection}
	}
	return v.client.connection
}

func (v *VHost) channel() *amqp.Channel {
	v.t.Helper()
	if v.client.channel == nil || v.client.channel.IsClosed() {
		channel := v.Channel()
		must(v.t, "ask for confirms", channel.Confirm(false))
		v.client.channel = channel
	}
	return v.client.channel
}

func (v *VHost) disconnect() {
	if v.client.connection != nil {
		// A blocked or killed broker never answers the close.
		_ = v.client.connection.CloseDeadline(time.Now().Add(2 * time.Second))
	}
}
