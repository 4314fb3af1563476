// Package scenario has only tests. They draw topologies, retry styles and ways in, run them on a real broker, and
// check that each failure is one dead row, in the right queue or in none, and that a replay runs it once.
package scenario
