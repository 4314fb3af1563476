// Package counts asks the broker how many messages and consumers its queues have. It changes nothing.
//
// The management API lists every queue, some seconds late. A passive declare is exact, but it counts only ready
// messages and consumers, of one queue whose name is known.
package counts

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/verdict"
)

const (
	// askingLimit bounds the time that a refresh spends on passive declares. The next goes on where it stopped.
	askingLimit = 5 * time.Second
	// leaseFactor spaces out the passive declares of a queue that may have x-expires, whose lease each of them renews.
	// The next waits for this share of the time that the queue has been idle, so that the lease runs out in the end.
	leaseFactor = 10
)

// UseManagement says how to know what only the management API shows.
const UseManagement = "start Tracker with --management"

// ErrNoManagement is why queues are not listed, if the API was not given.
var ErrNoManagement = errors.New("there is no management API to list the queues")

// Queue is what the broker last said of a queue.
type Queue struct {
	// At is when it said so. If that is zero there are no counts, and Doubt says why.
	At    message.Instant
	Doubt verdict.Verdict
	Ready int
	// Unacked, Consumers and Totals are nil where the broker did not give them.
	Unacked, Consumers *int
	Totals             *management.Totals
	// Exact means that Ready and Consumers come from a passive declare, and do not lag.
	Exact bool
	// Down is the broker's word for a queue that cannot be used, such as "minority".
	Down string
	Settings

	// idleSince is when its counts last changed, and listed whether the management API showed it.
	idleSince message.Instant
	listed    bool
}

// Settings are those of a queue that bear on its counts.
type Settings struct {
	// Known is false if neither the wire tap nor the management API has shown them.
	Known                              bool
	Stream, Exclusive, Expires, Delays bool
}

// Reading is the counts of every queue that is known to exist.
type Reading struct {
	Queues map[topology.Place]Queue
	// Published has each exchange's total, if the management API gave them.
	Published map[topology.Place]int64
	// Unlisted is why the broker may have further queues. It is nil if they were all listed.
	Unlisted error
}

// Poller keeps the latest counts. It is safe for concurrent use, and its owner must close it.
type Poller struct {
	dialer     *link.Dialer
	management *management.Client
	topology   *topology.Map

	mu      sync.Mutex
	reading Reading
	// refused has the queues that are not asked about again for a time, since the broker logs each refusal.
	refused map[topology.Place]refusal
	// uncounted has the queues that the last list had no counts for. It is nil before the first, when none can be told to be new.
	uncounted map[topology.Place]bool
	links     map[string]*vhostLink
	closed    bool
}

// NewPoller returns a poller that has counted nothing. client may be nil.
func NewPoller(dialer *link.Dialer, client *management.Client, known *topology.Map) *Poller {
	p := &Poller{dialer: dialer, management: client, topology: known, refused: map[topology.Place]refusal{}, links: map[string]*vhostLink{}}
	p.reading = Reading{Queues: map[topology.Place]Queue{}}
	return p
}

// Refresh lists the queues if it can, and asks about those among the named ones that the list leaves uncounted.
func (p *Poller) Refresh(ctx context.Context, named []topology.Place) Reading {
	began, fresh := now(), p.list(ctx)
	vhosts := map[string]bool{}
	for exchange := range fresh.Published {
		vhosts[exchange.VHost] = true
	}
	var due []topology.Place
	for place, q := range fresh.Queues {
		// With the metrics collector off, consumers are not listed. They matter only where there are messages.
		if q.At != 0 && q.Consumers == nil && q.Ready+*q.Unacked > 0 {
			due = append(due, place)
		}
	}

	p.mu.Lock()
	uncounted := map[topology.Place]bool{}
	for place, q := range fresh.Queues {
		if q.At == 0 && q.Down == "" {
			if uncounted[place] = true; p.uncounted != nil && !p.uncounted[place] {
				delete(fresh.Queues, place) // It is new, and will have its counts in a few seconds.
			}
		}
	}
	p.uncounted = uncounted
	for _, place := range named {
		q, listed := fresh.Queues[place]
		if listed && q.At != 0 || !listed && vhosts[place.VHost] {
			continue
		}
		if old, asked := p.reading.Queues[place]; !listed && asked && !old.listed {
			q = old
			fresh.Queues[place] = q
		}
		if q.Known || q.At == 0 || began.Sub(q.At) >= q.At.Sub(q.idleSince)/leaseFactor {
			due = append(due, place)
		}
	}
	before := p.reading.Queues
	slices.SortStableFunc(due, func(a, b topology.Place) int { return cmp.Compare(before[a].At, before[b].At) })
	p.reading = fresh
	maps.DeleteFunc(p.refused, func(_ topology.Place, r refusal) bool { return r.until < began })
	p.mu.Unlock()

	asker := p.Asker()
	for _, place := range due {
		if now().Sub(began) < askingLimit {
			asker.Ask(ctx, place)
		}
	}
	p.closeIdle()
	p.mu.Lock()
	defer p.mu.Unlock()
	fresh.Queues = maps.Clone(p.reading.Queues)
	return fresh
}

func (p *Poller) list(ctx context.Context) Reading {
	r := Reading{Queues: map[topology.Place]Queue{}, Unlisted: ErrNoManagement}
	if p.management == nil {
		return r
	}
	at := now()
	queues, err := p.management.Counts(ctx)
	var exchanges []management.CountedExchange
	if err == nil {
		exchanges, err = p.management.ExchangeCounts(ctx)
	}
	if r.Unlisted = err; err != nil {
		return r
	}
	r.Published = map[topology.Place]int64{}
	for _, e := range exchanges {
		if e.Name == "" {
			e.Name = message.DefaultExchange
		}
		r.Published[topology.Place{VHost: e.VHost, Name: e.Name}] = e.Totals.PublishedIn
	}
	for i := range queues {
		r.Queues[topology.Place{VHost: queues[i].VHost, Name: queues[i].Name}] = listedQueue(&queues[i], at)
	}
	return r
}

func listedQueue(from *management.CountedQueue, at message.Instant) Queue {
	_, deadLetters := from.DeadLetterExchange()
	q := Queue{Unacked: from.Unacked, Consumers: from.Subscribers, Totals: from.Totals, listed: true, Settings: Settings{
		Known: true, Stream: from.Type == management.Stream, Exclusive: from.Exclusive, Expires: from.Expires(), Delays: delays(from.Name, deadLetters, from.HasTTL()),
	}}
	if slices.Contains([]string{"down", "crashed", "stopped", "minority"}, from.State) {
		q.Down = from.State
	}
	if from.Ready != nil && from.Unacked != nil {
		q.At, q.Ready = at, *from.Ready
	} else {
		q.Doubt = verdict.Doubt("the management API has no counts for it", "a new queue gets them within seconds")
	}
	return q
}

// delays reports whether a queue looks meant to hold messages until they expire into another. The delay may be set on each message.
func delays(name string, deadLetters, hasTTL bool) bool {
	return deadLetters && (hasTTL || format.PurposeOf(name) == format.ForRetries)
}

// Alarms lists the broker's resource alarms.
func (p *Poller) Alarms(ctx context.Context) ([]management.Alarm, error) {
	if p.management == nil {
		return nil, ErrNoManagement
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	return p.management.Alarms(ctx)
}

func now() message.Instant { return message.InstantOf(time.Now()) }

// Consumers lists a queue's consumers as the management API knows them.
func (p *Poller) Consumers(ctx context.Context, queue topology.Place) ([]management.Consumer, error) {
	if p.management == nil {
		return nil, ErrNoManagement
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	return p.management.Consumers(ctx, queue.VHost, queue.Name)
}
