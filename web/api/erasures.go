package api

import (
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
)

// ErasureRequest asks for an erasure. It has IDs or a Filter.
type ErasureRequest struct {
	IDs      []string          `json:"ids,omitzero"`
	Filter   map[string]Values `json:"filter,omitzero"`
	KillHeld bool              `json:"kill_held,omitzero"`
	AsOf     time.Time         `json:"as_of,omitzero"`
	Expect   *int              `json:"expect,omitzero"`
	Reason   string            `json:"reason,omitzero"`
	DryRun   bool              `json:"dry_run,omitzero"`
}

// Left is what an erasure does not erase.
type Left struct {
	// LeftOut counts the messages that match and stay, by the reason, and Messages names the first hundred.
	LeftOut    map[query.WhyLeft]int `json:"left_out"`
	Messages   []LeftMessage         `json:"left"`
	NotReached []string              `json:"not_reached"`
}

// LeftMessage is one that an erasure leaves as it is.
type LeftMessage struct {
	ID  message.ID    `json:"id"`
	Why query.WhyLeft `json:"why"`
}

// ErasurePreview is what an erasure would do.
type ErasurePreview struct {
	DryRun bool `json:"dry_run"`
	Total  int  `json:"total"`
	// Count is Total under the name that a job has for it.
	Count        int            `json:"count"`
	AsOf         time.Time      `json:"as_of"`
	Kills        int            `json:"kills"`
	Failures     int            `json:"failures"`
	Queues       []QueueErasure `json:"queues"`
	Examples     []message.ID   `json:"examples"`
	AuditRecords int            `json:"audit_records"`
	Causes       int            `json:"causes"`
	Edits        int            `json:"edits"`
	Left
}

// QueueErasure counts the messages to erase that are shown in one queue.
type QueueErasure struct {
	QueueName
	Count int `json:"count"`
}

// Receipt is what an erasure has done so far, and all that it did once it is Finished.
type Receipt struct {
	Finished     bool `json:"finished"`
	Erased       int  `json:"erased"`
	Killed       int  `json:"killed"`
	Causes       int  `json:"causes"`
	AuditRecords int  `json:"audit_records"`
	Notes        int  `json:"notes"`
	ErrorReports int  `json:"error_reports"`
	Edits        int  `json:"edits"`
	Left
}

func leftOf(e *query.Erasure, cancelled bool) Left {
	left := Left{LeftOut: e.Left, NotReached: query.NotReached(e, cancelled)}
	for _, m := range e.Named {
		left.Messages = append(left.Messages, LeftMessage(m))
	}
	return left
}

// receiptOf is nil for a job that is no erasure.
func receiptOf(job *query.Job) *Receipt {
	e := job.Stage.Erasure
	if e == nil {
		return nil
	}
	return &Receipt{e.Finished, job.Started, e.Killed, e.Causes, e.Records, e.Notes, e.Reports, e.Edits, leftOf(e, job.State == query.JobCancelled)}
}

func (a *API) startErasure(c call) error {
	asked, err := readBody[ErasureRequest](c)
	if err != nil {
		return err
	}
	r := ops.ErasureRequest{
		Reason: asked.Reason, KillHeld: asked.KillHeld, AsOf: message.VersionOf(asked.AsOf), Expect: asked.Expect, Key: c.Request().Header.Get("Idempotency-Key"),
	}
	if r.Conditions, err = (&Selection{IDs: asked.IDs, Filter: asked.Filter}).conditions(); err != nil {
		return err
	} else if !asked.DryRun {
		return c.job(a.ops.StartErasure(c.ctx, c.by, r))
	}
	p, err := a.ops.PreviewErasure(c.ctx, c.by, r)
	if err != nil {
		return err
	}
	shown := ErasurePreview{
		DryRun: true, Total: p.Total, Count: p.Total, AsOf: p.AsOf.Time(), Kills: p.Kills, Failures: p.Failures, Examples: p.Examples,
		AuditRecords: p.Traces.Records, Causes: p.Traces.Causes, Edits: p.Traces.Edits, Left: leftOf(&p.Receipt, false),
	}
	for _, in := range p.ByQueue() {
		shown.Queues = append(shown.Queues, QueueErasure{QueueName{in.VHost, in.Queue}, in.Count})
	}
	return answer(c, shown)
}
