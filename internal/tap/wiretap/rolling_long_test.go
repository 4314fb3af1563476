//go:build long

package wiretap

import "testing"

func TestTenRollingRestarts(t *testing.T) { rollingRestart(t, 10, true) }
