package wiretap

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/wire"
)

// handshakeTimeout is RabbitMQ's own limit on a handshake.
const handshakeTimeout = 10 * time.Second

// The protocol headers, other than wire.ProtocolHeader, that the tap recognises.
const (
	header09     = "AMQP\x01\x01\x00\x09" // which RabbitMQ treats as 0-9-1
	header10     = "AMQP\x00\x01\x00\x00"
	header10SASL = "AMQP\x03\x01\x00\x00"
)

// serve handles one client connection until it ends.
func (p *Proxy) serve(ctx context.Context, socket net.Conn) {
	defer socket.Close()
	c := newConnection(p, socket)
	keep := context.AfterFunc(ctx, func() { _ = socket.Close() })
	header, err := c.exchangeHeaders(ctx)
	keep()
	if err != nil {
		// A TCP health check connects and closes without sending anything, which is not worth a warning.
		if ctx.Err() == nil && (header != "" || !errors.Is(err, io.EOF)) {
			p.refusalLog.Do(func() { p.log.Warn("the wire tap turned a client away", "client", socket.RemoteAddr(), "error", err) })
		}
		return
	}
	defer c.broker.Socket.Close()
	c.describe(func(v *Connection) {
		v.Broker, v.Untracked = c.broker.Socket.RemoteAddr().String(), untrackable(header)
	})
	defer p.list(c)()
	if untrackable(header) == "" {
		c.track(ctx)
	} else {
		c.relay(ctx, header)
	}
}

// untrackable names a protocol that the tap cannot follow, and is empty for AMQP 0-9-1.
func untrackable(header string) string {
	switch header {
	case wire.ProtocolHeader, header09:
		return ""
	case header10, header10SASL:
		return "AMQP 1.0"
	}
	return "another version of AMQP"
}

// exchangeHeaders reads the client's protocol header and finds a node that answers it.
func (c *connection) exchangeHeaders(ctx context.Context) (header string, err error) {
	_ = c.client.Socket.SetDeadline(time.Now().Add(handshakeTimeout)) // Only a closed socket fails, and so will the read.
	raw := make([]byte, len(wire.ProtocolHeader))
	if _, err := io.ReadFull(c.client.Conn, raw); err != nil {
		return "", err
	}
	if header = string(raw); !strings.HasPrefix(header, "AMQP") {
		_, _ = io.WriteString(c.client.Conn, wire.ProtocolHeader) // As a broker does, before it hangs up.
		return header, errors.New("it does not speak AMQP; if it uses amqps://, give the wire tap a certificate")
	}
	_ = c.client.Socket.SetDeadline(time.Time{})

	secured, isTLS := c.client.Conn.(*tls.Conn)
	remote := !isLoopback(c.client.Socket.RemoteAddr())
	// Tracker presents its own certificate only for local or verified clients, or anyone could pass a broker's certificate check.
	certify := !remote || isTLS && len(secured.ConnectionState().VerifiedChains) > 0
	c.broker, err = c.proxy.dialer.Stream(ctx, certify, func(node link.Stream) error {
		if c.proxy.isSelf(node.Socket) {
			return errors.New("that is the wire tap's own address, not the broker's")
		}
		if _, err := node.Conn.Write(raw); err != nil {
			return err
		}
		c.fromBroker = newFrameReader(node.Conn, &c.proxy.pools)
		return c.fromBroker.fill()
	})
	if err != nil {
		return header, fmt.Errorf("no broker took it: %w", err)
	}
	c.guard.certified = c.broker.Certified
	if remote && isLoopback(c.broker.Socket.RemoteAddr()) {
		c.guard.loopbackUsers = c.proxy.options.LoopbackUsers
	}
	return header, nil
}

func isLoopback(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// isSelf reports whether a socket leads back to the tap, which would then connect to itself without end.
func (p *Proxy) isSelf(socket net.Conn) bool {
	own, _ := p.Addr().(*net.TCPAddr)
	near, _ := socket.LocalAddr().(*net.TCPAddr)
	far, _ := socket.RemoteAddr().(*net.TCPAddr)
	return far.Port == own.Port && (far.IP.Equal(own.IP) || own.IP.IsUnspecified() && (far.IP.IsLoopback() || far.IP.Equal(near.IP)))
}
