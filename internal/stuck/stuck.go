// Package stuck finds the messages that have stopped moving, by holding the ledger's view against the broker's counts.
//
// The ledger names the messages and who has them, where their traffic is observed. The broker's counts show a queue
// that stands still, whoever publishes to it. A queue is well only if the two together leave no room for a stuck
// message, and one that was stuck must be seen to move first, across restarts too. Every scan is bounded, so a count
// may be "at least".
package stuck

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
)

const (
	// ScanLimit is the most messages that one scan reads.
	ScanLimit = 10_000
	// Listed is the most legs that a group lists.
	Listed = 20

	lookLimit = 20 * time.Second
	saveLimit = 2 * time.Second
)

var errNotCounted = errors.New("the queues have not been counted yet")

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

// Purpose is what a queue is for, where that changes how it is judged.
type Purpose uint8

// The purposes.
const (
	// Work is for a queue whose messages should be consumed.
	Work Purpose = iota
	// Parking is for one that is meant to keep messages, so that none is called undelivered on the broker's count.
	Parking
	// Captured is for one that capture answers for.
	Captured
)

// Options are a Service's settings.
type Options struct {
	Thresholds Thresholds
	// Lag is how old the management API's counts may be.
	Lag time.Duration
	// Purpose may be nil, if every queue is for Work.
	Purpose func(topology.Place) Purpose
}

// Service looks for stuck messages. It is safe for concurrent use.
type Service struct {
	ledger   *ledger.Ledger
	topology *topology.Map
	broker   *counts.Poller
	replays  *replay.Service
	options  Options
	question *ledger.Question[Thresholds, *Packed]

	// turn lets one pass run at a time, and guards the rest.
	turn      chan struct{}
	began     message.Instant
	counted   counts.Reading
	queues    map[topology.Place]*queueState
	addressed addressed
	snapshot  *ledger.Snapshot[[]memory]
}

// Open returns a service that remembers what was stuck when the ledger was last open.
func Open(ctx context.Context, l *ledger.Ledger, known *topology.Map, broker *counts.Poller, replays *replay.Service, options Options) (*Service, error) {
	options.Thresholds = options.Thresholds.Or(Thresholds{5 * time.Minute, 5 * time.Minute, 10})
	if options.Purpose == nil {
		options.Purpose = func(topology.Place) Purpose { return Work }
	}
	s := &Service{ledger: l, topology: known, broker: broker, replays: replays, options: options, turn: make(chan struct{}, 1)}
	s.question = ledger.NewQuestion(l, "stuck", s.answer)
	return s, s.TakeOver(ctx)
}

// TakeOver starts again from what the ledger remembers, which another node may have saved.
func (s *Service) TakeOver(ctx context.Context) error {
	if err := s.take(ctx); err != nil {
		return err
	}
	defer s.release()
	snapshot, remembered, err := ledger.OpenSnapshot[[]memory](ctx, s.ledger, "stuck")
	if err != nil {
		return err
	}
	s.began, s.snapshot, s.counted = s.ledger.Now(), snapshot, counts.Reading{Unlisted: errNotCounted}
	s.queues, s.addressed = map[topology.Place]*queueState{}, addressed{queues: map[topology.Place]bool{}}
	for _, m := range remembered {
		s.state(m.Place).memory = m
	}
	return nil
}

// Check has the broker count its queues, those named too, and then looks with the configured thresholds.
func (s *Service) Check(ctx context.Context, named ...topology.Place) (*Report, error) {
	if err := s.take(ctx); err != nil {
		return nil, err
	}
	named = slices.Concat(named, s.names())
	s.release()
	slices.SortFunc(named, topology.Place.Compare)
	counted := s.broker.Refresh(ctx, slices.Compact(named))
	return s.look(ctx, s.options.Thresholds, &counted)
}

// Look finds what is stuck now. Thresholds that are zero take the configured ones.
func (s *Service) Look(ctx context.Context, thresholds Thresholds) (*Report, error) {
	if thresholds = thresholds.Or(s.options.Thresholds); !s.ledger.Leads() {
		return s.askLeader(ctx, thresholds)
	}
	return s.look(ctx, thresholds, nil)
}

func (s *Service) look(ctx context.Context, thresholds Thresholds, counted *counts.Reading) (*Report, error) {
	ctx, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	if err := s.take(ctx); err != nil {
		return nil, err
	}
	defer s.release()
	if counted != nil {
		s.counted = *counted
	}
	p := &pass{Service: s, asker: s.broker.Asker(), nodes: s.ledger.Nodes()}
	p.report = Report{At: s.ledger.Now(), Version: s.ledger.Version(ctx), Thresholds: thresholds, Unlisted: s.counted.Unlisted, Published: s.counted.Published}
	if err := p.run(ctx); err != nil {
		return nil, err
	}
	if counted != nil {
		s.save(ctx)
	}
	return &p.report, nil
}

func (s *Service) take(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Service) release() { <-s.turn }

// names lists the queues that Tracker knows of without the broker's help.
func (s *Service) names() []topology.Place {
	names := slices.AppendSeq(s.topology.Queues(), maps.Keys(s.addressed.queues))
	for place, state := range s.queues {
		if state.StuckAt != 0 {
			names = append(names, place)
		}
	}
	return slices.DeleteFunc(names, s.topology.Ignored)
}

// save is allowed to fail: a ledger that cannot write reports that itself, and the next check tries again.
func (s *Service) save(ctx context.Context) {
	var remembered []memory
	for _, state := range s.queues {
		if state.worthSaving() {
			remembered = append(remembered, state.saved())
		}
	}
	slices.SortFunc(remembered, func(a, b memory) int { return a.Compare(b.Place) })
	ctx, cancel := context.WithTimeout(ctx, saveLimit)
	defer cancel()
	_ = s.snapshot.Save(ctx, remembered)
}

// Thresholds are the configured ones.
func (s *Service) Thresholds() Thresholds { return s.options.Thresholds }
