package testkit

import (
	"errors"
	"testing"
	"time"
)

// OK fails the test on any error.
func OK(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Must returns the value of a call that is not expected to fail, and panics if it does.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Receive waits for a value, and fails the test after Timeout.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Timeout):
		t.Fatal("timed out waiting on a channel")
	}
	return value
}
