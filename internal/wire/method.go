package wire

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"time"
)

// Method is a class id and a method id, as they follow each other on the wire.
type Method uint32

const classBasic = 60

// The methods that Tracker looks at.
const (
	ConnectionStartOk   Method = 10<<16 | 11
	ConnectionTuneOk    Method = 10<<16 | 31
	ConnectionClose     Method = 10<<16 | 50
	ConnectionBlocked   Method = 10<<16 | 60
	ConnectionUnblocked Method = 10<<16 | 61
	ChannelOpen         Method = 20<<16 | 10
	ChannelClose        Method = 20<<16 | 40
	ChannelCloseOk      Method = 20<<16 | 41
	BasicCancel         Method = classBasic<<16 | 30
	BasicPublish        Method = classBasic<<16 | 40
	BasicReturn         Method = classBasic<<16 | 50
	BasicDeliver        Method = classBasic<<16 | 60
	BasicAck            Method = classBasic<<16 | 80
	BasicReject         Method = classBasic<<16 | 90
	BasicNack           Method = classBasic<<16 | 120
)

// Method returns the method that the frame carries, or 0 if it carries none.
func (f Frame) Method() Method {
	if f.Type != FrameMethod || len(f.Payload) < 4 {
		return 0
	}
	return Method(binary.BigEndian.Uint32(f.Payload))
}

func (f Frame) arguments() cursor[[]byte] {
	c := cursor[[]byte]{rest: f.Payload}
	c.take(4)
	return c
}

func beginMethod(dst []byte, channel uint16, method Method) []byte {
	return binary.BigEndian.AppendUint32(beginFrame(dst, FrameMethod, channel), uint32(method))
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// assign spares an allocation when a name repeats from one message to the next.
func assign(name *string, b []byte) {
	if *name != string(b) {
		*name = string(b)
	}
}

// Publish is basic.publish.
type Publish struct {
	Exchange, RoutingKey string
	Mandatory            bool
}

// Append appends the method's frame to dst, or returns dst and a *TooLongError.
func (m Publish) Append(dst []byte, channel uint16) ([]byte, error) {
	if err := cmp.Or(CheckName("the exchange name", m.Exchange), CheckName("the routing key", m.RoutingKey)); err != nil {
		return dst, err
	}
	out := append(beginMethod(dst, channel, BasicPublish), 0, 0)
	out = appendShort(appendShort(out, m.Exchange), m.RoutingKey)
	return endFrame(append(out, bit(m.Mandatory)), len(dst)), nil
}

// Deliver is basic.deliver.
type Deliver struct {
	ConsumerTag          string
	Tag                  uint64
	Redelivered          bool
	Exchange, RoutingKey string
}

// Decode fills m from a BasicDeliver frame. Reusing m saves allocations.
func (m *Deliver) Decode(f Frame) error {
	c := f.arguments()
	assign(&m.ConsumerTag, c.short())
	m.Tag, m.Redelivered = c.uint(8), c.uint(1)&1 != 0
	assign(&m.Exchange, c.short())
	assign(&m.RoutingKey, c.short())
	return c.err("basic.deliver")
}

// Return is basic.return.
type Return struct {
	Code                 uint16
	Text                 string
	Exchange, RoutingKey string
}

// Decode fills m from a BasicReturn frame.
func (m *Return) Decode(f Frame) error {
	c := f.arguments()
	*m = Return{Code: uint16(c.uint(2)), Text: string(c.short()), Exchange: string(c.short()), RoutingKey: string(c.short())}
	return c.err("basic.return")
}

// Answer is basic.ack, basic.nack or basic.reject, from a broker or a consumer.
type Answer struct {
	Method   Method
	Tag      uint64
	Multiple bool // not for BasicReject
	Requeue  bool // not for BasicAck
}

// Decode fills m from a BasicAck, BasicNack or BasicReject frame.
func (m *Answer) Decode(f Frame) error {
	c := f.arguments()
	*m = Answer{Method: f.Method(), Tag: c.uint(8)}
	bits := c.uint(1)
	if m.Method == BasicReject {
		m.Requeue = bits&1 != 0
	} else {
		m.Multiple, m.Requeue = bits&1 != 0, m.Method == BasicNack && bits&2 != 0
	}
	return c.err("ack, nack or reject")
}

// Append appends the method's frame to dst.
func (m Answer) Append(dst []byte, channel uint16) []byte {
	bits := bit(m.Multiple) | bit(m.Requeue && m.Method == BasicNack)<<1
	if m.Method == BasicReject {
		bits = bit(m.Requeue)
	}
	out := binary.BigEndian.AppendUint64(beginMethod(dst, channel, m.Method), m.Tag)
	return endFrame(append(out, bits), len(dst))
}

// Close is channel.close or connection.close.
type Close struct {
	Code  uint16
	Text  string
	Cause Method // the method that was refused, if any
}

// Decode fills m from a ChannelClose or ConnectionClose frame.
func (m *Close) Decode(f Frame) error {
	c := f.arguments()
	*m = Close{Code: uint16(c.uint(2)), Text: string(c.short()), Cause: Method(c.uint(4))}
	return c.err("close")
}

// Tune is what connection.tune-ok settles. Zero means no limit, or no heartbeats.
type Tune struct {
	FrameMax  int
	Heartbeat time.Duration
}

// Decode fills m from a ConnectionTuneOk frame.
func (m *Tune) Decode(f Frame) error {
	c := f.arguments()
	c.take(2) // channel_max
	*m = Tune{FrameMax: int(c.uint(4)), Heartbeat: time.Duration(c.uint(2)) * time.Second}
	return c.err("connection.tune-ok")
}

// FirstText returns the name that a method starts with, such as the consumer tag
// of BasicCancel, the vhost of ConnectionOpen or the reason of ConnectionBlocked.
func FirstText(f Frame) (string, error) {
	c := f.arguments()
	text := string(c.short())
	return text, c.err("method")
}

// WithCapability returns a ConnectionStartOk frame that also announces the named capability.
func WithCapability(f Frame, name string) (Frame, error) {
	c := f.arguments()
	client, err := ParseTable(c.long())
	if err = cmp.Or(c.err("connection.start-ok"), err); err != nil {
		return f, err
	}
	known, _ := client.Get("capabilities").Table()
	capabilities, err := TableValue(known.With(name, Bool(true)))
	if err != nil {
		return f, err
	}
	table, err := client.With("capabilities", capabilities).Append(nil)
	f.Payload = append(appendLong(f.Payload[:4:4], table), c.rest...)
	return f, err
}

// ContentHeader is the frame between a publish, delivery or return and its body.
type ContentHeader struct {
	BodySize   uint64
	Properties []byte // flags and list; after Decode, part of the frame's payload
}

const contentHeaderStart = 12 // class, weight and body size

// Decode fills h from a FrameHeader frame.
func (h *ContentHeader) Decode(f Frame) error {
	c := cursor[[]byte]{rest: f.Payload}
	class := c.uint(4) >> 16
	h.BodySize = c.uint(8)
	h.Properties = c.rest
	if !c.failed && class != classBasic {
		return fmt.Errorf("%w content header: class %d", ErrMalformed, class)
	}
	return c.err("content header")
}

// CheckContent returns an error if a broker would close the connection over
// these raw properties: they are malformed, or too long (a *TooLongError) for
// the one frame that must hold them. A frameMax of 0 means no limit.
func CheckContent(properties []byte, frameMax int) error {
	if room := frameMax - FrameOverhead - contentHeaderStart; frameMax > 0 && len(properties) > room {
		return &TooLongError{What: "the block of properties and headers", Size: len(properties), Limit: room}
	}
	list, err := splitProperties(properties)
	if err != nil {
		return err
	}
	return checkTable(list.values[headersIndex], 1)
}
