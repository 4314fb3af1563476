package publisher

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// A broker refuses a bad publish by closing the channel. It does not say which publish, and the confirms of
// the others in flight are lost. So a message is sent alone, as a probe, if it has a new exchange or
// user_id, is the largest so far, or was in flight when a channel closed.

const (
	// probeWait is how long a probe waits for earlier answers. After that it risks their being sent twice.
	probeWait = time.Second
	maxShapes = 10_000
)

// shape is what a broker may refuse a publish for, apart from its size.
type shape struct{ exchange, user string }

type missingExchange struct {
	err error
	at  message.Instant
}

// probeResults is what probes have shown about one connection.
type probeResults struct {
	taken   map[shape]bool
	largest int
	missing map[string]missingExchange
}

func newProbeResults() *probeResults {
	return &probeResults{taken: map[shape]bool{}, missing: map[string]missingExchange{}}
}

func shapeOf(f *inFlight) shape {
	sh := shape{exchange: f.exchange}
	if raw := f.content.Properties; len(raw) >= 2 && wire.Flags(raw[1])&wire.FlagUserID != 0 {
		properties, _ := wire.ParseProperties(raw) // Unreadable headers leave the user id readable.
		sh.user = properties.UserID
	}
	return sh
}

func (k *probeResults) covers(f *inFlight) bool {
	return len(f.content.Body) <= k.largest && k.taken[shapeOf(f)]
}

// refusal fails, without a probe each, the messages that were already waiting when their exchange was found missing.
func (k *probeResults) refusal(f *inFlight) error {
	if missing, known := k.missing[f.exchange]; known && f.recordedAt < missing.at {
		return missing.err
	}
	return nil
}

// probe is publish for a send that may close the channel.
func (s *session) probe(ctx context.Context, f *inFlight) (bool, error) {
	s.awaitEarlierConfirms(ctx)
	// This shows that nothing sent earlier has closed the channel.
	if err := s.channel.Barrier(ctx); err != nil {
		return false, err
	}
	sh, size := shapeOf(f), len(f.content.Body)
	if left, err := s.publish(ctx, f); err != nil {
		return left, err
	}
	delete(s.suspects, f.id)
	err := s.channel.Barrier(ctx)
	if len(s.known.taken)+len(s.known.missing) >= maxShapes {
		*s.known = *newProbeResults()
	}
	// The channel says why it ended; the barrier may have noticed only that ctx did.
	closed := provokedClose(s.channel.Err())
	switch {
	case err == nil:
		s.known.taken[sh], s.known.largest = true, max(s.known.largest, size)
	case closed == nil:
	case closed.Cause == link.ChannelClosed:
		s.settle([]*inFlight{f}, message.Lost, message.Final, closed.Text)
		if closed.Code == amqp.NotFound {
			s.known.missing[f.exchange] = missingExchange{errors.New(closed.Text), s.ledger.Now()}
		}
	default:
		// The broker may have closed the connection for reasons of its own, so the message is retried, not declared dead.
		s.settle([]*inFlight{f}, message.Lost, 0, closed.Text)
	}
	return true, err
}

func (s *session) awaitEarlierConfirms(ctx context.Context) {
	s.windowMu.Lock()
	var earlier []*inFlight
	for _, f := range s.window.All {
		earlier = append(earlier, f)
	}
	s.windowMu.Unlock()
	s.await(ctx, probeWait, func() bool {
		for len(earlier) > 0 && earlier[0].settled {
			earlier = earlier[1:]
		}
		return len(earlier) == 0
	})
}

// provokedClose returns the broker's close if a publish can have caused it.
func provokedClose(err error) *link.CloseError {
	var closed *link.CloseError
	if errors.As(err, &closed) && (closed.Cause == link.ChannelClosed || closed.Cause == link.ConnectionClosed && closed.Code != amqp.ConnectionForced) {
		return closed
	}
	return nil
}

// suspect prepares to find which of some sends made the broker close their channel.
func (s *session) suspect(why error, sends []*inFlight) {
	closed := provokedClose(why)
	if closed != nil && closed.Cause == link.ChannelClosed {
		s.note("channel closed: " + closed.Text)
	}
	if closed == nil || len(sends) == 0 {
		return
	}
	clear(s.known.taken)
	if closed.Code == amqp.NotFound {
		return // An exchange has gone, and one probe for each finds it.
	}
	for _, f := range sends {
		s.suspects[f.id] = true
	}
}
