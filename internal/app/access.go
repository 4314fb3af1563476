package app

import (
	"context"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/web"
)

// SignInLink returns a link that signs one browser in to the dashboard at a URL.
func (a *App) SignInLink(ctx context.Context, dashboardURL string, as actor.Actor) (string, error) {
	code, err := a.Access.CreateLink(ctx, programIssuer(), as)
	if err != nil {
		return "", a.closedOr(err)
	}
	return web.SignInLink(dashboardURL, code), nil
}

// CreateToken returns a new API token.
func (a *App) CreateToken(ctx context.Context, as actor.Actor) (string, error) {
	token, err := a.Access.CreateToken(ctx, programIssuer(), as)
	return token, a.closedOr(err)
}

// AnyoneSignedIn reports whether any browser has a live session.
func (a *App) AnyoneSignedIn(ctx context.Context) (bool, error) {
	signedIn, err := a.Access.AnyoneSignedIn(ctx)
	return signedIn, a.closedOr(err)
}

// HasUsers reports whether anyone can sign in with a password.
func (a *App) HasUsers(ctx context.Context) (bool, error) {
	users, err := a.Access.Users(ctx)
	return len(users) > 0, a.closedOr(err)
}

func configuration() actor.Actor { return actor.Actor{Name: "tracker", Source: "configuration"} }

func programIssuer() actor.Actor { return actor.Actor{Name: "tracker", Source: "the running program"} }
