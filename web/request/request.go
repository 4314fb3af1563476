// Package request is what the server, the API and the pages share: the
// services they call, routes, the caller, filters, and errors with a status.
package request

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
)

// DefaultMaxBody bounds a request's body unless its route says otherwise.
const DefaultMaxBody = 1 << 20

// Route is one row of the route table. Before Handle runs, the server has
// checked the request's Host, origin, credential, role and size.
type Route struct {
	Method string
	// Path is in echo's syntax, without the prefix: "/messages/:id".
	Path string
	// Least is the least role that may call it; actor.Anyone needs no sign-in.
	Least  actor.Role
	Handle echo.HandlerFunc
	// MaxBody, in bytes, replaces DefaultMaxBody.
	MaxBody int64
	// Lasting marks a websocket or a stream. Its request's context also ends
	// when the caller's session or token does, and when the server stops.
	Lasting bool
}

// Get is a route that reads.
func Get(path string, least actor.Role, handle echo.HandlerFunc) Route {
	return Route{Method: http.MethodGet, Path: path, Least: least, Handle: handle}
}

// Post is a route that acts.
func Post(path string, least actor.Role, handle echo.HandlerFunc) Route {
	return Route{Method: http.MethodPost, Path: path, Least: least, Handle: handle}
}

// Limited is the route with another bound on its body.
func (r Route) Limited(maxBody int64) Route {
	r.MaxBody = maxBody
	return r
}

// Streamed is the route marked as Lasting.
func (r Route) Streamed() Route {
	r.Lasting = true
	return r
}

// Caller is who made a request. It is zero on a route that anyone may call.
type Caller struct {
	actor.Actor
	// Source says where the request came from, for audit records: "browser 10.1.2.3".
	Source string
	// Browser marks a caller with a session, not a token.
	Browser bool
}

const callerKey = "tracker.caller"

// CallerOf returns the caller that the server recognised.
func CallerOf(c echo.Context) Caller {
	caller, _ := c.Get(callerKey).(Caller)
	return caller
}

// OperatorOf is the caller as audit records name them.
func OperatorOf(c echo.Context) actor.Actor {
	caller := CallerOf(c)
	return actor.Actor{Name: caller.Name, Source: caller.Source}
}

// SetCaller is for the server's guards.
func SetCaller(c echo.Context, caller Caller) { c.Set(callerKey, caller) }

// Prefix is the path that the server is mounted under: "" or, say, "/tracker".
type Prefix string

// Path turns a route's path, which starts with a slash, into the one that a browser must ask for.
func (p Prefix) Path(path string) string { return string(p) + path }

// The paths that the server itself serves.
const (
	// SignInPath shows the sign-in page, and takes its form.
	SignInPath = "/sign-in"
	// ProviderPath sends a browser to the identity provider, which sends it back to CallbackPath.
	ProviderPath = "/sign-in/oidc"
	CallbackPath = "/sign-in/oidc/callback"
	// SignOutPath takes a POST, and ends the session.
	SignOutPath = "/sign-out"
)

// SignIn is what the sign-in page shows. Its form posts to SignInPath, with the
// hidden field "next" and the hidden field "link", a pasted "token", or a "name" and "password".
type SignIn struct {
	// Link is the code of a live one-time link. With it the page is one button,
	// so that a chat program's preview of the link does not spend it.
	Link string
	// As is who the link signs in.
	As actor.Actor
	// Next is the page to go on to.
	Next string
	// Problem is a sentence on why the last try failed.
	Problem string
	// Provider is the address that starts a sign-in through OIDC, if that is on.
	Provider string
	// Passwords says that there are local users, and Name is the one that was typed.
	Passwords bool
	Name      string
	// TriedToken says that the last try was with a token.
	TriedToken bool
	// LedgerFailing says that the ledger cannot write.
	LedgerFailing bool
}
