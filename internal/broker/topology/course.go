package topology

import (
	"slices"
	"time"
)

// maxWaits bounds the delay queues that are followed. NServiceBus has 28 in a row.
const maxWaits = 32

// Route is an exchange and a routing key.
type Route struct{ Exchange, Key string }

// Course is where a publish goes, as far as the known bindings tell.
type Course struct {
	// First are the queues that it enters, and Last those that it is in once it has waited in any delay queues.
	First, Last []string
	// Delayed reports that it passes a delay queue.
	Delayed bool
	// Delay is the longest that the TTLs of those queues hold it.
	Delay time.Duration
	// Known reports that Last has only queues whose settings are known, and at least one.
	Known bool
}

// Course follows a publish. A delay queue is one with a dead-letter exchange, a TTL and no observed consumer;
// expiring says that the message has a TTL of its own.
func (m *Map) Course(vhost string, route Route, expiring bool) (c Course) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	c.First, c.Known = m.destinations(vhost, route), true
	waits := 0
	var follow func(queues []string, key string, delay time.Duration)
	follow = func(queues []string, key string, delay time.Duration) {
		c.Delay = max(c.Delay, delay)
		for _, name := range queues {
			queue, known := m.queues[Place{vhost, name}]
			_, observed := m.observed[queue.Place]
			if !queue.DeadLetters || observed || !queue.HasTTL && !expiring || waits == maxWaits {
				c.Last, c.Known = append(c.Last, name), c.Known && known
				continue
			}
			next := queue.DeadLetterRoute(key)
			waits, c.Delayed = waits+1, true
			follow(m.destinations(vhost, next), next.Key, delay+queue.TTL)
		}
	}
	follow(c.First, route.Key, 0)
	c.Known = c.Known && len(c.Last) > 0
	return c
}

// RetryDelay is how long delay queues are known to hold what a queue rejects, before they send it back there.
func (m *Map) RetryDelay(from Place, key string) time.Duration {
	if queue, _ := m.Queue(from); queue.DeadLetters {
		if course := m.Course(from.VHost, queue.DeadLetterRoute(key), false); slices.Contains(course.Last, from.Name) {
			return course.Delay
		}
	}
	return 0
}

// DeadLetterRoute is where the queue sends a dead letter that came with a routing key.
func (q *Queue) DeadLetterRoute(key string) Route {
	if q.Rekeys {
		return q.DeadLetterTo
	}
	return Route{q.DeadLetterTo.Exchange, key}
}

// Destinations lists, by name, the queues that a route is known to reach.
func (m *Map) Destinations(vhost string, route Route) []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.destinations(vhost, route)
}

// MayReach lists the queues that a route may lead to, at once or after a wait in a delay queue.
// The list is complete only if the management API has given the bindings.
func (m *Map) MayReach(vhost string, route Route) (queues []string, complete bool) {
	later := m.Course(vhost, route, false).Last
	m.mu.RLock()
	defer m.mu.RUnlock()
	_, listed := m.exchanges[Place{vhost, route.Exchange}]
	queues = m.downstream(vhost, route.Exchange, func(b Binding) bool { return !m.canInfer(b) || m.matches(b, route.Key) })
	return append(queues, later...), m.managed && m.lastErr == nil && listed
}

func (m *Map) destinations(vhost string, route Route) []string {
	if route.Exchange == "" {
		return []string{route.Key}
	}
	return m.downstream(vhost, route.Exchange, func(b Binding) bool { return m.matches(b, route.Key) })
}

// downstream lists the queues that an exchange leads to over the bindings allowed.
func (m *Map) downstream(vhost, exchange string, allowed func(Binding) bool) (queues []string) {
	exchanges := []string{exchange}
	for i := 0; i < len(exchanges); i++ {
		for b := range m.from[Place{vhost, exchanges[i]}] {
			switch {
			case !allowed(b):
			case !b.To.IsExchange:
				queues = append(queues, b.To.Name)
			case !slices.Contains(exchanges, b.To.Name):
				exchanges = append(exchanges, b.To.Name)
			}
		}
	}
	slices.Sort(queues)
	return slices.Compact(queues)
}

// IsObserved reports whether an observed consumer has used a queue.
func (m *Map) IsObserved(queue Place) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	_, observed := m.observed[queue]
	return observed
}

// QueueNames lists a vhost's known queues, by name.
func (m *Map) QueueNames(vhost string) (names []string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for place := range m.queues {
		if place.VHost == vhost {
			names = append(names, place.Name)
		}
	}
	slices.Sort(names)
	return names
}

// DeadLettersReach reports whether a queue's dead letters can reach another, directly or through further ones.
func (m *Map) DeadLettersReach(from Place, to string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	reached := []string{from.Name}
	for i := 0; i < len(reached); i++ {
		queue := m.queues[Place{from.VHost, reached[i]}]
		var next []string
		if queue.Rekeys {
			next = m.destinations(from.VHost, queue.DeadLetterTo)
		} else if queue.DeadLetters { // Its letters keep their keys, which may be any.
			next = m.downstream(from.VHost, queue.DeadLetterTo.Exchange, func(Binding) bool { return true })
		}
		if slices.Contains(next, to) {
			return true
		}
		reached = append(reached, slices.DeleteFunc(next, func(name string) bool { return slices.Contains(reached, name) })...)
	}
	return false
}
