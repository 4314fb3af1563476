package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/tracker/tracker/web/api"
)

// errAwaitsApproval ends a command whose job has done nothing yet, so that a script does not take it for done.
var errAwaitsApproval = errors.New("awaits approval")

func awaitsApproval(job *api.Job) error {
	return fmt.Errorf("job %d %w, because %s; another operator can run `tracker jobs approve %[1]d` until %[4]s",
		job.ID, errAwaitsApproval, job.Approval.Why, timeCell(job.Approval.LapsesAt))
}

type declineCommand struct {
	Job    uint64 `arg:"" help:"The job's number."`
	Reason string `placeholder:"TEXT" help:"Why, for the audit record."`
	client
}

func (c *declineCommand) Run(ctx context.Context) error {
	job, err := post[api.Job](ctx, &c.client, fmt.Sprintf("/jobs/%d/decline", c.Job), api.ReasonRequest{Reason: c.Reason})
	if err == nil {
		say("Job %d is declined. Its messages stay as they are.", job.ID)
	}
	return err
}

type approveCommand struct {
	declineCommand
	Override bool `env:"-" help:"As an admin, run it without a second person. It needs --reason, and notifies the team."`
	Reveal   bool `env:"-" help:"Show an edit with its secrets. This is audited."`
	DryRun   bool `help:"Show what it would do, and stop."`
	Yes      bool `short:"y" help:"Do not ask."`
	Detach   bool `help:"Do not wait for the job."`
}

func (c *approveCommand) Run(ctx context.Context) (err error) {
	var v api.Review
	path := fmt.Sprint("/jobs/", c.Job)
	if c.Reveal {
		v, err = post[api.Review](ctx, &c.client, path+"/reveal", struct{}{})
	} else {
		v, err = get[api.Review](ctx, &c.client, path+"/preview", nil)
	}
	if err != nil {
		return err
	}
	showReview(&v)
	switch {
	case c.DryRun:
		return nil
	case v.CannotApprove != "" && !c.Override:
		return errors.New(v.CannotApprove)
	case !c.Yes:
		if err := confirmOr(ctx, fmt.Sprintf("Approve the %s of %d?", actionOf(&v.Job), v.Preview.Total), "--yes"); err != nil {
			return err
		}
	}
	job, err := post[api.Job](ctx, &c.client, path+"/approve", api.ApproveRequest{Reason: c.Reason, Override: c.Override})
	if err != nil || c.Detach {
		return err
	}
	return follow(ctx, &c.client, job)
}

func showReview(v *api.Review) {
	say("%s asked at %s: %s", v.Job.Actor, timeCell(v.Job.At), v.Job.Reason)
	say("Selection: %s", v.Job.Detail)
	showPreview(strings.ReplaceAll(actionOf(&v.Job), "-", " "), &v.Preview)
	if v.Edit == nil {
		return
	}
	text := func(side api.EditText) string { return side.Properties + "\n" + side.Body + "\n" }
	for line := range strings.Lines(udiff.Unified("stored", "edited", text(v.Edit.Before), text(v.Edit.After))) {
		say("%s", strings.TrimSuffix(line, "\n"))
	}
	if v.Edit.Masked {
		say("Secrets are masked on both sides, so a change to one does not show. --reveal shows them.")
	}
}
