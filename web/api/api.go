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

	"github.com/tracker/tracker/internal/actor"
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
		request.Get("/openapi.yaml", actor.Viewer, describe),

		request.Get("/messages", actor.Viewer, a.listMessages),
		request.Get("/messages/:id", actor.Viewer, a.getMessage),
		request.Get("/messages/:id/body", actor.Operator, a.getBody),
		request.Post("/messages/:id/reveal", actor.Operator, a.revealMessage),
		request.Post("/messages/:id/erase", actor.Admin, a.erase),
		request.Get("/groups", actor.Viewer, a.listGroups),
		request.Get("/stats", actor.Viewer, a.getStats),
		request.Get("/status", actor.Viewer, a.getStatus),
		request.Get("/connections", actor.Viewer, a.listConnections),
		request.Get("/audit.csv", actor.Viewer, a.getAudit).Streamed(),

		request.Get("/stuck", actor.Viewer, a.listStuck),
		request.Post("/stuck/copies", actor.Operator, a.sendCopy),
		request.Get("/check-up", actor.Viewer, a.getCheckup),
		request.Get("/alerts", actor.Viewer, a.listAlerts),
		request.Post("/alerts/test", actor.Admin, a.testWebhook),

		request.Post("/publish", actor.Publisher, a.publish).Limited(maxContentRequest),
		request.Post("/errors", actor.Publisher, a.reportError),

		request.Post("/replays", actor.Operator, a.replay).Limited(maxContentRequest),
		request.Get("/replays/:id", actor.Viewer, a.getJob),
		request.Post("/kills", actor.Operator, a.settle(ledger.VerbKill, a.Replays.Kill)),
		request.Post("/kills/:id/undo", actor.Operator, a.undo),
		request.Post("/restores", actor.Operator, a.settle(ledger.VerbRestore, a.Replays.Restore)),
		request.Get("/jobs", actor.Viewer, a.listJobs),
		request.Get("/jobs/:id", actor.Viewer, a.getJob),
		request.Post("/jobs/:id/pause", actor.Operator, a.steer(a.Replays.Pause)),
		request.Post("/jobs/:id/resume", actor.Operator, a.steer(a.Replays.Resume)),
		request.Post("/jobs/:id/cancel", actor.Operator, a.steer(a.Replays.Cancel)),

		request.Get("/export.jsonl", actor.Operator, a.export).Streamed(),
		request.Post("/imports", actor.Admin, a.importMessages).Limited(MaxImport),

		request.Get("/captures", actor.Viewer, a.listCaptures),
		request.Get("/captures/candidates", actor.Viewer, a.listCandidates),
		request.Post("/captures/start", actor.Admin, a.startCapture),
		request.Post("/captures/stop", actor.Admin, a.stopCapture),
		request.Post("/captures/hand-back", actor.Admin, a.handBack),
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
	return ledger.Action{Verb: verb, Actor: who.Name, Source: who.Source, Detail: detail}
}
