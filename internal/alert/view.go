package alert

import (
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/verdict"
)

// severalTeams stands for the pattern of a silence that also covers other teams' places.
const severalTeams = "(several teams' queues)"

// View is the alerts of one scope. Those about Tracker or the broker as a whole are in every view.
type View struct {
	*Service
	scope team.Scope
}

// In returns the view of a scope.
func (s *Service) In(scope team.Scope) View { return View{s, scope} }

type placeReading struct {
	place topology.Destination
	reading
}

// total sums up a rule over the view's places. The lock must be held.
func (s View) total(rule *Rule) *total {
	all := s.totals[rule.Name]
	if all == nil || s.scope.IsEverything() || !rule.PerPlace {
		return all
	}
	t := &total{doubt: s.ownDoubt(all.general)}
	if rule.Name == Capture && t.doubt.Why == "" && s.judged != nil {
		t.doubt = s.judged.SharedCaptureIn(s.scope)
	}
	for i := range all.places {
		if p := all.places[i]; health.InScope(s.scope, p.place) {
			_, pending := s.pending[Key{rule.Name, p.place}]
			p.doubt, t.pending = s.ownDoubt(p.doubt), t.pending || pending
			t.add(rule, &p.reading)
		}
	}
	return t
}

// ownDoubt replaces the one doubt that can name another team's exchange. The lock must be held.
func (s View) ownDoubt(doubt verdict.Verdict) verdict.Verdict {
	if s.judged != nil && doubt.Why != "" && doubt.Why == s.judged.Coverage.Why {
		return s.judged.CoverageIn(s.scope)
	}
	return doubt
}

// Firing is Service.Firing for the view.
func (s View) Firing() []Instance {
	firing := s.Service.Firing()
	if s.scope.IsEverything() {
		return firing
	}
	firing = slices.DeleteFunc(firing, func(i Instance) bool { return i.Rule.PerPlace && !health.InScope(s.scope, i.Place) })
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range firing {
		if firing[i].Doubt = s.ownDoubt(firing[i].Doubt); firing[i].Silence != nil {
			s.show(firing[i].Silence)
		}
	}
	return firing
}

// Silences lists those that the view's teams made, and those that cover one of its places.
func (s View) Silences() (shown []Silence) {
	s.follow()
	all := s.Service.Silences()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, silence := range all {
		if s.show(&silence) {
			shown = append(shown, silence)
		}
	}
	return shown
}

// show takes other teams' names out of a silence, and reports whether it concerns the view. The lock must be held.
func (s View) show(silence *Silence) bool {
	if s.scope.HasTeams(silence.Teams) || silence.Queue == "" && len(silence.Teams) == 0 {
		return true
	}
	own, others := false, s.judged == nil
	if s.judged != nil {
		for record := range s.judged.Records {
			if s.covers(silence, record.Destination) {
				in := health.InScope(s.scope, record.Destination)
				own, others = own || in, others || !in
			}
		}
	}
	if others || len(silence.Teams) > 0 || silence.pattern != nil && silence.pattern.Exclude {
		silence.Queue, silence.Teams = severalTeams, nil
	}
	return own
}

// History is Service.History with the view's places alone.
func (s View) History() (shown []Notification) {
	history := s.Service.History()
	if s.scope.IsEverything() {
		return history
	}
	for _, n := range history {
		own := slices.DeleteFunc(slices.Clone(n.Changes), func(c Change) bool { return !health.InScope(s.scope, c.Place) })
		if len(own) == 0 {
			continue
		}
		worst := own[0]
		n.Changes, n.More, n.Queues = own, 0, queuesAmong(own, func(c Change) topology.Destination { return c.Place })
		n.Level, n.Summary, n.Value, n.Threshold, n.Since = worst.Level, worst.Summary, worst.Value, worst.Threshold, worst.Since
		if len(own) > 1 && n.Status != Announced {
			n.Summary += ", and in " + english.Plural(len(own)-1, "more place", "")
		}
		shown = append(shown, n)
	}
	return shown
}

// receivers are those of the view's teams or, if they have none, the default one.
func (s View) receivers() (all []*Webhook) {
	for _, name := range s.scope.Names() {
		for _, webhook := range s.options.TeamReceivers(name) {
			if !slices.Contains(all, webhook) {
				all = append(all, webhook)
			}
		}
	}
	if len(all) == 0 {
		return s.options.Receivers(topology.Destination{})
	}
	return all
}
