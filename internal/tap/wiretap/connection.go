package wiretap

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/wire"
)

const (
	// lingerLimit is how long one side gets to finish after the other has gone. A busy broker may have much left to read.
	lingerLimit = 30 * time.Second

	closedReason = "the client closed its connection"
)

// connection is one client and its connection to the broker.
type connection struct {
	proxy          *Proxy
	client, broker link.Stream
	fromBroker     *frameReader
	toClient       *outbox
	guard          guard
	// behind is set while the broker's frames may be old. It belongs to the goroutine that reads them.
	behind bool

	// sending is held from working out frames for the broker until they are written, and replying likewise for the client.
	// They let a stop put in frames of its own, and are taken before mu.
	sending, replying sync.Mutex

	view                          atomic.Pointer[Connection]
	published, delivered, unacked atomic.Int64

	lingering sync.Once
	linger    *time.Timer

	mu       sync.Mutex // guards the rest, and every channel
	admitted bool       // the login has passed the guard
	vhost    string
	tune     wire.Tune
	// peer is set once the broker has let the client in. Nothing is recorded before.
	peer     *peer
	channels map[uint16]*channel
	batch    *batch // nil between reads
	// ended is why the broker's side is over.
	ended    string
	lastBeat time.Time

	phase phase
	// requested counts the frames that the client has had forwarded during a stop.
	requested uint64
	// starved is set once a stop has cut the client off from a shared queue.
	starved bool
	// dropped is set once a stop has kept back one of its publishes.
	dropped bool
	// clientClosing is set once the client has asked to close the connection, and closeAnswered once it has answered the tap's close.
	clientClosing, closeAnswered bool
}

func newConnection(p *Proxy, socket net.Conn) *connection {
	c := &connection{proxy: p, client: link.Stream{Conn: socket, Socket: socket}, channels: map[uint16]*channel{}}
	if p.options.TLS != nil {
		c.client.Conn = tls.Server(socket, p.options.TLS)
	}
	c.view.Store(&Connection{Address: socket.RemoteAddr().String(), Since: time.Now(), TLS: p.options.TLS != nil})
	return c
}

// track forwards and records both directions until both have ended.
func (c *connection) track(ctx context.Context) {
	c.toClient = newOutbox(c.client.Conn, &c.proxy.pools, c.proxy.await, c.startLinger)
	var workers sync.WaitGroup
	workers.Go(c.toClient.release)
	workers.Go(func() {
		c.forwardReplies()
		c.brokerGone()
		c.toClient.close()
		c.hangUp(c.client)
	})
	c.proxy.unfinished.Add(1)
	finished := sync.OnceFunc(func() { c.proxy.unfinished.Add(-1) })
	limit := c.proxy.options.StopLimit
	defer context.AfterFunc(ctx, func() { time.AfterFunc(limit, c.cut) })()
	requestsEnded, stopped := make(chan struct{}), make(chan *stopper)
	keep := context.AfterFunc(ctx, func() {
		s := &stopper{connection: c, requestsEnded: requestsEnded, limit: time.Now().Add(limit), closing: min(closingTime, limit/2)}
		s.dismiss(finished)
		stopped <- s
	})

	clientLeft := c.forwardRequests()
	close(requestsEnded)
	finished()
	if !keep() {
		s := <-stopped
		s.leaveBroker()
	} else if clientLeft {
		c.clientGone("the client's connection dropped")
	}
	c.hangUp(c.broker)
	// Closing a socket that has unread bytes resets it, which could cost the client our last frames.
	_, _ = io.Copy(io.Discard, c.client.Conn)
	workers.Wait()
	c.endLinger()
}

func (c *connection) clientGone(why string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.channels {
		ch.leave(why)
	}
	c.record()
}

func (c *connection) brokerGone() {
	c.replying.Lock()
	defer c.replying.Unlock()
	why := "the connection to the broker dropped"
	c.mu.Lock()
	if c.phase == dismissed {
		why = stoppedReason
	}
	for _, ch := range c.channels {
		ch.incoming.release()
	}
	c.end(why)
	c.record()
	c.mu.Unlock()
	c.toClient.flush()
}

func (c *connection) end(why string) {
	c.ended = cmp.Or(c.ended, why)
	for _, ch := range c.channels {
		ch.end(why, nil)
	}
}

// hangUp tells one side that nothing more will come, and leaves it a moment to finish.
func (c *connection) hangUp(side link.Stream) {
	c.startLinger()
	if half, ok := side.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // It fails if that side has gone already.
	}
}

func (c *connection) startLinger() {
	c.lingering.Do(func() { c.linger = time.AfterFunc(lingerLimit, c.cut) })
}

func (c *connection) endLinger() {
	c.startLinger()
	c.linger.Stop()
}

func (c *connection) cut() { _, _ = c.client.Socket.Close(), c.broker.Socket.Close() }
