package wiretap

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

const (
	// switchLimit is more publishes than the buffers between a client and a broker can hold.
	switchLimit   = 1 << 19
	untaggedLimit = 256
	// A return is matched to a republish for at least republishAge, unless republishLimit more have followed it.
	republishLimit = 1 << 15
	republishAge   = time.Minute
)

// returns remembers, for one channel, which returns the client asked for.
type returns struct {
	// switches has the position of each publish at which the setter of the mandatory flag changed.
	// The tap set it from the first, the client from the second, and so on.
	switches []message.Seq
	// untagged has the latest mandatory publishes that carry no id.
	untagged []publish
	// republishes has the latest, in two generations. They keep an older id, so switches does not cover them.
	republishes [2]map[message.ID]expectedReturn
	renewedAt   message.Instant
	// awaitingAck has the returned publishes whose ack is still to come.
	awaitingAck map[message.ID]struct{}
	// copiedIDs is set once an ignored mandatory publish has carried an id, which is some other message's.
	copiedIDs bool
}

// expect notes a mandatory publish, and whether the tap made it so.
func (r *returns) expect(id message.ID, forced bool) {
	if forced == (len(r.switches)%2 == 1) {
		return
	}
	if len(r.switches) == switchLimit {
		r.switches = slices.Delete(r.switches, 0, switchLimit/2)
	}
	r.switches = append(r.switches, id.Seq())
}

type expectedReturn struct {
	delivery *delivery
	forced   bool
}

func (r *returns) expectRepublish(d *delivery, forced bool, at message.Instant) {
	if len(r.republishes[0]) >= republishLimit || at.Sub(r.renewedAt) > republishAge {
		r.republishes, r.renewedAt = [2]map[message.ID]expectedReturn{{}, r.republishes[0]}, at
	}
	r.republishes[0][d.id] = expectedReturn{d, forced}
}

func (r *returns) republish(id message.ID) expectedReturn {
	return cmp.Or(r.republishes[0][id], r.republishes[1][id])
}

func (r *returns) forced(id message.ID) bool {
	before, _ := slices.BinarySearch(r.switches, id.Seq()+1)
	return before%2 == 1
}

func (r *returns) expectUntagged(p publish) {
	if len(r.untagged) == untaggedLimit {
		r.untagged = slices.Delete(r.untagged, 0, 1)
	}
	r.untagged = append(r.untagged, p)
}

// findUntagged gives the id of the oldest such publish that a return could be.
func (r *returns) findUntagged(fingerprint uint64) (message.ID, bool) {
	i := slices.IndexFunc(r.untagged, func(p publish) bool { return p.fingerprint == fingerprint })
	if i < 0 {
		return message.ID{}, false
	}
	id := r.untagged[i].id
	r.untagged = slices.Delete(r.untagged, i, i+1)
	return id, true
}

// forget ends a publish, and reports whether it was returned.
func (r *returns) forget(id message.ID) bool {
	r.untagged = slices.DeleteFunc(r.untagged, func(p publish) bool { return p.id == id })
	_, returned := r.awaitingAck[id]
	delete(r.awaitingAck, id)
	return returned
}

// returnMisleads reports whether the broker may return such a message and deliver it too.
func returnMisleads(exchange, routingKey string, m *content) bool {
	return exchange == "" && strings.HasPrefix(routingKey, directReplyQueue+".") || m.hasHeader("x-delay")
}

// tagged reports whether a returned message's id is one that this channel could have given it.
func (ch *channel) tagged(id message.ID) bool {
	return !id.IsZero() && id.Origin() == ch.outgoing.issued.Origin()
}

// returnHeader decides whether the client sees a return.
func (ch *channel) returnHeader(f wire.Frame, raw []byte) {
	in := &ch.incoming
	in.ignored = ch.returns.copiedIDs && ch.conn.ignoresRoute(in.refusal.Exchange, in.refusal.RoutingKey)
	if in.begin(f) {
		in.kept = false
		if expected := ch.returns.republish(in.carried); expected.delivery != nil {
			in.hidden = !in.ignored && expected.forced
		} else {
			in.hidden = !in.ignored && ch.tagged(in.carried) && ch.returns.forced(in.carried)
		}
	} else {
		in.release()
	}
	if in.hidden {
		ch.conn.heartbeatForHidden()
		return
	}
	ch.conn.toClient.add(ch.number, in.method)
	ch.conn.toClient.add(ch.number, raw)
}

// heartbeatForHidden sends a heartbeat now and then in place of hidden frames. The
// broker sends none while it has other traffic, and the client would take it for dead.
func (c *connection) heartbeatForHidden() {
	if c.tune.Heartbeat > 0 && time.Since(c.lastBeat) > c.tune.Heartbeat/4 {
		c.lastBeat = time.Now()
		c.toClient.addHeartbeat()
	}
}

func (ch *channel) returned() {
	c, in := ch.conn, &ch.incoming
	if in.ignored {
		return
	}
	exchange, key := in.refusal.Exchange, in.refusal.RoutingKey
	reason := fmt.Sprintf("no queue is bound to take it (%d %s)", in.refusal.Code, printable(in.refusal.Text))
	if d := ch.returns.republish(in.carried).delivery; d != nil {
		if ch.watchReturn(d.id); !returnMisleads(exchange, key, &in.content) {
			ch.republishFailed(d, message.Returned, 0, reason)
		}
		return
	}
	fingerprint := c.proxy.fingerprints.publish(c.vhost, exchange, key, in.labels.MessageID, in.digest)
	id, known := in.carried, ch.tagged(in.carried)
	if !known {
		if id, known = ch.returns.findUntagged(fingerprint); !known {
			return
		}
	}
	ch.watchReturn(id)
	var flags message.Flags
	if in.hidden || returnMisleads(exchange, key, &in.content) {
		flags = message.Unrouted
	} else {
		c.proxy.failures.put(fingerprint, id)
	}
	ch.brokerAnswer(id, message.Returned, flags, reason)
	if (ch.confirming || ch.transacted) && len(ch.returns.awaitingAck) < openLimit {
		if ch.returns.awaitingAck == nil {
			ch.returns.awaitingAck = map[message.ID]struct{}{}
		}
		ch.returns.awaitingAck[id] = struct{}{}
	}
}
