// Package alert holds the health records against thresholds, for each queue or exchange, and notifies when an alert
// fires, when it gets much worse, and when it resolves. It resolves only on evidence: while its figure is unknown it stays as it is.
//
// What is firing and what has still to be sent are saved together, before anything is sent, so a restart neither
// repeats a notification nor loses one. Only a crash between a send and its record repeats it, with the same id.
package alert

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/retry"
	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/verdict"
)

// These times are counted in checks, which are 5 seconds apart by default.
const (
	// calmChecks is how long a figure must be within its thresholds before its alert resolves.
	calmChecks = 12
	// settleChecks is how long a rule that settles must be over a threshold before it fires.
	settleChecks = 2
	// startChecks is how long after a start consumers have to reconnect, before what waited for them is called stuck.
	startChecks = 6
	// A change waits gatherChecks for others to share its notification, and one alert notifies at most every spacingChecks.
	gatherChecks, spacingChecks = 1, 3
)

const saveLimit = 2 * time.Second

// Options are a Service's settings. Rules and Health are required.
type Options struct {
	Rules  []Rule
	Health func(context.Context) *health.Report
	// Thresholds gives the settings of one queue or exchange, which must have passed their Check.
	Thresholds func(topology.Destination) Thresholds
	// Receivers says who is told of the alerts of a place. The zero place stands for those that are about no queue or exchange.
	Receivers func(topology.Destination) []*Webhook
	// Teams gives the teams now configured, and TeamReceivers the webhooks of one.
	Teams         func() team.Teams
	TeamReceivers func(name string) []*Webhook
	// Retries, if set, keeps the messages that a rule will retry out of the alerts on dead ones.
	Retries *retry.Service
	// Every is the time between checks.
	Every  time.Duration
	Logger *slog.Logger
}

// Key is an alert in one place. The place is zero for a rule that is not per place.
type Key struct {
	Name  Name
	Place topology.Destination
}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Name, other.Name), k.Place.Compare(other.Place.Place), cmp.Compare(k.Place.Kind(), other.Place.Kind()),
		cmp.Compare(k.Place.Addressed, other.Place.Addressed))
}

type saved struct {
	Episodes []episode
	// History is oldest first.
	History []Notification
	// Firing is how ledger formats 7 and 8 kept alerts, which then had no place. It is only read.
	Firing map[Name]episode `json:",omitempty"`
}

// Service judges the alerts. It is safe for concurrent use.
type Service struct {
	ledger  *ledger.Ledger
	options Options
	// queued wakes the sender.
	queued chan struct{}

	saving   sync.Mutex
	snapshot *ledger.Snapshot[saved]
	// savedAt is when the last save began that succeeded.
	savedAt message.Instant

	silencing      sync.Mutex
	silencesReadAt time.Time

	takingOver sync.Mutex
	board      *ledger.Post[posted]
	// unsaved belongs to Run, and passes from one term to the next.
	unsaved  saved
	handOver *ledger.Question[saved, struct{}]

	mu sync.Mutex
	// began is when the rest was read from the ledger, and term the leader's term in which that was.
	began message.Instant
	term  int64
	sharing
	episodes map[Key]*episode
	// pending has since when each alert that has yet to settle has been over a threshold.
	pending map[Key]message.Instant
	totals  map[Name]*total
	// judged is the report of the latest check.
	judged   *health.Report
	history  []Notification
	silences []Silence
}

// Open reads what was firing, silenced and unsent when the ledger was last closed.
func Open(ctx context.Context, l *ledger.Ledger, options Options) (*Service, error) {
	options.Logger, options.Every = cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), cmp.Or(options.Every, health.DefaultEvery)
	if options.Thresholds == nil {
		options.Thresholds = func(topology.Destination) Thresholds { return nil }
	}
	if options.Teams == nil {
		options.Teams, options.TeamReceivers = func() team.Teams { return nil }, func(string) []*Webhook { return nil }
	}
	if options.Receivers == nil {
		options.Receivers = func(topology.Destination) []*Webhook { return nil }
	}
	s := &Service{ledger: l, options: options, queued: make(chan struct{}, 1)}
	s.board, s.handOver = ledger.NewPost[posted](l, "alerts"), ledger.NewQuestion(l, "alerts", s.inherit)
	return s, errors.Join(s.load(ctx), s.readSilences(ctx))
}

func (s *Service) load(ctx context.Context) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	snapshot, state, err := ledger.OpenSnapshot[saved](ctx, s.ledger, "alerts")
	if err != nil {
		return err
	}
	for name, e := range state.Firing {
		e.Name, e.Told, e.Figure = name, e.Peak, "unknown"
		state.Episodes = append(state.Episodes, e)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.snapshot, s.began, s.term = snapshot, s.ledger.Now(), ledger.Term(ctx)
	s.savedAt, s.heard, s.packed = s.began, nil, nil
	s.history, s.episodes, s.pending, s.totals = state.History, map[Key]*episode{}, nil, nil
	for _, e := range state.Episodes {
		if s.rule(e.Name) != nil {
			e.CalmSince, e.doubt = 0, verdict.Doubt("Tracker has only just started", "wait a few seconds")
			if e.Told != "" && e.Receivers == nil {
				e.Receivers = []string{""} // An earlier release had only the default receiver.
			}
			s.episodes[e.Key] = &e
		}
	}
	return nil
}

func (s *Service) rule(name Name) *Rule {
	if i := slices.IndexFunc(s.options.Rules, func(r Rule) bool { return r.Name == name }); i >= 0 {
		return &s.options.Rules[i]
	}
	return nil
}

// passed reports whether some checks' time has passed since an instant. Checks come a little late or early.
func (s *Service) passed(checks int, since, now message.Instant) bool {
	return now.Sub(since) >= time.Duration(checks)*s.options.Every-s.options.Every/10
}

// Calm is how long a figure must be within its thresholds before its alert resolves.
func (s *Service) Calm() time.Duration { return calmChecks * s.options.Every }

// Run judges and notifies until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	done := s.takeOver(ctx)
	if done == nil {
		return nil
	}
	defer done()
	s.keepUnsaved(ctx)
	defer s.handOverUnsaved(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	sender.Go(func() { s.notify(ctx) })
	sender.Go(func() { s.handOver.Answer(ctx) })
	sender.Go(func() { s.board.KeepAsLeader(ctx, postEvery, s.pack) })
	for {
		if err := s.Judge(ctx, time.Now()); err != nil && ctx.Err() == nil && !s.ledger.IsAway() {
			s.options.Logger.Warn("cannot judge some alerts", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(s.options.Every):
		}
	}
}

// Judge measures every alert at a time, which is now outside tests, and queues the notifications that are due.
func (s *Service) Judge(ctx context.Context, now time.Time) error {
	f, err := s.measure(ctx, message.InstantOf(now))
	if ctx.Err() != nil {
		return ctx.Err() // What a stop has cut short is no news.
	}
	s.hearSilences(0)
	s.mu.Lock()
	s.judge(f)
	s.gather(f.now)
	s.mu.Unlock()
	s.send(ctx)
	return err
}

// send saves what has been queued, and then wakes the sender.
func (s *Service) send(ctx context.Context) {
	s.save(ctx)
	select {
	case s.queued <- struct{}{}:
	default:
	}
}

// save is allowed to fail: a ledger that cannot write is when notifications matter most. The next Judge tries again.
func (s *Service) save(ctx context.Context) {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	state, now := saved{History: slices.Clone(s.history)}, s.ledger.Now()
	s.packed = nil
	for _, key := range slices.SortedFunc(maps.Keys(s.episodes), Key.compare) {
		state.Episodes = append(state.Episodes, *s.episodes[key])
	}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveLimit)
	defer cancel()
	if err := s.snapshot.Save(ctx, state); err == nil {
		s.savedAt = now
	} else if !errors.Is(err, ledger.ErrWrite) {
		s.options.Logger.Warn("cannot save the alerts", "error", err)
	}
}
