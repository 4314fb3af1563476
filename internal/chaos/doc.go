// Package chaos is the fault test. It loads the real binary through every way in, breaks it and
// its surroundings, and then accounts for each message. docs/reliability.md describes it.
package chaos
