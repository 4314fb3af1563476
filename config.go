package tracker

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// DefaultRetry is the retry schedule unless Config.Retry gives another: re-sends after 30 s, 5 min, 30 min and 2 h.
const DefaultRetry = publisher.DefaultSchedule

// Config says which broker to track and where to keep the ledger. AMQP is required, and one of Data and Ledger.
type Config struct {
	// AMQP holds the URL of the broker, or one for each node of its cluster.
	AMQP []string
	// Data is the ledger's folder, which must be on a persistent local disk. One Tracker uses it at a time.
	Data string
	// Ledger is a postgres:// URL, in place of Data. Any number of Trackers can share it: see docs/nodes.md.
	Ledger string
	// Node is this Tracker's name among those. The default is the host's name.
	Node string
	// Name, such as "production", is shown on every page.
	Name string

	// Retry lists the delay and batch size of each re-send of a failed publish, as in DefaultRetry, or is "none".
	Retry string
	// ConfirmTimeout is how long a publish may go unanswered before it counts as lost. The default is 30 s.
	ConfirmTimeout time.Duration

	// Capture names the dead-letter queues to drain into the ledger, as docs/capture.md describes.
	Capture []string
	// Management is the URL of the broker's management API. It uses the first AMQP URL's login unless it has its own.
	Management string

	// Tap, if its Address is set, starts the wire tap.
	Tap Tap
	// Ignore has patterns of exchanges and queues whose traffic the wire tap forwards untouched, and does not record.
	Ignore []string

	// Retention says how long messages are kept.
	Retention Retention
	// NoContent has patterns of exchanges whose messages are recorded without properties or body, unless Tracker holds them.
	NoContent []string
	// Mask names more fields to mask, besides passwords, tokens, card numbers and the like. See docs/masking.md.
	Mask []string
	// Keys names business keys, each with the fields that may hold it, as in {"order": {"body.orderId", "header.order-id"}}. See docs/search.md.
	Keys map[string][]string
	// Links lead from a message's page to other systems. Each is like "Logs=https://logs.example.com/?q={correlation_id}".
	Links []string
	// Backups, if its Dir is set, has the ledger backed up on a schedule.
	Backups Backups

	// Tokens are API tokens from configuration. One that an earlier start had, and this one lacks, is revoked,
	// unless another Tracker that is running on the same Ledger has it.
	Tokens []Token
	// Teams are sets of queues and exchanges, by name, to which a role can be limited. See docs/access.md.
	Teams map[string]Team
	// ReadOnly makes everyone a viewer in the dashboard and the API, and pauses running jobs.
	ReadOnly bool

	// Stuck says when a message is stuck, and Alerts when and whom to notify.
	Stuck  Stuck
	Alerts Alerts

	// TLS is used for amqps and https URLs. Nil trusts the system's certificate authorities.
	TLS *tls.Config
	// Logger hears of connections and trouble. The default is slog.Default().
	Logger *slog.Logger
}

func (c *Config) settings() (config.Settings, error) {
	ignore, err := pattern.ParseList(c.Ignore)
	if err != nil {
		return config.Settings{}, fmt.Errorf("ignore: %w", err)
	}
	keys, err := config.ParseKeys(c.Keys)
	if err != nil {
		return config.Settings{}, err
	}
	teams, err := teamsOf(c.Teams)
	if err != nil {
		return config.Settings{}, err
	}
	var tokens []auth.ConfiguredToken
	for _, token := range c.Tokens {
		tokens = append(tokens, auth.ConfiguredToken{Name: token.Name, Role: actor.Role(token.Role), Teams: token.Teams, Secret: token.Secret})
	}
	return config.Settings{
		AMQP: c.AMQP, Data: c.Data, Ledger: strings.TrimSpace(c.Ledger), Member: ledger.Member{Name: c.Node, Release: config.Version},
		Name: c.Name, Retry: c.Retry, ConfirmTimeout: c.ConfirmTimeout, Capture: c.Capture, Management: c.Management,
		Tap: config.Tap(c.Tap), Retention: ledger.Retention{Age: c.Retention.Age, FailureAge: c.Retention.FailureAge, Bytes: c.Retention.Bytes},
		NoContent: c.NoContent, Mask: c.Mask, Links: c.Links, Backups: config.Backups(c.Backups), Tokens: tokens, ReadOnly: c.ReadOnly,
		Stuck: stuck.Thresholds(c.Stuck), Alerts: config.Alerts(c.Alerts), TLS: c.TLS, Logger: c.Logger, Sections: config.Sections{Ignore: ignore, Keys: keys, Teams: teams},
	}, nil
}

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
	// StopLimit is how long clients get to answer their deliveries when the Tracker closes.
	StopLimit time.Duration
}

// The retention unless Config gives another: 7 days, 30 days and 10 GiB.
const (
	DefaultRetentionAge        = config.DefaultRetentionAge
	DefaultRetentionFailureAge = config.DefaultRetentionFailureAge
	DefaultRetentionBytes      = config.DefaultRetentionBytes
)

// Unlimited lifts one limit of a Retention.
const Unlimited = config.Unlimited

// Retention says how long messages are kept. A zero field takes its default.
// A message that Tracker may have the only copy of is kept whatever it says.
type Retention struct {
	// Age and FailureAge run from a message's last event. Failures are dead, rejected or killed, and are kept at least as long as the rest.
	Age, FailureAge time.Duration
	// Bytes limits the ledger's size. The oldest messages go first, and failures last.
	Bytes int64
}

// Backups is a schedule of backups.
type Backups struct {
	// Dir should be on another disk than the ledger, and be used by no other Tracker.
	Dir string
	// Every is 6 hours by default.
	Every time.Duration
	// Keep is how many of the newest are kept; 4 by default.
	Keep int
}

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
	// Format is "json", "slack", "pagerduty" or "alertmanager". The default is JSON, except for Slack's and PagerDuty's own hosts.
	Format string
	// DashboardURL is where people reach the Handler. Without it, notifications have no link.
	DashboardURL string
	// CheckEvery is the time between checks of the broker and its queues, on which the alerts' own delays depend. The default is 5 s.
	CheckEvery time.Duration
}
