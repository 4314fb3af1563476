package web

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/web/api"
	"github.com/tracker/tracker/web/request"
)

// showError answers a failed request in the form that its caller can use.
func (s *Server) showError(err error, c echo.Context) {
	r, failure := c.Request(), request.Explain(unrouted(c, err))
	if failure.Status == http.StatusInternalServerError && r.Context().Err() == nil {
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
	signedOut := failure.Status == http.StatusUnauthorized
	if signedOut {
		header.Set("WWW-Authenticate", "Bearer")
	}
	wrongHost := s.checkHost(r)
	switch {
	case wrongHost != nil:
		// Not a page, which would tell another site the environment's name.
		err = c.JSON(http.StatusForbidden, api.Failure{Error: wrongHost.Error()})
	case fromProgram(c):
		err = c.JSON(failure.Status, api.Failure{Error: failure.Text})
	case signedOut && r.Method == http.MethodGet:
		err = c.Redirect(http.StatusSeeOther, s.signInThen(s.prefix.Path(r.URL.RequestURI())))
	case signedOut:
		err = s.drawSignIn(c, failure.Status, request.SignIn{
			Next: s.localPath(pathOf(r.Referer())), Problem: "You were signed out, so nothing was done. Sign in and try again.",
		})
	default:
		err = s.pages.Error(c, failure)
	}
	if err != nil {
		s.log.Debug("could not send an error", "error", err)
	}
}

// unrouted puts the router's own refusals into words.
func unrouted(c echo.Context, err error) error {
	switch {
	case errors.Is(err, echo.ErrMethodNotAllowed):
		return request.Errorf(http.StatusMethodNotAllowed, "this address takes %s", strings.TrimPrefix(c.Response().Header().Get("Allow"), "OPTIONS, "))
	case errors.Is(err, echo.ErrNotFound) && fromProgram(c):
		return request.Errorf(http.StatusNotFound, "there is no such call; %s/openapi.yaml lists them", api.Root)
	case errors.Is(err, echo.ErrNotFound):
		return request.Errorf(http.StatusNotFound, "there is no page at this address")
	}
	return err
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
		return s.prefix.Path(request.SignInPath)
	}
	return s.prefix.Path(request.SignInPath) + "?next=" + url.QueryEscape(next)
}

func pathOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.RequestURI()
}
