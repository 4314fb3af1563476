package wiretap

import (
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/bodies"
	"github.com/tracker/tracker/internal/wire"
)

// assemblyLimit bounds the memory of all the bodies that have partly arrived. Past it, a body is not stored.
const assemblyLimit = 2 * MaxBodyLimit

// keptProperties is the largest buffer for properties that a channel keeps between messages.
const keptProperties = 2 << 10

type stage uint8

const (
	idle stage = iota
	awaitingHeader
	awaitingBody
)

// content follows one message's frames in one direction of a channel.
type content struct {
	proxy *Proxy
	stage stage
	// ignored is set for a message that is only forwarded.
	ignored bool
	// method is the method frame, if it is being kept back until the header.
	method     []byte
	properties []byte
	labels     wire.Labels
	// carried is the tracker id that the message came with.
	carried       message.ID
	size, arrived uint64
	// kept reports whether body has all that has arrived. A body of one frame is not copied.
	kept     bool
	body     []byte
	reserved int64
	hash     xxhash.Digest
	// digest stands for the whole body, once it has arrived.
	digest message.BodySum
}

func (c *content) expect(method []byte) {
	c.stage, c.method = awaitingHeader, append(c.method[:0], method...)
}

// begin reads the header frame. It reports false for an invalid one, which is forwarded for the broker to refuse.
func (c *content) begin(f wire.Frame) bool {
	var header wire.ContentHeader
	if header.Decode(f) != nil || header.BodySize > math.MaxInt32 {
		return false
	}
	c.stage, c.size, c.arrived = awaitingBody, header.BodySize, 0
	c.kept = !c.ignored && c.size <= uint64(c.proxy.options.BodyLimit)
	c.properties = append(c.properties[:0], header.Properties...)
	_ = c.labels.Decode(c.properties) // After an error, the labels decoded so far are still right.
	c.carried = message.ID{}
	if kind, text := wire.RawHeader(c.properties, message.IDHeader); kind == wire.TypeString || kind == wire.TypeBytes {
		c.carried, _ = message.ParseID(string(text)) // Anything else under that name is no id.
	}
	return true
}

func (c *content) sum() bodies.Sum { return bodies.Sum{Size: c.size, Digest: c.digest} }

func (c *content) hasHeader(key string) bool {
	kind, _ := wire.RawHeader(c.properties, key)
	return kind != 0
}

// add takes a part of the body, and reports whether the message is now whole.
func (c *content) add(part []byte) bool {
	first := c.arrived == 0
	c.arrived += uint64(len(part))
	switch {
	case c.arrived > c.size:
		c.release() // The broker will close the connection.
		return false
	case first && c.arrived == c.size:
		c.body, c.digest = part, message.SumOf(part)
		return true
	case first:
		c.hash.Reset()
		c.reserve()
	}
	_, _ = c.hash.Write(part) // It cannot fail.
	if c.kept {
		c.body = append(c.body, part...)
	}
	c.digest = message.BodySum(c.hash.Sum64())
	return c.arrived == c.size
}

func (c *content) reserve() {
	if !c.kept || c.reserved > 0 {
		return
	}
	if c.kept = c.proxy.assembling.Add(int64(c.size)) <= assemblyLimit; c.kept {
		c.reserved, c.body = int64(c.size), make([]byte, 0, c.size)
	} else {
		c.proxy.assembling.Add(-int64(c.size))
	}
}

// abandon gives up on a message that another frame has cut into, and appends the method that was kept back.
func (c *content) abandon(out []byte) []byte {
	if c.stage == awaitingHeader {
		out = append(out, c.method...)
	}
	c.release()
	return out
}

// release ends the message, whole or not.
func (c *content) release() {
	if c.reserved > 0 {
		c.proxy.assembling.Add(-c.reserved)
	}
	c.stage, c.body, c.reserved = idle, nil, 0
	if cap(c.properties) > keptProperties {
		c.properties = nil
	}
}
