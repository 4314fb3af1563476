// Package team says which teams own a queue or an exchange, and how much of Tracker an actor's role reaches.
package team

import (
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
)

// Team is a set of queues and exchanges. Teams may overlap.
type Team struct {
	Name              string
	Queues, Exchanges pattern.List
}

// Teams are sorted by name.
type Teams []Team

// Names lists the teams.
func (all Teams) Names() []string { return all.names(func(Team) bool { return true }) }

// OfQueue lists the teams that own a queue.
func (all Teams) OfQueue(vhost, name string) []string {
	return all.names(func(t Team) bool { return t.hasQueue(vhost, name) })
}

// OfExchange lists the teams that own an exchange.
func (all Teams) OfExchange(vhost, name string) []string {
	return all.names(func(t Team) bool { return t.hasExchange(vhost, name) })
}

func (all Teams) names(keep func(Team) bool) (names []string) {
	for _, t := range all {
		if keep(t) {
			names = append(names, t.Name)
		}
	}
	return names
}

// No pattern owns a queue that is unknown, which has no name or Tracker's own for none.
func (t Team) hasQueue(vhost, name string) bool {
	return name != "" && name != "amq.none" && t.Queues.Match(vhost, name)
}

// The default exchange reaches every queue, so no pattern owns it.
func (t Team) hasExchange(vhost, name string) bool {
	return name != "" && name != "amq.default" && t.Exchanges.Match(vhost, name)
}

// Scope is where an actor may do what the least role may, within the view that they have chosen.
// A team that is not configured grants nothing.
func (all Teams) Scope(who actor.Actor, least actor.Role) Scope {
	if who.View == "" && who.Role.Allows(least) {
		return Everything()
	}
	var scope Scope
	for _, t := range all {
		if who.HoldsIn(t.Name, least) && (who.View == "" || who.View == t.Name) {
			scope.teams = append(scope.teams, t)
		}
	}
	return scope
}

// Require is Scope that refuses an actor for whom it is empty.
func (all Teams) Require(who actor.Actor, least actor.Role) (Scope, error) {
	scope := all.Scope(who, least)
	switch {
	case !scope.IsEmpty():
		return scope, nil
	case !who.HoldsSomewhere(least):
		return scope, who.Needs(least)
	case who.View != "":
		return scope, refusal.New(refusal.Forbidden, "this needs the %s role in the team %s, whose view this is, and %s has %s", least, who.View, who.Name, who.Roles())
	}
	return scope, refusal.New(refusal.Forbidden, "%s has %s, and this needs the %s role in a team that is configured", who.Name, who.Roles(), least)
}

// Held lists the teams in which an actor holds the least role, whatever their view.
func (all Teams) Held(who actor.Actor, least actor.Role) []string {
	return all.names(func(t Team) bool { return who.HoldsIn(t.Name, least) })
}

// Scope is everything, or what some teams own. The zero Scope has nothing.
type Scope struct {
	everything bool
	teams      Teams
}

// Everything is the scope that also has what belongs to no team.
func Everything() Scope { return Scope{everything: true} }

// IsEverything reports whether the scope leaves nothing out.
func (s Scope) IsEverything() bool { return s.everything }

// IsEmpty reports whether the scope has nothing.
func (s Scope) IsEmpty() bool { return !s.everything && len(s.teams) == 0 }

// Names lists the teams of a scope that is not everything.
func (s Scope) Names() []string { return s.teams.Names() }

// Patterns are the teams of a scope that is not everything.
func (s Scope) Patterns() Teams { return s.teams }

// HasQueue reports whether a queue is in the scope.
func (s Scope) HasQueue(vhost, name string) bool {
	return s.everything || slices.ContainsFunc(s.teams, func(t Team) bool { return t.hasQueue(vhost, name) })
}

// HasExchange reports whether an exchange is in the scope.
func (s Scope) HasExchange(vhost, name string) bool {
	return s.everything || slices.ContainsFunc(s.teams, func(t Team) bool { return t.hasExchange(vhost, name) })
}

// HasRoute reports whether a publish is in the scope: by its exchange, or on the default exchange by the queue that its key names.
func (s Scope) HasRoute(vhost, exchange, routingKey string) bool {
	if exchange == "" {
		return s.HasQueue(vhost, routingKey)
	}
	return s.HasExchange(vhost, exchange)
}

// Has is HasQueue or HasExchange.
func (s Scope) Has(vhost, name string, isExchange bool) bool {
	if isExchange {
		return s.HasExchange(vhost, name)
	}
	return s.HasQueue(vhost, name)
}

// HasTeams reports whether some teams, of which there must be at least one, are all in the scope.
func (s Scope) HasTeams(names []string) bool {
	return s.everything || len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(s.Names(), name) })
}

// Limit is nil for everything, and otherwise the scope. It is the form that filters take.
func (s Scope) Limit() *Scope {
	if s.everything {
		return nil
	}
	return &s
}

// String names the scope, as in "the team payments".
func (s Scope) String() string {
	switch {
	case s.everything:
		return "all of Tracker"
	case len(s.teams) == 0:
		return "no team"
	case len(s.teams) == 1:
		return "the team " + s.teams[0].Name
	}
	return "the teams " + strings.Join(s.Names(), ", ")
}

// Named is the scope of some teams. For no names it is everything, as Names gives none for that.
func (all Teams) Named(names []string) Scope {
	if len(names) == 0 {
		return Everything()
	}
	return Scope{teams: slices.DeleteFunc(slices.Clone(all), func(t Team) bool { return !slices.Contains(names, t.Name) })}
}

// sourceMark ends where a request came from, and starts the teams that it was limited to.
const sourceMark = ", for the team "

// Sign adds the scope's teams to an audit record's source.
func (s Scope) Sign(source string) string {
	source, _, _ = strings.Cut(source, sourceMark)
	for _, t := range s.teams {
		source += sourceMark + t.Name
	}
	return source
}

// Signed lists the teams that Sign added to a source.
func Signed(source string) []string { return strings.Split(source, sourceMark)[1:] }
