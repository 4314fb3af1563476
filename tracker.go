// Package tracker tracks RabbitMQ messages in an SQLite ledger, re-sends what it
// promised to deliver, and serves a dashboard for replaying what died.
//
// Open a Tracker, then publish through its Publisher, consume through a
// Consumer, and mount its Handler. Delivery is at least once.
package tracker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/consumer"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/web/request"
)

// ErrClosed is the error of a Tracker that has been closed.
var ErrClosed = publisher.ErrClosed

// Tracker is an open ledger, and everything that feeds it and acts on it. It is safe for concurrent use.
type Tracker struct {
	name       string
	readOnly   bool
	mask       mask.Rules
	links      []request.Link
	log        *slog.Logger
	dialer     *link.Dialer
	management *management.Client
	ledger     *ledger.Ledger
	access     *auth.Service
	publisher  *publisher.Publisher
	replays    *replay.Service
	captures   *capture.Service
	consumers  *consumer.Group
	checkup    *checkup.Checkup
	stuck      *stuck.Service
	alerts     *alert.Service
	// proxy is nil unless the wire tap is on.
	proxy *wiretap.Proxy

	mu sync.Mutex
	// stops ends what has been started, last first, so that nothing outlives what it uses.
	stops   []func() error
	closing bool
	close   func() error
}

// Open opens the ledger and starts work. It does not wait for the broker, which
// may be down: messages are accepted meanwhile. ctx bounds only the opening.
func Open(ctx context.Context, config Config) (*Tracker, error) {
	t := &Tracker{name: config.Name, readOnly: config.ReadOnly, log: cmp.Or(config.Logger, slog.Default())}
	t.close = sync.OnceValue(t.stop)
	if err := t.open(ctx, &config); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Tracker) open(ctx context.Context, config *Config) error {
	schedule, err := publisher.ParseSchedule(cmp.Or(config.Retry, DefaultRetry))
	if err != nil {
		return err
	}
	if t.mask, err = mask.New(config.Mask); err != nil {
		return err
	}
	if t.links, err = request.ParseLinks(config.Links); err != nil {
		return err
	}
	retention, err := config.Retention.limits()
	if err = errors.Join(err, config.Backups.prepare()); err != nil {
		return err
	}
	alerts, err := config.alertOptions()
	if err != nil {
		return err
	}
	switch {
	case config.ConfirmTimeout < 0:
		return errors.New("the confirm timeout cannot be negative")
	case config.Data == "":
		return errors.New("no data folder was given for the ledger")
	}
	if t.dialer, err = link.NewDialer(config.AMQP, link.Options{TLS: config.TLS}); err != nil {
		return err
	}
	if err := t.dialer.CheckCluster(ctx); err != nil {
		return err
	}
	t.start(func(ctx context.Context) error { t.dialer.WatchCluster(ctx, t.log); return nil })
	if config.Management != "" {
		if t.management, err = management.New(config.Management, management.Options{AMQP: config.AMQP[0], TLS: config.TLS}); err != nil {
			return err
		}
	}

	if t.ledger, err = ledger.Open(ctx, config.Data, ledger.Options{Logger: t.log, NoContent: config.NoContent, Mask: t.mask}); err != nil {
		return err
	}
	t.onClose(t.ledger.Close)
	if t.access, err = auth.Open(ctx, config.Data); err != nil {
		return err
	}
	t.onClose(t.access.Close)
	if err := t.access.Provision(ctx, actor.Actor{Name: "tracker", Source: "configuration"}, config.Tokens); err != nil {
		return err
	}
	t.captures, err = capture.New(t.ledger, t.dialer, capture.Options{Queues: config.Capture, Management: t.management, Logger: t.log})
	if err != nil {
		return err
	}
	if t.checkup, err = checkup.Open(ctx, t.ledger); err != nil {
		return err
	}
	t.publisher = publisher.NewPublisher(t.ledger, t.dialer, publisher.PublisherOptions{Schedule: schedule, ConfirmTimeout: config.ConfirmTimeout, Checkup: t.checkup, Logger: t.log})
	t.replays = replay.New(t.ledger, t.publisher, replay.Options{Captures: t.captures.Active, Logger: t.log})
	t.consumers = consumer.NewGroup(t.ledger, t.dialer, t.log)
	t.consumers.Checkup = t.checkup
	if err := t.openFindings(ctx, config.Stuck, alerts); err != nil {
		return err
	}
	if t.readOnly {
		if err := t.pauseJobs(ctx); err != nil {
			return err
		}
	}

	// Nothing starts until the last thing that can fail has been done.
	if config.Tap.Address != "" {
		if err := t.listen(ctx, config.Tap); err != nil {
			return err
		}
	}

	t.start(func(ctx context.Context) error { return t.ledger.Retain(ctx, retention) })
	if config.Backups.Dir != "" {
		t.start(func(ctx context.Context) error { return t.backUp(ctx, config.Data, config.Backups) })
	}
	t.startFindings()
	t.start(t.publisher.Run)
	t.start(t.captures.Run)
	t.start(t.replays.Run)
	if t.proxy != nil {
		t.start(t.proxy.Run)
	}
	return nil
}

// start runs a part until the Tracker closes. It reports false if that has begun.
func (t *Tracker) start(run func(context.Context) error) bool {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	if !t.onClose(func() error { cancel(); return <-done }) {
		cancel()
		return false
	}
	go func() {
		err := run(ctx)
		if ctx.Err() == nil && err != nil {
			t.log.Error("a part of Tracker has stopped", "error", err)
		} else if errors.Is(err, context.Canceled) {
			err = nil
		}
		done <- err
	}()
	return true
}

func (t *Tracker) onClose(stop func() error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closing {
		t.stops = append(t.stops, stop)
	}
	return !t.closing
}

// Close drains consumers, gives the broker a few seconds to confirm what has been published, and
// closes the ledger. Whatever is unconfirmed is sent after the next Open. It may be called again.
func (t *Tracker) Close() error { return t.close() }

func (t *Tracker) stop() (err error) {
	// Handlers may publish until they return.
	if t.consumers != nil {
		t.consumers.Close()
	}
	t.mu.Lock()
	t.closing = true
	t.mu.Unlock()
	for _, stop := range slices.Backward(t.stops) {
		err = errors.Join(err, stop())
	}
	return err
}
