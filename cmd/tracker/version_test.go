package main

import (
	"os"
	"regexp"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
)

func TestVersionIsTheNewestInTheChangelog(t *testing.T) {
	t.Parallel()
	newest := regexp.MustCompile(`(?m)^## (.+)$`).FindSubmatch(testkit.Must(os.ReadFile("../../CHANGELOG.md")))[1]
	command := testkit.StartProcess(t, nil, testkit.BuildTracker(t), "--version")
	if status, want := command.Wait(), "tracker "+string(newest)+"\n"; status != 0 || command.Output() != want {
		t.Errorf("got %q with status %d, want %q", command.Output(), status, want)
	}
}
