// Package templates draws the dashboard's pages. It reads nothing itself: each
// component is given what it shows, and finds the viewer in its context.
package templates

import (
	"context"
	"net/url"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/team"
)

// Viewer is what a render may depend on besides its data. It has no name,
// because one render of a live region serves everyone with the same roles and view.
type Viewer struct {
	Environment string
	Prefix      Prefix
	Role        actor.Role
	ReadOnly    bool
	// Teams are those configured, TeamRoles the viewer's roles in them, and View the one that they have chosen.
	Teams     team.Teams
	TeamRoles map[string]actor.Role
	View      string
}

// Who is the viewer as an actor.
func (v Viewer) Who() actor.Actor { return actor.Actor{Role: v.Role, Teams: v.TeamRoles, View: v.View} }

// Prefix is the path that the server is mounted under: "" or, say, "/tracker".
type Prefix string

// Path turns a route's path, which starts with a slash, into the one that a browser must ask for.
func (p Prefix) Path(path string) string { return string(p) + path }

type viewerKey struct{}

// For returns the context in which to render for a viewer.
func For(ctx context.Context, viewer Viewer) context.Context {
	return context.WithValue(ctx, viewerKey{}, viewer)
}

// ViewerOf returns the viewer that For put in a context.
func ViewerOf(ctx context.Context) Viewer {
	viewer, _ := ctx.Value(viewerKey{}).(Viewer)
	return viewer
}

// may reports whether to offer an act.
func may(ctx context.Context, act ops.Act) bool { return !scopeOf(ctx, act).IsEmpty() }

// seesEverything is false in a team's view.
func seesEverything(ctx context.Context) bool {
	v := ViewerOf(ctx)
	return v.Teams.Scope(v.Who(), actor.Viewer).IsEverything()
}

// scopeOf is where to offer an act.
func scopeOf(ctx context.Context, act ops.Act) team.Scope {
	v := ViewerOf(ctx)
	scope, _ := act.Scope(v.Teams, v.Who()) // A refusal comes with the empty scope.
	return scope
}

// mayIn reports whether to offer an act in a queue. Whose a publish that reached none is, the act itself finds out.
func mayIn(ctx context.Context, act ops.Act, vhost, queue string) bool {
	scope := scopeOf(ctx, act)
	return scope.HasQueue(vhost, queue) || queue == "" && !scope.IsEmpty()
}

// may reports whether to offer acts on the leg.
func (v LegView) may(ctx context.Context) bool {
	return v.Item.OwnerOf(v.Leg.Queue).In(scopeOf(ctx, ops.Replay).Limit())
}

// at is the address of one of the dashboard's paths.
func at(ctx context.Context, path string) string { return ViewerOf(ctx).Prefix.Path(path) }

// Path is a path with a params, if there is one.
func Path(path string, params url.Values) string {
	if len(params) == 0 {
		return path
	}
	return path + "?" + params.Encode()
}

// With returns a copy of query with each key set to the value after it. An empty value removes the key.
func With(params url.Values, pairs ...string) url.Values {
	changed := url.Values{}
	for key, values := range params {
		changed[key] = append([]string(nil), values...)
	}
	for i := 0; i+1 < len(pairs); i += 2 {
		if changed.Del(pairs[i]); pairs[i+1] != "" {
			changed.Set(pairs[i], pairs[i+1])
		}
	}
	return changed
}

func linkTo(ctx context.Context, path string, params url.Values, pairs ...string) string {
	return at(ctx, Path(path, With(params, pairs...)))
}
