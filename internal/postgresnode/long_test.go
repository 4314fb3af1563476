//go:build long

package postgresnode_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tracker/tracker/internal/postgresnode"
	"github.com/tracker/tracker/internal/testkit"
)

func TestAPromotedStandbyHasEveryCommit(t *testing.T) {
	t.Parallel()
	primary := start(t)
	testkit.OK(t, postgresnode.Exec(t.Context(), primary.URL(), "CREATE TABLE commits ()"))
	for round := 1; round <= 2; round++ {
		standby, err := primary.StartStandby(t.Context())
		testkit.OK(t, err)
		t.Cleanup(func() { testkit.OK(t, standby.Stop()) })
		if postgresnode.Exec(t.Context(), standby.URL(), "INSERT INTO commits DEFAULT VALUES") == nil {
			t.Fatal("a standby took a write")
		}
		testkit.OK(t, postgresnode.Exec(t.Context(), primary.URL(), "INSERT INTO commits DEFAULT VALUES"))
		primary.Kill()
		testkit.OK(t, standby.Promote(t.Context()))
		testkit.OK(t, postgresnode.Exec(t.Context(), standby.URL(), "INSERT INTO commits DEFAULT VALUES"))
		if got := number(t, standby.URL(), "SELECT count(*) FROM commits"); got != 2*round {
			t.Fatalf("it has %d commits, want %d", got, 2*round)
		}
		primary = standby
	}
}

func TestClientsOfABouncerShareAConnection(t *testing.T) {
	t.Parallel()
	database := testkit.NewDatabase(t)
	bouncer, err := postgresnode.StartBouncer(t.Context(), database, 1)
	testkit.OK(t, err)
	defer func() { testkit.OK(t, bouncer.Stop()) }()
	var backends [2]int
	for i := range backends {
		conn := testkit.Must(pgx.Connect(t.Context(), testkit.Must(bouncer.Through(database))))
		defer conn.Close(t.Context())
		testkit.OK(t, conn.QueryRow(t.Context(), "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&backends[i]))
	}
	if backends[0] != backends[1] {
		t.Errorf("two open clients were served by %v", backends)
	}
}
