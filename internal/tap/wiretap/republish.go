package wiretap

import (
	"cmp"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
)

// This file tells when a publish is a delivered message that its consumer retries or gives up on. Such a publish keeps
// the message's id, so the next attempt is recognised by any Tracker, at any time, with nothing remembered.

// answeredLately is how long after its answer a delivery may be matched to a publish that does not carry its id.
const answeredLately = 2 * time.Second

// republish is a delivery that its consumer has published again.
type republish struct {
	delivery *delivery
	// kind is Retried or DeadLettered.
	kind           message.Kind
	reason, target string
	// answered is set if the consumer had acked or rejected the delivery first.
	answered bool
}

// evidence is what is known of a publish that may be a republish.
type evidence struct {
	death   format.Death
	signs   format.Signs
	tries   int
	purpose format.Purpose
	course  topology.Course
	// digest is that of the body or, for a wrapper, of the body inside.
	digest message.BodySum
}

// findRepublish picks the delivery that the outgoing message repeats: of those that fit, the one that it names, or
// else the nearest to its publisher. It does not guess between queues.
func (ch *channel) findRepublish(from *origin) (found republish) {
	c, m := ch.conn, &ch.outgoing
	e := evidence{death: from.death, digest: from.digest, tries: format.Tries(m.properties), purpose: format.PurposeOf(m.Exchange, m.RoutingKey)}
	e.signs = format.ReadSigns(&from.letter, &e.death)
	e.course = c.proxy.checkup.Topology.Course(c.vhost, topology.Route{Exchange: m.Exchange, Key: m.RoutingKey}, m.labels.Expiration != "")

	nearest := 0
	for _, d := range from.deliveries {
		nearest = max(nearest, ch.proximity(d.consumer))
	}
	best, tied := -1, false
	for i, d := range from.deliveries {
		named := d.consumer.queue == e.death.Queue && e.death.GaveUp || slices.Contains(e.signs.Queues, d.consumer.queue)
		proximity := ch.proximity(d.consumer)
		if !named && proximity < nearest || !ch.mayRepublish(from, i) {
			continue
		}
		kind := ch.judge(&e, d.delivery)
		if kind == 0 {
			continue
		}
		rank := 2 * proximity
		if named {
			rank += 8
		}
		if d.answeredAt == 0 {
			rank++
		}
		if rank > best {
			found, best, tied = republish{delivery: d.delivery, kind: kind}, rank, false
		} else if rank == best && d.consumer.queue != found.delivery.consumer.queue {
			tied = true
		}
	}
	if tied || found.delivery == nil {
		return republish{}
	}
	found.reason, found.target = e.signs.Error, cmp.Or(m.RoutingKey, m.Exchange)
	if len(e.course.First) == 1 {
		found.target = e.course.First[0]
	}
	if found.kind == message.DeadLettered && e.death.GaveUp {
		found.reason = cmp.Or(found.reason, e.death.Reason)
	} else if found.kind == message.DeadLettered {
		found.reason = cmp.Or(found.reason, format.ReasonUnknown)
	}
	return found
}

// mayRepublish reports whether a delivery is still its consumer's to publish again.
func (ch *channel) mayRepublish(from *origin, i int) bool {
	d := from.deliveries[i]
	switch {
	case d.republished || d.consumer.stream:
		return false
	case d.answeredAt == 0:
		return from.carried || ch.proximity(d.consumer) > 0
	case d.requeued || slices.ContainsFunc(from.deliveries[:i], func(newer sighting) bool { return newer.id == d.id && newer.consumer.queue == d.consumer.queue }):
		return false
	}
	return from.carried || ch.proximity(d.consumer) > 0 && ch.now().Sub(d.answeredAt) < answeredLately
}

// judge says what the outgoing message is to a delivery: Retried, DeadLettered, or zero for a message of its own.
func (ch *channel) judge(e *evidence, d *delivery) message.Kind {
	c, m, queue := ch.conn, &ch.outgoing, d.consumer.queue
	own := format.PurposeOf(queue)
	if (own == format.ForErrors || own == format.ForDeadLetters) && e.death.Queue != queue {
		return 0 // It failed before it came here, and whoever moves it on has not tried it.
	}
	counted := e.tries > d.tries
	renamed := d.messageID != "" && e.death.MessageID != "" && d.messageID != e.death.MessageID
	sameBody := d.digest == e.digest && (counted || !renamed)
	sameRoute := m.Exchange == d.route.Exchange && m.RoutingKey == d.route.Key
	back := slices.Contains(e.course.Last, queue) || sameRoute
	// A name is believed only where the bindings do not say otherwise.
	unknown := !e.course.Known || !e.course.Delayed && format.PurposeOf(e.course.Last...) == format.ForRetries
	delayed := back && e.course.Delayed || unknown && (e.purpose == format.ForRetries || m.hasHeader("x-delay"))
	toErrors := max(e.purpose, format.PurposeOf(e.course.First...))
	captured := slices.ContainsFunc(e.course.First, func(name string) bool { return c.captures(name) })
	failing := captured || toErrors == format.ForDeadLetters ||
		toErrors == format.ForErrors && (e.signs.Error != "" || e.tries > 0 || d.tries > 0 || d.deadLettered || e.death.GaveUp) ||
		e.death.Format == format.Custom && e.death.Queue == queue && !e.course.Delayed && !c.proxy.observes(c.vhost, e.course.Last)

	switch {
	case e.signs.Retry && !renamed:
		return message.Retried
	// A body that has changed is the same message only if a count of tries says so.
	case (back || delayed) && (sameBody || counted && !renamed), delayed && !renamed && format.CountsInBody(m.body):
		return message.Retried
	case e.death.GaveUp && e.death.Queue != "" && e.death.Queue != queue:
		return 0 // Its headers are left over from an earlier failure.
	case e.death.GaveUp && (e.death.Queue == queue || d.route == topology.Route{Exchange: e.death.Exchange, Key: e.death.RoutingKey}):
		return message.DeadLettered
	case failing && (sameBody || e.death.GaveUp || d.deadLettered && format.CountsInBody(m.body)):
		return message.DeadLettered
	case sameBody && counted && unknown && toErrors == format.ForWork:
		return message.Retried
	case own == format.ForRetries && (sameBody || d.taskID != "" && d.taskID == format.TaskID(&m.labels, m.body, d.anonymous)) && c.proxy.observes(c.vhost, e.course.Last):
		return message.Retried // The consumer of a delay queue has held it, and passes it on.
	}
	return 0
}

func (p *Proxy) observes(vhost string, queues []string) bool {
	return len(queues) == 1 && p.checkup.Topology.IsObserved(topology.Place{VHost: vhost, Name: queues[0]})
}

func (c *connection) captures(queue string) bool {
	return c.proxy.options.Captures != nil && c.proxy.options.Captures(c.vhost, queue)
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

// recordRepublish records it on the delivery's leg, where it stands for the consumer's answer too.
func (ch *channel) recordRepublish(r republish, at message.Instant) {
	d := r.delivery
	event := message.Event{Kind: r.kind, At: at, Queue: d.consumer.queue, Actor: d.consumer.actor, Reason: r.reason, Target: r.target, Body: d.unverified}
	if r.answered && r.kind == message.Retried {
		event.Flags = message.AfterAnswer
	}
	if ch.outgoing.digest != d.digest {
		event.Flags |= message.Rewritten
		ch.conn.proxy.options.Bodies.Rewritten(d.id)
	}
	ch.conn.event(d.id, event)
}

// republishFailed leaves the consumer free to publish the delivery again.
func (ch *channel) republishFailed(d *delivery, kind message.Kind, flags message.Flags, reason string) {
	c := ch.conn
	c.proxy.deliveries.release(d, flags.Has(message.RolledBack))
	c.event(d.id, message.Event{
		Kind: kind, Flags: flags | message.OfRetry, At: ch.now(), Queue: d.consumer.queue, Actor: c.peer.actor, Body: d.unverified,
		Reason: "its consumer published it again, but " + reason,
	})
}
