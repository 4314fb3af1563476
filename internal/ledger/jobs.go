package ledger

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// JobState is where a job stands.
type JobState string

// The states of a job.
const (
	// JobAwaitingApproval has acted on nothing, and keeps no other job from its legs.
	JobAwaitingApproval JobState = "awaiting-approval"
	JobRunning          JobState = "running"
	JobPaused           JobState = "paused"
	// JobDone has reached every leg and, for a replay, has the broker's answer to each.
	JobDone      JobState = "done"
	JobCancelled JobState = "cancelled"
)

// Over reports whether the job will act on no more legs.
func (s JobState) Over() bool { return s == JobDone || s == JobCancelled }

// Job is an action that works through a frozen set of legs.
type Job struct {
	Action
	State JobState
	// Why says what paused or cancelled it.
	Why string
	// Total legs were selected. It has acted on Started of them, and passed over Skipped, which had changed since.
	Total, Started, Skipped int
	// MovedAt is when it last acted on a leg.
	MovedAt message.Instant
	Terms   Terms
	Stage   Stage
	// Outcomes counts what has become of a replay's started legs. It goes on changing after the job is over.
	Outcomes map[message.Outcome]int
	// SentTwice counts the replays that were cut off and sent again, each a possible duplicate.
	SentTwice int
	// Restored counts a kill's legs that have been restored since, by an undo or one by one.
	Restored int
	// ApproverReason is that of whoever let it run.
	ApproverReason string
	// Waiting says what keeps a running job from sending. It is not stored: the replay service adds it.
	Waiting string
}

// IsHandBack reports whether the job returns dead letters to the queues that they were captured from.
func (j *Job) IsHandBack() bool { return j.Terms.Via == message.ViaSource }

// Remaining counts the legs that the job has not reached.
func (j *Job) Remaining() int { return j.Total - j.Started - j.Skipped }

// Unsettled counts the started replays that the broker has yet to answer.
func (j *Job) Unsettled() int {
	return j.Outcomes[message.OutcomeQueued] + j.Outcomes[message.OutcomeSent]
}

// Terms are what the operator asked of a job.
type Terms struct {
	// AsOf is the version at which the operator last saw the legs. One that has changed state since is skipped.
	AsOf message.Version `json:"as_of"`
	// StartedIn is the version in which the job was started. The ledger sets it.
	StartedIn message.Version `json:"started_in,omitempty"`
	Via       message.Via     `json:"via,omitempty"`
	// Target is the queue for message.ViaQueue.
	Target string `json:"target,omitempty"`
	// Rate is in messages a second; zero has no limit.
	Rate   float64 `json:"rate,omitempty"`
	Canary bool    `json:"canary,omitempty"`
	// Watch is how long a canary waits for deaths where it cannot see consumers.
	Watch time.Duration `json:"watch,omitempty"`
	// Duplicates allows legs that have not failed.
	Duplicates bool `json:"duplicates,omitempty"`
	// Edit, if stored, replaces the content of the job's one leg.
	Edit message.ContentRef `json:"edit,omitzero"`
	// Revision chooses the content of legs that have been edited.
	Revision message.Revision `json:"revision,omitempty"`
	// Owners says whose its legs are. The ledger sets it.
	Owners []Owner `json:"owners,omitempty"`
	// Places lists the first few of the job's destinations.
	Places []Place `json:"places,omitempty"`
	// DeadLetterQueues are those that a canary watches.
	DeadLetterQueues []DeadLetterQueue `json:"dead_letter_queues,omitempty"`
	// Approval is set if the job waits for a second person, or did.
	Approval *Approval `json:"approval,omitempty"`
	// Rule names the retry rule that started it.
	Rule string `json:"rule,omitempty"`
}

// DeadLetterQueue is where a replay that fails in the queue Of ends up. Each such queue also has an entry with no Queue.
type DeadLetterQueue struct {
	Place
	Of string `json:"of"`
}

// Place is where replays go. Its Queue is empty if an exchange decides.
type Place struct {
	VHost string `json:"vhost"`
	Queue string `json:"queue,omitempty"`
}

// Stage is how far a canary has let a job go.
type Stage struct {
	// Allowed is how many legs may be started before the next look at their outcomes.
	Allowed int `json:"allowed,omitempty"`
	// From, Consumed and Failures are the job's started, consumed and failed legs when the stage began.
	From     int `json:"from,omitempty"`
	Consumed int `json:"consumed,omitempty"`
	Failures int `json:"failures,omitempty"`
	// Unobserved means that no consumer was seen to answer, so the job goes only by deaths and queue depth.
	Unobserved bool `json:"unobserved,omitempty"`
	// Depths are those of the job's DeadLetterQueues when the stage began, each -1 if it could not be counted.
	Depths []int `json:"depths,omitempty"`
	// Stalled means that the canary paused the job because it could not tell how the stage went.
	Stalled bool `json:"stalled,omitempty"`
	// Refilled means that it paused the job because a dead-letter queue grew.
	Refilled bool `json:"refilled,omitempty"`
	// Blind means that it could see no outcome at all, and has paused the job once to say so.
	Blind bool `json:"blind,omitempty"`
	// Erasure is set for an erasure, which has no canary.
	Erasure *Erasure `json:"erasure,omitempty"`
}

// asJSON stores a value in a text column.
type asJSON[T Terms | Stage | RuleReach] struct{ value *T }

func (j asJSON[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(j.value)
	return string(text), err
}

func (j asJSON[T]) Scan(column any) error {
	var text sql.Null[[]byte]
	_ = text.Scan(column) // Anything but a text fails to parse.
	return json.Unmarshal(text.V, j.value)
}

type jobOutcome struct {
	action  message.ActionID
	outcome message.Outcome
}

// These are counted like outcomes, under numbers that no outcome has.
const (
	sentTwice message.Outcome = 0
	undone    message.Outcome = 255
)

func (tx *txn) writeOutcomes() error {
	for key, n := range tx.projection.outcomes {
		if n != 0 {
			err := tx.exec("INSERT INTO job_outcomes VALUES (?, ?, ?) ON CONFLICT (action, outcome) DO UPDATE SET n = job_outcomes.n + excluded.n", key.action, key.outcome, n)
			if err != nil {
				return err
			}
		}
	}
	tx.projection.outcomes = nil
	return nil
}

// readJobs reads each job with its outcomes in one statement, so that they agree.
func readJobs(ctx context.Context, q querier, clauses string, args ...any) ([]Job, error) {
	type row struct {
		Job
		outcomes []byte
	}
	rows, err := selectAll(ctx, q, func(r *row) []any {
		return append(r.columns(), &r.State, &r.Why, &r.Total, &r.Started, &r.Skipped, &r.MovedAt,
			asJSON[Terms]{&r.Terms}, asJSON[Stage]{&r.Stage}, &r.ApproverReason, &r.outcomes)
	}, "SELECT "+actionColumns+`, state, why, total, started, skipped, moved_at, terms, stage, coalesce((SELECT note FROM approvals WHERE job = action), ''),
			(SELECT coalesce(json_group_object(CAST(outcome AS TEXT), n), '{}') FROM job_outcomes o WHERE o.action = jobs.action AND n != 0 AND o.intact)
		FROM (SELECT * FROM jobs WHERE intact) jobs JOIN (SELECT * FROM actions WHERE intact) actions USING (action)`+clauses, args...)
	if err != nil {
		return nil, fmt.Errorf("read jobs: %w", err)
	}
	jobs := make([]Job, len(rows))
	for i, row := range rows {
		var counts map[uint8]int
		if err := json.Unmarshal(row.outcomes, &counts); err != nil {
			return nil, fmt.Errorf("read jobs: %w", err)
		}
		jobs[i] = row.Job
		jobs[i].SentTwice, jobs[i].Outcomes = counts[uint8(sentTwice)], map[message.Outcome]int{}
		jobs[i].Restored = counts[uint8(undone)]
		for _, outcome := range message.Outcomes() {
			jobs[i].Outcomes[outcome] = counts[uint8(outcome)]
		}
	}
	return jobs, nil
}

func readJob(ctx context.Context, q querier, id message.ActionID) (Job, error) {
	jobs, err := readJobs(ctx, q, " WHERE action = ?", id)
	if err != nil {
		return Job{}, err
	}
	if len(jobs) == 0 {
		return Job{}, fmt.Errorf("job %d is %w", id, ErrNotFound)
	}
	return jobs[0], nil
}

// Job returns a job. It fails with ErrNotFound.
func (l *Ledger) Job(ctx context.Context, id message.ActionID) (Job, error) {
	return readJob(ctx, l.reads, id)
}

// Jobs returns up to limit jobs, newest first.
func (l *Ledger) Jobs(ctx context.Context, f ActionFilter, limit int) ([]Job, error) {
	where, args, err := f.where(ctx, l.reads)
	if err != nil {
		return nil, fmt.Errorf("read jobs: %w", err)
	}
	return readJobs(ctx, l.reads, where+" ORDER BY action DESC LIMIT ?7", append(args, limit)...)
}

// OpenJobs returns the jobs that are running or paused, oldest first.
func (l *Ledger) OpenJobs(ctx context.Context) ([]Job, error) {
	return readable(readJobs(ctx, l.reads, " WHERE state IN (?, ?) ORDER BY action", JobRunning, JobPaused))
}

// LastReplay returns the latest replay that drew from a group, or nil.
func (l *Ledger) LastReplay(ctx context.Context, vhost, queue, cause string) (*Job, error) {
	jobs, err := readJobs(ctx, l.reads, ` WHERE action = (SELECT g.action FROM job_groups g JOIN jobs j ON j.action = g.action
		WHERE g.vhost = ? AND g.queue = ? AND g.cause = ? AND j.state != ? ORDER BY g.action DESC LIMIT 1)`, vhost, queue, cause, JobAwaitingApproval)
	if len(jobs) == 0 {
		return nil, err
	}
	return &jobs[0], nil
}

// SteerJob lets steer change a job's State, Why and Stage, given its latest figures. If an operator is
// behind the change, act is committed with it. A job that ends releases the legs that it has not reached.
func (l *Ledger) SteerJob(ctx context.Context, id message.ActionID, act *Action, steer func(*Job) error) error {
	return l.writeFolded(ctx, func(tx *txn) error {
		job, err := readJob(ctx, tx, id)
		if err != nil {
			return err
		}
		if err := steer(&job); err != nil {
			return err
		}
		if act != nil {
			if err := tx.audit(*act); err != nil {
				return err
			}
		}
		if err := tx.saveJob(&job); err != nil {
			return err
		}
		return tx.pauseRuleOf(&job, act)
	})
}

func (tx *txn) saveJob(j *Job) error {
	if j.State.Over() {
		if err := tx.exec("DELETE FROM selections WHERE action = ?", j.ID); err != nil {
			return err
		}
	}
	if j.State.Over() && j.Terms.Approval != nil && j.Terms.Approval.At == 0 {
		if err := tx.closeRequest(j); err != nil {
			return err
		}
	}
	return tx.exec("UPDATE jobs SET state = ?, why = ?, total = ?, started = ?, skipped = ?, moved_at = ?, stage = ? WHERE action = ?",
		j.State, j.Why, j.Total, j.Started, j.Skipped, j.MovedAt, asJSON[Stage]{&j.Stage}, j.ID)
}
