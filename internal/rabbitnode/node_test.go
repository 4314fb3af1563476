package rabbitnode

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tracker/tracker/internal/child"
)

// Crashes, TLS and rabbitmqctl are tested through testkit, and the death of the
// parent through scripts/with-broker.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// expectNoFiles gives nodes a temporary folder that must be empty when the test ends.
func expectNoFiles(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v (%v)", left, err)
		}
	})
}

func TestStopClosesEveryPort(t *testing.T) {
	expectNoFiles(t)
	t.Setenv("RABBITMQ_NODE_PORT", "1") // The caller's settings must not reach the node.
	n, err := Start(t.Context(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	expectListening := func(want bool) {
		for name, port := range map[string]int{"AMQP": n.ports.amqp, "epmd": n.ports.epmd, "distribution": n.ports.distribution} {
			if got := child.Listening(t.Context(), port); got != want {
				t.Errorf("%s is listening: %t, want %t", name, got, want)
			}
		}
	}
	expectListening(true)
	if err := errors.Join(n.Stop(), n.Stop()); err != nil {
		t.Error(err)
	}
	expectListening(false)
}

func TestFailedBootNamesTheCause(t *testing.T) {
	expectNoFiles(t)
	_, err := Start(t.Context(), Options{Config: []string{"no_such_setting = 1"}})
	if err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("got %v, want an error that names the setting", err)
	}
}

func TestBootHonoursTheContext(t *testing.T) {
	expectNoFiles(t)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := Start(ctx, Options{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the deadline", err)
	}
}

func TestWrongPrefixIsNamed(t *testing.T) {
	t.Setenv(PrefixVariable, t.TempDir())
	if _, err := Start(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), PrefixVariable) {
		t.Errorf("got %v, want an error that names %s", err, PrefixVariable)
	}
}
