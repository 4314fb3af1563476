package capture

import (
	"context"
	"errors"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
)

// isAutoDelete asks in the only way that AMQP offers: the broker refuses a declaration by naming the first thing that
// differs, and compares the flags before the arguments. The invalid argument keeps it from ever making a queue.
// If the broker does not tell, unknown says why.
func (s *Service) isAutoDelete(ctx context.Context, target Target) (autoDelete bool, unknown string, err error) {
	for _, durable := range []bool{true, false} {
		refused, err := s.declare(ctx, target, durable, amqp.Table{"x-expires": ""})
		switch {
		case refused == nil:
			return false, "", err
		case refused.Code == amqp.AccessRefused:
			return false, "the user lacks configure permission on it", nil
		case refused.Code == amqp.InternalError:
			return s.matchesPlainQueue(ctx, target)
		}
		if difference, _ := strings.CutPrefix(refused.Text, "PRECONDITION_FAILED - inequivalent arg "); !strings.HasPrefix(difference, "'durable'") {
			return strings.HasPrefix(difference, "'auto_delete'"), "", nil
		}
	}
	return false, "", nil
}

// matchesPlainQueue is for a long name outside ASCII, which RabbitMQ 4.2 fails to put in a refusal. A declaration
// that it accepts needs no words, and shows that the queue, which has just been seen to exist, is not auto-delete.
func (s *Service) matchesPlainQueue(ctx context.Context, target Target) (autoDelete bool, unknown string, err error) {
	for _, kind := range []string{"classic", "quorum"} {
		if refused, err := s.declare(ctx, target, true, amqp.Table{"x-queue-type": kind}); refused == nil {
			return false, "", err
		}
	}
	return false, "the broker cannot answer for a name so long", nil
}

// declare uses a connection of its own, because the broker may close that.
func (s *Service) declare(ctx context.Context, target Target, durable bool, arguments amqp.Table) (*link.CloseError, error) {
	connection, err := s.dialer.Dial(ctx, target.VHost, "tracker capture check", nil)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	err = connection.Control(ctx, func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(target.Queue, durable, false, false, false, arguments)
		return err
	})
	if closed, ok := errors.AsType[*link.CloseError](err); ok && (closed.Cause == link.ChannelClosed || closed.Code == amqp.InternalError) {
		return closed, nil
	}
	return nil, err
}
