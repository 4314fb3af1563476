package testkit

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tracker/tracker/internal/rabbitnode"
)

// Timeout bounds every wait. It is generous because only a failing test uses it up.
const Timeout = 60 * time.Second

const (
	brokerVariable     = "TRACKER_TEST_BROKER"
	managementVariable = "TRACKER_TEST_MANAGEMENT"
	scratchVariable    = "TRACKER_TEST_SCRATCH"
)

// Main is the body of a TestMain. It starts a broker for the package unless
// scripts/with-broker has provided one, runs the tests, checks that they left
// no goroutine behind, and exits.
func Main(m *testing.M, leakOptions ...goleak.Option) { runAndExit(m, true, leakOptions) }

// MainWithoutBroker is Main for a package that uses only nodes of its own.
func MainWithoutBroker(m *testing.M) { runAndExit(m, false, nil) }

func runAndExit(m *testing.M, needsBroker bool, leakOptions []goleak.Option) {
	status, err := run(m, needsBroker)
	if err == nil && status == 0 {
		err = goleak.Find(leakOptions...)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "testkit:", err)
		status = 1
	}
	os.Exit(status)
}

func run(m *testing.M, needsBroker bool) (int, error) {
	scratch, err := os.MkdirTemp("", "tracker-test-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	defer sharedPostgres.stop()
	variables := map[string]string{scratchVariable: scratch}
	if needsBroker && os.Getenv(brokerVariable) == "" {
		node, err := rabbitnode.Start(context.Background(), rabbitnode.Options{Management: true})
		if err != nil {
			return 0, err
		}
		defer func() { _ = node.Stop() }() // A folder left behind does not fail the tests.
		variables[brokerVariable], variables[managementVariable] = node.URL(), node.ManagementURL()
	}
	for name, value := range variables {
		if err := os.Setenv(name, value); err != nil {
			return 0, err
		}
	}
	return m.Run(), nil
}

// Eventually waits until condition holds, and fails the test after Timeout.
// what finishes the sentence "timed out waiting for".
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !poll(condition) {
		t.Fatalf("timed out waiting for %s", what)
	}
}

func poll(condition func() bool) bool {
	deadline := time.Now().Add(Timeout)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// bounded does not derive from the test's context, so that helpers also work in cleanups.
func bounded() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), Timeout)
}

func fromMain(t testing.TB, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Fatalf("%s is not set: call testkit.Main from this package's TestMain", variable)
	}
	return value
}

func must(t testing.TB, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}
