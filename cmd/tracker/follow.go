package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/api"
)

const followEvery = 200 * time.Millisecond

// follow shows a job until it stops running. It fails unless the job did all that it set out to do.
func follow(ctx context.Context, c *client, job api.Job) error {
	var line progress
	defer line.finish()
	ticker := time.NewTicker(followEvery)
	defer ticker.Stop()
	for {
		line.update("Job %d, %s, %s: %s", job.ID, actionOf(&job), job.State, tally(&job))
		if job.State != query.JobRunning && job.Receipt != nil {
			line.finish()
			line = progress{}
			return cmp.Or(verdict(&job), showReceipt(job.Receipt))
		} else if job.State != query.JobRunning {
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

func actionOf(job *api.Job) string {
	if job.HandBack {
		return "hand-back"
	}
	return string(job.Action)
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
	add(job.SentTwice, "possibly duplicated")
	add(job.Restored, "restored since")
	if job.Waiting != "" {
		text += "; waiting, because " + job.Waiting
	}
	return text
}

func verdict(job *api.Job) error {
	if job.State == query.JobAwaitingApproval {
		return awaitsApproval(job)
	} else if job.State != query.JobDone {
		return fmt.Errorf("job %d is %s: %s", job.ID, job.State, job.Why)
	}
	if failed := message.Failures(job.Outcomes); failed > 0 {
		return fmt.Errorf("%d of %d did not succeed; `tracker messages --job %d --state dead` lists them", failed, job.Total, job.ID)
	}
	return nil
}
