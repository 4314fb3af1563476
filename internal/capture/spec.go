package capture

import (
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/wire"
)

// Target names a queue. An empty VHost means that of the broker's URL.
type Target struct{ VHost, Queue string }

func (t Target) String() string { return fmt.Sprintf("queue %q in vhost %q", t.Queue, t.VHost) }

// Spec says what to capture, and how.
type Spec struct {
	Target
	// First, if it is above zero, ends the capture after that many messages.
	First int
	// Copy leaves the queue alone, and captures copies of what arrives in it from now on.
	Copy bool
	// Force captures a retry queue, or one that has other consumers.
	Force bool
}

func (s Spec) check() error {
	switch {
	case s.Queue == "":
		return errors.New("no queue is named")
	case !utf8.ValidString(s.Queue + s.VHost):
		return errors.New("the name is not valid UTF-8")
	case s.First < 0:
		return errors.New("first must not be negative")
	}
	return errors.Join(wire.CheckName("the queue's name", s.Queue), wire.CheckName("the vhost's name", s.VHost))
}

// String is the form that ParseRule reads.
func (s Spec) String() string {
	p := pattern.Pattern{Name: pattern.Glob{s.Queue}}
	if s.VHost != "" {
		p.VHost = pattern.Glob{s.VHost}
	}
	var options []string
	if s.First > 0 {
		options = append(options, "first="+strconv.Itoa(s.First))
	}
	if s.Copy {
		options = append(options, "copy")
	}
	if s.Force {
		options = append(options, "force")
	}
	return p.StringWithOptions(options...)
}

// needsManagement says what in the spec does, or is empty.
func (s Spec) needsManagement() string {
	switch {
	case s.Copy:
		return "copy mode needs the management API (--management), to read the queue's bindings"
	case s.First > 0:
		return "capturing the first N needs the management API (--management), to check that the queue will outlive its consumer"
	}
	return ""
}
