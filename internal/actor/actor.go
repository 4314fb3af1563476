// Package actor says who is acting, and with what role.
package actor

// Actor is a person or program, as roles are checked and audit records name them.
type Actor struct {
	Name string
	Role Role
	// Source says where the request came from, such as "browser 10.1.2.3".
	Source string
}
