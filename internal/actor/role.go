package actor

import (
	"fmt"
	"strings"
)

// Role is what a person or program may do. The zero Role may do nothing.
type Role string

// The roles.
const (
	// Publisher is for applications: it publishes and reports errors, and reads nothing.
	Publisher Role = "publisher"
	// Viewer reads.
	Viewer Role = "viewer"
	// Operator also publishes, replays, kills, restores and downloads bodies.
	Operator Role = "operator"
	// Admin also imports messages, and starts and stops capture.
	Admin Role = "admin"
)

// ParseRole reads the name of a role that can be held, forgiving case and surrounding space.
func ParseRole(text string) (Role, error) {
	switch role := Role(strings.ToLower(strings.TrimSpace(text))); role {
	case Publisher, Viewer, Operator, Admin:
		return role, nil
	default:
		return "", fmt.Errorf("%.60q is not a role; use viewer, operator, admin or publisher", text)
	}
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Role) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRole(string(text))
	return err
}

// Allows reports whether the role may do what the least role may.
func (r Role) Allows(least Role) bool {
	switch least {
	case Publisher, Viewer, Operator:
		return r == least || r == Operator || r == Admin
	case Admin:
		return r == Admin
	default:
		return false
	}
}
