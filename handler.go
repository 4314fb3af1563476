package tracker

import (
	"context"
	"net/http"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/app"
	"github.com/tracker/tracker/internal/auth"
)

// Role is what a person or program may do.
type Role string

// The roles.
const (
	// RolePublisher is for applications: it publishes and reports errors, and reads nothing.
	RolePublisher Role = "publisher"
	// RoleViewer reads.
	RoleViewer Role = "viewer"
	// RoleOperator also publishes, replays, kills and restores.
	RoleOperator Role = "operator"
	// RoleAdmin also imports and erases messages, and starts and stops capture.
	RoleAdmin Role = "admin"
)

// Token is an API token that comes from configuration.
type Token struct {
	// Name is who audit records will name.
	Name string
	Role Role
	// Secret is random, and at least 24 characters long.
	Secret string
	// Teams limits the role to some of Config.Teams. None means everything.
	Teams []string
}

// OIDC names an OpenID Connect provider and the groups that may sign in, as docs/access.md describes.
type OIDC struct {
	// Issuer is the provider's URL, exactly as its tokens give it.
	Issuer string
	// ClientSecret is empty for a public client.
	ClientID, ClientSecret string
	// Admins, Operators and Viewers are groups, compared exactly. Nobody else is let in, but for the groups of teams.
	Admins, Operators, Viewers []string
	// GroupsClaim is the claim that lists a person's groups, or a path such as realm_access.roles. The default is "groups".
	GroupsClaim string
	// Scopes are asked for besides openid, and besides email, profile and groups where the provider lists those.
	Scopes []string
	// Transport reaches the provider. Nil is http.DefaultTransport.
	Transport http.RoundTripper
}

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

func (o HandlerOptions) site() app.Site {
	return app.Site{Prefix: o.Prefix, Hosts: o.Hosts, PublicURL: o.PublicURL, TrustedProxies: o.TrustedProxies, OIDC: auth.OIDC(o.OIDC)}
}

// Handler returns the dashboard and the API. They need a sign-in or a token, and work until the Tracker closes.
func (t *Tracker) Handler(options HandlerOptions) (http.Handler, error) {
	return result(t.app.Handler(options.site()))
}

// SignInLink returns a link that signs one browser in, once, within an hour.
// dashboardURL is where the Handler is reached, and name is who audit records will name. With teams, the role holds only in those.
func (t *Tracker) SignInLink(ctx context.Context, dashboardURL, name string, role Role, teams ...string) (string, error) {
	return result(t.app.SignInLink(ctx, dashboardURL, actor.In(name, actor.Role(role), teams...)))
}

// CreateToken returns a new API token. It cannot be shown again. With teams, the role holds only in those.
func (t *Tracker) CreateToken(ctx context.Context, name string, role Role, teams ...string) (string, error) {
	return result(t.app.CreateToken(ctx, actor.In(name, actor.Role(role), teams...)))
}

// AnyoneSignedIn reports whether any browser has a live session. If none has, someone needs a SignInLink.
func (t *Tracker) AnyoneSignedIn(ctx context.Context) (bool, error) {
	return result(t.app.AnyoneSignedIn(ctx))
}

// HasUsers reports whether anyone can sign in with a password.
func (t *Tracker) HasUsers(ctx context.Context) (bool, error) {
	return result(t.app.HasUsers(ctx))
}
