package api

import (
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
)

// Approval is what a job that had to wait for a second person asks, and what was decided.
type Approval struct {
	Why string `json:"why"`
	// LapsesAt is set while it waits.
	LapsesAt time.Time `json:"lapses_at,omitzero"`
	By       string    `json:"by,omitzero"`
	At       time.Time `json:"at,omitzero"`
	Reason   string    `json:"reason,omitzero"`
	Override bool      `json:"override,omitzero"`
}

func approvalOf(job *query.Job) *Approval {
	request := job.Terms.Approval
	if request == nil {
		return nil
	}
	shown := &Approval{Why: request.Why, By: job.ApprovedBy, At: request.At.Time(), Reason: job.ApproverReason, Override: request.Override}
	if job.State == query.JobAwaitingApproval {
		shown.LapsesAt = job.LapsesAt().Time()
	}
	return shown
}

// Review is what a job that awaits approval would do.
type Review struct {
	Job     Job            `json:"job"`
	Preview Preview        `json:"preview"`
	Edit    *RequestedEdit `json:"edit,omitzero"`
	// CannotApprove says why the caller may not approve it.
	CannotApprove string `json:"cannot_approve,omitzero"`
}

// RequestedEdit is a message's content before any edit, and as the job would send it.
type RequestedEdit struct {
	ID     message.ID `json:"id"`
	Before EditText   `json:"before"`
	After  EditText   `json:"after"`
	// Masked means that values are hidden, so that a change in one does not show.
	Masked bool `json:"masked"`
}

// EditText is a content as text.
type EditText struct {
	Properties string `json:"properties"`
	Body       string `json:"body"`
}

func (a *API) review(reveal bool) func(call) error {
	return func(c call) error {
		if err := readNothing(c); err != nil {
			return err
		}
		v, err := a.ops.Review(c.ctx, c.by, c.Param("id"), reveal)
		if err != nil {
			return err
		}
		shown := Review{Job: jobOf(&v.Job), Preview: previewOf(&v.Preview), CannotApprove: v.CannotApprove}
		if e := v.Edit; e != nil {
			shown.Edit = &RequestedEdit{e.ID, EditText(e.Before), EditText(e.After), e.Masked}
		}
		return answer(c, shown)
	}
}

// ApproveRequest lets a job run.
type ApproveRequest struct {
	Reason   string `json:"reason,omitzero"`
	Override bool   `json:"override,omitzero"`
}

// ReasonRequest is for an act that takes only a reason.
type ReasonRequest struct {
	Reason string `json:"reason,omitzero"`
}

// readOptional is readBody for a call that may have none.
func readOptional[T any](c call) (asked T, err error) {
	if c.Request().ContentLength != 0 {
		return readBody[T](c)
	}
	_, err = readQuery(c)
	return asked, err
}

func (a *API) approve(c call) error {
	asked, err := readOptional[ApproveRequest](c)
	if err != nil {
		return err
	}
	return c.job(a.ops.Approve(c.ctx, c.by, c.Param("id"), ops.Decision(asked)))
}

func (a *API) decline(c call) error {
	asked, err := readOptional[ReasonRequest](c)
	if err != nil {
		return err
	}
	return c.job(a.ops.Decline(c.ctx, c.by, c.Param("id"), asked.Reason))
}

func (a *API) listRequests(c call) error {
	if err := readNothing(c); err != nil {
		return err
	}
	jobs, err := c.read.AwaitingJobs(c.ctx)
	if err != nil {
		return err
	}
	var page Jobs
	for i := range jobs {
		page.Jobs = append(page.Jobs, jobOf(&jobs[i]))
	}
	return answer(c, page)
}

func jobNumbers(jobs []query.Job) (numbers []string) {
	for i := range jobs {
		numbers = append(numbers, numberCell(int64(jobs[i].ID)))
	}
	return numbers
}
