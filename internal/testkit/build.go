package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/gofrs/flock"
)

// BuildTracker returns the path of the tracker binary, built once for the package's tests.
func BuildTracker(t testing.TB) string {
	t.Helper()
	return Build(t, "cmd/tracker")
}

// Build is BuildTracker for any main package, named by its folder in the module.
func Build(t testing.TB, folder string) string {
	t.Helper()
	binary := filepath.Join(fromMain(t, scratchVariable), folder)
	must(t, "make a folder for "+folder, os.MkdirAll(filepath.Dir(binary), 0o700))
	lock := flock.New(binary + ".lock")
	must(t, "lock the build of "+folder, lock.Lock())
	defer lock.Close()
	if _, err := os.Stat(binary); err == nil {
		return binary
	}
	args := []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary}
	// Matching the test's own build reuses every package that it compiled.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	args = append(args, "github.com/tracker/tracker/"+folder)
	if output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", folder, err, output)
	}
	return binary
}
