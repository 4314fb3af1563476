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

	"github.com/tracker/tracker/internal/actor"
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
		request.Get("/static/*", actor.Anyone, p.staticFile),
		request.Get("/session", actor.Viewer, func(c echo.Context) error { return c.NoContent(http.StatusNoContent) }),
		request.Get("/ws", actor.Viewer, p.socket).Streamed(),

		request.Get("/", actor.Viewer, p.overview),
		request.Get("/search", actor.Viewer, p.search),
		request.Get("/search/suggestions", actor.Viewer, p.suggest),
		request.Get("/dead", actor.Viewer, p.dead),
		request.Post("/dead/note", actor.Operator, p.saveNote),
		request.Get("/messages", actor.Viewer, p.list),
		request.Get("/messages/scan", actor.Viewer, p.scanOn),
		request.Get("/messages/:id", actor.Viewer, p.message),
		request.Post("/messages/:id", actor.Operator, p.message),
		request.Post("/messages/:id/erase", actor.Admin, p.erase),
		request.Get("/messages/:id/edit", actor.Operator, p.edit),
		request.Post("/messages/:id/edit", actor.Operator, p.reviewEdit),
		request.Post("/messages/:id/edit/replay", actor.Operator, p.replayEdit),

		request.Get("/jobs", actor.Viewer, p.jobList),
		request.Get("/jobs/:id", actor.Viewer, p.jobPage),
		request.Post("/jobs/:id/pause", actor.Operator, steer(p.Replays.Pause, "Paused. What had started is still sent.")),
		request.Post("/jobs/:id/resume", actor.Operator, steer(p.Replays.Resume, "Resumed.")),
		request.Post("/jobs/:id/cancel", actor.Operator, steer(p.Replays.Cancel, "Cancelled. The rest stay as they are.")),
		request.Post("/jobs/:id/undo", actor.Operator, p.undo),
		request.Get("/audit", actor.Viewer, p.audit),

		request.Get("/stuck", actor.Viewer, p.stuckPage),
		request.Post("/messages/:id/copy", actor.Operator, p.sendCopy),
		request.Get("/check-up", actor.Viewer, p.checkupPage),
		request.Get("/alerts", actor.Viewer, p.alertsPage),
		request.Post("/alerts/test", actor.Admin, p.testWebhook),

		request.Get("/capture", actor.Viewer, p.capturePage),
		request.Get("/capture/start", actor.Admin, p.askToCapture),
		request.Post("/capture/start", actor.Admin, p.startCapture),
		request.Post("/capture/stop", actor.Admin, p.stopCapture),
	}
	for _, verb := range []ledger.Verb{ledger.VerbReplay, ledger.VerbKill, ledger.VerbRestore} {
		routes = append(routes,
			request.Post("/messages/:id/"+string(verb), actor.Operator, p.click(verb)),
			request.Get("/"+string(verb), actor.Operator, p.preview(verb)),
			request.Post("/"+string(verb), actor.Operator, p.confirm(verb)))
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
