package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
)

// Flags is a set of properties, with the bits that they have on the wire.
type Flags uint16

// The properties of the basic class, in wire order.
const (
	FlagContentType Flags = 1 << (15 - iota)
	FlagContentEncoding
	FlagHeaders
	FlagDeliveryMode
	FlagPriority
	FlagCorrelationID
	FlagReplyTo
	FlagExpiration
	FlagMessageID
	FlagTimestamp
	FlagType
	FlagUserID
	FlagAppID
	FlagClusterID
)

const (
	propertyCount = 14
	headersIndex  = 2
)

func flagAt(index int) Flags { return FlagContentType >> index }

// Properties are a message's properties. One is present if its field is not
// zero or its flag is in Zero, so setting a parsed field to zero removes it.
type Properties struct {
	ContentType     string
	ContentEncoding string
	Headers         Table
	DeliveryMode    uint8
	Priority        uint8
	CorrelationID   string
	ReplyTo         string
	Expiration      string
	MessageID       string
	Timestamp       uint64 // seconds since 1970, if the publisher kept to the protocol
	Type            string
	UserID          string
	AppID           string
	ClusterID       string

	// Zero holds the properties that are present although they are zero or empty.
	Zero Flags
	// UnreadableHeaders holds a header table that could not be parsed, in place of Headers.
	UnreadableHeaders []byte
}

// slot points at one property's field; the slot of the headers points at none.
type slot struct {
	name    string
	text    *string
	octet   *uint8
	seconds *uint64
}

func (p *Properties) slots() [propertyCount]slot {
	return [...]slot{
		{name: "content_type", text: &p.ContentType},
		{name: "content_encoding", text: &p.ContentEncoding},
		{name: "headers"},
		{name: "delivery_mode", octet: &p.DeliveryMode},
		{name: "priority", octet: &p.Priority},
		{name: "correlation_id", text: &p.CorrelationID},
		{name: "reply_to", text: &p.ReplyTo},
		{name: "expiration", text: &p.Expiration},
		{name: "message_id", text: &p.MessageID},
		{name: "timestamp", seconds: &p.Timestamp},
		{name: "type", text: &p.Type},
		{name: "user_id", text: &p.UserID},
		{name: "app_id", text: &p.AppID},
		{name: "cluster_id", text: &p.ClusterID},
	}
}

// Present returns the properties that are present.
func (p Properties) Present() Flags {
	flags := p.Zero &^ (FlagClusterID - 1)
	for i, s := range p.slots() {
		if s.text != nil && *s.text != "" || s.octet != nil && *s.octet != 0 || s.seconds != nil && *s.seconds != 0 {
			flags |= flagAt(i)
		}
	}
	if len(p.Headers) > 0 || len(p.UnreadableHeaders) > 0 {
		flags |= FlagHeaders
	}
	return flags
}

// markZero records which of the present properties would otherwise count as absent.
func (p *Properties) markZero(present Flags) { p.Zero = present &^ p.Present() }

// propertyList is raw properties cut into their values, without length prefixes.
type propertyList struct {
	flags  Flags
	values [propertyCount][]byte
}

func splitProperties(raw []byte) (list propertyList, err error) {
	if len(raw) == 0 {
		return list, nil
	}
	c := cursor[[]byte]{rest: raw}
	list.flags = Flags(c.uint(2))
	for i := range list.values {
		switch list.flags & flagAt(i) {
		case 0:
		case FlagHeaders:
			list.values[i] = c.long()
		case FlagDeliveryMode, FlagPriority:
			list.values[i] = c.take(1)
		case FlagTimestamp:
			list.values[i] = c.take(8)
		default:
			list.values[i] = c.short()
		}
	}
	if len(c.rest) > 0 || list.flags&(FlagClusterID-1) != 0 {
		return list, fmt.Errorf("%w properties: more than the %d that AMQP defines", ErrMalformed, propertyCount)
	}
	return list, c.err("properties")
}

// ContentEncoding reads that one of some raw properties. It is empty if they have none, or are unreadable.
func ContentEncoding(raw []byte) string {
	list, _ := splitProperties(raw)
	return string(list.values[bits.LeadingZeros16(uint16(FlagContentEncoding))])
}

// ParseProperties parses raw properties: the flags and the list, or no bytes for
// none. The result does not refer to raw. If the error wraps ErrHeaders, the
// result is still complete, with UnreadableHeaders in place of Headers.
func ParseProperties(raw []byte) (Properties, error) {
	var p Properties
	list, err := splitProperties(raw)
	if err != nil {
		return p, err
	}
	for i, s := range p.slots() {
		switch value := list.values[i]; {
		case s.text != nil:
			*s.text = string(value)
		case s.octet != nil:
			*s.octet = uint8(bigEndian(value))
		case s.seconds != nil:
			*s.seconds = bigEndian(value)
		}
	}
	if p.Headers, err = ParseTable(list.values[headersIndex]); err != nil {
		p.UnreadableHeaders = bytes.Clone(list.values[headersIndex])
	}
	p.markZero(list.flags)
	return p, err
}

// Append appends the raw properties to dst, or returns dst and an error that names the one at fault.
func (p Properties) Append(dst []byte) ([]byte, error) {
	flags := p.Present()
	out := binary.BigEndian.AppendUint16(dst, uint16(flags))
	for i, s := range p.slots() {
		var err error
		switch {
		case flags&flagAt(i) == 0:
		case s.text != nil:
			if len(*s.text) > MaxName {
				return dst, CheckName("the property "+s.name, *s.text)
			}
			out = appendShort(out, *s.text)
		case s.octet != nil:
			out = append(out, *s.octet)
		case s.seconds != nil:
			out = binary.BigEndian.AppendUint64(out, *s.seconds)
		default:
			if out, err = p.appendHeaders(out); err != nil {
				return dst, err
			}
		}
	}
	return out, nil
}

func (p Properties) appendHeaders(dst []byte) ([]byte, error) {
	if len(p.Headers) > 0 && len(p.UnreadableHeaders) > 0 {
		return dst, fmt.Errorf("%w cannot be combined with others", ErrHeaders)
	}
	out, err := p.Headers.Append(appendLong(dst, p.UnreadableHeaders))
	binary.BigEndian.PutUint32(out[len(dst):], uint32(len(out)-len(dst)-4))
	return out, err
}
