// Package pages is the dashboard: its handlers, and the websocket that keeps
// parts of each page up to date.
package pages

import (
	"bytes"
	"context"
	"net/http"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/static"
	"github.com/tracker/tracker/web/templates"
)

// Pages serves the dashboard.
type Pages struct {
	request.Services
	files *static.Files
	hub   *hub
}

// New builds the dashboard. Its pages are live until Run returns.
func New(services request.Services) *Pages {
	return &Pages{Services: services, files: static.New(), hub: newHub(func() <-chan struct{} { return nil })}
}

// Routes lists every page and action.
func (p *Pages) Routes() []request.Route {
	return []request.Route{
		request.Get("/static/*", auth.Anyone, p.staticFile),
		request.Get("/session", auth.Viewer, func(c echo.Context) error { return c.NoContent(http.StatusNoContent) }),
	}
}

// Run waits for ctx to end, and then stops rendering.
func (p *Pages) Run(ctx context.Context) error {
	<-ctx.Done()
	p.hub.stop()
	return nil
}

// SignIn draws the sign-in page.
func (p *Pages) SignIn(c echo.Context, status int, form request.SignIn) error {
	return p.draw(c, status, templates.SignIn(form))
}

// Error draws a page that says why a request failed.
func (p *Pages) Error(c echo.Context, failure *request.Error) error {
	return p.draw(c, failure.Status, templates.Failure(failure))
}

func (p *Pages) staticFile(c echo.Context) error {
	p.files.Serve(c.Response(), c.Request(), c.Param("*"))
	return nil
}

func (p *Pages) viewer(c echo.Context) templates.Viewer {
	return templates.Viewer{Environment: p.Name, Prefix: p.Prefix, Role: request.CallerOf(c).Role}
}

// context is the request's, with its viewer.
func (p *Pages) context(c echo.Context) context.Context {
	return templates.For(c.Request().Context(), p.viewer(c))
}

// draw renders before it answers, so that a failure is an error page and not half of this one.
func (p *Pages) draw(c echo.Context, status int, page templ.Component) error {
	var html bytes.Buffer
	if err := page.Render(p.context(c), &html); err != nil {
		return err
	}
	return c.HTMLBlob(status, html.Bytes())
}
