package testkit

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tracker/tracker/internal/postgresnode"
)

const (
	postgresVariable = "TRACKER_TEST_POSTGRES"
	// wayVariable has databases reached through "pgbouncer", or as an "owner" who is no superuser.
	wayVariable = "TRACKER_TEST_POSTGRES_WAY"
	// bouncerPool is the least for the three nodes that a test may have.
	bouncerPool = 18
)

// NewDatabase returns the URL of an empty PostgreSQL database, which is dropped when the test ends.
func NewDatabase(t testing.TB) string {
	t.Helper()
	server := os.Getenv(postgresVariable)
	if server == "" {
		server = sharedPostgres.url(t)
	}
	run := func(statement string) {
		ctx, cancel := bounded()
		defer cancel()
		must(t, statement, postgresnode.Exec(ctx, server, statement))
	}
	name := "test_" + strings.ToLower(rand.Text())
	database, err := url.Parse(server)
	must(t, "read "+postgresVariable, err)
	database.Path = "/" + name
	owner, way := "DEFAULT", os.Getenv(wayVariable)
	if way == "owner" {
		password := rand.Text()
		run("CREATE ROLE " + name + " LOGIN PASSWORD '" + password + "'")
		t.Cleanup(func() { run("DROP ROLE " + name) })
		owner, database.User = name, url.UserPassword(name, password)
	}
	run("CREATE DATABASE " + name + " OWNER " + owner)
	t.Cleanup(func() { run("DROP DATABASE " + name + " WITH (FORCE)") })
	if way == "pgbouncer" {
		database.Host = sharedPostgres.bouncerAddr(t, server)
	} else if way != "" && way != "owner" {
		t.Fatalf("%s must be owner or pgbouncer", wayVariable)
	}
	return database.String()
}

var sharedPostgres lazyPostgres //nolint:gochecknoglobals // A package's tests share nothing else.

// lazyPostgres starts on first use, since most packages need none.
type lazyPostgres struct {
	once sync.Once
	node *postgresnode.Node
	err  error

	bouncerOnce sync.Once
	bouncer     *postgresnode.Bouncer
	bouncerErr  error
}

func (l *lazyPostgres) url(t testing.TB) string {
	t.Helper()
	l.once.Do(func() { l.node, l.err = postgresnode.Start(context.Background(), postgresnode.ForTests()) })
	must(t, "start PostgreSQL", l.err)
	return l.node.URL()
}

func (l *lazyPostgres) bouncerAddr(t testing.TB, server string) string {
	t.Helper()
	l.bouncerOnce.Do(func() { l.bouncer, l.bouncerErr = postgresnode.StartBouncer(context.Background(), server, bouncerPool) })
	must(t, "start PgBouncer", l.bouncerErr)
	return l.bouncer.Addr()
}

func (l *lazyPostgres) stop() {
	if l.bouncer != nil {
		_ = l.bouncer.Stop() // It has nothing to keep.
	}
	if l.node != nil {
		_ = l.node.Stop() // A folder left behind does not fail the tests.
	}
}

// OnPostgres reports whether this run's ledgers are to be in PostgreSQL.
func OnPostgres() bool { return os.Getenv("TRACKER_TEST_LEDGER") == "postgres" }

// NewLedgerLocation returns an empty folder or, if OnPostgres, an empty database.
func NewLedgerLocation(t testing.TB) string {
	t.Helper()
	if OnPostgres() {
		return NewDatabase(t)
	}
	return t.TempDir()
}
