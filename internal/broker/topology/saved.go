package topology

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// Saved is a Map as it is kept across a restart. Its lists are in order, so that equal maps are saved alike.
type Saved struct {
	Exchanges []Exchange
	Queues    []Queue
	Bindings  []SavedBinding
	Observed  []Place
}

// SavedBinding is a binding with when it was first seen.
type SavedBinding struct {
	Binding
	Since message.Instant
}

// Compare orders places by vhost and name.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.VHost, other.VHost), cmp.Compare(p.Name, other.Name))
}

// Save copies the map.
func (m *Map) Save() Saved {
	m.mu.RLock()
	s := Saved{
		Exchanges: slices.Collect(maps.Values(m.exchanges)), Queues: slices.Collect(maps.Values(m.queues)),
		Observed: slices.Collect(maps.Keys(m.observed)),
	}
	for _, bindings := range m.into {
		for b, since := range bindings {
			s.Bindings = append(s.Bindings, SavedBinding{b, since})
		}
	}
	m.mu.RUnlock()
	slices.SortFunc(s.Exchanges, func(a, b Exchange) int { return a.Compare(b.Place) })
	slices.SortFunc(s.Queues, func(a, b Queue) int { return a.Compare(b.Place) })
	slices.SortFunc(s.Observed, Place.Compare)
	slices.SortFunc(s.Bindings, func(a, b SavedBinding) int {
		return cmp.Or(a.To.Compare(b.To.Place), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Since, b.Since))
	})
	return s
}

// Restore adds what was saved.
func (m *Map) Restore(s Saved) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, exchange := range s.Exchanges {
		put(m, &m.exchanges, Destination{Place: exchange.Place, IsExchange: true}, exchange)
	}
	for _, queue := range s.Queues {
		put(m, &m.queues, Destination{Place: queue.Place}, queue)
	}
	for _, b := range s.Bindings {
		m.bind(b.Binding, b.Since)
	}
	for _, place := range s.Observed {
		put(m, &m.observed, Destination{Place: place}, 0)
	}
}
