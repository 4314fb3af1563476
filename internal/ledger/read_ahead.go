package ledger

import (
	"context"
	"fmt"
	"time"
)

const (
	maxRowsAhead  = 64
	maxBytesAhead = 1 << 20
	// aheadLife keeps a slow reader from being given what has long changed.
	aheadLife = time.Second
)

// sealedTable is one whose rows are a key and sealed data.
type sealedTable struct{ name, key string }

func pagesTable() sealedTable         { return sealedTable{"pages", "page"} }
func blocksTable() sealedTable        { return sealedTable{"blocks", "block"} }
func keptTable() sealedTable          { return sealedTable{"kept", "start"} }
func failureBlocksTable() sealedTable { return sealedTable{"failure_blocks", "block"} }

// readAhead spares a reader that goes through a table in order a round trip for each row. It reads more at a time
// while most of what it has read is used, and less when it is not.
type readAhead struct {
	rows   map[int64]storedBytes
	readAt time.Time
	last   int64
	// window rows of size bytes were asked for last time.
	window, size int
	// planned, if the reader knows them, are the keys that it will ask for, in order, starting with the next.
	planned numbers
}

// readSealed appends to dst the data of the row with a key. It fails with ErrNotFound. ahead may be nil.
func (l *Ledger) readSealed(ctx context.Context, q querier, dst []byte, table sealedTable, key int64, ahead *readAhead) ([]byte, error) {
	// The writer must see its own changes, and SQLite has no round trips.
	if ahead == nil || l.shared == nil || q != querier(l.reads) {
		ahead = &readAhead{}
	}
	data, found := ahead.rows[key]
	if found && time.Since(ahead.readAt) < aheadLife {
		delete(ahead.rows, key)
	} else {
		var err error
		if data, found, err = ahead.fill(ctx, q, table, key); err != nil {
			return dst, err
		}
	}
	if ahead.last = key; !found {
		return dst, ErrNotFound
	}
	return l.zstd.unseal(dst, key, data)
}

func (a *readAhead) fill(ctx context.Context, q querier, table sealedTable, key int64) (data storedBytes, found bool, err error) {
	if len(a.rows) <= a.window/4 && a.size < maxBytesAhead && a.window > 0 {
		a.window = min(2*a.window, maxRowsAhead)
	} else {
		a.window = max(a.window/4, 1)
	}
	clear(a.rows)
	query, args, direction := "SELECT "+table.key+", data FROM "+table.name+" WHERE "+table.key, []any{key, a.window}, "ASC"
	switch {
	case len(a.planned) > 1:
		if a.planned[1] < key {
			direction = "DESC"
		}
		query, args = query+fmt.Sprintf(" IN (SELECT value FROM json_each(?)) ORDER BY %s %s", table.key, direction), []any{a.planned}
	case a.window == 1:
		query, args = query+" = ?", args[:1]
	case key < a.last:
		query += fmt.Sprintf(" <= ? ORDER BY %s DESC LIMIT ?", table.key)
	default:
		query += fmt.Sprintf(" >= ? ORDER BY %s LIMIT ?", table.key)
	}
	a.size, a.readAt = 0, time.Now()
	err = eachRow(ctx, q, (*storedRow).columns, func(row *storedRow) bool {
		if a.size += len(row.data); row.key == key || a.window == 1 && len(a.planned) <= 1 {
			data, found = row.data, true
		} else if a.rows == nil {
			a.rows = map[int64]storedBytes{row.key: row.data}
		} else {
			a.rows[row.key] = row.data
		}
		return a.size < 2*maxBytesAhead
	}, query, args...)
	return data, found, err
}
