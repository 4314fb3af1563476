package ledger

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// With hundreds of routes the coarse rollups are too large to write for each fold.
// So a fold only logs its changes, and they are added up once there are this many rows or bytes of them.
const (
	maxChangeRows  = 64
	maxChangeBytes = 256 << 10
)

// maxRoutes bounds a rollup. Further routes are counted together, and so only in the totals.
const maxRoutes = 500

// resolution is a length of time that is counted together, and how long its rollups are kept, in seconds.
type resolution struct{ step, keep int64 }

const (
	levels  = 5
	forever = 1 << 39
	// A rollup's key is its resolution's place in the list, then its first second.
	resolutionShift = 40
)

// resolutions is part of the ledger's format. The last has one rollup for all time.
func resolutions() [levels]resolution {
	const minute, hour, day = 60, 3600, 86400
	return [...]resolution{{1, 2 * hour}, {10, 2 * day}, {5 * minute, 35 * day}, {hour, forever}, {forever, forever}}
}

func secondOf(at message.Instant) int64 { return int64(at / 1e6) }

func (r resolution) key(level int, second int64) int64 {
	return int64(level)<<resolutionShift | max(second-second%r.step, 0)
}

type rollup map[Route]counters

func (tx *txn) writeRollups() error {
	c := &tx.projection.counting
	seconds := map[int64]rollup{}
	for where, change := range c.changes {
		if maps.DeleteFunc(change, func(_ counter, n int64) bool { return n == 0 }); len(change) == 0 {
			continue
		}
		if seconds[where.second] == nil {
			seconds[where.second] = rollup{}
		}
		seconds[where.second][where.route] = change
	}
	*c = counting{}
	for second, changes := range seconds {
		if err := tx.exec("INSERT INTO rollup_changes VALUES (?, ?)", max(second, 0), changes.encode()); err != nil {
			return err
		}
	}
	due, err := selectValue[bool](context.Background(), tx, "SELECT count(*) >= ? OR total(length(data)) >= ? FROM rollup_changes", maxChangeRows, maxChangeBytes)
	if err != nil || !due {
		return err
	}
	return errors.Join(tx.addUpChanges(), tx.pruneRollups())
}

func (tx *txn) addUpChanges() error {
	rows, err := selectAll(context.Background(), tx, (*rollupRow).columns, "DELETE FROM rollup_changes RETURNING second, data")
	if err != nil {
		return err
	}
	now, logged := time.Now().Unix(), map[int64][]string{}
	for _, row := range rows {
		for level, res := range resolutions() {
			if second := row.key; second >= now-res.keep {
				logged[res.key(level, second)] = append(logged[res.key(level, second)], row.data)
			}
		}
	}
	for key, changes := range logged {
		stored, err := selectValue[string](context.Background(), tx, "SELECT data FROM rollups WHERE bucket = ?", key)
		if err != nil {
			return err
		}
		sum := rollup{}
		for _, encoded := range append([]string{stored}, changes...) {
			if err := sum.add(encoded); err != nil {
				return err
			}
		}
		if err := tx.exec("INSERT OR REPLACE INTO rollups VALUES (?, ?)", key, sum.encode()); err != nil {
			return err
		}
		if len(sum) < digestFrom {
			continue
		}
		if err := tx.exec("INSERT OR REPLACE INTO rollup_digests VALUES (?, ?)", key, sum.digest().encode()); err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) pruneRollups() error {
	now := time.Now().Unix()
	for level, res := range resolutions() {
		for _, table := range []string{"rollups", "rollup_digests"} {
			if err := tx.exec("DELETE FROM "+table+" WHERE bucket >= ? AND bucket < ?", res.key(level, 0), res.key(level, now-res.keep)); err != nil {
				return err
			}
		}
	}
	return nil
}

// add adds an encoded rollup.
func (r rollup) add(encoded string) error {
	var last Route
	var counts counters
	return decodeRollup(encoded, Route{}, func(route Route, c counter, n int64) {
		if counts == nil || route != last {
			if last = route; r[route] == nil && len(r) >= maxRoutes {
				route = Route{}
			}
			counts = r.of(route)
		}
		counts[c] += n
	})
}

func (r rollup) of(route Route) counters {
	if r[route] == nil {
		r[route] = counters{}
	}
	return r[route]
}

// digestFrom is how many routes make a digest worth its room. A rollup never loses one, so no digest goes stale.
const digestFrom = 8

// digest serves the queries that name no route, and the trends of groups.
func (r rollup) digest() rollup {
	digest := rollup{}
	for route, counts := range r {
		if route.Cause == "" {
			route = Route{}
		}
		sum := digest.of(route)
		for c, n := range counts {
			sum[c] += n
		}
	}
	return digest
}

func (r rollup) encode() []byte {
	var encoded, pairs []byte
	for route, counts := range r {
		pairs = pairs[:0]
		for c, n := range counts {
			pairs = appendNumber(appendNumber(pairs, c), n)
		}
		encoded = appendText(appendText(appendText(appendText(encoded, route.VHost), route.Exchange), route.Queue), route.Cause)
		encoded = append(appendNumber(encoded, len(pairs)), pairs...)
	}
	return encoded
}

// decodeRollup visits the counters of the routes that match.
func decodeRollup(encoded string, want Route, visit func(Route, counter, int64)) error {
	d := decoder{rest: encoded}
	for d.more() {
		route, pairs := Route{d.text(), d.text(), d.text(), d.text()}, decoder{rest: d.text()}
		if !admits(want.VHost, route.VHost) || !admits(want.Exchange, route.Exchange) ||
			!admits(pooledQueue(want.Queue), route.Queue) || !admits(want.Cause, route.Cause) {
			continue
		}
		for pairs.more() {
			visit(route, counter(pairs.number()), pairs.number())
		}
		if pairs.err != nil {
			return pairs.err
		}
	}
	return d.err
}
