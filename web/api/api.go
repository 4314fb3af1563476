// Package api is the HTTP API. It refuses what it does not understand, by
// name, because an ignored condition would widen a replay or a kill.
// openapi.yaml describes it, and the command line uses its types.
package api

import (
	_ "embed"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/web/request"
)

// Root starts the path of every call.
const Root = "/api/v1"

//go:embed openapi.yaml
var description []byte

// Failure is the body of every error.
type Failure struct {
	Error string `json:"error"`
}

// API serves the calls.
type API struct {
	request.Services
	waiting waitingReports
	// importing keeps two imports from both finding a message absent, and bounds their memory.
	importing sync.Mutex
}

// New builds the API. Error reports that come before their messages are attached only while Run runs.
func New(services request.Services) *API { return &API{Services: services} }

// Routes lists every call.
func (a *API) Routes() []request.Route {
	routes := []request.Route{
		request.Get("/openapi.yaml", auth.Viewer, describe),

		request.Get("/messages", auth.Viewer, a.listMessages),
		request.Get("/messages/:id", auth.Viewer, a.getMessage),
		request.Get("/messages/:id/body", auth.Operator, a.getBody),
		request.Post("/messages/:id/reveal", auth.Operator, a.revealMessage),
		request.Post("/messages/:id/erase", auth.Admin, a.erase),
		request.Get("/groups", auth.Viewer, a.listGroups),
		request.Get("/stats", auth.Viewer, a.getStats),
		request.Get("/status", auth.Viewer, a.getStatus),
		request.Get("/connections", auth.Viewer, a.listConnections),
		request.Get("/audit.csv", auth.Viewer, a.getAudit).Streamed(),

		request.Get("/stuck", auth.Viewer, a.listStuck),
		request.Post("/stuck/copies", auth.Operator, a.sendCopy),
		request.Get("/check-up", auth.Viewer, a.getCheckup),
		request.Get("/alerts", auth.Viewer, a.listAlerts),
		request.Post("/alerts/test", auth.Admin, a.testWebhook),

		request.Post("/publish", auth.Publisher, a.publish).Limited(maxContentRequest),
		request.Post("/errors", auth.Publisher, a.reportError),

		request.Post("/replays", auth.Operator, a.replay).Limited(maxContentRequest),
		request.Get("/replays/:id", auth.Viewer, a.getJob),
		request.Post("/kills", auth.Operator, a.settle(ledger.VerbKill, a.Replays.Kill)),
		request.Post("/kills/:id/undo", auth.Operator, a.undo),
		request.Post("/restores", auth.Operator, a.settle(ledger.VerbRestore, a.Replays.Restore)),
		request.Get("/jobs", auth.Viewer, a.listJobs),
		request.Get("/jobs/:id", auth.Viewer, a.getJob),
		request.Post("/jobs/:id/pause", auth.Operator, a.steer(a.Replays.Pause)),
		request.Post("/jobs/:id/resume", auth.Operator, a.steer(a.Replays.Resume)),
		request.Post("/jobs/:id/cancel", auth.Operator, a.steer(a.Replays.Cancel)),

		request.Get("/export.jsonl", auth.Operator, a.export).Streamed(),
		request.Post("/imports", auth.Admin, a.importMessages).Limited(MaxImport),

		request.Get("/captures", auth.Viewer, a.listCaptures),
		request.Get("/captures/candidates", auth.Viewer, a.listCandidates),
		request.Post("/captures/start", auth.Admin, a.startCapture),
		request.Post("/captures/stop", auth.Admin, a.stopCapture),
		request.Post("/captures/hand-back", auth.Admin, a.handBack),
	}
	for i := range routes {
		routes[i].Path = Root + routes[i].Path
	}
	return routes
}

func describe(c echo.Context) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	return c.Blob(http.StatusOK, "application/yaml", description)
}

func answer[T any](c echo.Context, value T) error { return answerWith(c, http.StatusOK, value) }

// answerWith shows bytes that are not UTF-8 as U+FFFD. An export keeps them.
func answerWith[T any](c echo.Context, status int, value T) error {
	body, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return c.JSONBlob(status, append(body, '\n'))
}

// action starts the audit record of something that the caller does.
func action(c echo.Context, verb ledger.Verb, detail string) ledger.Action {
	who := request.OperatorOf(c)
	return ledger.Action{Verb: verb, Actor: who.Actor, Source: who.Source, Detail: detail}
}
