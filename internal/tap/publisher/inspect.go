package publisher

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/wire"
)

// RouteError is the broker's refusal of a replay's route.
type RouteError struct {
	Text string
	// Forbidden means that Tracker's broker login lacks a permission.
	Forbidden bool
}

func (e *RouteError) Error() string { return e.Text }

// IsRefusal reports whether an Inspector's error is the broker's own answer, which asking again will not change.
func IsRefusal(err error) bool { return errors.As(err, new(*RouteError)) || provokedClose(err) != nil }

// Queue is what the broker says of a queue.
type Queue struct {
	Exists bool
	// Messages counts those that are ready, leaving out any that a consumer holds.
	Messages, Consumers int
}

// Inspector asks the broker about one vhost. It has a connection of its own,
// because one that publishes may be blocked. Its owner must close it.
type Inspector struct{ conn *link.Link }

// Inspect connects an Inspector.
func (p *Publisher) Inspect(ctx context.Context, vhost string) (*Inspector, error) {
	conn, err := p.dialer.Dial(ctx, vhost, "tracker replay check", nil)
	if errors.Is(err, link.ErrVHost) {
		return nil, &RouteError{Forbidden: true, Text: fmt.Sprintf("Tracker's broker login cannot use the vhost %s: %v", vhost, err)}
	} else if err != nil {
		return nil, err
	}
	return &Inspector{conn}, nil
}

// Close ends the connection.
func (i *Inspector) Close() { i.conn.Close() }

// Queue looks at a queue without changing it.
func (i *Inspector) Queue(ctx context.Context, name string) (Queue, error) {
	if err := wire.CheckName("the queue", name); err != nil {
		return Queue{}, err
	}
	queue, err := i.conn.CountQueue(ctx, name)
	if closed := provokedClose(err); closed != nil && closed.Code == amqp.NotFound {
		return Queue{}, nil
	}
	return Queue{Exists: err == nil, Messages: queue.Messages, Consumers: queue.Consumers}, err
}

// Bind sets up the fanout for replays to a queue. A refusal is a *RouteError.
func (i *Inspector) Bind(ctx context.Context, queue string) error {
	return bindFanout(ctx, i.conn, queue)
}

func bindFanout(ctx context.Context, conn *link.Link, queue string) error {
	if err := wire.CheckName("the queue", queue); err != nil {
		return &RouteError{Text: err.Error()}
	}
	fanout := fanoutFor(queue)
	// Looking first leaves no exchange behind for a queue that is not there. A replay needs no permission to look.
	_, err := conn.CountQueue(ctx, queue)
	if err == nil || link.IsForbidden(err) {
		err = conn.Control(ctx, func(ch *amqp.Channel) error {
			// It is durable and kept, because some consumers retry to the exchange that a message came from.
			if err := ch.ExchangeDeclare(fanout, amqp.ExchangeFanout, true, false, false, false, nil); err != nil {
				return err
			}
			return ch.QueueBind(queue, "", fanout, false, nil)
		})
	}
	switch closed := provokedClose(err); {
	case closed == nil || closed.Cause != link.ChannelClosed:
		return err
	case closed.Code == amqp.NotFound:
		return &RouteError{Text: fmt.Sprintf("the queue %s is not there to replay to (%s)", queue, closed.Text)}
	case closed.Code == amqp.AccessRefused:
		return &RouteError{Forbidden: true, Text: fmt.Sprintf("to reach %s alone, Tracker's broker login needs configure, read and write permission on the exchange %s, "+
			"and write permission on the queue (%s). Grant those, or choose the original exchange, which reaches every queue bound to it",
			queue, fanout, closed.Text)}
	default:
		return &RouteError{Text: fmt.Sprintf("the broker refused the route to %s: %s", queue, closed.Text)}
	}
}
