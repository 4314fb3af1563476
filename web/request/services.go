package request

import (
	"log/slog"

	"github.com/tracker/tracker/internal/ledger"
)

// Services is what handlers work with.
type Services struct {
	// Name is the environment's name, such as "production". It may be empty.
	Name   string
	Prefix Prefix
	Logger *slog.Logger
	Ledger *ledger.Ledger
}
