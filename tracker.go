// Package tracker tracks RabbitMQ messages in a ledger, in SQLite or PostgreSQL, re-sends what it
// promised to deliver, and serves a dashboard for replaying what died.
//
// Open a Tracker, then publish through its Publisher, consume through a
// Consumer, and mount its Handler. Delivery is at least once.
package tracker

import (
	"context"
	"net"

	"github.com/tracker/tracker/internal/app"
)

// Tracker is an open ledger, and everything that feeds it and acts on it. It is safe for concurrent use.
type Tracker struct{ app *app.App }

// Open opens the ledger and starts work. It does not wait for the broker, which
// may be down: messages are accepted meanwhile. ctx bounds only the opening.
func Open(ctx context.Context, config Config) (*Tracker, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	opened, err := app.Open(ctx, settings)
	if err != nil {
		return nil, public(err)
	}
	return &Tracker{opened}, nil
}

// Close drains consumers, gives the broker a few seconds to confirm what has been published, and
// closes the ledger. Whatever is unconfirmed is sent after the next Open. It may be called again.
func (t *Tracker) Close() error { return public(t.app.Close()) }

// Done closes when the Tracker has been closed, or a part of it has failed for good. After a failure,
// the Handler's /readyz fails too: Close the Tracker, and open it again or end the program.
// A broker that is down or a disk that is full is no such failure, because Tracker waits those out.
func (t *Tracker) Done() <-chan struct{} { return t.app.Done() }

// Err is nil until Done closes. Then it is ErrClosed, or says which part failed and why.
func (t *Tracker) Err() error { return public(t.app.Err()) }

// TapAddr is where the wire tap listens, or nil if it is off.
func (t *Tracker) TapAddr() net.Addr { return t.app.TapAddr() }

// Backup copies the ledger in a data folder, or at a postgres:// URL, to a new file, whether or not a Tracker has it open.
// actor goes in the audit record. To restore, put the file in an empty data folder as ledger.db, or run `tracker copy` from it.
// It opens with jobs paused, and what was waiting to be sent dead.
func Backup(ctx context.Context, data, file, actor string) error {
	return public(app.Backup(ctx, data, file, actor))
}
