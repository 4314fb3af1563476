// Package capture drains dead-letter and error queues into the ledger.
//
// A message is acked only after its commit. The commit also holds a mark of the
// message, by which it is recognised if a crash comes before the ack. Each
// redelivery uses up a quorum queue's delivery limit, so capture consumes only
// while the ledger can write, holds about as many messages as the connection
// has already committed, and halts after three connections that may have used some up and commit none.
package capture

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/pattern"
)

// Options are a Service's settings.
type Options struct {
	// Queues are what to capture, each in the form that ParseRule reads.
	Queues []string
	// Management may be nil. Patterns, copy mode, first N, Discover and most safety checks need it.
	Management *management.Client
	// Formats gives the custom error formats now in force. It may be nil.
	Formats func() format.CustomFormats
	// Interval is how often queues are inspected and patterns are matched. Zero means five seconds.
	Interval time.Duration
	// Logger logs each change of state. Nil discards.
	Logger *slog.Logger
}

// Service runs every capture. It is safe for concurrent use.
type Service struct {
	ledger     *ledger.Ledger
	dialer     *link.Dialer
	management *management.Client
	formats    func() format.CustomFormats
	interval   time.Duration
	log        *slog.Logger

	named    []Spec
	patterns []Rule
	excluded pattern.List
	// changes carries work to Run's goroutine, which alone starts and stops workers. It is handed Run's context.
	changes chan func(context.Context)
	// records holds what the ledger remembers of queues that have no worker. Only Run's goroutine uses it.
	records map[Target]ledger.Capture

	post      *ledger.Post[[]Status]
	orders    *ledger.Question[order, struct{}]
	leading   atomic.Bool
	inherited atomic.Pointer[inheritance]

	mu sync.Mutex
	// ended is closed between one Run and the next.
	ended        chan struct{}
	workers      map[Target]*worker
	configured   map[Target]Spec
	idlePatterns []Status
	arrivals     map[string]*arrivals
}

// New checks the options. Nothing is captured until Run.
func New(l *ledger.Ledger, dialer *link.Dialer, options Options) (*Service, error) {
	s := &Service{
		ledger: l, dialer: dialer, management: options.Management, formats: options.Formats,
		interval: cmp.Or(options.Interval, 5*time.Second), log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		changes: make(chan func(context.Context)), ended: make(chan struct{}), arrivals: map[string]*arrivals{},
		records: map[Target]ledger.Capture{}, workers: map[Target]*worker{}, configured: map[Target]Spec{},
	}
	s.post, s.orders = ledger.NewPost[[]Status](l, "captures"), ledger.NewQuestion(l, "capture", s.carryOut)
	if err := s.addRules(options.Queues); err != nil {
		return nil, err
	}
	return s, nil
}

// CanDiscover reports whether the service has the management API.
func (s *Service) CanDiscover() bool { return s.management != nil }

// Run captures until ctx ends, and then commits and acks what it holds. It may then be run again. Close the ledger only after it.
func (s *Service) Run(ctx context.Context) error {
	end := s.reset()
	defer end()
	records, err := s.ledger.Captures(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	for _, record := range records {
		s.records[Target{record.VHost, record.Queue}] = record
	}
	s.inherited.Store(s.inherit(ctx))
	s.configure(ctx, nil)
	defer s.lead(ctx)()
	var matching sync.WaitGroup
	if len(s.patterns) > 0 {
		matching.Go(func() { s.matchPatterns(ctx) })
	}
	for {
		select {
		case change := <-s.changes:
			change(ctx)
		case <-ctx.Done():
			end()
			matching.Wait()
			for _, w := range s.workers {
				if w.stop(); s.ledger.IsShared() && w.currentStatus().State == Capturing {
					w.update(func() { w.status.State, w.status.Why = Waiting, leaderless })
				}
			}
			return nil
		}
	}
}

// reset forgets an earlier Run, and returns what ends this one for those who would make a change.
func (s *Service) reset() (end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.ended:
		s.ended = make(chan struct{})
	default:
	}
	s.records, s.workers, s.arrivals, s.idlePatterns = map[Target]ledger.Capture{}, map[Target]*worker{}, map[string]*arrivals{}, nil
	ended := s.ended
	return sync.OnceFunc(func() { close(ended) })
}

// change runs f on Run's goroutine, and waits for it.
func (s *Service) change(ctx context.Context, f func(running context.Context) error) error {
	result := make(chan error, 1)
	s.mu.Lock()
	ended := s.ended
	s.mu.Unlock()
	select {
	case s.changes <- func(running context.Context) { result <- f(running) }:
		return <-result
	case <-ended:
		if s.ledger.IsShared() {
			return ledger.ErrDeposed
		}
		return refuse("Tracker is shutting down.")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Service) matchPatterns(ctx context.Context) {
	for ok := true; ok; ok = pause(ctx, s.interval) {
		queues, err := s.management.Queues(ctx)
		var matched []Spec
		var idle []Status
		for _, rule := range s.patterns {
			specs := s.matching(rule, queues)
			if matched = append(matched, specs...); len(specs) == 0 {
				idle = append(idle, Status{Spec: rule.Spec(), State: Waiting, Why: "No queue matches.", Configured: true, Pattern: true})
				if err != nil {
					idle[len(idle)-1].Why = err.Error()
				}
			}
		}
		s.mu.Lock()
		s.idlePatterns = idle
		s.mu.Unlock()
		if err == nil { // Otherwise the queues that were matched before carry on.
			_ = s.change(ctx, func(running context.Context) error { s.configure(running, matched); return nil })
		}
	}
}

// configure makes the workers fit the flags, the queues that their patterns match, and what admins have asked for.
func (s *Service) configure(ctx context.Context, matched []Spec) {
	configured := map[Target]Spec{}
	for _, spec := range slices.Backward(slices.Concat(s.named, matched)) { // A name wins, and then the first pattern.
		configured[spec.Target] = spec
	}
	s.mu.Lock()
	s.configured = configured
	s.mu.Unlock()
	for target, w := range s.workers {
		if _, ok := configured[target]; !ok && !w.currentRecord().Requested {
			s.records[target] = w.stop()
			s.setWorker(target, nil)
		}
	}
	for target, spec := range configured {
		if record := s.records[target]; s.workers[target] == nil && !record.Requested {
			if specOf(record) != spec {
				record = withSpec(record, spec)
			}
			s.launch(ctx, record)
		}
	}
	for _, record := range s.records {
		if record.Requested {
			s.launch(ctx, record)
		}
	}
}

func (s *Service) launch(ctx context.Context, record ledger.Capture) {
	target := specOf(record).Target
	delete(s.records, target)
	s.setWorker(target, s.startWorker(ctx, record))
}

func (s *Service) setWorker(target Target, w *worker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.workers[target] = w; w == nil {
		delete(s.workers, target)
	}
}

func (s *Service) worker(target Target) *worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.workers[target]
}

func (s *Service) resolve(target Target) Target {
	target.VHost = cmp.Or(target.VHost, s.dialer.VHost())
	return target
}

func specOf(r ledger.Capture) Spec {
	return Spec{Target: Target{r.VHost, r.Queue}, First: r.First, Copy: r.Copy, Force: r.Force}
}

// withSpec begins a new count of messages taken.
func withSpec(r ledger.Capture, spec Spec) ledger.Capture {
	r.VHost, r.Queue, r.First, r.Copy, r.Force, r.Taken = spec.VHost, spec.Queue, spec.First, spec.Copy, spec.Force, 0
	return r
}

func isOurs(queue string) bool { return strings.HasPrefix(queue, copyPrefix) }

// pause reports false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
