package wiretap

import (
	"errors"

	"github.com/tracker/tracker/internal/wire"
)

const (
	// loginFrameLimit is far above what a broker takes before tuning, and leaves room for any token.
	loginFrameLimit = 1 << 20
	// anyFrameLimit is above the largest message that RabbitMQ can be set to take.
	anyFrameLimit = 1 << 30

	accessRefused = 403
)

// forwardRequests passes the client's frames to the broker. It reports whether it was the client's side that ended.
func (c *connection) forwardRequests() (clientLeft bool) {
	in, limit := newFrameReader(c.client.Conn, &c.proxy.pools), loginFrameLimit
	defer c.abandonPublishes()
	for {
		frames, err := in.next(limit)
		if errors.Is(err, errUnframed) && (c.admitted || !c.guard.active()) {
			// Forward it untouched, so that the client gets the broker's own error.
			c.untrack()
			_ = in.copyRest(c.broker.Conn)
		}
		if err != nil {
			return true
		}
		out := c.proxy.pools.outputs.get()
		c.sending.Lock()
		var refused error
		if out.free, limit, refused = c.requests(out.free, frames); refused == nil {
			_, err = c.broker.Conn.Write(out.free)
		}
		c.sending.Unlock()
		if refused != nil {
			c.refused(refused)
			c.toClient.write(wire.Close{Code: accessRefused, Text: "ACCESS_REFUSED - " + refused.Error()}.Append(nil))
			return true
		}
		if err != nil {
			return false
		}
		c.proxy.pools.putOutput(out)
	}
}

// requests records what the frames mean and appends what the broker should get. It also returns the limit on the next frame.
func (c *connection) requests(out, frames []byte) (_ []byte, limit int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for f, raw := range eachFrame(frames) {
		if !c.admitted {
			if err := c.admit(f); err != nil {
				return nil, 0, err
			}
		}
		switch ch := c.channels[f.Channel]; {
		case ch == nil || f.Method() == wire.ChannelOpen:
			out = c.request(out, f, raw)
		case c.phase == running:
			out = ch.request(out, f, raw)
		default:
			out = ch.stopRequest(out, f, raw)
		}
	}
	if c.phase != running {
		for _, ch := range c.channels {
			out = ch.cancelConsumers(out)
		}
	}
	c.record()
	switch {
	case c.peer == nil:
		return out, loginFrameLimit, nil
	case c.tune.FrameMax == 0:
		return out, anyFrameLimit, nil
	}
	return out, min(c.tune.FrameMax+loginFrameLimit, anyFrameLimit), nil
}

// request follows a frame that belongs to no open channel. One that cannot be decoded is left to the broker.
func (c *connection) request(out []byte, f wire.Frame, raw []byte) []byte {
	switch method := f.Method(); {
	case c.peer == nil && method == wire.ConnectionTuneOk:
		_ = c.tune.Decode(f)
	case c.peer == nil && method == wire.ConnectionOpen:
		c.vhost, _ = wire.FirstText(f)
	case c.peer != nil && method == wire.ChannelOpen && f.Channel != 0:
		c.openChannel(f.Channel)
	case method == wire.ConnectionClose:
		c.clientClosing = true
		for _, ch := range c.channels {
			out = ch.undefer(out)
			ch.leave(closedReason)
		}
	case method == wire.ConnectionCloseOk && c.phase == dismissed && c.ended == "":
		// It answers the tap's close. Another of the client's threads may still publish before it hangs up.
		c.closeAnswered = true
		return out
	}
	return append(out, raw...)
}

func (ch *channel) request(out []byte, f wire.Frame, raw []byte) []byte {
	switch {
	case f.Type == wire.FrameHeader && ch.outgoing.stage == awaitingHeader:
		return ch.publishHeader(out, f, raw)
	case f.Type == wire.FrameBody && ch.outgoing.stage == awaitingBody:
		return ch.publishBody(out, f, raw)
	}
	out = ch.outgoing.abandon(out)
	ch.watchRequest(f)

	switch f.Method() {
	case wire.BasicPublish:
		if ch.outgoing.Decode(f) == nil {
			// Whether it can be made mandatory depends on the header frame.
			ch.outgoing.expect(raw)
			return out
		}
	case wire.BasicAck, wire.BasicNack, wire.BasicReject:
		if answer := (wire.Answer{}); answer.Decode(f) == nil {
			ch.answer(answer)
		}
	case wire.QueueDeclare, wire.BasicConsume, wire.BasicGet:
		ch.queueRequest(f)
	case wire.BasicCancel:
		ch.cancelled(f)
	case wire.BasicRecover, wire.BasicRecoverAsync:
		if wire.FirstBit(f) {
			ch.requeueAll(recoveredReason)
		}
	case wire.ConfirmSelect:
		ch.confirming = true
	case wire.TxSelect:
		ch.transacted = true
	case wire.TxCommit:
		ch.commit()
	case wire.TxRollback:
		ch.rollBack("its publisher rolled the transaction back")
	case wire.ChannelClose:
		ch.leave("the client closed its channel")
	case wire.ChannelCloseOk:
		if ch.ended != "" {
			delete(ch.conn.channels, f.Channel)
		}
	default:
	}
	return append(out, raw...)
}

// abandonPublishes forgets the messages that were cut short, which the broker will never have.
func (c *connection) abandonPublishes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.channels {
		ch.stop.cutShort = ch.outgoing.stage == awaitingBody && len(ch.outgoing.waiting) == 0
		ch.outgoing.release()
	}
}

func (c *connection) untrack() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.describe(func(v *Connection) { v.Untracked = "a malformed frame" })
}
