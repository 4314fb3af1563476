package alert

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/verdict"
)

// Alert is a rule, and how it stands over all places.
type Alert struct {
	Rule
	// Verdict is unwell while it fires or is about to, and unknown if its figure is so anywhere.
	verdict.Verdict
	// Level and Since are the worst and the earliest among those Firing.
	Level Level
	Since message.Instant
	// Value is the sum of the places' counts, or else their worst figure. It is nil if there is nothing to measure.
	Value *float64
	// Firing is worst first.
	Firing []Instance
}

// Instance is an alert that is firing in one place.
type Instance struct {
	Key
	// Rule has the thresholds of the place.
	Rule  Rule
	Level Level
	Since message.Instant
	// Figure is the latest that is known, in words, and Value the same as a number, or nil.
	Figure string
	Value  *float64
	// Calming marks one whose figure is back within the thresholds. Doubt is unknown while there is no figure.
	Calming bool
	Doubt   verdict.Verdict
	// Silence is nil unless one covers it.
	Silence *Silence
}

// Summary is a sentence on it, in Tracker's own words alone.
func (i *Instance) Summary() string {
	switch {
	case !i.Doubt.IsWell():
		return i.Rule.Title + ": unknown, and not seen to be mended (" + string(i.Level) + ")"
	case i.Calming:
		return i.Rule.summary(i.Figure, OK) + ", and about to resolve"
	default:
		return i.Rule.summary(i.Figure, i.Level)
	}
}

// Figure is the total in a few words.
func (a *Alert) Figure() string {
	switch {
	case a.State == verdict.Unknown && (a.Value == nil || *a.Value == 0):
		return "unknown"
	case a.Value == nil && a.Unit == Ratio:
		return "too few"
	case a.Value == nil && a.Unit != Seconds:
		return a.figure(&reading{value: new(0.0)})
	case a.Value == nil:
		return "none"
	default:
		return a.figure(&reading{value: a.Value})
	}
}

// Summary is that of the worst place, if it fires.
func (a *Alert) Summary() string {
	if len(a.Firing) > 0 {
		return a.Firing[0].Summary()
	}
	return a.summary(a.Figure(), OK)
}

// Queues names the worst few in which it fires.
func (a *Alert) Queues() []string {
	return queuesAmong(a.Firing, func(i Instance) topology.Destination { return i.Place })
}

const namedQueues = 3

func queuesAmong[T any](all []T, placeOf func(T) topology.Destination) (names []string) {
	for _, one := range all {
		if place := placeOf(one); place.Name != "" && !place.IsExchange && len(names) < namedQueues {
			names = append(names, place.Name)
		}
	}
	return names
}

// Alerts lists every alert in the order of the rules, as it stands over the view's places.
func (s View) Alerts() []Alert {
	firing := s.Firing()
	s.mu.Lock()
	defer s.mu.Unlock()
	alerts := make([]Alert, len(s.options.Rules))
	for i, rule := range s.options.Rules {
		a := Alert{Rule: rule, Level: OK, Verdict: verdict.Doubt("Tracker has only just started", "wait a few seconds")}
		t := s.total(&rule)
		if t != nil {
			if a.Value, a.Verdict = t.value, t.doubt; t.doubt.Why == "" {
				a.Verdict = verdict.Good()
			}
		}
		for _, instance := range firing {
			if instance.Name == rule.Name {
				a.Firing, a.Since = append(a.Firing, instance), min(cmp.Or(a.Since, instance.Since), instance.Since)
			}
		}
		switch {
		case len(a.Firing) > 0:
			a.Level, a.Verdict = a.Firing[0].Level, verdict.Bad("%s", a.Firing[0].Summary())
		case t != nil && t.pending:
			a.Verdict = verdict.Bad("it is over a threshold, and fires if that lasts")
		case rule.Off:
			a.Verdict = verdict.Doubt("the alert is off", "turn it on")
		}
		alerts[i] = a
	}
	return alerts
}

// Firing lists the alerts that are firing, each in its place, worst first.
func (s *Service) Firing() []Instance {
	s.follow()
	s.hearSilences(postEvery)
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.ledger.Now()
	var firing []Instance
	for _, e := range s.worstFirst() {
		if !e.Resolved {
			firing = append(firing, Instance{
				Key: e.Key, Rule: *s.ruleOf(e), Level: e.Level, Since: e.Since, Figure: cmp.Or(e.now, e.Figure), Value: e.value,
				Calming: e.CalmSince != 0, Doubt: e.doubt, Silence: s.silenceOf(e.Key, now),
			})
		}
	}
	return firing
}

func (s *Service) ruleOf(e *episode) *Rule { return cmp.Or(e.rule, s.rule(e.Name)) }

// worstFirst lists the episodes. The lock must be held.
func (s *Service) worstFirst() []*episode {
	badness := func(e *episode) float64 {
		if e.value == nil {
			return 0
		} else if e.rule.Unit == Ratio {
			return 1 - *e.value
		}
		return *e.value
	}
	return slices.SortedFunc(maps.Values(s.episodes), func(a, b *episode) int {
		if order := cmp.Or(b.Level.Rank()-a.Level.Rank(), cmp.Compare(a.Name, b.Name), cmp.Compare(badness(b), badness(a))); order != 0 {
			return order
		}
		return a.compare(b.Key)
	})
}

// History lists the latest notifications, newest first.
func (s *Service) History() []Notification {
	s.follow()
	s.mu.Lock()
	defer s.mu.Unlock()
	history := slices.Clone(s.history)
	slices.Reverse(history)
	return history
}
