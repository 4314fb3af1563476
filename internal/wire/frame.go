// Package wire reads and writes AMQP 0-9-1 frames, message properties and
// header tables as bytes. Whatever it parses it writes back unchanged, and no
// input makes it panic or allocate much more than the input's own size.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// ProtocolHeader is what a client sends before its first frame.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// FrameOverhead is the size of a frame beyond its payload. It counts towards frame_max.
const FrameOverhead = frameStart + 1

const (
	frameStart = 7 // type, channel and payload size
	frameEnd   = 0xCE
	readBuffer = 64 << 10
)

var (
	// ErrMalformed marks bytes that are not what the protocol says they should be.
	ErrMalformed = errors.New("malformed")
	// ErrFrameTooLarge marks a frame above a Reader's limit.
	ErrFrameTooLarge = errors.New("frame too large")
)

// FrameType says what a frame's payload holds.
type FrameType uint8

// The frame types.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

// Frame is one unit of an AMQP connection.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

// Append appends the frame's wire bytes to dst.
func (f Frame) Append(dst []byte) []byte {
	return endFrame(append(beginFrame(dst, f.Type, f.Channel), f.Payload...), len(dst))
}

func beginFrame(dst []byte, kind FrameType, channel uint16) []byte {
	return append(binary.BigEndian.AppendUint16(append(dst, byte(kind)), channel), 0, 0, 0, 0)
}

// endFrame completes the frame that begins at dst[start].
func endFrame(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start+3:], uint32(len(dst)-start-frameStart))
	return append(dst, frameEnd)
}

// CutFrame takes the first frame off b without copying it. If b holds only part
// of a frame, the error is io.ErrUnexpectedEOF.
func CutFrame(b []byte) (frame Frame, rest []byte, err error) {
	c := cursor[[]byte]{rest: b}
	frame = Frame{Type: FrameType(c.uint(1)), Channel: uint16(c.uint(2)), Payload: c.long()}
	end := c.uint(1)
	switch {
	case c.failed:
		return Frame{}, b, io.ErrUnexpectedEOF
	case end != frameEnd:
		return Frame{}, b, fmt.Errorf("%w frame: it ends in 0x%02X", ErrMalformed, end)
	}
	return frame, c.rest, nil
}

// Reader reads frames from a stream.
type Reader struct {
	in    *bufio.Reader
	limit int
	large []byte // holds a frame that does not fit in's buffer
}

// NewReader returns a Reader that refuses frames of more than limit bytes.
func NewReader(r io.Reader, limit int) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, readBuffer), limit: limit}
}

// Next returns the next frame, whose payload is valid until the following call.
// The error is io.EOF only if the stream ends between frames.
func (r *Reader) Next() (Frame, error) {
	start, err := r.in.Peek(frameStart)
	if err != nil {
		if len(start) > 0 {
			err = midFrame(err)
		}
		return Frame{}, err
	}
	if !slices.Contains([]FrameType{FrameMethod, FrameHeader, FrameBody, FrameHeartbeat}, FrameType(start[0])) {
		return Frame{}, fmt.Errorf("%w frame: it starts with %q", ErrMalformed, start)
	}
	size := int64(binary.BigEndian.Uint32(start[3:])) + FrameOverhead
	if size > int64(r.limit) {
		return Frame{}, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrFrameTooLarge, size, r.limit)
	}
	raw, err := r.take(int(size))
	if err != nil {
		return Frame{}, midFrame(err)
	}
	frame, _, err := CutFrame(raw)
	return frame, err
}

// take consumes size bytes. Memory grows only as they arrive, so a false size cannot exhaust it.
func (r *Reader) take(size int) ([]byte, error) {
	r.large = r.large[:0]
	if cap(r.large) > 4*readBuffer {
		r.large = nil
	}
	for len(r.large) < size {
		part, err := r.in.Peek(min(size-len(r.large), readBuffer))
		if err != nil {
			return nil, err
		}
		_, _ = r.in.Discard(len(part)) // cannot fail: the bytes are buffered
		if len(part) == size {
			return part, nil
		}
		r.large = append(r.large, part...)
	}
	return r.large, nil
}

func midFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
