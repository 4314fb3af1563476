package request

import (
	"log/slog"
)

// Services is what handlers work with.
type Services struct {
	// Name is the environment's name, such as "production". It may be empty.
	Name   string
	Prefix Prefix
	Logger *slog.Logger
}
