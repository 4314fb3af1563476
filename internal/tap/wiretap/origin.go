package wiretap

import (
	"cmp"
	"slices"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// origin is the deliveries that a publish may have come from.
type origin struct {
	// parent is the id that it carries, if carried is set.
	parent  message.ID
	carried bool
	// deliveries are newest first. The rest is set only if there are any.
	deliveries []sighting
	letter     format.Letter
	death      format.Death
	digest     message.BodySum
}

// findOrigin looks by the id that the outgoing message carries or, if it has none, by its content.
func (ch *channel) findOrigin() (from origin) {
	c, m := ch.conn, &ch.outgoing
	from.parent, from.digest = m.carried, m.digest
	from.deliveries = ch.recentDeliveries(m.carried, m.labels.MessageID, m.digest)
	if len(from.deliveries) == 0 && !m.mayWrap() {
		return from
	}
	properties, _ := wire.ParseProperties(m.properties) // The format makes what it can of unreadable ones.
	from.letter = format.Letter{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: properties, Body: m.body, VHost: c.vhost}
	if formats := c.proxy.options.Formats; formats != nil {
		from.letter.Custom = formats()
	}
	if from.death = format.Read(from.letter); from.death.Wrapped {
		from.parent, from.digest = from.death.TrackerID, message.SumOf(from.death.Body)
		from.deliveries = ch.recentDeliveries(from.parent, from.death.MessageID, from.digest)
	}
	if from.carried = !from.parent.IsZero(); from.carried && len(from.deliveries) > 0 && from.deliveries[0].digest == from.digest {
		from.parent = from.deliveries[0].id // That may have come with a copied id.
	}
	return from
}

func (ch *channel) recentDeliveries(id message.ID, messageID string, digest message.BodySum) []sighting {
	c, m := ch.conn, &ch.outgoing
	index := &c.proxy.deliveries
	switch {
	case !id.IsZero():
		return ofOneMessage(index.find(c.vhost, c.proxy.fingerprints.id(id)), digest)
	case format.MayRepeat(m.Exchange, m.RoutingKey, m.properties, m.body) || m.mayWrap() || ch.entersDelayQueue():
		// Its consumer may have left off the headers that it was given, or have been given none.
		if found := index.findAlike(c.vhost, digest, cmp.Or(format.TaskID(&m.labels, m.body, true), messageID)); found != nil {
			return found
		}
		if d := ch.onlyUntagged(); d != nil {
			return index.find(c.vhost, d.key)
		}
		return nil
	}
	// With no id and no sign of a retry, only a consumer's own publish is taken for one.
	return slices.DeleteFunc(index.find(c.vhost, c.proxy.fingerprints.content(messageID, digest)), func(d sighting) bool {
		return d.consumer.peer != c.peer || d.answeredAt != 0
	})
}

// onlyUntagged is the channel's one unanswered delivery, if that came without an id.
func (ch *channel) onlyUntagged() *delivery {
	if ch.unacked.Len() == 1 {
		for _, d := range ch.unacked.All {
			if d.anonymous {
				return d
			}
		}
	}
	return nil
}

// entersDelayQueue is asked only where nothing else could link a retry to its delivery.
func (ch *channel) entersDelayQueue() bool {
	if ch.outgoing.Exchange != "" || ch.onlyUntagged() == nil {
		return false
	}
	queue, _ := ch.conn.proxy.checkup.Topology.Queue(topology.Place{VHost: ch.conn.vhost, Name: ch.outgoing.RoutingKey})
	return queue.DeadLetters && queue.HasTTL
}

func (m *outgoing) mayWrap() bool {
	return m.hasHeader("retry_info") || format.MayWrap(&wire.Properties{Type: m.labels.Type}, m.body)
}
