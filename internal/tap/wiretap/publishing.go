package wiretap

import (
	"time"

	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// A channel without confirms remembers up to noConfirmLimit publishes, none more than noConfirmAge before its last.
const (
	noConfirmLimit = 2048
	noConfirmAge   = 5 * time.Second
)

// outgoing is the message that the client is publishing.
type outgoing struct {
	wire.Publish
	content
	// issued is the last new id that the channel gave a message.
	id, issued message.ID
	// waiting has the header frame, and any body frames after it, while the message's id depends on its body.
	waiting    []byte
	headerSize int
	republish  republish
	parent     message.ID
	continues  bool
	// untagged is set if the message could not be given its id.
	untagged bool
	spare    []byte
}

// publish is a message that the broker has been handed.
type publish struct {
	id message.ID
	// republished is the delivery that this publish repeats, if any. Its id then holds only its time.
	republished *delivery
	// fingerprint is equal for a publish and its republish.
	fingerprint uint64
	commit      *commit
	key         string
	// The rest tell whether the broker's reason for closing the channel fits this message.
	exchange      string
	size          uint32
	badProperties bool
	// named is set if the message has a message_id.
	named bool
	// ignored is set for a publish that is not recorded. Its id holds only its time.
	ignored bool
}

// publishHeader keeps the header frame back for the body, which tells whether the message is a new one.
func (ch *channel) publishHeader(out []byte, f wire.Frame, raw []byte) []byte {
	m := &ch.outgoing
	m.ignored = ch.conn.ignoresRoute(m.Exchange, m.RoutingKey)
	if !m.begin(f) {
		return append(m.abandon(out), raw...)
	}
	m.republish, m.parent, m.continues = republish{}, m.carried, false
	if m.ignored {
		ch.returns.copiedIDs = ch.returns.copiedIDs || m.Mandatory && !m.carried.IsZero()
		out = append(append(out, m.method...), raw...)
	} else {
		m.waiting, m.headerSize = append(m.waiting, raw...), len(raw)
	}
	if m.size == 0 {
		return ch.publishBody(out, wire.Frame{}, nil)
	} else if !m.kept {
		return ch.tag(out)
	}
	return out
}

func (ch *channel) publishBody(out []byte, f wire.Frame, raw []byte) []byte {
	m := &ch.outgoing
	whole := m.add(f.Payload)
	switch {
	case len(m.waiting) == 0:
	case whole:
		ch.relate()
	case m.kept && m.stage == awaitingBody && (!m.carried.IsZero() || ch.conn.delivered.Load() > 0):
		m.waiting = append(m.waiting, raw...)
		return out
	}
	if out = ch.tag(out); whole {
		ch.published()
	}
	return append(out, raw...)
}

// relate finds the delivered message that the outgoing one came from, or is.
func (ch *channel) relate() {
	m, from := &ch.outgoing, ch.findOrigin()
	if m.parent = from.parent; len(from.deliveries) == 0 {
		return
	}
	m.continues = from.carried && from.deliveries[0].digest == m.digest
	if r := ch.findRepublish(&from); r.delivery != nil {
		var claimed bool
		if claimed, r.answered = ch.conn.proxy.deliveries.claim(r.delivery); claimed {
			m.republish = r
		}
	}
}

// abandon gives up on a message that another frame has cut into, and appends what was kept back.
func (m *outgoing) abandon(out []byte) []byte {
	if len(m.waiting) > 0 {
		out, m.waiting = append(append(out, m.method...), m.waiting...), nil
	}
	return m.content.abandon(out)
}

// tag appends the frames that were kept back, with the id header and the mandatory flag if the message allows them.
func (ch *channel) tag(out []byte) []byte {
	m := &ch.outgoing
	if len(m.waiting) == 0 {
		return out
	}
	repeated := m.republish.delivery
	if repeated != nil {
		m.id = repeated.id
	} else {
		m.issued = ch.conn.proxy.ledger.NewID(ch.now())
		m.id = m.issued
	}
	tagged, err := wire.AppendWithHeader(m.spare[:0], m.properties, message.IDHeader, m.id.String())
	header := wire.ContentHeader{BodySize: m.size, Properties: tagged}
	// Brokers differ on whether they accept properties with no flag bytes, so the tap leaves those as they are.
	if m.untagged = err != nil || len(m.properties) == 0 || !header.Fits(ch.conn.tune.FrameMax); m.untagged {
		out = append(append(out, m.method...), m.waiting...)
	} else {
		forced := !m.Mandatory && !returnMisleads(m.Exchange, m.RoutingKey, &m.content)
		if forced {
			wire.SetMandatory(m.method)
		}
		if repeated != nil {
			ch.returns.expectRepublish(repeated, forced, ch.now())
		} else if forced || m.Mandatory {
			ch.returns.expect(m.id, forced)
		}
		out = append(header.Append(append(out, m.method...), ch.number), m.waiting[m.headerSize:]...)
		m.properties, m.spare = tagged, m.properties
	}
	if m.waiting = m.waiting[:0]; cap(m.waiting) > keptProperties {
		m.waiting = nil
	}
	if cap(m.spare) > keptProperties {
		m.spare = nil
	}
	return out
}

// published records a message whose last frame is about to be forwarded.
func (ch *channel) published() {
	c, m := ch.conn, &ch.outgoing
	defer m.release()
	p := publish{exchange: m.Exchange, key: m.RoutingKey, size: uint32(m.size), badProperties: hasBadProperties(m.labels, c.peer.user), ignored: m.ignored}
	if p.ignored {
		at := ch.now()
		p.id = message.NewID(at, message.Origin{}, 0)
		ch.follow(p, at)
		return
	}
	c.published.Add(1)
	at := ch.now()
	ch.watchPublish(at)
	if p.republished = m.republish.delivery; p.republished != nil {
		p.id = message.NewID(at, message.Origin{}, 0)
		ch.follow(p, at)
		ch.recordRepublish(m.republish, at)
		if why := ch.gone(); why != "" {
			ch.fail(p, message.Lost, message.Final, why)
		}
		return
	}
	c.proxy.options.Bodies.Published(m.id, m.sum())
	p.id, p.named = m.id, m.labels.MessageID != ""
	p.fingerprint = c.proxy.fingerprints.publish(c.vhost, m.Exchange, m.RoutingKey, m.labels.MessageID, m.digest)
	sent := message.Event{Kind: message.Sent, At: at, Attempt: 1, Actor: c.peer.actor}
	if m.untagged {
		sent.Reason = "forwarded without " + message.IDHeader + ", because its headers are full or unreadable"
		if m.Mandatory {
			ch.returns.expectUntagged(p)
		}
	}
	if !ch.follow(p, at) {
		sent.Flags = message.NoConfirm
	}
	route := message.Copy{Exchange: m.Exchange, RoutingKey: m.RoutingKey}
	c.currentBatch().messageEvent(m.id, message.Envelope{At: at, VHost: c.vhost, Copy: route, Parent: m.parent, Continues: m.continues}, &m.content, sent)
	if why := ch.gone(); why != "" {
		ch.fail(p, message.Lost, message.Final, why)
	}
}

// follow keeps a publish until its answer, and reports whether one is expected.
func (ch *channel) follow(p publish, at message.Instant) bool {
	b := ch.conn.currentBatch()
	switch {
	case ch.gone() != "":
		return ch.confirming || ch.transacted
	case !ch.confirming && !ch.transacted:
		// Slicing off the front lets append shrink the list again once the channel slows down.
		for len(ch.noConfirm) >= noConfirmLimit || len(ch.noConfirm) > 0 && at.Sub(ch.noConfirm[0].id.Issued()) > noConfirmAge {
			ch.noConfirm = ch.noConfirm[1:]
		}
		ch.noConfirm = append(ch.noConfirm, p)
		return false
	case !p.ignored:
		if b.commit == nil {
			b.commit = &commit{at: at}
		}
		p.commit, ch.lastCommit = b.commit, b.commit
	}
	ch.lastPublish++
	switch {
	case ch.unconfirmed.Len()+len(ch.open.publishes) >= openLimit:
		ch.overflow("over a million unconfirmed publishes")
		return false
	case ch.transacted:
		ch.open.publishes = append(ch.open.publishes, p)
	default:
		b.awaited = b.awaited || !p.ignored && ch.unconfirmed.Len() == 0
		ch.unconfirmed.Add(ch.lastPublish, p)
	}
	return true
}

// confirmed follows the broker's ack or nack, which then waits for its messages to be durable.
func (ch *channel) confirmed(answer wire.Answer) {
	if !ch.unconfirmed.Has(answer.Tag) {
		ch.conn.toClient.holdFor(ch.number, ch.lastCommit)
	}
	settled := ch.conn.proxy.pools.publishes.get()
	*settled = ch.unconfirmed.Settle(*settled, answer.Tag, answer.Multiple)
	var held *commit
	for _, p := range *settled {
		if p.commit != held {
			held = p.commit
			ch.conn.toClient.holdFor(ch.number, held)
		}
		if answer.Method == wire.BasicAck {
			ch.ack(p, "")
		} else {
			ch.fail(p, message.Nacked, 0, "the broker refused it: a queue is full or unavailable, though others may have taken a copy")
		}
	}
	*settled = emptied(*settled)
	ch.conn.proxy.pools.publishes.put(settled)
}

func (ch *channel) brokerAnswer(id message.ID, kind message.Kind, flags message.Flags, reason string) {
	ch.conn.event(id, message.Event{Kind: kind, Flags: flags, At: ch.now(), Attempt: 1, Actor: ch.conn.peer.actor, Reason: reason})
}

// ack records a success, and resolves the failed publishes that this one repeats.
func (ch *channel) ack(p publish, reason string) {
	if p.ignored || p.republished != nil {
		return
	}
	ch.brokerAnswer(p.id, message.Acked, 0, reason)
	if ch.returns.forget(p.id) {
		return
	}
	// Without a message_id, equal messages may each be meant, so one success stands for one failure.
	proxy := ch.conn.proxy
	failures := proxy.resolve(success{p.fingerprint, p.id, p.named})
	for _, failed := range failures {
		ch.markRepublished(failed, p.id)
	}
	if p.named || failures == nil {
		for _, earlier := range proxy.abandoned.take(p.fingerprint, p.id, p.named) {
			proxy.republishedAs.put(proxy.fingerprints.id(earlier), p.id)
		}
	}
}

func (ch *channel) markRepublished(failed, repeat message.ID) {
	ch.brokerAnswer(failed, message.Acked, message.Republished, republishedReason(repeat))
}

func (ch *channel) fail(p publish, kind message.Kind, flags message.Flags, reason string) {
	if p.ignored {
		return
	}
	if p.republished != nil {
		ch.republishFailed(p.republished, kind, flags, reason)
		return
	}
	ch.brokerAnswer(p.id, kind, flags, reason)
	if ch.returns.forget(p.id) || flags.Has(message.RolledBack) {
		return
	}
	proxy := ch.conn.proxy
	proxy.checkup.Found(checkup.FailedPublishes, ch.conn.use(p.exchange).To(p.key), p.id, ch.now())
	if repeat := proxy.republishedAs.take(proxy.fingerprints.id(p.id), message.ID{}, false); repeat != nil {
		ch.markRepublished(p.id, repeat[0])
	} else {
		proxy.failures.put(p.fingerprint, p.id)
	}
}
