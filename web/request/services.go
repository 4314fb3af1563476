package request

import (
	"log/slog"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
)

// Services is what handlers work with.
type Services struct {
	// Name is the environment's name, such as "production". It may be empty.
	Name string
	// ReadOnly makes everyone a viewer.
	ReadOnly  bool
	Prefix    Prefix
	Logger    *slog.Logger
	Ledger    *ledger.Ledger
	Publisher *publisher.Publisher
	Replays   *replay.Service
	Captures  *capture.Service
	Stuck     *stuck.Service
	Checkup   *checkup.Checkup
	Alerts    *alert.Service
	// Mask says what pages, the API and searches hide.
	Mask mask.Rules
	// Links lead from a message's page to other systems.
	Links []Link
	// Connections lists the wire tap's clients. It is nil if the tap is off.
	Connections func() []wiretap.Connection
}
