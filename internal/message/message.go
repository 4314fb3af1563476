// Package message is Tracker's vocabulary and the one function that turns a
// message's events into its state. It does no I/O.
//
// Summary reads events in causal order, so neither the nodes' clocks nor the
// order in which events reached the ledger changes the result.
package message

import "time"

// DefaultExchange names the exchange "" wherever an empty name would mean "any".
const DefaultExchange = "amq.default"

// Message is everything known about one tracked message.
type Message struct {
	ID ID
	Envelope
	// Recorded is the ledger's version when it took the envelope in.
	Recorded Version
	Events   []Event
}

// LastAt is when anything last happened to the message.
func (m *Message) LastAt() Instant {
	last := m.At
	for i := range m.Events {
		last = max(last, m.Events[i].At)
	}
	return last
}

// Version is that of the ledger when the message last changed.
func (m *Message) Version() Version {
	latest := m.Recorded
	for i := range m.Events {
		latest = max(latest, m.Events[i].Version)
	}
	return latest
}

// Envelope is what identifies and routes a message, as it was first seen.
type Envelope struct {
	// At is when the message was first seen.
	At    Instant
	VHost string
	Copy
	MessageID     string
	CorrelationID string
	Type          string
	// Parent is the tracker id that the message already carried when it was published.
	Parent ID
	// Continues marks a message with its parent's body: the same message, moved on by a framework.
	Continues bool
	// Accepted marks a message that the tap publisher promised to deliver.
	Accepted bool
	// Sender is the node that accepted it.
	Sender Node
	// BodyCheck is set by the ledger.
	BodyCheck BodyCheck
}

// SenderOf is the node that is to send a leg, or that awaits the answer. It is zero if the leader is to send it.
func (m *Message) SenderOf(leg *Leg) Node {
	for i := len(m.Events) - 1; i >= 0; i-- {
		e := &m.Events[i]
		if e.Node == 0 && e.Queue == leg.Queue && (e.Kind == Sent || e.Kind == Lost || e.Kind == Resent || e.Kind == Replayed || e.Kind == Restored) {
			return e.Sender
		}
	}
	return m.Sender
}

// Copy is a message's route and content at one point of its life.
type Copy struct {
	Exchange   string
	RoutingKey string
	Content    ContentRef
}

// ExchangeName is the exchange as people name it.
func (c Copy) ExchangeName() string {
	if c.Exchange == "" {
		return DefaultExchange
	}
	return c.Exchange
}

// Content is a message's exact bytes.
type Content struct {
	// Properties are in AMQP wire form, headers included.
	Properties []byte
	Body       []byte
}

// Size is the number of bytes in the content.
func (c Content) Size() int { return len(c.Properties) + len(c.Body) }

// ContentRef locates content in the ledger. Only the ledger sets Offset.
type ContentRef struct {
	Offset         int64
	PropertiesSize int
	BodySize       int
	// Sum is the checksum of the bytes. It is zero for those stored before format 9, which their block's checksum covers.
	Sum uint32
	// Class is the same for contents that a replay changes in the same way. It is zero if that has not been worked out.
	Class uint64
	// Damaged marks bytes that the ledger had, and can no longer read.
	Damaged bool
}

// Stored reports whether the ledger has the bytes.
func (r ContentRef) Stored() bool { return r.Offset != 0 && !r.Damaged }

// Size is the number of bytes referred to.
func (r ContentRef) Size() int { return r.PropertiesSize + r.BodySize }

// Instant is a time in microseconds since the Unix epoch. Zero means unset.
type Instant int64

// InstantOf converts a time; the zero time gives the zero Instant.
func InstantOf(t time.Time) Instant {
	if t.IsZero() {
		return 0
	}
	return Instant(t.UnixMicro())
}

// Time is the instant in UTC; the zero Instant gives the zero time.
func (i Instant) Time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(i)).UTC()
}

// Add is the instant d later.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d.Microseconds()) }

// Sub is the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration {
	return time.Duration(i-earlier) * time.Microsecond
}
