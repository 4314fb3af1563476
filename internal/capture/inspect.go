package capture

import (
	"context"
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/refusal"
)

// plan is what inspect found out about a queue that may be captured.
type plan struct {
	// depth counts the queue's ready messages.
	depth int
	// unlimited means that the queue is known to have no delivery limit.
	unlimited bool
	// bindings are set in copy mode.
	bindings []management.Binding
}

// inspect checks that a capture would do no harm, and changes nothing.
// A queue that is trusted, having passed before, does not have to wait for the management API.
func (s *Service) inspect(ctx context.Context, connection *link.Link, spec Spec, trusted bool) (plan, error) {
	if isOurs(spec.Queue) {
		return plan{}, refuse("It is the copy that a Tracker keeps of another queue.")
	}
	state, err := queueCounts(ctx, connection, spec.Queue)
	if err != nil {
		return plan{}, err
	}
	queue := management.Queue{Name: spec.Queue}
	undescribed := true
	if s.management != nil {
		described, err := s.management.Queue(ctx, spec.VHost, spec.Queue)
		if err == nil {
			queue, undescribed = described, false
		} else if !trusted || spec.needsManagement() != "" {
			return plan{}, fmt.Errorf("cannot check the queue: %w", err)
		}
	}
	if queue.Consumers = state.Consumers; s.inherits(spec.Target) {
		queue.Consumers = 0
	}
	// The auto-delete check writes an error to the broker's log, so it is skipped for a queue that is refused anyway.
	if undescribed && checkSafe(&queue, spec) == nil {
		var unknown string
		if queue.AutoDelete, unknown, err = s.isAutoDelete(ctx, spec.Target); err != nil {
			return plan{}, err
		} else if unknown != "" && !spec.Force && s.management == nil {
			return plan{}, forceable("It may be an auto-delete queue, which would lose its messages when Tracker disconnects. " +
				"That cannot be checked, because " + unknown + ". Start Tracker with --management.")
		}
	}
	if refusal := checkSafe(&queue, spec); refusal != nil {
		return plan{}, refusal
	}
	if !undescribed && !spec.Force && !spec.Copy {
		if err := s.checkProtocol(ctx, spec.Target); err != nil {
			return plan{}, err
		}
	}
	p := plan{depth: state.Messages, unlimited: queue.Type == management.Classic && !spec.Copy}
	if spec.Copy {
		p.bindings, err = s.copyableBindings(ctx, spec.Target)
	}
	return p, err
}

func forceable(text string) *refusal.Error {
	return &refusal.Error{Kind: refusal.Conflict, Text: text, Field: "force", Forceable: true}
}

// checkSafe says why a queue must not be captured, or returns nil.
func checkSafe(queue *management.Queue, spec Spec) *refusal.Error {
	switch {
	case queue.Type == management.Stream && !spec.Copy:
		return refuse("It is a stream, which cannot be emptied. Copy mode can capture what arrives in it.")
	case queue.AutoDelete && !spec.Copy:
		return refuse("It is an auto-delete queue, so the broker would delete it, and its messages, when Tracker disconnects. Use copy mode.")
	case spec.Force:
		return nil
	case isRetryQueue(queue):
		return forceable("It looks like a retry queue: its messages expire into another exchange, and capture would keep them from their retry.")
	case queue.PolicyUnknown:
		return forceable("Its policy cannot be read, so it may be a retry queue. A new policy shows within seconds, " +
			"but none ever does if the broker's metrics collector is off. Then give the user the policymaker tag.")
	case queue.Consumers > 0 && !spec.Copy:
		return forceable("It has another consumer, such as an application or a second Tracker, and capture would take messages from it.")
	}
	return nil
}

// isRetryQueue goes by the name too, because the delay may be set on each message.
func isRetryQueue(queue *management.Queue) bool {
	_, deadLetters := queue.DeadLetterExchange()
	return deadLetters && (queue.HasTTL() || hasWord(queue.Name, "retry", "retries", "delay", "delayed", "wait", "backoff"))
}

func hasWord(name string, words ...string) bool {
	for part := range strings.FieldsFuncSeq(strings.ToLower(name), func(r rune) bool { return r < 'a' || r > 'z' }) {
		for _, word := range words {
			if part == word {
				return true
			}
		}
	}
	return false
}

// checkProtocol refuses a queue that holds the letters of an AMQP 1.0 consumer, where the broker knows of one.
func (s *Service) checkProtocol(ctx context.Context, target Target) error {
	consumed, _ := s.management.AMQP10Queues(ctx, target.VHost) // A broker that keeps no statistics knows of none.
	if len(consumed) == 0 {
		return nil
	}
	var routes topology.Map
	if err := routes.Read(ctx, s.management); err != nil {
		return fmt.Errorf("cannot check what feeds the queue: %w", err)
	}
	for _, queue := range consumed {
		if routes.DeadLettersReach(topology.Place{VHost: target.VHost, Name: queue}, target.Queue) {
			return forceable(fmt.Sprintf("It gets the dead letters of %q, which has an AMQP 1.0 consumer. Capture takes messages over AMQP 0-9-1, "+
				"and for good: %s. Copy mode leaves the originals whole.", queue, format.LostFromAMQP10))
		}
	}
	return nil
}

// queueCounts counts a queue's ready messages and consumers.
func queueCounts(ctx context.Context, connection *link.Link, queue string) (state amqp.Queue, err error) {
	state, err = connection.CountQueue(ctx, queue)
	if closed := (*link.CloseError)(nil); errors.As(err, &closed) && closed.Code == amqp.NotFound {
		err = fmt.Errorf("the queue does not exist, or is down (%s)", closed.Text)
	}
	return state, err
}
