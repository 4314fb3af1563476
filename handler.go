package tracker

import (
	"context"
	"net/http"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/web"
	"github.com/tracker/tracker/web/request"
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
func (o HandlerOptions) Check() error { return o.with(request.Services{}, nil).Check() }

func (o HandlerOptions) with(services request.Services, access *auth.Service) web.Options {
	services.Prefix = request.Prefix(o.Prefix)
	return web.Options{Services: services, Access: access, Hosts: o.Hosts, PublicURL: o.PublicURL, TrustedProxies: o.TrustedProxies, OIDC: o.OIDC}
}

// Handler returns the dashboard and the API. They need a sign-in or a token, and work until the Tracker closes.
func (t *Tracker) Handler(options HandlerOptions) (http.Handler, error) {
	services := request.Services{
		Name: t.name, ReadOnly: t.readOnly, Logger: t.log, Mask: t.mask, Links: t.links,
		Ledger: t.ledger, Publisher: t.publisher, Replays: t.replays, Captures: t.captures,
		Stuck: t.stuck, Checkup: t.checkup, Alerts: t.alerts,
	}
	if t.proxy != nil {
		services.Connections = t.proxy.Connections
	}
	server, err := web.New(options.with(services, t.access))
	if err != nil {
		return nil, err
	}
	if !t.start(server.Run) {
		return nil, ErrClosed
	}
	return server, nil
}

// SignInLink returns a link that signs one browser in, once, within an hour.
// dashboardURL is where the Handler is reached, and name is who audit records will name.
func (t *Tracker) SignInLink(ctx context.Context, dashboardURL, name string, role Role) (string, error) {
	code, err := t.access.CreateLink(ctx, programIssuer(), actor.Actor{Name: name, Role: role})
	if err != nil {
		return "", err
	}
	return web.SignInLink(dashboardURL, code), nil
}

// CreateToken returns a new API token. It cannot be shown again.
func (t *Tracker) CreateToken(ctx context.Context, name string, role Role) (string, error) {
	return t.access.CreateToken(ctx, programIssuer(), actor.Actor{Name: name, Role: role})
}

// AnyoneSignedIn reports whether any browser has a live session. If none has, someone needs a SignInLink.
func (t *Tracker) AnyoneSignedIn(ctx context.Context) (bool, error) {
	return t.access.AnyoneSignedIn(ctx)
}

// HasUsers reports whether anyone can sign in with a password.
func (t *Tracker) HasUsers(ctx context.Context) (bool, error) {
	users, err := t.access.Users(ctx)
	return len(users) > 0, err
}

// pauseJobs keeps a read-only server from running a job that nobody could stop.
func (t *Tracker) pauseJobs(ctx context.Context) error {
	jobs, err := t.ledger.OpenJobs(ctx)
	for i := 0; i < len(jobs) && err == nil; i++ {
		if jobs[i].State == ledger.JobRunning {
			err = t.replays.Pause(ctx, actor.Actor{Name: "read-only mode", Source: "configuration"}, jobs[i].ID)
		}
	}
	return err
}

func programIssuer() actor.Actor { return actor.Actor{Name: "tracker", Source: "the running program"} }
