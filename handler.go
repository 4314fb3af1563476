package tracker

import (
	"context"
	"net/http"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/app"
	"github.com/tracker/tracker/internal/auth"
)

// Role is what a person or program may do.
type Role = actor.Role

// The roles.
const (
	// RolePublisher is for applications: it publishes and reports errors, and reads nothing.
	RolePublisher = actor.Publisher
	// RoleViewer reads.
	RoleViewer = actor.Viewer
	// RoleOperator also publishes, replays, kills and restores.
	RoleOperator = actor.Operator
	// RoleAdmin also imports and erases messages, and starts and stops capture.
	RoleAdmin = actor.Admin
)

// Token is an API token that comes from configuration: a Name for audit records, a Role, and a random Secret.
type Token = auth.ConfiguredToken

// OIDC names an OpenID Connect provider and the groups that may sign in, as docs/access.md describes.
type OIDC = auth.OIDC

// HandlerOptions say how browsers reach the dashboard.
type HandlerOptions struct {
	// Prefix is the path that it is mounted under, such as "/tracker".
	Prefix string
	// Hosts are the names that it answers to, besides localhost and IP addresses.
	Hosts []string
	// PublicURL is its address behind a reverse proxy. It implies a host and, unless Prefix is set, a prefix.
	PublicURL string
	// TrustedProxies are the addresses or networks whose X-Forwarded-For and X-Forwarded-Proto are believed.
	TrustedProxies []string
	// OIDC, if its Issuer is set, lets people sign in through an identity provider. It needs PublicURL.
	OIDC OIDC
}

// Check finds the mistakes that Handler would, without an open Tracker.
func (o HandlerOptions) Check() error { return o.site().Check() }

func (o HandlerOptions) site() app.Site {
	return app.Site{Prefix: o.Prefix, Hosts: o.Hosts, PublicURL: o.PublicURL, TrustedProxies: o.TrustedProxies, OIDC: o.OIDC}
}

// Handler returns the dashboard and the API. They need a sign-in or a token, and work until the Tracker closes.
func (t *Tracker) Handler(options HandlerOptions) (http.Handler, error) {
	return t.app.Handler(options.site())
}

// SignInLink returns a link that signs one browser in, once, within an hour.
// dashboardURL is where the Handler is reached, and name is who audit records will name.
func (t *Tracker) SignInLink(ctx context.Context, dashboardURL, name string, role Role) (string, error) {
	return t.app.SignInLink(ctx, dashboardURL, actor.Actor{Name: name, Role: role})
}

// CreateToken returns a new API token. It cannot be shown again.
func (t *Tracker) CreateToken(ctx context.Context, name string, role Role) (string, error) {
	return t.app.CreateToken(ctx, actor.Actor{Name: name, Role: role})
}

// AnyoneSignedIn reports whether any browser has a live session. If none has, someone needs a SignInLink.
func (t *Tracker) AnyoneSignedIn(ctx context.Context) (bool, error) {
	return t.app.Access.AnyoneSignedIn(ctx)
}

// HasUsers reports whether anyone can sign in with a password.
func (t *Tracker) HasUsers(ctx context.Context) (bool, error) {
	return t.app.HasUsers(ctx)
}
