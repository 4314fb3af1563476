// Package app wires Tracker's parts together, starts them, and stops them in the reverse order.
//
// A part runs until Close. If one ends with an error before that, Done closes, Err names it, and /readyz fails.
package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/environment"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/retry"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/bodies"
	"github.com/tracker/tracker/internal/tap/consumer"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
)

// App is an open ledger, and everything that feeds it and acts on it. It is safe for concurrent use.
type App struct {
	*lifecycle
	Access    *auth.Service
	Publisher *publisher.Publisher
	Consumers *consumer.Group

	settings     *config.Checked
	links        []query.Link
	keys         query.Keys
	dialer       *link.Dialer
	ledger       *ledger.Ledger
	replays      *replay.Service
	retries      *retry.Service
	captures     *capture.Service
	checkup      *checkup.Checkup
	stuck        *stuck.Service
	health       *health.Service
	alerts       *alert.Service
	environments *environment.Watcher
	queries      *query.Service
	ops          *ops.Service
	traffic      *ledger.Post[traffic]
	// management and proxy are nil unless the settings ask for them.
	management *management.Client
	proxy      *wiretap.Proxy

	reloading    sync.Mutex
	sections     atomic.Pointer[config.Sections]
	teamSettings atomic.Pointer[teamSettings]
}

// Open opens the ledger and starts work. It does not wait for the broker. ctx bounds only the opening.
func Open(ctx context.Context, settings config.Settings) (*App, error) {
	a, err := prepare(settings)
	if err != nil {
		return nil, err
	}
	a.lifecycle = newLifecycle(a.settings.Logger)
	a.setSections(&a.settings.Sections)
	// Nothing touches a queue until the last step that can fail has been done.
	for _, step := range []func(context.Context) error{a.dialer.CheckCluster, a.openStorage, a.openServices, a.openWatching, a.pauseJobs, a.openTap, a.openUseCases} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, a.Close())
		}
	}
	a.startParts()
	return a, nil
}

// Check finds the mistakes that Open would find before it reaches the broker or the disk.
func Check(settings config.Settings) error {
	a, err := prepare(settings)
	if err == nil {
		_, err = capture.New(nil, a.dialer, capture.Options{Queues: settings.Capture, Management: a.management})
		err = config.About("capture", err)
	}
	return err
}

func prepare(settings config.Settings) (*App, error) {
	checked, err := settings.Check()
	if err != nil {
		return nil, err
	}
	a := &App{settings: checked}
	return a, errors.Join(config.About("link", a.readLinks()), a.readBroker())
}

// Close drains consumers, whose handlers may publish until they return, and then stops the rest. It may be called again.
func (a *App) Close() error {
	a.end(ErrClosed) // /readyz fails first.
	if a.Consumers != nil {
		a.Consumers.Close()
	}
	return a.stop()
}

// TapAddr is where the wire tap listens, or nil if it is off.
func (a *App) TapAddr() net.Addr {
	if a.proxy == nil {
		return nil
	}
	return a.proxy.Addr()
}

func (a *App) readBroker() (err error) {
	s := a.settings
	if a.dialer, err = link.NewDialer(s.AMQP, link.Options{TLS: s.TLS}); err != nil {
		return config.About("amqp", err)
	}
	if s.Management != "" {
		if a.management, err = management.New(s.Management, management.Options{AMQP: s.AMQP[0], TLS: s.TLS}); err != nil {
			return config.About("management", err)
		}
	}
	return nil
}

func (a *App) openStorage(ctx context.Context) (err error) {
	s := a.settings
	if s.Backups.Dir != "" {
		if err := os.MkdirAll(s.Backups.Dir, 0o700); err != nil {
			return fmt.Errorf("cannot use the backup folder: %w", err)
		}
	}
	if a.ledger, err = ledger.Open(ctx, s.Location(), ledger.Options{Logger: a.log, NoContent: s.NoContentExchanges, Mask: s.MaskRules, Member: s.Member, Tokens: auth.Hashes(s.Tokens)}); err != nil {
		return err
	}
	a.OnClose(a.ledger.Close)
	a.resignAtStop()
	a.traffic = ledger.NewPost[traffic](a.ledger, "traffic")
	if a.Access, err = auth.Open(ctx, s.Location()); err != nil {
		return err
	}
	a.OnClose(a.Access.Close)
	a.Access.SetTeams(a.Sections().TeamGroups())
	return a.Access.Provision(ctx, configuration(), s.Tokens)
}

func (a *App) openServices(ctx context.Context) (err error) {
	s := a.settings
	formats := func() format.CustomFormats { return a.Sections().CustomFormats() }
	if a.captures, err = capture.New(a.ledger, a.dialer, capture.Options{Queues: s.Capture, Formats: formats, Management: a.management, Logger: a.log}); err != nil {
		return err
	}
	if a.checkup, err = checkup.Open(ctx, a.ledger); err != nil {
		return err
	}
	sending := publisher.Options{Schedule: s.Schedule, ConfirmTimeout: s.ConfirmTimeout, Checkup: a.checkup, Formats: formats, Logger: a.log}
	if s.Tap.Address != "" {
		sending.Bodies = bodies.NewIndex()
	}
	a.Publisher = publisher.NewPublisher(a.ledger, a.dialer, sending)
	blankSilences := func(ctx context.Context, blank func(string) string) error { return a.alerts.BlankSilences(ctx, blank) }
	a.replays = replay.New(a.ledger, a.Publisher, replay.Options{
		Topology: a.checkup.Topology, Management: a.management, Captures: a.captures.Active, Brokers: a.leadersBrokers, BlankState: blankSilences, Logger: a.log,
		Approvals: func() replay.ApprovalSettings { return a.Sections().Approvals() },
	})
	a.retries = retry.New(a.ledger, a.replays, retry.Options{ReadOnly: s.ReadOnly, Logger: a.log})
	a.retries.Configure(ctx, a.Sections().RetryRules())
	a.Consumers = consumer.NewGroup(a.ledger, a.dialer, a.log)
	a.Consumers.Checkup = a.checkup
	return nil
}

// pauseJobs keeps a read-only server from running a job that nobody could stop. Among several nodes, it leaves them to the others.
func (a *App) pauseJobs(ctx context.Context) error {
	if !a.settings.ReadOnly || a.ledger.IsShared() {
		return nil
	}
	jobs, err := a.ledger.OpenJobs(ctx)
	for i := 0; i < len(jobs) && err == nil; i++ {
		if jobs[i].State == ledger.JobRunning {
			err = a.replays.Pause(ctx, actor.Actor{Name: "read-only mode", Source: "configuration"}, jobs[i].ID)
		}
	}
	return err
}

func (a *App) openTap(ctx context.Context) (err error) {
	tap := a.settings.Tap
	if tap.Address == "" {
		return nil
	}
	options := wiretap.Options{
		Address: tap.Address, TLS: tap.TLS, BodyLimit: tap.BodyLimit, Grace: tap.Grace, LoopbackUsers: tap.LoopbackUsers, StopLimit: tap.StopLimit,
		Checkup: a.checkup, Captures: a.captures.Active, Bodies: a.Publisher.Bodies, Logger: a.log,
		Formats: func() format.CustomFormats { return a.Sections().CustomFormats() },
	}
	if a.management != nil {
		options.Discards = a.management.Discards
	}
	options.Ignore = func(vhost, name string) bool { return a.Sections().Ignore.Match(vhost, name) }
	a.checkup.Topology.Ignore = options.Ignore
	a.proxy, err = wiretap.Listen(ctx, a.ledger, a.dialer, options)
	return err
}

// startParts starts the check-up before what feeds it, so that it is saved after those have stopped.
func (a *App) startParts() {
	a.start("the cluster check", func(ctx context.Context) error { a.dialer.WatchCluster(ctx, a.log); return nil })
	a.lead("retention", func(ctx context.Context) error { return a.ledger.Retain(ctx, a.settings.Retention) })
	a.lead("the ledger's check", func(ctx context.Context) error { a.ledger.Scrub(ctx); return nil })
	if a.settings.Backups.Dir != "" {
		a.lead("the backup schedule", a.backUp)
	}
	a.lead("the index of keys", a.queries.IndexKeys)
	if a.ledger.IsShared() {
		a.start("the configured tokens", func(ctx context.Context) error {
			return a.Access.KeepProvisioned(ctx, configuration(), a.settings.Tokens)
		})
	}
	a.start("the check-up", a.checkup.Run)
	if a.ledger.IsShared() {
		a.lead("the saving of the check-up", a.checkup.Lead)
	}
	if a.management != nil {
		a.start("the topology reader", func(ctx context.Context) error { return a.checkup.Topology.Follow(ctx, a.management) })
	}
	a.start("the publisher", a.Publisher.Run)
	a.start("the news for other nodes", a.postTraffic)
	a.lead("capture", a.captures.Run)
	a.start("the watch on other environments", a.environments.Run)
	a.lead("error reports", a.ops.Run)
	if a.settings.ReadOnly && a.ledger.IsShared() {
		a.lead("the compensator", a.replays.Compensate)
	} else {
		a.lead("the job runner", a.replays.Run)
	}
	if a.ledger.IsShared() {
		a.lead("the search for unconfirmed publishes", func(ctx context.Context) error { return wiretap.SettleDeparted(ctx, a.ledger) })
	}
	a.lead("the retry rules", a.retries.Run)
	a.drainFromHere()
	if a.proxy != nil {
		a.start("the wire tap", a.proxy.Run)
	}
	// These stop before what they watch, so that a stop does not look like a fault.
	a.lead("the health check", a.health.Run)
	a.lead("alerting", a.alerts.Run)
	a.lead("the watch on requests for approval", a.watchRequests)
}
