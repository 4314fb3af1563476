package request

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// Error is a failure whose text is meant for the caller. A handler returns it,
// and the server shows it as JSON or as a page.
type Error struct {
	Status int
	Text   string
}

func (e *Error) Error() string { return e.Text }

// Errorf makes an Error with an HTTP status.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Text: fmt.Sprintf(format, args...)}
}

// Invalid makes an Error for bad input.
func Invalid(format string, args ...any) error { return Errorf(http.StatusBadRequest, format, args...) }

// Explain turns any error that a handler may return into a status and a
// sentence. The cause of an unexpected one is kept from the caller.
func Explain(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is larger than the limit of %d bytes", large.Limit)}
	}
	if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
		return &Error{routing.Code, http.StatusText(routing.Code)}
	}
	if refused := refusal.Of(err); refused != nil && refused.Kind == refusal.Invalid {
		return &Error{http.StatusBadRequest, refused.Text}
	} else if refused != nil {
		return &Error{http.StatusConflict, refused.Text}
	}
	switch {
	case errors.As(err, new(*alert.SendError)):
		return &Error{http.StatusBadGateway, err.Error()}
	case errors.Is(err, ledger.ErrNotFound):
		return &Error{http.StatusNotFound, err.Error()}
	case errors.Is(err, ledger.ErrHeld), errors.Is(err, alert.ErrNoWebhook):
		return &Error{http.StatusConflict, err.Error()}
	case errors.Is(err, ledger.ErrWrite):
		return &Error{http.StatusServiceUnavailable, err.Error()}
	case errors.Is(err, ledger.ErrClosed), errors.Is(err, publisher.ErrClosed):
		return &Error{http.StatusServiceUnavailable, "Tracker is stopping"}
	}
	return &Error{http.StatusInternalServerError, "Tracker could not do that; its log has the cause"}
}

// Unreadable makes an Error for input that could not be read or parsed, unless the cause is its size.
func Unreadable(what string, err error) error {
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return err
	}
	return Invalid("%s cannot be read: %.300s", what, err)
}
