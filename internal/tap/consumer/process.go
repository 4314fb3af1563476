package consumer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// maxReason bounds the text of an error or panic, in bytes.
const maxReason = 8 << 10

// outcome is how a task ended.
type outcome uint8

const (
	// abandoned goes back to the queue when its channel closes.
	abandoned outcome = iota
	handled
	dead
)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that no retry will cure. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// failure is why an attempt did not succeed.
type failure struct {
	reason    string
	permanent bool
	// interrupted means that the handler never ran.
	interrupted bool
}

// process runs a task until it succeeds, dies or is abandoned. The caller has taken a slot for the first attempt.
func (s *session) process(t *task) (end outcome) {
	s.assignLeg(t)
	defer func() {
		if s.releaseLeg(t, end); end == abandoned {
			s.replaceWorker(t) // The handler may have ended the goroutine.
		}
	}()
	for ; ; t.Attempt++ {
		s.recordDelivery(t)
		kind, failed := s.attempt(t)
		if failed == nil {
			t.skipped = kind == message.Skipped
			return s.finish(t, kind, "")
		}
		s.replaceWorker(t)
		switch {
		case failed.interrupted:
			s.recordRequeue(t, failed.reason)
			return abandoned
		case failed.permanent || t.Attempt == s.Attempts:
			return s.giveUp(t, failed.reason)
		}
		s.recordRequeue(t, failed.reason)
		if !s.awaitRetry(t) {
			return abandoned
		}
	}
}

// attempt frees the task's slot.
func (s *session) attempt(t *task) (message.Kind, *failure) {
	switch {
	case t.invalid != nil:
		s.freeSlot()
		return 0, t.invalid
	case s.Idempotent:
		return s.attemptOnce(t)
	default:
		return message.Consumed, s.handle(t)
	}
}

func (s *session) handle(t *task) *failure {
	defer s.freeSlot()
	return guard(func() error { return s.Handle(s.work, t.forHandler()) })
}

// awaitRetry waits without a slot, so that other messages flow on. The jitter
// keeps messages that failed together from coming back together.
func (s *session) awaitRetry(t *task) bool {
	delay := s.delayAfter(t.Attempt)
	select {
	case <-time.After(delay + rand.N(delay/5)):
		return s.takeSlot()
	case <-s.stopping:
	case <-s.live.Done():
	}
	return false
}

// guard runs the user's code, and turns its error or panic into a failure.
func guard(f func() error) (failed *failure) {
	defer func() {
		if value := recover(); value != nil {
			failed = &failure{reason: clip(fmt.Sprintf("panic: %v\n\n%s", value, debug.Stack()))}
		}
	}()
	err := f()
	if err == nil {
		return nil
	}
	reason := err.Error()
	if strings.TrimSpace(reason) == "" {
		reason = fmt.Sprintf("an error of type %T, with no text", err)
	}
	return &failure{reason: clip(reason), permanent: errors.As(err, new(permanentError))}
}

func clip(reason string) string {
	if len(reason) > maxReason {
		reason = reason[:maxReason] + "…"
	}
	return strings.ToValidUTF8(reason, "\uFFFD")
}
