package main

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"github.com/alecthomas/kong"

	"github.com/tracker/tracker/web/api"
)

type jobsCommand struct {
	List    jobsListCommand `cmd:"" default:"withargs" help:"List the latest jobs."`
	Follow  jobCommand      `cmd:"" help:"Show a job's progress until it stops."`
	Pause   jobCommand      `cmd:"" help:"Pause a job."`
	Resume  jobCommand      `cmd:"" help:"Resume a job, and follow it."`
	Cancel  jobCommand      `cmd:"" help:"End a job. What it has not reached stays as it is."`
	Approve approveCommand  `cmd:"" help:"See what a job that awaits approval would do, and let it run."`
	Decline declineCommand  `cmd:"" help:"End a job that awaits approval."`
	Undo    jobCommand      `cmd:"" help:"Restore what a kill killed."`
}

type jobsListCommand struct {
	Limit    int  `default:"20" help:"The most jobs to list."`
	Awaiting bool `help:"List all that await approval, and no others."`
	JSON     bool `help:"Print a JSON object for each job."`
	client
}

func (c *jobsListCommand) Run(ctx context.Context) error {
	path, params := "/jobs", url.Values{"limit": {strconv.Itoa(c.Limit)}}
	if c.Awaiting {
		path, params = "/approvals", nil
	}
	page, err := get[api.Jobs](ctx, &c.client, path, params)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(page.Jobs...)
	}
	list := newTable()
	list.row("JOB", "AT", "ACTOR", "ACTION", "STATE", "PROGRESS", "REASON")
	for _, job := range page.Jobs {
		list.row(fmt.Sprint(job.ID), timeCell(job.At), job.Actor, actionOf(&job), string(job.State), tally(&job), brief(job.Reason))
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
