// Package checkup grades routes on the ways that messages get lost, from the
// traffic that the wire tap, the tap publisher and the tap consumer report to it.
//
// It keeps counters, not messages: a report costs one lock and one map lookup,
// and allocates nothing. A crash loses the counts of at most saveEvery.
package checkup

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// Lapse is how long a finding or a route is kept after it was last seen.
	Lapse = 24 * time.Hour
	// MaxUsages bounds the pairs of a route and a client.
	MaxUsages = 5000

	// apartBelow is the count of uses from which the default exchange's further keys are counted together. Keys have no bound.
	apartBelow = MaxUsages / 5

	saveEvery = 30 * time.Second
	examples  = 3

	usagesName, topologyName = "check-up", "topology"
)

// Use is a client's use of one exchange or queue.
type Use struct {
	VHost, Name, Client string
	// Addressed is the queue that a publish to the default exchange names, which says whose the publish is.
	Addressed string `json:",omitempty"`
}

// To is the use of an exchange with a routing key.
func (u Use) To(key string) Use {
	if u.Name == "" {
		u.Addressed = key
	}
	return u
}

type usageKey struct {
	Use
	IsQueue bool
}

// count is some messages, with the latest of them.
type count struct {
	N           int64
	First, Last message.Instant
	Examples    [examples]message.ID
}

func (c *count) add(id message.ID, at message.Instant) {
	if c.N == 0 {
		c.First = at
	}
	c.Examples[c.N%examples], c.Last = id, at
	c.N++
}

type finding struct {
	Check Check
	count
	// Mark is one more than the use's count of messages when it last applied, and Quiet the most messages that have come between two times.
	Mark, Quiet int64 `json:",omitempty"`
}

// These are the fewest later messages that show a fix. A habit shows in every message, and an incident only in some.
const cleanHabit, cleanIncident = 3, 100

// clean counts the use's messages since the finding last applied, and reports whether so many show that it is fixed.
func (u *usage) clean(f *finding) (messages int64, fixed bool) {
	least := int64(cleanIncident)
	if slices.Contains([]Check{NoConfirms, Transient, NoMessageID, AutoAck, UnlimitedPrefetch, PrefetchOfOne}, f.Check) {
		least = cleanHabit
	}
	messages = u.Seen.N + 1 - f.Mark
	return messages, messages >= max(least, 3*(f.Quiet-1))
}

// goesOn notes that a finding still stands, without counting a message.
func (u *usage) goesOn(check Check, at message.Instant) {
	for i := range u.Findings {
		if f := &u.Findings[i]; f.Check == check {
			f.Last, f.Mark = at, u.Seen.N+1
		}
	}
}

type usage struct {
	usageKey
	Seen     count
	Findings []finding
	// Partial means that another client's findings on the route were evicted.
	Partial bool `json:",omitempty"`
	// Exclusive is kept here, since the topology forgets such a queue when its client leaves.
	Exclusive bool `json:",omitempty"`

	// burst counts the deliveries of the second that began at burstAt.
	burst   int
	burstAt message.Instant
}

func (u *usage) note(applies bool, check Check, id message.ID, at message.Instant) {
	if !applies {
		return
	}
	i := slices.IndexFunc(u.Findings, func(f finding) bool { return f.Check == check })
	if i < 0 {
		i, u.Findings = len(u.Findings), append(u.Findings, finding{Check: check})
	}
	f := &u.Findings[i]
	if f.N > 0 {
		f.Quiet = max(f.Quiet, u.Seen.N+1-f.Mark)
	}
	f.add(id, at)
	f.Mark = u.Seen.N + 1
}

// Checkup is safe for concurrent use.
type Checkup struct {
	// Topology is where its reporters also tell of declarations and subscriptions.
	Topology *topology.Map
	seed     maphash.Seed

	mu     sync.Mutex
	usages map[usageKey]*usage
	// fullAt is when uses were last evicted because MaxUsages was reached.
	fullAt   message.Instant
	consumed []uint64
	requeued []requeues

	ledger           *ledger.Ledger
	post             *ledger.Post[[]usage]
	topologyPost     *ledger.Post[topology.News]
	snapshot         *ledger.Snapshot[[]usage]
	topologySnapshot *ledger.Snapshot[topology.Saved]
}

// New returns a check-up that has seen nothing, and is not saved.
func New() *Checkup {
	return &Checkup{Topology: new(topology.Map), seed: maphash.MakeSeed(), usages: map[usageKey]*usage{}, post: new(ledger.Post[[]usage])}
}

// Open returns the check-up that a ledger has saved.
func Open(ctx context.Context, l *ledger.Ledger) (*Checkup, error) {
	c := New()
	snapshot, usages, err := ledger.OpenSnapshot[[]usage](ctx, l, usagesName)
	if err != nil {
		return nil, err
	}
	topologySnapshot, saved, err := ledger.OpenSnapshot[topology.Saved](ctx, l, topologyName)
	if err != nil {
		return nil, err
	}
	if c.ledger = l; l.IsShared() {
		c.post, c.topologyPost = ledger.NewPost[[]usage](l, usagesName), ledger.NewPost[topology.News](l, topologyName)
		c.Topology.Share(l.Now)
	} else {
		c.adopt(usages)
	}
	c.Topology.Restore(saved)
	c.snapshot, c.topologySnapshot = snapshot, topologySnapshot
	return c, nil
}

// Run saves a check-up that Open returned, until ctx ends and then once more. In a shared ledger it tells the other nodes instead.
func (c *Checkup) Run(ctx context.Context) error {
	if c.ledger.IsShared() {
		c.share(ctx)
		return nil
	}
	var saving sync.WaitGroup
	saving.Go(func() { c.topologySnapshot.Keep(ctx, saveEvery, c.Topology.Save) })
	c.snapshot.Keep(ctx, saveEvery, func() []usage { return c.current(message.InstantOf(time.Now())) })
	saving.Wait()
	return nil
}

// current drops what has lapsed, and copies the rest in order.
func (c *Checkup) current(now message.Instant) []usage {
	since := now.Add(-Lapse)
	c.mu.Lock()
	maps.DeleteFunc(c.usages, func(_ usageKey, u *usage) bool {
		u.Findings = slices.DeleteFunc(u.Findings, func(f finding) bool { return f.Last < since })
		return u.Seen.Last < since && len(u.Findings) == 0
	})
	all := make([]usage, 0, len(c.usages))
	for _, u := range c.usages {
		all = append(all, usage{usageKey: u.usageKey, Seen: u.Seen, Findings: slices.Clone(u.Findings), Partial: u.Partial, Exclusive: u.Exclusive})
	}
	c.mu.Unlock()
	slices.SortFunc(all, func(a, b usage) int {
		return slices.Compare([]string{a.VHost, a.Name, a.Client, a.Addressed}, []string{b.VHost, b.Name, b.Client, b.Addressed})
	})
	return all
}

// usage finds a use's counters. The lock must be held.
func (c *Checkup) usage(use Use, isQueue bool, at message.Instant) *usage {
	if use.Name == "" && !isQueue {
		use.Name = message.DefaultExchange
	}
	key := usageKey{use, isQueue}
	u := c.usages[key]
	if u == nil && key.Addressed != "" && len(c.usages) >= apartBelow {
		key.Addressed = ""
		u = c.usages[key]
	}
	if u == nil {
		if len(c.usages) >= MaxUsages {
			c.evict(at)
		}
		queue, _ := c.Topology.Queue(topology.Place{VHost: use.VHost, Name: use.Name})
		u = &usage{usageKey: key, Exclusive: isQueue && queue.Exclusive}
		c.usages[key] = u
	}
	return u
}
