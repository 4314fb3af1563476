// Package web serves the dashboard, the API and the metrics from one route
// table. Every route but the two probes is behind the same guards.
package web

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/secreturl"
	"github.com/tracker/tracker/web/api"
	"github.com/tracker/tracker/web/pages"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

const metricsPath = "/metrics"

// Options says what a server works with and how it is reached.
type Options struct {
	Ops     *ops.Service
	Queries *query.Service
	Access  *auth.Service
	// Name is the environment's, such as "production". It may be empty.
	Name   string
	Logger *slog.Logger
	// Prefix is the path that it is mounted under.
	Prefix string
	// Hosts are the names that it answers to, besides localhost and any IP address.
	Hosts []string
	// PublicURL is where browsers reach it through a proxy. Its name is
	// allowed, and its path is the prefix unless Prefix is set.
	PublicURL string
	// TrustedProxies are the addresses or networks whose forwarded headers are believed.
	TrustedProxies []string
	// OIDC, if its Issuer is set, lets people sign in through an identity provider. It needs PublicURL.
	OIDC auth.OIDC
	// TeamGroups says that teams name OIDC groups, so OIDC itself need name none.
	TeamGroups bool
}

// Check finds the mistakes in how a server would be reached.
func (o Options) Check() error {
	return (&Server{origins: http.NewCrossOriginProtection()}).configure(o)
}

// Server is an http.Handler. It takes paths with its prefix or, from a proxy that strips it, without.
type Server struct {
	echo    *echo.Echo
	routes  []route.Route
	pages   *pages.Pages
	ops     *ops.Service
	queries *query.Service
	access  *auth.Service
	prefix  templates.Prefix
	hosts   []string
	origins *http.CrossOriginProtection
	log     *slog.Logger
	stopped chan struct{}

	proxies proxies
	// origin is the public URL's scheme and host, or empty.
	origin string
	// provider is nil unless OIDC is on.
	provider *auth.Provider
}

// New builds a server. Its pages are live only while Run runs.
func New(options Options) (*Server, error) {
	s := &Server{
		echo: echo.New(), access: options.Access, log: options.Logger,
		origins: http.NewCrossOriginProtection(), stopped: make(chan struct{}),
		ops: options.Ops, queries: options.Queries,
	}
	if err := s.configure(options); err != nil {
		return nil, err
	}
	s.pages = pages.New(s.ops, s.queries, options.Name, s.prefix, s.log)
	metrics := route.Read(metricsPath, func(c echo.Context) error { return echo.WrapHandler(route.Reader(c.Request().Context()).Metrics())(c) })
	s.routes = slices.Concat(s.signInRoutes(), s.passwordRoutes(), api.New(s.ops, options.Name).Routes(), s.pages.Routes(), []route.Route{metrics, s.teamRoute()})

	s.echo.HTTPErrorHandler = s.showError
	s.echo.Match([]string{http.MethodGet, http.MethodHead}, "/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	s.echo.Match([]string{http.MethodGet, http.MethodHead}, "/readyz", s.ready)
	for _, row := range s.routes {
		s.echo.Add(row.Method, row.Path, s.guard(row))
	}
	return s, nil
}

func (s *Server) configure(options Options) error {
	if err := s.setAddress(options); err != nil {
		return err
	}
	return s.setProvider(options.OIDC, options.TeamGroups)
}

func (s *Server) setAddress(options Options) (err error) {
	if s.proxies, err = parseProxies(options.TrustedProxies); err != nil {
		return err
	}
	for _, host := range options.Hosts {
		if strings.ContainsAny(host, "/*") || hostName(host) == "" {
			return refusal.BadField("host", "the host %q must be one plain name, such as tracker.example.com", host)
		}
		s.hosts = append(s.hosts, hostName(host))
	}
	prefix := options.Prefix
	if options.PublicURL != "" {
		public, err := secreturl.Parse(options.PublicURL, "http", "https")
		if err != nil || public.User != nil || public.RawQuery != "" {
			return refusal.BadField("public-url", "the public URL must look like https://tracker.example.com or https://example.com/tracker")
		}
		s.origin = public.Scheme + "://" + strings.ToLower(public.Host)
		if err := s.origins.AddTrustedOrigin(s.origin); err != nil {
			return fmt.Errorf("the public URL: %w", err)
		}
		s.hosts = append(s.hosts, hostName(public.Host))
		if prefix == "" {
			prefix = public.Path
		}
	}
	prefix = strings.TrimSuffix("/"+strings.Trim(prefix, "/"), "/")
	if !regexp.MustCompile(`^(/[\w~-][\w.~-]*)*$`).MatchString(prefix) {
		return fmt.Errorf("the prefix %q must be a plain path, such as /tracker", prefix)
	}
	s.prefix = templates.Prefix(prefix)
	return nil
}

// Run keeps pages live until ctx ends, and then ends websockets and streams. Call it once.
func (s *Server) Run(ctx context.Context) error {
	defer close(s.stopped)
	return s.pages.Run(ctx)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSafeHeaders(w.Header())
	switch prefix := string(s.prefix); {
	case prefix != "" && r.URL.Path == prefix:
		http.Redirect(w, r, prefix+"/", http.StatusSeeOther)
	case strings.HasPrefix(r.URL.Path, prefix+"/"):
		http.StripPrefix(prefix, s.echo).ServeHTTP(w, r)
	default:
		s.echo.ServeHTTP(w, r)
	}
}

// ready ignores the broker and the disk: when they fail, people need the dashboard most.
func (s *Server) ready(c echo.Context) error {
	select {
	case <-s.stopped:
		return c.String(http.StatusServiceUnavailable, "stopping\n")
	default:
		return c.String(http.StatusOK, "ok\n")
	}
}
