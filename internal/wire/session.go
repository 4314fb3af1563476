package wire

import (
	"encoding/binary"
	"fmt"
)

// The further methods that an observer of someone else's connection must follow.
const (
	ConnectionOpen    Method = 10<<16 | 40
	ConnectionOpenOk  Method = 10<<16 | 41
	ConnectionCloseOk Method = 10<<16 | 51
	QueueDeclare      Method = 50<<16 | 10
	QueueDeclareOk    Method = 50<<16 | 11
	BasicConsume      Method = classBasic<<16 | 20
	BasicConsumeOk    Method = classBasic<<16 | 21
	BasicCancelOk     Method = classBasic<<16 | 31
	BasicGet          Method = classBasic<<16 | 70
	BasicGetOk        Method = classBasic<<16 | 71
	BasicGetEmpty     Method = classBasic<<16 | 72
	BasicRecoverAsync Method = classBasic<<16 | 100
	BasicRecover      Method = classBasic<<16 | 110
	BasicRecoverOk    Method = classBasic<<16 | 111
	ConfirmSelect     Method = 85<<16 | 10
	TxSelect          Method = 90<<16 | 10
	TxCommit          Method = 90<<16 | 20
	TxCommitOk        Method = 90<<16 | 21
	TxRollback        Method = 90<<16 | 30
)

// FrameSize returns the size that the frame at the start of b claims, or 0 if b is too short to say.
func FrameSize(b []byte) int64 {
	if len(b) < frameStart {
		return 0
	}
	return int64(binary.BigEndian.Uint32(b[3:])) + FrameOverhead
}

// Decode fills m from a BasicPublish frame. Reusing m saves allocations.
func (m *Publish) Decode(f Frame) error {
	c := f.arguments()
	c.take(2)
	assign(&m.Exchange, c.short())
	assign(&m.RoutingKey, c.short())
	m.Mandatory = c.uint(1)&1 != 0
	if len(c.rest) > 0 {
		return fmt.Errorf("%w basic.publish: it has bytes after its last field", ErrMalformed)
	}
	return c.err("basic.publish")
}

// SetMandatory sets the flag in the wire bytes of a whole frame that Publish.Decode accepts.
func SetMandatory(frame []byte) { frame[len(frame)-2] |= 1 }

// DecodeGetOk fills m from a BasicGetOk frame, which has no consumer tag.
func (m *Deliver) DecodeGetOk(f Frame) error {
	c := f.arguments()
	m.ConsumerTag, m.Tag, m.Redelivered = "", c.uint(8), c.uint(1)&1 != 0
	assign(&m.Exchange, c.short())
	assign(&m.RoutingKey, c.short())
	return c.err("basic.get-ok")
}

// QueueRequest is what queue.declare, basic.consume and basic.get have in common.
type QueueRequest struct {
	// Queue is empty for a new server-named queue, or for the channel's last declared one.
	Queue       string
	ConsumerTag string
	AutoAck     bool
	Exclusive   bool // only for basic.consume
	NoWait      bool
	// Arguments are left out if they cannot be read.
	Arguments Table
}

// Decode fills m from a QueueDeclare, BasicConsume or BasicGet frame.
func (m *QueueRequest) Decode(f Frame) error {
	c := f.arguments()
	c.take(2)
	*m = QueueRequest{Queue: string(c.short())}
	switch f.Method() {
	case BasicGet:
		m.AutoAck = c.uint(1)&1 != 0
		return c.err("basic.get")
	case BasicConsume:
		m.ConsumerTag = string(c.short())
		bits := c.uint(1)
		m.AutoAck, m.Exclusive, m.NoWait = bits&2 != 0, bits&4 != 0, bits&8 != 0
	default:
		m.NoWait = c.uint(1)&16 != 0
	}
	m.Arguments, _ = ParseTable(c.long())
	return c.err("queue.declare or basic.consume")
}

// FirstBit returns the flag of a method that has nothing before it, such as requeue in basic.recover.
func FirstBit(f Frame) bool {
	c := f.arguments()
	return c.uint(1)&1 != 0
}

// Append appends a ConnectionClose frame to dst. It cuts a text that is too long.
func (m Close) Append(dst []byte) []byte { return m.append(dst, 0, ConnectionClose) }

// AppendForChannel is Append for a ChannelClose frame.
func (m Close) AppendForChannel(dst []byte, channel uint16) []byte {
	return m.append(dst, channel, ChannelClose)
}

func (m Close) append(dst []byte, channel uint16, method Method) []byte {
	out := binary.BigEndian.AppendUint16(beginMethod(dst, channel, method), m.Code)
	out = appendShort(out, m.Text[:min(len(m.Text), MaxName)])
	return endFrame(binary.BigEndian.AppendUint32(out, uint32(m.Cause)), len(dst))
}

// AppendCancel appends a BasicCancel frame that asks for an answer. The tag must be at most MaxName bytes long.
func AppendCancel(dst []byte, channel uint16, consumerTag string) []byte {
	return endFrame(append(appendShort(beginMethod(dst, channel, BasicCancel), consumerTag), 0), len(dst))
}

// AppendGetEmpty appends a BasicGetEmpty frame.
func AppendGetEmpty(dst []byte, channel uint16) []byte {
	return endFrame(appendShort(beginMethod(dst, channel, BasicGetEmpty), ""), len(dst))
}

// Append appends the header's frame to dst.
func (h ContentHeader) Append(dst []byte, channel uint16) []byte {
	out := append(beginFrame(dst, FrameHeader, channel), 0, classBasic, 0, 0)
	out = binary.BigEndian.AppendUint64(out, h.BodySize)
	return endFrame(append(out, h.Properties...), len(dst))
}

// Fits reports whether the header's frame is within frameMax, where 0 means no limit.
func (h ContentHeader) Fits(frameMax int) bool {
	return frameMax == 0 || len(h.Properties)+contentHeaderStart+FrameOverhead <= frameMax
}

// Labels are the properties that people find a message by, and those that can make a broker refuse it.
type Labels struct {
	MessageID, CorrelationID, Type, UserID, Expiration string
	// Persistent is set by delivery mode 2.
	Persistent bool
}

// Decode fills l from raw properties, without decoding their headers. Reusing l saves allocations.
func (l *Labels) Decode(raw []byte) error {
	list, err := splitProperties(raw)
	for i := range list.values {
		switch flagAt(i) {
		case FlagMessageID:
			assign(&l.MessageID, list.values[i])
		case FlagCorrelationID:
			assign(&l.CorrelationID, list.values[i])
		case FlagType:
			assign(&l.Type, list.values[i])
		case FlagDeliveryMode:
			l.Persistent = bigEndian(list.values[i]) == 2
		case FlagUserID:
			assign(&l.UserID, list.values[i])
		case FlagExpiration:
			assign(&l.Expiration, list.values[i])
		default:
		}
	}
	return err
}
