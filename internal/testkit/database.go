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

const postgresVariable = "TRACKER_TEST_POSTGRES"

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
	run("CREATE DATABASE " + name)
	t.Cleanup(func() { run("DROP DATABASE " + name + " WITH (FORCE)") })
	database, err := url.Parse(server)
	must(t, "read "+postgresVariable, err)
	database.Path = "/" + name
	return database.String()
}

var sharedPostgres lazyPostgres //nolint:gochecknoglobals // A package's tests share nothing else.

// lazyPostgres starts on first use, since most packages need none.
type lazyPostgres struct {
	once sync.Once
	node *postgresnode.Node
	err  error
}

func (l *lazyPostgres) url(t testing.TB) string {
	t.Helper()
	l.once.Do(func() { l.node, l.err = postgresnode.Start(context.Background(), postgresnode.ForTests()) })
	must(t, "start PostgreSQL", l.err)
	return l.node.URL()
}

func (l *lazyPostgres) stop() {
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
