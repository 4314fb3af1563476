// Package actor says who is acting, and with what role.
package actor

import "github.com/tracker/tracker/internal/refusal"

// Actor is a person or program, as roles are checked and audit records name them.
type Actor struct {
	Name string
	Role Role
	// Source says where the request came from, such as "browser 10.1.2.3".
	Source string
}

// Needs refuses an actor whose role does not allow what the least role may do.
func (a Actor) Needs(least Role) error {
	if !a.Role.Allows(least) {
		return refusal.New(refusal.Forbidden, "this needs the %s role, and %s has the %s role", least, a.Name, a.Role)
	}
	return nil
}
