package tracker_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/testkit"
)

func TestGoodBackupsOutlastBadOnes(t *testing.T) {
	t.Parallel()
	dir, data, url := t.TempDir(), t.TempDir(), testkit.NewVHost(t).URL
	list := func(suffix string) []string {
		return testkit.Must(filepath.Glob(filepath.Join(dir, "ledger-*"+suffix)))
	}
	// runUntilThree runs a schedule until it has written three new files.
	runUntilThree := func(data, suffix string) {
		seen := list(suffix)
		want := len(seen) + 3
		opened := testkit.Must(tracker.Open(t.Context(), tracker.Config{
			AMQP: []string{url}, Data: data, Backups: tracker.Backups{Dir: dir, Every: 50 * time.Millisecond, Keep: 1},
		}))
		defer func() { testkit.OK(t, opened.Close()) }()
		testkit.Eventually(t, "three files that end in "+suffix, func() bool {
			seen = slices.Compact(slices.Sorted(slices.Values(append(seen, list(suffix)...))))
			return len(seen) >= want
		})
	}
	runUntilThree(data, ".db")
	good := list(".db")

	// A row that breaks its table's rule is damage that a copy carries over.
	db := testkit.Must(sql.Open("sqlite", filepath.Join(data, "ledger.db")))
	_, err := db.ExecContext(t.Context(), `CREATE TABLE broken (n); INSERT INTO broken VALUES (NULL); PRAGMA writable_schema = ON;
		UPDATE sqlite_schema SET sql = 'CREATE TABLE broken (n NOT NULL)' WHERE name = 'broken'`)
	testkit.OK(t, err, db.Close())
	runUntilThree(data, ".db.damaged")
	if kept, damaged := list(".db"), list(".damaged"); !slices.Equal(kept, good) || len(damaged) > 2 {
		t.Errorf("of %v, %v remain, beside %v", good, kept, damaged)
	}

	runUntilThree(t.TempDir(), ".db")
	for _, path := range good {
		if _, err := os.Stat(path); err != nil {
			t.Errorf("a new ledger removed the old one's backup: %v", err)
		}
	}
}
