package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/web/request"
)

// Job is a replay, kill or restore, and how far it has come.
type Job struct {
	ID     message.ActionID `json:"id,string"`
	Action ledger.Verb      `json:"action"`
	State  ledger.JobState  `json:"state"`
	// Why says what paused or cancelled it.
	Why string `json:"why,omitzero"`
	// Total legs were selected. It has acted on Count, and passed over Skipped, which had changed since.
	Total     int                     `json:"total"`
	Count     int                     `json:"count"`
	Skipped   int                     `json:"skipped"`
	Outcomes  map[message.Outcome]int `json:"outcomes,omitzero"`
	SentTwice int                     `json:"sent_twice"`
	Canary    bool                    `json:"canary"`
	At        time.Time               `json:"at"`
	Actor     string                  `json:"actor"`
	Source    string                  `json:"source"`
	Reason    string                  `json:"reason"`
	Detail    string                  `json:"detail"`
}

// Jobs is one page of jobs, newest first. Next is empty at the end.
type Jobs struct {
	Jobs []Job  `json:"jobs"`
	Next string `json:"next"`
}

func jobOf(job *ledger.Job) Job {
	shown := Job{
		ID: job.ID, Action: job.Verb, State: job.State, Why: job.Why, Total: job.Total, Count: job.Started, Skipped: job.Skipped,
		SentTwice: job.SentTwice, Canary: job.Terms.Canary,
		At: job.At.Time(), Actor: job.Actor, Source: job.Source, Reason: job.Reason, Detail: job.Detail,
	}
	if job.Verb == ledger.VerbReplay {
		shown.Outcomes = job.Outcomes
	}
	return shown
}

// settle serves a kill or a restore, which has finished when it answers.
func (a *API) settle(verb ledger.Verb, do func(context.Context, actor.Actor, replay.Request) (ledger.Job, error)) echo.HandlerFunc {
	return func(c echo.Context) error {
		asked, err := readBody[Selection](c)
		if err != nil {
			return err
		}
		r, err := a.selected(c, &asked)
		if err != nil {
			return err
		}
		if asked.DryRun {
			count, err := a.Replays.Count(c.Request().Context(), verb, r)
			if err != nil {
				return err
			}
			return answer(c, countOf(count))
		}
		job, err := do(c.Request().Context(), request.OperatorOf(c), r)
		if err != nil {
			return err
		}
		return answer(c, jobOf(&job))
	}
}

// jobID reads the job that the path names, for a call that takes nothing else.
func jobID(c echo.Context) (message.ActionID, error) {
	_, err := readQuery(c)
	if c.Request().ContentLength != 0 {
		// An ignored "dry_run" would be acted on for real.
		_, err = readBody[struct{}](c)
	}
	if err != nil {
		return 0, err
	}
	id, err := request.ParseJobID(c.Param("id"))
	if err != nil {
		return 0, request.Errorf(http.StatusNotFound, "%s", err)
	}
	return id, nil
}

func (a *API) undo(c echo.Context) error {
	id, err := jobID(c)
	if err != nil {
		return err
	}
	job, err := a.Replays.Undo(c.Request().Context(), request.OperatorOf(c), id)
	if err != nil {
		return err
	}
	return answer(c, jobOf(&job))
}

func (a *API) steer(do func(context.Context, actor.Actor, message.ActionID) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		id, err := jobID(c)
		if err != nil {
			return err
		}
		if err := do(c.Request().Context(), request.OperatorOf(c), id); err != nil {
			return err
		}
		return a.answerJob(c, id)
	}
}

func (a *API) getJob(c echo.Context) error {
	id, err := jobID(c)
	if err != nil {
		return err
	}
	return a.answerJob(c, id)
}

func (a *API) answerJob(c echo.Context, id message.ActionID) error {
	a.catchUp(c.Request().Context())
	job, err := a.Ledger.Job(c.Request().Context(), id)
	if err != nil {
		return err
	}
	return answer(c, jobOf(&job))
}

// catchUp lets counters include what the caller has just done. While the ledger cannot write, older ones will do.
func (a *API) catchUp(ctx context.Context) {
	if a.Ledger.Failure() == nil {
		_ = a.Ledger.Sync(ctx) // The read that follows reports anything that matters to it.
	}
}

func (a *API) listJobs(c echo.Context) error {
	query, err := readQuery(c, "actor", "limit", "cursor")
	if err != nil {
		return err
	}
	limit, cursor, err := readPage(query)
	if err != nil {
		return err
	}
	filter := ledger.ActionFilter{Actor: strings.TrimSpace(query.Get("actor")), Before: message.ActionID(cursor)}
	jobs, err := a.Ledger.Jobs(c.Request().Context(), filter, limit+1)
	if err != nil {
		return err
	}
	var page Jobs
	if len(jobs) > limit {
		jobs, page.Next = jobs[:limit], cursorText(int64(jobs[limit-1].ID))
	}
	for i := range jobs {
		page.Jobs = append(page.Jobs, jobOf(&jobs[i]))
	}
	return answer(c, page)
}
