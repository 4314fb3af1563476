package capture

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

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

// ParseSpec reads QUEUE, or QUEUE?vhost=NAME&first=N&copy&force with any of those options.
// A * in the queue or the vhost stands for any text. A name that holds a ? needs another after it.
func ParseSpec(text string) (Spec, error) {
	spec := Spec{Target: Target{Queue: strings.TrimSpace(text)}}
	var err error
	if i := strings.LastIndexByte(spec.Queue, '?'); i >= 0 {
		err = spec.setOptions(spec.Queue[i+1:])
		spec.Queue = spec.Queue[:i]
	}
	if err == nil {
		err = spec.check()
	}
	if err == nil && strings.Trim(spec.Queue, "*") == "" {
		err = errors.New("that would empty every queue; use a pattern such as *.dlq")
	}
	if err != nil {
		return Spec{}, fmt.Errorf("cannot capture %.300q: %w", text, err)
	}
	return spec, nil
}

func (s *Spec) setOptions(query string) error {
	options, err := url.ParseQuery(query)
	if err != nil {
		return fmt.Errorf("its options are unreadable: %w", err)
	}
	for name, values := range options {
		value := values[0]
		switch {
		case len(values) > 1:
			return fmt.Errorf("the option %q is given twice", name)
		case name == "vhost" && value != "":
			s.VHost = value
		case name == "first":
			if s.First, err = strconv.Atoi(value); err != nil || s.First < 1 {
				return fmt.Errorf("first must be a whole number above 0, not %q", value)
			}
		case name == "copy" && (value == "" || value == "true"):
			s.Copy = true
		case name == "force" && (value == "" || value == "true"):
			s.Force = true
		default:
			return fmt.Errorf("%q is not an option; use vhost=NAME, first=N, copy or force", name+"="+value)
		}
	}
	return nil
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

// String is the form that ParseSpec reads.
func (s Spec) String() string {
	var options []string
	if s.VHost != "" {
		options = append(options, "vhost="+strings.ReplaceAll(url.QueryEscape(s.VHost), "%2F", "/"))
	}
	if s.First > 0 {
		options = append(options, "first="+strconv.Itoa(s.First))
	}
	if s.Copy {
		options = append(options, "copy")
	}
	if s.Force {
		options = append(options, "force")
	}
	if len(options) == 0 && !strings.Contains(s.Queue, "?") {
		return s.Queue
	}
	return s.Queue + "?" + strings.Join(options, "&")
}

func (s Spec) isPattern() bool { return strings.Contains(s.Queue+s.VHost, "*") }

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

// matcher returns the test of a pattern.
func (t Target) matcher() func(Target) bool {
	compile := func(pattern string) *regexp.Regexp {
		return regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
	}
	vhost, queue := compile(t.VHost), compile(t.Queue)
	return func(other Target) bool { return vhost.MatchString(other.VHost) && queue.MatchString(other.Queue) }
}
