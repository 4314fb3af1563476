package api

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/request"
)

type captureStatus struct {
	VHost      string        `json:"vhost"`
	Queue      string        `json:"queue"`
	State      capture.State `json:"state"`
	Why        string        `json:"why,omitzero"`
	Since      time.Time     `json:"since,omitzero"`
	Taken      int           `json:"taken"`
	Depth      int           `json:"depth"`
	First      int           `json:"first,omitzero"`
	Copy       bool          `json:"copy"`
	Configured bool          `json:"configured"`
}

type captures struct {
	Captures []captureStatus `json:"captures"`
}

type candidate struct {
	VHost     string        `json:"vhost"`
	Queue     string        `json:"queue"`
	Type      string        `json:"type"`
	Depth     int           `json:"depth"`
	Consumers int           `json:"consumers"`
	Evidence  string        `json:"evidence"`
	Refusal   string        `json:"refusal,omitzero"`
	State     capture.State `json:"state,omitzero"`
}

type candidates struct {
	Candidates []candidate `json:"candidates"`
}

type queueName struct {
	VHost string `json:"vhost"`
	Queue string `json:"queue"`
}

type startRequest struct {
	queueName
	First  *int   `json:"first"`
	Copy   bool   `json:"copy"`
	Force  bool   `json:"force"`
	Reason string `json:"reason"`
}

type stopRequest struct {
	queueName
	Reason string `json:"reason"`
}

type handBackRequest struct {
	queueName
	Terms
}

func (a *API) target(name queueName) (capture.Target, error) {
	if name.Queue == "" {
		return capture.Target{}, request.Invalid(`give the "queue"`)
	}
	return capture.Target{VHost: cmp.Or(name.VHost, a.Publisher.VHost()), Queue: name.Queue}, nil
}

func (a *API) listCaptures(c echo.Context) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	var list captures
	for _, s := range a.Captures.Status() {
		list.Captures = append(list.Captures, captureStatus{
			VHost: s.VHost, Queue: s.Queue, State: s.State, Why: s.Why, Since: s.Since.UTC(),
			Taken: s.Taken, Depth: s.Depth, First: s.First, Copy: s.Copy, Configured: s.Configured,
		})
	}
	return answer(c, list)
}

func (a *API) listCandidates(c echo.Context) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	if !a.Captures.CanDiscover() {
		return request.Errorf(http.StatusConflict, "finding queues needs the management API; start Tracker with --management")
	}
	found, err := a.Captures.Discover(c.Request().Context())
	if err != nil {
		return request.Errorf(http.StatusBadGateway, "%s", err)
	}
	var list candidates
	for _, f := range found {
		shown := candidate{VHost: f.VHost, Queue: f.Queue, Type: f.Type, Depth: f.Depth, Consumers: f.Consumers, Evidence: f.Evidence, State: f.State}
		if f.Refusal != nil {
			shown.Refusal = f.Refusal.Text
		}
		list.Candidates = append(list.Candidates, shown)
	}
	return answer(c, list)
}

func (a *API) startCapture(c echo.Context) error {
	asked, err := readBody[startRequest](c)
	if err != nil {
		return err
	}
	spec := capture.Spec{Copy: asked.Copy, Force: asked.Force}
	if spec.Target, err = a.target(asked.queueName); err != nil {
		return err
	}
	if asked.First != nil {
		if spec.First = *asked.First; spec.First < 1 {
			return request.Invalid(`"first" must be at least 1; leave it out to empty the queue`)
		}
	}
	err = a.Captures.Start(c.Request().Context(), request.OperatorOf(c), spec, asked.Reason)
	if refusal, ok := errors.AsType[*refusal.Error](err); ok && refusal.Forceable {
		return request.Errorf(http.StatusConflict, `%s ("force":true overrides this)`, refusal.Text)
	} else if err != nil {
		return err
	}
	return a.listCaptures(c)
}

func (a *API) stopCapture(c echo.Context) error {
	asked, err := readBody[stopRequest](c)
	if err != nil {
		return err
	}
	target, err := a.target(asked.queueName)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(a.Captures.Status(), func(s capture.Status) bool { return s.Target == target }) {
		return request.Errorf(http.StatusNotFound, "%s is not captured", target)
	}
	if err := a.Captures.Stop(c.Request().Context(), request.OperatorOf(c), target, asked.Reason); err != nil {
		return err
	}
	return a.listCaptures(c)
}

// handBack stops a capture, which would otherwise take the messages again, and returns its dead letters unchanged.
func (a *API) handBack(c echo.Context) error {
	asked, err := readBody[handBackRequest](c)
	if err != nil {
		return err
	}
	target, err := a.target(asked.queueName)
	if err != nil {
		return err
	}
	r, err := a.request(c, &asked.Terms, url.Values{"state": {"dead"}, "vhost": {target.VHost}, "source": {target.Queue}})
	if err != nil {
		return err
	}
	r.Via, r.Canary = message.ViaSource, new(false)
	if asked.DryRun || !a.Captures.Active(target.VHost, target.Queue) {
		return a.replayOrPreview(c, r, asked.DryRun)
	}
	if err := a.Captures.Stop(c.Request().Context(), request.OperatorOf(c), target, asked.Reason); err != nil {
		return err
	}
	err = a.replayOrPreview(c, r, false)
	if refusal, ok := errors.AsType[*refusal.Error](err); ok {
		return request.Errorf(http.StatusConflict, "the capture has been stopped, but nothing was handed back: %s", refusal.Text)
	}
	return err
}
