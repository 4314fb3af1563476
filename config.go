package tracker

import (
	"crypto/tls"
	"log/slog"
	"time"

	"github.com/tracker/tracker/internal/tap/publisher"
)

// DefaultRetry is the retry schedule unless Config.Retry gives another.
const DefaultRetry = publisher.DefaultSchedule

// Config says which broker to track and where to keep the ledger. AMQP and Data are required.
type Config struct {
	// AMQP holds the URL of the broker, or one for each node of its cluster.
	AMQP []string
	// Data is the ledger's folder, which must be on a persistent local disk. One Tracker uses it at a time.
	Data string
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

	// Retention says how long messages are kept.
	Retention Retention
	// NoContent names exchanges whose messages are recorded without properties or body, unless Tracker holds them.
	NoContent []string
	// Mask names more fields to mask, besides passwords, tokens, card numbers and the like. See docs/masking.md.
	Mask []string
	// Links lead from a message's page to other systems. Each is like "Logs=https://logs.example.com/?q={correlation_id}".
	Links []string
	// Backups, if its Dir is set, has the ledger backed up on a schedule.
	Backups Backups

	// Tokens are API tokens from configuration. One that an earlier start had, and this one lacks, is revoked.
	Tokens []Token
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
