package topology

import (
	"cmp"
	"slices"
)

// Subscriber is an observed consumer. Its Tag is empty if that changes while it runs.
type Subscriber struct{ Client, Tag string }

// SubscribedAs is Subscribed for a consumer that has a name.
func (m *Map) SubscribedAs(queue Place, who Subscriber, change int) {
	if m.Subscribed(queue, change); Temporary(queue.Name) || change == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.subscribers == nil {
		m.subscribers = map[Place]map[Subscriber]int{}
	}
	if m.subscribers[queue] == nil {
		m.subscribers[queue] = map[Subscriber]int{}
	}
	named := m.subscribers[queue]
	if named[who] += change; named[who] <= 0 {
		delete(named, who)
	}
	if len(named) == 0 {
		delete(m.subscribers, queue)
	}
}

// Subscribers lists the observed consumers that are subscribed to a queue, in order.
func (m *Map) Subscribers(queue Place) []Subscriber {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.ownSubscribers(queue, m.others[queue].Named...)
}

// ownSubscribers lists this node's, in order, together with any others. The lock must be held.
func (m *Map) ownSubscribers(queue Place, others ...Subscriber) []Subscriber {
	all := slices.Clone(others)
	for who, count := range m.subscribers[queue] {
		all = append(all, slices.Repeat([]Subscriber{who}, count)...)
	}
	slices.SortFunc(all, func(a, b Subscriber) int { return cmp.Or(cmp.Compare(a.Client, b.Client), cmp.Compare(a.Tag, b.Tag)) })
	return all
}
