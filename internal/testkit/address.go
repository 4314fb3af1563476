package testkit

import (
	"testing"

	"github.com/tracker/tracker/internal/child"
)

// FreeAddress is for a server that must be told its port, or come back on the same one.
// A port that the kernel picks may go to another connection as soon as it is closed.
func FreeAddress(t testing.TB) string {
	t.Helper()
	ports, err := child.ReservePorts(t.Context(), 1)
	must(t, "reserve a port", err)
	t.Cleanup(ports.Release)
	return child.Loopback(ports.Numbers[0])
}
