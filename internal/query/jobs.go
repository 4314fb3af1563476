package query

import (
	"context"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

// AllActions names every verb at once.
const AllActions = "all"

// Verbs lists what an audit record can be of.
func Verbs() []Verb { return ledger.Verbs() }

// Job returns the job that a text is the number of.
func (r *Reader) Job(ctx context.Context, number string) (Job, error) {
	id, err := ParseJobID(number)
	if err != nil {
		return Job{}, refusal.New(refusal.NotFound, "%s", err)
	}
	r.catchUp(ctx)
	job, err := r.parts.Ledger.Job(ctx, id)
	if err == nil {
		err = r.checkJob(&job)
	}
	if err != nil {
		return Job{}, err
	}
	r.parts.Replays.Explain(&job)
	return job, nil
}

// PausedJobs lists them, newest first.
func (r *Reader) PausedJobs(ctx context.Context) ([]Job, error) {
	jobs, err := r.parts.Ledger.OpenJobs(ctx)
	slices.Reverse(jobs)
	return slices.DeleteFunc(jobs, func(job Job) bool { return job.State != JobPaused || !r.hasJob(&job) }), err
}

// Page asks for up to Limit records, newest first, from those Before one. Zero starts at the newest.
type Page struct {
	Before message.ActionID
	Limit  int
}

// cut takes records that were read with one to spare, and says where the next page starts, if there is one.
func cut[T any](p Page, records []T, id func(T) message.ActionID) ([]T, message.ActionID) {
	if len(records) <= p.Limit {
		return records, 0
	}
	return records[:p.Limit], id(records[p.Limit-1])
}

// Jobs lists those of a filter's actor and times.
func (r *Reader) Jobs(ctx context.Context, f Filter, page Page) (jobs []Job, next message.ActionID, err error) {
	filter, err := f.actions("", page.Before)
	if err == nil {
		jobs, err = r.jobs(ctx, filter, page.Limit+1)
	}
	jobs, next = cut(page, jobs, func(j Job) message.ActionID { return j.ID })
	for i := range jobs {
		r.parts.Replays.Explain(&jobs[i])
	}
	return jobs, next, err
}

// Actions lists the audit records of a filter's actor and times. An empty verb is any.
func (r *Reader) Actions(ctx context.Context, f Filter, verb string, page Page) (actions []Action, next message.ActionID, err error) {
	filter, err := f.actions(verb, page.Before)
	if err == nil {
		actions, err = r.actions(ctx, filter, page.Limit+1)
	}
	actions, next = cut(page, actions, func(a Action) message.ActionID { return a.ID })
	return actions, next, err
}

// actions is the filter as it applies to audit records.
func (f *Filter) actions(verb string, before message.ActionID) (ledger.ActionFilter, error) {
	filter := ledger.ActionFilter{ID: f.Action, Actor: f.Actor, Since: f.Since, Until: f.Until, Before: before}
	if name := f.messageCondition(); name != "" {
		return filter, refusal.BadField(name, "action goes only with actor, job, since and until; to filter by %s, leave action out", name)
	}
	names := []string{AllActions}
	for _, known := range ledger.Verbs() {
		names = append(names, string(known))
	}
	if verb = strings.Join(strings.Fields(strings.ToLower(verb)), "-"); verb == "" || verb == AllActions {
		return filter, nil
	} else if !slices.Contains(names, verb) {
		return filter, refusal.BadField("action", "%.60q is not an action; use one of %s (a hand-back is a replay, and an undo is a restore)", verb, strings.Join(names, ", "))
	}
	filter.Verb = Verb(verb)
	return filter, nil
}

// messageCondition names a condition, other than those allowed, that audit records cannot answer. It is empty if there is none.
func (f *Filter) messageCondition(allowed ...string) string {
	for _, name := range FilterNames() {
		if f.Conditions.Has(name) && !slices.Contains(append(allowed, "actor", "job", "since", "until"), name) {
			return name
		}
	}
	return ""
}
