package query

// This file says which jobs and audit records a team sees. A record of which it cannot tell is hidden.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/team"
)

// sharedDetail stands for what a job selected, if it also acted for other teams.
const sharedDetail = "(messages of several teams)"

// hasJob reports whether all of a job is in the scope.
func (r *Reader) hasJob(job *Job) bool { return job.ShareOf(r.scope.Limit()) == ledger.WholeShare }

// checkJob refuses a job that is not all in the scope. One that is wholly another team's is as missing as any.
func (r *Reader) checkJob(job *Job) error {
	if r.hasJob(job) {
		return nil
	} else if wide := r.wider(); wide != nil && wide.hasJob(job) {
		return r.outside(fmt.Sprint("some of job ", job.ID))
	} else if job.ShareOf(r.scope.Limit()) == ledger.PartShare {
		return refusal.New(refusal.Forbidden, "job %d also acts on other teams' messages; what it did to those of %s is in the audit trail", job.ID, r.scope)
	}
	return fmt.Errorf("job %d is %w", job.ID, ledger.ErrNotFound)
}

// ownMessages finds, in one read, which of the messages that audit records name are wholly in the scope.
func (r *Reader) ownMessages(ctx context.Context, actions []Action) (map[message.ID]bool, error) {
	own := map[message.ID]bool{}
	for i := range actions {
		if id := MessageOf(actions[i]); !id.IsZero() {
			own[id] = false
		}
	}
	if len(own) == 0 {
		return own, nil
	}
	for item, err := range r.parts.Ledger.Scan(ctx, r.Live().selects(ledger.Filter{IDs: slices.Collect(maps.Keys(own))}), ledger.OldestFirst) {
		if err != nil {
			return nil, err
		}
		own[item.ID] = item.IsWhollyIn(r.scope.Limit())
	}
	return own, nil
}

// shareOf says how much of an audit record is in the scope, given its ownMessages.
func (r *Reader) shareOf(ctx context.Context, action *Action, own map[message.ID]bool) (ledger.Share, error) {
	whole := func(is bool) ledger.Share {
		if is {
			return ledger.WholeShare
		}
		return ledger.NoShare
	}
	if r.scope.HasTeams(team.Signed(action.Source)) {
		return ledger.WholeShare, nil
	}
	// An act on a job names it first, and belongs where the job does.
	id, onJob := action.ID, eventOfVerb(action.Verb) != 0
	if !onJob && action.Verb != ledger.VerbExport {
		_, err := fmt.Sscanf(action.Detail, "job=%d", &id)
		onJob = err == nil
	}
	switch {
	case onJob:
		job, err := r.parts.Ledger.Job(ctx, id)
		if errors.Is(err, ledger.ErrNotFound) {
			return ledger.NoShare, nil
		}
		return job.ShareOf(r.scope.Limit()), err
	case action.Verb == ledger.VerbNote:
		var vhost, queue string
		_, err := fmt.Sscanf(action.Detail, "vhost %q, queue %q", &vhost, &queue)
		return whole(err == nil && r.scope.HasQueue(vhost, queue)), nil
	case action.Verb == ledger.VerbStartCapture || action.Verb == ledger.VerbStopCapture:
		p, _, err := pattern.ParseWithOptions(action.Detail)
		return whole(err == nil && r.scope.HasQueue(strings.Join(p.VHost, "*"), strings.Join(p.Name, "*"))), nil
	}
	return whole(own[MessageOf(*action)]), nil
}

// actions is every read of audit records: up to limit of those in the scope, newest first.
func (r *Reader) actions(ctx context.Context, f ledger.ActionFilter, limit int) ([]Action, error) {
	var own map[message.ID]bool
	read := func(f ledger.ActionFilter, n int) ([]Action, error) {
		actions, err := r.parts.Ledger.Actions(ctx, f, n)
		if err == nil && !r.scope.IsEverything() {
			own, err = r.ownMessages(ctx, actions)
		}
		return actions, err
	}
	return keeping(r, f, limit, read,
		func(a *Action) (message.ActionID, bool, error) {
			share, err := r.shareOf(ctx, a, own)
			if share == ledger.PartShare && eventOfVerb(a.Verb) != 0 {
				a.Detail, a.Source = sharedDetail, team.Everything().Sign(a.Source)
			} else if share == ledger.PartShare {
				share = ledger.NoShare
			}
			return a.ID, share != ledger.NoShare, err
		})
}

// jobs is every read of a list of jobs.
func (r *Reader) jobs(ctx context.Context, f ledger.ActionFilter, limit int) ([]Job, error) {
	return keeping(r, f, limit, func(f ledger.ActionFilter, n int) ([]Job, error) { return r.parts.Ledger.Jobs(ctx, f, n) },
		func(j *Job) (message.ActionID, bool, error) { return j.ID, r.hasJob(j), nil })
}

// keeping reads on until it has limit records that keep accepts.
func keeping[T any](r *Reader, f ledger.ActionFilter, limit int, read func(ledger.ActionFilter, int) ([]T, error), keep func(*T) (message.ActionID, bool, error)) (kept []T, _ error) {
	if r.scope.IsEverything() {
		return read(f, limit)
	}
	for n := limit; ; n = max(limit, min(2*n, actionsAtOnce)) {
		records, err := read(f, n)
		if err != nil {
			return nil, err
		}
		for i := range records {
			var wanted bool
			if f.Before, wanted, err = keep(&records[i]); err != nil {
				return nil, err
			} else if wanted {
				if kept = append(kept, records[i]); len(kept) == limit {
					return kept, nil
				}
			}
		}
		if len(records) < n {
			return kept, nil
		}
	}
}

// auditedLegs visits the legs in the scope that an action, as actions gave it, acted on.
func (r *Reader) auditedLegs(ctx context.Context, action *Action, visit func(*ledger.AuditedLeg) error) error {
	for leg, err := range r.parts.Ledger.AuditedLegs(ctx, action.ID) {
		// The record of a publish that reached no queue does not say whose it was.
		if err == nil && (r.scope.HasQueue(leg.VHost, leg.Queue) || leg.Queue == "" && action.Detail != sharedDetail) {
			err = visit(&leg)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
