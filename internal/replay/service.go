// Package replay decides what is sent again, and when: re-sends on the retry
// schedule, and operators' replays, kills and restores.
//
// It sends nothing itself. It marks legs as due in the ledger, and the tap publisher
// claims them from there. Every operator's act is a job over a frozen set of legs,
// committed with its audit record, so a crash leaves a job that simply goes on.
package replay

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// Service runs the compensator and the jobs. It is safe for concurrent use.
type Service struct {
	ledger     *ledger.Ledger
	publisher  *publisher.Publisher
	log        *slog.Logger
	captures   func(vhost, queue string) bool
	topology   *topology.Map
	management *management.Client
	brokers    func() []publisher.Status
	blankState ledger.BlankState
	approvals  func() ApprovalSettings
	// jobsChanged tells Run that a job has been started or resumed.
	jobsChanged chan struct{}
}

// Options are a Service's settings. Any may be nil.
type Options struct {
	// Captures reports whether a queue is being captured, so that nothing is handed back into it.
	Captures func(vhost, queue string) bool
	// Topology tells a canary which queues have observed consumers, and where their dead letters go. It also suggests
	// queues for messages whose own is unknown.
	Topology *topology.Map
	// Brokers lists the connections over which jobs are sent, if those may be another node's.
	Brokers func() []publisher.Status
	// Management tells which consumers use AMQP 1.0.
	Management *management.Client
	// Approvals gives the settings in force.
	Approvals func() ApprovalSettings
	// BlankState lets an erasure reach the texts that other parts keep.
	BlankState ledger.BlankState
	Logger     *slog.Logger
}

// New returns a service.
func New(l *ledger.Ledger, publisher *publisher.Publisher, options Options) *Service {
	if options.Brokers == nil {
		options.Brokers = publisher.Status
	}
	return &Service{
		ledger: l, publisher: publisher, brokers: options.Brokers, captures: options.Captures, blankState: options.BlankState, approvals: options.Approvals,
		topology: cmp.Or(options.Topology, &topology.Map{}), management: options.Management,
		log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), jobsChanged: make(chan struct{}, 1),
	}
}

// Run compensates and carries jobs forward until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	var running sync.WaitGroup
	running.Go(func() { s.compensate(ctx) })
	running.Go(func() { s.runJobs(ctx) })
	running.Go(func() { s.ledger.RunErasures(ctx, s.blankState) })
	running.Wait()
	return nil
}

// Compensate is Run without the jobs.
func (s *Service) Compensate(ctx context.Context) error {
	s.compensate(ctx)
	return nil
}

func (s *Service) wake() {
	select {
	case s.jobsChanged <- struct{}{}:
	default:
	}
}

// report logs the failure of a pass that will be made again. The ledger reports its own.
func (s *Service) report(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, ledger.ErrWrite) {
		s.log.Error(what, "error", err)
	}
}
