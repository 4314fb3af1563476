package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tracker/tracker/internal/message"
)

// VerbSalvage copies what can be read of a damaged file to a new one.
const VerbSalvage Verb = "salvage"

// Salvage is for a ledger whose file's structure is damaged, so that SQLite refuses to write it. It copies every row that
// can be read to a new file, which takes the old one's place, and returns the old one's new name. The next start
// rebuilds the indexes and names what is lost. No server may be running.
func Salvage(ctx context.Context, dir string, by Action) (kept string, err error) {
	if IsDatabase(dir) {
		return "", errors.New("salvaging is for an SQLite file whose structure is damaged; for a database, use PostgreSQL's own tools, or restore a backup with `tracker copy`")
	}
	lock := flock.New(filepath.Join(dir, "server.lock"))
	defer lock.Close()
	if locked, err := lock.TryLock(); err != nil {
		return "", unusableFolder(dir, err)
	} else if !locked {
		return "", fmt.Errorf("%w (%s): stop it first", ErrLocked, dir)
	}
	scratch, err := os.MkdirTemp(dir, ".salvage-")
	if err != nil {
		return "", unusableFolder(dir, err)
	}
	defer os.RemoveAll(scratch)
	path := filepath.Join(dir, FileName)
	kept = path + ".damaged-" + time.Now().UTC().Format("20060102T150405")
	fresh, err := createPrivate(scratch)
	if err == nil {
		by.Detail = "the damaged file is kept as " + kept
		err = copyReadable(ctx, path, fresh, by)
	}
	if err != nil {
		return "", fmt.Errorf("cannot salvage the ledger, and has changed nothing: %w", err)
	}
	if _, err := os.Stat(path + "-wal"); err == nil {
		return "", fmt.Errorf("%w (%s), or its log cannot be emptied; nothing was changed", ErrLocked, dir)
	}
	// With a link, there is a ledger under the name at every moment.
	if err := os.Link(path, kept); err != nil {
		return "", err
	}
	return kept, os.Rename(fresh, path)
}

func copyReadable(ctx context.Context, from, to string, by Action) (err error) {
	old, err := openToRead(ctx, from)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, old.reads.Close()) }()
	format, err := selectValue[int64](ctx, old.reads, "SELECT max(version_id) FROM goose_db_version")
	if err != nil {
		return unopenable(from, err)
	}
	source, err := sourceName(to, url.Values{"_pragma": {"synchronous(FULL)"}})
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", source)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	provider, err := newProvider(db)
	if err = errors.Join(err, refuseNewer(db, format)); err != nil {
		return err
	}
	if _, err := provider.UpTo(ctx, format); err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // After a commit it does nothing.
	// Facets go last, so that the postings' triggers do not count their legs twice.
	tables, err := selectColumn[string](ctx, tx,
		"SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('goose_db_version', 'sqlite_sequence', 'key_rules', 'key_backlog') ORDER BY name = 'facets'")
	for i := 0; i < len(tables) && err == nil; i++ {
		err = (&tableCopy{from: old.reads, to: tx, table: tables[i]}).run(ctx)
	}
	if err != nil {
		return err
	}
	now := message.InstantOf(time.Now())
	_, err = tx.ExecContext(ctx, "INSERT INTO actions (at, verb, actor, source, reason, detail) VALUES (?, ?, ?, ?, ?, ?)", now, VerbSalvage, by.Actor, by.Source, by.Reason, by.Detail)
	if err == nil && format >= firstChecksummed {
		_, err = tx.ExecContext(ctx, doubtOrphans)
	}
	if err == nil && format >= firstChecksummed {
		_, err = tx.ExecContext(ctx, "INSERT INTO damage VALUES (?, ?, ?, 0, ?, 0, x'')", VerbSalvage, now, now,
			"the ledger was salvaged from a damaged file, and lacks any row that could not be read; "+by.Detail)
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

// tableCopy copies one table's rows, going round the places that SQLite cannot read.
type tableCopy struct {
	from  querier
	to    *sql.Tx
	table string

	columns []string
	// intact is the condition that leaves out damaged rows, which would otherwise get a new checksum.
	intact string
	// copied is the highest rowid so far.
	copied int64
}

func (c *tableCopy) run(ctx context.Context) (err error) {
	if c.columns, err = selectColumn[string](ctx, c.to, "SELECT name FROM pragma_table_info(?)", c.table); err != nil {
		return err
	}
	if c.intact, err = selectValue[string](ctx, c.to, "SELECT coalesce(max(name), 'true') FROM pragma_table_xinfo(?) WHERE name = 'intact'", c.table); err != nil {
		return err
	}
	key, err := selectValue[string](ctx, c.to, "SELECT c.name FROM pragma_table_list(?1) t, pragma_table_info(?1) c WHERE t.wr AND c.pk = 1", c.table)
	if err != nil {
		return err
	}
	if _, err := c.to.ExecContext(ctx, "DELETE FROM "+c.table); err != nil {
		return err
	}
	if key != "" {
		// A table with no rowid is read from both ends.
		_, err := c.copy(ctx, "0", "true ORDER BY "+key)
		_, backErr := c.copy(ctx, "0", "true ORDER BY "+key+" DESC")
		return errors.Join(err, backErr)
	}
	c.copied = math.MinInt64
	for stride := int64(0); stride >= 0; {
		before := c.copied
		from := max(before, 0) + stride
		if stride == 0 {
			from = before
		} else if from < 0 {
			break
		}
		broken, err := c.copy(ctx, "rowid", "rowid > ? ORDER BY rowid", from)
		if err != nil {
			return err
		}
		if stride > 0 && (c.copied > before || !broken) {
			// The stride may have passed rows that can be read.
			if _, err := c.copy(ctx, "rowid", "rowid > ? AND rowid <= ? ORDER BY rowid DESC", before, from); err != nil {
				return err
			}
		}
		if stride = max(2*min(stride, math.MaxInt64/2), 1); !broken || stride == math.MaxInt64-1 {
			break
		} else if c.copied > before {
			stride = 1
		}
	}
	return nil
}

// copy copies the rows that meet a condition, and reports whether damage stopped it.
func (c *tableCopy) copy(ctx context.Context, rowid, condition string, args ...any) (broken bool, err error) {
	insert, err := c.to.PrepareContext(ctx, "INSERT INTO "+c.table+" VALUES (?"+strings.Repeat(", ?", len(c.columns)-1)+")")
	if err != nil {
		return false, err
	}
	defer insert.Close()
	var at int64
	values, into := make([]any, len(c.columns)), []any{&at}
	for i := range values {
		into = append(into, &values[i])
	}
	readErr := eachRow(ctx, c.from, func(*struct{}) []any { return into }, func(*struct{}) bool {
		for i, value := range values {
			if data, isBlob := value.([]byte); isBlob && data == nil {
				values[i] = []byte{}
			}
		}
		c.copied = max(c.copied, at)
		// The table refuses a row that was copied already, or whose types are damaged.
		_, err = insert.ExecContext(ctx, values...)
		if failure, ok := errors.AsType[*sqlite.Error](err); ok && slices.Contains([]int{sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH}, failure.Code()&0xff) {
			err = nil
		}
		return err == nil
	}, "SELECT "+rowid+", "+strings.Join(c.columns, ", ")+" FROM "+c.table+" WHERE "+c.intact+" AND "+condition, args...)
	if errors.Is(readErr, ErrDamaged) {
		return true, err
	}
	return false, errors.Join(err, readErr)
}
