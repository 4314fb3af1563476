package testkit

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// Relay is a loopback TCP relay that fails on demand. It is safe for concurrent use.
type Relay struct {
	guarding atomic.Bool
	listener net.Listener
	workers  sync.WaitGroup

	mu          sync.Mutex
	changed     *sync.Cond
	target      string
	links       map[*link]struct{}
	refusing    bool
	withholding bool
	stalling    bool
	slice       int
	cue         *cue
}

// cue is some bytes that a client is expected to send.
type cue struct {
	text      []byte
	withholds bool
	seen      chan struct{}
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

// Redirect sends new connections to another host and port.
func (r *Relay) Redirect(target string) { r.change(func() { r.target = target }) }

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

// WithholdFrom starts withholding, once, just before the broker gets some bytes from a client, so that they go unanswered.
// The channel closes then.
func (r *Relay) WithholdFrom(text []byte) <-chan struct{} { return r.expect(text, true) }

// Expect is WithholdFrom that only watches. A relay looks for one text at a time, the latest.
func (r *Relay) Expect(text []byte) <-chan struct{} { return r.expect(text, false) }

func (r *Relay) expect(text []byte, withholds bool) <-chan struct{} {
	c := &cue{text, withholds, make(chan struct{})}
	r.change(func() { r.cue = c })
	return c.seen
}

// heed looks for the cue in what a client has just sent and what came before. It returns what to keep for the next look.
func (r *Relay) heed(before, sent []byte) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cue == nil {
		return nil
	}
	seen := slices.Concat(before, sent)
	if !bytes.Contains(seen, r.cue.text) {
		return seen[max(len(seen)-len(r.cue.text), 0):]
	}
	close(r.cue.seen)
	r.withholding, r.cue = r.withholding || r.cue.withholds, nil
	return nil
}

// Stall is Withhold in both directions.
func (r *Relay) Stall(stalling bool) { r.change(func() { r.stalling = stalling }) }

// Slice has bytes passed on in writes of at most size. Zero turns that off.
func (r *Relay) Slice(size int) { r.change(func() { r.slice = size }) }

// GuardPassiveDeclares makes the broker refuse a passive declare of a queue to a user without configure permission, as
// RabbitMQ 4.2.6 does. It clears the passive bit, so it is only for such users.
func (r *Relay) GuardPassiveDeclares() { r.guarding.Store(true) }

func clearPassiveBit(sent []byte) {
	if _, declare, found := bytes.Cut(sent, []byte{0, 50, 0, 10, 0, 0}); found && len(declare) > 0 && len(declare) > 1+int(declare[0]) {
		declare[1+int(declare[0])] &^= 1
	}
}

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
	r.mu.Lock()
	dialer, target := net.Dialer{Timeout: Timeout}, r.target
	r.mu.Unlock()
	broker, err := dialer.DialContext(context.Background(), "tcp", target)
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
	r.workers.Go(func() { r.pump(l, broker, client) })
	r.pump(l, client, broker)
}

// pump copies one direction. Any error means that the link is over.
func (r *Relay) pump(l *link, to, from net.Conn) {
	defer r.change(func() { r.drop(l) })
	buffer := make([]byte, 32<<10)
	var before []byte
	for {
		n, err := from.Read(buffer)
		if from == l.client {
			if before = r.heed(before, buffer[:n]); r.guarding.Load() {
				clearPassiveBit(buffer[:n])
			}
		}
		size := cmp.Or(r.awaitPassage(l, from == l.broker), len(buffer))
		for part := range slices.Chunk(buffer[:n], size) {
			if _, err := to.Write(part); err != nil {
				return
			}
		}
		if err != nil {
			return
		}
	}
}

// awaitPassage waits while bytes are kept back, and returns the size to slice them to.
func (r *Relay) awaitPassage(l *link, fromBroker bool) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		held := r.stalling || r.withholding && fromBroker
		if _, open := r.links[l]; !open || !held {
			return r.slice
		}
		r.changed.Wait()
	}
}
