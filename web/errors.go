package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/api"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

const (
	// unreadBody is the key of a known caller's request body, without its limit.
	unreadBody   = "tracker.body"
	drainTimeout = 10 * time.Second
)

// showError answers a failed request in the form that its caller can use.
func (s *Server) showError(err error, c echo.Context) {
	r := c.Request()
	status, failure := explain(c, err)
	if away := s.queries.Away(); away != nil && status == http.StatusServiceUnavailable {
		failure.Error = away.Error()
	}
	if status == http.StatusInternalServerError && r.Context().Err() == nil {
		s.log.Error("request failed", "method", r.Method, "route", c.Path(), "error", err)
	}
	if c.Response().Committed {
		if c.IsWebSocket() {
			return
		}
		// Cutting the connection is the only way left to tell the caller that what it has is incomplete.
		panic(http.ErrAbortHandler)
	}
	header := c.Response().Header()
	header.Del("Content-Disposition")
	header.Del("Content-Type")
	signedOut := status == http.StatusUnauthorized
	if signedOut {
		header.Set("WWW-Authenticate", "Bearer")
	}
	wrongHost := s.checkHost(r)
	switch {
	case wrongHost != nil:
		// Not a page, which would tell another site the environment's name.
		err = c.JSON(http.StatusForbidden, api.Failure{Error: wrongHost.Error()})
	case fromProgram(c):
		err = refuse(c, status, failure)
	case signedOut && r.Method == http.MethodGet:
		err = c.Redirect(http.StatusSeeOther, s.signInThen(s.prefix.Path(r.URL.RequestURI())))
	case signedOut:
		err = s.drawSignIn(c, status, templates.SignIn{
			Next: s.localPath(pathOf(r.Referer())), Problem: "You were signed out, so nothing was done. Sign in and try again.",
		})
	default:
		err = s.pages.Error(c, status, failure.Error)
	}
	if err != nil {
		s.log.Debug("could not send an error", "error", err)
	}
}

// refuse answers a program, and then reads what a known caller is still sending. Many clients read nothing until they
// have sent everything, and would see only a reset if the connection were closed on them.
func refuse(c echo.Context, status int, failure api.Failure) error {
	body, err := json.Marshal(failure)
	if err != nil {
		return err
	}
	control := http.NewResponseController(c.Response())
	unread, known := c.Get(unreadBody).(io.Reader)
	sending := known && c.Request().ContentLength != 0 && control.EnableFullDuplex() == nil
	c.Response().Header().Set(echo.HeaderContentLength, strconv.Itoa(len(body)+1))
	if err := c.JSONBlob(status, append(body, '\n')); err != nil || !sending {
		return err
	}
	if err := errors.Join(control.Flush(), control.SetReadDeadline(time.Now().Add(drainTimeout))); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, unread)
	return err
}

// explain gives the status and the words for an error, or for one of the router's own refusals.
func explain(c echo.Context, err error) (int, api.Failure) {
	switch {
	case errors.Is(err, echo.ErrMethodNotAllowed):
		return http.StatusMethodNotAllowed, api.Failure{Error: "this address takes " + strings.TrimPrefix(c.Response().Header().Get("Allow"), "OPTIONS, ")}
	case errors.Is(err, echo.ErrNotFound) && fromProgram(c):
		return http.StatusNotFound, api.Failure{Error: "there is no such call; " + api.Root + "/openapi.yaml lists them"}
	case errors.Is(err, echo.ErrNotFound):
		return http.StatusNotFound, api.Failure{Error: "there is no page at this address"}
	}
	refused := route.Explain(err)
	return cmp.Or(map[refusal.Kind]int{
		refusal.Invalid: http.StatusBadRequest, refusal.SignedOut: http.StatusUnauthorized, refusal.Forbidden: http.StatusForbidden,
		refusal.NotFound: http.StatusNotFound, refusal.Conflict: http.StatusConflict, refusal.TooLarge: http.StatusRequestEntityTooLarge,
		refusal.Busy: http.StatusTooManyRequests, refusal.Unavailable: http.StatusServiceUnavailable, refusal.Upstream: http.StatusBadGateway,
	}[refused.Kind], http.StatusInternalServerError), api.Failure{Error: refused.Text, Field: refused.Field, Code: refused.Code}
}

// fromProgram reports whether a request wants JSON. A person who follows a link to a download gets a page.
func fromProgram(c echo.Context) bool {
	r := c.Request()
	if c.IsWebSocket() || r.URL.Path == "/ws" || strings.HasPrefix(r.Header.Get("Accept"), echo.MIMEApplicationJSON) {
		return true
	}
	forPrograms := strings.HasPrefix(r.URL.Path, "/api/") || r.URL.Path == metricsPath
	return forPrograms && r.Header.Get("Sec-Fetch-Mode") != "navigate"
}

// signInThen is the address of the sign-in page that leads back to a page.
func (s *Server) signInThen(page string) string {
	next := s.localPath(pathOf(page))
	if next == s.prefix.Path("/") {
		return s.prefix.Path(templates.SignInPath)
	}
	return s.prefix.Path(templates.SignInPath) + "?next=" + url.QueryEscape(next)
}

func pathOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.RequestURI()
}
