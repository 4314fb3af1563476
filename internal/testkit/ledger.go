package testkit

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
)

// SplitLocation returns a ledger's location as a data folder or as a URL, and the other empty.
func SplitLocation(location string) (data, url string) {
	if strings.Contains(location, "://") {
		return "", location
	}
	return location, ""
}

// connectTo goes behind a ledger's back. Of each pair of statements, run takes the one for its database.
func connectTo(t testing.TB, location string) (run func(inSQLite, inPostgres string), disconnect func()) {
	t.Helper()
	ctx := context.Background()
	if _, url := SplitLocation(location); url != "" {
		pg, err := pgx.Connect(ctx, url)
		must(t, "connect to the ledger", err)
		return func(_, statement string) {
			_, err := pg.Exec(ctx, statement)
			must(t, statement, err)
		}, func() { _ = pg.Close(ctx) }
	}
	db, err := sql.Open("sqlite", "file:"+filepath.Join(location, "ledger.db")+"?_pragma=busy_timeout(60000)") // The ledger registers the driver.
	must(t, "open the ledger", err)
	db.SetMaxOpenConns(1)
	return func(statement, _ string) {
		_, err := db.ExecContext(ctx, statement)
		must(t, statement, err)
	}, func() { _ = db.Close() }
}

// RefuseInserts makes some of a ledger's tables refuse new rows, as a full disk does, until mend is called.
func RefuseInserts(t testing.TB, location string, tables ...string) (mend func()) {
	t.Helper()
	forEach := func(inSQLite, inPostgres string) {
		run, disconnect := connectTo(t, location)
		defer disconnect()
		for _, table := range tables {
			run(strings.ReplaceAll(inSQLite, "$", table), strings.ReplaceAll(inPostgres, "$", table))
		}
	}
	forEach("CREATE TRIGGER broken_$ BEFORE INSERT ON $ BEGIN SELECT raise(ABORT, 'the disk is full'); END", `
		CREATE OR REPLACE FUNCTION broken() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full USING MESSAGE = ''the disk is full''; END';
		CREATE TRIGGER broken BEFORE INSERT ON $ FOR EACH ROW EXECUTE FUNCTION broken()`)
	return func() { forEach("DROP TRIGGER broken_$", "DROP TRIGGER broken ON $") }
}

// StallWrites keeps a ledger's commits waiting, as a hung disk does, until resume is called or the test ends.
func StallWrites(t testing.TB, location string) (resume func()) {
	t.Helper()
	run, disconnect := connectTo(t, location)
	resume = sync.OnceFunc(disconnect)
	t.Cleanup(resume)
	run("BEGIN IMMEDIATE", "BEGIN; LOCK TABLE journal IN EXCLUSIVE MODE")
	return resume
}
