package wire

import (
	"encoding/binary"
	"io"
	"net"
)

const (
	// borrowedFrom is the size from which a frame's payload is cheaper to point at than to copy.
	borrowedFrom = 16 << 10
	// keptOutbox is the most memory that an empty Outbox keeps.
	keptOutbox = 4 << 20
)

// Outbox gathers frames, so that one system call writes them all. The zero Outbox is empty.
type Outbox struct {
	// Frames may be appended to. It lacks the payloads that are borrowed.
	Frames   []byte
	borrowed []borrowed
}

// borrowed is a payload, and the place in Frames where it belongs.
type borrowed struct {
	at      int
	payload []byte
}

// AddContent adds a message's header frame and body frames. The properties must
// have passed CheckContent, and the body must not change until it has been written.
func (o *Outbox) AddContent(channel uint16, properties, body []byte, frameMax int) {
	if len(properties) == 0 {
		properties = []byte{0, 0}
	}
	o.Frames = ContentHeader{BodySize: uint64(len(body)), Properties: properties}.Append(o.Frames, channel)
	for len(body) > 0 {
		size := len(body)
		if frameMax > FrameOverhead {
			size = min(size, frameMax-FrameOverhead)
		}
		o.Frames = beginFrame(o.Frames, FrameBody, channel)
		binary.BigEndian.PutUint32(o.Frames[len(o.Frames)-4:], uint32(size))
		if size < borrowedFrom {
			o.Frames = append(o.Frames, body[:size]...)
		} else {
			o.borrowed = append(o.borrowed, borrowed{len(o.Frames), body[:size]})
		}
		o.Frames, body = append(o.Frames, frameEnd), body[size:]
	}
}

// Flush writes the frames, and empties the Outbox even if that fails.
func (o *Outbox) Flush(w io.Writer) error {
	if len(o.Frames) == 0 {
		return nil
	}
	parts, from := make(net.Buffers, 0, 2*len(o.borrowed)+1), 0
	for _, b := range o.borrowed {
		parts, from = append(parts, o.Frames[from:b.at], b.payload), b.at
	}
	parts = append(parts, o.Frames[from:])
	_, err := parts.WriteTo(w)
	if o.Frames, o.borrowed = o.Frames[:0], nil; cap(o.Frames) > keptOutbox {
		o.Frames = nil
	}
	return err
}
