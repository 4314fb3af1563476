package topology

// Each node sees only its own clients' declarations and subscriptions. This file is how a map takes in those that others have seen.

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const (
	// Changes are told for longer than it takes the leader to save them, so that a node that starts later misses none.
	changesToldFor = 2 * time.Minute
	maxChanges     = 5000
)

// Change declares an exchange, a queue or a binding, or removes it. Exactly one of the three is set.
type Change struct {
	At       message.Instant
	Removes  bool     `json:",omitempty"`
	Exchange Exchange `json:",omitzero"`
	Queue    Queue    `json:",omitzero"`
	Binding  Binding  `json:",omitzero"`
}

// Subscription is the observed consumers of one queue. Some may have no name.
type Subscription struct {
	Place
	Count int
	Named []Subscriber `json:",omitempty"`
}

// News is what one node has to tell the others.
type News struct {
	// Changes are oldest first.
	Changes       []Change
	Subscriptions []Subscription
}

// sharing is a map's part among several nodes.
type sharing struct {
	// clock is nil unless there are others to tell.
	clock func() message.Instant
	own   []Change
	// applied has the other nodes' changes that have been taken in, and others their consumers.
	applied map[Change]bool
	others  map[Place]Subscription
}

// Share makes the map keep News, with times from a clock that all nodes have in common.
func (m *Map) Share(clock func() message.Instant) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clock = clock
}

// change applies one that this node has seen. The lock must be held.
func (m *Map) change(c Change) {
	if c.At = now(); m.clock != nil {
		if c.At = m.clock(); len(m.own) >= maxChanges {
			m.own = m.own[1:]
		}
		m.own = append(m.own, c)
	}
	m.apply(&c)
}

func (m *Map) apply(c *Change) {
	switch exchange, queue := c.Exchange.Place, c.Queue.Place; {
	case exchange.Name != "" && c.Removes:
		delete(m.exchanges, exchange)
		m.unbindAll(func(b Binding, _ message.Instant) bool {
			return b.To == Destination{Place: exchange, IsExchange: true} || b.To.VHost == exchange.VHost && b.Source == exchange.Name
		})
	case exchange.Name != "":
		put(m, &m.exchanges, Destination{Place: exchange, IsExchange: true}, c.Exchange)
	case queue.Name != "" && c.Removes:
		m.forget(queue)
	case queue.Name != "":
		declared := c.Queue
		if known := m.queues[queue]; known.Managed {
			declared = known
			declared.DeclaredBy = c.Queue.DeclaredBy
		}
		put(m, &m.queues, Destination{Place: queue}, declared)
	case c.Removes:
		m.unbind(c.Binding)
	default:
		m.bind(c.Binding, c.At)
	}
}

// News is for a map that is shared.
func (m *Map) News() *News {
	m.mu.Lock()
	since := m.clock().Add(-changesToldFor)
	m.own = slices.DeleteFunc(m.own, func(c Change) bool { return c.At < since })
	news := &News{Changes: slices.Clone(m.own)}
	for place, count := range m.observed {
		if count > 0 {
			news.Subscriptions = append(news.Subscriptions, Subscription{place, count, m.ownSubscribers(place)})
		}
	}
	m.mu.Unlock()
	slices.SortFunc(news.Subscriptions, func(a, b Subscription) int { return a.Compare(b.Place) })
	return news
}

// Hear takes in all the other nodes' changes, and the subscriptions of those that are running.
func (m *Map) Hear(changes []Change, subscriptions []Subscription) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var from message.Instant
	since, applied := m.clock().Add(-changesToldFor), make(map[Change]bool, len(changes))
	for _, c := range changes {
		if c.At >= since {
			if applied[c] = true; !m.applied[c] {
				from = min(cmp.Or(from, c.At), c.At)
			}
		}
	}
	// Whatever came after a change that has arrived late is applied again, so that every node ends with the same.
	if m.applied = applied; from != 0 {
		later := slices.DeleteFunc(slices.AppendSeq(slices.Clone(m.own), maps.Keys(applied)), func(c Change) bool { return c.At < from })
		slices.SortStableFunc(later, func(a, b Change) int { return cmp.Compare(a.At, b.At) })
		for i := range later {
			m.apply(&later[i])
		}
	}
	before := m.others
	m.others = map[Place]Subscription{}
	for _, s := range subscriptions {
		all := m.others[s.Place]
		m.others[s.Place] = Subscription{s.Place, all.Count + s.Count, append(all.Named, s.Named...)}
		put(m, &m.observed, Destination{Place: s.Place}, m.observed[s.Place])
	}
	for place := range before {
		if m.endsUnconsumed(place) {
			m.forget(place)
		}
	}
}

// endsUnconsumed reports whether the broker deletes a queue whose last observed consumer has just left. The lock must be held.
func (m *Map) endsUnconsumed(queue Place) bool {
	known := m.queues[queue]
	return m.observed[queue]+m.others[queue].Count == 0 && (known.AutoDelete || known.Exclusive)
}
