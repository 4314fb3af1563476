package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"net/url"
	"slices"
	"strings"
)

// This file moves a ledger's rows between two open transactions, of which at least one is SQLite's.

// store is one end of a transfer: a connection of its own to a ledger that has no writer here.
type store struct {
	*txn
	// end releases everything, and undoes what has not been committed.
	end func()
}

func newStore(ctx context.Context, l *Ledger, begin ...string) (*store, error) {
	s := &store{txn: &txn{ledger: l, statements: map[string]*sql.Stmt{}}}
	s.end = func() {
		if s.conn != nil {
			_ = s.exec("ROLLBACK") // After a commit there is nothing to undo.
		}
		_ = errors.Join(s.close(), l.reads.Close())
	}
	var err error
	s.conn, err = l.reads.Conn(ctx)
	for i := 0; i < len(begin) && err == nil; i++ {
		err = s.exec(begin[i])
	}
	if err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

// createFile makes a ledger in an empty file, for a transfer. The caller syncs the file, and drops it after a failure.
func createFile(ctx context.Context, path string) (*store, error) {
	l, err := openFile(path, url.Values{"_pragma": {"journal_mode(MEMORY)", "synchronous(OFF)", "cache_size(-16000)"}})
	if err != nil {
		return nil, err
	}
	provider, err := newProvider(l.reads.DB)
	if err == nil {
		_, err = provider.Up(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, l.reads.Close())
	}
	return newStore(ctx, l, "BEGIN IMMEDIATE")
}

// noTimeLimits is for a transaction of PostgreSQL's that takes as long as the ledger is large.
const noTimeLimits = `SELECT set_config(name, '0', true) FROM pg_settings
	WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_in_transaction_session_timeout')`

func (s *store) isDatabase() bool { return s.ledger.IsShared() }

// table is one of the ledger's, as SQLite's schema has it.
type table struct {
	name    string
	columns []column
	// checked means that its rows have the column intact, and numbered that its keys are never used again.
	checked, numbered bool
}

type column struct {
	name   string
	isText bool
	// key is its place in the primary key, from 1.
	key int
}

// readTables puts the facets last, so that the postings' triggers do not count their legs twice.
func readTables(ctx context.Context, file querier) ([]table, error) {
	tables, err := selectAll(ctx, file, func(t *table) []any { return []any{&t.name, &t.checked, &t.numbered} }, `
		SELECT name, EXISTS (SELECT 1 FROM pragma_table_xinfo(t.name) c WHERE c.name = 'intact'), sql LIKE '%AUTOINCREMENT%' FROM sqlite_schema t
		WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT IN ('goose_db_version', 'filler') ORDER BY name = 'facets', name`)
	for i := 0; i < len(tables) && err == nil; i++ {
		tables[i].columns, err = selectAll(ctx, file, func(c *column) []any { return []any{&c.name, &c.isText, &c.key} },
			"SELECT name, type = 'TEXT', pk FROM pragma_table_info(?) ORDER BY cid", tables[i].name)
	}
	return tables, err
}

// latestTables are those of a new ledger.
func latestTables(ctx context.Context) ([]table, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // Each would have a database of its own.
	provider, err := newProvider(db)
	if err != nil {
		return nil, err
	}
	if _, err := provider.Up(ctx); err != nil {
		return nil, err
	}
	return readTables(ctx, db)
}

func quoted(columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = `"` + c.name + `"`
	}
	return strings.Join(names, ", ")
}

// primaryKey is empty for a table that has none.
func (t *table) primaryKey() []column {
	key := slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return c.key == 0 })
	slices.SortFunc(key, func(a, b column) int { return a.key - b.key })
	return key
}

// cell is a value as both databases can have it. A boolean is a number, and a text is bytes.
type cell struct {
	isNull bool
	number int64
	// bytes is nil for a number.
	bytes []byte
}

// Scan implements sql.Scanner.
func (c *cell) Scan(value any) error {
	switch *c = (cell{}); v := value.(type) {
	case nil:
		c.isNull = true
	case int64:
		c.number = v
	case bool:
		if v {
			c.number = 1
		}
	case string:
		c.bytes = append([]byte{}, v...)
	case []byte:
		if c.bytes = v; v == nil {
			c.bytes = []byte{}
		}
	default:
		return fmt.Errorf("a ledger has no value of the type %T", value)
	}
	return nil
}

func (c *cell) value(isText, isBoolean bool) any {
	switch {
	case c.isNull:
		return nil
	case c.bytes != nil && isText:
		return string(c.bytes)
	case c.bytes != nil:
		return c.bytes
	case isBoolean:
		return c.number != 0
	default:
		return c.number
	}
}

// digest stands for a table's rows, in any order.
type digest struct{ rows, sum uint64 }

// eachCells visits a table's intact rows, and digests them.
func (s *store) eachCells(ctx context.Context, t *table, seed maphash.Seed, visit func([]cell) error) (d digest, err error) {
	query := "SELECT " + quoted(t.columns) + " FROM " + t.name
	if t.checked {
		query += " WHERE intact"
	}
	if key := t.primaryKey(); len(key) > 0 {
		query += " ORDER BY " + quoted(key)
	}
	cells, into := make([]cell, len(t.columns)), make([]any, len(t.columns))
	for i := range cells {
		into[i] = &cells[i]
	}
	var summed []byte
	// A read that stops early must not wait for the rest of its rows.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	readErr := eachRow(ctx, s.conn, func(*struct{}) []any { return into }, func(*struct{}) bool {
		summed = summed[:0]
		for _, c := range cells {
			switch {
			case c.isNull:
				summed = append(summed, 0)
			case c.bytes != nil:
				summed = binary.LittleEndian.AppendUint64(append(summed, 1), maphash.Bytes(seed, c.bytes))
			default:
				summed = binary.AppendVarint(append(summed, 2), c.number)
			}
		}
		d = digest{d.rows + 1, d.sum + maphash.Bytes(seed, summed)}
		if err = ctx.Err(); err == nil {
			err = visit(cells)
		}
		if err != nil {
			cancel()
		}
		return err == nil
	}, query)
	return d, cmp.Or(err, readErr)
}

// Transferred says how much a copy holds.
type Transferred struct {
	Rows, Bytes int64
	// LeftOut counts the rows that a server had found damaged.
	LeftOut int64
}

// transfer replaces a new ledger's rows with another's, and reads them back to compare. It commits nothing.
func transfer(ctx context.Context, from, to *store) (done Transferred, err error) {
	file := to
	if to.isDatabase() {
		file = from
	}
	tables, err := readTables(ctx, file)
	if err != nil {
		return done, err
	}
	tables = slices.DeleteFunc(tables, func(t table) bool { return t.name == "tail" })
	seed, digests := maphash.MakeSeed(), make([]digest, len(tables))
	for i := range tables {
		if digests[i], err = transferTable(ctx, from, to, &tables[i], seed, &done); err != nil {
			return done, fmt.Errorf("the table %s: %w", tables[i].name, err)
		}
	}
	// Only now, since a trigger of one table may change another.
	for i := range tables {
		if got, err := to.eachCells(ctx, &tables[i], seed, func([]cell) error { return nil }); err != nil {
			return done, fmt.Errorf("the table %s: %w", tables[i].name, err)
		} else if got != digests[i] {
			return done, fmt.Errorf("the table %s differs from its copy (%d and %d rows)", tables[i].name, digests[i].rows, got.rows)
		}
	}
	if err := transferTail(ctx, from, to); err != nil {
		return done, err
	}
	// Nodes do not note the start of a run.
	if from.isDatabase() {
		err = to.exec("UPDATE ledger SET started_at = clock")
	}
	return done, err
}

func transferTable(ctx context.Context, from, to *store, t *table, seed maphash.Seed, done *Transferred) (d digest, err error) {
	leftOut, err := from.knownDamage(ctx, t)
	if done.LeftOut += leftOut; err != nil {
		return d, err
	}
	var booleans []string
	if to.isDatabase() {
		booleans, err = selectColumn[string](ctx, to, "SELECT attname::text FROM pg_attribute WHERE attrelid = '"+t.name+"'::regclass AND atttypid = 'boolean'::regtype")
	}
	if err = errors.Join(err, to.exec("DELETE FROM "+t.name)); err != nil {
		return d, err
	}
	insert := "INSERT INTO " + t.name + " (" + quoted(t.columns) + ") VALUES (?" + strings.Repeat(", ?", len(t.columns)-1) + ")"
	values := make([]any, len(t.columns))
	d, err = from.eachCells(ctx, t, seed, func(cells []cell) error {
		for i, c := range t.columns {
			values[i] = cells[i].value(c.isText, slices.Contains(booleans, c.name))
			done.Bytes += int64(len(cells[i].bytes))
		}
		done.Rows++
		return to.exec(insert, values...)
	})
	if err != nil {
		return d, err
	}
	return d, transferNumbering(ctx, from, to, t)
}

// knownDamage counts a table's damaged rows, which must be left out: in the copy they would pass for intact.
// It fails unless a server has recorded them, and so has rebuilt what depends on them.
func (s *store) knownDamage(ctx context.Context, t *table) (int64, error) {
	if !t.checked || s.isDatabase() {
		return 0, nil
	}
	n, err := selectValue[int64](ctx, s, "SELECT count(*) FROM "+t.name+" WHERE NOT intact")
	if n == 0 || err != nil {
		return 0, err
	}
	known, err := selectValue[bool](ctx, s, "SELECT true FROM damage WHERE part = ? AND place >= ? AND intact LIMIT 1", t.name, n)
	if err == nil && !known {
		err = fmt.Errorf("%w: it has %s with a wrong checksum", ErrDamaged, counted(int(n), "row"))
	}
	return n, err
}

// transferNumbering keeps the copy from giving a row a key that the original has used, even for one that is gone.
func transferNumbering(ctx context.Context, from, to *store, t *table) error {
	key := t.primaryKey()
	if len(key) != 1 {
		return nil
	}
	sequence := "pg_get_serial_sequence('" + t.name + "', '" + key[0].name + "')"
	lastUsed := "SELECT seq FROM sqlite_sequence WHERE name = '" + t.name + "'"
	if from.isDatabase() {
		lastUsed = "SELECT pg_sequence_last_value(" + sequence + ")"
	}
	wanted := t.numbered
	if to.isDatabase() {
		var err error
		if wanted, err = selectValue[bool](ctx, to, "SELECT "+sequence+" IS NOT NULL"); err != nil {
			return err
		}
	}
	if !wanted {
		return nil
	}
	// A damaged key may be any number.
	last, err := selectValue[int64](ctx, from,
		"SELECT coalesce(max(n), 0) FROM (SELECT max("+quoted(key)+") AS n FROM "+t.name+" WHERE "+quoted(key)+" < ? UNION ALL "+lastUsed+") used", int64(math.MaxInt64>>16))
	switch {
	case err != nil:
		return err
	case to.isDatabase():
		return to.exec("SELECT setval("+sequence+", ?, false)", max(last, 0)+1)
	default:
		return errors.Join(to.exec("DELETE FROM sqlite_sequence WHERE name = ?", t.name), to.exec("INSERT INTO sqlite_sequence VALUES (?, ?)", t.name, last))
	}
}

// transferTail makes a last, short block of the tail, and has the copy's stream go on after every offset that was ever given out.
func transferTail(ctx context.Context, from, to *store) (err error) {
	var next int64
	var tail []byte
	if from.isDatabase() {
		next, err = selectValue[int64](ctx, from, "SELECT greatest(n, (SELECT max(block) + 1 FROM blocks)) FROM counters WHERE name = 'next block'")
	} else if err = from.loadStream(); err == nil {
		next, tail = from.stream.tailStart/blockSize, from.stream.tail
	}
	if err != nil {
		return err
	}
	seal := to.ledger.zstd.seal
	if len(tail) > 0 {
		if err := to.exec("INSERT OR REPLACE INTO blocks SELECT ?, clock, ? FROM ledger", next, seal(nil, codecZstd, next, tail)); err != nil {
			return err
		}
		next++
	}
	next = max(next, 1) // Offset 0 means "not stored".
	start := next * blockSize
	if to.isDatabase() {
		start = sharedTail
		// The row of writers belongs to no node. It holds the size.
		err = errors.Join(to.exec(`
			UPDATE counters SET n = CASE name WHEN 'next block' THEN ?1 WHEN 'floor' THEN coalesce((SELECT min(block) FROM blocks), ?1) * ?2
				WHEN 'last node' THEN (SELECT coalesce(max(node), 0) FROM origins) ELSE n END`, next, blockSize),
			to.exec("INSERT INTO writers (node, lane, fence, bytes) VALUES (0, 0, 0, current_setting('tracker.bytes')::bigint)"))
	}
	return errors.Join(err, to.exec("DELETE FROM tail"), to.exec("INSERT INTO tail VALUES (?, ?)", start, seal(nil, codecRaw, start, nil)))
}
