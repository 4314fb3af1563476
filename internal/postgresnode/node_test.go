package postgresnode_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tracker/tracker/internal/postgresnode"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.MainWithoutBroker(m) }

func start(t *testing.T) *postgresnode.Node {
	t.Helper()
	node, err := postgresnode.Start(t.Context(), postgresnode.ForTests())
	testkit.OK(t, err)
	t.Cleanup(func() { testkit.OK(t, node.Stop()) })
	return node
}

func number(t *testing.T, url, query string) (n int) {
	t.Helper()
	conn := testkit.Must(pgx.Connect(t.Context(), url))
	defer conn.Close(t.Context())
	testkit.OK(t, conn.QueryRow(t.Context(), query).Scan(&n))
	return n
}

func TestANodeSurvivesACrashButNotItsParent(t *testing.T) {
	const asParent = "TRACKER_TEST_AS_PARENT"
	if os.Getenv(asParent) != "" {
		node := start(t)
		testkit.OK(t, postgresnode.Exec(t.Context(), node.URL(), "CREATE TABLE kept AS SELECT 7 AS n"))
		node.Kill()
		if postgresnode.Exec(t.Context(), node.URL(), "SELECT 1") == nil {
			t.Fatal("a killed node answers")
		}
		testkit.OK(t, node.Restart(t.Context()))
		fmt.Println("at", node.URL())
		time.Sleep(testkit.Timeout)
		return
	}
	t.Parallel()
	parent := testkit.StartProcess(t, []string{asParent + "=1"}, testkit.Must(os.Executable()), "-test.run", t.Name())
	url := parent.WaitForLine(`^at (\S+)`)[1]
	if got := number(t, url, "SELECT n FROM kept"); got != 7 {
		t.Errorf("read %d after the crash, want 7", got)
	}
	conn := testkit.Must(pgx.Connect(t.Context(), url))
	defer conn.Close(t.Context())
	var data string
	testkit.OK(t, conn.QueryRow(t.Context(), "SHOW data_directory").Scan(&data))
	parent.Kill()
	testkit.Eventually(t, "the server to go", func() bool { return conn.Ping(t.Context()) != nil })
	testkit.Eventually(t, "its folder to go", func() bool {
		_, err := os.Stat(strings.TrimSuffix(data, "/data"))
		return os.IsNotExist(err)
	})
}

func TestDatabasesAreApartAndDropped(t *testing.T) {
	t.Parallel()
	const tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"
	var first string
	t.Run("in use", func(t *testing.T) {
		first = testkit.NewDatabase(t)
		testkit.OK(t, postgresnode.Exec(t.Context(), first, "CREATE TABLE one ()"))
		if here, there := number(t, first, tables), number(t, testkit.NewDatabase(t), tables); here != 1 || there != 0 {
			t.Errorf("they hold %d and %d tables, want 1 and 0", here, there)
		}
	})
	if err := postgresnode.Exec(t.Context(), first, "SELECT 1"); err == nil || !strings.Contains(err.Error(), "does not exist") {
		t.Errorf("got %v, want the database gone", err)
	}
}

func TestWrongPrefixIsNamed(t *testing.T) {
	t.Setenv(postgresnode.PrefixVariable, t.TempDir())
	if _, err := postgresnode.Start(t.Context(), postgresnode.Options{}); err == nil || !strings.Contains(err.Error(), postgresnode.PrefixVariable) {
		t.Errorf("got %v, want an error that names %s", err, postgresnode.PrefixVariable)
	}
}
