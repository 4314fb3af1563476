package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// One failure can put a letter in each of several queues. The first that is captured is the death, and the others,
// its duplicates, are recorded beside it.

// searchedJobs is how many of the latest replays are searched for the message of a letter that is captured only now.
const searchedJobs = 200

// arrivals lets one of a vhost's captures commit at a time, so that each sees what the others have taken.
type arrivals struct {
	sync.Mutex
	// latest has, by failing queue and then by source, when a letter was last committed.
	latest map[string]map[string]message.Instant
}

func (s *Service) arrivalsIn(vhost string) *arrivals {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.arrivals[vhost] == nil {
		s.arrivals[vhost] = &arrivals{latest: map[string]map[string]message.Instant{}}
	}
	return s.arrivals[vhost]
}

func (a *arrivals) note(letters []*letter, source string, at message.Instant) {
	for _, l := range letters {
		if l.mayHaveDuplicate() && l.TrackerID.IsZero() {
			if a.latest[l.Queue] == nil {
				a.latest[l.Queue] = map[string]message.Instant{}
			}
			a.latest[l.Queue][source] = at
		}
	}
}

// mayHaveDuplicate leaves out letters that name no queue, unless the broker made them: two subscribers' may be alike.
func (l *letter) mayHaveDuplicate() bool {
	return l.Queue != "" || format.NeverTried(l.Reason) && l.viaExchange
}

// duplicateKey is equal for duplicates. It leaves out what the broker adds if one of them passes through another queue.
func duplicateKey(content message.Content) fingerprint {
	properties, _ := wire.ParseProperties(content.Properties)
	death := format.Read(format.Letter{Properties: properties, Body: content.Body})
	properties.Headers = properties.Headers.WithoutFunc(func(key string) bool {
		return key == "x-death" || strings.HasPrefix(key, "x-first-death-") || strings.HasPrefix(key, "x-last-death-")
	})
	rest := new(fingerprinter).of(properties, content.Body)
	return digest(fmt.Appendf(nil, "%q %q %q %d", death.Queue, death.Likely, death.RoutingKey, death.At), rest[:])
}

// duplicates finds the message behind a letter that has no tracker id, among those captured from other queues.
type duplicates struct {
	ledger   *ledger.Ledger
	source   Target
	arrivals *arrivals
	// queues is by failing queue, which is "" if that is unknown.
	queues map[string]*unmatched
}

// unmatched holds the letters of other queues that have no duplicate from this one yet.
type unmatched struct {
	since message.Instant
	byKey map[fingerprint][]message.ID
}

func (t *duplicates) match(ctx context.Context, letters []*letter) error {
	fresh := map[string]*unmatched{}
	for _, l := range letters {
		if !l.TrackerID.IsZero() || !l.earlier.IsZero() || !l.mayHaveDuplicate() {
			continue
		}
		waiting := fresh[l.Queue]
		if waiting == nil {
			var err error
			if waiting, err = t.refresh(ctx, l.Queue); err != nil {
				return err
			}
			fresh[l.Queue] = waiting
		}
		if len(waiting.byKey) > 0 {
			l.known = takeFirst(waiting.byKey, duplicateKey(l.content))
		}
	}
	return nil
}

func takeFirst(lists map[fingerprint][]message.ID, key fingerprint) (id message.ID) {
	if ids := lists[key]; len(ids) > 1 {
		id, lists[key] = ids[0], ids[1:]
	} else if len(ids) == 1 {
		id = ids[0]
		delete(lists, key)
	}
	return id
}

// refresh adds the letters that other captures have committed since it last looked.
func (t *duplicates) refresh(ctx context.Context, queue string) (*unmatched, error) {
	waiting := t.queues[queue]
	if waiting == nil {
		waiting = &unmatched{byKey: map[fingerprint][]message.ID{}}
		t.queues[queue] = waiting
	}
	now := t.ledger.Now()
	filters, err := t.filters(ctx, queue, waiting.since)
	contents, listed := t.ledger.ContentReader(), map[message.ID]bool{}
	for _, filter := range filters {
		for item, err := range t.ledger.Scan(ctx, filter, ledger.OldestFirst) {
			if err != nil {
				return nil, err
			}
			// Only its first letter has no id: a replay gives it one.
			first := slices.IndexFunc(item.Events, func(e message.Event) bool { return e.Source != "" })
			if first < 0 || listed[item.ID] || slices.ContainsFunc(item.Events, func(e message.Event) bool { return e.Source == t.source.Queue }) {
				continue
			}
			e := &item.Events[first]
			if listed[item.ID] = true; e.Copy == nil || e.At <= waiting.since {
				continue
			}
			if content, err := contents.Read(ctx, e.Copy.Content); err == nil {
				key := duplicateKey(content)
				waiting.byKey[key] = append(waiting.byKey[key], item.ID)
			} else if !errors.Is(err, ledger.ErrNotFound) {
				return nil, err
			}
		}
	}
	waiting.since = now
	return waiting, err
}

// filters select those letters. There are none if no other queue can have had any.
func (t *duplicates) filters(ctx context.Context, queue string, since message.Instant) (filters []ledger.Filter, err error) {
	var others []string
	if since == 0 {
		captures, err := t.ledger.Captures(ctx)
		if err != nil {
			return nil, err
		}
		for _, c := range captures {
			if c.VHost == t.source.VHost && c.Queue != t.source.Queue {
				others = append(others, c.Queue)
			}
		}
	}
	for source, at := range t.arrivals.latest[queue] {
		if source != t.source.Queue && at > since {
			others = append(others, source)
		}
	}
	if len(others) == 0 {
		return nil, nil
	}
	legs := []string{queue}
	if queue == "" {
		legs = others // A letter whose queue is unknown is listed under its source.
	}
	for _, leg := range legs {
		for _, state := range []message.State{message.StateDead, message.StateKilled} {
			filters = append(filters, ledger.Filter{VHost: t.source.VHost, Queue: leg, State: state, Since: since})
		}
	}
	replayed, err := replayFilters(ctx, t.ledger, Target{t.source.VHost, queue}, since)
	return append(filters, replayed...), err
}

// replayFilters select what has been replayed from a queue since an instant, without a search through its traffic.
func replayFilters(ctx context.Context, l *ledger.Ledger, queue Target, since message.Instant) (filters []ledger.Filter, err error) {
	jobs, err := l.Jobs(ctx, ledger.ActionFilter{Verb: ledger.VerbReplay, Since: since}, searchedJobs)
	for i := range jobs {
		filters = append(filters, ledger.Filter{VHost: queue.VHost, Queue: queue.Queue, Action: jobs[i].ID})
	}
	return filters, err
}

// duplicateOf returns the queue of the leg on which another source has had this letter more often than its own has, or "".
func (t *timelines) duplicateOf(ctx context.Context, item *ledger.Item, l *letter) (string, error) {
	var key fingerprint
	alike, queue := map[string]int{t.source.Queue: 0}, ""
	if !l.mayHaveDuplicate() || !slices.ContainsFunc(item.Events, func(e message.Event) bool { return e.Source != "" && e.Source != t.source.Queue }) {
		return "", nil
	}
	key = duplicateKey(l.content)
	for i := range item.Events {
		e := &item.Events[i]
		if e.Source == "" || e.Copy == nil {
			continue
		}
		content, err := t.contents.Read(ctx, e.Copy.Content)
		if err == nil && duplicateKey(content) == key && (e.Source == t.source.Queue || !t.onOnePath(l, e.Source, content)) {
			alike[e.Source]++
			// A copy's original is still in its queue, so a letter that is really taken must become the death.
			if !e.Flags.Has(message.Copied) || t.copying {
				queue = e.Queue
			}
		} else if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return "", err
		}
	}
	for _, n := range alike {
		if n > alike[t.source.Queue]+t.letters[legKey{item.ID, queue}] {
			return queue, nil
		}
	}
	return "", nil
}

// onOnePath reports whether one of two letters has passed through the other's queue. They are then of two failures.
func (t *timelines) onOnePath(l *letter, source string, other message.Content) bool {
	properties, _ := wire.ParseProperties(other.Properties)
	return slices.Contains(l.History, source) || slices.Contains(format.Read(format.Letter{Properties: properties}).History, t.source.Queue)
}
