// Package config is Tracker's settings, read and checked once. It opens nothing but the configuration file.
package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
)

// Unlimited lifts one limit of a retention.
const Unlimited = -1

// The retention unless the settings give another.
const (
	DefaultRetentionAge        = 7 * 24 * time.Hour
	DefaultRetentionFailureAge = 30 * 24 * time.Hour
	DefaultRetentionBytes      = 10 << 30
)

// minRetentionBytes catches a size that was meant in megabytes or gigabytes.
const minRetentionBytes = 8 << 20

// Settings are fixed from start to stop. The public tracker.Config describes each. A zero takes its default.
type Settings struct {
	AMQP                          []string
	Data, Name, Retry, Management string
	// Ledger is a PostgreSQL URL that takes the place of Data, and Member what this node tells the others there.
	Ledger                          string
	Member                          ledger.Member
	ConfirmTimeout                  time.Duration
	Capture, NoContent, Mask, Links []string
	Tap                             Tap
	Retention                       ledger.Retention
	Backups                         Backups
	Tokens                          []auth.ConfiguredToken
	ReadOnly                        bool
	Stuck                           stuck.Thresholds
	Alerts                          Alerts
	TLS                             *tls.Config
	Logger                          *slog.Logger
	// Sections are those at the start. The App has the current ones.
	Sections Sections
}

// Location is where the ledger is.
func (s *Settings) Location() string { return cmp.Or(s.Ledger, s.Data) }

// Tap sets up the wire tap, which is off without an Address.
type Tap struct {
	Address       string
	TLS           *tls.Config
	BodyLimit     int
	Grace         time.Duration
	LoopbackUsers []string
	StopLimit     time.Duration
}

// Backups is a schedule of backups, which is off without a Dir.
type Backups struct {
	Dir   string
	Every time.Duration
	Keep  int
}

// Alerts says when and whom to notify.
type Alerts struct {
	Thresholds                    []string
	Webhook, Format, DashboardURL string
	CheckEvery                    time.Duration
}

// Checked is settings that have no mistake, with their defaults filled in and their texts parsed.
type Checked struct {
	Settings
	Schedule           publisher.Schedule
	MaskRules          mask.Rules
	NoContentExchanges pattern.List
	AlertRules         []alert.Rule
	// Webhook is nil if there is none.
	Webhook *alert.Webhook
}

// Check reports every mistake that can be found without the broker or the disk.
func (s Settings) Check() (*Checked, error) {
	c := &Checked{Settings: s}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	var retry, masks, noContent, other error
	c.Schedule, retry = publisher.ParseSchedule(cmp.Or(s.Retry, publisher.DefaultSchedule))
	c.MaskRules, masks = mask.New(s.Mask)
	if c.NoContentExchanges, noContent = pattern.ParseList(s.NoContent); noContent != nil {
		noContent = fmt.Errorf("no-content: %w", noContent)
	}
	switch {
	case s.ConfirmTimeout < 0:
		other = errors.New("the confirm timeout cannot be negative")
	case s.Location() == "":
		other = errors.New("no data folder or database was given for the ledger")
	case s.Ledger != "" && s.Data != "":
		other = errors.New("both a data folder and a database were given for the ledger; give one")
	case s.Ledger != "":
		other = CheckLedger(s.Ledger)
	case ledger.IsDatabase(s.Data):
		other = errors.New("the data folder is a URL; give that as the ledger")
	default:
		_, other = ledger.Describe(s.Data)
	}
	if c.Member.Name == "" {
		c.Member.Name, _ = os.Hostname() // A node with no name is still told apart by its number.
	}
	if s.ReadOnly {
		c.Member.Priority = ledger.LastResort
	}
	err := errors.Join(About("retry", retry), About("mask", masks), noContent, other, c.checkTokens(), c.checkTap(), c.checkRetention(), c.checkBackups(), c.checkAlerts(), s.Stuck.Check())
	c.Member.Settings = c.Digest(&c.Sections)
	return c, err
}

// CheckLedger refuses what is no PostgreSQL URL, without quoting it.
func CheckLedger(url string) error {
	if !ledger.IsDatabase(url) {
		return About("ledger", errors.New("the ledger's URL must start with postgres://; for a ledger in a folder, give the data folder"))
	}
	_, err := ledger.Describe(url)
	return About("ledger", err)
}

// CheckAddress refuses a flag's value that is not a host and a port to listen on.
func CheckAddress(flag, address, example string) error {
	_, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return refusal.BadField(flag, "--%s %q must be a host and a port, such as %s", flag, address, example)
	}
	return nil
}

func (c *Checked) checkTap() error {
	if c.Tap.Address == "" {
		return nil
	}
	c.Tap.StopLimit = cmp.Or(c.Tap.StopLimit, wiretap.DefaultStopLimit)
	options := wiretap.Options{Address: c.Tap.Address, BodyLimit: c.Tap.BodyLimit, Grace: c.Tap.Grace, StopLimit: c.Tap.StopLimit}
	return cmp.Or(CheckAddress("tap", c.Tap.Address, "127.0.0.1:5673"), options.Check())
}

// checkRetention leaves a lifted limit as zero, which is how the ledger takes it.
func (c *Checked) checkRetention() error {
	r := &c.Retention
	switch {
	case r.Age < Unlimited || r.FailureAge < Unlimited:
		return errors.New("a retention age cannot be negative")
	case r.Bytes != Unlimited && r.Bytes != 0 && r.Bytes < minRetentionBytes:
		return About("max-size", errors.New("the ledger's size limit must be at least 8 MiB; check its unit"))
	}
	r.Age, r.FailureAge = max(cmp.Or(r.Age, DefaultRetentionAge), 0), max(cmp.Or(r.FailureAge, DefaultRetentionFailureAge), 0)
	r.Bytes = max(cmp.Or(r.Bytes, DefaultRetentionBytes), 0)
	return nil
}

func (c *Checked) checkBackups() error {
	switch b := &c.Backups; {
	case b.Every < 0 || b.Keep < 0:
		return errors.New("the time between backups and the number to keep cannot be negative")
	case b.Dir != "":
		b.Every, b.Keep = cmp.Or(b.Every, 6*time.Hour), cmp.Or(b.Keep, 4)
	case *b != Backups{}:
		return errors.New("a backup schedule needs a folder to write to")
	}
	return nil
}

func (c *Checked) checkAlerts() (err error) {
	c.AlertRules = alert.Rules(c.Backups.Every)
	if a := c.Alerts; a.Webhook != "" {
		c.Webhook, err = alert.NewWebhook(a.Webhook, alert.Format(a.Format), c.Name, a.DashboardURL)
	} else if a.Format != "" {
		err = errors.New("a webhook format is set, but no webhook")
	}
	if every := c.Alerts.CheckEvery; every != 0 && (every < 100*time.Millisecond || every > 10*time.Minute) {
		err = errors.Join(err, About("check-every", errors.New("the time between checks must be from 100ms to 10m")))
	}
	return errors.Join(err, About("alert", alert.Configure(c.AlertRules, c.Alerts.Thresholds)))
}
