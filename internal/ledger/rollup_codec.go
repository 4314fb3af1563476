package ledger

import "iter"

// rollup is the counters of one stretch of time, by route.
type rollup struct {
	routes map[Route]counters
	// pooled has the names of the queues and exchanges that trim has taken counts from.
	pooled nameSet
}

func newRollup() *rollup { return &rollup{routes: map[Route]counters{}} }

func (r *rollup) of(route Route) counters {
	if r.routes[route] == nil {
		r.routes[route] = counters{}
	}
	return r.routes[route]
}

// add adds a stored row.
func (r *rollup) add(row *rollupRow) error {
	pooled, routes, err := row.unpack()
	if err != nil {
		return err
	}
	r.pooled.join(pooled)
	return visitRoutes(routes, func(route Route, pairs string) {
		sum := r.of(route)
		for c, n := range eachCounter(pairs) {
			sum[c] += n
		}
	})
}

// digestFrom is how many routes make a digest worth its room.
const digestFrom = 8

// digest serves the queries that name no route, and the trends of groups.
func (r *rollup) digest() *rollup {
	digest := newRollup()
	for route, counts := range r.routes {
		if route.Cause == "" {
			route = Route{}
		}
		digest.of(route).add(counts)
	}
	return digest
}

func (r *rollup) encode(key int64) []byte {
	var encoded, pairs []byte
	for route, counts := range r.routes {
		pairs = pairs[:0]
		for c, n := range counts {
			pairs = appendNumber(appendNumber(pairs, c), n)
		}
		encoded = appendText(appendText(appendText(appendText(encoded, route.VHost), route.Exchange), route.Queue), route.Cause)
		encoded = append(appendNumber(encoded, len(pairs)), pairs...)
	}
	return packRollup(key, r.pooled, encoded)
}

// packRollup includes the row's key, so that the checksum covers that too.
func packRollup(key int64, pooled nameSet, routes []byte) []byte {
	return withChecksum(append(append(appendNumber(appendNumber(nil, key), len(pooled)), pooled...), routes...))
}

func (r *rollupRow) unpack() (pooled nameSet, routes string, err error) {
	data, err := withoutChecksum(r.data)
	d := decoder{rest: data}
	key, pooled := d.number(), nameSet(d.text())
	if err != nil || d.err != nil || key != r.key {
		return nil, "", ErrDamaged
	}
	return pooled, d.rest, nil
}

// visitRoutes visits each route with its encoded counters.
func visitRoutes(encoded string, visit func(route Route, pairs string)) error {
	d := decoder{rest: encoded}
	for d.more() {
		if route, pairs := (Route{VHost: d.text(), Exchange: d.text(), Queue: d.text(), Cause: d.text()}), d.text(); d.err == nil {
			visit(route, pairs)
		}
	}
	return d.err
}

func eachCounter(pairs string) iter.Seq2[counter, int64] {
	return func(yield func(counter, int64) bool) {
		for d := (decoder{rest: pairs}); d.more(); {
			if !yield(counter(d.number()), d.number()) {
				return
			}
		}
	}
}
