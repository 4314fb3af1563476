package wiretap

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

func TestHandshakeIsTheClientsOwn(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	r := newRig(t, Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	user, _ := r.AddUser(testkit.Permissions{Configure: ".*", Write: ".*", Read: ".*"})
	const password = "a-password-to-look-for"
	r.Management("PUT", "users/"+user, map[string]string{"password": password, "tags": ""}, nil)

	for _, login := range []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}, &amqp.AMQPlainAuth{Username: user, Password: password}} {
		conn := r.dial(r.tapURL(), amqp.Config{SASL: []amqp.Authentication{login}, FrameSize: 9000, ChannelMax: 7, Heartbeat: 33 * time.Second})
		if c := conn.Config; c.FrameSize != 9000 || c.ChannelMax != 7 || c.Heartbeat != 33*time.Second || conn.Properties["product"] != "RabbitMQ" {
			t.Errorf("the tuning is %+v", c)
		}
		ch := testkit.Must(conn.Channel())
		testkit.OK(t, ch.Confirm(false))
		r.send(ch, "", "nowhere", note(login.Mechanism()))
		contains(t, r.items(login.Mechanism())[0].Events[0].Actor, user+" at ")
	}
	_, err := amqp.DialConfig(r.tapURL(), amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password + "!"}}})
	if refusal := new(amqp.Error); !errors.As(err, &refusal) || refusal.Code != amqp.AccessRefused {
		t.Errorf("a wrong password gives %v", err)
	}

	r.stop()
	for _, item := range r.items("") {
		log.Write(testkit.Must(r.ledger.Content(t.Context(), item.Content)).Properties)
		for _, e := range item.Events {
			log.WriteString(e.Actor + e.Reason)
		}
	}
	for _, file := range testkit.Must(filepath.Glob(filepath.Join(r.dir, "*"))) {
		log.Write(testkit.Must(os.ReadFile(file)))
	}
	if strings.Contains(log.String(), password) {
		t.Error("the password was logged or stored")
	}
}

func TestFailsOverWhenConnecting(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t, testkit.NewVHost(t))
	first, second := testkit.NewRelay(t, r.Addr), testkit.NewRelay(t, r.Addr)
	r.start(Options{}, r.URLVia(first.Addr()), r.URLVia(second.Addr()))
	closed := r.connect("before").NotifyClose(make(chan *amqp.Error, 1))
	first.Refuse(true)
	first.Cut()
	_ = testkit.Receive(t, closed)
	r.connect("after")
	testkit.Eventually(t, "one client, on the second node", func() bool {
		views := r.proxy.Connections()
		return len(views) == 1 && views[0].Broker == second.Addr()
	})
	second.Refuse(true)
	if _, err := amqp.Dial(r.tapURL()); err == nil {
		t.Error("a client connected with no broker")
	}
}

func TestTapDoesNotConnectToItself(t *testing.T) {
	t.Parallel()
	p := newIdleProxy(t)
	p.dialer = testkit.Must(link.NewDialer([]string{"amqp://" + p.Addr().String()}, link.Options{}))
	dialEnd(t, p.Addr().String(), wire.ProtocolHeader)
	socket := testkit.Must(p.listener.Accept())
	defer socket.Close()
	_, err := newConnection(p, socket).exchangeHeaders(t.Context())
	contains(t, errors.Join(err, io.EOF).Error(), "the wire tap's own address")
}

func TestFullTapTurnsClientsAway(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t, testkit.NewVHost(t))
	p := r.listen(Options{}, r.URL)
	p.slots = make(chan struct{}, 2)
	r.run(p)
	served, silent := r.connect("served"), dialEnd(t, p.Addr().String(), "")
	if _, err := amqp.Dial(r.tapURL()); err == nil {
		t.Error("a third client got in")
	}
	testkit.Must(served.Channel())
	testkit.OK(t, silent.Close())
	testkit.Eventually(t, "a free slot", func() bool { return len(p.slots) == 1 })
	r.connect("next")
}

func TestBadOptions(t *testing.T) {
	t.Parallel()
	for words, options := range map[string]Options{
		"needs an address": {}, "cannot listen": {Address: newIdleProxy(t).Addr().String()},
		"body limit": {Address: "127.0.0.1:0", BodyLimit: MaxBodyLimit + 1}, "grace period": {Address: "127.0.0.1:0", Grace: -1},
	} {
		_, err := Listen(t.Context(), nil, nil, options)
		contains(t, errors.Join(err, io.EOF).Error(), words)
	}
}

// farListener makes its clients look as if they were on another machine.
type farListener struct{ net.Listener }

type farConn struct{ *net.TCPConn }

func (l farListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	tcp, _ := conn.(*net.TCPConn)
	return farConn{tcp}, err
}

func (farConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 7), Port: 40000} }

func (r *rig) startFar(options Options, upstream string) {
	p := r.listen(options, upstream)
	p.listener = farListener{p.listener}
	r.run(p)
}

// checkGuestIsRefused requires that a client which dial connects from afar cannot be guest, but can be another user.
func (r *rig) checkGuestIsRefused(dial func(network, address string) (net.Conn, error)) {
	for _, login := range []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}, &amqp.AMQPlainAuth{Username: "guest", Password: "guest"}} {
		_, err := amqp.DialConfig(r.tapURL(), amqp.Config{SASL: []amqp.Authentication{login}, Dial: dial})
		if refusal := new(amqp.Error); !errors.As(err, &refusal) || refusal.Code != amqp.AccessRefused {
			r.t.Errorf("guest by %s: got %v", login.Mechanism(), err)
		}
	}
	user, url := r.AddUser(testkit.Permissions{})
	r.dial(r.throughTap(url), amqp.Config{Dial: dial})
	testkit.Eventually(r.t, "only "+user+" to be connected, from afar", func() bool {
		views := r.proxy.Connections()
		return len(views) == 1 && views[0].User == user && strings.HasPrefix(views[0].Address, "192.0.2.")
	})
}

func TestRemoteClientCannotBeGuest(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t, testkit.NewVHost(t))
	r.startFar(Options{}, r.URL)
	r.checkGuestIsRefused(nil)

	r.startFar(Options{LoopbackUsers: []string{}}, r.URL)
	r.connect("guest, on a broker that allows it")
}

func TestRefusedLoginNeverReachesTheBroker(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.stop()
	s.startFar(Options{}, "amqp://"+s.listener.Addr().String())
	saslInit := func(mechanism, response string) []byte {
		body := "\x02\x01\x00\x00\x00\x53\x41\xc0" + short("\x02\xa3"+short(mechanism)+"\xa0"+short(response))
		return append([]byte{0, 0, 0, byte(4 + len(body))}, body...)
	}
	guest := startOk("PLAIN", "\x00guest\x00guest")
	for _, c := range []struct {
		header  string
		login   []byte
		allowed bool
	}{
		{wire.ProtocolHeader, startOk("PLAIN", "\x00ann\x00p"), true},
		{wire.ProtocolHeader, startOk("PLAIN", "\x00\x00a token"), true},
		{header10SASL, saslInit("PLAIN", "\x00ann\x00p"), true},
		{wire.ProtocolHeader, guest, false},
		{wire.ProtocolHeader, startOk("PLAIN", "guest\x00guest\x00guest"), false},
		{wire.ProtocolHeader, startOk("ANONYMOUS", ""), false},
		{wire.ProtocolHeader, startOk("RABBIT-CR-DEMO", "guest"), false},
		{wire.ProtocolHeader, append(heartbeat(), guest...), false},
		{wire.ProtocolHeader, append([]byte("\x01\x00\x00\x00\x00\x00\x00?"), guest...), false},
		{header09, guest, false},
		{"AMQP\x01\x01\x08\x00", guest, false},
		{header10, []byte("open"), false},
		{header10SASL, saslInit("PLAIN", "\x00guest\x00guest"), false},
		{header10SASL, saslInit("ANONYMOUS", ""), false},
	} {
		client, broker := s.exchangeHeaders(c.header)
		client.say(c.login)
		broker.say(heartbeat())
		if c.allowed {
			if got := broker.read(len(c.login)); got != string(c.login) {
				t.Errorf("%q arrived as %q", c.login, got)
			}
		} else if got, _ := io.ReadAll(broker); len(got) > 0 {
			t.Errorf("after %q the broker got %q", c.header, got)
		}
		testkit.OK(t, client.Close(), broker.Close())
	}
}
