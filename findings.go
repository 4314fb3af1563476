package tracker

import (
	"context"
	"errors"
	"time"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/timetext"
)

// Stuck says when a message is stuck. A zero field takes its default.
type Stuck struct {
	// Undelivered is how long it may wait in its queue, and Unanswered how long a consumer may hold it. Both default to 5 minutes.
	Undelivered, Unanswered time.Duration
	// Deliveries is how many make a redelivery loop. The default is 10.
	Deliveries int
}

// Alerts sets up the built-in alerts, which docs/alerts.md lists.
type Alerts struct {
	// Thresholds replace defaults, as in "dead-count=10:500", "confirm-rate=99.9%:99%" or "gaps=off".
	Thresholds []string
	// Webhook is the URL that notifications are posted to. It is never shown or logged.
	Webhook string
	// Format is "json" or "slack". The default is JSON, except for Slack's own host.
	Format string
	// DashboardURL is where people reach the Handler. Without it, notifications have no link.
	DashboardURL string
}

// alertOptions checks the settings before anything is opened.
func (c *Config) alertOptions() (options alert.Options, err error) {
	options.Rules = alert.Rules(c.Backups.Every)
	if c.Alerts.Webhook != "" {
		options.Webhook, err = alert.NewWebhook(c.Alerts.Webhook, alert.Format(c.Alerts.Format), c.Name, c.Alerts.DashboardURL)
	} else if c.Alerts.Format != "" {
		err = errors.New("a webhook format is set, but no webhook")
	}
	return options, errors.Join(err, alert.Configure(options.Rules, c.Alerts.Thresholds, timetext.ParseDuration), stuck.Thresholds(c.Stuck).Check())
}

func (t *Tracker) openFindings(ctx context.Context, thresholds Stuck, options alert.Options) (err error) {
	t.stuck = stuck.New(t.ledger, t.checkup.Topology, t.publisher, t.replays, stuck.Options{Thresholds: stuck.Thresholds(thresholds), Logger: t.log})
	options.Stuck, options.Logger = t.stuck.Latest, t.log
	t.alerts, err = alert.Open(ctx, t.ledger, options)
	return err
}

// startFindings comes before what feeds the check-up, which is then saved after that has stopped.
func (t *Tracker) startFindings() {
	t.start(t.checkup.Run)
	t.start(t.stuck.Run)
	t.start(t.alerts.Run)
	if t.management != nil {
		t.start(func(ctx context.Context) error { return t.checkup.Topology.Follow(ctx, t.management) })
	}
}
