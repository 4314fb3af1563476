package wiretap

import (
	"errors"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

// After the tap has not read from the broker for stallLimit, what it reads within backlogTime may be old.
const (
	stallLimit  = 50 * time.Millisecond
	backlogTime = 5 * time.Second
)

// forwardReplies passes the broker's frames to the client until the broker's
// side ends. If the client goes first, the answers are still recorded.
func (c *connection) forwardReplies() {
	var caughtUp time.Time
	for {
		frames, err := c.fromBroker.next(anyFrameLimit)
		if errors.Is(err, errUnframed) {
			c.replying.Lock()
			_ = c.fromBroker.copyRest(c.toClient)
			c.replying.Unlock()
		}
		if err != nil {
			return
		}
		read := time.Now()
		c.behind = read.Before(caughtUp)
		c.replying.Lock()
		c.replies(frames)
		c.toClient.flush()
		c.replying.Unlock()
		if stall := time.Since(read); stall > stallLimit {
			caughtUp = read.Add(stall + backlogTime)
		}
	}
}

func (c *connection) replies(frames []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for f, raw := range eachFrame(frames) {
		switch ch := c.channels[f.Channel]; {
		case f.Type == wire.FrameHeartbeat:
			c.toClient.addHeartbeat()
		case ch != nil:
			ch.reply(f, raw)
		default:
			c.reply(f)
			c.toClient.add(f.Channel, raw)
		}
	}
	c.record()
}

func (c *connection) reply(f wire.Frame) {
	switch f.Method() {
	case wire.ConnectionOpenOk:
		c.opened()
	case wire.ConnectionBlocked:
		why, _ := wire.FirstText(f) // The connection is blocked even if the reason cannot be read.
		c.describe(func(v *Connection) { v.Blocked = printable(why) })
	case wire.ConnectionUnblocked:
		c.describe(func(v *Connection) { v.Blocked = "" })
	case wire.ConnectionClose:
		refusal := readRefusal(f, "connection")
		c.note(refusal.reason)
		c.end(refusal.reason)
	case wire.ConnectionCloseOk:
		c.end(closedReason)
	default:
	}
}

func (ch *channel) reply(f wire.Frame, raw []byte) {
	in, out := &ch.incoming, ch.conn.toClient
	switch {
	case f.Type == wire.FrameHeader && in.stage == awaitingHeader:
		if in.returned {
			ch.returnHeader(f, raw)
		} else {
			ch.deliveryHeader(f, raw)
		}
		if in.stage == awaitingBody && in.size == 0 && in.add(nil) {
			ch.received()
		}
		return
	case f.Type == wire.FrameBody && in.stage == awaitingBody:
		if in.hidden {
			ch.conn.heartbeatForHidden()
		} else {
			out.add(f.Channel, raw)
		}
		if in.add(f.Payload) {
			ch.received()
		}
		return
	}
	out.add(f.Channel, in.abandon(nil))
	ch.watchReply(f)

	switch f.Method() {
	case wire.BasicDeliver, wire.BasicGetOk:
		ch.beginDelivery(f)
	case wire.BasicReturn:
		if in.refusal.Decode(f) == nil {
			// Whether the client asked for it depends on the header frame.
			in.returned, in.hidden = true, false
			in.expect(raw)
			return
		}
	case wire.BasicAck, wire.BasicNack:
		if answer := (wire.Answer{}); answer.Decode(f) == nil {
			ch.confirmed(answer)
		}
	case wire.TxCommitOk:
		ch.committed()
	case wire.QueueDeclareOk, wire.BasicConsumeOk, wire.BasicGetEmpty:
		ch.queueReply(f)
	case wire.BasicCancel:
		ch.cancelledByBroker(f)
	case wire.BasicCancelOk:
		if ch.ownCancelOk(f) {
			return
		}
	case wire.BasicRecoverOk:
		// These were on their way when the client asked.
		ch.requeueAll(recoveredReason)
	case wire.ChannelClose:
		refusal := readRefusal(f, "channel")
		ch.conn.note(refusal.reason)
		ch.end(refusal.reason, &refusal)
	case wire.ChannelCloseOk:
		if ch.left != "" {
			ch.end(ch.left, nil)
			delete(ch.conn.channels, f.Channel)
		}
	default:
	}
	out.add(f.Channel, raw)
}

func (ch *channel) received() {
	if ch.incoming.returned {
		ch.returned()
	} else {
		ch.delivered()
	}
	ch.incoming.release()
}
