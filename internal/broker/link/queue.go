package link

import (
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// CountQueue counts a queue's ready messages and consumers with a passive declare, which changes nothing.
func (l *Link) CountQueue(ctx context.Context, name string) (queue amqp.Queue, err error) {
	err = l.Control(ctx, func(ch *amqp.Channel) (err error) {
		queue, err = ch.QueueDeclarePassive(name, false, false, false, false, nil)
		return err
	})
	if IsForbidden(err) {
		err = fmt.Errorf("to look at the queue %s, the broker login needs a permission on it: configure on RabbitMQ 4.2.6 and 4.3.0, and any one on later versions (%w)", name, err)
	}
	return queue, err
}

// IsForbidden reports whether the broker refused a request for want of a permission.
func IsForbidden(err error) bool { return closedWith(err, amqp.AccessRefused) }
