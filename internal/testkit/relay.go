package testkit

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// Relay is a loopback TCP relay that fails on demand. It is safe for concurrent use.
type Relay struct {
	listener net.Listener
	target   string
	workers  sync.WaitGroup

	mu          sync.Mutex
	changed     *sync.Cond
	links       map[*link]struct{}
	refusing    bool
	withholding bool
}

// link is one relayed connection.
type link struct {
	client, broker net.Conn
}

// NewRelay relays to the host and port in target until the test ends.
func NewRelay(t testing.TB, target string) *Relay {
	t.Helper()
	var config net.ListenConfig
	listener, err := config.Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, "start a relay", err)
	r := &Relay{listener: listener, target: target, links: map[*link]struct{}{}}
	r.changed = sync.NewCond(&r.mu)
	r.workers.Go(r.accept)
	t.Cleanup(func() {
		_ = listener.Close()
		r.Refuse(true)
		r.Cut()
		r.workers.Wait()
	})
	return r
}

// Addr is the host and port for clients.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// Connections counts the open connections.
func (r *Relay) Connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.links)
}

// Cut closes every open connection, and drops whatever was withheld.
func (r *Relay) Cut() {
	r.change(func() {
		for l := range r.links {
			r.drop(l)
		}
	})
}

// Refuse says whether new connections are closed at once. Open ones carry on.
func (r *Relay) Refuse(refusing bool) { r.change(func() { r.refusing = refusing }) }

// Withhold says whether bytes from the broker are kept back, on open and new
// connections. They flow on, in order, when it is turned off.
func (r *Relay) Withhold(withholding bool) { r.change(func() { r.withholding = withholding }) }

func (r *Relay) change(apply func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	apply()
	r.changed.Broadcast()
}

// drop needs the lock.
func (r *Relay) drop(l *link) {
	_, _ = l.client.Close(), l.broker.Close()
	delete(r.links, l)
}

func (r *Relay) accept() {
	for {
		client, err := r.listener.Accept()
		if err != nil {
			return
		}
		r.workers.Go(func() { r.serve(client) })
	}
}

func (r *Relay) serve(client net.Conn) {
	dialer := net.Dialer{Timeout: Timeout}
	broker, err := dialer.DialContext(context.Background(), "tcp", r.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client, broker}
	r.change(func() {
		r.links[l] = struct{}{}
		if r.refusing {
			r.drop(l)
		}
	})
	pump := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // Any error means that the link is over.
		r.change(func() { r.drop(l) })
	}
	r.workers.Go(func() { pump(broker, client) })
	pump(client, gate{r, l})
}

// gate reads from the broker, and sits on the result while the relay withholds.
type gate struct {
	relay *Relay
	link  *link
}

func (g gate) Read(p []byte) (int, error) {
	n, err := g.link.broker.Read(p)
	g.relay.mu.Lock()
	defer g.relay.mu.Unlock()
	for {
		if _, open := g.relay.links[g.link]; !open || !g.relay.withholding {
			return n, err
		}
		g.relay.changed.Wait()
	}
}
