package ledger

import (
	"context"
	"database/sql"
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

func (tx *txn) writeRollups() error {
	c := &tx.projection.counting
	seconds := map[int64]*rollup{}
	for where, change := range c.changes {
		if maps.DeleteFunc(change, func(_ counter, n int64) bool { return n == 0 }); len(change) == 0 {
			continue
		}
		second := max(where.second, 0)
		if seconds[second] == nil {
			seconds[second] = newRollup()
		}
		route := where.route
		route.Cause = tx.ledger.gathering.groupOf(route.VHost, route.Queue, route.Cause)
		seconds[second].of(route).add(change)
	}
	*c = counting{}
	for second, changes := range seconds {
		if err := tx.exec("INSERT INTO rollup_changes VALUES (?, ?)", second, changes.encode(second)); err != nil {
			return err
		}
	}
	due, err := selectValue[bool](context.Background(), tx, "SELECT count(*) >= ? OR coalesce(sum(length(data)), 0) >= ? FROM rollup_changes", maxChangeRows, maxChangeBytes)
	if err != nil || !due {
		return err
	}
	return errors.Join(tx.addUpChanges(), tx.pruneRollups())
}

func (tx *txn) addUpChanges() error {
	rows, err := selectAll(context.Background(), tx, (*rollupRow).columns, "DELETE FROM rollup_changes RETURNING second, second, data")
	if err != nil {
		return err
	}
	now, logged := secondOf(tx.ledger.Now()), map[int64][]rollupRow{}
	for _, row := range rows {
		for level, res := range resolutions() {
			if second := row.key; second >= now-res.keep {
				logged[res.key(level, second)] = append(logged[res.key(level, second)], row)
			}
		}
	}
	for key, changes := range logged {
		stored, err := selectAll(context.Background(), tx, (*rollupRow).columns, "SELECT bucket, bucket, data FROM rollups WHERE bucket = ?", key)
		if err != nil {
			return err
		}
		sum := newRollup()
		for _, row := range append(stored, changes...) {
			if err := sum.add(&row); err != nil {
				tx.ledger.log.Error("some figures are damaged, and will be shown as partial", "from", row.start().Time())
				sum.of(Route{})[countDamaged]++
			}
		}
		sum.trim()
		if err := tx.exec("INSERT OR REPLACE INTO rollups VALUES (?, ?)", key, sum.encode(key)); err != nil {
			return err
		}
		if len(sum.routes) < digestFrom {
			err = tx.exec("DELETE FROM rollup_digests WHERE bucket = ?", key)
		} else {
			err = tx.exec("INSERT OR REPLACE INTO rollup_digests VALUES (?, ?)", key, sum.digest().encode(key))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) pruneRollups() error {
	for level, res := range resolutions() {
		if res.keep == forever {
			continue
		}
		oldest := secondOf(tx.ledger.recent(time.Duration(res.keep) * time.Second).first)
		for _, table := range []string{"rollups", "rollup_digests"} {
			if err := tx.exec("DELETE FROM "+table+" WHERE bucket >= ? AND bucket < ?", res.key(level, 0), res.key(level, oldest)); err != nil {
				return err
			}
		}
	}
	return nil
}

// checksumRollups is the migration that puts the rollups of earlier formats in today's.
func checksumRollups(ctx context.Context, tx *sql.Tx) error {
	for table, key := range rollupTables() {
		ids, err := selectColumn[int64](ctx, tx, "SELECT rowid FROM "+table)
		if err != nil {
			return err
		}
		for _, id := range ids {
			var row rollupRow
			if err := tx.QueryRowContext(ctx, "SELECT "+key+", data FROM "+table+" WHERE rowid = ?", id).Scan(&row.key, &row.data); err != nil {
				return err
			}
			// They pooled the routes past their bound, and did not note which.
			var pooled nameSet
			_ = visitRoutes(row.data, func(route Route, _ string) { // Readers find the damage again.
				if route == (Route{}) && table == "rollups" {
					pooled = everyName()
				}
			})
			if _, err := tx.ExecContext(ctx, "UPDATE "+table+" SET data = ? WHERE rowid = ?", packRollup(row.key, pooled, []byte(row.data)), id); err != nil {
				return err
			}
		}
	}
	return nil
}

// rollupTables gives each table's key.
func rollupTables() map[string]string {
	return map[string]string{"rollups": "bucket", "rollup_digests": "bucket", "rollup_changes": "second"}
}
