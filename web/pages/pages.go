// Package pages is the dashboard: its handlers, and the websocket that keeps
// parts of each page up to date.
package pages

import (
	"bytes"
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/static"
	"github.com/tracker/tracker/web/templates"
)

// Pages serves the dashboard.
type Pages struct {
	request.Services
	files   *static.Files
	hub     *hub
	started message.Instant
	sockets atomic.Int32
	// buffers are lent to sockets while they write.
	buffers sync.Pool
}

// New builds the dashboard. Its pages are live until Run returns.
func New(services request.Services) *Pages {
	return &Pages{Services: services, files: static.New(), hub: newHub(services.Ledger.Changed), started: services.Ledger.Now()}
}

// Routes lists every page and action.
func (p *Pages) Routes() []request.Route {
	routes := []request.Route{
		request.Get("/static/*", auth.Anyone, p.staticFile),
		request.Get("/session", auth.Viewer, func(c echo.Context) error { return c.NoContent(http.StatusNoContent) }),
		request.Get("/ws", auth.Viewer, p.socket).Streamed(),

		request.Get("/", auth.Viewer, p.overview),
		request.Get("/search", auth.Viewer, p.search),
		request.Get("/search/suggestions", auth.Viewer, p.suggest),
		request.Get("/dead", auth.Viewer, p.dead),
		request.Post("/dead/note", auth.Operator, p.saveNote),
		request.Get("/messages", auth.Viewer, p.list),
		request.Get("/messages/scan", auth.Viewer, p.scanOn),
		request.Get("/messages/:id", auth.Viewer, p.message),
		request.Post("/messages/:id", auth.Operator, p.message),
		request.Post("/messages/:id/erase", auth.Admin, p.erase),
		request.Get("/messages/:id/edit", auth.Operator, p.edit),
		request.Post("/messages/:id/edit", auth.Operator, p.reviewEdit),
		request.Post("/messages/:id/edit/replay", auth.Operator, p.replayEdit),

		request.Get("/jobs", auth.Viewer, p.jobList),
		request.Get("/jobs/:id", auth.Viewer, p.jobPage),
		request.Post("/jobs/:id/pause", auth.Operator, steer(p.Replays.Pause, "Paused. What had started is still sent.")),
		request.Post("/jobs/:id/resume", auth.Operator, steer(p.Replays.Resume, "Resumed.")),
		request.Post("/jobs/:id/cancel", auth.Operator, steer(p.Replays.Cancel, "Cancelled. The rest stay as they are.")),
		request.Post("/jobs/:id/undo", auth.Operator, p.undo),
		request.Get("/audit", auth.Viewer, p.audit),

		request.Get("/stuck", auth.Viewer, p.stuckPage),
		request.Post("/messages/:id/copy", auth.Operator, p.sendCopy),
		request.Get("/check-up", auth.Viewer, p.checkupPage),
		request.Get("/alerts", auth.Viewer, p.alertsPage),
		request.Post("/alerts/test", auth.Admin, p.testWebhook),

		request.Get("/capture", auth.Viewer, p.capturePage),
		request.Get("/capture/start", auth.Admin, p.askToCapture),
		request.Post("/capture/start", auth.Admin, p.startCapture),
		request.Post("/capture/stop", auth.Admin, p.stopCapture),
	}
	for _, verb := range []ledger.Verb{ledger.VerbReplay, ledger.VerbKill, ledger.VerbRestore} {
		routes = append(routes,
			request.Post("/messages/:id/"+string(verb), auth.Operator, p.click(verb)),
			request.Get("/"+string(verb), auth.Operator, p.preview(verb)),
			request.Post("/"+string(verb), auth.Operator, p.confirm(verb)))
	}
	return routes
}

// Run waits for ctx to end, and then stops rendering.
func (p *Pages) Run(ctx context.Context) error {
	<-ctx.Done()
	p.hub.stop()
	return nil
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
	return templates.Viewer{Environment: p.Name, Prefix: p.Prefix, Role: request.CallerOf(c).Role, ReadOnly: p.ReadOnly}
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
