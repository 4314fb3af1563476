package api

import (
	"time"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
)

type captureStatus struct {
	VHost      string        `json:"vhost"`
	Queue      string        `json:"queue"`
	State      capture.State `json:"state"`
	Why        string        `json:"why,omitzero"`
	Since      time.Time     `json:"since,omitzero"`
	Taken      int           `json:"taken"`
	Depth      *int          `json:"depth"`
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

// QueueName names a queue. With no vhost, it is in that of the broker's URL.
type QueueName struct {
	VHost string `json:"vhost"`
	Queue string `json:"queue"`
}

// StartRequest starts a capture.
type StartRequest struct {
	QueueName
	First  *int   `json:"first"`
	Copy   bool   `json:"copy"`
	Force  bool   `json:"force"`
	Reason string `json:"reason"`
}

// StopRequest stops one.
type StopRequest struct {
	QueueName
	Reason string `json:"reason"`
}

type handBackRequest struct {
	QueueName
	Terms
}

func (a *API) listCaptures(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	var list captures
	for _, s := range c.read.CaptureDepths(c.ctx) {
		list.Captures = append(list.Captures, captureStatus{
			VHost: s.VHost, Queue: s.Queue, State: s.State, Why: s.Why, Since: s.Since.UTC(),
			Taken: s.Taken, Depth: s.Waiting, First: s.First, Copy: s.Copy, Configured: s.Configured,
		})
	}
	return answer(c, list)
}

func (a *API) listCandidates(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	found, err := c.read.Candidates(c.ctx)
	if err != nil {
		return err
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

func (a *API) startCapture(c call) error {
	asked, err := readBody[StartRequest](c)
	if err != nil {
		return err
	}
	spec := capture.Spec{Copy: asked.Copy, Force: asked.Force}
	if spec.Target, err = c.read.Target(asked.VHost, asked.Queue); err != nil {
		return err
	}
	if asked.First != nil {
		if spec.First = *asked.First; spec.First < 1 {
			return refusal.Invalidf(`"first" must be at least 1; leave it out to empty the queue`)
		}
	}
	err = a.ops.StartCapture(c.ctx, c.by, spec, asked.Reason)
	if refused := refusal.Of(err); refused != nil && refused.Forceable {
		return refusal.New(refused.Kind, `%s ("force":true overrides this)`, refused.Text)
	} else if err != nil {
		return err
	}
	return a.listCaptures(c)
}

func (a *API) stopCapture(c call) error {
	asked, err := readBody[StopRequest](c)
	if err != nil {
		return err
	}
	target, err := c.read.Target(asked.VHost, asked.Queue)
	if err != nil {
		return err
	}
	if err := a.ops.StopCapture(c.ctx, c.by, target, asked.Reason); err != nil {
		return err
	}
	return a.listCaptures(c)
}

// handBack is a replay, via source, of all the dead letters of one capture.
func (a *API) handBack(c call) error {
	asked, err := readBody[handBackRequest](c)
	if err != nil {
		return err
	}
	target, err := c.read.Target(asked.VHost, asked.Queue)
	if err != nil {
		return err
	}
	dead := Selection{Terms: asked.Terms, Filter: map[string]Values{"state": {"dead"}, "vhost": {target.VHost}, "source": {target.Queue}}}
	r, err := dead.request(c, query.VerbReplay)
	if err != nil {
		return err
	}
	r.Via = message.ViaSource
	return a.startOrPreview(c, r, asked.DryRun)
}
