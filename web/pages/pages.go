// Package pages is the dashboard: its handlers, and the websocket that keeps
// parts of each page up to date.
package pages

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/static"
	"github.com/tracker/tracker/web/templates"
)

// Pages serves the dashboard.
type Pages struct {
	ops *ops.Service
	// name is the environment's, such as "production". It may be empty.
	name    string
	prefix  templates.Prefix
	log     *slog.Logger
	files   *static.Files
	hub     *hub
	sockets atomic.Int32
	// buffers are lent to sockets while they write.
	buffers sync.Pool
}

// New builds the dashboard. Its pages are live until Run returns.
func New(acts *ops.Service, queries *query.Service, name string, prefix templates.Prefix, log *slog.Logger) *Pages {
	return &Pages{ops: acts, name: name, prefix: prefix, log: log, files: static.New(), hub: newHub(queries.Changed)}
}

func read(ctx context.Context) *query.Reader { return route.Reader(ctx) }

func caller(c echo.Context) actor.Actor { return route.Caller(c.Request().Context()) }

// Routes lists every page and action.
func (p *Pages) Routes() []route.Route {
	routes := []route.Route{
		route.Public(http.MethodGet, "/static/*", p.staticFile),
		route.Read("/session", func(c echo.Context) error { return c.NoContent(http.StatusNoContent) }),
		route.Read("/ws", p.socket).Streamed(),

		route.Read("/", p.overview),
		route.Read("/search", p.search),
		route.Read("/search/suggestions", p.suggest),
		route.Read("/dead", p.dead),
		route.Post("/dead/note", ops.Note, p.saveNote),
		route.Read("/messages", p.list),
		route.Read("/messages/scan", p.scanOn),
		route.Read("/messages/:id", p.message),
		route.Post("/messages/:id", ops.Reveal, p.message),
		route.Post("/messages/:id/erase", ops.Erase, p.erase),
		route.Get("/messages/:id/edit", ops.Reveal, p.edit),
		route.Post("/messages/:id/edit", ops.Reveal, p.reviewEdit),
		route.Post("/messages/:id/edit/replay", ops.Replay, p.replayEdit),

		route.Read("/jobs", p.jobList),
		route.Read("/jobs/:id", p.jobPage),
		route.Post("/jobs/:id/pause", ops.Steer, p.steer(query.VerbPause, "Paused. What had started is still sent.")),
		route.Post("/jobs/:id/resume", ops.Steer, p.steer(query.VerbResume, "Resumed.")),
		route.Post("/jobs/:id/cancel", ops.Steer, p.steer(query.VerbCancel, "Cancelled. The rest stay as they are.")),
		route.Post("/jobs/:id/undo", ops.Restore, p.undo),
		route.Read("/audit", p.audit),

		route.Read("/stuck", p.stuckPage),
		route.Post("/messages/:id/copy", ops.Replay, p.sendCopy),
		route.Read("/check-up", p.checkupPage),
		route.Read("/alerts", p.alertsPage),
		route.Post("/alerts/test", ops.TestWebhook, p.testWebhook),

		route.Read("/capture", p.capturePage),
		route.Get("/capture/start", ops.Capture, p.askToCapture),
		route.Post("/capture/start", ops.Capture, p.startCapture),
		route.Post("/capture/stop", ops.Capture, p.stopCapture),
	}
	for _, verb := range []query.Verb{query.VerbReplay, query.VerbKill, query.VerbRestore} {
		routes = append(routes,
			route.Post("/messages/:id/"+string(verb), ops.Act(verb), p.click(verb)),
			route.Get("/"+string(verb), ops.Act(verb), p.preview(verb)),
			route.Post("/"+string(verb), ops.Act(verb), p.confirm(verb)))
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
func (p *Pages) Error(c echo.Context, status int, text string) error {
	return p.draw(c, status, templates.Failure(status, text))
}

// SignInPage draws the ways to sign in.
func (p *Pages) SignInPage(c echo.Context, status int, form templates.SignIn) error {
	return p.draw(c, status, templates.SignInPage(form))
}

func (p *Pages) staticFile(c echo.Context) error {
	p.files.Serve(c.Response(), c.Request(), c.Param("*"))
	return nil
}

func (p *Pages) viewer(c echo.Context) templates.Viewer {
	return templates.Viewer{Environment: p.name, Prefix: p.prefix, Role: caller(c).Role, ReadOnly: p.ops.ReadOnly()}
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
