package alert

import (
	"cmp"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/verdict"
)

// muchWorse is how many times a critical count must grow to be notified again.
const muchWorse = 10

// episode is an alert in one place, from its firing until its resolving has been queued.
type episode struct {
	Key
	// Peak is the worst level since it fired, and Told the worst that has been notified, with the figure ToldValue.
	Level, Peak, Told Level
	ToldValue         float64 `json:",omitempty"`
	Since, CalmSince  message.Instant
	// ChangedAt is when it had news that has not been queued yet, and Resolved that this is its end.
	ChangedAt message.Instant `json:",omitempty"`
	Resolved  bool            `json:",omitempty"`
	// Incident is shared by the episodes that were first notified together.
	Incident string `json:",omitempty"`
	// Receivers names those that have been told of it. A reload can give its place others.
	Receivers []string `json:",omitempty"`
	// Figure is the latest in words, or for an alert on an age the one at its last change of level.
	Figure string

	// These are from the latest check. doubt is well if the figure is known.
	rule  *Rule
	value *float64
	now   string
	doubt verdict.Verdict
}

// judge steps every alert. The lock must be held.
func (s *Service) judge(f *facts) {
	j := judgement{Service: s, facts: f, before: s.pending, visited: map[Key]bool{}}
	s.pending, s.totals, s.judged = map[Key]message.Instant{}, map[Name]*total{}, f.Report
	var placed []*Rule
	for i := range s.options.Rules {
		rule := &s.options.Rules[i]
		if s.totals[rule.Name] = new(total); rule.PerPlace {
			placed = append(placed, rule)
			if r := f.readAbsent(rule.Name, topology.Destination{}); !r.known {
				s.totals[rule.Name].doubt = r.doubt
			}
		} else {
			j.step(rule, topology.Destination{}, f.whole[rule.Name])
		}
	}
	if !f.Coverage.IsWell() {
		s.totals[Stuck].doubt = f.Coverage
	}
	for _, t := range s.totals {
		t.general = t.doubt
	}
	for record := range f.Records {
		thresholds := s.options.Thresholds(record.Destination)
		for _, rule := range placed {
			j.step(rule.with(thresholds), record.Destination, f.read(rule.Name, record))
		}
	}
	for place := range f.paused {
		j.stepAbsent(Key{JobPaused, place})
	}
	for key := range s.episodes {
		j.stepAbsent(key)
	}
}

type judgement struct {
	*Service
	facts *facts
	// before is what was pending at the last check.
	before  map[Key]message.Instant
	visited map[Key]bool
}

// stepAbsent is step for a place that has no record, such as a queue that has been deleted.
func (j *judgement) stepAbsent(key Key) {
	if j.visited[key] {
		return
	}
	rule, r := j.rule(key.Name), j.facts.readAbsent(key.Name, key.Place)
	if key.Place == (topology.Destination{}) {
		// It is from before alerts had places. The alerts of its places take over from it, and until then it waits for evidence from all.
		if t := j.totals[key.Name]; t.firing > 0 {
			delete(j.episodes, key)
			return
		} else if t.doubt.Why != "" || t.pending {
			r = unknown(t.doubt)
		}
	}
	j.step(rule.with(j.options.Thresholds(key.Place)), key.Place, r)
}

func (j *judgement) step(rule *Rule, place topology.Destination, r reading) {
	key, now, t := Key{rule.Name, place}, j.facts.now, j.totals[rule.Name]
	e, level := j.episodes[key], rule.levelOf(r.value)
	if !rule.Off {
		t.add(rule, &r)
		if rule.PerPlace && len(j.options.Teams()) > 0 {
			t.places = append(t.places, placeReading{place, r})
		}
	}
	if e == nil && (level == OK || r.few) {
		return
	}
	if j.visited[key] = true; e == nil {
		since := cmp.Or(j.before[key], now)
		// A crash leaves its last publishes dead, until a consumer gets them or their client sends them again.
		awaitsClients := rule.Name == Stuck || place.IsExchange && j.facts.crashed
		if rule.settles && !j.passed(settleChecks, since, now) || awaitsClients && !j.passed(startChecks, j.began, now) {
			j.pending[key], t.pending = since, true
			return
		}
		e = &episode{Key: key, Since: now}
		j.episodes[key] = e
	}
	if e.rule = rule; r.known || rule.Off {
		e.value, e.now, e.doubt = r.value, rule.figure(&r), verdict.Good()
	}
	switch {
	case !r.known && !rule.Off:
		// Time without evidence does not count towards resolving.
		e.CalmSince, e.doubt = 0, verdict.Doubt(cmp.Or(r.doubt.Why, "it has not been measured"), r.doubt.ToKnow)
	case level != OK:
		e.worsen(level, r.few, now)
	case e.Resolved:
	case rule.Off || e.CalmSince != 0 && j.passed(calmChecks, e.CalmSince, now):
		e.Resolved, e.ChangedAt, e.Figure = true, now, e.now
	default:
		e.CalmSince = cmp.Or(e.CalmSince, now)
	}
	if !e.Resolved {
		t.firing++
	}
}

func (e *episode) worsen(level Level, few bool, now message.Instant) {
	if few {
		level = e.Level // Too few messages to make it worse.
	}
	if e.Resolved {
		e.Resolved, e.ChangedAt = false, 0
	}
	// An age grows at every check, and saving each would keep the ledger writing.
	if e.rule.Unit != Seconds || level != e.Level {
		e.Figure = e.now
	}
	if e.Level, e.CalmSince = level, 0; level.Rank() > e.Peak.Rank() {
		e.Peak = level
	}
	grown := e.rule.Unit == Count && level == Critical && e.ToldValue > 0 && *e.value >= muchWorse*e.ToldValue
	if e.Peak.Rank() > e.Told.Rank() || grown {
		e.ChangedAt = cmp.Or(e.ChangedAt, now)
	}
}

// total sums up a rule over all places.
type total struct {
	// value is the sum of counts, or else the worst figure.
	value *float64
	// doubt is that of the first place whose figure is unknown.
	doubt   verdict.Verdict
	firing  int
	pending bool
	// general is the doubt that is about no one place, and places are the readings, from which a team's total is made.
	general verdict.Verdict
	places  []placeReading
}

func (t *total) add(rule *Rule, r *reading) {
	switch {
	case !r.known && t.doubt.Why == "":
		t.doubt = r.doubt
	case r.value == nil || r.few:
	case t.value == nil:
		t.value = new(*r.value)
	case rule.Unit == Count:
		*t.value += *r.value
	case rule.Unit == Ratio:
		*t.value = min(*t.value, *r.value)
	default:
		*t.value = max(*t.value, *r.value)
	}
}
