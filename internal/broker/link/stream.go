package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
)

// Stream is a bare connection to one node, for a caller that speaks AMQP itself.
type Stream struct {
	// Conn is the socket, or TLS over it.
	Conn net.Conn
	// Socket is the one to close, because closing TLS writes and so can block.
	Socket net.Conn
	// Certified reports whether the node may have been shown Tracker's client certificate.
	Certified bool
}

// Stream connects to the first node for which handshake succeeds, and does not log in.
// Tracker's client certificate is offered only if certify is set.
func (d *Dialer) Stream(ctx context.Context, certify bool, handshake func(Stream) error) (Stream, error) {
	var stream Stream
	err := d.each(ctx, func(ctx context.Context, a address) error {
		opened, err := d.open(ctx, a, certify)
		if err != nil {
			return err
		}
		keep := context.AfterFunc(ctx, func() { _ = opened.Socket.Close() })
		err = handshake(opened)
		switch {
		case !keep():
			return ctx.Err()
		case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
			err = errHungUp
		case err == nil:
			stream = opened
			return nil
		}
		_ = opened.Socket.Close()
		return err
	})
	return stream, err
}

func (d *Dialer) open(ctx context.Context, a address, certify bool) (Stream, error) {
	config, err := a.tlsConfig(d.options.TLS)
	if err != nil {
		return Stream{}, err
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", a.hostPort())
	if err != nil || config == nil {
		return Stream{Conn: socket, Socket: socket}, err
	}
	if !certify {
		config.Certificates, config.GetClientCertificate = nil, nil
	}
	secured := tls.Client(socket, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return Stream{}, fmt.Errorf("TLS handshake: %w", err)
	}
	return Stream{Conn: secured, Socket: socket, Certified: len(config.Certificates) > 0 || config.GetClientCertificate != nil}, nil
}
