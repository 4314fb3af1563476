package ledger

// This file takes an erasure's values out of what jobs keep: the edits that await approval, and the places that they drew from.

import (
	"context"
	"errors"
	"slices"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/wire"
)

// editsQuoting lists the jobs that await approval for an edit that has a value. No search of messages sees such an edit.
func (l *Ledger) editsQuoting(ctx context.Context, values Blanker) (found []message.ActionID, _ error) {
	jobs, err := l.AwaitingJobs(ctx)
	if err != nil {
		return nil, err
	}
	for i := range jobs {
		edit, err := l.RequestedEdit(ctx, jobs[i].ID)
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		properties, _ := wire.ParseProperties(edit.Properties) // They are searched as bytes.
		text := string(slices.Concat(append(payload.Unpack(&properties, edit.Body).Parts, edit.Properties)...))
		if values.finds(text) || values.finds(mask.Unescape(text)) {
			found = append(found, jobs[i].ID)
		}
	}
	return found, nil
}

// eraseEdits cancels those jobs, which drops their edits.
func (e *eraser) eraseEdits(ctx context.Context, values Blanker) error {
	ids, err := e.editsQuoting(ctx, values)
	if err != nil {
		return err
	}
	return inSteps(ctx, e, ids, rowsAtOnce, func(tx *txn, receipt *Erasure, id message.ActionID) error {
		job, err := readJob(ctx, tx, id)
		if err != nil || job.State != JobAwaitingApproval {
			return err
		}
		receipt.Edits++
		job.State, job.Why = JobCancelled, "its edit had a value that was erased"
		return tx.saveJob(&job)
	})
}

// eraseAddresses blanks the erased routing keys of the default exchange where jobs have them as the names of queues.
func (e *eraser) eraseAddresses(ctx context.Context, gone *goneCauses) error {
	blank := func(terms *Terms) (changed bool) {
		in := func(name *string) {
			if gone.orphans[addressedPrefix+*name] {
				*name, changed = Erased, true
			}
		}
		for i := range terms.Owners {
			in(&terms.Owners[i].Name)
		}
		for i := 0; terms.Approval != nil && i < len(terms.Approval.Places); i++ {
			in(&terms.Approval.Places[i].Name)
		}
		return changed
	}
	for before := message.ActionID(0); len(gone.orphans) > 0; {
		jobs, err := e.Jobs(ctx, ActionFilter{Before: before}, rowsAtOnce)
		if err != nil || len(jobs) == 0 {
			return err
		}
		before = jobs[len(jobs)-1].ID
		jobs = slices.DeleteFunc(jobs, func(job Job) bool { return !blank(&job.Terms) })
		err = inSteps(ctx, e, jobs, rowsAtOnce, func(tx *txn, _ *Erasure, was Job) error {
			job, err := readJob(ctx, tx, was.ID)
			if err != nil || !blank(&job.Terms) {
				return err
			}
			return tx.exec("UPDATE jobs SET terms = ? WHERE action = ?", asJSON[Terms]{&job.Terms}, job.ID)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
