package tracker

import (
	"context"
	"net/http"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/web"
	"github.com/tracker/tracker/web/request"
)

// Role is what a person or program may do.
type Role = auth.Role

// The roles.
const (
	// RolePublisher is for applications: it publishes and reports errors, and reads nothing.
	RolePublisher = auth.Publisher
	// RoleViewer reads.
	RoleViewer = auth.Viewer
	// RoleOperator also publishes, replays, kills and restores.
	RoleOperator = auth.Operator
	// RoleAdmin also imports messages, and starts and stops capture.
	RoleAdmin = auth.Admin
)

// HandlerOptions say how browsers reach the dashboard.
type HandlerOptions struct {
	// Prefix is the path that it is mounted under, such as "/tracker".
	Prefix string
	// Hosts are the names that it answers to, besides localhost and IP addresses.
	Hosts []string
	// PublicURL is its address behind a reverse proxy. It implies a host and, unless Prefix is set, a prefix.
	PublicURL string
}

// Handler returns the dashboard and the API. They need a sign-in link or a token, and work until the Tracker closes.
func (t *Tracker) Handler(options HandlerOptions) (http.Handler, error) {
	services := request.Services{
		Name: t.name, Prefix: request.Prefix(options.Prefix), Logger: t.log,
		Ledger: t.ledger, Publisher: t.publisher, Replays: t.replays, Captures: t.captures,
	}
	if t.proxy != nil {
		services.Connections = t.proxy.Connections
	}
	server, err := web.New(web.Options{Services: services, Access: t.access, Hosts: options.Hosts, PublicURL: options.PublicURL})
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
	code, err := t.access.CreateLink(ctx, programIssuer(), auth.Identity{Name: name, Role: role})
	if err != nil {
		return "", err
	}
	return web.SignInLink(dashboardURL, code), nil
}

// CreateToken returns a new API token. It cannot be shown again.
func (t *Tracker) CreateToken(ctx context.Context, name string, role Role) (string, error) {
	return t.access.CreateToken(ctx, programIssuer(), auth.Identity{Name: name, Role: role})
}

// AnyoneSignedIn reports whether any browser has a live session. If none has, someone needs a SignInLink.
func (t *Tracker) AnyoneSignedIn(ctx context.Context) (bool, error) {
	return t.access.AnyoneSignedIn(ctx)
}

func programIssuer() auth.Issuer { return auth.Issuer{Actor: "tracker", Source: "the running program"} }
