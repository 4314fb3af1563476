package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/wire"
)

// Content is a message's raw properties and body. A handler owns both.
type Content struct {
	Properties []byte
	Body       []byte
}

// Delivery is a message handed to a consumer.
type Delivery struct {
	wire.Deliver
	Content
}

// Return is a mandatory message that matched no queue.
type Return struct {
	wire.Return
	Content
}

// Handlers receive what the broker sends on a channel; any may be nil. They run one
// at a time, in wire order, on the goroutine that reads the connection, so they
// must not block. They may call Publish, Ack and Reject, but nothing that waits.
type Handlers struct {
	Deliver func(Delivery)
	Return  func(Return)
	Confirm func(tag uint64, multiple, acked bool)
	// Cancel reports that the broker ended a consumer, as when its queue is deleted.
	Cancel func(consumerTag string)
}

// Channel is an open channel. It is safe for concurrent use. When a context ends
// a call, the request may still take effect, and the link stays open.
type Channel struct {
	link     *Link
	control  *amqp.Channel
	handlers *Handlers // nil if the library handles messages itself
	calling  ctxLock
	done     chan struct{}
	incoming incoming // the reader's alone

	// Guarded by the transport's lock.
	id     uint16
	reason *CloseError
}

// Done is closed when the channel has ended, after the last call to a handler.
func (ch *Channel) Done() <-chan struct{} { return ch.done }

// Err returns nil while the channel is usable, and then a *CloseError.
func (ch *Channel) Err() error {
	t := ch.link.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	return ch.errLocked()
}

func (ch *Channel) errLocked() error {
	if reason := cmp.Or(ch.reason, ch.link.transport.reason); reason != nil {
		return reason
	}
	return nil
}

// Publish puts a message in the send queue, which only the caller bounds. The body must not be changed afterwards.
// After Confirm, the n-th call that returns nil has tag n. A *CloseError means
// that the channel has ended; any other error is the message's own fault, such as
// a *wire.TooLongError, and harms nothing. Either way nothing was sent.
func (ch *Channel) Publish(exchange, key string, mandatory bool, properties, body []byte) error {
	frameMax := ch.link.conn.Config.FrameSize
	if err := wire.CheckContent(properties, frameMax); err != nil {
		return err
	}
	return ch.send(func(queue *wire.Outbox) (err error) {
		queue.Frames, err = wire.Publish{Exchange: exchange, RoutingKey: key, Mandatory: mandatory}.Append(queue.Frames, ch.id)
		if err == nil {
			queue.AddContent(ch.id, properties, body, frameMax)
		}
		return err
	})
}

// Ack queues an ack of a delivery or, with multiple, of all up to it.
func (ch *Channel) Ack(tag uint64, multiple bool) error {
	return ch.answer(wire.Answer{Method: wire.BasicAck, Tag: tag, Multiple: multiple})
}

// Reject queues a refusal of one delivery.
func (ch *Channel) Reject(tag uint64, requeue bool) error {
	return ch.answer(wire.Answer{Method: wire.BasicReject, Tag: tag, Requeue: requeue})
}

func (ch *Channel) answer(answer wire.Answer) error {
	return ch.send(func(queue *wire.Outbox) error {
		queue.Frames = answer.Append(queue.Frames, ch.id)
		return nil
	})
}

// send checks the channel and queues its frames under one lock: a frame that
// followed the channel's close would make the broker close the connection.
func (ch *Channel) send(addFrames func(queue *wire.Outbox) error) error {
	t := ch.link.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	err := ch.errLocked()
	if err == nil {
		err = addFrames(&t.queue)
		t.wakeWriter()
	}
	return err
}

// Confirm asks the broker to confirm every publish that follows its return.
func (ch *Channel) Confirm(ctx context.Context) error {
	return ch.call(ctx, func() error { return ch.control.Confirm(false) }, nil)
}

// Barrier returns nil once the broker has processed everything sent earlier
// without closing the channel. It says nothing about confirms.
func (ch *Channel) Barrier(ctx context.Context) error {
	// Asking for flow, which is always on, needs no permission and changes nothing.
	return ch.call(ctx, func() error { return ch.control.Flow(true) }, nil)
}

// Qos limits the unanswered deliveries of each consumer started afterwards; 0 means no limit.
func (ch *Channel) Qos(ctx context.Context, prefetch int) error {
	if prefetch < 0 || prefetch > math.MaxUint16 {
		return fmt.Errorf("prefetch must be from 0 to %d, not %d", math.MaxUint16, prefetch)
	}
	return ch.call(ctx, func() error { return ch.control.Qos(prefetch, 0, false) }, nil)
}

// Consume starts a consumer with manual acks, under a tag that is unique on the
// channel. Deliveries may begin before it returns. If ctx ends while it waits, the
// channel is closed as soon as the broker answers.
func (ch *Channel) Consume(ctx context.Context, queue, consumerTag string) error {
	if consumerTag == "" {
		return errors.New("a consumer needs a tag")
	}
	if err := cmp.Or(wire.CheckName("the queue name", queue), wire.CheckName("the consumer tag", consumerTag)); err != nil {
		return err
	}
	return ch.call(ctx, func() error {
		_, err := ch.control.Consume(queue, consumerTag, false, false, false, false, nil)
		return err
	}, func() { _ = ch.control.Close() })
}

// Cancel ends a consumer. Its unanswered deliveries stay outstanding.
func (ch *Channel) Cancel(ctx context.Context, consumerTag string) error {
	if err := wire.CheckName("the consumer tag", consumerTag); err != nil {
		return err
	}
	return ch.call(ctx, func() error { return ch.control.Cancel(consumerTag, false) }, nil)
}

// Close ends the channel after what is queued, and waits for Done. If the broker
// does not answer within two seconds, it cuts the link. It must not be called from a handler.
func (ch *Channel) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_ = ch.call(ctx, ch.control.Close, nil) // Done tells the outcome
	select {
	case <-ch.done:
	case <-ctx.Done():
		ch.link.transport.abort(networkFailure(errors.New("the broker did not answer when a channel was closed")))
		<-ch.done
	}
}

func (ch *Channel) call(ctx context.Context, f func() error, undo func()) error {
	if err := ch.Err(); err != nil {
		return err
	}
	return ch.explain(ch.link.call(ctx, ch.calling, f, undo))
}

// explain replaces the library's error for a closed channel with our *CloseError.
func (ch *Channel) explain(err error) error {
	if !errors.As(err, new(*amqp.Error)) && !errors.Is(err, errTransportClosed) {
		return err
	}
	return cmp.Or(ch.Err(), err)
}
