package link

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

// finalFramesTimeout is how long a dying connection gets to send or deliver its final frames.
const finalFramesTimeout = 500 * time.Millisecond

var (
	errTransportClosed = errors.New("the connection is closed")
	errHungUp          = errors.New("the other side hung up")
)

// transport is the connection as the library sees it. Read keeps the frames of
// our data path from the library, and Write merges the library's frames with ours.
type transport struct {
	net.Conn          // the socket, or TLS over it
	socket   net.Conn // closed directly, because closing TLS writes and so can block

	onBlocked func(blocked bool, reason string)
	heartbeat atomic.Int64 // a time.Duration, once agreed
	wake      chan struct{}
	stopping  chan struct{}
	stop      func()
	done      chan struct{}

	readMu    sync.Mutex // held throughout Read, and so during handlers
	frames    *wire.Reader
	forwarded bytes.Buffer // a frame that the library has yet to read
	ended     bool

	mu         sync.Mutex
	queue      wire.Outbox         // whole frames for the writer
	partial    []byte              // the start of a frame from the library
	headerSent bool                // the protocol header has been queued
	channels   map[uint16]*Channel // from our channel.open until the broker's close or close-ok
	expected   *Channel            // the owner of the next channel.open
	reason     *CloseError
}

func newTransport(socket, stream net.Conn, onBlocked func(bool, string)) *transport {
	t := &transport{
		Conn: stream, socket: socket, onBlocked: onBlocked, channels: map[uint16]*Channel{},
		wake: make(chan struct{}, 1), stopping: make(chan struct{}), done: make(chan struct{}),
	}
	t.stop = sync.OnceFunc(func() { close(t.stopping) })
	t.frames = wire.NewReader(watchedReader{t}, MaxFrame)
	go t.run()
	return t
}

// SetDeadline is ignored, like SetReadDeadline.
func (*transport) SetDeadline(time.Time) error { return nil }

// SetReadDeadline is ignored: the library never sees message frames, so on a busy connection it would time out.
func (*transport) SetReadDeadline(time.Time) error { return nil }

// Close is the library's way to end the connection. Its last frame, often a close-ok, still goes out.
func (t *transport) Close() error {
	t.refuse(networkFailure(errors.New("the AMQP client could not read or write a frame")))
	t.stop()
	return t.socket.SetWriteDeadline(time.Now().Add(finalFramesTimeout))
}

// abort ends the connection at once.
func (t *transport) abort(reason *CloseError) {
	t.refuse(reason)
	t.stop()
	_ = t.socket.Close()
}

// refuse makes further publishes and acks fail. The first reason is kept.
func (t *transport) refuse(reason *CloseError) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reason = cmp.Or(t.reason, reason)
}

func (t *transport) closeReason() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.reason == nil {
		return nil
	}
	return t.reason
}

func (t *transport) expect(ch *Channel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expected = ch
}

// Write queues the library's bytes, in whole frames so that ours can go between them.
func (t *transport) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.stopping:
		return 0, errTransportClosed
	default:
	}
	defer t.wakeWriter()
	if !t.headerSent {
		t.headerSent, t.queue.Frames = true, append(t.queue.Frames, wire.ProtocolHeader...)
		return len(p), nil
	}
	t.partial = append(t.partial, p...)
	for {
		frame, rest, err := wire.CutFrame(t.partial)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return len(p), nil
		}
		if err == nil {
			err = t.queueLibraryFrame(frame)
		}
		if err != nil {
			return 0, err
		}
		t.partial = rest
	}
}

func (t *transport) queueLibraryFrame(frame wire.Frame) (err error) {
	ch := t.channels[frame.Channel]
	switch method := frame.Method(); {
	case method == wire.ConnectionStartOk:
		// Without this a broker just hangs up on a wrong password, which looks like a network fault.
		frame, err = wire.WithCapability(frame, "authentication_failure_close")
	case method == wire.ConnectionTuneOk:
		var tune wire.Tune
		err = tune.Decode(frame)
		t.heartbeat.Store(int64(tune.Heartbeat))
	case method == wire.ChannelOpen:
		t.expected.id, t.channels[frame.Channel] = frame.Channel, t.expected
	case frame.Channel == 0, method == wire.ChannelCloseOk:
	case ch == nil || ch.reason != nil:
		return nil // the call raced with the channel's close, which the library is about to learn of
	case method == wire.ChannelClose:
		ch.reason = &CloseError{Cause: ClosedHere}
	}
	t.queue.Frames = frame.Append(t.queue.Frames)
	return err
}

func (t *transport) wakeWriter() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// run writes until the connection ends, and then ends every channel.
func (t *transport) run() {
	if err := t.writeUntilStopped(); err != nil {
		// The reader may be about to find a better reason, such as the broker's close.
		select {
		case <-t.stopping:
		case <-time.After(finalFramesTimeout):
		}
		t.abort(networkFailure(err))
	}
	_ = t.socket.Close()

	t.readMu.Lock()
	defer t.readMu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended, t.queue = true, wire.Outbox{}
	for _, ch := range t.channels {
		close(ch.done)
	}
	close(t.done)
}

func (t *transport) writeUntilStopped() error {
	var batch wire.Outbox
	for stopped := false; !stopped; {
		select {
		case <-t.wake:
		case <-t.stopping:
			stopped = true
		}
		t.mu.Lock()
		batch, t.queue = t.queue, batch
		t.mu.Unlock()
		if err := batch.Flush(t.Conn); err != nil {
			return err
		}
	}
	return nil
}
