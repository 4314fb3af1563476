//go:build linux

package chaos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
)

// This file builds Tracker from an edited copy of its source, so that the released binary needs no hook for the test.

// edit replaces a regular expression in the files that a pattern, from this folder, matches.
type edit struct{ files, old, new string }

func neverSync() edit {
	return edit{"../ledger/*.go", `(synchronous(?:\(| = ))(?:FULL|NORMAL)`, "${1}OFF"}
}

// shiftVariable holds the duration that a build with shiftClock adds to its machine's clock.
const shiftVariable = "TRACKER_TEST_CLOCK_SHIFT"

func shiftClock() edit {
	return edit{"../ledger/ledger.go", `(?sm)(^package ledger\n)(.*)(\n[^\n]* = options\.clockShift\b)`, `${1}import environment "os"${2}
		shift, _ := time.ParseDuration(environment.Getenv("` + shiftVariable + `"))
		options.clockShift = new(atomic.Int64)
		options.clockShift.Store(shift.Microseconds())${3}`}
}

// checks take out, by name, what keeps nodes from undoing each other's work.
func checks() map[string]edit {
	const lane = "../ledger/lane.go"
	return map[string]edit{
		"epoch":   {lane, `tracker_require\((.*'epoch'\))`, "tracker_require(true OR $1"},
		"fence":   {lane, `tracker_require\((EXISTS \(SELECT FROM own\), 'fence'\))`, "tracker_require(true OR $1"},
		"version": {lane, `ln\.state\.version == ln\.left && `, ""},
		"member":  {"../tap/publisher/session.go", `s\.ledger\.AwaitMember\(ctx\)`, "error(nil)"},
	}
}

// buildEdited applies to the programs that have yet to be built.
func buildEdited(t *testing.T, edits ...edit) {
	if len(edits) == 0 {
		return
	}
	replaced := map[string]string{}
	for _, e := range edits {
		old, applied := regexp.MustCompile(e.old), false
		for _, path := range testkit.Must(filepath.Glob(testkit.Must(filepath.Abs(e.files)))) {
			from, edited := replaced[path]
			if !edited {
				from = path
			}
			if source := testkit.Must(os.ReadFile(from)); old.Match(source) {
				replaced[path], applied = filepath.Join(t.TempDir(), filepath.Base(path)), true
				testkit.OK(t, os.WriteFile(replaced[path], old.ReplaceAll(source, []byte(e.new)), 0o600))
			}
		}
		if !applied {
			t.Fatalf("nothing in %q matches %q", e.files, e.old)
		}
	}
	overlay := filepath.Join(t.TempDir(), "overlay.json")
	testkit.OK(t, os.WriteFile(overlay, testkit.Must(json.Marshal(map[string]map[string]string{"Replace": replaced})), 0o600))
	t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -overlay="+overlay)
}
