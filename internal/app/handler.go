package app

import (
	"context"
	"errors"
	"net/http"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/environment"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web"
)

// Site says how browsers reach the dashboard. The public tracker.HandlerOptions describes each field.
type Site struct {
	Prefix, PublicURL     string
	Hosts, TrustedProxies []string
	OIDC                  auth.OIDC
}

// Check finds the mistakes that Handler would, without an App. teamGroups says whether any team names an OIDC group.
func (s Site) Check(teamGroups bool) error { return s.options(teamGroups).Check() }

func (s Site) options(teamGroups bool) web.Options {
	return web.Options{Prefix: s.Prefix, Hosts: s.Hosts, PublicURL: s.PublicURL, TrustedProxies: s.TrustedProxies, OIDC: s.OIDC, TeamGroups: teamGroups}
}

func (a *App) readLinks() (err error) {
	a.links, err = query.ParseLinks(a.settings.Links)
	return err
}

func (a *App) openUseCases(context.Context) error {
	a.environments = environment.NewWatcher(func() []environment.Target { return a.Sections().Environments.Targets() })
	parts := query.Parts{
		Access: a.Access, Environments: a.environments,
		Ledger: a.ledger, Publisher: a.Publisher, Replays: a.replays, Retries: a.retries, Captures: a.captures,
		Stuck: a.stuck, Health: a.health, Checkup: a.checkup, Alerts: a.alerts, Mask: a.settings.MaskRules, Links: a.links, Keys: &a.keys,
		Teams: a.teams,
	}
	parts.Connections, parts.Member = a.clients, a.settings.Member
	a.queries = query.New(parts)
	a.ops = ops.New(parts, a.queries, ops.Options{
		ReadOnly: a.settings.ReadOnly, Logger: a.log, Formats: func() format.CustomFormats { return a.Sections().CustomFormats() },
	})
	return nil
}

// Handler returns the dashboard and the API, which work until the App closes.
func (a *App) Handler(site Site) (http.Handler, error) {
	options := site.options(a.Sections().TeamGroups().HaveGroups())
	options.Ops, options.Queries, options.Access, options.Name, options.Logger = a.ops, a.queries, a.Access, a.settings.Name, a.log
	server, err := web.New(options)
	if err != nil {
		return nil, err
	}
	// The server is ready only while it runs, so it runs only while every other part does.
	if !a.start("the dashboard", func(context.Context) error {
		if err := server.Run(a.whole); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}) {
		return nil, ErrClosed
	}
	return server, nil
}
