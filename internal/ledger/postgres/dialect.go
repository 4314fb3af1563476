package postgres

import (
	"context"
	"database/sql/driver"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
)

// dialect turns SQLite's statements into PostgreSQL's.
//
// Every text is stored as bytes, since the names and errors of messages need not be UTF-8, and must sort as they do in
// SQLite. Each argument is cast to the type of its Go value, so nothing depends on what PostgreSQL would infer.
type dialect struct {
	// upserts has, for each table, the clause that makes an insert replace.
	upserts map[string]string

	mu         sync.Mutex
	statements map[statementKey]*statement
}

type statementKey struct{ query, kinds string }

type statement struct {
	sql string
	// takes lists the places of the arguments that it uses. PostgreSQL refuses one that is unused.
	takes []int
}

// kind is the type of an argument.
type kind byte

const (
	untyped kind = iota
	number
	fraction
	boolean
	bytes
	numbers
	texts
)

func (k kind) cast() string {
	return [...]string{"", "::bigint", "::float8", "::boolean", "::bytea", "::bigint[]", "::bytea[]"}[k]
}

// encode gives a value that shares no memory with the caller's, who may use that again before it is sent.
func encode(value driver.Value) (kind, driver.Value) {
	switch v := value.(type) {
	case int64:
		return number, v
	case float64:
		return fraction, v
	case bool:
		return boolean, v
	case string:
		return bytes, append([]byte{}, v...)
	case []byte:
		return bytes, slices.Clone(v)
	case []int64:
		return numbers, v
	case [][]byte:
		return texts, v
	default:
		return untyped, v
	}
}

// List is an argument that SQLite reads as a table, with json_each. Its elements are a []int64 or a [][]byte that is not nil.
type List interface{ Elements() driver.Value }

func (d *dialect) readTables(ctx context.Context, pg *pgx.Conn) error {
	rows, _ := pg.Query(ctx, `
		SELECT c.relname::text, format(' ON CONFLICT (%s) DO UPDATE SET %s',
			string_agg(quote_ident(a.attname), ', ') FILTER (WHERE a.attnum = ANY (i.indkey)),
			string_agg(format('%1$I = excluded.%1$I', a.attname), ', ') FILTER (WHERE a.attnum != ALL (i.indkey)))
		FROM pg_class c JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
		WHERE c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema()) GROUP BY c.relname`, pgx.QueryExecModeExec) // The rows carry the error.
	d.upserts, d.statements = map[string]string{}, map[statementKey]*statement{}
	var table, clause string
	_, err := pgx.ForEachRow(rows, []any{&table, &clause}, func() error {
		d.upserts[table] = clause
		return nil
	})
	return err
}

// translate returns a statement and its arguments as pgx takes them.
func (d *dialect) translate(query string, args []driver.NamedValue) (string, []any, error) {
	kinds, values := make([]byte, len(args)), make([]any, len(args))
	for i, arg := range args {
		k, value := encode(arg.Value)
		kinds[i], values[i] = byte(k), value
	}
	key := statementKey{query, string(kinds)}
	d.mu.Lock()
	s := d.statements[key]
	d.mu.Unlock()
	if s == nil {
		var err error
		if s, err = numberArguments(d.rewrite(query), kinds); err != nil {
			return "", nil, err
		}
		d.mu.Lock()
		d.statements[key] = s
		d.mu.Unlock()
	}
	taken := make([]any, len(s.takes))
	for i, place := range s.takes {
		taken[i] = values[place]
	}
	return s.sql, taken, nil
}

// rewrite replaces what only SQLite understands. A statement is rewritten once.
func (d *dialect) rewrite(query string) string {
	for _, rule := range [][2]string{
		// The schema says why this index has a condition.
		{`postings INDEXED BY postings_by_page`, "postings postings INDEXED BY postings_by_page"},
		{`postings (\w+) INDEXED BY postings_by_page`, "(SELECT * FROM postings WHERE page - facet IS NOT NULL) $1"},
		{` INDEXED BY \w+`, ""},
		{`CROSS JOIN (\w+ USING)`, "JOIN $1"},
		{`IN \(SELECT value FROM json_each\((\?\d*)\)\)`, "= ANY ($1)"},
		{`FROM json_each\((\?\d*)\) CROSS`, "FROM unnest($1) list(value) CROSS"},
		{`CAST\(facet AS TEXT\)`, "convert_to(facet::text, 'UTF8')"},
		{` AS BLOB\)`, " AS bytea)"},
		{`x''`, "''::bytea"},
		{`instr\((\w+), (\?\d*)\)`, "position($2 IN $1)"},
		{`json_group_object\(`, "json_object_agg("},
		// The patterns have no wildcard but *. A backslash must not escape, and _ and % may fit more than themselves.
		{`GLOB (\?\d*)`, `LIKE decode(replace(replace(encode($1, 'escape'), '\\', '_'), '*', '%'), 'escape')`},
		// SQLite has one writer, who waits for no row.
		{`/\* unlocked \*/`, "FOR UPDATE SKIP LOCKED"},
	} {
		query = regexp.MustCompile(rule[0]).ReplaceAllString(query, rule[1])
	}
	insert := regexp.MustCompile(`(?s)^\s*INSERT OR (REPLACE|IGNORE) INTO (\w+)(.*?)( RETURNING .*)?$`).FindStringSubmatch(query)
	if insert == nil {
		return query
	}
	conflict := " ON CONFLICT DO NOTHING"
	if insert[1] == "REPLACE" {
		conflict = d.upserts[insert[2]]
	}
	return "INSERT INTO " + insert[2] + insert[3] + conflict + insert[4]
}

// numberArguments follows SQLite, where a bare ? comes after the highest number so far.
func numberArguments(query string, kinds []byte) (s *statement, err error) {
	s = &statement{}
	highest := 0
	s.sql = regexp.MustCompile(`'[^']*'|\?\d*`).ReplaceAllStringFunc(query, func(found string) string {
		if found[0] != '?' {
			return found
		}
		place, unnumbered := strconv.Atoi(found[1:])
		if unnumbered != nil {
			place = highest + 1
		}
		if highest = max(highest, place); place < 1 || place > len(kinds) {
			err = fmt.Errorf("a statement has %d arguments, and names number %d", len(kinds), place)
			return found
		}
		if !slices.Contains(s.takes, place-1) {
			s.takes = append(s.takes, place-1)
		}
		return "$" + strconv.Itoa(slices.Index(s.takes, place-1)+1) + kind(kinds[place-1]).cast()
	})
	s.sql = strings.TrimSpace(s.sql)
	return s, err
}
