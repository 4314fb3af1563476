package topology

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// evicted is how many entries a full table drops at once.
const evicted = MaxKnown / 10

// put sets an entry, first making room if the table is full.
func put[V any](m *Map, table *map[Place]V, to Destination, value V) {
	if *table == nil {
		*table = map[Place]V{}
	}
	if _, known := (*table)[to.Place]; !known {
		if m.noteNew(to); len(*table) >= MaxKnown {
			destinations := func(yield func(Destination) bool) {
				for place := range *table {
					if !yield(Destination{Place: place, IsExchange: to.IsExchange}) {
						return
					}
				}
			}
			for _, least := range m.leastFirst(destinations)[:evicted] {
				delete(*table, least.Place)
			}
		}
	}
	(*table)[to.Place] = value
}

func (m *Map) evictBindings() {
	for _, least := range m.leastFirst(maps.Keys(m.into)) {
		for b := range m.into[least] {
			if m.unbind(b); m.bindings <= MaxKnown-evicted {
				return
			}
		}
	}
}

// noteNew remembers the latest arrivals, which have had no time to show that they matter.
func (m *Map) noteNew(to Destination) {
	if m.newest[0] == nil || len(m.newest[0]) >= evicted {
		m.newest = [2]map[Destination]bool{{}, m.newest[0]}
	}
	m.newest[0][to] = true
}

// leastFirst puts last what is being consumed, then what is new, then what is meant to last.
func (m *Map) leastFirst(all iter.Seq[Destination]) []Destination {
	ranks := map[Destination]int{}
	for to := range all {
		queue := m.queues[to.Place]
		switch {
		case !to.IsExchange && m.observed[to.Place] > 0 && !queue.Exclusive && !queue.AutoDelete:
			ranks[to] = 3
		case m.newest[0][to] || m.newest[1][to]:
			ranks[to] = 2
		case to.IsExchange && m.exchanges[to.Place].Durable, !to.IsExchange && queue.Durable && !queue.Exclusive && !queue.AutoDelete && !queue.Expires:
			ranks[to] = 1
		default:
			ranks[to] = 0
		}
	}
	return slices.SortedFunc(maps.Keys(ranks), func(a, b Destination) int { return cmp.Compare(ranks[a], ranks[b]) })
}
