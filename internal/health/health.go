// Package health keeps one record for each queue, from the ledger's view and the broker's own counts, and says whether
// the broker and the ledger work. The overview, the Queues page, alerts and metrics all read it.
//
// Whatever was not observed is unknown, never well: before the first check, while the broker or the ledger fails, and
// after a restart until there is new evidence.
package health

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/internal/team"
)

// DefaultEvery is the time between checks unless Options gives another.
const DefaultEvery = 5 * time.Second

const (
	// idleFactor limits the load: after a check, the next waits at least this many times as long as it took, up to longestWait.
	idleFactor  = 10
	longestWait = time.Minute
	saveLimit   = 2 * time.Second
	// resumeTime is how long after a start the last run's publishes are still being marked as lost.
	resumeTime = 2 * time.Second

	// ConfirmWindow is what a record's confirm rate covers.
	ConfirmWindow = 5 * time.Minute
	// RecentWindow is what its compensations and new groups cover.
	RecentWindow = 15 * time.Minute
)

// Lag is how old the management API's counts are taken to be, given the time between checks. The broker renews them every 5 seconds by default.
func Lag(every time.Duration) time.Duration { return 3 * max(every, DefaultEvery) }

// Options are what a Service reads. Only Clients, Teams, Every and Logger may be zero.
type Options struct {
	Ledger   *ledger.Ledger
	Broker   *counts.Poller
	Stuck    *stuck.Service
	Checkup  *checkup.Checkup
	Brokers  func() []publisher.Status
	Captures func() []capture.Status
	Clients  func() []wiretap.Connection
	Teams    func() team.Teams
	Every    time.Duration
	Logger   *slog.Logger
}

// Service checks regularly while it is Run. It is safe for concurrent use.
type Service struct {
	Options
	start   atomic.Pointer[start]
	checked atomic.Pointer[checked]
	probed  atomic.Pointer[probed]
	built   atomic.Pointer[built]

	checkPost *ledger.Post[postedCheck]
	probePost *ledger.Post[postedProbe]
	following following

	// checking guards the rest.
	checking sync.Mutex
	tracking tracking
	snapshot *ledger.Snapshot[saved]
	probing  sync.Mutex
}

// start is when this node began to check, and the state that each capture was in before.
type start struct {
	at       message.Instant
	captures map[capture.Target]savedCapture
}

// checked is the part of the records that is too slow to find at each read.
type checked struct {
	stuck *stuck.Report
	// failure is why the latest check failed. The rest is then from the one before.
	failure                 error
	confirms, compensations map[topology.Destination]*ledger.Tally
	tracking                map[topology.Destination]Tracking
	grades                  map[topology.Destination]checkup.Grade
}

type saved struct {
	Tracking  savedTracking
	Captures  []savedCapture
	BlockedAt message.Instant `json:",omitempty"`
}

// Open returns a service that remembers what was wrong when the ledger was last open.
func Open(ctx context.Context, options Options) (*Service, error) {
	options.Every, options.Logger = cmp.Or(options.Every, DefaultEvery), cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Clients == nil {
		options.Clients = func() []wiretap.Connection { return nil }
	}
	if options.Teams == nil {
		options.Teams = func() team.Teams { return nil }
	}
	s := &Service{
		Options: options, checkPost: ledger.NewPost[postedCheck](options.Ledger, "health"), probePost: ledger.NewPost[postedProbe](options.Ledger, "broker"),
	}
	return s, s.load(ctx)
}

func (s *Service) load(ctx context.Context) error {
	s.checking.Lock()
	defer s.checking.Unlock()
	snapshot, before, err := ledger.OpenSnapshot[saved](ctx, s.Ledger, "health")
	if err != nil {
		return err
	}
	began := &start{s.Ledger.Now(), map[capture.Target]savedCapture{}}
	for _, c := range before.Captures {
		began.captures[c.Target] = c
	}
	s.snapshot = snapshot
	s.tracking.restore(before.Tracking, s.Every)
	s.start.Store(began)
	s.checked.Store(&checked{})
	s.probed.Store(&probed{blockedAt: before.BlockedAt})
	return nil
}

// Run checks until ctx ends. The broker is probed by itself, so that thousands of queues cannot delay the news that it is down.
func (s *Service) Run(ctx context.Context) error {
	var probing sync.WaitGroup
	if s.Ledger.IsShared() {
		if err := errors.Join(s.Stuck.TakeOver(ctx), s.load(ctx)); err != nil {
			return err
		}
		// These will be out of date by its next term.
		defer s.checked.Store(&checked{})
		defer s.probed.Store(&probed{})
		probing.Go(func() { s.lead(ctx) })
	}
	repeat := func(work func(context.Context), idleFactor int64) {
		for ctx.Err() == nil {
			began := time.Now()
			work(ctx)
			select {
			case <-ctx.Done():
			case <-time.After(max(s.Every, min(time.Duration(int64(time.Since(began))*idleFactor), s.longestWait()))):
			}
		}
	}
	probing.Go(func() { repeat(s.probe, 0) })
	repeat(s.checkQueues, idleFactor)
	probing.Wait()
	s.checking.Lock()
	defer s.checking.Unlock()
	s.save(context.WithoutCancel(ctx))
	return nil
}

// longestWait is short after a check that waited for a failing broker, since the time went to no work.
func (s *Service) longestWait() time.Duration {
	if s.probed.Load().unreachable != nil {
		return s.Every
	}
	return min(longestWait, 6*s.Every) // An alert must see two checks before it resolves.
}

// Check does at once what Run does regularly.
func (s *Service) Check(ctx context.Context) {
	s.probe(ctx)
	s.checkQueues(ctx)
}

func (s *Service) checkQueues(ctx context.Context) {
	s.checking.Lock()
	defer s.checking.Unlock()
	c, err := s.readQueues(ctx)
	if ctx.Err() != nil {
		return
	} else if err != nil {
		if !s.Ledger.IsAway() { // It has said so itself.
			s.Logger.Warn("cannot check the queues", "error", err)
		}
		c = new(*s.checked.Load())
		c.failure = err
	}
	s.checked.Store(c)
	s.save(ctx)
}

func (s *Service) readQueues(ctx context.Context) (c *checked, err error) {
	var named []topology.Place
	for _, status := range s.Captures() {
		if !status.Pattern {
			named = append(named, topology.Place{VHost: status.VHost, Name: status.Queue})
		}
	}
	// A queue that has dead messages may have no other reason to be known.
	dead, err := s.Ledger.Facets(ctx, message.StateDead)
	if err != nil {
		return nil, err
	}
	for _, f := range dead {
		if f.Queue != "" && !topology.Temporary(f.Queue) {
			named = append(named, topology.Place{VHost: f.VHost, Name: f.Queue})
		}
	}
	c = &checked{grades: map[topology.Destination]checkup.Grade{}}
	s.catchUp(ctx)
	if c.stuck, err = s.Stuck.Check(ctx, named...); err != nil {
		return nil, err
	}
	s.catchUp(ctx) // The ledger must have all that the broker has counted.
	now := s.Ledger.Now()
	if c.confirms, _, err = s.tallies(ctx, s.Teams(), now.Add(-ConfirmWindow), now); err != nil {
		return nil, err
	}
	if err := s.excuseRestarts(ctx, c.confirms, now); err != nil {
		return nil, err
	}
	if c.compensations, _, err = s.tallies(ctx, s.Teams(), now.Add(-RecentWindow), now); err != nil {
		return nil, err
	}
	since := s.tracking.advance(c.stuck, now)
	seen, partial, err := s.tallies(ctx, nil, since, now) // The broker counts the default exchange as one.
	if err != nil {
		return nil, err
	}
	c.tracking = s.tracking.judge(c.stuck, seen, now.Sub(since), partial == "" && s.Ledger.Failure() == nil, s.Checkup.Topology.Ignored)
	for _, route := range s.Checkup.Report(now.Time()).Routes {
		c.grades[topology.Destination{Place: route.Place, IsExchange: !route.IsQueue}] = route.Grade
	}
	return c, nil
}

// excuseRestarts takes out of the confirm rate the publishes that were lost up to this start. A stop cuts off the
// record of confirms that the broker gave, which says nothing of the broker.
func (s *Service) excuseRestarts(ctx context.Context, confirms map[topology.Destination]*ledger.Tally, now message.Instant) error {
	from, resumed := now.Add(-ConfirmWindow), s.start.Load().at.Add(resumeTime)
	gaps, err := s.Ledger.Gaps(ctx, from)
	for _, gap := range gaps {
		if gap.IsCrash() { // It may be another node's.
			resumed = max(resumed, gap.To.Add(resumeTime))
		}
	}
	if from > resumed || err != nil {
		return err
	}
	before, _, err := s.tallies(ctx, s.Teams(), from, resumed)
	for place, tally := range before {
		if t := confirms[place]; t != nil {
			t.Rated = max(t.Rated-tally.Events[message.Lost], t.Confirmed)
		}
	}
	return err
}

func (s *Service) catchUp(ctx context.Context) {
	if s.Ledger.Failure() == nil {
		ctx, cancel := context.WithTimeout(ctx, longestWait)
		defer cancel()
		_ = s.Ledger.Sync(ctx) // A ledger that cannot write reports that itself.
	}
}

func (s *Service) tallies(ctx context.Context, teams team.Teams, from, to message.Instant) (map[topology.Destination]*ledger.Tally, ledger.Partial, error) {
	routes, partial, err := s.Ledger.RouteTallies(ctx, from, to)
	sums := map[topology.Destination]*ledger.Tally{}
	for route, tally := range routes {
		if place := placeOf(teams, route.VHost, route.Exchange, route.Addressed, route.Queue); sums[place] == nil {
			sums[place] = tally
		} else {
			sums[place].Add(tally)
		}
	}
	return sums, partial, err
}

// placeOf is the queue or, for a publish that has reached none, the exchange.
// No team owns the default exchange, so its publishes to a team's queue are a place of their own.
func placeOf(teams team.Teams, vhost, exchange, addressed, queue string) topology.Destination {
	if len(teams.OfQueue(vhost, addressed)) == 0 {
		addressed = ""
	}
	return topology.Destination{Place: topology.Place{VHost: vhost, Name: cmp.Or(queue, exchange)}, IsExchange: queue == "", Addressed: addressed}
}

// save is allowed to fail: a ledger that cannot write reports that itself, and the next check tries again.
func (s *Service) save(ctx context.Context) {
	state := saved{Tracking: s.tracking.saved(), BlockedAt: s.probed.Load().blockedAt}
	for _, status := range s.CaptureStatus() {
		if before, known := s.start.Load().captures[status.Target]; status.Starting() && known {
			state.Captures = append(state.Captures, before)
		} else if !status.Pattern {
			state.Captures = append(state.Captures, savedCapture{status.Target, status.State, status.Since})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, saveLimit)
	defer cancel()
	_ = s.snapshot.Save(ctx, state)
}

type savedCapture struct {
	capture.Target
	State capture.State
	Since time.Time
}

// CaptureStatus lists the captures. One that has come back in the state that it had before the start has not changed.
func (s *Service) CaptureStatus() []capture.Status {
	all, began := s.Captures(), s.start.Load()
	for i := range all {
		if before := began.captures[all[i].Target]; before.State == all[i].State && all[i].Since.Sub(began.at.Time()).Abs() < 2*s.Every {
			all[i].Since = before.Since
		}
	}
	return all
}
