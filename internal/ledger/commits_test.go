package ledger

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
)

// copyFiles copies some of the files of a ledger in use to a folder, between two of its transactions.
func (f *fixture) copyFiles(to string, suffixes ...string) string {
	f.t.Helper()
	f.ok(f.ask(f.t.Context(), request{repair: true, work: func(*txn) (failed error) {
		for _, suffix := range suffixes {
			data, err := os.ReadFile(filepath.Join(f.dir, FileName+suffix))
			failed = errors.Join(failed, err, os.WriteFile(filepath.Join(to, FileName+suffix), data, 0o600))
		}
		return failed
	}}))
	return to
}

// checkpointAll waits out any background reader, which would hold part of the log back.
func (f *fixture) checkpointAll() {
	f.eventually("the whole log is in the file", func() bool {
		var busy, logged, moved int
		f.ok(f.reads.QueryRowContext(f.t.Context(), "PRAGMA wal_checkpoint(PASSIVE)").Scan(&busy, &logged, &moved))
		return busy == 0 && moved == logged
	})
}

func (f *fixture) gapReasons() (reasons string) {
	gaps, err := f.Gaps(f.t.Context(), 0)
	f.ok(err)
	for _, gap := range gaps {
		reasons += gap.Reason + "\n"
	}
	return reasons
}

func TestIdleLedgerNeedsNoLog(t *testing.T) {
	t.Parallel()
	f := newFileFixture(t)
	for i := range 500 {
		f.dead(fmt.Sprint(i), "boom")
	}
	f.ok(f.Sync(t.Context()))
	testkit.Eventually(t, "the ledger's file to have every message", func() bool {
		copied, err := Open(t.Context(), f.copyFiles(t.TempDir(), ""), Options{})
		if err != nil {
			return false // It was copied in the middle of a checkpoint.
		}
		defer copied.Close()
		total, _ := copied.Total(t.Context())
		return total.Deaths == 500
	})
}

func TestLostCommitsAreReported(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// early files are copied before the last commit, and late ones after.
		early, late []string
		want        string
	}{
		"a crash":                     {nil, []string{"", "-wal", "-commits"}, "without shutting down"},
		"a copy of the file and log":  {nil, []string{"", "-wal"}, "without shutting down"},
		"a log lost when it was idle": {[]string{"", "-commits"}, nil, "without shutting down"},
		"a lost log":                  {[]string{""}, []string{"-commits"}, "has lost commits"},
		"a log cut short":             {[]string{"", "-wal"}, []string{"-commits"}, "has lost commits"},
		"a copy of the file alone":    {[]string{""}, nil, "copied alone"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, dir := newFileFixture(t), t.TempDir()
			id := f.dead("first", "boom")
			f.ok(f.Sync(t.Context()))
			f.checkpointAll()
			f.copyFiles(dir, c.early...)
			f.ok(f.Commit(t.Context(), f.published("last")))
			f.copyFiles(dir, c.late...)

			for range 2 {
				copied := openFixture(t, dir)
				if reasons := copied.gapReasons(); strings.Count(reasons, "\n") != 1 || !strings.Contains(reasons, c.want) {
					t.Errorf("the gaps are %q, want one with %q", reasons, c.want)
				}
				item := copied.get(id)
				if marked := item.MaybeReplayed(item.Summary.Lead()); marked == (c.want == "without shutting down") {
					t.Errorf("MaybeReplayed = %t", marked)
				}
				f.ok(copied.Close())
			}
		})
	}
}

func TestStoppedLedgerMovesWithoutAGap(t *testing.T) {
	t.Parallel()
	f, dir := newFileFixture(t), t.TempDir()
	f.dead("first", "boom")
	f.ok(f.Close())
	f.ok(os.Rename(filepath.Join(f.dir, FileName), filepath.Join(dir, FileName)))
	// The count that stays behind is not the new ledger's.
	f.ok(openFixture(t, f.dir).Close())
	for _, dir := range []string{dir, f.dir} {
		if reasons := openFixture(t, dir).gapReasons(); reasons != "" {
			t.Errorf("the gaps are %q", reasons)
		}
	}
}
