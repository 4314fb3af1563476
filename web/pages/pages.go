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

// Routes lists every page and action.
func (p *Pages) Routes() []route.Route {
	routes := []route.Route{
		route.Public(http.MethodGet, "/static/*", p.staticFile),
		route.Read("/session", func(c echo.Context) error { return c.NoContent(http.StatusNoContent) }),
		route.Read("/ws", p.socket).Streamed(),

		route.Read("/", p.handle(p.overview)),
		route.Read("/search", p.handle(p.search)),
		route.Read("/search/suggestions", p.handle(p.suggest)),
		route.Read("/flow", p.handle(p.flowPage)),
		route.Read("/dead", p.handle(p.dead)),
		route.Post("/dead/note", ops.Note, p.handle(p.saveNote)),
		route.Read("/messages", p.handle(p.list)),
		route.Read("/messages/scan", p.handle(p.scanOn)),
		route.Read("/messages/:id", p.handle(p.message)),
		route.Post("/messages/:id", ops.Reveal, p.handle(p.message)),
		route.Post("/messages/:id/erase", ops.Erase, p.handle(p.erase)),
		route.Get("/messages/:id/edit", ops.Reveal, p.handle(p.edit)),
		route.Post("/messages/:id/edit", ops.Reveal, p.handle(p.reviewEdit)),
		route.Post("/messages/:id/edit/replay", ops.Replay, p.handle(p.replayEdit)),

		route.Read("/jobs", p.handle(p.jobList)),
		route.Read("/jobs/:id", p.handle(p.jobPage)),
		route.Post("/jobs/:id/pause", ops.Steer, p.handle(p.steer(query.VerbPause, "Paused. What had started is still sent."))),
		route.Post("/jobs/:id/resume", ops.Steer, p.handle(p.steer(query.VerbResume, "Resumed."))),
		route.Post("/jobs/:id/cancel", ops.Steer, p.handle(p.steer(query.VerbCancel, "Cancelled. The rest stay as they are."))),
		route.Post("/jobs/:id/undo", ops.Restore, p.handle(p.undo)),
		route.Post("/jobs/:id", ops.Reveal, p.handle(p.jobPage)),
		route.Post("/jobs/:id/approve", ops.Approve, p.handle(p.approve)),
		route.Post("/jobs/:id/decline", ops.Approve, p.handle(p.decline)),
		route.Post("/retry-rules/:id/pause", ops.SteerRule, p.handle(p.steerRule(query.VerbPauseRule, "The rule is paused. Its messages count as dead."))),
		route.Post("/retry-rules/:id/resume", ops.SteerRule, p.handle(p.steerRule(query.VerbResumeRule, "The rule is on again."))),
		route.Read("/audit", p.handle(p.audit)),
		route.Get("/erase", ops.Erase, p.handle(p.askToErase)),
		route.Post("/erase", ops.Erase, p.handle(p.previewErasure)),
		route.Post("/erase/start", ops.Erase, p.handle(p.startErasure)),

		route.Read("/queues", p.handle(p.queuesPage)),
		route.Read("/queue", p.handle(p.queuePage)),
		route.Read("/stuck", p.handle(p.stuckPage)),
		route.Post("/messages/:id/copy", ops.Replay, p.handle(p.sendCopy)),
		route.Read("/check-up", p.handle(p.checkupPage)),
		route.Read("/alerts", p.handle(p.alertsPage)),
		route.Post("/alerts/test", ops.TestWebhook, p.handle(p.testWebhook)),
		route.Post("/silences", ops.Silence, p.handle(p.silence)),
		route.Post("/silences/:id/end", ops.Silence, p.handle(p.endSilence)),

		route.Get("/access", ops.ManageAccess, p.handle(p.accessPage)),
		route.Post("/access/users", ops.ManageAccess, p.handle(p.addUser)),
		route.Post("/access/users/change", ops.ManageAccess, p.handle(p.changeUser)),
		route.Post("/access/users/reset", ops.ManageAccess, p.handle(p.resetPassword)),
		route.Post("/access/users/remove", ops.ManageAccess, p.handle(p.removeUser)),
		route.Post("/access/tokens", ops.ManageAccess, p.handle(p.createToken)),
		route.Post("/access/tokens/:id/change", ops.ManageAccess, p.handle(p.changeToken)),
		route.Post("/access/tokens/:id/revoke", ops.ManageAccess, p.handle(p.revokeToken)),

		route.Read("/capture", p.handle(p.capturePage)),
		route.Get("/capture/start", ops.Capture, p.handle(p.askToCapture)),
		route.Post("/capture/start", ops.Capture, p.handle(p.startCapture)),
		route.Post("/capture/stop", ops.Capture, p.handle(p.stopCapture)),
	}
	for _, verb := range []query.Verb{query.VerbReplay, query.VerbKill, query.VerbRestore} {
		routes = append(routes,
			route.Post("/messages/:id/"+string(verb), ops.Act(verb), p.handle(p.click(verb))),
			route.Get("/"+string(verb), ops.Act(verb), p.handle(p.preview(verb))),
			route.Post("/"+string(verb), ops.Act(verb), p.handle(p.confirm(verb))))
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
	who := route.Caller(c.Request().Context())
	viewer := templates.Viewer{Environment: p.name, Prefix: p.prefix, Role: who.Role, ReadOnly: p.ops.ReadOnly(), TeamRoles: who.Teams, View: who.View}
	if reader := read(c.Request().Context()); reader != nil {
		viewer.Teams = reader.Teams()
	}
	return viewer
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
