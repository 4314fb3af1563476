package capture

import (
	"cmp"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/refusal"
)

// State is where the capture of a queue stands.
type State string

// The states.
const (
	// Capturing is consuming from the queue.
	Capturing State = "capturing"
	// Waiting lacks the broker, the queue or a ledger that can write, and keeps trying.
	Waiting State = "waiting"
	// Refused would do harm, and keeps checking whether it still would.
	Refused State = "refused"
	// Halted was given messages three times and kept none. It needs an admin to start it again.
	Halted State = "halted"
	// Done has taken its first N.
	Done State = "done"
	// Stopped was stopped by an admin, and stays so until one starts it.
	Stopped State = "stopped"
)

// Troubled reports whether dead letters may be piling up against the operator's wish.
func (s State) Troubled() bool { return s == Waiting || s == Refused || s == Halted }

// Active reports whether the capture takes messages, or will as soon as it can.
func (s State) Active() bool { return s == Capturing || s == Waiting || s == Refused }

// Status describes the capture of one queue, or a pattern that matches none.
type Status struct {
	Spec
	State State
	// Why explains any state but Capturing, for which it is a warning or empty.
	Why   string
	Since time.Time
	// Taken counts the messages captured with these options. Depth is about how many wait in the queue.
	Taken, Depth int
	// Configured reports that a --capture flag asks for it.
	Configured bool
	// Pattern marks a pattern, which cannot be started or stopped.
	Pattern bool
}

const connecting = "Connecting."

// Starting reports whether the capture has yet to find out if it can work.
func (s *Status) Starting() bool {
	return s.State == Waiting && (s.Why == connecting || s.Why == leaderless)
}

// Status lists every capture, by vhost and queue. It does not wait for the broker.
func (s *Service) Status() []Status {
	if s.follows() {
		return slices.Clone(s.leadersStatus())
	}
	return s.ownStatus()
}

// stateOf is empty for a queue that has no capture.
func (s *Service) stateOf(target Target) State { return s.statusOf(target).State }

func (s *Service) statusOf(target Target) Status {
	if s.follows() {
		all := s.leadersStatus()
		if i, found := slices.BinarySearchFunc(all, target, func(s Status, t Target) int { return s.compare(t) }); found && !all[i].Pattern {
			return all[i]
		}
	} else if w := s.worker(target); w != nil {
		return w.currentStatus()
	}
	return Status{}
}

func (s *Service) ownStatus() []Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.Clone(s.idlePatterns)
	for target, w := range s.workers {
		status := w.currentStatus()
		_, status.Configured = s.configured[target]
		all = append(all, status)
	}
	slices.SortFunc(all, func(a, b Status) int { return a.compare(b.Target) })
	return all
}

// Active reports whether a message put in the queue would be captured.
func (s *Service) Active(vhost, queue string) bool {
	return s.stateOf(s.resolve(Target{vhost, queue})).Active()
}

// Consumes reports whether one of the queue's consumers is its capture. A capture of copies consumes from another queue.
func (s *Service) Consumes(vhost, queue string) bool {
	status := s.statusOf(s.resolve(Target{vhost, queue}))
	return status.State == Capturing && !status.Copy
}

// AnswersFor reports whether a queue's backlog is capture's to report: it is being captured or meant to be, or is capture's own.
func (s *Service) AnswersFor(vhost, queue string) bool {
	state := s.stateOf(Target{vhost, queue})
	return isOurs(queue) || state.Active() || state == Halted
}

func (t Target) compare(other Target) int {
	return cmp.Or(cmp.Compare(t.VHost, other.VHost), cmp.Compare(t.Queue, other.Queue))
}

func refuse(format string, args ...any) *refusal.Error {
	return refusal.New(refusal.Conflict, format, args...)
}

func isRefusal(err error) bool { return refusal.Of(err) != nil }
