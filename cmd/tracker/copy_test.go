package main

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
)

func TestALedgerMovesAndItsPasswordIsNeverShown(t *testing.T) {
	t.Parallel()
	data, database, back := t.TempDir(), testkit.NewDatabase(t), t.TempDir()
	password, _ := testkit.Must(url.Parse(database)).User.Password()
	// The container image sets TRACKER_DATA.
	sh := shell{t: t, env: []string{"TRACKER_DATA=" + data}}
	run := func(status int, words string, args ...string) {
		t.Helper()
		if r := sh.run(args...).want(status, words); strings.Contains(r.out+r.err, password) {
			t.Errorf("%s shows the password: %s%s", args[0], r.out, r.err)
		}
	}
	newToken(t, data)
	run(1, "there is no ledger in the database", "verify", "--ledger", database)
	run(0, "sends nothing by itself", "copy", data, database)
	run(1, "something in it", "copy", data, database)

	urlFile, backup := filepath.Join(t.TempDir(), "url"), filepath.Join(t.TempDir(), "backup.db")
	testkit.OK(t, os.WriteFile(urlFile, []byte(database+"\n"), 0o600))
	run(0, "maria", "token", "list", "--ledger-file", urlFile)
	run(0, "found no damage", "verify", "--accept", "--ledger", database)
	run(1, "PostgreSQL's own tools", "verify", "--salvage", "--ledger", database)
	run(0, "verified it", "backup", backup, "--ledger", database)
	run(0, "restored backup", "copy", backup, back)
	run(0, "maria", "token", "list", "--data", back)
	if strings.Contains(string(testkit.Must(os.ReadFile(filepath.Join(back, "ledger.db")))), password) {
		t.Error("the ledger holds the password")
	}

	run(1, "use one", "verify", "--ledger", database, "--data", data)
	run(1, "looks like a database", "token", "create", "ada", "--role", "viewer", "--data", database)
	run(1, "written to a file", "backup", database)
	run(1, "--ledger-file", "verify", "--ledger-file", "postgres://127.0.0.1/x?password="+password)
	run(1, "is not a backup", "copy", filepath.Join(back, "ledger.db"), t.TempDir())
}
