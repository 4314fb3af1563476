package app

import (
	"context"
	"errors"
	"net/http"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/web"
	"github.com/tracker/tracker/web/request"
)

// Site says how browsers reach the dashboard. The public tracker.HandlerOptions describes each field.
type Site struct {
	Prefix, PublicURL     string
	Hosts, TrustedProxies []string
	OIDC                  auth.OIDC
}

// Check finds the mistakes that Handler would, without an App.
func (s Site) Check() error { return s.with(request.Services{}, nil).Check() }

func (s Site) with(services request.Services, access *auth.Service) web.Options {
	services.Prefix = request.Prefix(s.Prefix)
	return web.Options{Services: services, Access: access, Hosts: s.Hosts, PublicURL: s.PublicURL, TrustedProxies: s.TrustedProxies, OIDC: s.OIDC}
}

func (a *App) readLinks(context.Context) (err error) {
	a.links, err = request.ParseLinks(a.settings.Links)
	return err
}

// Handler returns the dashboard and the API, which work until the App closes.
func (a *App) Handler(site Site) (http.Handler, error) {
	services := request.Services{
		Name: a.settings.Name, ReadOnly: a.settings.ReadOnly, Logger: a.log, Mask: a.settings.MaskRules, Links: a.links,
		Ledger: a.ledger, Publisher: a.Publisher, Replays: a.replays, Captures: a.captures,
		Stuck: a.stuck, Checkup: a.checkup, Alerts: a.alerts,
	}
	if a.proxy != nil {
		services.Connections = a.proxy.Connections
	}
	server, err := web.New(site.with(services, a.Access))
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
