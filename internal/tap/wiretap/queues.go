package wiretap

import (
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/wire"
)

const (
	// directReplyQueue is the pseudo-queue of direct reply-to.
	directReplyQueue = "amq.rabbitmq.reply-to"
	// cancelledLimit is how many cancelled consumers are remembered, for the deliveries still on their way.
	cancelledLimit = 1024
)

// queues works out which queue a channel's deliveries come from. The wire names only a consumer tag.
type queues struct {
	// last is the queue that an empty name stands for.
	last *queue
	// declaring, consuming and getting have the requests that await their reply, oldest first.
	declaring          []*queue
	consuming, getting []*consumer
	// tagless has the consumers whose tag the broker chose and, being told not to reply, has not revealed.
	tagless   []*consumer
	consumers map[string]*consumer
	cancelled []*consumer
}

// queue has an empty name until the broker has chosen one.
type queue struct {
	name   string
	stream bool
}

// consumer is a basic.consume or a basic.get. Only temporary changes after its first delivery.
type consumer struct {
	peer               *peer
	channel            uint16
	source             *queue
	autoAck, exclusive bool
	// temporary is set, during a stop, if its queue ends with it, so that no other consumer could take over.
	temporary bool
	// polls marks a basic.get, and counted one that the topology has been told of.
	polls, counted bool
	prefetch       int

	tag, queue, actor string
	stream            bool
}

func (ch *channel) queueRequest(f wire.Frame) {
	var request wire.QueueRequest
	if request.Decode(f) != nil || ch.gone() != "" {
		return
	}
	q := &ch.queues
	source := &queue{name: request.Queue}
	if f.Method() == wire.QueueDeclare {
		kind, _ := request.Arguments.Get("x-queue-type").Text()
		source.stream, q.last = kind == "stream", source
		if !request.NoWait {
			q.declaring = append(q.declaring, source)
		}
		return
	}
	if q.last != nil && (request.Queue == "" || request.Queue == q.last.name) {
		source = q.last
	}
	c := &consumer{peer: ch.conn.peer, channel: ch.number, source: source, autoAck: request.AutoAck, stream: request.Arguments.Has("x-stream-offset")}
	c.polls, c.prefetch, c.exclusive = f.Method() == wire.BasicGet, ch.usage.prefetch, request.Exclusive
	switch {
	case c.polls:
		q.getting = append(q.getting, c)
	case !request.NoWait:
		q.consuming = append(q.consuming, c)
	case request.ConsumerTag == "":
		q.tagless = append(q.tagless, c)
	default:
		q.register(request.ConsumerTag, c)
		ch.subscribed(c)
	}
}

func (ch *channel) queueReply(f wire.Frame) {
	q := &ch.queues
	name, _ := wire.FirstText(f) // If it cannot be read, the deliveries are left out and a gap is recorded.
	switch f.Method() {
	case wire.QueueDeclareOk:
		if declared, ok := shift(&q.declaring); ok {
			declared.name = name
		}
	case wire.BasicConsumeOk:
		if c, ok := shift(&q.consuming); ok {
			q.register(name, c)
			ch.subscribed(c)
		}
	default:
		shift(&q.getting)
	}
}

func (q *queues) register(tag string, c *consumer) {
	if q.consumers == nil {
		q.consumers = map[string]*consumer{}
	}
	c.tag, q.consumers[tag] = tag, c
}

// find returns the consumer of a delivery, or nil if it or its queue is unknown.
func (q *queues) find(method wire.Method, tag string) *consumer {
	c, role := q.consumers[tag], "consumer "
	if method == wire.BasicGetOk {
		c, _ = shift(&q.getting)
		role = "basic.get"
	} else if c == nil && len(q.tagless) == 1 {
		c, _ = shift(&q.tagless)
		q.register(tag, c)
	}
	if c == nil || c.source.name == "" {
		return nil
	}
	if c.actor == "" {
		c.queue, c.stream, c.actor = c.source.name, c.stream || c.source.stream, c.peer.actor+", "+role+printable(tag)
	}
	return c
}

// cancelled follows a cancel from either side. The consumer's deliveries stay unanswered.
func (ch *channel) cancelled(f wire.Frame) *consumer {
	q := &ch.queues
	tag, _ := wire.FirstText(f) // An unreadable tag matches no consumer.
	c := q.consumers[tag]
	ch.unsubscribed(c)
	if c == nil || slices.Contains(q.cancelled, c) {
		return c
	}
	if q.cancelled = append(q.cancelled, c); len(q.cancelled) > cancelledLimit {
		if oldest, _ := shift(&q.cancelled); q.consumers[oldest.tag] == oldest {
			delete(q.consumers, oldest.tag)
		}
	}
	return c
}

func (ch *channel) cancelledByBroker(f wire.Frame) {
	if c := ch.cancelled(f); c != nil {
		ch.conn.note(fmt.Sprintf("the broker cancelled consumer %s, because queue %s was deleted or became unavailable or, from RabbitMQ 4.3, because the consumer timed out",
			printable(c.tag), printable(c.source.name)))
	}
}
