package wiretap

import (
	"slices"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

const (
	// Nothing tells when an auto-ack consumer has emptied its buffer, which some libraries discard
	// at a close. It is taken to need autoAckTime for each message, and autoAckLimit at most.
	autoAckTime  = 50 * time.Millisecond
	autoAckLimit = 5 * time.Second
	// noConsumer is a tag that is cancelled in place of a basic.get, so that the broker answers in its turn.
	noConsumer = "tracker.stopping"
)

// channelStop is what a channel needs for a stop.
//
// The tap cancels consumers at the broker, unknown to the client, and still forwards the deliveries that were on
// their way. Keeping those back would lose auto-ack ones, and would count against the others' delivery limit.
type channelStop struct {
	// cancelling has the tags whose cancel-ok is for the tap.
	cancelling []string
	// While deferring, the client's answers wait in deferred.
	deferring bool
	deferred  []byte
	// busy is the latest auto-ack consumer to get a message.
	busy      *consumer
	busyUntil message.Instant
	// dropping is set once a publish has been kept back. So must all later ones be.
	dropping bool
	// cutShort is set if the broker has part of a message, and so can be sent nothing else.
	cutShort, closing bool
}

// due reports whether the stop has come to a consumer.
func (ch *channel) due(c *consumer) bool {
	if ch.conn.phase > finishing {
		return true
	}
	ch.lookUp(c)
	return !c.temporary
}

// lookUp returns what is known of a consumer's queue.
func (ch *channel) lookUp(c *consumer) topology.Queue {
	queue, _ := ch.conn.proxy.checkup.Topology.Queue(topology.Place{VHost: ch.conn.vhost, Name: c.source.name})
	// This is remembered because the topology forgets such a queue with its last consumer.
	c.temporary = c.temporary || topology.Temporary(c.source.name) || queue.Exclusive || queue.AutoDelete
	return queue
}

// cancelConsumers appends a cancel for each consumer that is due, unless a message is part of the way through.
func (ch *channel) cancelConsumers(out []byte) []byte {
	if ch.gone() != "" || ch.outgoing.stage != idle || ch.stop.cutShort {
		return out
	}
	ch.stop.deferring = false
	for c := range ch.usage.subscribed {
		queue := ch.lookUp(c)
		// Without its direct reply-to consumer, the broker would close the channel over the next request.
		if !ch.due(c) || c.source.name == directReplyQueue {
			continue
		}
		ch.conn.starved = ch.conn.starved || !c.temporary
		// A cancel would start the next consumer while this one still works. Its prefetch
		// stops the deliveries instead, since the broker gets no answer before the last.
		alone := c.exclusive || queue.SingleActive
		if alone && c.prefetch > 0 && !ch.transacted && ch.unacked.Len() > 0 && ch.conn.phase == finishing {
			ch.stop.deferring = true
			continue
		}
		out = wire.AppendCancel(out, ch.number, c.tag)
		ch.stop.cancelling = append(ch.stop.cancelling, c.tag)
		ch.unsubscribed(c)
	}
	if ch.stop.deferring {
		return out
	}
	return ch.undefer(out)
}

func (ch *channel) undefer(out []byte) []byte {
	out, ch.stop.deferred = append(out, ch.stop.deferred...), nil
	return out
}

// stopRequest is request for a connection that is stopping.
func (ch *channel) stopRequest(out []byte, f wire.Frame, raw []byte) []byte {
	c, method := ch.conn, f.Method()
	if f.Type == wire.FrameMethod {
		out = ch.cancelConsumers(out)
	}
	// A transaction that has begun may end, if it does so in time.
	refusable := ch.confirming || ch.transacted && (!ch.inTransaction() || c.phase == dismissed)
	if c.phase >= sealed && refusable && (method == wire.BasicPublish || method == wire.TxCommit) {
		ch.stop.dropping, c.dropped = true, true
	}
	if ch.stop.dropping && (f.Type != wire.FrameMethod || method == wire.BasicPublish || method == wire.TxCommit) {
		return out
	}
	if method == wire.BasicGet && ch.refusesGet(f) {
		ch.stop.cancelling = append(ch.stop.cancelling, noConsumer)
		return wire.AppendCancel(out, ch.number, noConsumer)
	}
	c.requested++
	switch method {
	case wire.BasicAck, wire.BasicNack, wire.BasicReject:
		if c.dropped {
			return out // The publish may have been this delivery's result. A second delivery is better than none.
		}
		if ch.stop.deferring {
			ch.stop.deferred = ch.request(ch.stop.deferred, f, raw)
			return out
		}
	case wire.BasicPublish, 0:
	default:
		out = ch.undefer(out)
	}
	return ch.request(out, f, raw)
}

func (ch *channel) refusesGet(f wire.Frame) bool {
	var request wire.QueueRequest
	if request.Decode(f) != nil || ch.outgoing.stage != idle {
		return false
	}
	c := &consumer{source: &queue{name: request.Queue}}
	ch.lookUp(c)
	ch.conn.starved = ch.conn.starved || !c.temporary
	return ch.due(c)
}

// ownCancelOk takes the answer to a cancel of the tap's, and reports false for any other.
func (ch *channel) ownCancelOk(f wire.Frame) bool {
	tag, _ := wire.FirstText(f) // An unreadable tag matches none.
	i := slices.Index(ch.stop.cancelling, tag)
	if i < 0 {
		return false
	}
	if ch.stop.cancelling = slices.Delete(ch.stop.cancelling, i, i+1); tag == noConsumer {
		ch.conn.toClient.add(ch.number, wire.AppendGetEmpty(nil, ch.number))
	}
	return true
}

// allowForAutoAck follows a delivery that will not be answered.
func (ch *channel) allowForAutoAck(c *consumer, at message.Instant) {
	if !c.polls && c.source.name != directReplyQueue {
		ch.stop.busyUntil = min(max(ch.stop.busyUntil, at).Add(autoAckTime), at.Add(autoAckLimit))
		ch.stop.busy = c
	}
}

// hasWork reports whether the client has, or may yet get, a delivery that it must finish in this phase.
func (ch *channel) hasWork() bool {
	if ch.gone() != "" {
		return false
	}
	if slices.ContainsFunc(ch.stop.cancelling, func(tag string) bool { return tag != noConsumer }) ||
		len(ch.queues.consuming) > 0 || slices.ContainsFunc(ch.queues.getting, ch.due) ||
		len(ch.open.settlements) > 0 || ch.now() < ch.stop.busyUntil && ch.due(ch.stop.busy) {
		return true
	}
	for c := range ch.usage.subscribed {
		if ch.due(c) && c.source.name != directReplyQueue {
			return true
		}
	}
	for _, d := range ch.unacked.All {
		if ch.due(d.consumer) {
			return true
		}
	}
	return ch.incoming.stage != idle && !ch.incoming.returned && ch.due(ch.incoming.consumer)
}

func (ch *channel) inTransaction() bool { return len(ch.open.publishes)+len(ch.open.settlements) > 0 }

// awaitsConfirm reports whether the broker has, or is getting, a message that the client does not know to be safe.
func (ch *channel) awaitsConfirm() bool {
	return ch.gone() == "" && (ch.unconfirmed.Len()+len(ch.committing) > 0 || ch.inTransaction() && !ch.stop.dropping ||
		(ch.confirming || ch.transacted) && ch.outgoing.stage != idle)
}
