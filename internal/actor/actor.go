// Package actor says who is acting, and with what role.
package actor

import (
	"maps"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/refusal"
)

// Actor is a person or program, as roles are checked and audit records name them.
type Actor struct {
	Name string
	// Role is held everywhere. It may be none.
	Role Role
	// Teams are the roles held in some teams only. The map is shared, and never changed in place.
	Teams map[string]Role
	// View is the one team that they have chosen to work in, if any. It only ever narrows what they may do.
	View string
	// Source says where the request came from, such as "browser 10.1.2.3".
	Source string
}

// Needs refuses an actor who does not hold the least role everywhere.
func (a Actor) Needs(least Role) error {
	if a.Role.Allows(least) {
		return nil
	} else if a.HoldsSomewhere(least) {
		return refusal.New(refusal.Forbidden, "this needs the %s role in all of Tracker, and %s has %s", least, a.Name, a.Roles())
	}
	return refusal.New(refusal.Forbidden, "this needs the %s role, and %s has %s", least, a.Name, a.Roles())
}

// HoldsIn reports whether the actor may do in a team what the least role may.
func (a Actor) HoldsIn(team string, least Role) bool {
	return a.Role.Allows(least) || a.Teams[team].Allows(least)
}

// HoldsSomewhere reports whether the actor holds the least role everywhere, or in any team, configured or not.
func (a Actor) HoldsSomewhere(least Role) bool {
	for _, role := range a.Teams {
		if role.Allows(least) {
			return true
		}
	}
	return a.Role.Allows(least)
}

// Roles says what the actor holds, such as "the viewer role, and the operator role in payments".
func (a Actor) Roles() string {
	var held []string
	if a.Role != "" {
		held = append(held, "the "+string(a.Role)+" role")
	}
	for _, team := range slices.Sorted(maps.Keys(a.Teams)) {
		held = append(held, "the "+string(a.Teams[team])+" role in "+team)
	}
	if len(held) == 0 {
		return "no role"
	}
	return strings.Join(held, ", and ")
}

// AsViewer is the actor with each role that may read lowered to that of a viewer.
func (a Actor) AsViewer() Actor {
	if a.Teams = maps.Clone(a.Teams); a.Role.Allows(Viewer) {
		a.Role = Viewer
	}
	for team, role := range a.Teams {
		if role.Allows(Viewer) {
			a.Teams[team] = Viewer
		}
	}
	return a
}

// Equal reports whether two actors are the same in every field.
func (a Actor) Equal(b Actor) bool {
	return a.Name == b.Name && a.Role == b.Role && a.View == b.View && a.Source == b.Source && maps.Equal(a.Teams, b.Teams)
}
