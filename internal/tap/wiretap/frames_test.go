package wiretap

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// ackFrame is an ack on channel 1.
func ackFrame(tag uint64, multiple bool) []byte {
	return wire.Answer{Method: wire.BasicAck, Tag: tag, Multiple: multiple}.Append(nil, 1)
}

func TestConfirmsOutOfOrder(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	client, broker := s.open()
	// A second select does not restart the count.
	client.say(publishing(1, "q", "1", []byte("x")), method(1, wire.ConfirmSelect, "\x00"))
	broker.takeMessage()
	for _, id := range []string{"2", "3", "4"} {
		client.say(publishing(1, "q", id, []byte("x")))
		broker.takeMessage()
	}
	pass(broker, client, wire.Answer{Method: wire.BasicNack, Tag: 2}.Append(nil, 1), ackFrame(3, true))
	s.expect("", "sent acked => confirmed", "sent nacked => dead", "sent acked => confirmed", "sent => pending")

	// The same number on a new channel confirms only what was sent there.
	pass(client, broker, method(1, wire.ChannelClose, "\x00\xc8\x00"+noTable))
	pass(broker, client, method(1, wire.ChannelCloseOk, ""))
	client.say(confirmingChannel(1), publishing(1, "q", "5", []byte("x")))
	broker.takeMessage()
	pass(broker, client, ackFrame(1, false))
	s.expect("5", "sent acked => confirmed")
	s.expect("4", "sent lost => dead")
}

func split(stream []byte) (frames [][]byte) {
	for _, raw := range eachFrame(stream) {
		frames = append(frames, raw)
	}
	return frames
}

func TestInterleavedBodiesAndOneCutShort(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.declare("q")
	bodies := map[string][]byte{"a": bytes.Repeat([]byte("a1"), 200_000), "b": bytes.Repeat([]byte("b2"), 200_000)}
	client, quitter := r.login(), r.login()
	quitter.say(split(publishing(1, "q", "partial", bodies["a"]))[:4]...)
	a, b := split(publishing(1, "q", "a", bodies["a"])), split(publishing(2, "q", "b", bodies["b"]))
	for i := range a {
		client.say(a[i], heartbeat(), b[i])
	}
	testkit.OK(t, quitter.Close())
	client.until(wire.BasicAck)
	client.until(wire.BasicAck)
	for _, d := range r.Collect("q", 2) {
		stored := testkit.Must(r.ledger.Content(t.Context(), r.expect(d.MessageId, "sent acked => confirmed").Content))
		if !bytes.Equal(d.Body, bodies[d.MessageId]) || !bytes.Equal(stored.Body, d.Body) {
			t.Errorf("the body of %s changed", d.MessageId)
		}
	}
	testkit.Eventually(t, "the quitter to be gone", func() bool { return len(r.proxy.Connections()) == 1 })
	if len(r.items("partial")) > 0 || r.Depth("q") > 0 {
		t.Error("half a message was recorded or sent")
	}
}

func TestWhatCannotBeDecodedIsForwardedAsItIs(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	client, broker := s.open()
	publish := testkit.Must(wire.Publish{RoutingKey: "q"}.Append(nil, 1))
	unknownType := []byte("\x20\x00" + long(short("k")+"?"))
	pass(client, broker, appendContent(publish, 1, unknownType, []byte("x"), 0))
	pass(broker, client, ackFrame(1, false))
	s.expect("", "sent acked => confirmed")

	pass(client, broker, publish, method(1, 99<<16|1, "out of turn"))
	pass(client, broker, publish, wire.Frame{Type: wire.FrameHeader, Channel: 1, Payload: []byte{1}}.Append(nil))
	pass(client, broker, method(1, wire.BasicPublish, "\x00"), method(1, wire.BasicAck, ""), method(9, wire.BasicAck, ""))
	pass(broker, client, method(1, wire.BasicDeliver, ""), method(1, wire.BasicReturn, ""), delivering(nil, 2, 1, []byte("unknown consumer")))

	const garbage = "\x01\x00\x00\x00\x00\x00\x00not a frame end"
	client.say([]byte(garbage))
	broker.say([]byte(garbage))
	if up, down := broker.read(len(garbage)), client.read(len(garbage)); up != garbage || down != garbage {
		t.Errorf("the garbage arrived as %q and %q", up, down)
	}
	if view := s.proxy.Connections()[0]; view.Untracked == "" {
		t.Errorf("the connection is shown as %+v", view)
	}
}

func TestHeartbeatStandsInForHiddenReturns(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	client, broker := s.open()
	unroutable := func(tag uint64, silence time.Duration, frames ...[]byte) {
		s.proxy.mu.Lock()
		for c := range s.proxy.connections {
			c.mu.Lock()
			c.lastBeat = time.Now().Add(-silence)
			c.mu.Unlock()
		}
		s.proxy.mu.Unlock()
		client.say(publishing(1, "nowhere", "m", []byte("x")))
		broker.say(method(1, wire.BasicReturn, "\x01\x38"+short("NO_ROUTE")+"\x00"+short("nowhere")), broker.takeMessage(), ackFrame(tag, false))
		client.hear(append(frames, ackFrame(tag, false))...)
	}
	unroutable(1, 0)
	unroutable(2, 30*time.Second, heartbeat())
	s.expect("m", "sent returned acked => unrouted", "sent returned acked => unrouted")
}

func TestPublishAfterTheBrokersCloseIsLost(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	client, broker := s.open()
	pass(broker, client, wire.Close{Code: 320, Text: "CONNECTION_FORCED - by ops"}.Append(nil))
	client.say(publishing(1, "q", "old channel", nil), confirmingChannel(3), publishing(3, "q", "new channel", nil))
	for _, id := range []string{"old channel", "new channel"} {
		contains(t, s.expect(id, "sent lost => dead").Summary.Lead().Reason, "an operator or a shutdown", "by ops")
	}
	s.expectNotice("by ops")
}

func TestNothingIsRecordedBeforeTheBrokerLetsTheClientIn(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	client, broker := s.exchangeHeaders(wire.ProtocolHeader)
	pass(broker, client, method(0, connectionStart, ""))
	pass(client, broker, startOk("PLAIN", "\x00ann\x00wrong"), opening("v"), confirmingChannel(1), publishing(1, "q", "m", []byte("x")))
	pass(broker, client, wire.Close{Code: 403, Text: "ACCESS_REFUSED"}.Append(nil))
	testkit.OK(t, broker.Close())
	if _, err := client.frames.Next(); !errors.Is(err, io.EOF) || len(s.items("")) > 0 {
		t.Errorf("the client got %v, and the ledger has %d messages", err, len(s.items("")))
	}
}

func TestAnswersAreRecordedAfterTheClientHasGone(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	client, broker := s.open()
	client.say(publishing(1, "q", "m", []byte("x")))
	testkit.OK(t, client.Close())
	broker.takeMessage()
	if _, err := broker.frames.Next(); !errors.Is(err, io.EOF) {
		t.Fatalf("the broker got %v", err)
	}
	broker.say(ackFrame(1, false))
	s.expect("m", "sent acked => confirmed")
}

func TestAMQP10IsRelayedUntracked(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	client, broker := s.exchangeHeaders(header10SASL)
	broker.say([]byte(header10SASL))
	client.say([]byte("anything"))
	if down, up := client.read(8), broker.read(8); down != header10SASL || up != "anything" {
		t.Errorf("got %q and %q", down, up)
	}
	if views := s.proxy.Connections(); len(views) != 1 || views[0].Untracked != "AMQP 1.0" {
		t.Errorf("it is shown as %+v", views)
	}

	r := newRig(t, Options{})
	for _, header := range []string{header10SASL, header10, "AMQP\x00\x00\x09\x02", "GET / HT"} {
		// Brokers differ in what they offer a stranger, so only AMQP's own answers must be equal.
		direct, tapped := dialEnd(t, r.Addr, header).read(8), dialEnd(t, r.proxy.Addr().String(), header).read(8)
		if header[:4] == "AMQP" && direct != tapped || tapped[:4] != "AMQP" {
			t.Errorf("%q is answered with %q, and through the tap with %q", header, direct, tapped)
		}
	}
}

// FuzzConnection plays frames from both sides. Each step of the input is a side, a type, a channel and a payload.
func FuzzConnection(f *testing.F) {
	steps := func(side byte, stream []byte) (input []byte) {
		for frame := range eachFrame(stream) {
			input = append(append(input, side|byte(frame.Type)<<1, byte(frame.Channel), byte(len(frame.Payload))), frame.Payload...)
		}
		return input
	}
	const client, broker = 0, 1
	f.Add(slices.Concat(steps(client, slices.Concat(confirmingChannel(1), consuming(1), publishing(1, "q", "m", []byte("x")))),
		steps(broker, delivering(ackFrame(1, false), 1, 1, []byte("y"))), steps(client, ackFrame(1, true))))
	f.Add(slices.Concat(steps(client, slices.Concat(method(1, wire.ChannelOpen, ""), method(1, wire.TxSelect, ""), consuming(1))),
		steps(broker, delivering(nil, 1, 1, nil)),
		steps(client, slices.Concat(publishing(1, "q", "m", nil), ackFrame(1, false), method(1, wire.TxRollback, ""), method(1, wire.TxCommit, ""))),
		steps(broker, slices.Concat(method(1, wire.TxCommitOk, ""), method(1, wire.ChannelClose, "\x01\x94\x00\x00\x3c\x00\x28")))))
	p := newIdleProxy(f)
	f.Fuzz(func(t *testing.T, input []byte) {
		var heard bytes.Buffer
		c := newDetachedConnection(p, &heard)
		// Only a publish's or return's own frames may be changed or kept back, so all others must pass.
		others := func(stream []byte) (n int) {
			for frame := range eachFrame(stream) {
				if m := frame.Method(); m != 0 && m != wire.BasicPublish && m != wire.BasicReturn {
					n += len(frame.Payload)
				}
			}
			return n
		}
		var up, down, forwarded []byte
		for len(input) >= 3 {
			size := min(int(input[2]), len(input)-3)
			raw := wire.Frame{Type: wire.FrameType(input[0] >> 1 & 3), Channel: uint16(input[1] & 3), Payload: input[3 : 3+size]}.Append(nil)
			if input[0]&1 == client {
				up = append(up, raw...)
				forwarded, _, _ = c.requests(forwarded, raw)
			} else {
				down = append(down, raw...)
				c.replies(raw)
				c.toClient.flush()
			}
			input = input[3+size:]
		}
		c.abandonPublishes()
		c.brokerGone()
		c.toClient.close()
		if others(forwarded) != others(up) || others(heard.Bytes()) != others(down) {
			t.Errorf("%x became %x, and %x became %x", up, forwarded, down, heard.Bytes())
		}
		if c.unacked.Load() != 0 || p.assembling.Load() != 0 {
			t.Errorf("%d deliveries and %d bytes were left", c.unacked.Load(), p.assembling.Load())
		}
	})
}
