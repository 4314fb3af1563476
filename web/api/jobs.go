package api

import (
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/route"
)

// Job is a replay, kill or restore, and how far it has come.
type Job struct {
	ID     message.ActionID `json:"id,string"`
	Action query.Verb       `json:"action"`
	State  query.JobState   `json:"state"`
	// Why says what paused or cancelled it.
	Why string `json:"why,omitzero"`
	// Waiting says what keeps a running job from sending.
	Waiting string `json:"waiting,omitzero"`
	// HandBack marks a replay that returns dead letters to the queues that they were captured from.
	HandBack bool `json:"hand_back,omitzero"`
	// Restored counts a kill's legs that have been restored since.
	Restored int `json:"restored,omitzero"`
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
	// Receipt is set for an erasure.
	Receipt *Receipt `json:"receipt,omitzero"`
	// Approval is set if it waits for a second person, or did. Rule names the retry rule that started it.
	Approval *Approval `json:"approval,omitzero"`
	Rule     string    `json:"rule,omitzero"`
}

// Jobs is one page of jobs, newest first. Next is empty at the end.
type Jobs struct {
	Jobs []Job  `json:"jobs"`
	Next string `json:"next"`
}

func jobOf(job *query.Job) Job {
	shown := Job{
		ID: job.ID, Action: job.Verb, State: job.State, Why: job.Why, Total: job.Total, Count: job.Started, Skipped: job.Skipped,
		SentTwice: job.SentTwice, Canary: job.Terms.Canary, Waiting: job.Waiting, HandBack: job.IsHandBack(), Restored: job.Restored,
		At: job.At.Time(), Actor: job.Actor, Source: job.Source, Reason: job.Reason, Detail: job.Detail, Receipt: receiptOf(job),
		Approval: approvalOf(job), Rule: job.Terms.Rule,
	}
	if job.Verb == query.VerbReplay {
		shown.Outcomes = job.Outcomes
	}
	return shown
}

// job answers with the result of an act or a read.
func (c call) job(job query.Job, err error) error {
	if err != nil {
		return err
	}
	return answer(c, jobOf(&job))
}

// settle serves a kill or a restore, which has finished when it answers.
func (a *API) settle(verb query.Verb) func(call) error {
	return func(c call) error {
		asked, err := readBody[Selection](c)
		if err != nil {
			return err
		}
		r, err := asked.request(c, verb)
		if err != nil {
			return err
		}
		return a.startOrPreview(c, r, asked.DryRun)
	}
}

// readNothing is for a call that takes only its path. An ignored "dry_run" would be acted on for real.
func readNothing(c call) error {
	_, err := readOptional[struct{}](c)
	return err
}

func (a *API) undo(c call) error {
	if err := readNothing(c); err != nil {
		return err
	}
	return c.job(a.ops.Undo(c.ctx, c.by, c.Param("id")))
}

func (a *API) steer(verb query.Verb) func(call) error {
	return func(c call) error {
		if err := readNothing(c); err != nil {
			return err
		}
		return c.job(a.ops.Steer(c.ctx, c.by, verb, c.Param("id")))
	}
}

func (a *API) getJob(c call) error {
	if err := readNothing(c); err != nil {
		return err
	}
	return c.job(c.read.Job(c.ctx, c.Param("id")))
}

func (a *API) listJobs(c call) error {
	params, filter, err := readConditions(c, "actor", "limit", "cursor")
	if err != nil {
		return err
	}
	limit, cursor, err := readPage(params)
	if err != nil {
		return err
	}
	jobs, next, err := c.read.Jobs(c.ctx, filter, query.Page{Before: message.ActionID(cursor), Limit: limit})
	if err != nil {
		return err
	}
	page := Jobs{Next: route.CursorText(next)}
	for i := range jobs {
		page.Jobs = append(page.Jobs, jobOf(&jobs[i]))
	}
	return answer(c, page)
}
