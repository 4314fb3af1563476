package main

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/api"
)

const followEvery = 200 * time.Millisecond

type jobsCommand struct {
	List   jobsListCommand `cmd:"" default:"withargs" help:"List the latest jobs."`
	Follow jobCommand      `cmd:"" help:"Show a job's progress until it stops."`
	Pause  jobCommand      `cmd:"" help:"Pause a job."`
	Resume jobCommand      `cmd:"" help:"Resume a job, and follow it."`
	Cancel jobCommand      `cmd:"" help:"End a job. What it has not reached stays as it is."`
	Undo   jobCommand      `cmd:"" help:"Restore what a kill killed."`
}

type jobsListCommand struct {
	Limit int  `default:"20" help:"The most jobs to list."`
	JSON  bool `help:"Print a JSON object for each job."`
	client
}

func (c *jobsListCommand) Run(ctx context.Context) error {
	page, err := get[api.Jobs](ctx, &c.client, "/jobs", url.Values{"limit": {strconv.Itoa(c.Limit)}})
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(page.Jobs...)
	}
	list := newTable()
	list.row("JOB", "AT", "ACTOR", "ACTION", "STATE", "PROGRESS", "REASON")
	for _, job := range page.Jobs {
		list.row(fmt.Sprint(job.ID), timeCell(job.At), job.Actor, string(job.Action), string(job.State), tally(&job), brief(job.Reason))
	}
	return list.flush()
}

type jobCommand struct {
	Job uint64 `arg:"" help:"The job's number."`
	client
}

func (c *jobCommand) Run(ctx context.Context, command *kong.Context) (err error) {
	var job api.Job
	verb := command.Selected().Name
	switch verb {
	case "follow":
		job, err = get[api.Job](ctx, &c.client, fmt.Sprint("/jobs/", c.Job), nil)
	case "undo":
		job, err = post[api.Job](ctx, &c.client, fmt.Sprintf("/kills/%d/undo", c.Job), struct{}{})
	default:
		job, err = post[api.Job](ctx, &c.client, fmt.Sprintf("/jobs/%d/%s", c.Job, verb), struct{}{})
	}
	if err != nil {
		return err
	}
	if verb == "pause" || verb == "cancel" {
		say("Job %d is %s at %s.", job.ID, job.State, tally(&job))
		return nil
	}
	return follow(ctx, &c.client, job)
}

// follow shows a job until it stops running. It fails unless the job did all that it set out to do.
func follow(ctx context.Context, c *client, job api.Job) error {
	var line progress
	defer line.finish()
	ticker := time.NewTicker(followEvery)
	defer ticker.Stop()
	for {
		line.update("Job %d, %s, %s: %s", job.ID, job.Action, job.State, tally(&job))
		if job.State != ledger.JobRunning {
			return verdict(&job)
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
		latest, err := get[api.Job](ctx, c, fmt.Sprint("/jobs/", job.ID), nil)
		if ctx.Err() != nil {
			return fmt.Errorf("job %d goes on in the server; `tracker jobs pause %[1]d` or `tracker jobs cancel %[1]d` stops it", job.ID)
		} else if err != nil {
			return fmt.Errorf("lost sight of job %d, which goes on when the server does: %w", job.ID, err)
		}
		job = latest
	}
}

func tally(job *api.Job) string {
	text := fmt.Sprintf("%d of %d", job.Count, job.Total)
	add := func(count int, what string) {
		if count > 0 {
			text += fmt.Sprintf(", %d %s", count, what)
		}
	}
	for _, outcome := range message.Outcomes() {
		add(job.Outcomes[outcome], strings.ReplaceAll(outcome.String(), "_", " "))
	}
	add(job.Skipped, "skipped")
	add(job.SentTwice, "sent twice")
	return text
}

func verdict(job *api.Job) error {
	if job.State != ledger.JobDone {
		return fmt.Errorf("job %d is %s: %s", job.ID, job.State, job.Why)
	}
	if failed := job.Outcomes[message.OutcomeDeadAgain] + job.Outcomes[message.OutcomeFailed] + job.Outcomes[message.OutcomeUnknown]; failed > 0 {
		return fmt.Errorf("%d of %d did not succeed; `tracker messages --job %d --state dead` lists them", failed, job.Total, job.ID)
	}
	return nil
}
