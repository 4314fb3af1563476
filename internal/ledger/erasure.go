package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// An erasure is a job. It works through its messages, and then through what they have left elsewhere: in causes,
// audit records, the index and the file's free space. Each step is short, and can be taken again after a crash.

const (
	// maxNamedLeft bounds the messages that a receipt names.
	maxNamedLeft = 100
	// An idle runner looks for erasures after a change, but only every erasurePause, and after erasureTick without one.
	erasurePause, erasureTick = 20 * time.Millisecond, time.Second
)

// WhyLeft says why an erasure leaves a message that matches.
type WhyLeft string

// The reasons.
const (
	LeftHeld    WhyLeft = "the ledger may have the only copy; replay or kill it first"
	LeftGuarded WhyLeft = "the ledger may have the only copy, and its queue has approval, which an erasure cannot give; replay or kill it first"
	LeftSending WhyLeft = "it is being sent; erase it once the broker has answered"
	LeftChanged WhyLeft = "it has failed or been replayed since the preview"
	LeftLonger  WhyLeft = "it has the text only as part of a longer address or number; erase it by id if it is meant"
	LeftShared  WhyLeft = "it is also outside the admin's teams; ask an admin of all of Tracker"
)

// LeftMessage is one that an erasure has left as it was.
type LeftMessage struct {
	ID  message.ID `json:"id"`
	Why WhyLeft    `json:"why"`
}

// Erasure is an erasure's terms and its receipt. It holds nothing of what is erased.
type Erasure struct {
	// KillHeld kills what the ledger may have the only copy of, and Killed counts those messages.
	KillHeld bool `json:"kill_held,omitempty"`
	Killed   int  `json:"killed,omitempty"`
	// Searched means that it has values to look for, and Everywhere that it may blank them outside its messages.
	Searched   bool `json:"searched,omitempty"`
	Everywhere bool `json:"everywhere,omitempty"`
	// InDatabase means that the ledger is in PostgreSQL, whose files Tracker cannot overwrite.
	InDatabase bool `json:"in_database,omitempty"`
	// Left counts the messages that match and stay. Named lists the first of them.
	Left  map[WhyLeft]int `json:"left,omitempty"`
	Named []LeftMessage   `json:"named,omitempty"`
	// Causes were taken out of charts and groups, Records blanked in the audit trail, Notes removed or blanked, Reports dropped,
	// and Edits that awaited approval cancelled.
	Causes  int `json:"causes,omitempty"`
	Records int `json:"records,omitempty"`
	Notes   int `json:"notes,omitempty"`
	Reports int `json:"reports,omitempty"`
	Edits   int `json:"edits,omitempty"`
	// Finished means that nothing is left to do. A cancelled erasure still finishes with the messages that it had reached.
	Finished bool `json:"finished,omitempty"`
	// FreeSpaceLeft means that not all free space was overwritten, LogLeft that a long read kept the write-ahead log
	// from being emptied at once, and DamageLeft that damaged rows have been set aside, which cannot be searched.
	FreeSpaceLeft bool `json:"free_space_left,omitempty"`
	LogLeft       bool `json:"log_left,omitempty"`
	DamageLeft    bool `json:"damage_left,omitempty"`
}

// Leave notes a message that stays.
func (e *Erasure) Leave(id message.ID, why WhyLeft) {
	if e.Left == nil {
		e.Left = map[WhyLeft]int{}
	}
	if e.Left[why]++; len(e.Named) < maxNamedLeft {
		e.Named = append(e.Named, LeftMessage{id, why})
	}
}

// Obstacle says why a message cannot be erased, or is empty. It is asked at the preview, and again at the message's turn.
func (e *Erasure) Obstacle(item *Item, asOf message.Version) (why WhyLeft) {
	for i := range item.Summary.Legs {
		switch leg := &item.Summary.Legs[i]; {
		case !isLegInUse(leg):
		case !leg.Killable():
			return LeftSending
		case !e.KillHeld:
			why = LeftHeld
		case leg.Version > asOf:
			why = LeftChanged
		}
	}
	return why
}

// StartErasure commits an erasure of the messages that have a leg in the selection, with its audit record.
// RunErasures carries it out. n must hold none of the sought values, and its Stage must have an Erasure.
func (l *Ledger) StartErasure(ctx context.Context, n NewJob, sought Sought) (Job, error) {
	values, err := json.Marshal(sought)
	if err != nil {
		return Job{}, err
	}
	n.Action.Verb = VerbErase
	n.begin = func(tx *txn, job *Job) error {
		return errors.Join(tx.saveJob(job), tx.exec("INSERT INTO erasures (action, sought, unindexed) VALUES (?, ?, 0)", job.ID, string(values)))
	}
	return l.StartJob(ctx, n, nil)
}

// BlankState blanks the texts that a part of Tracker keeps in a snapshot, and saves them.
type BlankState func(ctx context.Context, blank func(string) string) error

// RunErasures carries out the erasures, one at a time, until ctx ends. Only one may run at a time. state may be nil.
func (l *Ledger) RunErasures(ctx context.Context, state BlankState) {
	for ; ctx.Err() == nil; pause(ctx, erasurePause) {
		changed := l.Changed()
		if err := l.carryOutErasures(ctx, state); err != nil {
			if changed = nil; ctx.Err() == nil && !errors.Is(err, ErrWrite) {
				l.log.Error("cannot carry an erasure forward", "error", err)
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(erasureTick):
		}
	}
}

// eraser carries out one erasure.
type eraser struct {
	*Ledger
	// job is as the latest step left it.
	job    Job
	sought Sought
}

func (l *Ledger) carryOutErasures(ctx context.Context, state BlankState) error {
	type row struct {
		action message.ActionID
		sought string
	}
	rows, err := selectAll(ctx, l.reads, func(r *row) []any { return []any{&r.action, &r.sought} }, "SELECT action, sought FROM erasures WHERE intact ORDER BY action")
	for _, r := range rows {
		e := eraser{Ledger: l}
		var failed error
		if e.job, failed = l.Job(ctx, r.action); errors.Is(failed, ErrNotFound) {
			// Its job is damaged, and has been reported as such.
			failed = l.write(ctx, func(tx *txn) error { return tx.overwriting(func() error { return tx.forgetErasure(r.action) }) })
		} else if failed == nil {
			if failed = json.Unmarshal([]byte(r.sought), &e.sought); failed == nil {
				failed = e.run(ctx, state)
			}
		}
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("job %d: %w", r.action, failed))
		}
	}
	return err
}

func (e *eraser) run(ctx context.Context, state BlankState) error {
	own := e.sought.Blanker()
	for e.job.State == JobRunning && e.job.Remaining() > 0 {
		if err := e.step(ctx, func(tx *txn, job *Job) error { return tx.eraseSome(job, own) }); err != nil {
			return err
		}
	}
	if !e.job.State.Over() && e.job.Remaining() > 0 {
		return nil // It is paused.
	}
	// An erasure that was cancelled may have been for the wrong value.
	elsewhere := own
	if e.job.State == JobCancelled || !e.job.Stage.Erasure.Everywhere {
		elsewhere = Blanker{}
	}
	if err := e.eraseTraces(ctx, own, elsewhere); err != nil {
		return err
	}
	if state != nil && len(elsewhere.values) > 0 {
		if err := state(ctx, elsewhere.Elsewhere); err != nil {
			return err
		}
	}
	if err := e.indexAgain(ctx); err != nil {
		return err
	}
	err := e.step(ctx, func(tx *txn, job *Job) error {
		return errors.Join(tx.exec("DELETE FROM erased_causes WHERE action = ?", job.ID), tx.exec("UPDATE erasures SET sought = 'null', unindexed = 0 WHERE action = ?", job.ID))
	})
	if err != nil {
		return err
	}
	return e.finish(ctx)
}

func (e *eraser) finish(ctx context.Context) error {
	freeSpaceLeft, err := e.overwriteFreeSpace(ctx)
	if err != nil {
		return err
	}
	logLeft := !e.emptyLog(ctx)
	if logLeft {
		e.logHasErased.Store(true)
	}
	return e.step(ctx, func(tx *txn, job *Job) error {
		setAside, err := selectValue[int](ctx, tx, "SELECT count(*) FROM damage WHERE length(data) > 0")
		receipt := job.Stage.Erasure
		receipt.Finished, receipt.FreeSpaceLeft, receipt.LogLeft, receipt.DamageLeft = true, freeSpaceLeft, logLeft, setAside > 0
		if !job.State.Over() {
			job.State, job.Why = JobDone, ""
		}
		return errors.Join(err, tx.forgetErasure(job.ID))
	})
}

func (tx *txn) forgetErasure(id message.ActionID) error {
	return errors.Join(tx.exec("DELETE FROM erased_causes WHERE action = ?", id), tx.exec("DELETE FROM erasures WHERE action = ?", id))
}

// step commits some work with what it changes in the job, and then leaves the writer to recording for as long as it took.
func (e *eraser) step(ctx context.Context, work func(*txn, *Job) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var job Job
	var began time.Time
	err := e.writeFolded(ctx, func(tx *txn) (err error) {
		began = time.Now()
		if job, err = readJob(ctx, tx, e.job.ID); err != nil {
			return err
		}
		return tx.overwriting(func() error {
			if err := work(tx, &job); err != nil {
				return err
			}
			return errors.Join(tx.saveJob(&job), tx.flush())
		})
	})
	if err == nil {
		e.job = job
		pause(ctx, time.Since(began))
	}
	return err
}
