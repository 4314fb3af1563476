package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/wire"
)

// Options are a Dialer's settings beyond its URLs.
type Options struct {
	// TLS is used for amqps URLs, with their own TLS options laid over it.
	TLS *tls.Config
}

// Dialer connects to any node of one broker. It is safe for concurrent use.
type Dialer struct {
	addresses  []address
	options    Options
	lastGood   atomic.Int64
	membership membership
}

// NewDialer checks the URLs, which must all name one vhost. It does not connect.
func NewDialer(urls []string, options Options) (*Dialer, error) {
	if len(urls) == 0 {
		return nil, errors.New("no AMQP URL was given")
	}
	d := &Dialer{options: options, membership: membership{states: make([]nodeState, len(urls))}}
	for i, text := range urls {
		a, err := parseAddress(text)
		if err == nil {
			_, err = a.tlsConfig(options.TLS)
		}
		if err == nil && i > 0 && a.uri.Vhost != d.VHost() {
			err = fmt.Errorf("it names the vhost %q, but the first names %q", a.uri.Vhost, d.VHost())
		}
		if err != nil && len(urls) == 1 {
			return nil, fmt.Errorf("the AMQP URL: %w", err)
		} else if err != nil {
			return nil, fmt.Errorf("AMQP URL %d: %w", i+1, err)
		}
		d.addresses = append(d.addresses, a)
	}
	return d, nil
}

// VHost returns the vhost that the URLs name.
func (d *Dialer) VHost() string { return d.addresses[0].uri.Vhost }

// User returns the user name in the URL that last worked, or at first in the first.
func (d *Dialer) User() string { return d.addresses[d.lastGood.Load()].uri.Username }

// Dial tries each address once, starting from the last that worked. An empty
// vhost means that of the URLs, and name is shown in the broker's list of
// connections. onBlocked, which may be nil, is called like a channel's Handlers.
// The error wraps ErrLogin or ErrVHost if a node said so.
func (d *Dialer) Dial(ctx context.Context, vhost, name string, onBlocked func(blocked bool, reason string)) (*Link, error) {
	vhost = cmp.Or(vhost, d.VHost())
	if err := wire.CheckName("its name", vhost); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrVHost, err)
	}
	var link *Link
	err := d.each(ctx, func(ctx context.Context, a address) (err error) {
		link, err = d.connect(ctx, a, vhost, name, onBlocked)
		return err
	})
	return link, err
}

// each tries the addresses in turn, from the last that worked, each within its own time limit.
func (d *Dialer) each(ctx context.Context, try func(context.Context, address) error) error {
	var failures error
	first := int(d.lastGood.Load())
	for n := range d.addresses {
		i := (first + n) % len(d.addresses)
		limited, cancel := context.WithTimeout(ctx, d.addresses[i].timeout())
		err := d.admit(limited, i)
		if err == nil {
			err = try(limited, d.addresses[i])
		}
		cancel()
		if err == nil {
			d.lastGood.Store(int64(i))
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err = fmt.Errorf("cannot connect to %s: %w", d.addresses[i].hostPort(), explain(err))
		if failures != nil {
			err = fmt.Errorf("%w; %w", failures, err)
		}
		failures = err
	}
	return failures
}

func (d *Dialer) connect(ctx context.Context, a address, vhost, name string, onBlocked func(bool, string)) (*Link, error) {
	stream, err := d.open(ctx, a, true)
	if err != nil {
		return nil, err
	}
	t := newTransport(stream.Socket, stream.Conn, onBlocked)
	keep := context.AfterFunc(ctx, func() { t.abort(networkFailure(ctx.Err())) })
	conn, err := amqp.DialConfig(a.plainURL, amqp.Config{
		Vhost:      vhost,
		FrameSize:  MaxFrame, // as large as the broker allows, so that any header it took can be sent again
		Properties: amqp.Table{"product": "Tracker", "platform": "Go", "connection_name": name},
		Dial:       func(string, string) (net.Conn, error) { return t, nil },
	})
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		t.abort(networkFailure(err))
		<-t.done
		return nil, t.closeReason()
	}
	return &Link{conn: conn, transport: t, address: a.hostPort(), opening: newCtxLock()}, nil
}

// explain puts a failure to connect into words that say what to check.
func explain(err error) error {
	var closed *CloseError
	if errors.As(err, &closed) && closed.Cause == ConnectionClosed {
		switch {
		case closed.Code == amqp.AccessRefused:
			return fmt.Errorf("%w (%s); check both in the URL, and note that guest may log in only from the broker's own machine", ErrLogin, closed.Text)
		case closed.Code == amqp.NotAllowed && !strings.Contains(closed.Text, "connection limit"):
			return fmt.Errorf("%w (%s); check its name, in which a URL writes / as %%2F, and the user's permissions there", ErrVHost, closed.Text)
		}
		return err
	}
	var untrusted *tls.CertificateVerificationError
	var timeout net.Error
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("connection refused; is RabbitMQ running there?")
	case errors.As(err, &untrusted):
		return fmt.Errorf("its TLS certificate is not trusted; give its authority with --ca-file, or check cacertfile and server_name_indication in the URL: %w", untrusted.Err)
	case errors.As(err, &timeout) && timeout.Timeout():
		return errors.New("it did not answer in time")
	case errors.As(err, new(tls.RecordHeaderError)):
		return errors.New("it does not speak TLS; check the port, or use amqp://")
	case errors.Is(err, errHungUp):
		return errors.New("it hung up during the handshake; check that RabbitMQ is running and that this is its AMQP port")
	case errors.Is(err, wire.ErrMalformed), errors.Is(err, wire.ErrFrameTooLarge):
		return errors.New("it does not speak AMQP 0-9-1; check the port, and use amqps:// for TLS")
	}
	return err
}
