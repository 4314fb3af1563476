package capture

// A consumer that publishes a failure to an error queue itself may drop its tracker id, or change its body. The letter is then
// a new message, which a retry rule would replay for ever. So it takes over the count of the replay that it comes from.

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

const (
	// knownFor is how long after a rule's replay a letter is known by its message id or body.
	knownFor = time.Hour
	// suspectFor is how long after it a letter that has neither may still come from it.
	suspectFor = 10 * time.Minute
)

// ruleReplay is the latest replay that a rule has made of a leg.
type ruleReplay struct {
	id        message.ID
	job       message.ActionID
	at        message.Instant
	messageID string
	body      fingerprint
	retries   message.Retries
	// returned means that a letter has been put down to it.
	returned bool
}

// ruleReplays has the recent ones of one queue.
type ruleReplays struct {
	// unread has the jobs that have sent more since they were last read.
	unread map[message.ActionID]ledger.Job

	inOrder     []*ruleReplay
	byID        map[message.ID]*ruleReplay
	byMessageID map[string]*ruleReplay
	byBody      map[fingerprint]*ruleReplay
	// byRound has a stack for each count of rounds.
	byRound [message.MaxRounds][]*ruleReplay
}

// retried follows the rules' jobs. All of it is read from the ledger, so each connection starts with none.
type retried struct {
	// from is the first job that may send more, and started says how many each from there on had sent.
	from    message.ActionID
	started map[message.ActionID]int
	queues  map[ledger.Place]*ruleReplays
}

// refresh reads what rules have sent since the last batch, to the queues that its letters failed in.
func (all *retried) refresh(ctx context.Context, l *ledger.Ledger, letters []*letter) error {
	since := l.Now().Add(-knownFor)
	jobs, err := l.JobsAtWork(ctx, all.from, since)
	if err != nil {
		return err
	}
	all.note(jobs)
	for _, r := range all.queues {
		r.forgetBefore(since)
	}
	for i := range letters {
		if r := all.queues[ledger.Place{VHost: letters[i].vhost, Queue: letters[i].Queue}]; r != nil && len(r.unread) > 0 {
			for _, id := range slices.Sorted(maps.Keys(r.unread)) {
				if err := r.read(ctx, l, r.unread[id]); err != nil {
					return err
				}
			}
			clear(r.unread)
		}
	}
	return nil
}

func (all *retried) note(jobs []ledger.Job) {
	open, started := false, map[message.ActionID]int{}
	for _, job := range jobs {
		byRule := job.Terms.Rule != "" && len(job.Terms.Places) > 0
		if byRule && job.Started > all.started[job.ID] {
			queue := job.Terms.Places[0]
			if all.queues[queue] == nil {
				all.queues[queue] = &ruleReplays{
					unread: map[message.ActionID]ledger.Job{},
					byID:   map[message.ID]*ruleReplay{}, byMessageID: map[string]*ruleReplay{}, byBody: map[fingerprint]*ruleReplay{},
				}
			}
			all.queues[queue].unread[job.ID] = job
		}
		if open = open || byRule && (job.State == ledger.JobRunning || job.State == ledger.JobPaused); open {
			started[job.ID] = job.Started
		} else {
			all.from = job.ID + 1
		}
	}
	all.started = started
}

func (r *ruleReplays) forgetBefore(since message.Instant) {
	maps.DeleteFunc(r.unread, func(_ message.ActionID, job ledger.Job) bool { return job.MovedAt < since })
	for ; len(r.inOrder) > 0 && r.inOrder[0].at < since; r.inOrder = r.inOrder[1:] {
		old := r.inOrder[0]
		forget(r.byID, old.id, old)
		forget(r.byMessageID, old.messageID, old)
		forget(r.byBody, old.body, old)
	}
	for round, stack := range r.byRound {
		for len(stack) > 0 && stack[0].at < since {
			stack = stack[1:]
		}
		r.byRound[round] = stack
	}
}

func forget[K comparable](index map[K]*ruleReplay, key K, old *ruleReplay) {
	if index[key] == old {
		delete(index, key)
	}
}

func (r *ruleReplays) read(ctx context.Context, l *ledger.Ledger, job ledger.Job) error {
	queue, contents := job.Terms.Places[0], l.ContentReader()
	for item, err := range l.Scan(ctx, ledger.Filter{VHost: queue.VHost, Queue: queue.Queue, Action: job.ID}, ledger.OldestFirst) {
		if err != nil {
			return err
		}
		leg, earlier := item.Summary.Leg(queue.Queue), r.byID[item.ID]
		if leg == nil || earlier != nil && earlier.job == job.ID {
			continue
		} else if earlier != nil {
			earlier.returned = true
		}
		replay := &ruleReplay{id: item.ID, job: job.ID, at: job.MovedAt, retries: item.Retries(queue.Queue), returned: leg.Failed()}
		if content, err := contents.Read(ctx, leg.Copy.Content); err == nil {
			properties, _ := wire.ParseProperties(content.Properties)
			sent := format.Read(format.Letter{Properties: properties, Body: content.Body})
			replay.messageID, replay.body = sent.MessageID, digest(nil, sent.Stable)
			r.byMessageID[replay.messageID], r.byBody[replay.body] = replay, replay
		} else if !errors.Is(err, ledger.ErrNotFound) && !errors.Is(err, ledger.ErrDamaged) {
			return err
		}
		round := min(replay.retries.Rounds, message.MaxRounds-1)
		r.byID[item.ID], r.inOrder, r.byRound[round] = replay, append(r.inOrder, replay), append(r.byRound[round], replay)
	}
	return nil
}

// withMessageID is the recent replay that had a letter's message id, or nil.
func (all *retried) withMessageID(l *letter) *ruleReplay {
	if r := all.queues[ledger.Place{VHost: l.vhost, Queue: l.Queue}]; r != nil && l.MessageID != "" {
		return r.byMessageID[l.MessageID]
	}
	return nil
}

// inherited is what a letter takes over from another message, once its entry has been placed.
func (all *retried) inherited(l *letter, entry *ledger.Entry, known *timelines) (none message.Retries) {
	queue := entry.Event.Queue
	r := all.queues[ledger.Place{VHost: l.vhost, Queue: queue}]
	for _, id := range []message.ID{entry.ID, l.envelope.Parent, l.TrackerID} {
		if item := known.items[id]; item != nil && item.Retries(queue).Attempts > 0 {
			if r != nil && r.byID[id] != nil {
				r.byID[id].returned = true
			}
			if id == entry.ID {
				return none // Its own timeline has the count.
			}
			return item.Retries(queue)
		}
	}
	if r == nil || len(r.inOrder) == 0 || entry.Event.Flags.Has(message.Superseded) {
		return none
	}
	replay := all.withMessageID(l)
	// The broker's own letters keep their message id, so another id means another message.
	if replay == nil && (!l.AfterRejection || l.MessageID == "") {
		replay = r.byBody[digest(nil, l.Stable)]
	}
	if replay != nil {
		replay.returned = true
		return replay.retries
	} else if l.Format != format.Custom {
		return none // The broker and the frameworks keep something to know a message by.
	}
	// Nothing tells it from a new failure, so it keeps its attempts, but is put down to the longest run of such letters.
	for round := len(r.byRound) - 1; round >= 0; round-- {
		for stack := &r.byRound[round]; len(*stack) > 0; {
			replay, *stack = (*stack)[len(*stack)-1], (*stack)[:len(*stack)-1]
			if !replay.returned && entry.Event.At.Sub(replay.at) < suspectFor {
				return message.Retries{Rounds: round + 1}
			}
		}
	}
	return none
}
