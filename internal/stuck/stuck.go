// Package stuck finds the legs that have stopped moving.
//
// Not consumed and not observed differ. A leg is undelivered only if an observed
// consumer has used its queue, and the broker, asked there and then, has messages
// ready in it and no consumer that Tracker does not see. Nothing from before the
// latest gap in the record is judged, and a queue that may still hold such messages is
// in doubt. Every scan is bounded, so a count may be "at least".
package stuck

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/publisher"
)

const (
	// ScanLimit is the most messages that one scan reads.
	ScanLimit = 10_000
	// Listed is the most legs that a group lists.
	Listed = 20

	lookEvery = 5 * time.Second
	lookLimit = 20 * time.Second
	// idleFactor limits the load: after a pass, the next waits at least this many times as long as it took.
	idleFactor = 20
)

// Kind is a way to be stuck.
type Kind string

// The kinds.
const (
	Undelivered Kind = "undelivered"
	Unanswered  Kind = "unanswered"
	Looping     Kind = "looping"
)

// Kinds lists every kind.
func Kinds() []Kind { return []Kind{Undelivered, Unanswered, Looping} }

// Thresholds say when a leg is stuck. A zero field takes its default.
type Thresholds struct {
	// Undelivered is how long it may wait in its queue, and Unanswered how long a consumer may hold it. Both default to 5 minutes.
	Undelivered, Unanswered time.Duration
	// Deliveries is how many make a loop. The default is 10.
	Deliveries int
}

// Or fills the zero fields from other.
func (t Thresholds) Or(other Thresholds) Thresholds {
	return Thresholds{cmp.Or(t.Undelivered, other.Undelivered), cmp.Or(t.Unanswered, other.Unanswered), cmp.Or(t.Deliveries, other.Deliveries)}
}

// Check refuses thresholds that make no sense.
func (t Thresholds) Check() error {
	switch {
	case t.Undelivered < 0 || t.Unanswered < 0:
		return errors.New("the time after which a message is stuck cannot be negative")
	case t.Deliveries < 0 || t.Deliveries == 1:
		return errors.New("a redelivery loop takes at least 2 deliveries")
	}
	return nil
}

// Report is what one pass found.
type Report struct {
	At message.Instant
	// Version is the AsOf for acting on what it shows.
	Version message.Version
	Thresholds
	// Groups are in the order of their queues.
	Groups []Group
	// Unjudged lists the queues in which messages may be stuck, for all that Tracker can tell.
	Unjudged []Unjudged
	// Observed counts the queues that an observed consumer has used.
	Observed int
	// Gap is the end of the latest gap in the record, or zero.
	Gap message.Instant
}

// Total counts the stuck legs of some kinds.
func (r *Report) Total(kinds ...Kind) (total int) {
	for _, group := range r.Groups {
		if slices.Contains(kinds, group.Kind) {
			total += group.Count
		}
	}
	return total
}

// InDoubt counts the queues of which it is unknown whether what was stuck has moved.
func (r *Report) InDoubt() int {
	queues := map[topology.Place]bool{}
	for _, u := range r.Unjudged {
		if u.InDoubt {
			queues[u.Place] = true
		}
	}
	return len(queues)
}

// Unjudged is a queue, and why.
type Unjudged struct {
	topology.Place
	Why string
	// InDoubt means that an earlier finding may still stand: the broker did not answer, or a gap hides what became of it.
	InDoubt bool
}

// Group is the legs that are stuck in one way in one queue.
type Group struct {
	topology.Place
	Kind  Kind
	Count int
	// AtLeast means that a scan reached its limit.
	AtLeast bool
	// Legs are the first few, oldest first.
	Legs []Leg
	// Broker is what the broker said of the queue of undelivered legs.
	Broker *publisher.Queue
}

// Basis is how a leg's queue is known.
type Basis string

// The bases.
const (
	// Seen means that the message has a leg there.
	Seen Basis = "seen"
	// Inferred means that known bindings lead there.
	Inferred Basis = "inferred"
	// Unknown means only that earlier messages with its exchange and routing key went there.
	Unknown Basis = "unknown"
)

// Leg is one stuck message in its queue.
type Leg struct {
	Item  *ledger.Item
	Queue string
	Basis Basis
	// Since is when it entered the queue, was delivered, or began to loop.
	Since message.Instant
	// Holder is the consumer that had it last.
	Holder     string
	Deliveries int
}

// Options are a Service's settings.
type Options struct {
	Thresholds Thresholds
	Logger     *slog.Logger
}

// Service looks for stuck legs. It is safe for concurrent use.
type Service struct {
	ledger    *ledger.Ledger
	topology  *topology.Map
	publisher *publisher.Publisher
	replays   *replay.Service
	options   Options
	began     message.Instant
	latest    atomic.Pointer[Report]

	// turn lets one pass run at a time, and guards the rest.
	turn       chan struct{}
	queues     map[topology.Place]*queueState
	inspectors map[string]*publisher.Inspector
	stopped    bool
}

// New returns a service that looks when it is asked, and regularly while it is Run.
func New(l *ledger.Ledger, known *topology.Map, sender *publisher.Publisher, replays *replay.Service, options Options) *Service {
	options.Thresholds = options.Thresholds.Or(Thresholds{5 * time.Minute, 5 * time.Minute, 10})
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &Service{
		ledger: l, topology: known, publisher: sender, replays: replays, options: options, began: l.Now(),
		turn: make(chan struct{}, 1), inspectors: map[string]*publisher.Inspector{},
	}
}

// Latest is the last pass with the configured thresholds, or nil before the first. It must not be changed.
func (s *Service) Latest() *Report { return s.latest.Load() }

// Run keeps Latest fresh until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		began := time.Now()
		if _, err := s.Look(ctx, Thresholds{}); err != nil && ctx.Err() == nil {
			s.options.Logger.Warn("cannot look for stuck messages", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(max(lookEvery, min(time.Since(began)*idleFactor, time.Minute))):
		}
	}
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	s.stopped = true
	for _, inspector := range s.inspectors {
		inspector.Close()
	}
	return nil
}

// Look finds what is stuck now. Thresholds that are zero take the configured ones.
func (s *Service) Look(ctx context.Context, thresholds Thresholds) (*Report, error) {
	ctx, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.stopped {
		return nil, publisher.ErrClosed
	}
	l := &pass{Service: s, unreachable: map[string]error{}}
	l.report = Report{At: s.ledger.Now(), Version: s.ledger.Version(ctx), Thresholds: thresholds.Or(s.options.Thresholds)}
	if err := l.run(ctx); err != nil {
		return nil, err
	}
	if l.report.Thresholds == s.options.Thresholds {
		s.latest.Store(&l.report)
	}
	return &l.report, nil
}

// Thresholds are the configured ones.
func (s *Service) Thresholds() Thresholds { return s.options.Thresholds }
