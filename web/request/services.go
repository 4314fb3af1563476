package request

import (
	"log/slog"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap"
)

// Services is what handlers work with.
type Services struct {
	// Name is the environment's name, such as "production". It may be empty.
	Name      string
	Prefix    Prefix
	Logger    *slog.Logger
	Ledger    *ledger.Ledger
	Publisher *tap.Publisher
	Replays   *replay.Service
	Captures  *capture.Service
}

// OperatorOf is the caller as audit records name them.
func OperatorOf(c echo.Context) replay.Operator {
	caller := CallerOf(c)
	return replay.Operator{Actor: caller.Name, Source: caller.Source}
}
