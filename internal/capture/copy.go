package capture

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/wire"
)

const (
	copyPrefix = "tracker.copy."
	// While Tracker is away the copy drops its oldest messages at these bounds, and in the end deletes itself.
	copyMaxLength = 100_000
	copyMaxBytes  = 256 << 20
	copyLifetime  = 7 * 24 * time.Hour
)

// copyName names the queue that gets the same messages as the original.
func copyName(queue string) string {
	if len(copyPrefix)+len(queue) > wire.MaxName {
		return fmt.Sprintf("%s%x", copyPrefix, sha256.Sum256([]byte(queue)))
	}
	return copyPrefix + queue
}

func (s *Service) copyableBindings(ctx context.Context, target Target) ([]management.Binding, error) {
	bindings, err := s.management.QueueBindings(ctx, target.VHost, target.Queue)
	if err != nil {
		return nil, err
	}
	if len(bindings) == 0 {
		return nil, refuse("It is fed only through the default exchange, which has no bindings to copy.")
	}
	for _, binding := range bindings {
		kind, err := s.management.ExchangeType(ctx, target.VHost, binding.Exchange)
		if err != nil {
			return nil, err
		}
		// Other types may share their messages out between bindings.
		if !slices.Contains([]string{amqp.ExchangeDirect, amqp.ExchangeFanout, amqp.ExchangeTopic, amqp.ExchangeHeaders}, kind) {
			return nil, refuse("It is bound to %q, an exchange of type %s, where a copy might take messages away from it.", binding.Exchange, kind)
		}
	}
	return bindings, nil
}

// declareCopy makes the copy of a queue, with its bindings, and counts the messages that wait there.
func declareCopy(ctx context.Context, connection *link.Link, spec Spec, bindings []management.Binding, mayShare bool) (int, error) {
	var state amqp.Queue
	err := connection.Control(ctx, func(channel *amqp.Channel) (err error) {
		state, err = channel.QueueDeclare(copyName(spec.Queue), true, false, false, false, amqp.Table{
			"x-queue-type": "classic", "x-expires": copyLifetime.Milliseconds(),
			// With reject-publish, a full copy would make the broker nack publishes to the original too.
			"x-overflow": "drop-head", "x-max-length": copyMaxLength, "x-max-length-bytes": copyMaxBytes,
			// A policy meant for the original must not dead-letter copies to where they would be worked on.
			"x-dead-letter-exchange": "", "x-dead-letter-routing-key": copyPrefix,
		})
		for _, binding := range bindings {
			if err == nil {
				err = channel.QueueBind(state.Name, binding.Key, binding.Exchange, false, binding.Arguments.AMQP())
			}
		}
		return err
	})
	switch {
	case err != nil:
		return 0, fmt.Errorf("cannot set up the queue %q: %w", copyName(spec.Queue), err)
	case state.Consumers > 0 && !mayShare:
		return 0, &refusal.Error{Kind: refusal.Conflict, Text: "Its copy has another consumer, such as a second Tracker.", Field: "force", Forceable: true}
	}
	return state.Messages, nil
}

// deleteCopy deletes a queue's copy, whose originals are safe. If it cannot, the copy is bounded and expires.
func (s *Service) deleteCopy(ctx context.Context, target Target) {
	connection, err := s.dialer.Dial(ctx, target.VHost, "tracker capture clean-up", nil)
	if err == nil {
		defer connection.Close()
		err = connection.Control(ctx, func(channel *amqp.Channel) error {
			_, err := channel.QueueDelete(copyName(target.Queue), true, false, false) // Only if no other Tracker uses it.
			return err
		})
	}
	if err != nil {
		s.log.Warn("cannot delete the copy of a queue", "vhost", target.VHost, "queue", copyName(target.Queue), "error", err)
	}
}
