package wiretap

import (
	"cmp"
	"net"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// declaringLimit bounds a channel's unanswered declarations. A well-behaved client has one.
const declaringLimit = 1024

// usage is what a channel remembers for the check-up.
type usage struct {
	// declaring has the requests that await their reply, oldest first.
	declaring []wire.Declaration
	// prefetch is for consumers yet to start, and shared for all of the channel's together.
	prefetch, shared int
	subscribed       map[*consumer]struct{}
	lastSettled      *delivery
}

func (c *connection) use(name string) checkup.Use {
	return checkup.Use{VHost: c.vhost, Name: name, Client: c.peer.client}
}

// clientName leaves out what changes with each connection.
func (v *Connection) clientName(host string) string {
	if v.Name != "" {
		return v.Name
	}
	name := cmp.Or(v.User, "a client") + " at " + host
	if v.Product != "" {
		name += " (" + v.Product + ")"
	}
	return name
}

// Client is the name that the check-up has for the connection's program.
func (v *Connection) Client() string {
	host, _, _ := net.SplitHostPort(v.Address) // A TCP address always has both.
	return v.clientName(host)
}

func (ch *channel) watchRequest(f wire.Frame) {
	switch u := &ch.usage; f.Method() {
	case wire.BasicQos:
		if qos := (wire.Qos{}); qos.Decode(f) == nil && qos.Global {
			u.shared = qos.Prefetch
		} else {
			u.prefetch = qos.Prefetch
		}
	case wire.QueueDeclare, wire.QueueDelete, wire.QueueBind, wire.QueueUnbind,
		wire.ExchangeDeclare, wire.ExchangeDelete, wire.ExchangeBind, wire.ExchangeUnbind:
		var d wire.Declaration
		if d.Decode(f) != nil || ch.gone() != "" {
			return
		}
		if last := ch.queues.last; d.Name == "" && last != nil && (d.Method == wire.QueueBind || d.Method == wire.QueueUnbind || d.Method == wire.QueueDelete) {
			d.Name = last.name
		}
		if d.NoWait {
			ch.declared(&d)
		} else if len(u.declaring) < declaringLimit {
			u.declaring = append(u.declaring, d)
		}
	default:
	}
}

func (ch *channel) watchReply(f wire.Frame) {
	switch f.Method() {
	case wire.QueueDeclareOk, wire.QueueDeleteOk, wire.QueueBindOk, wire.QueueUnbindOk,
		wire.ExchangeDeclareOk, wire.ExchangeDeleteOk, wire.ExchangeBindOk, wire.ExchangeUnbindOk:
		if d, ok := shift(&ch.usage.declaring); ok {
			ch.declared(&d)
		}
	default:
	}
}

func (ch *channel) declared(d *wire.Declaration) {
	ch.conn.proxy.checkup.Topology.Declared(ch.conn.vhost, ch.conn.peer.client, d)
}

// subscribed adds a consumer to its queue's count, once. A basic.get only marks the queue as observed.
func (ch *channel) subscribed(c *consumer) {
	if c.counted {
		return
	}
	c.counted = true
	change := 0
	if !c.polls && ch.ended == "" {
		if change = 1; ch.usage.subscribed == nil {
			ch.usage.subscribed = map[*consumer]struct{}{}
		}
		ch.usage.subscribed[c] = struct{}{}
	}
	ch.conn.proxy.checkup.Topology.SubscribedAs(topology.Place{VHost: ch.conn.vhost, Name: c.source.name}, topology.Subscriber{Client: ch.conn.peer.client, Tag: c.tag}, change)
}

func (ch *channel) unsubscribed(c *consumer) {
	if _, counted := ch.usage.subscribed[c]; counted {
		delete(ch.usage.subscribed, c)
		ch.conn.proxy.checkup.Topology.SubscribedAs(topology.Place{VHost: ch.conn.vhost, Name: c.source.name}, topology.Subscriber{Client: ch.conn.peer.client, Tag: c.tag}, -1)
	}
}

func (ch *channel) unsubscribeAll() {
	for c := range ch.usage.subscribed {
		ch.unsubscribed(c)
	}
}

func (ch *channel) watchPublish(at message.Instant) {
	m := &ch.outgoing
	p := checkup.Publish{
		Use: ch.conn.use(m.Exchange), ID: m.id, At: at, Key: m.RoutingKey,
		Unconfirmed: !ch.confirming && !ch.transacted, Transient: !m.labels.Persistent, Unnamed: m.labels.MessageID == "",
	}
	if m.continues || m.republish.delivery != nil {
		p.Continues = cmp.Or(m.parent, m.id)
	}
	ch.conn.proxy.checkup.Published(&p)
}

func (ch *channel) watchCommit(tx *transaction) {
	if len(tx.settlements) > 0 {
		return // Only a transaction can make a publish and an ack atomic, so this one is justified.
	}
	for _, p := range tx.publishes {
		if !p.ignored {
			ch.conn.proxy.checkup.Found(checkup.Transactions, ch.conn.use(p.exchange).To(p.key), p.id, tx.at)
		}
	}
}

func (ch *channel) watchReturn(id message.ID) {
	in := &ch.incoming
	if exchange, key := in.refusal.Exchange, in.refusal.RoutingKey; !checkup.Reply(exchange, key) && !returnMisleads(exchange, key, &in.content) {
		ch.conn.proxy.checkup.Found(checkup.Unroutable, ch.conn.use(exchange).To(key), id, ch.now())
	}
}

func (ch *channel) watchDelivery(d *delivery, at message.Instant) {
	c, seen := d.consumer, ch.conn.proxy.checkup
	ch.subscribed(c)
	d.duplicateKey = seen.DuplicateKey(d.id, ch.incoming.labels.MessageID, d.digest)
	prefetch := min(cmp.Or(c.prefetch, ch.usage.shared), cmp.Or(ch.usage.shared, c.prefetch))
	seen.Delivered(&checkup.Delivery{Use: ch.conn.use(c.queue), ID: d.id, At: at, AutoAck: c.autoAck, Polled: c.polls, Prefetch: prefetch})
}

func (ch *channel) watchSettlement(s settlement, at message.Instant) {
	d, seen := s.delivery, ch.conn.proxy.checkup
	switch {
	case d.consumer.stream: // Every reader of a stream gets every message.
	case s.kind == message.Consumed:
		seen.Consumed(ch.conn.use(d.consumer.queue), d.id, d.duplicateKey, at)
	case s.kind == message.Requeued:
		seen.Requeued(ch.conn.use(d.consumer.queue), d.id, at)
	}
}

// watchUnknownTag reports the queue of the channel's last settled delivery, since an unknown tag names no queue.
func (ch *channel) watchUnknownTag(tag uint64) {
	var queue string
	var id message.ID
	if d := ch.usage.lastSettled; d != nil {
		if d.ignored {
			return
		}
		if queue = d.consumer.queue; d.tag == tag {
			id = d.id
		}
	}
	ch.conn.proxy.checkup.AnsweredTwice(ch.conn.use(queue), id, ch.now())
}
