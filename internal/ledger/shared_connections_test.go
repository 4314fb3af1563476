package ledger

import (
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/ledger/postgres"
	"github.com/tracker/tracker/internal/postgresnode"
	"github.com/tracker/tracker/internal/testkit"
)

func TestAnAtSignInThePasswordIsNoHost(t *testing.T) {
	t.Parallel()
	for _, login := range []string{"tracker:p@s3cret", "tracker@server:@s3,cret@", "tracker:p%40s3cret"} {
		if got, err := Describe("postgres://" + login + "@127.0.0.1:5433/db"); err != nil || got != `the database "db" on 127.0.0.1:5433` {
			t.Errorf("%s: %s, %v", login, got, err)
		}
	}
}

// Hosted databases turn read-only while their disk is full, and a connection keeps the setting that it started with.
func TestWritesResumeWhenTheDatabaseIsNoLongerReadOnly(t *testing.T) {
	database := newDatabase(t)
	n := join(t, database, "a")
	if testkit.Must(postgres.Examine(t.Context(), database)).Pooled {
		t.Skip("the connections that keep the setting are the pooler's")
	}
	alter := func(change string) {
		n.ok(postgresnode.Exec(t.Context(), database, "BEGIN READ WRITE; ALTER DATABASE "+testkit.Must(url.Parse(database)).Path[1:]+" "+change+"; COMMIT"))
	}
	pool := n.shared.database.OpenWatched(testkit.Timeout)
	defer pool.Close()
	write := func() error {
		_, err := pool.ExecContext(t.Context(), "DELETE FROM notices WHERE at = 0")
		return err
	}
	alter("SET default_transaction_read_only = on")
	if err := write(); err == nil || !strings.Contains(err.Error(), "25006") {
		t.Fatalf("while it is read-only, a write gave %v", err)
	}
	alter("RESET default_transaction_read_only")
	n.ok(write())
}

func TestAWriterWhoseIdleConnectionWasClosedRefusesNothing(t *testing.T) {
	database := newDatabase(t)
	n := join(t, database, "a")
	if testkit.Must(postgres.Examine(t.Context(), database)).Pooled {
		t.Skip("a writer has no server connection of its own")
	}
	var backend int
	commit := func() error {
		return n.commitWith(t.Context(), []Entry{n.published("held")}, func(tx *txn) (err error) {
			backend, err = selectValue[int](t.Context(), tx, "SELECT pg_backend_pid()")
			return err
		})
	}
	n.ok(commit())
	n.eventually("the server has closed the idle connection", func() bool {
		return testkit.Must(selectValue[bool](t.Context(), n.reads,
			"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = ? AND state = 'idle' AND state_change < now() - interval '1.2 s'", backend))
	})
	n.ok(commit())
}

func TestFirstCommitAfterAnOutageIsAccepted(t *testing.T) {
	n := join(t, newDatabase(t), "a")
	n.commit(n.published("before"))
	n.ok(n.Sync(t.Context()))
	n.relay.Refuse(true)
	n.relay.Cut()
	n.eventually("the outage", n.IsAway)
	n.relay.Refuse(false)
	n.eventually("its end", func() bool { return !n.IsAway() && n.Failure() == nil })
	n.commit(n.published("after"))
}

func TestNodesThatDieTogetherAreRemovedTogether(t *testing.T) {
	database := newDatabase(t)
	n := join(t, database, "a")
	n.ok(postgresnode.Exec(t.Context(), database, `
		INSERT INTO nodes SELECT dead.* FROM nodes, generate_series(101, 103) i,
			jsonb_populate_record(nodes, jsonb_build_object('node', i, 'name', 'dead ' || i, 'origin', substr(i || repeat('x', 16), 1, length(origin)))) dead`))
	var gaps []Gap
	n.eventually("each has left a gap", func() bool {
		gaps = testkit.Must(n.Gaps(t.Context(), 0))
		return len(gaps) == 3
	})
	if apart := gaps[0].To.Sub(gaps[2].To).Abs(); apart >= 2*removeAfter {
		t.Errorf("the last was removed %s after the first", apart)
	}
}

// The statistics here say that any facet is soon met on a walk through the pages.
func TestPostingsAreReadThroughTheIndexThatTheirStatementMeans(t *testing.T) {
	database := newDatabase(t)
	n := join(t, database, "a")
	n.ok(postgresnode.Exec(t.Context(), database, `
		INSERT INTO postings SELECT 1000 + n % 4, 1000 + n / 4, 0, 0, 0, 0 FROM generate_series(1, 20000) n; ANALYZE postings`))
	for query, index := range map[string]string{
		"SELECT first_at FROM postings WHERE facet = 1001 ORDER BY page LIMIT 1":                    "postings_pkey",
		"SELECT max(page) FROM postings p WHERE facet = 1001 AND page <= 9000":                      "postings_pkey",
		"SELECT facet FROM postings INDEXED BY postings_by_page WHERE postings.page = 1500":         "postings_by_page",
		"SELECT p.facet FROM postings p INDEXED BY postings_by_page ORDER BY p.page, facet LIMIT 1": "postings_by_page",
	} {
		if plan := strings.Join(testkit.Must(selectColumn[string](t.Context(), n.reads, "EXPLAIN "+query)), "\n"); !strings.Contains(plan, index) {
			t.Errorf("%s does not use %s:\n%s", query, index, plan)
		}
	}
	if workers := testkit.Must(selectValue[string](t.Context(), n.reads, "SHOW max_parallel_workers_per_gather")); workers != "0" {
		t.Errorf("a read may start %s workers", workers)
	}
}
