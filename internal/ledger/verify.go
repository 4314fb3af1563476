package ledger

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger/postgres"
)

const (
	// firstChecksummed is the first format in which every row has a checksum, and firstShared the first that nodes can share.
	firstChecksummed = 12
	firstShared      = 23
	// checkLimit bounds one statement of a check in a database. Some read a whole index.
	checkLimit = 10 * time.Minute
)

// Verify is Check for a caller that only needs to know. If anything is damaged, the error wraps ErrDamaged and says what.
// Damage that a server had set aside already does not count, so that a ledger can still be backed up after it.
func Verify(ctx context.Context, path string) error {
	report, err := check(ctx, path, false)
	if err == nil {
		err = report.asError()
	}
	return err
}

// Check reads and checks the whole ledger in a file or database, beside a server or without one, and changes nothing.
// It reports what it finds, and what a server has set aside, unless that has been accepted.
func Check(ctx context.Context, path string) (DamageReport, error) { return check(ctx, path, true) }

func check(ctx context.Context, path string, withRecorded bool) (report DamageReport, err error) {
	l, err := openToRead(ctx, path)
	if err != nil {
		return report, err
	}
	defer l.reads.Close()
	conn, err := l.reads.Conn(ctx)
	if err != nil && l.IsShared() {
		return report, err
	} else if err != nil {
		return report, unopenable(path, err)
	}
	// Each step has a transaction of its own. One for all would keep a server's log from being emptied.
	tx := &txn{ledger: l, conn: conn, statements: map[string]*sql.Stmt{}}
	defer func() { err = errors.Join(err, tx.close()) }()
	format := postgres.Format()
	if !l.IsShared() {
		if format, err = selectValue[int64](ctx, conn, "SELECT max(version_id) FROM goose_db_version"); err != nil {
			return report, unopenable(path, err)
		} else if err := refuseNewer(l.reads.DB, format); err != nil {
			return report, err
		}
	}

	c := checker{Ledger: l, q: tx, found: report.add, step: func(work func() error) error {
		if err := errors.Join(ctx.Err(), tx.exec("BEGIN")); err != nil {
			return err
		}
		defer func() { _ = tx.exec("ROLLBACK") }() // It has written nothing.
		// A node may have joined since the last step.
		if l.IsShared() {
			if err := l.loadOrigins(ctx, tx); err != nil {
				return err
			}
		}
		return work()
	}}
	if format < firstChecksummed {
		err = errors.Join(c.checkSeals(ctx, "pages", "page"), c.checkSeals(ctx, "blocks", "block"), c.checkSeals(ctx, "kept", "start"))
		return report, errors.Join(err, c.checkStructure(ctx, conn))
	}
	if format >= firstShared {
		err = l.loadOrigins(ctx, tx)
	}
	if err == nil {
		err = c.checkWhole(ctx, &report, withRecorded)
	}
	if l.IsShared() {
		return report, err
	} else if err == nil {
		err = c.checkSchema(ctx, conn, format)
	}
	return report, errors.Join(err, c.checkStructure(ctx, conn))
}

// checkWhole is checkAll for a Ledger that has no writer. It reports each place once, and what has been set aside only if withRecorded.
func (c *checker) checkWhole(ctx context.Context, report *DamageReport, withRecorded bool) error {
	type place struct {
		part  string
		place int64
	}
	known := map[place]bool{}
	c.found = func(d Damage) {
		if !known[place{d.Part, d.Place}] {
			known[place{d.Part, d.Place}] = true
			report.add(d)
		}
	}
	_, err := c.do("the ledger's own rows", func() error {
		remember := func(d Damage) {
			// A page or an index that has been mended can be damaged anew.
			known[place{d.Part, d.Place}] = d.Part != partPage && d.Part != partIndex && d.Part != partFacets
		}
		var origin []byte
		return errors.Join(recordedDamage(ctx, c.q, true, remember), recordedDamage(ctx, c.q, false, func(d Damage) {
			if remember(d); withRecorded {
				report.add(d)
			}
		}), eachRow(ctx, c.q, func(*struct{}) []any { return []any{&origin, &c.copied} }, func(*struct{}) bool {
			return copy(c.origin[:], origin) > 0
		}, "SELECT origin, indexed_below = ? FROM ledger", allIndexed))
	})
	if err != nil {
		return err
	}
	return c.checkAll(ctx)
}

// openToRead gives a Ledger that has no writer, from a file or a database.
func openToRead(ctx context.Context, path string) (*Ledger, error) {
	if IsDatabase(path) {
		return openDatabase(ctx, path, postgres.Refuse, checkLimit)
	}
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("there is no ledger to check: %w", err)
	}
	if err := refuseStrayLog(ctx, path); err != nil {
		return nil, err
	}
	return openFile(path, url.Values{"mode": {"rw"}, "_pragma": {busyTimeout, "query_only(1)"}})
}

// openFile gives a Ledger that has no writer.
func openFile(path string, options url.Values) (*Ledger, error) {
	source, err := sourceName(path, options)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, err
	}
	return withoutWriter(db, nil)
}

// openDatabase gives a Ledger that has no writer, and is no node. limit bounds each statement, unless it is zero.
func openDatabase(ctx context.Context, location string, missing postgres.Missing, limit time.Duration) (*Ledger, error) {
	database, err := postgres.Connect(ctx, location, missing)
	if err != nil {
		return nil, err
	}
	return withoutWriter(database.OpenWatched(limit), &sharing{database: database})
}

func withoutWriter(db *sql.DB, shared *sharing) (*Ledger, error) {
	zstd, err := newCompressor()
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Ledger{log: slog.New(slog.DiscardHandler), zstd: zstd, reads: newReadPool(db), shared: shared}, nil
}

// checkSchema holds the schema against a new ledger's, since SQLite reads some of it only when it writes.
func (c *checker) checkSchema(ctx context.Context, q querier, format int64) error {
	fresh, err := sql.Open("sqlite", "file:/"+rand.Text()+"?vfs=memdb")
	if err != nil {
		return err
	}
	defer fresh.Close()
	provider, err := newProvider(fresh)
	if err != nil {
		return err
	} else if _, err := provider.UpTo(ctx, format); err != nil {
		return err
	}
	const statements = "SELECT CAST(sql AS BLOB) FROM sqlite_schema WHERE sql IS NOT NULL AND tbl_name != 'goose_db_version'"
	written, err := selectColumn[[]byte](ctx, fresh, statements)
	if err != nil {
		return err
	}
	stored, err := readable(selectColumn[[]byte](ctx, q, statements))
	// Another release may have worded a comment differently.
	comments := regexp.MustCompile(`--.*`)
	words := func(statement []byte) string {
		return strings.Join(strings.Fields(string(comments.ReplaceAll(statement, nil))), " ")
	}
	has := map[string]bool{}
	for _, statement := range stored {
		has[words(statement)] = true
	}
	if i := slices.IndexFunc(written, func(statement []byte) bool { return !has[words(statement)] }); i >= 0 && err == nil {
		c.found(Damage{Part: partFile, Detail: fmt.Sprintf("the schema is not as Tracker wrote it (%.60q); %s", words(written[i]), salvageAdvice)})
	}
	return err
}

// checkStructure has SQLite check its trees, and hold each index against its table.
func (c *checker) checkStructure(ctx context.Context, q querier) error {
	faults, err := selectColumn[string](ctx, q, "PRAGMA integrity_check(5)")
	if errors.Is(err, ErrDamaged) {
		c.found(damagedFile(err))
		return nil
	} else if err == nil && faults[0] != "ok" {
		c.found(Damage{Part: partFile, Detail: fmt.Sprintf("SQLite's own check fails (%.300s); %s", strings.Join(strings.Fields(strings.Join(faults, "; ")), " "), salvageAdvice)})
	}
	return err
}
