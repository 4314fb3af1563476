package wiretap

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// end is one side of a connection that a test speaks frame by frame.
type end struct {
	net.Conn
	t      testing.TB
	frames *wire.Reader
}

func newEnd(t testing.TB, conn net.Conn) *end {
	t.Cleanup(func() { _ = conn.Close() })
	testkit.OK(t, conn.SetDeadline(time.Now().Add(testkit.Timeout)))
	return &end{conn, t, wire.NewReader(conn, 1<<20)}
}

func dialEnd(t testing.TB, address, header string) *end {
	t.Helper()
	e := newEnd(t, testkit.Must(new(net.Dialer).DialContext(t.Context(), "tcp", address)))
	e.say([]byte(header))
	return e
}

func (e *end) say(frames ...[]byte) {
	e.t.Helper()
	_, err := e.Write(slices.Concat(frames...))
	testkit.OK(e.t, err)
}

func (e *end) next() wire.Frame {
	e.t.Helper()
	frame, err := e.frames.Next()
	testkit.OK(e.t, err)
	return frame
}

// until skips frames up to a method.
func (e *end) until(method wire.Method) wire.Frame {
	e.t.Helper()
	for {
		if frame := e.next(); frame.Method() == method {
			return frame
		}
	}
}

// hear requires exactly these frames next.
func (e *end) hear(frames ...[]byte) {
	e.t.Helper()
	for want := slices.Concat(frames...); len(want) > 0; {
		got := e.next().Append(nil)
		if !bytes.HasPrefix(want, got) {
			e.t.Fatalf("got the frame %.100q, want %.100q", got, want)
		}
		want = want[len(got):]
	}
}

// read takes bytes from a connection on which no frame has been read.
func (e *end) read(n int) string {
	e.t.Helper()
	got := make([]byte, n)
	_, err := io.ReadFull(e.Conn, got)
	testkit.OK(e.t, err)
	return string(got)
}

const (
	connectionStart wire.Method = 10<<16 | 10
	connectionTune  wire.Method = 10<<16 | 30
	confirmSelectOk wire.Method = 85<<16 | 11
	noTable                     = "\x00\x00\x00\x00"
	testFrameMax                = 131072
)

func short(s string) string { return string(append([]byte{byte(len(s))}, s...)) }
func long(s string) string  { return string(binary.BigEndian.AppendUint32(nil, uint32(len(s)))) + s }

func method(channel uint16, m wire.Method, arguments string) []byte {
	payload := append(binary.BigEndian.AppendUint32(nil, uint32(m)), arguments...)
	return wire.Frame{Type: wire.FrameMethod, Channel: channel, Payload: payload}.Append(nil)
}

func startOk(mechanism, response string) []byte {
	return method(0, wire.ConnectionStartOk, noTable+short(mechanism)+long(response)+short("en_US"))
}

// opening is the rest of a client's handshake, with a heartbeat of 60 s.
func opening(vhost string) []byte {
	return slices.Concat(method(0, wire.ConnectionTuneOk, "\x00\x10\x00\x02\x00\x00\x00\x3c"), method(0, wire.ConnectionOpen, short(vhost)+"\x00\x00"))
}

func confirmingChannel(channel uint16) []byte {
	return slices.Concat(method(channel, wire.ChannelOpen, "\x00"), method(channel, wire.ConfirmSelect, "\x00"))
}

func publishing(channel uint16, key, messageID string, body []byte) []byte {
	properties := testkit.Must(wire.Properties{MessageID: messageID}.Append(nil))
	return appendContent(testkit.Must(wire.Publish{RoutingKey: key}.Append(nil, channel)), channel, properties, body, testFrameMax)
}

func consuming(channel uint16) []byte {
	return method(channel, wire.BasicConsume, "\x00\x00"+short("q")+short("c")+"\x08"+noTable)
}

func delivering(out []byte, channel uint16, tag uint64, body []byte) []byte {
	out = append(out, method(channel, wire.BasicDeliver, short("c")+string(binary.BigEndian.AppendUint64(nil, tag))+"\x00\x00\x00")...)
	return appendContent(out, channel, nil, body, testFrameMax)
}

func heartbeat() []byte { return wire.Frame{Type: wire.FrameHeartbeat}.Append(nil) }

// script is a tap whose broker is the test, for frames that a real one does not send on demand.
type script struct {
	*rig
	listener net.Listener
}

func newScript(t testing.TB) *script {
	s := &script{newLedgerRig(t, nil), testkit.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))}
	t.Cleanup(func() { _ = s.listener.Close() })
	s.start(Options{}, "amqp://"+s.listener.Addr().String())
	return s
}

func (s *script) exchangeHeaders(header string) (client, broker *end) {
	client = dialEnd(s.t, s.proxy.Addr().String(), header)
	broker = newEnd(s.t, testkit.Must(s.listener.Accept()))
	if got := broker.read(len(header)); got != header {
		s.t.Fatalf("the broker got the header %q", got)
	}
	return client, broker
}

// open gives a connection with channels 1 and 2, both with confirms.
func (s *script) open() (client, broker *end) {
	client, broker = s.exchangeHeaders(wire.ProtocolHeader)
	pass(broker, client, method(0, connectionStart, ""))
	pass(client, broker, startOk("PLAIN", "\x00ann\x00secret"), opening("v"))
	pass(broker, client, method(0, wire.ConnectionOpenOk, "\x00"))
	pass(client, broker, confirmingChannel(1), confirmingChannel(2))
	return client, broker
}

// pass requires frames to cross the tap unchanged.
func pass(from, to *end, frames ...[]byte) {
	from.t.Helper()
	from.say(frames...)
	to.hear(frames...)
}

// takeMessage reads a publish with one body frame, and returns its header and body frames.
func (e *end) takeMessage() []byte {
	e.until(wire.BasicPublish)
	header := e.next().Append(nil)
	return e.next().Append(header)
}

// login opens a connection to a real broker, with confirms on channels 1 and 2.
func (r *rig) login() *end {
	client := dialEnd(r.t, r.proxy.Addr().String(), wire.ProtocolHeader)
	client.until(connectionStart)
	client.say(startOk("PLAIN", "\x00guest\x00guest"))
	client.until(connectionTune)
	client.say(opening(r.Name))
	client.until(wire.ConnectionOpenOk)
	client.say(confirmingChannel(1), confirmingChannel(2))
	client.until(confirmSelectOk)
	client.until(confirmSelectOk)
	return client
}

// newIdleProxy gives a tap that is not run.
func newIdleProxy(t testing.TB) *Proxy {
	l := testkit.Must(ledger.Open(t.Context(), testkit.NewLedgerLocation(t), ledger.Options{}))
	p := testkit.Must(Listen(t.Context(), l, nil, Options{Address: "127.0.0.1:0"}))
	t.Cleanup(func() { testkit.OK(t, p.Close(), l.Close()) })
	return p
}

// newDetachedConnection gives an open connection with no sockets. Close its outbox.
func newDetachedConnection(p *Proxy, client io.Writer) *connection {
	c := &connection{proxy: p, admitted: true, channels: map[uint16]*channel{}, toClient: newOutbox(client, &p.pools, func(commitRange) {}, func() {})}
	c.view.Store(&Connection{})
	c.opened()
	go c.toClient.release()
	return c
}

func appendContent(dst []byte, channel uint16, properties, body []byte, frameMax int) []byte {
	var out wire.Outbox
	out.AddContent(channel, properties, body, frameMax)
	stream := bytes.NewBuffer(dst)
	_ = out.Flush(stream) // A buffer takes everything.
	return stream.Bytes()
}
