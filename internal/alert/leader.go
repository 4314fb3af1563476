package alert

// Among several nodes only the leader judges and notifies. The others show what it posts.

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/verdict"
)

const (
	postEvery = 250 * time.Millisecond
	// handOverLimit is how long a leader that has been replaced tries to reach the new one.
	handOverLimit = 5 * time.Second
)

// sharing is guarded by the service's lock.
type sharing struct {
	// working counts those who are changing the state as the leader.
	working int
	// packed is the state as it is posted, or nil if that has changed since.
	packed *posted
	// heard is the leader's post that the state was taken from, if it was.
	heard *ledger.Posted[posted]
}

// posted is the service's state after a check, with what is not saved.
type posted struct {
	Episodes []postedEpisode
	Totals   map[Name]postedTotal
	Pending  []Key
	History  []Notification
	Judged   *health.Outline
}

type postedEpisode struct {
	episode
	Rule  *Rule
	Value *float64
	Now   string
	Doubt verdict.Verdict
}

type postedTotal struct {
	Value          *float64
	Doubt, General verdict.Verdict
	Pending        bool
	Places         []postedReading `json:",omitempty"`
}

type postedReading struct {
	Place      topology.Destination
	Known, Few bool            `json:",omitempty"`
	Value      *float64        `json:",omitempty"`
	Doubt      verdict.Verdict `json:",omitzero"`
}

func (s *Service) pack() *posted {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.packed != nil {
		return s.packed
	}
	p := &posted{Totals: map[Name]postedTotal{}, Pending: slices.Collect(maps.Keys(s.pending)), History: slices.Clone(s.history), Judged: s.judged.Outline()}
	for _, e := range s.episodes {
		p.Episodes = append(p.Episodes, postedEpisode{*e, e.rule, e.value, e.now, e.doubt})
	}
	for name, t := range s.totals {
		places := make([]postedReading, len(t.places))
		for i, r := range t.places {
			places[i] = postedReading{r.place, r.known, r.few, r.value, r.doubt}
		}
		p.Totals[name] = postedTotal{t.value, t.doubt, t.general, t.pending, places}
	}
	s.packed = p
	return p
}

// follow takes the state from the leader's post. Without a current one, what was firing stays so, and every figure is unknown.
func (s *Service) follow() {
	if s.ledger.Leads() {
		return
	}
	latest := s.board.OfLeader()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.working > 0 || s.heard != nil && s.heard.Value == latest.Value && s.heard.Current == latest.Current {
		return
	}
	if s.heard, s.term = &latest, 0; latest.Value != nil {
		s.unpack(latest.Value)
	}
	if !latest.Current {
		s.pending, s.totals = nil, map[Name]*total{}
		for _, rule := range s.options.Rules {
			s.totals[rule.Name] = &total{doubt: stuck.NoLeader(), general: stuck.NoLeader()}
		}
		for _, e := range s.episodes {
			e.doubt = stuck.NoLeader()
		}
	}
}

func (s *Service) unpack(p *posted) {
	s.episodes, s.totals, s.history, s.judged = map[Key]*episode{}, map[Name]*total{}, slices.Clone(p.History), p.Judged.Report()
	s.pending = map[Key]message.Instant{}
	for _, key := range p.Pending {
		s.pending[key] = 0
	}
	for _, e := range p.Episodes {
		if e.rule, e.value, e.now, e.doubt = e.Rule, e.Value, e.Now, e.Doubt; s.rule(e.Name) != nil {
			s.episodes[e.Key] = &e.episode
		}
	}
	for name, t := range p.Totals {
		places := make([]placeReading, len(t.Places))
		for i, r := range t.Places {
			places[i] = placeReading{r.Place, reading{known: r.Known, few: r.Few, value: r.Value, doubt: r.Doubt}}
		}
		s.totals[name] = &total{value: t.Value, doubt: t.Doubt, general: t.General, pending: t.Pending, places: places}
	}
}

// takeOver reads what the last leader saved, once in each term, and keeps the state this node's own until done is called.
// It returns nil if ctx ends first.
func (s *Service) takeOver(ctx context.Context) (done func()) {
	s.takingOver.Lock()
	defer s.takingOver.Unlock()
	s.mu.Lock()
	s.working++
	loaded := s.term >= ledger.Term(ctx)
	s.mu.Unlock()
	done = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.working--
	}
	for !loaded && s.load(context.WithoutCancel(ctx)) != nil {
		select {
		case <-ctx.Done():
			done()
			return nil
		case <-time.After(firstRetry):
		}
	}
	return done
}

// handOverUnsaved is for a leader that was cut off from the ledger, and said so. Only the next can resolve that alert.
// If that is this node again, it finds the alert in unsaved.
func (s *Service) handOverUnsaved(ctx context.Context) {
	if !s.ledger.IsShared() {
		return
	}
	s.saving.Lock()
	s.mu.Lock()
	for _, e := range s.episodes {
		if e.Told != "" && e.Since >= s.savedAt {
			s.unsaved.Episodes = append(s.unsaved.Episodes, *e)
		}
	}
	s.unsaved.History = slices.DeleteFunc(slices.Clone(s.history), func(n Notification) bool { return n.At < s.savedAt })
	s.mu.Unlock()
	s.saving.Unlock()
	for began := time.Now(); len(s.unsaved.Episodes)+len(s.unsaved.History) > 0 && !s.ledger.Leads(); {
		try, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*firstRetry)
		_, err := s.handOver.Ask(try, s.unsaved)
		if err == nil || time.Since(began) > handOverLimit {
			s.unsaved = saved{}
		} else {
			<-try.Done()
		}
		if cancel(); err != nil && time.Since(began) > handOverLimit {
			s.options.Logger.Warn("the new leader has not been told of this node's last alerts, and may not resolve them", "error", err)
		}
	}
}

// keepUnsaved takes back what the last term could not hand over.
func (s *Service) keepUnsaved(ctx context.Context) {
	if len(s.unsaved.Episodes)+len(s.unsaved.History) > 0 {
		_, _ = s.inherit(ctx, s.unsaved) // It never fails.
		s.unsaved = saved{}
	}
}

// inherit adds what another node has handed over.
func (s *Service) inherit(ctx context.Context, unsaved saved) (struct{}, error) {
	s.mu.Lock()
	for _, e := range unsaved.Episodes {
		if s.episodes[e.Key] == nil && s.rule(e.Name) != nil {
			e.CalmSince = 0
			s.episodes[e.Key] = &e
		}
	}
	for _, n := range unsaved.History {
		if !slices.ContainsFunc(s.history, func(known Notification) bool { return known.ID == n.ID }) {
			s.history = append(s.history, n)
		}
	}
	slices.SortStableFunc(s.history, func(a, b Notification) int { return cmp.Compare(a.At, b.At) })
	s.mu.Unlock()
	s.send(ctx)
	return struct{}{}, nil
}
