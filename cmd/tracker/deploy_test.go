package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
)

// A variable that no flag reads would be ignored, and a node would start without that setting.
func TestTheVariablesInDeployAreFlagsOfServe(t *testing.T) {
	t.Parallel()
	var known []string
	for _, command := range testkit.Must(newParser(t.Context(), &commands{})).Model.Children {
		for _, flag := range command.Flags {
			if command.Name == "serve" {
				known = append(known, flag.Envs...)
			}
		}
	}
	files := testkit.Must(filepath.Glob("../../deploy/*.*"))
	if len(files) == 0 {
		t.Fatal("deploy has no files")
	}
	for _, file := range files {
		for _, name := range regexp.MustCompile(`TRACKER_[A-Z_]+`).FindAllString(string(testkit.Must(os.ReadFile(file))), -1) {
			if !slices.Contains(known, name) {
				t.Errorf("%s sets %s, which serve does not read", file, name)
			}
		}
	}
}
