// Package packaging tests the ways in which Tracker is installed. `make interop` runs it.
package packaging
