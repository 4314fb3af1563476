package tracker

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/tracker/tracker/internal/tap/wiretap"
)

// Tap sets up the wire tap, an AMQP proxy that tracks any client. docs/wire-tap.md gives the defaults.
type Tap struct {
	// Address is the host and port that clients connect to.
	Address string
	// TLS, if set, is what clients must connect with.
	TLS *tls.Config
	// BodyLimit is the largest body that is stored. A larger one is tracked, and cannot be replayed.
	BodyLimit int
	// Grace is how long a rejected message has to come back before it is called dead.
	Grace time.Duration
	// LoopbackUsers are the broker's loopback_users, whom remote clients may not log in as. Nil means guest.
	LoopbackUsers []string
}

func (t *Tracker) listen(ctx context.Context, tap Tap) (err error) {
	options := wiretap.Options{
		Address: tap.Address, TLS: tap.TLS, BodyLimit: tap.BodyLimit, Grace: tap.Grace, LoopbackUsers: tap.LoopbackUsers, Logger: t.log,
		Checkup: t.checkup,
	}
	if t.management != nil {
		options.Discards = t.management.Discards
	}
	t.proxy, err = wiretap.Listen(ctx, t.ledger, t.dialer, options)
	return err
}

// TapAddr is where the wire tap listens, or nil if it is off.
func (t *Tracker) TapAddr() net.Addr {
	if t.proxy == nil {
		return nil
	}
	return t.proxy.Addr()
}
