//go:build long

package main

import "testing"

func TestEveryFaultAloneAndInPairs(t *testing.T) {
	nights := [][]fault{nil}
	for _, f := range faults() {
		nights = append(nights, []fault{f})
	}
	runNights(t, 8, append(nights, pairsOf(faults())...))
}
