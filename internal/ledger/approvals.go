package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/team"
)

// The verbs of decisions on a job that awaits approval.
const (
	VerbApprove  Verb = "approve"
	VerbDecline  Verb = "decline"
	VerbOverride Verb = "override"
	VerbLapse    Verb = "lapse"
)

const (
	// countedFor is how long what a person has done counts towards a Limit.
	countedFor = time.Hour
	// RequestLife is how long a job awaits approval before it lapses.
	RequestLife = 24 * time.Hour
)

// Limit is one approval setting, and what a job adds to the hour's count under it.
type Limit struct {
	// Setting tells it from the others.
	Setting string `json:"setting"`
	Above   int    `json:"above"`
	Legs    int    `json:"legs"`
}

// Reach is a queue or an exchange that a job takes from or sends to.
type Reach struct {
	VHost      string `json:"vhost"`
	Name       string `json:"name"`
	IsExchange bool   `json:"exchange,omitempty"`
}

// Approval is what a job that touches a queue with an approval setting asks for, and what became of that.
type Approval struct {
	// Why says why it waits. The ledger sets it, unless the job waits whatever the count.
	Why    string  `json:"why"`
	Limits []Limit `json:"limits"`
	// Places has all that the job touches, with an approval setting or not.
	Places []Reach `json:"places"`
	// NewEdit marks a replay of content that the requester wrote.
	NewEdit bool `json:"new_edit,omitempty"`
	// StopsCaptures means that the requester of a hand-back may stop the captures that are in its way.
	StopsCaptures bool `json:"stops_captures,omitempty"`
	// State is the one that all its legs were in, if there was one. The ledger sets it.
	State message.State `json:"state,omitempty"`

	// These are set when it is let through.
	At       message.Instant `json:"at,omitempty"`
	Override bool            `json:"override,omitempty"`
}

// Within reports whether a scope has every place that the job touches.
func (a *Approval) Within(scope team.Scope) bool {
	return !scope.IsEmpty() && !slices.ContainsFunc(a.Places, func(p Reach) bool {
		return p.IsExchange && !scope.HasExchange(p.VHost, p.Name) || !p.IsExchange && !scope.HasQueue(p.VHost, p.Name)
	})
}

// LapsesAt is when a job that awaits approval ends, if nobody decides.
func (j *Job) LapsesAt() message.Instant { return j.At.Add(RequestLife) }

// OverLimit says how a job would take a person over a limit, or is empty if it would not. StartJob has the last word.
func (l *Ledger) OverLimit(ctx context.Context, name string, limits []Limit) (string, error) {
	return overLimit(ctx, l.reads, l.Now(), name, limits)
}

func overLimit(ctx context.Context, q querier, now message.Instant, name string, limits []Limit) (string, error) {
	type count struct {
		actor string
		legs  int
	}
	for _, limit := range limits {
		// A damaged row counts as far as it can be read.
		counts, err := selectAll(ctx, q, func(c *count) []any { return []any{&c.actor, &c.legs} },
			"SELECT actor, sum(n) FROM approval_counts WHERE setting = ? AND at > ? GROUP BY actor", limit.Setting, now.Add(-countedFor))
		if err != nil {
			return "", fmt.Errorf("count the last hour's replays and kills: %w", err)
		}
		earlier := 0
		for _, c := range counts {
			if (actor.Actor{Name: name}).SamePerson(c.actor) {
				earlier += c.legs
			}
		}
		if why := fmt.Sprintf("one person may replay or kill %d in an hour there, and this is %d", limit.Above, limit.Legs); limit.Above == 0 {
			return "nobody may replay or kill alone there", nil
		} else if limit.Legs > limit.Above {
			return why, nil
		} else if earlier+limit.Legs > limit.Above {
			return fmt.Sprintf("%s on top of %d", why, earlier), nil
		}
	}
	return "", nil
}

// holdForApproval makes a new job wait if it has to. It returns the job that stands for it, if the same request is waiting already.
func (tx *txn) holdForApproval(job *Job, n *NewJob) (repeated *Job, err error) {
	if n.Approval == nil {
		return nil, nil
	}
	ctx, request := context.Background(), *n.Approval
	if request.Why == "" {
		if request.Why, err = overLimit(ctx, tx, tx.ledger.Now(), job.Actor, request.Limits); err != nil || request.Why == "" {
			return nil, err
		}
	}
	// The broker's depths will be stale by then, so the runner takes them anew.
	job.State, job.Terms.Approval, job.Stage.Depths = JobAwaitingApproval, &request, nil
	request.State = n.Selection.state
	job.Detail += "; needs approval"
	waiting, err := readJobs(ctx, tx, " WHERE state = ?", JobAwaitingApproval)
	for i := range waiting {
		if w := &waiting[i]; n.Edit == nil && n.Key == "" && w.Actor == job.Actor && w.Verb == job.Verb && w.Detail == job.Detail && w.Reason == job.Reason &&
			w.Terms.AsOf == job.Terms.AsOf && w.Terms.Canary == job.Terms.Canary && w.Total == n.Selection.Len() {
			return w, nil
		}
	}
	return nil, err
}

// recordApproval saves a new job's request or, if it need not wait, counts it.
func (tx *txn) recordApproval(job *Job, n *NewJob) error {
	switch {
	case n.Approval == nil:
		return nil
	case job.State != JobAwaitingApproval:
		return tx.countTowards(job, n.Approval.Limits)
	case n.Edit != nil:
		// It stays out of the stream, where retention would not know that it is wanted.
		return tx.exec("INSERT INTO approvals (job, approver, note, news, told, properties, body) VALUES (?, '', '', 1, 0, ?, ?)", job.ID, append([]byte{}, n.Edit.Properties...), n.Edit.Body)
	default:
		return tx.exec("INSERT INTO approvals (job, approver, note, news, told) VALUES (?, '', '', 1, 0)", job.ID)
	}
}

func (tx *txn) countTowards(job *Job, limits []Limit) error {
	now := tx.ledger.Now()
	err := tx.exec("DELETE FROM approval_counts WHERE at <= ?", now.Add(-countedFor))
	for i := 0; i < len(limits) && err == nil; i++ {
		err = tx.exec("INSERT INTO approval_counts (job, setting, at, actor, n) VALUES (?, ?, ?, ?, ?)", job.ID, limits[i].Setting, now, job.Actor, limits[i].Legs)
	}
	return err
}

// ApproveJob lets a job run, unless check refuses it as it then stands. The verb of act is VerbApprove or VerbOverride.
func (l *Ledger) ApproveJob(ctx context.Context, id message.ActionID, act Action, check func(*Job) error) error {
	return l.writeFolded(ctx, func(tx *txn) error {
		job, err := readJob(ctx, tx, id)
		if err != nil {
			return err
		} else if err := check(&job); err != nil {
			return err
		} else if err := tx.addAction(&act); err != nil {
			return err
		}
		request, news := job.Terms.Approval, 1
		if request.At, request.Override = act.At, act.Verb == VerbOverride; request.Override {
			news = 2
		}
		if request.NewEdit {
			edit, err := requestedEdit(ctx, tx, id)
			if err != nil {
				return err
			} else if err := tx.storeEdit(&job, edit); err != nil {
				return err
			}
		}
		job.State, job.Terms.StartedIn = JobRunning, tx.version()
		return errors.Join(
			tx.exec("UPDATE approvals SET approver = ?, note = ?, news = ?, properties = NULL, body = NULL WHERE job = ?", act.Actor, act.Reason, news, id),
			tx.exec("UPDATE jobs SET terms = ? WHERE action = ?", asJSON[Terms]{&job.Terms}, id),
			tx.forgetGroups(&job), tx.countTowards(&job, request.Limits), tx.saveJob(&job))
	})
}

// closeRequest clears up after a job that ends without approval.
func (tx *txn) closeRequest(job *Job) error {
	return errors.Join(tx.exec("UPDATE approvals SET properties = NULL, body = NULL WHERE job = ?", job.ID), tx.forgetGroups(job))
}

// forgetGroups leaves a decided job among its groups' jobs only if it is a replay that runs.
func (tx *txn) forgetGroups(job *Job) error {
	if job.State == JobRunning && job.Verb == VerbReplay && !job.IsHandBack() {
		return nil
	}
	return tx.exec("DELETE FROM job_groups WHERE action = ?", job.ID)
}

// cancelRequestedEdits ends the requests to replay an edit of a message that is being erased, and so drops their copies of it.
func (tx *txn) cancelRequestedEdits(item *Item) error {
	jobs, err := awaitingOn(context.Background(), tx, item, nil)
	for i := 0; i < len(jobs) && err == nil; i++ {
		if job := &jobs[i]; job.Terms.Approval.NewEdit {
			job.State, job.Why = JobCancelled, "its message was erased"
			err = tx.saveJob(job)
		}
	}
	return err
}

// RequestedEdit returns the content that a job which awaits approval would send. It fails with ErrNotFound.
func (l *Ledger) RequestedEdit(ctx context.Context, id message.ActionID) (*message.Content, error) {
	return requestedEdit(ctx, l.reads, id)
}

func requestedEdit(ctx context.Context, q querier, id message.ActionID) (*message.Content, error) {
	found, err := selectAll(ctx, q, func(c *message.Content) []any { return []any{&c.Properties, &c.Body} },
		"SELECT properties, body FROM approvals WHERE job = ? AND approver = '' AND properties IS NOT NULL AND intact", id)
	if err != nil {
		return nil, err
	} else if len(found) == 0 {
		return nil, fmt.Errorf("the edit of job %d is %w", id, ErrNotFound)
	}
	return &found[0], nil
}

// AwaitingJobs returns the jobs that await approval, oldest first.
func (l *Ledger) AwaitingJobs(ctx context.Context) ([]Job, error) {
	return readable(readJobs(ctx, l.reads, " WHERE state = ? ORDER BY action", JobAwaitingApproval))
}

// AwaitingIn returns those that draw from a group.
func (l *Ledger) AwaitingIn(ctx context.Context, group Route) ([]Job, error) {
	return readJobs(ctx, l.reads, ` WHERE state = ? AND EXISTS
		(SELECT 1 FROM job_groups g WHERE g.vhost = ? AND g.queue = ? AND g.cause = ? AND g.action = jobs.action) ORDER BY action`,
		JobAwaitingApproval, group.VHost, group.Queue, group.Cause)
}

// AwaitingOn returns those that would still act on a leg.
func (l *Ledger) AwaitingOn(ctx context.Context, item *Item, leg *message.Leg) ([]Job, error) {
	return awaitingOn(ctx, l.reads, item, leg)
}

// awaitingOn takes no leg to mean any, changed or not.
func awaitingOn(ctx context.Context, q querier, item *Item, leg *message.Leg) (jobs []Job, _ error) {
	type row struct {
		job   message.ActionID
		picks string
	}
	rows, err := selectAll(ctx, q, func(r *row) []any { return []any{&r.job, &r.picks} },
		"SELECT action, data FROM selections s JOIN jobs j USING (action) WHERE page = ? AND state = ? AND s.intact AND j.intact ORDER BY action",
		pageOf(item.Seq), JobAwaitingApproval)
	for i := 0; i < len(rows) && err == nil; i++ {
		if (Frozen{pageOf(item.Seq): rows[i].picks}).Has(item, leg) {
			var job Job
			if job, err = readJob(ctx, q, rows[i].job); err == nil && (leg == nil || leg.Version <= job.Terms.AsOf) {
				jobs = append(jobs, job)
			}
		}
	}
	return jobs, err
}

// maxFrozenQueues bounds the names that each leg is held against.
const maxFrozenQueues = 32

// Frozen is the legs that a job has yet to reach.
type Frozen map[pageNumber]string

// Frozen returns a job's.
func (l *Ledger) Frozen(ctx context.Context, id message.ActionID) (Frozen, error) {
	frozen := Frozen{}
	return frozen, eachRow(ctx, l.reads, func(r *pagePicks) []any { return []any{&r.page, &r.picks} }, func(r *pagePicks) bool {
		frozen[r.page] = string(r.picks)
		return true
	}, "SELECT page, data FROM selections WHERE action = ? AND intact", id)
}

// Filter selects the messages, and some of their neighbours.
func (f Frozen) Filter() Filter {
	filter, queues := Filter{Pages: make([]Page, 0, len(f))}, map[string]bool{}
	for page, picks := range f {
		filter.Pages = append(filter.Pages, page)
		for d := (decoder{rest: picks}); d.more(); {
			_, queue := d.number(), d.text()
			queues[cmp.Or(queue, NoQueue)] = true
		}
	}
	for queue := range queues {
		filter.Queues = append(filter.Queues, pattern.Pattern{Name: pattern.Glob{queue}})
	}
	if len(queues) > maxFrozenQueues {
		filter.Queues = pattern.List{{Name: pattern.Glob{"", ""}}}
	}
	return filter
}

// Has reports whether a leg is among them or, given none, any leg of the message.
func (f Frozen) Has(item *Item, leg *message.Leg) bool {
	for d := (decoder{rest: f[pageOf(item.Seq)]}); d.more(); {
		if slot, queue := d.number(), d.text(); slot == int64(item.Seq%pageSize) && (leg == nil || queue == leg.Queue) {
			return true
		}
	}
	return false
}

// TellOfApprovals passes tell each request, and each override, until it has taken it without an error. A crash may repeat the last.
func (l *Ledger) TellOfApprovals(ctx context.Context, tell func(job *Job, overridden bool) error) error {
	type row struct {
		job        message.ActionID
		told, news int
	}
	rows, err := selectAll(ctx, l.reads, func(r *row) []any { return []any{&r.job, &r.told, &r.news} },
		"SELECT job, told, news FROM approvals WHERE told < news AND intact ORDER BY job")
	for _, r := range rows {
		job, err := l.Job(ctx, r.job)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		for ; err == nil && r.told < r.news; r.told++ {
			if err := tell(&job, r.told > 0); err != nil {
				return err
			}
		}
		if err := l.write(ctx, func(tx *txn) error { return tx.exec("UPDATE approvals SET told = ? WHERE job = ?", r.news, r.job) }); err != nil {
			return err
		}
	}
	return err
}
