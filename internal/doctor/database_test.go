package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/ledger/postgres"
	"github.com/tracker/tracker/internal/testkit"
)

func transcript(check func(*examination)) string {
	var text strings.Builder
	check(&examination{report: func(f Finding) { fmt.Fprintln(&text, f.Verdict, f.Text) }})
	return text.String()
}

func TestADatabaseIsExaminedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	database := testkit.NewDatabase(t)
	want := func(url string, words ...string) {
		t.Helper()
		text := transcript(func(e *examination) { e.Ledger = url; e.checkData(t.Context()) })
		for _, word := range words {
			if !strings.Contains(text, word) || strings.Contains(text, "s3cret") {
				t.Errorf("no %q, or a password, in:\n%s", word, text)
			}
		}
	}
	want(database, "note there is no ledger", "PROBLEM fsync is off", "note no standby has the commits", "stays on this machine", "there is room for")
	if testkit.Must(ledger.Exists(t.Context(), database)) {
		t.Error("it has made a ledger")
	}
	l := testkit.Must(ledger.Open(t.Context(), database, ledger.Options{Member: ledger.Member{Name: "a"}}))
	defer l.Close()
	want(database, "running: a (leader)", "ok the ledger has been read, and is whole")
	want(database+"&password=s3cret", "PROBLEM cannot reach", "password authentication failed")
}

func TestEachFactOfADatabaseIsJudged(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*postgres.Facts){
		"":                                    func(*postgres.Facts) {},
		"PROBLEM db is PostgreSQL":            func(f *postgres.Facts) { f.Version = 12_0010 },
		"PROBLEM db is read-only":             func(f *postgres.Facts) { f.ReadOnly = true },
		"note the connection has no TLS":      func(f *postgres.Facts) { f.Encrypted, f.Verified = false, false },
		"note the connection has TLS, but":    func(f *postgres.Facts) { f.Verified = false },
		"PROBLEM there is no ledger":          func(f *postgres.Facts) { f.Format = 0 },
		"PROBLEM the ledger was written by a": func(f *postgres.Facts) { f.Format++ },
		`PROBLEM "app" does not own`:          func(f *postgres.Facts) { f.Owns = false },
		"note no standby is synchronous":      func(f *postgres.Facts) { f.WantsStandby, f.Synchronous = false, 0 },
		"note commits wait":                   func(f *postgres.Facts) { f.Synchronous, f.Hidden = 0, 1 },
		"PROBLEM commits wait":                func(f *postgres.Facts) { f.Synchronous = 0 },
		"note data checksums are off":         func(f *postgres.Facts) { f.Checksums = false },
		"PROBLEM there is room for only 3":    func(f *postgres.Facts) { f.Room = 3 },
		"note a pooler":                       func(f *postgres.Facts) { f.Room, f.Pooled = 3, true },
	} {
		facts := postgres.Facts{
			Version: 15_0004, User: "app", Encrypted: true, Verified: true, Format: postgres.Format(), Owns: true,
			Fsync: true, FullPageWrites: true, Checksums: true, WantsStandby: true, Standbys: 1, Synchronous: 1, Room: 90,
		}
		change(&facts)
		var others []string
		for line := range strings.Lines(transcript(func(e *examination) { e.judgeDatabase("db", facts) })) {
			if !strings.HasPrefix(line, "ok ") {
				others = append(others, line)
			}
		}
		if len(others) != min(len(want), 1) || !strings.HasPrefix(strings.Join(others, ""), want) {
			t.Errorf("got %q, want %q", others, want)
		}
	}
}
