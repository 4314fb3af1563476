package tracker

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/wire"
)

// Message is a message to publish. It is persistent unless its DeliveryMode is
// amqp.Transient, and its MessageId is its tracker id unless it has one.
type Message struct {
	Exchange, RoutingKey string
	amqp.Publishing
}

func (m *Message) outgoing() (publisher.Outgoing, error) {
	headers, err := wire.FromAMQP(m.Headers)
	properties := wire.Properties{
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, Headers: headers, DeliveryMode: m.DeliveryMode,
		Priority: m.Priority, CorrelationID: m.CorrelationId, ReplyTo: m.ReplyTo, Expiration: m.Expiration,
		MessageID: m.MessageId, Type: m.Type, UserID: m.UserId, AppID: m.AppId,
	}
	switch seconds := m.Timestamp.Unix(); {
	case m.Timestamp.IsZero():
	case seconds < 0:
		err = fmt.Errorf("the timestamp %v is before 1970, which AMQP cannot carry", m.Timestamp)
	default:
		properties.Timestamp, properties.Zero = uint64(seconds), wire.FlagTimestamp
	}
	return publisher.Outgoing{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: properties, Body: m.Body}, err
}

// Publisher commits messages to the ledger and then publishes them, mandatory and
// confirmed, in the order given. It copies what it is given, and is safe for concurrent use.
type Publisher struct {
	tracker *Tracker
	name    string
}

// Publisher returns the tap publisher. Timelines name the running program as the sender.
func (t *Tracker) Publisher() *Publisher {
	return &Publisher{tracker: t, name: filepath.Base(os.Args[0])}
}

// Publish returns nil once the broker has confirmed the message. While the broker is down or blocked,
// it waits until ctx ends. The id is set if the message was accepted, even with an error.
func (p *Publisher) Publish(ctx context.Context, m Message) (ID, error) {
	results, err := p.PublishBatch(ctx, []Message{m})
	if err != nil {
		return ID{}, err
	}
	return results[0].ID, results[0].Err
}

// Result is the outcome of one message of a batch.
type Result struct {
	ID ID
	// Err is nil if the broker confirmed it, and otherwise an *UnconfirmedError.
	Err error
}

// PublishBatch is Publish for many messages, which are accepted together or, with an error, not at all.
func (p *Publisher) PublishBatch(ctx context.Context, messages []Message) ([]Result, error) {
	futures, err := p.send(ctx, messages)
	if err != nil || len(futures) == 0 {
		return nil, err
	}
	if err := futures[0].Accepted(ctx); err != nil && !publisher.IsUnconfirmed(err) {
		return nil, public(err)
	}
	results := make([]Result, len(futures))
	for i := range futures {
		results[i] = Result{ID{futures[i].ID}, public(futures[i].Wait(ctx))}
	}
	return results, nil
}

// PublishAsync returns before even the ledger has the message. It waits only if the broker or the disk is far behind.
func (p *Publisher) PublishAsync(ctx context.Context, m Message) (*Future, error) {
	futures, err := p.send(ctx, []Message{m})
	if err != nil {
		return nil, err
	}
	return &Future{sent: &futures[0]}, nil
}

func (p *Publisher) send(ctx context.Context, messages []Message) ([]publisher.Future, error) {
	outgoing := make([]publisher.Outgoing, len(messages))
	for i := range messages {
		var err error
		if outgoing[i], err = messages[i].outgoing(); err != nil {
			return nil, &InvalidError{Index: i, Err: err}
		}
		outgoing[i].Body = bytes.Clone(outgoing[i].Body) // The caller may reuse its buffer as soon as the call returns.
	}
	return result(p.tracker.app.Publisher.Send(ctx, p.name, outgoing))
}

// Future is the fate of a message that was published without waiting. It may be dropped.
type Future struct {
	sent  *publisher.Future
	batch *publisher.Batch
}

// Accepted returns once the message is safe in the ledger. From then on it survives a crash.
func (f *Future) Accepted(ctx context.Context) (ID, error) {
	return f.await(ctx, (*publisher.Future).Accepted)
}

// Wait returns what Publish would have.
func (f *Future) Wait(ctx context.Context) (ID, error) { return f.await(ctx, (*publisher.Future).Wait) }

func (f *Future) await(ctx context.Context, wait func(*publisher.Future, context.Context) error) (_ ID, err error) {
	sent := f.sent
	if sent == nil {
		if sent, err = f.batch.Sealed(ctx); err != nil {
			return ID{}, public(err)
		}
	}
	if err = wait(sent, ctx); err != nil && !publisher.IsUnconfirmed(err) {
		return ID{}, public(err)
	}
	return ID{sent.ID}, public(err)
}
