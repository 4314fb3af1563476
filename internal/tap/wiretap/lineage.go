package wiretap

import (
	"strings"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// trace finds the message that the outgoing one follows from, and whether it has that
// one's body. If a framework is moving it to an error queue, the parent's leg is dead.
func (ch *channel) trace() (parent message.ID, continues bool) {
	c, m := ch.conn, &ch.outgoing
	parent = m.carried
	holders := c.holders(parent, m.labels.MessageID, m.digest)
	// EasyNetQ puts the failed message, id and all, inside another.
	if len(holders) == 0 && !strings.HasPrefix(m.labels.Type, "EasyNetQ.") {
		return parent, false
	}
	properties, _ := wire.ParseProperties(m.properties) // The format makes what it can of unreadable ones.
	death := format.Read(format.Letter{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: properties, Body: m.body})
	if death.Wrapped {
		parent = death.TrackerID
		holders = c.holders(parent, death.MessageID, c.proxy.prints.body(death.Body))
	}
	if failed := ch.culprit(holders, &death); failed != nil {
		parent = failed.id
		c.event(parent, message.Event{
			Kind: message.DeadLettered, At: ch.now(), Queue: failed.consumer.queue, Actor: failed.consumer.actor, Reason: death.Reason,
		})
	}
	return parent, !parent.IsZero() && len(holders) > 0 && holders[0].digest == m.digest
}

// holders finds the recent deliveries of a message by its id or, if it has none, by its content.
func (c *connection) holders(id message.ID, messageID string, digest uint64) []delivery {
	if id.IsZero() {
		return c.proxy.holdings.find(c.vhost, c.proxy.prints.content(messageID, digest))
	}
	return c.proxy.holdings.find(c.vhost, c.proxy.prints.id(id))
}

// culprit picks the delivery that a framework has given up on: of those that fit
// its headers, the one nearest to the publisher. It does not guess between queues.
func (ch *channel) culprit(holders []delivery, death *format.Death) *delivery {
	if !death.GaveUp {
		return nil
	}
	route := ch.conn.proxy.prints.route(death.Exchange, death.RoutingKey)
	var best *delivery
	nearest, tied := -1, false
	for i := range holders {
		d := &holders[i]
		// Headers that fit no delivery are left over from an earlier failure.
		named := d.consumer.queue == death.Queue
		inHand := !d.settled || d.consumer.autoAck
		if !named && (death.Queue != "" || d.route != route || !inHand) {
			continue
		}
		switch nearness := ch.nearness(d.consumer); {
		case nearness > nearest, nearness == nearest && best.settled && !d.settled && d.consumer.queue == best.consumer.queue:
			best, nearest, tied = d, nearness, tied && nearness == nearest
		case nearness == nearest && d.consumer.queue != best.consumer.queue:
			tied = true
		}
	}
	if tied {
		return nil
	}
	return best
}

func (ch *channel) nearness(c *consumer) int {
	switch own := ch.conn.peer; {
	case c.peer == own && c.channel == ch.number:
		return 3
	case c.peer == own:
		return 2
	case c.peer.host == own.host && c.peer.user == own.user:
		return 1
	}
	return 0
}
