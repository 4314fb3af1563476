// Package api is the HTTP API. It refuses what it does not understand, by
// name, because an ignored condition would widen a replay or a kill.
// openapi.yaml describes it, and the command line uses its types.
package api

import (
	"context"
	_ "embed"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/route"
)

// Root starts the path of every call.
const Root = "/api/v1"

//go:embed openapi.yaml
var description []byte

// Failure is the body of every error.
type Failure struct {
	Error string `json:"error"`
	// Field names the input at fault, if one is.
	Field string       `json:"field,omitzero"`
	Code  refusal.Code `json:"code,omitzero"`
}

// API serves the calls.
type API struct {
	ops *ops.Service
	// name is the environment's, such as "production". It may be empty.
	name string
}

// New builds the API.
func New(acts *ops.Service, name string) *API { return &API{acts, name} }

// call is a request that the server has let through.
type call struct {
	echo.Context
	ctx  context.Context
	by   actor.Actor
	read *query.Reader
}

// TeamHeader limits a call to one team's view.
const TeamHeader = "Tracker-Team"

// IncompleteHeader says why an answer may lack messages.
const IncompleteHeader = "Tracker-Incomplete"

func serve(handle func(call) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		ctx := c.Request().Context()
		read := route.Reader(ctx)
		// It is set last, since this very call may be the one to find the damage.
		c.Response().Before(func() {
			if read == nil {
				return // A publisher reads nothing.
			}
			if why := read.Incomplete(ctx); why != "" {
				c.Response().Header().Set(IncompleteHeader, why)
			}
		})
		return handle(call{c, ctx, route.Caller(ctx), read})
	}
}

// Routes lists every call.
func (a *API) Routes() []route.Route {
	routes := []route.Route{
		route.Read("/openapi.yaml", serve(describe)),

		route.Read("/messages", serve(a.listMessages)),
		route.Read("/messages/:id", serve(a.getMessage)),
		route.Get("/messages/:id/body", ops.Reveal, serve(a.getBody)),
		route.Post("/messages/:id/reveal", ops.Reveal, serve(a.revealMessage)),
		route.Post("/messages/:id/erase", ops.Erase, serve(a.erase)),
		route.Read("/flow", serve(a.getFlow)),
		route.Read("/flow.csv", serve(a.getFlowCSV)),
		route.Read("/groups", serve(a.listGroups)),
		route.Post("/groups/note", ops.Note, serve(a.setNote)),
		route.Read("/stats", serve(a.getStats)),
		route.Read("/status", serve(a.getStatus)),
		route.Read("/connections", serve(a.listConnections)),
		route.Read("/audit.csv", serve(a.getAudit)).Streamed(),

		route.Read("/queues", serve(a.listQueues)),
		route.Read("/stuck", serve(a.listStuck)),
		route.Post("/stuck/copies", ops.Replay, serve(a.sendCopy)),
		route.Read("/check-up", serve(a.getCheckup)),
		route.Read("/alerts", serve(a.listAlerts)),
		route.Post("/alerts/test", ops.TestWebhook, serve(a.testWebhook)),
		route.Read("/silences", serve(a.listSilences)),
		route.Post("/silences", ops.Silence, serve(a.silence)),
		route.Post("/silences/:id/end", ops.Silence, serve(a.endSilence)),

		route.Post("/publish", ops.Publish, serve(a.publish)).Limited(maxContentRequest),
		route.Post("/errors", ops.ReportError, serve(a.reportError)),

		route.Post("/replays", ops.Replay, serve(a.replay)).Limited(maxContentRequest),
		route.Read("/replays/:id", serve(a.getJob)),
		route.Post("/kills", ops.Kill, serve(a.settle(query.VerbKill))),
		route.Post("/kills/:id/undo", ops.Restore, serve(a.undo)),
		route.Post("/restores", ops.Restore, serve(a.settle(query.VerbRestore))),
		route.Post("/erasures", ops.Erase, serve(a.startErasure)),
		route.Read("/erasures/:id", serve(a.getJob)),
		route.Read("/jobs", serve(a.listJobs)),
		route.Read("/jobs/:id", serve(a.getJob)),
		route.Post("/jobs/:id/pause", ops.Steer, serve(a.steer(query.VerbPause))),
		route.Post("/jobs/:id/resume", ops.Steer, serve(a.steer(query.VerbResume))),
		route.Post("/jobs/:id/cancel", ops.Steer, serve(a.steer(query.VerbCancel))),
		route.Read("/approvals", serve(a.listRequests)),
		route.Get("/jobs/:id/preview", ops.Approve, serve(a.review(false))),
		route.Post("/jobs/:id/reveal", ops.Reveal, serve(a.review(true))),
		route.Post("/jobs/:id/approve", ops.Approve, serve(a.approve)),
		route.Post("/jobs/:id/decline", ops.Approve, serve(a.decline)),
		route.Read("/retry-rules", serve(a.listRetryRules)),
		route.Post("/retry-rules/:id/pause", ops.SteerRule, serve(a.steerRule(query.VerbPauseRule))),
		route.Post("/retry-rules/:id/resume", ops.SteerRule, serve(a.steerRule(query.VerbResumeRule))),

		route.Get("/export.jsonl", ops.Export, serve(a.export)).Streamed(),
		route.Post("/imports", ops.Import, serve(a.importMessages)).Limited(MaxImport),

		route.Get("/users", ops.ManageAccess, serve(a.listUsers)),
		route.Post("/users", ops.ManageAccess, serve(a.addUser)),
		route.Post("/users/change", ops.ManageAccess, serve(a.changeUser)),
		route.Post("/users/reset", ops.ManageAccess, serve(a.resetPassword)),
		route.Post("/users/remove", ops.ManageAccess, serve(a.removeUser)),
		route.Get("/tokens", ops.ManageAccess, serve(a.listTokens)),
		route.Post("/tokens", ops.ManageAccess, serve(a.createToken)),
		route.Post("/tokens/:id/change", ops.ManageAccess, serve(a.changeToken)),
		route.Post("/tokens/:id/revoke", ops.ManageAccess, serve(a.revokeToken)),
		route.Post("/password", ops.ChangePassword, serve(a.changePassword)),

		route.Read("/summary", serve(a.getSummary)),
		route.Read("/environments", serve(a.listEnvironments)),

		route.Read("/captures", serve(a.listCaptures)),
		route.Read("/captures/candidates", serve(a.listCandidates)),
		route.Post("/captures/start", ops.Capture, serve(a.startCapture)),
		route.Post("/captures/stop", ops.Capture, serve(a.stopCapture)),
		route.Post("/captures/hand-back", ops.Replay, serve(a.handBack)),
	}
	for i := range routes {
		routes[i].Path = Root + routes[i].Path
	}
	return routes
}

func describe(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	return c.Blob(http.StatusOK, "application/yaml", description)
}

func answer[T any](c call, value T) error { return answerWith(c, http.StatusOK, value) }

// answerWith shows bytes that are not UTF-8 as U+FFFD. An export keeps them.
func answerWith[T any](c call, status int, value T) error {
	body, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return c.JSONBlob(status, append(body, '\n'))
}
