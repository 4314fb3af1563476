package wiretap

// A client whose publish failed on one node may send it again through another, and a message that was rejected on one may
// come back through another. So each node of a shared ledger follows the others' failures, and remembers its own successes.

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	followEvery = 250 * time.Millisecond
	// followOverlap is how late another node's event may be folded, and still be found.
	followOverlap = 5 * time.Second
	// keptSuccesses covers, at the wire tap's full rate, the seconds for which a node's death goes unnoticed.
	keptSuccesses = 1 << 18
)

// success is a confirmed publish that has not stood for a failed one.
type success struct {
	fingerprint uint64
	id          message.ID
	named       bool
}

// successes has the latest. A nil one keeps none.
type successes struct {
	mu     sync.Mutex
	latest [keptSuccesses]success
	next   int
}

// resolve takes the failed publishes that a confirmed one repeats. If there are none, it is kept for those that are yet to be heard of.
func (p *Proxy) resolve(s success) []message.ID {
	kept := p.successes
	if kept == nil {
		return p.failures.take(s.fingerprint, s.id, s.named)
	}
	kept.mu.Lock()
	defer kept.mu.Unlock()
	failures := p.failures.take(s.fingerprint, s.id, s.named)
	if failures == nil || s.named {
		kept.latest[kept.next], kept.next = s, (kept.next+1)%keptSuccesses
	}
	return failures
}

// resolveLate is for failures that have just been learnt, by their fingerprints, and that a client may have sent again already.
func (p *Proxy) resolveLate(fresh map[uint64]bool) {
	kept := p.successes
	if len(fresh) == 0 {
		return
	}
	var entries []ledger.Entry
	kept.mu.Lock()
	for i := range keptSuccesses {
		s := &kept.latest[(kept.next+i)%keptSuccesses]
		if s.id.IsZero() || !fresh[s.fingerprint] {
			continue
		}
		failures := p.failures.take(s.fingerprint, s.id, s.named)
		for _, failed := range failures {
			entries = append(entries, ledger.Entry{ID: failed, Event: message.Event{
				Kind: message.Acked, Flags: message.Republished, At: p.ledger.Now(), Attempt: 1, Reason: republishedReason(s.id),
			}})
		}
		if failures != nil && !s.named {
			*s = success{}
		}
	}
	kept.mu.Unlock()
	if entries != nil {
		p.ledger.Record(entries...)
	}
}

func republishedReason(repeat message.ID) string {
	return "its publisher sent it again, as " + repeat.String() + ", and the broker confirmed that"
}

// failure is a message's entry into a failed state.
type failure struct {
	id message.ID
	at message.Instant
}

// followFailures runs until ctx ends. known has those that the start has loaded.
func (p *Proxy) followFailures(ctx context.Context, since message.Instant, known map[failure]bool) {
	for wait := followEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		began, now, from := time.Now(), p.ledger.Now(), since.Add(-followOverlap)
		maps.DeleteFunc(known, func(f failure, _ bool) bool { return f.at < from })
		recent := ledger.Filter{Since: from, Folded: true}
		fresh, err := p.loadFailures(ctx, recent, known)
		if p.resolveLate(fresh); err == nil {
			recent.State = message.StateRejected
			err = p.loadRejections(ctx, recent, known)
		}
		if err == nil { // A ledger that cannot be read reports that itself.
			since = now
		}
		wait = max(followEvery, min(10*time.Since(began), followOverlap))
	}
}

// isNews reports whether the wire tap has yet to learn of a leg's failure. What it saw for itself, it knows.
func (p *Proxy) isNews(item *ledger.Item, leg *message.Leg, since message.Instant, known map[failure]bool) bool {
	if !p.ledger.IsShared() {
		return true
	}
	f := failure{item.ID, leg.Since}
	if known[f] || f.at < since {
		return false
	}
	known[f] = true
	return !slices.ContainsFunc(item.Events, func(e message.Event) bool {
		return e.Queue == leg.Queue && e.At == leg.Since && e.Node == p.ledger.Node() && e.Actor != ""
	})
}
