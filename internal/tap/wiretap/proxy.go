// Package wiretap is the wire tap: an AMQP 0-9-1 proxy that records the life of
// every message that passes through it.
//
// Each client has one connection to the broker and three goroutines. One
// forwards the client's frames and one the broker's. Each takes what a read
// brought, works out its events under the connection's lock, records them, and
// only then writes, so nothing can answer a message that the ledger has not been
// given. No socket is written under that lock. The third goroutine sends the
// confirms that had to wait for the ledger. A stop adds a fourth.
package wiretap

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/tap/bodies"
)

const (
	// DefaultBodyLimit is the largest message that RabbitMQ 4 takes by default.
	DefaultBodyLimit = 16 << 20
	// MaxBodyLimit is the highest BodyLimit, and the largest message that RabbitMQ 3 takes by default.
	MaxBodyLimit = 128 << 20
	// DefaultGrace is how long a rejected message has to come back.
	DefaultGrace = 15 * time.Minute
	// clientLimit counts the clients that have yet to log in as well.
	clientLimit = 20_000
)

// Options are the wire tap's settings. Only Address is needed.
type Options struct {
	// Address is the host and port to listen on.
	Address string
	// TLS, if set, is what clients must connect with. The Dialer decides on TLS to the broker.
	TLS *tls.Config
	// BodyLimit is the largest body that is stored. A larger one is tracked but cannot be replayed.
	BodyLimit int
	// Grace is how long a rejected message has to come back before it is called dead.
	Grace time.Duration
	// StopLimit is how long clients get to finish when the tap stops. Zero means MinStopLimit.
	StopLimit time.Duration
	// LoopbackUsers are the broker's loopback_users. Nil means guest; an empty list means none.
	LoopbackUsers []string
	// Discards reports whether a queue is known to drop what is rejected, having no dead-letter exchange.
	Discards func(ctx context.Context, vhost, queue string) (bool, error)
	// Ignore, if set, is asked for each message whether an exchange or queue is one to forward untouched and not record.
	Ignore func(vhost, name string) bool
	// Captures reports whether a queue is captured, and so is one for messages that have failed.
	Captures func(vhost, queue string) bool
	// Formats gives the custom error formats now in force. It may be nil.
	Formats func() format.CustomFormats
	// Bodies, if set, tells a copied id from its own message. The publisher must have the same one.
	Bodies *bodies.Index
	// Checkup hears how clients behave, and what they declare.
	Checkup *checkup.Checkup
	Logger  *slog.Logger
}

// Proxy is a listening wire tap.
type Proxy struct {
	options  Options
	ledger   *ledger.Ledger
	dialer   *link.Dialer
	listener net.Listener
	log      *slog.Logger
	checkup  *checkup.Checkup
	// refusalLog keeps a fleet that is reconnecting to a dead broker from flooding the log.
	refusalLog rate.Sometimes

	slots         chan struct{} // one for each client
	pools         pools
	fingerprints  fingerprinter
	deliveries    deliveryIndex
	failures      idCache    // failed publishes, which a confirmed republish resolves
	abandoned     idCache    // unconfirmed publishes of closed channels, which the client may republish before they fail
	republishedAs idCache    // by an abandoned publish's id, its confirmed republish
	redeliverable idCache    // messages with no id that may be delivered again
	successes     *successes // nil unless the ledger is shared
	rejections    chan rejection
	assembling    atomic.Int64           // bytes reserved for bodies that have partly arrived
	unfinished    atomic.Int64           // connections whose handlers may still need the others during a stop
	overdue       atomic.Pointer[commit] // the last commit that a confirm gave up on

	mu          sync.Mutex
	connections map[*connection]struct{}
}

// Listen opens the port. Clients wait until Run is called.
func Listen(ctx context.Context, l *ledger.Ledger, dialer *link.Dialer, options Options) (*Proxy, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	options.BodyLimit, options.Grace = cmp.Or(options.BodyLimit, DefaultBodyLimit), cmp.Or(options.Grace, DefaultGrace)
	options.StopLimit = cmp.Or(options.StopLimit, MinStopLimit)
	if options.LoopbackUsers == nil {
		options.LoopbackUsers = []string{"guest"}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", options.Address)
	if err != nil {
		return nil, fmt.Errorf("the wire tap cannot listen: %w", err)
	}
	var kept *successes
	if l.IsShared() {
		kept = new(successes)
	}
	return &Proxy{
		successes: kept,
		options:   options, ledger: l, dialer: dialer, listener: listener, checkup: cmp.Or(options.Checkup, checkup.New()),
		log:          cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		refusalLog:   rate.Sometimes{First: 10, Interval: 10 * time.Second},
		slots:        make(chan struct{}, clientLimit),
		fingerprints: fingerprinter{maphash.MakeSeed()}, rejections: make(chan rejection, waitingRejections), connections: map[*connection]struct{}{},
	}, nil
}

// Check finds the mistakes that Listen would, without listening.
func (o *Options) Check() error {
	switch {
	case o.Address == "":
		return errors.New("the wire tap needs an address to listen on, such as 127.0.0.1:5673")
	case o.BodyLimit < 0 || o.BodyLimit > MaxBodyLimit:
		return fmt.Errorf("the wire tap's body limit (--tap-body-limit) must be from 1 to %d bytes, not %d", MaxBodyLimit, o.BodyLimit)
	case o.Grace < 0:
		return fmt.Errorf("the wire tap's grace period (--tap-grace) cannot be negative (%s)", o.Grace)
	case o.StopLimit != 0 && o.StopLimit < MinStopLimit:
		return fmt.Errorf("the wire tap's stop limit (--tap-stop-limit) must be a time of at least %s", MinStopLimit)
	}
	return nil
}

// Addr is the address that clients connect to.
func (p *Proxy) Addr() net.Addr { return p.listener.Addr() }

// Close frees the port of a Proxy that will not be run.
func (p *Proxy) Close() error { return p.listener.Close() }

// Run serves clients until ctx ends. It then takes no new ones, and closes each
// at a quiet moment within the StopLimit. The ledger must stay open until it returns.
func (p *Proxy) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = p.listener.Close() })()
	began, known := p.ledger.Now(), map[failure]bool{}
	p.resume(ctx, known)
	var recorder, clients sync.WaitGroup
	following, stopFollowing := context.WithCancel(ctx)
	if p.ledger.IsShared() {
		recorder.Go(func() { p.followFailures(following, began, known) })
	}
	recorder.Go(func() { p.recordRejections(ctx) })
	acceptLog := rate.Sometimes{Interval: time.Minute}
	for {
		socket, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil {
			// Running out of file descriptors must not end the connections that have one.
			acceptLog.Do(func() { p.log.Warn("the wire tap cannot accept a client", "error", err) })
			time.Sleep(100 * time.Millisecond)
			continue
		}
		select {
		case p.slots <- struct{}{}:
			clients.Go(func() { p.serve(ctx, socket); <-p.slots })
		default:
			_ = socket.Close()
			acceptLog.Do(func() { p.log.Warn("the wire tap is full, and turns new clients away", "limit", cap(p.slots)) })
		}
	}
	clients.Wait()
	stopFollowing()
	close(p.rejections)
	recorder.Wait()
	return nil
}

// Connection describes one client of the wire tap.
type Connection struct {
	// Name and Product are what the client says of itself, and may be empty.
	Name, Product string
	User, VHost   string
	// Address is the client's, and Broker that of the node that it reached.
	Address, Broker string
	// Node is the Tracker that it is connected to. It is empty unless several share a ledger.
	Node  string
	Since time.Time
	TLS   bool
	// Untracked, such as "AMQP 1.0", says why the connection's messages are not recorded. It is empty if they are.
	Untracked string
	// Blocked is the broker's reason for not reading from the connection.
	Blocked string
	// Published and Delivered count messages so far; Unacked counts those that the client holds now.
	Published, Delivered, Unacked int64
}

// Connections lists the clients that are connected, oldest first.
func (p *Proxy) Connections() []Connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	list := make([]Connection, 0, len(p.connections))
	for c := range p.connections {
		view := *c.view.Load()
		view.Published, view.Delivered, view.Unacked = c.published.Load(), c.delivered.Load(), c.unacked.Load()
		list = append(list, view)
	}
	slices.SortFunc(list, func(a, b Connection) int { return a.Since.Compare(b.Since) })
	return list
}

// list shows a connection until the returned function is called.
func (p *Proxy) list(c *connection) (unlist func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connections[c] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.connections, c)
	}
}
