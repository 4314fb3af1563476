// Package team says which teams own a queue or an exchange, and how much of Tracker an actor's role reaches.
package team

import (
	"slices"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/pattern"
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

// An unknown queue has no name, and no pattern owns it.
func (t Team) hasQueue(vhost, name string) bool { return name != "" && t.Queues.Match(vhost, name) }

// The default exchange reaches every queue, so no pattern owns it.
func (t Team) hasExchange(vhost, name string) bool {
	return name != "" && t.Exchanges.Match(vhost, name)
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
