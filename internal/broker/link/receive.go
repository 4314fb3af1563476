package link

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

// trustedBodySize is how much of a body is allocated before its bytes arrive. It is the most that RabbitMQ 4 takes by default.
const trustedBodySize = 16 << 20

// watchedReader reads the socket, and fails after two heartbeat periods of silence.
type watchedReader struct{ t *transport }

func (r watchedReader) Read(p []byte) (int, error) {
	timeout := 2 * time.Duration(r.t.heartbeat.Load())
	if timeout > 0 {
		if err := r.t.socket.SetReadDeadline(time.Now().Add(timeout)); err != nil {
			return 0, err
		}
	}
	n, err := r.t.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("missed heartbeats: nothing arrived for %v", timeout)
	}
	return n, err
}

// Read runs on the library's reader. It handles our frames until one for the library arrives.
func (t *transport) Read(p []byte) (int, error) {
	t.readMu.Lock()
	defer t.readMu.Unlock()
	if t.ended {
		return 0, errTransportClosed
	}
	for t.forwarded.Len() == 0 {
		frame, err := t.frames.Next()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errHungUp
		}
		if err == nil {
			err = t.receive(frame)
		}
		if err != nil {
			t.abort(networkFailure(err))
			return 0, err
		}
	}
	return t.forwarded.Read(p)
}

func (t *transport) receive(frame wire.Frame) error {
	t.mu.Lock()
	ch := t.channels[frame.Channel]
	t.mu.Unlock()
	if ch != nil && ch.handlers != nil {
		if taken, err := ch.receive(frame); taken || err != nil {
			return err
		}
	}
	t.forwarded.Write(frame.Append(t.forwarded.AvailableBuffer()))
	return t.observe(frame, ch)
}

// observe follows a frame that is on its way to the library.
func (t *transport) observe(frame wire.Frame, ch *Channel) (err error) {
	var closing wire.Close
	var text string
	switch method := frame.Method(); {
	case method == wire.ConnectionClose:
		if err = closing.Decode(frame); err == nil {
			t.refuse(&CloseError{Cause: ConnectionClosed, Code: int(closing.Code), Text: closing.Text})
		}
	case method == wire.ConnectionBlocked && t.onBlocked != nil:
		if text, err = wire.FirstText(frame); err == nil {
			t.onBlocked(true, text)
		}
	case method == wire.ConnectionUnblocked && t.onBlocked != nil:
		t.onBlocked(false, "")
	case ch == nil:
	case method == wire.ChannelClose:
		if err = closing.Decode(frame); err == nil {
			t.endChannel(ch, &CloseError{Cause: ChannelClosed, Code: int(closing.Code), Text: closing.Text})
		}
	case method == wire.ChannelCloseOk:
		t.endChannel(ch, &CloseError{Cause: ClosedHere})
	case method == wire.BasicCancel && ch.handlers != nil && ch.handlers.Cancel != nil:
		if text, err = wire.FirstText(frame); err == nil {
			ch.handlers.Cancel(text)
		}
	}
	return err
}

func (t *transport) endChannel(ch *Channel, reason *CloseError) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ch.reason = reason
	delete(t.channels, ch.id)
	close(ch.done)
}

// incoming is the message that a channel is in the middle of receiving.
type incoming struct {
	awaiting wire.FrameType // 0 between messages
	method   wire.Method
	deliver  wire.Deliver
	returned wire.Return
	size     int
	content  Content
}

// receive takes a frame if it belongs to the data path.
func (ch *Channel) receive(frame wire.Frame) (taken bool, err error) {
	in := &ch.incoming
	switch method := frame.Method(); {
	case frame.Type == wire.FrameHeader, frame.Type == wire.FrameBody:
		return true, ch.receiveContent(frame)
	case in.awaiting != 0 && method != wire.ChannelClose:
		return true, fmt.Errorf("%w message: a method interrupts it", wire.ErrMalformed)
	case method == wire.BasicDeliver:
		in.awaiting, in.method = wire.FrameHeader, method
		return true, in.deliver.Decode(frame)
	case method == wire.BasicReturn:
		in.awaiting, in.method = wire.FrameHeader, method
		return true, in.returned.Decode(frame)
	case method == wire.BasicAck, method == wire.BasicNack:
		var answer wire.Answer
		if err = answer.Decode(frame); err == nil && ch.handlers.Confirm != nil {
			ch.handlers.Confirm(answer.Tag, answer.Multiple, method == wire.BasicAck)
		}
		return true, err
	}
	return false, nil
}

func (ch *Channel) receiveContent(frame wire.Frame) error {
	in := &ch.incoming
	if err := in.add(frame); err != nil || len(in.content.Body) < in.size {
		return err
	}
	content := in.content
	in.awaiting, in.content = 0, Content{}
	switch {
	case in.method == wire.BasicDeliver && ch.handlers.Deliver != nil:
		ch.handlers.Deliver(Delivery{in.deliver, content})
	case in.method == wire.BasicReturn && ch.handlers.Return != nil:
		ch.handlers.Return(Return{in.returned, content})
	}
	return nil
}

func (in *incoming) add(frame wire.Frame) error {
	if frame.Type != in.awaiting {
		return fmt.Errorf("%w message: its frames are out of order", wire.ErrMalformed)
	}
	if frame.Type == wire.FrameBody {
		if len(frame.Payload) > in.size-len(in.content.Body) {
			return fmt.Errorf("%w message: its body is longer than announced", wire.ErrMalformed)
		}
		in.content.Body = append(in.content.Body, frame.Payload...)
		return nil
	}
	var header wire.ContentHeader
	if err := header.Decode(frame); err != nil {
		return err
	}
	if header.BodySize > MaxBody {
		return fmt.Errorf("a message has a body of %d bytes, and the limit is %d", header.BodySize, MaxBody)
	}
	in.awaiting, in.size = wire.FrameBody, int(header.BodySize)
	in.content = Content{Properties: bytes.Clone(header.Properties), Body: make([]byte, 0, min(in.size, trustedBodySize))}
	return nil
}
