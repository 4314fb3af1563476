package proxy

import (
	"errors"
	"io"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

const (
	smallestRead = 4 << 10
	largestRead  = 256 << 10
	// quietTime is how long a buffer must go mostly unused before it shrinks.
	quietTime = 5 * time.Second
)

var errUnframed = errors.New("the bytes are not an AMQP frame")

// intake reads whole frames, as many at a time as have arrived. Its buffer
// follows the traffic, so that an idle connection costs little.
type intake struct {
	source     io.Reader
	buffer     []byte
	start, end int // of the bytes not yet taken
	busyAt     time.Time
}

func newIntake(source io.Reader) *intake {
	return &intake{source: source, buffer: make([]byte, smallestRead)}
}

// next returns one or more whole frames, valid until the following call. It
// returns errUnframed rather than wait for a frame of more than limit bytes.
func (in *intake) next(limit int) ([]byte, error) {
	for {
		unread := in.buffer[in.start:in.end]
		rest, err := unread, error(nil)
		for err == nil {
			_, rest, err = wire.CutFrame(rest)
		}
		if whole := len(unread) - len(rest); whole > 0 {
			in.start += whole
			return unread[:whole], nil
		}
		if !errors.Is(err, io.ErrUnexpectedEOF) || wire.FrameSize(rest) > int64(limit) {
			return nil, errUnframed
		}
		if err := in.fill(); err != nil {
			return nil, err
		}
	}
}

// fill reads once. The buffer grows as bytes arrive, never on the peer's word.
func (in *intake) fill() error {
	unread, size := in.buffer[in.start:in.end], len(in.buffer)
	if in.end > size/4 {
		in.busyAt = time.Now()
	}
	switch {
	case len(unread) == size, in.end == size && size < largestRead:
		in.buffer = make([]byte, 2*size)
	case size > smallestRead && len(unread) == 0 && time.Since(in.busyAt) > quietTime:
		in.buffer = make([]byte, smallestRead)
	}
	if in.start > 0 || len(in.buffer) != size {
		in.start, in.end = 0, copy(in.buffer, unread)
	}
	n, err := in.source.Read(in.buffer[in.end:])
	if in.end += n; n > 0 {
		return nil // An error that came with bytes will come again.
	}
	return err
}

// copyRest passes on every byte not yet taken, up to the end of the stream.
func (in *intake) copyRest(to io.Writer) error {
	if _, err := to.Write(in.buffer[in.start:in.end]); err != nil {
		return err
	}
	_, err := io.Copy(to, in.source)
	return err
}

// recycle empties a buffer of output, and drops it if it has outgrown the input.
func (in *intake) recycle(output []byte) []byte {
	if cap(output) > 4*len(in.buffer) {
		return nil
	}
	return output[:0]
}

// eachFrame yields the frames that next returned, each with its wire bytes.
func eachFrame(frames []byte) func(yield func(wire.Frame, []byte) bool) {
	return func(yield func(wire.Frame, []byte) bool) {
		for len(frames) > 0 {
			frame, rest, err := wire.CutFrame(frames)
			if err != nil || !yield(frame, frames[:len(frames)-len(rest)]) {
				return
			}
			frames = rest
		}
	}
}
