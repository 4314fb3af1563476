package health

// This file finds how much of each queue's traffic Tracker sees, and notices a client that stops going through it.

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/verdict"
)

const (
	// WholeShare is the share of traffic from which a queue counts as tracked.
	WholeShare = 0.9
	// leastMissing keeps a message that a person publishes by hand from looking like a client that has left the tap.
	leastMissing = 10
	// windowChecks is how many checks a window lasts. A share covers one to two windows.
	windowChecks = 12
	// provenWindows is for how long traffic that was only partly tracked must be whole, before a fall counts as a fault.
	provenWindows = 10
)

// Tracking is how much of the latest traffic Tracker saw. For a queue, that is of its deliveries, with their publishes.
type Tracking struct {
	// Share is nil if there has been no traffic to judge by. It errs on the high side.
	Share *float64
	// Lost means that traffic which used to be tracked no longer is. ByPublishers tells on which side.
	Lost, ByPublishers bool

	// rate is that of the observed deliveries, if there are no others.
	rate *float64
}

// Verdict is unwell only if tracking was lost, since some clients may be meant to go round the tap.
func (t Tracking) Verdict() verdict.Verdict {
	if !t.Lost {
		return verdict.Good()
	}
	who := "a consumer"
	if t.ByPublishers {
		who = "a publisher"
	}
	return verdict.Bad("%s has gone round the tap, and %d%% of its traffic is tracked", who, int(*t.Share*100))
}

// side is the tracking of a place's publishers, or of its consumers.
type side struct {
	Share *float64 `json:",omitempty"`
	// Was means that it has been tracked, and WholeSince since when it is without a break.
	Was, Lost  bool            `json:",omitempty"`
	WholeSince message.Instant `json:",omitempty"`
	// LostAt is when it last became Lost.
	LostAt message.Instant `json:",omitempty"`
}

type tracked struct {
	topology.Destination
	// Older and Newer are the broker's total at the start of the last two windows: deliveries, or an exchange's publishes.
	Older, Newer int64 `json:",omitempty"`
	In, Out      side  `json:",omitzero"`
}

type savedTracking struct {
	OlderAt, NewerAt message.Instant
	// Counted means that the broker gave its totals at both times.
	Counted, NewerCounted bool
	Places                []tracked
}

type tracking struct {
	savedTracking
	places      map[topology.Destination]*tracked
	window, lag time.Duration
	// restarted is set while the older window reaches back before this start, and so covers what passed while Tracker was away.
	restarted, started bool
}

func (t *tracking) restore(before savedTracking, every time.Duration) {
	*t = tracking{savedTracking: before, places: map[topology.Destination]*tracked{}, window: windowChecks * every, lag: Lag(every), restarted: before.OlderAt != 0}
	for i := range before.Places {
		t.places[before.Places[i].Destination] = &before.Places[i]
	}
}

func (t *tracking) saved() savedTracking {
	s := t.savedTracking
	s.Places = nil
	for _, place := range t.places {
		if kept := *place; kept != (tracked{Destination: kept.Destination}) {
			for _, side := range []*side{&kept.In, &kept.Out} {
				if side.Share != nil { // Rounded, or every check would write.
					side.Share = new(float64(int(*side.Share*100)) / 100)
				}
			}
			s.Places = append(s.Places, kept)
		}
	}
	slices.SortFunc(s.Places, func(a, b tracked) int {
		return cmp.Or(a.Compare(b.Place), cmp.Compare(a.Kind(), b.Kind()))
	})
	return s
}

func (t *tracking) place(place topology.Destination) *tracked {
	if t.places[place] == nil {
		t.places[place] = &tracked{Destination: place}
	}
	return t.places[place]
}

// totals has the broker's totals. A queue that has had no traffic has none, which counts as zero.
func totals(r *stuck.Report) map[topology.Destination]int64 {
	all := map[topology.Destination]int64{}
	for place, n := range r.Published {
		all[topology.Destination{Place: place, IsExchange: true}] = n
	}
	for i := range r.Queues {
		place := topology.Destination{Place: r.Queues[i].Place}
		if all[place] = 0; r.Queues[i].Broker.Totals != nil {
			all[place] = r.Queues[i].Broker.Totals.Delivered
		}
	}
	return all
}

// advance moves the windows on, and returns from when the ledger is to be read. That is early by the lag of the broker's totals.
func (t *tracking) advance(r *stuck.Report, now message.Instant) message.Instant {
	first, due := t.OlderAt == 0, t.started && now.Sub(t.NewerAt) >= t.window
	if first || due || !t.started {
		current := totals(r)
		maps.DeleteFunc(t.places, func(place topology.Destination, _ *tracked) bool {
			_, exists := current[place]
			return !exists && (r.Listed() || errors.Is(r.Unlisted, counts.ErrNoManagement))
		})
		if due {
			t.OlderAt, t.Counted, t.restarted = t.NewerAt, t.NewerCounted, false
		} else if first {
			t.OlderAt, t.Counted = now, r.Listed()
		}
		for place, total := range current {
			p := t.place(place)
			if due {
				p.Older = p.Newer
			} else if first {
				p.Older = total
			}
			p.Newer = total
		}
		t.NewerAt, t.NewerCounted, t.started = now, r.Listed(), true
	}
	return t.OlderAt.Add(-t.lag)
}

// judge holds what the ledger has seen in a span against the broker's totals, if the ledger's tallies are whole.
func (t *tracking) judge(r *stuck.Report, seen map[topology.Destination]*ledger.Tally, span time.Duration, whole bool, ignored func(topology.Place) bool) map[topology.Destination]Tracking {
	found, current, compare := map[topology.Destination]Tracking{}, totals(r), whole && t.Counted && r.Listed()
	passed := func(p *tracked) int64 {
		if total := current[p.Destination]; compare && total >= p.Older && total >= p.Newer { // A lower one has begun again from zero.
			return total - p.Older
		}
		return 0
	}
	for i := range r.Queues {
		q := &r.Queues[i]
		place := topology.Destination{Place: q.Place}
		if q.Purpose == stuck.Captured || q.Broker.Stream || ignored(q.Place) || topology.Temporary(q.Name) {
			continue
		}
		p, tally := t.place(place), cmp.Or(seen[place], new(ledger.Tally))
		delivered, consumed := deliveries(tally), tally.Events[message.Consumed]
		before := p.Out
		switch all := passed(p); {
		case all > 0 && (q.Observed > 0 || q.Unobserved == 0):
			t.note(&p.Out, r.At, delivered, all, all-delivered >= leastMissing || q.Unobserved > 0)
		case q.Unobserved > 0: // With no totals, each consumer is taken to get as much as another.
			p.Out.Was = p.Out.Was || p.Out.Share == nil && t.restarted && delivered > 0
			t.note(&p.Out, r.At, int64(q.Observed), int64(q.Observed+q.Unobserved), true)
		case q.Broker.At != 0 && (delivered > 0 || q.Observed > 0):
			t.note(&p.Out, r.At, 1, 1, false)
		}
		// Neither earlier traffic in the window nor a count of no consumers, which may be stale, shows that the consumer is back.
		back := q.Unobserved == 0 && q.Broker.Consumers != nil && (q.Observed > 0 || r.At.Add(-span) > before.LostAt)
		if before.Lost && !p.Out.Lost && !back {
			p.Out = before
		}
		if consumed > 0 { // Only a message whose publish was seen has a consume latency.
			t.note(&p.In, r.At, tally.ConsumeLatency.Count, consumed, consumed-tally.ConsumeLatency.Count >= leastMissing)
		}
		result := p.result()
		if q.Unobserved == 0 && q.Broker.Consumers != nil && whole && (q.Observed > 0 || delivered > 0) {
			result.rate = new(float64(delivered) / max(span.Seconds(), 1))
		}
		found[place] = result
	}

	// The ledger files a replay, or a consumer's retry, under the exchange that its message was first published to.
	elsewhere := map[string]int64{}
	for place, tally := range seen {
		if !place.IsExchange {
			elsewhere[place.VHost] += tally.Events[message.Sent] + deliveries(tally)
		}
	}
	for exchange := range r.Published {
		p := t.place(topology.Destination{Place: exchange, IsExchange: true})
		sent, all := cmp.Or(seen[p.Destination], new(ledger.Tally)).Events[message.Sent], passed(p)
		if most := sent + elsewhere[p.VHost]; all > 0 && !ignored(exchange) && (sent > 0 || p.In.Share != nil) && (sent >= all || most < all) {
			t.note(&p.In, r.At, most, all, all-most >= leastMissing)
		} else if sent > 0 && most >= all {
			p.In.Lost = false
		}
	}
	for place, p := range t.places {
		if place.IsExchange && p.In.Share != nil {
			found[place] = p.result()
		}
	}
	return found
}

func deliveries(t *ledger.Tally) int64 {
	return t.Events[message.Delivered] + t.Events[message.Redelivered]
}

// note takes a share as the latest. enough says whether so much is missing that it is no accident.
func (t *tracking) note(s *side, now message.Instant, seen, all int64, enough bool) {
	share, first := min(float64(seen)/float64(all), 1), s.Share == nil
	if s.Share = &share; share < WholeShare {
		s.Was = s.Was || first && t.restarted && seen > 0 // The last run ended before it could judge.
		if s.WholeSince = 0; !s.Lost && s.Was && enough {
			s.Lost, s.LostAt = true, now
		}
		return
	}
	if s.Lost = false; !s.Was {
		s.WholeSince = cmp.Or(s.WholeSince, now)
		s.Was = first || now.Sub(s.WholeSince) > provenWindows*t.window
	}
}

func (p *tracked) result() Tracking {
	if p.In.Share == nil && p.Out.Share == nil {
		return Tracking{}
	}
	share := *cmp.Or(p.In.Share, new(1.0)) * *cmp.Or(p.Out.Share, new(1.0))
	return Tracking{Share: &share, Lost: p.In.Lost || p.Out.Lost, ByPublishers: !p.Out.Lost}
}
