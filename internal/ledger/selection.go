package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// pick is a leg on a page.
type pick struct {
	slot  int64
	queue string
}

func (p pick) append(dst []byte) []byte { return appendText(appendNumber(dst, p.slot), p.queue) }

func decodePicks(encoded string) ([]pick, error) {
	var picks []pick
	d := decoder{rest: encoded}
	for d.more() {
		p := pick{d.number(), d.text()}
		if p.slot < 0 || p.slot >= pageSize {
			return nil, ErrDamaged
		}
		picks = append(picks, p)
	}
	return picks, d.err
}

func encodePicks(picks []pick) (encoded []byte) {
	for _, p := range picks {
		encoded = p.append(encoded)
	}
	return encoded
}

type pagePicks struct {
	page  pageNumber
	picks []byte
}

// Selection is a set of legs. The zero Selection is empty.
type Selection struct {
	pages  []pagePicks
	groups map[Route]bool
	owners []Owner
	legs   int
	// state is that of all the legs, or zero if they differ.
	state message.State
}

// Add adds a leg. Messages must be added oldest first.
func (s *Selection) Add(item *Item, leg *message.Leg) {
	if len(s.pages) == 0 || s.pages[len(s.pages)-1].page != pageOf(item.Seq) {
		s.pages = append(s.pages, pagePicks{page: pageOf(item.Seq)})
	}
	if s.legs == 0 {
		s.state = leg.State
	} else if s.state != leg.State {
		s.state = 0
	}
	last := &s.pages[len(s.pages)-1]
	last.picks = pick{int64(item.Seq % pageSize), leg.Queue}.append(last.picks)
	s.legs, s.owners = s.legs+1, addOwner(s.owners, item.OwnerOf(leg.Queue))
	if group := (Route{VHost: item.VHost, Queue: leg.Queue, Cause: item.CauseOf(leg)}); !s.groups[group] && len(s.groups) < maxRoutes {
		if s.groups == nil {
			s.groups = map[Route]bool{}
		}
		s.groups[Route{VHost: strings.Clone(group.VHost), Queue: strings.Clone(group.Queue), Cause: strings.Clone(group.Cause)}] = true
	}
}

// Len counts the legs.
func (s *Selection) Len() int { return s.legs }

// Reserved tells which legs are waiting in a replay job. It is not safe for concurrent use.
type Reserved struct {
	q querier
	// encoded has the picks of each page in a range.
	from, to pageNumber
	encoded  map[pageNumber]string
	// picks are those on page.
	page  pageNumber
	picks map[pick]bool
}

// Reserved returns a new Reserved, which is quickest when asked about messages in order.
func (l *Ledger) Reserved() *Reserved { return &Reserved{q: l.reads} }

// Has reports whether a replay job that is not over has yet to reach the leg.
func (r *Reserved) Has(ctx context.Context, item *Item, leg *message.Leg) (bool, error) {
	err := r.load(ctx, pageOf(item.Seq))
	return r.picks[pick{int64(item.Seq % pageSize), leg.Queue}], err
}

func (r *Reserved) load(ctx context.Context, page pageNumber) error {
	if page < r.from || page >= r.to {
		if err := r.readFrom(ctx, page); err != nil {
			return err
		}
	} else if page == r.page {
		return nil
	}
	picks, err := decodePicks(r.encoded[page])
	r.page, r.picks = page, setOf(picks)
	return err
}

// readFrom reads the selections of many pages, since a large job has some on each.
func (r *Reserved) readFrom(ctx context.Context, page pageNumber) error {
	*r = Reserved{q: r.q, encoded: map[pageNumber]string{}}
	to, err := selectValue[pageNumber](ctx, r.q, "SELECT coalesce(min(page), ?) FROM selections WHERE page >= ?", int64(math.MaxInt64), page)
	if err == nil && to < page+widestWindow {
		to = page + widestWindow
		err = eachRow(ctx, r.q, func(on *pagePicks) []any { return []any{&on.page, &on.picks} }, func(on *pagePicks) bool {
			r.encoded[on.page] += string(on.picks)
			return true
		}, `SELECT page, data FROM selections WHERE page >= ? AND page < ? AND intact
			AND action IN (SELECT action FROM jobs JOIN actions USING (action) WHERE state IN (?, ?) AND verb = ?)`, page, to, JobRunning, JobPaused, VerbReplay)
	}
	if err == nil {
		r.from, r.to = page, to
	}
	return err
}

// ErrKeyReused marks an idempotency key that came with a different request before.
var ErrKeyReused = errors.New("this idempotency key was used for a different request")

// NewJob describes a job to start.
type NewJob struct {
	Action    Action
	Terms     Terms
	Stage     Stage
	Selection *Selection
	// Edit, if set, is stored as the job's Terms.Edit.
	Edit *message.Content
	// Key, if set, makes a repeat of the request with the same Digest return the first job.
	Key, Digest string
	// First is how many legs to reach in the transaction that starts the job.
	First int
	// Approve sees the job after that, and undoes everything by returning an error.
	Approve func(*Job) error
	// Approval, if set, makes the job count towards its limits, or wait if it would pass one or has a Why.
	Approval *Approval

	// begin, if set, takes the place of First and Approve.
	begin func(*txn, *Job) error
}

// Act gives the event that a job adds to a leg, or false to skip the leg.
// The ledger fills in its time, queue, action, actor and reason.
type Act func(job *Job, item *Item, leg *message.Leg) (message.Event, bool)

// JobByKey returns the job that was started with an idempotency key, or nil.
func (l *Ledger) JobByKey(ctx context.Context, key, digest string) (*Job, error) {
	return jobByKey(ctx, l.reads, key, digest)
}

func jobByKey(ctx context.Context, q querier, key, digest string) (*Job, error) {
	jobs, err := readJobs(ctx, q, " WHERE key = ?", key)
	if len(jobs) == 0 {
		return nil, err
	}
	first, err := selectValue[string](ctx, q, "SELECT digest FROM jobs WHERE key = ?", key)
	if err == nil && first != digest {
		err = ErrKeyReused
	}
	return &jobs[0], err
}

// StartJob commits a job with its audit record. A replay leaves out the legs that another has reserved.
func (l *Ledger) StartJob(ctx context.Context, n NewJob, act Act) (job Job, err error) {
	err = l.writeFolded(ctx, func(tx *txn) error {
		if earlier, err := jobByKey(ctx, tx, n.Key, n.Digest); err != nil {
			return err
		} else if earlier != nil {
			job = *earlier
			return nil
		}
		job = Job{Action: n.Action, State: JobRunning, Terms: n.Terms, Stage: n.Stage}
		job.Terms.Owners = n.Selection.owners
		if err := tx.admitRule(&job.Terms); err != nil {
			return err
		} else if repeated, err := tx.holdForApproval(&job, &n); err != nil {
			return err
		} else if repeated != nil {
			job = *repeated
			return nil
		}
		first := n.First
		if job.Terms.StartedIn = tx.version(); job.State == JobAwaitingApproval {
			first = 0
		} else if err := tx.storeEdit(&job, n.Edit); err != nil {
			return err
		}
		if err := tx.addAction(&job.Action); err != nil {
			return err
		}
		err := tx.exec("INSERT INTO jobs VALUES (?, '', '', 0, 0, 0, 0, ?, '{}', nullif(?, ''), ?)", job.ID, asJSON[Terms]{&job.Terms}, n.Key, n.Digest)
		if err != nil {
			return err
		}
		if err := tx.freeze(&job, n.Selection); err != nil {
			return err
		} else if n.begin != nil {
			return n.begin(tx, &job)
		}
		if err := tx.recordApproval(&job, &n); err != nil {
			return err
		}
		if err := tx.advance(&job, first, act); err != nil {
			return err
		}
		return n.Approve(&job)
	})
	return job, err
}

func (tx *txn) storeEdit(job *Job, edit *message.Content) error {
	if edit == nil {
		return nil
	}
	offset, err := tx.store(edit.Properties, edit.Body)
	job.Terms.Edit = refTo(offset, edit)
	return err
}

func (tx *txn) freeze(job *Job, s *Selection) error {
	reserved := Reserved{q: tx}
	for _, on := range s.pages {
		picks, err := decodePicks(string(on.picks))
		if err != nil {
			return err
		}
		if job.Verb == VerbReplay {
			if err := reserved.load(context.Background(), on.page); err != nil {
				return err
			}
			picks = slices.DeleteFunc(picks, func(p pick) bool { return reserved.picks[p] })
		}
		if job.Total += len(picks); len(picks) > 0 {
			if err := tx.exec("INSERT INTO selections VALUES (?, ?, ?)", job.ID, on.page, encodePicks(picks)); err != nil {
				return err
			}
		}
	}
	if job.State != JobAwaitingApproval && (job.Verb != VerbReplay || job.IsHandBack()) {
		return nil
	}
	for group := range s.groups {
		if err := tx.exec("INSERT INTO job_groups VALUES (?, ?, ?, ?)", group.VHost, group.Queue, group.Cause, job.ID); err != nil {
			return err
		}
	}
	return nil
}

// AdvanceJob lets a running job act on up to limit more legs, in order.
func (l *Ledger) AdvanceJob(ctx context.Context, id message.ActionID, limit int, act Act) (job Job, err error) {
	err = l.writeFolded(ctx, func(tx *txn) (err error) {
		if job, err = readJob(ctx, tx, id); err != nil || job.State != JobRunning {
			return err
		}
		return tx.advance(&job, limit, act)
	})
	if err != nil {
		return Job{}, fmt.Errorf("advance job %d: %w", id, err)
	}
	return job, nil
}

func (tx *txn) advance(job *Job, limit int, act Act) (err error) {
	rows, err := selectAll(context.Background(), tx, func(r *pagePicks) []any { return []any{&r.page, &r.picks} },
		"SELECT page, data FROM selections WHERE action = ? AND intact ORDER BY page LIMIT ?", job.ID, min(limit, maxClaimedPages))
	if err != nil {
		return err
	}
	if len(rows) == 0 && limit > 0 {
		job.Skipped += job.Remaining() // Any that remain were in damaged rows.
	}
	goal := job.Started + limit
	for i := 0; i < len(rows) && job.Started < goal; i++ {
		if err := tx.advanceOnPage(job, rows[i], goal, act); err != nil {
			return err
		}
	}
	if job.Remaining() == 0 && (job.Verb != VerbReplay || job.Started == 0) {
		job.State = JobDone
	}
	if err := errors.Join(tx.saveJob(job), tx.flush()); err != nil {
		return err
	}
	*job, err = readJob(context.Background(), tx, job.ID)
	return err
}

func (tx *txn) advanceOnPage(job *Job, on pagePicks, goal int, act Act) error {
	picks, err := decodePicks(string(on.picks))
	if err != nil {
		return err
	}
	p, err := tx.page(on.page)
	if err != nil {
		return err
	}
	var audited []byte
	for ; len(picks) > 0 && job.Started < goal; picks = picks[1:] {
		item := p.item(on.page.seq(int(picks[0].slot)))
		e, acts := message.Event{}, false
		if leg := item.Summary.Leg(picks[0].queue); leg != nil {
			e, acts = act(job, item, leg)
		}
		if !acts {
			job.Skipped++
			continue
		}
		e.Queue, e.Action, e.Actor, e.Reason = picks[0].queue, job.ID, job.Actor, job.Reason
		tx.addClaim(p, item, &e)
		audited = (&AuditedLeg{e.At, item.ID, item.MessageID, item.VHost, e.Queue}).append(audited)
		job.Started, job.MovedAt = job.Started+1, e.At
	}
	return tx.reached(job, on.page, audited, picks)
}

// reached records the legs of a page that a job has acted on, and those that it has still to reach.
func (tx *txn) reached(job *Job, page pageNumber, audited []byte, rest []pick) error {
	if len(audited) > 0 {
		err := tx.exec("INSERT INTO audited_legs (action, page, data) VALUES (?, ?, ?)", job.ID, page, tx.ledger.zstd.seal(nil, codecQuickZstd, 0, audited))
		if err != nil {
			return err
		}
	}
	if len(rest) == 0 {
		return tx.exec("DELETE FROM selections WHERE action = ? AND page = ?", job.ID, page)
	}
	return tx.exec("UPDATE selections SET data = ? WHERE action = ? AND page = ?", encodePicks(rest), job.ID, page)
}
