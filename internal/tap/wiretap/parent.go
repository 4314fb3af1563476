package wiretap

import (
	"strings"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// findParent finds the delivered message that the outgoing one came from, and whether the two have the same body. If
// a framework is moving that message to an error queue, it is recorded as dead-lettered.
func (ch *channel) findParent() (parent message.ID, continues bool) {
	c, m := ch.conn, &ch.outgoing
	parent = m.carried
	deliveries := c.recentDeliveries(parent, m.labels.MessageID, m.digest)
	// EasyNetQ puts the failed message, id and all, inside another.
	if len(deliveries) == 0 && !strings.HasPrefix(m.labels.Type, "EasyNetQ.") {
		return parent, false
	}
	properties, _ := wire.ParseProperties(m.properties) // The format makes what it can of unreadable ones.
	death := format.Read(format.Letter{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: properties, Body: m.body})
	if death.Wrapped {
		parent = death.TrackerID
		deliveries = c.recentDeliveries(parent, death.MessageID, c.proxy.fingerprints.body(death.Body))
	}
	if failed := ch.failedDelivery(deliveries, &death); failed != nil {
		parent = failed.id
		c.event(parent, message.Event{
			Kind: message.DeadLettered, At: ch.now(), Queue: failed.consumer.queue, Actor: failed.consumer.actor, Reason: death.Reason,
		})
	}
	return parent, !parent.IsZero() && len(deliveries) > 0 && deliveries[0].digest == m.digest
}

// recentDeliveries finds the deliveries of a message by its id or, if it has none, by its content.
func (c *connection) recentDeliveries(id message.ID, messageID string, digest uint64) []delivery {
	if id.IsZero() {
		return c.proxy.deliveries.find(c.vhost, c.proxy.fingerprints.content(messageID, digest))
	}
	return c.proxy.deliveries.find(c.vhost, c.proxy.fingerprints.id(id))
}

// failedDelivery picks the delivery that a framework has given up on: of those that fit
// its headers, the one nearest to the publisher. It does not guess between queues.
func (ch *channel) failedDelivery(deliveries []delivery, death *format.Death) *delivery {
	if !death.GaveUp {
		return nil
	}
	route := ch.conn.proxy.fingerprints.route(death.Exchange, death.RoutingKey)
	var best *delivery
	nearest, tied := -1, false
	for i := range deliveries {
		d := &deliveries[i]
		// Headers that fit no delivery are left over from an earlier failure.
		named := d.consumer.queue == death.Queue
		unacked := !d.settled || d.consumer.autoAck
		if !named && (death.Queue != "" || d.route != route || !unacked) {
			continue
		}
		switch proximity := ch.proximity(d.consumer); {
		case proximity > nearest, proximity == nearest && best.settled && !d.settled && d.consumer.queue == best.consumer.queue:
			best, nearest, tied = d, proximity, tied && proximity == nearest
		case proximity == nearest && d.consumer.queue != best.consumer.queue:
			tied = true
		}
	}
	if tied {
		return nil
	}
	return best
}

func (ch *channel) proximity(c *consumer) int {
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
