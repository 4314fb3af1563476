package wiretap

import (
	"errors"
	"io"

	"github.com/tracker/tracker/internal/wire"
)

var errUnframed = errors.New("the bytes are not an AMQP frame")

// frameReader reads whole frames, as many at a time as have arrived. It waits with a
// small buffer of its own, and borrows a large one while its reads come back full.
type frameReader struct {
	source     io.Reader
	pools      *pools
	small      []byte
	borrowed   *[largeBuffer]byte
	buffer     []byte
	start, end int // of the bytes not yet taken
}

func newFrameReader(source io.Reader, pools *pools) *frameReader {
	small := make([]byte, smallBuffer)
	return &frameReader{source: source, pools: pools, small: small, buffer: small}
}

// next returns one or more whole frames, valid until the following call. It
// returns errUnframed rather than wait for a frame of more than limit bytes.
func (in *frameReader) next(limit int) ([]byte, error) {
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

// fill reads once. The buffer grows only as bytes arrive, so a frame that claims a huge size cannot exhaust memory.
func (in *frameReader) fill() error {
	unread, size, borrowed := in.buffer[in.start:in.end], len(in.buffer), in.borrowed
	switch full := in.end == size; {
	case full && size == smallBuffer && len(unread) > 0:
		in.borrowed = in.pools.inputs.get()
		in.buffer = in.borrowed[:]
	case len(unread) == size:
		in.buffer, in.borrowed = make([]byte, 2*size), nil
	case len(unread) < smallBuffer && (!full || size > largeBuffer):
		in.buffer, in.borrowed = in.small, nil
	}
	if in.start > 0 || len(in.buffer) != size {
		in.start, in.end = 0, copy(in.buffer, unread)
	}
	if borrowed != nil && in.borrowed == nil {
		in.pools.inputs.put(borrowed)
	}
	n, err := in.source.Read(in.buffer[in.end:])
	if in.end += n; n > 0 {
		return nil // An error that came with bytes will come again.
	}
	return err
}

// copyRest passes on every byte not yet taken, up to the end of the stream.
func (in *frameReader) copyRest(to io.Writer) error {
	if _, err := to.Write(in.buffer[in.start:in.end]); err != nil {
		return err
	}
	_, err := io.Copy(to, in.source)
	return err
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
