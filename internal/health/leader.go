package health

// Among several nodes only the leader checks. The others build their reports on its latest check.

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/verdict"
)

const postEvery = 250 * time.Millisecond

// postedCheck is checked, and postedProbe probed, as they are posted.
type postedCheck struct {
	Stuck   *stuck.Packed
	Failure string
	Places  []postedPlace
}

type postedPlace struct {
	topology.Destination
	Confirms, Compensations *ledger.Tally `json:",omitempty"`
	Tracking                Tracking      `json:",omitzero"`
	Rate                    *float64      `json:",omitempty"`
	Grade                   checkup.Grade `json:",omitempty"`
}

type postedProbe struct {
	At, UnreachableSince, BlockedAt message.Instant
	Unreachable                     string
	Alarms                          []management.Alarm
}

// following is what a node that does not lead has made of the leader's latest check.
type following struct {
	mu      sync.Mutex
	from    *postedCheck
	checked *checked
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func errorOf(text string) error {
	if text == "" {
		return nil
	}
	return errors.New(text)
}

// lead serves the other nodes until ctx ends.
func (s *Service) lead(ctx context.Context) {
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() { s.Stuck.Answer(ctx) })
	serving.Go(func() {
		s.probePost.KeepAsLeader(ctx, postEvery, func() *postedProbe {
			p := s.probed.Load()
			return &postedProbe{p.at, p.unreachableSince, p.blockedAt, textOf(p.unreachable), p.alarms}
		})
	})
	var last *checked
	var posted *postedCheck
	s.checkPost.KeepAsLeader(ctx, postEvery, func() *postedCheck {
		if c := s.checked.Load(); c != last {
			last, posted = c, c.pack()
		}
		return posted
	})
}

func (c *checked) pack() *postedCheck {
	p, seen := &postedCheck{Stuck: c.stuck.Pack(), Failure: textOf(c.failure)}, map[topology.Destination]bool{}
	add := func(place topology.Destination) {
		if !seen[place] {
			seen[place] = true
			p.Places = append(p.Places, postedPlace{place, c.confirms[place], c.compensations[place], c.tracking[place], c.tracking[place].rate, c.grades[place]})
		}
	}
	for _, tallies := range []map[topology.Destination]*ledger.Tally{c.confirms, c.compensations} {
		for place := range tallies {
			add(place)
		}
	}
	for place := range c.tracking {
		add(place)
	}
	for place := range c.grades {
		add(place)
	}
	return p
}

func (s *Service) follows() bool { return !s.Ledger.Leads() }

// unheard reports whether this node depends on a leader that has not spoken lately.
func (s *Service) unheard() bool { return s.follows() && !s.probePost.OfLeader().Current }

// lastCheck is the latest, whichever node made it.
func (s *Service) lastCheck(ctx context.Context) *checked {
	if !s.follows() {
		return s.checked.Load()
	}
	posted, f := s.checkPost.OfLeader().Value, &s.following
	f.mu.Lock()
	defer f.mu.Unlock()
	switch posted {
	case nil:
		return &checked{}
	case f.from:
		return f.checked
	}
	report, err := s.Stuck.Unpack(ctx, posted.Stuck)
	if err != nil {
		return &checked{failure: err}
	}
	c := &checked{
		stuck: report, failure: errorOf(posted.Failure), tracking: map[topology.Destination]Tracking{}, grades: map[topology.Destination]checkup.Grade{},
		confirms: map[topology.Destination]*ledger.Tally{}, compensations: map[topology.Destination]*ledger.Tally{},
	}
	for _, p := range posted.Places {
		p.Tracking.rate = p.Rate
		c.confirms[p.Destination], c.tracking[p.Destination], c.grades[p.Destination] = p.Confirms, p.Tracking, p.Grade
		if p.Compensations != nil {
			c.compensations[p.Destination] = p.Compensations
		}
	}
	f.from, f.checked = posted, c
	return c
}

// lastProbe is the latest, whichever node made it. What the broker said to a leader that has gone is no evidence.
func (s *Service) lastProbe() *probed {
	if !s.follows() {
		return s.probed.Load()
	}
	posted := s.probePost.OfLeader()
	if !posted.Current {
		return &probed{}
	}
	p := posted.Value
	return &probed{at: p.At, unreachableSince: p.UnreachableSince, blockedAt: p.BlockedAt, unreachable: errorOf(p.Unreachable), alarms: p.Alarms}
}

// Outline is as much of a Report as tells which places it had, and whose its doubts are.
type Outline struct {
	Coverage, Evidence verdict.Verdict
	Stuck              *stuck.Packed
	Places             []topology.Destination
	Uncaptured         []string
}

// Outline returns nil for nil.
func (r *Report) Outline() *Outline {
	if r == nil {
		return nil
	}
	o := &Outline{Coverage: r.Coverage, Evidence: r.Evidence, Uncaptured: r.Uncaptured}
	if r.Stuck != nil {
		o.Stuck = (&stuck.Report{Coverage: r.Stuck.Coverage, Unseen: r.Stuck.Unseen}).Pack()
	}
	for record := range r.Records {
		o.Places = append(o.Places, record.Destination)
	}
	return o
}

// Report has records that are empty but for their places. It returns nil for nil.
func (o *Outline) Report() *Report {
	if o == nil {
		return nil
	}
	r := &Report{Coverage: o.Coverage, Evidence: o.Evidence, Uncaptured: o.Uncaptured}
	if o.Stuck != nil {
		r.Stuck = &o.Stuck.Report
	}
	for _, place := range o.Places {
		if record := (&Record{Destination: place}); place.IsExchange {
			r.Exchanges = append(r.Exchanges, record)
		} else {
			r.Queues = append(r.Queues, record)
		}
	}
	return r
}
