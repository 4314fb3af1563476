package ledger

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

const (
	// maxRoutes is how many routes a rollup keeps when it is trimmed. It then grows to twice that, which gives a newcomer time to count.
	maxRoutes = 500
	// maxPools bounds the exchanges that get a pool of their own for their other queues. The rest share the zero Route.
	maxPools = 100
	// otherQueues is the Queue of such a pool. Brokers reserve the name.
	otherQueues = "amq.other"
)

// trim keeps the routes with the most failures and the busiest of the rest, and pools the others. The totals stay exact.
func (r *rollup) trim() {
	if len(r.routes) <= 2*maxRoutes {
		return
	}
	if r.poolAddressed(); len(r.routes) <= 2*maxRoutes {
		return
	}
	all := r.routes
	r.routes = map[Route]counters{}
	for _, route := range heaviest(all, maxRoutes/2, counters.failures) {
		r.routes[route] = all[route]
		delete(all, route)
	}
	for _, route := range heaviest(all, maxRoutes-len(r.routes), counters.traffic) {
		r.routes[route] = all[route]
		delete(all, route)
	}
	pools := newRollup()
	for route, counts := range all {
		// A rare cause gives up only its trend, if its route has a place.
		if route.Cause = ""; r.routes[route] != nil || route == (Route{}) {
			r.of(route).add(counts)
			continue
		}
		r.pooled.add(queueName, cmp.Or(route.Queue, NoQueue))
		pools.of(Route{VHost: route.VHost, Exchange: route.Exchange, Queue: otherQueues}).add(counts)
	}
	own := heaviest(pools.routes, maxPools, counters.traffic)
	for pool, counts := range pools.routes {
		if r.routes[pool] == nil && !slices.Contains(own, pool) {
			r.pooled.add(vhostName, pool.VHost)
			r.pooled.add(exchangeName, pool.Exchange)
			pool = Route{}
		}
		r.of(pool).add(counts)
	}
}

// heaviest returns up to limit routes that have any weight, heaviest first.
func heaviest(routes map[Route]counters, limit int, weigh func(counters) int64) []Route {
	weights := map[Route]int64{}
	for route, counts := range routes {
		if weight := weigh(counts); weight > 0 {
			weights[route] = weight
		}
	}
	sorted := slices.SortedFunc(maps.Keys(weights), func(a, b Route) int { return cmp.Compare(weights[b], weights[a]) })
	return sorted[:min(len(sorted), limit)]
}

func (c counters) failures() int64 {
	n := c[countDeaths]
	for _, kind := range []message.Kind{message.Nacked, message.Returned, message.Lost, message.Requeued, message.Rejected, message.DeadLettered} {
		n += c[counter(kind)]
	}
	return n
}

func (c counters) traffic() (n int64) {
	for kind := range counter(message.KindLimit) {
		n += c[kind]
	}
	return n + c[countDeaths]
}

// fit is how much of a route's counts a filter selects.
type fit uint8

const (
	fitsNot fit = iota
	// fitsPerhaps is for a pool that may have some of what the filter selects.
	fitsPerhaps
	fitsWholly
)

func (f *Filter) namesQueue() bool    { return f.Queue != "" || f.Queues != nil }
func (f *Filter) namesExchange() bool { return f.Exchange != "" || f.Exchanges != nil }

func (f *Filter) fitOf(route Route, pooled nameSet) fit {
	return min(f.fitByNames(route, pooled), f.scopedFit(route, pooled))
}

func (f *Filter) fitByNames(route Route, pooled nameSet) fit {
	queue := cmp.Or(route.Queue, NoQueue)
	perhaps := (route == Route{} || queue == otherQueues) && (f.Queue == "" || pooled.has(queueName, pooledQueue(f.Queue)))
	switch {
	case route == Route{} && f.VHost == "" && !f.namesExchange() && !f.namesQueue():
		return fitsWholly
	case route == Route{}:
		perhaps = perhaps && (f.Exchange == "" || pooled.has(exchangeName, f.Exchange)) && (f.VHost == "" || pooled.has(vhostName, f.VHost))
	case !admits(f.VHost, route.VHost) || !admits(f.Exchange, route.Exchange) || !fits(f.Exchanges, route.VHost, route.Exchange):
		return fitsNot
	case queue == otherQueues && f.namesQueue():
	case admits(f.Queue, queue) && fits(f.Queues, route.VHost, queue):
		return fitsWholly
	default:
		// Server-named queues are always counted together.
		perhaps = queue == AnyServerNamed && f.Queue != queue && pooledQueue(f.Queue) == queue
	}
	if perhaps {
		return fitsPerhaps
	}
	return fitsNot
}

// nameSet is a Bloom filter: with 5,000 names in it, it claims about one in 200 of the others too. The empty one has none.
// Its size and hashes are part of the ledger's format.
type nameSet []byte

const nameSetSize = 1 << 13

type nameKind string

const vhostName, exchangeName, queueName nameKind = "v", "e", "q"

func everyName() nameSet { return bytes.Repeat([]byte{0xff}, nameSetSize) }

func bitsOf(kind nameKind, name string) (bits [4]uint16) {
	sum := sha256.Sum256([]byte(string(kind) + name))
	for i := range bits {
		bits[i] = binary.BigEndian.Uint16(sum[2*i:])
	}
	return bits
}

func (s *nameSet) add(kind nameKind, name string) {
	if len(*s) == 0 {
		*s = make(nameSet, nameSetSize)
	}
	for _, bit := range bitsOf(kind, name) {
		(*s)[bit/8] |= 1 << (bit % 8)
	}
}

func (s *nameSet) has(kind nameKind, name string) bool {
	if len(*s) == 0 {
		return false
	}
	bits := bitsOf(kind, name)
	return !slices.ContainsFunc(bits[:], func(bit uint16) bool { return (*s)[bit/8]&(1<<(bit%8)) == 0 })
}

func (s *nameSet) join(other nameSet) {
	if len(*s) == 0 {
		*s = other
	}
	for i := range other {
		(*s)[i] |= other[i]
	}
}
