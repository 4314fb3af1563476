package wiretap

import (
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/bodies"
	"github.com/tracker/tracker/internal/wire"
)

const recoveredReason = "the client asked for its unanswered deliveries again (basic.recover)"

// incoming is the delivery or return that the broker is sending.
type incoming struct {
	content
	returned bool
	refusal  wire.Return
	hidden   bool

	deliver  wire.Deliver
	consumer *consumer
	// early is an answer that the client gave before the body was whole.
	early wire.Answer
}

// settlement is a consumer's answer to one delivery.
type settlement struct {
	delivery *delivery
	kind     message.Kind
}

func (ch *channel) beginDelivery(f wire.Frame) {
	in := &ch.incoming
	var err error
	if f.Method() == wire.BasicGetOk {
		err = in.deliver.DecodeGetOk(f)
	} else {
		err = in.deliver.Decode(f)
	}
	if in.consumer = ch.queues.find(f.Method(), in.deliver.ConsumerTag); err != nil || in.consumer == nil {
		ch.partial = true
		ch.overflow("a consumer whose queue it never named")
		return
	}
	in.returned, in.hidden, in.early = false, false, wire.Answer{}
	in.ignored = ch.conn.ignores(in.deliver.Exchange) || ch.conn.ignores(in.consumer.queue)
	in.expect(nil)
}

func (ch *channel) deliveryHeader(f wire.Frame, raw []byte) {
	c, in := ch.conn, &ch.incoming
	if !in.begin(f) {
		ch.partial = true
		in.release()
	} else if !in.carried.IsZero() {
		own, known := c.proxy.options.Bodies.Find(in.carried)
		in.kept = in.kept && (known && own.Excludes(bodies.Sum{Size: in.size, Digest: own.Digest}) || !c.proxy.ledger.Owns(in.carried))
		// This client's frames may be smaller than the publisher's. The id must not be what makes one too large.
		if header := (wire.ContentHeader{BodySize: in.size, Properties: in.properties}); !header.Fits(c.tune.FrameMax) {
			var err error
			if header.Properties, err = wire.AppendWithoutHeader(nil, in.properties, message.IDHeader); err == nil {
				raw = header.Append(nil, ch.number)
			}
		}
	}
	c.toClient.add(ch.number, raw)
}

// delivered follows a delivery whose last frame is about to be forwarded.
func (ch *channel) delivered() {
	in := &ch.incoming
	gone := ch.gone()
	if gone == "" && ch.conn.phase == dismissed {
		gone = stoppedReason
	}
	if gone != "" && !in.consumer.autoAck {
		// The client has closed the channel, or been closed, and will not take this delivery. Another consumer may already have acked the message.
		return
	}
	d := ch.newDelivery()
	switch {
	case in.consumer.autoAck && gone != "":
		ch.settle(settlement{d, message.Consumed}, ch.now(), "auto-ack, but it arrived after "+gone)
	case in.consumer.autoAck:
		at := ch.now()
		ch.settle(settlement{d, message.Consumed}, at, "auto-ack")
		ch.allowForAutoAck(in.consumer, at)
	case ch.unacked.Len() >= openLimit || !ch.unacked.Add(d.tag, d):
		ch.partial = true
		ch.conn.forget(settlement{d, message.Requeued}, ch.now())
		ch.overflow("over a million unanswered deliveries")
	case in.early.Method != 0:
		ch.answer(in.early)
	}
}

// newDelivery records the incoming delivery, unless it is ignored.
func (ch *channel) newDelivery() *delivery {
	c, in := ch.conn, &ch.incoming
	if in.ignored {
		return &delivery{tag: in.deliver.Tag, consumer: in.consumer, ignored: true}
	}
	c.delivered.Add(1)
	c.unacked.Add(1)
	route := message.Copy{Exchange: in.deliver.Exchange, RoutingKey: in.deliver.RoutingKey}
	event := message.Event{Kind: message.Delivered, At: ch.now(), Queue: in.consumer.queue, Actor: in.consumer.actor}
	if in.deliver.Redelivered {
		event.Kind = message.Redelivered
	}
	if c.behind {
		event.Flags = message.Late
	}
	deadLettered := in.hasHeader("x-death")
	if deadLettered {
		event.Copy = new(route) // Dead-lettering gave it another route, which a replay to this queue must keep.
	}
	d := ch.identify(event.At, in.deliver.Redelivered || deadLettered)
	event.Body = d.unverified
	envelope := message.Envelope{At: event.At, VHost: c.vhost, Copy: route}
	if d.id != in.carried {
		envelope.Parent = in.carried
	}
	c.currentBatch().messageEvent(d.id, envelope, &in.content, event)
	ch.watchDelivery(d, event.At)
	d.deadLettered = deadLettered
	c.proxy.deliveries.add(d)
	return d
}

// forget takes a delivery out of those that await an answer, and reports whether a republish has superseded it.
func (c *connection) forget(s settlement, at message.Instant) (superseded bool) {
	if s.delivery.ignored {
		return false
	}
	c.unacked.Add(-1)
	return c.proxy.deliveries.settle(s.delivery, at, s.kind == message.Requeued)
}

// identify makes the record of the incoming delivery. A message with no id gets
// one here, and is recognised by its content if it may have been here before.
func (ch *channel) identify(at message.Instant, again bool) *delivery {
	p, in := ch.conn.proxy, &ch.incoming
	d := &delivery{
		id: in.carried, tag: in.deliver.Tag, consumer: in.consumer,
		digest: in.digest, route: topology.Route{Exchange: in.deliver.Exchange, Key: in.deliver.RoutingKey},
		messageID: in.labels.MessageID, taskID: format.TaskID(&in.labels, in.body, in.carried.IsZero()), tries: format.Tries(in.properties),
	}
	if d.anonymous = d.id.IsZero(); !d.anonymous {
		d.key = p.fingerprints.id(d.id)
		ch.checkID(d)
		return d
	}
	d.key = p.fingerprints.content(in.labels.MessageID, in.digest)
	if in.consumer.stream {
		// Every reader of a stream gets the message again, at the same offset.
		if kind, offset := wire.RawHeader(in.properties, "x-stream-offset"); kind != 0 {
			d.id = ledger.ChildID(message.ID{}, []byte(ch.conn.vhost), []byte(in.consumer.queue), offset, []byte(in.labels.MessageID), in.body)
			return d
		}
	}
	if again {
		if known := p.redeliverable.take(p.fingerprints.queued(ch.conn.vhost, in.consumer.queue, d.key), message.ID{}, false); known != nil {
			d.id, in.kept = known[0], false
			return d
		}
	}
	d.id = p.ledger.NewID(at)
	return d
}

// answer follows the client's ack, nack or reject.
func (ch *channel) answer(answer wire.Answer) {
	if ch.badTag || ch.gone() != "" {
		return
	}
	if all := answer.Multiple && answer.Tag == 0; !all && !ch.unacked.Has(answer.Tag) && !ch.partial {
		if in := &ch.incoming; in.stage != idle && !in.returned && in.deliver.Tag == answer.Tag {
			in.early = answer
		} else {
			ch.badTag = true
			ch.watchUnknownTag(answer.Tag)
		}
		return
	}
	kind := message.Rejected
	if answer.Method == wire.BasicAck {
		kind = message.Consumed
	} else if answer.Requeue {
		kind = message.Requeued
	}
	ch.answered = ch.unacked.Settle(ch.answered, answer.Tag, answer.Multiple)
	for _, d := range ch.answered {
		if ch.transacted {
			ch.open.settlements = append(ch.open.settlements, settlement{d, kind})
		} else {
			ch.settle(settlement{d, kind}, ch.now(), "")
		}
	}
	ch.answered = emptied(ch.answered)
}

func (ch *channel) requeueAll(why string) {
	for _, d := range ch.unacked.Drain(nil) {
		ch.settle(settlement{d, message.Requeued}, ch.now(), why)
	}
}

// settle records the end of a delivery.
func (ch *channel) settle(s settlement, at message.Instant, reason string) {
	c, d := ch.conn, s.delivery
	superseded := c.forget(s, at)
	if ch.usage.lastSettled = d; d.ignored {
		return
	}
	if superseded && s.kind == message.Consumed {
		return // That ack is no success, and the republish has been recorded in its place.
	}
	ch.watchSettlement(s, at)
	event := message.Event{Kind: s.kind, At: at, Queue: d.consumer.queue, Actor: d.consumer.actor, Reason: reason, Body: d.unverified}
	if d.anonymous && s.kind != message.Consumed {
		c.proxy.redeliverable.put(c.proxy.fingerprints.queued(c.vhost, event.Queue, d.key), d.id)
	}
	switch {
	case superseded:
		event.Flags = message.Superseded
	case s.kind != message.Rejected:
	case d.consumer.stream:
		event.Kind, event.Reason = message.Requeued, "rejected, but a stream keeps its messages"
	default:
		// While it waits to be retried it is not dead, and a replay would reach the handler beside that retry.
		delay := c.proxy.checkup.Topology.RetryDelay(topology.Place{VHost: c.vhost, Name: event.Queue}, d.route.Key)
		event.Reason, event.RetryAt = "rejected", at.Add(delay+c.proxy.options.Grace)
		// Capture matches a dead letter with no id against this event, so for such a message it is recorded at once.
		if c.proxy.offer(rejection{id: d.id, vhost: c.vhost, event: event, recorded: d.anonymous}) && !d.anonymous {
			return
		}
	}
	c.event(d.id, event)
}
