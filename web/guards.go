package web

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/route"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; " +
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	// recheckEvery is how long a lasting request can outlive its credential.
	recheckEvery = time.Second
)

// guard puts a route's handler behind every check.
func (s *Server) guard(row route.Route) echo.HandlerFunc {
	maxBody := row.MaxBody
	if maxBody == 0 {
		maxBody = route.DefaultMaxBody
	}
	return func(c echo.Context) error {
		r := c.Request()
		if err := s.checkHost(r); err != nil {
			return err
		}
		if err := s.checkOrigin(r); err != nil {
			return err
		}
		if !row.Public {
			if err := s.admitCaller(c, row.Act); err != nil {
				return err
			}
		}
		if r.ContentLength > maxBody {
			return &http.MaxBytesError{Limit: maxBody}
		}
		c.Request().Body = http.MaxBytesReader(c.Response().Writer, r.Body, maxBody)
		if row.Lasting {
			return s.whileAllowed(c, row.Handle)
		}
		return row.Handle(c)
	}
}

func setSafeHeaders(header http.Header) {
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}

// checkHost stops DNS rebinding. That needs a name that someone else controls, so addresses always pass.
func (s *Server) checkHost(r *http.Request) error {
	host := hostName(r.Host)
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || slices.Contains(s.hosts, host) {
		return nil
	}
	return refusal.New(refusal.Forbidden, "Tracker does not answer to the name %.100q; to allow it, add it with --host", host)
}

func hostName(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: strings.TrimSpace(hostPort)}).Hostname()), ".")
}

// checkOrigin lets another site link to a page, and nothing more.
func (s *Server) checkOrigin(r *http.Request) error {
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate" && r.Header.Get("Upgrade") == "" {
		return nil
	}
	// CrossOriginProtection passes every GET, websockets included, so it is asked as if about a POST.
	asPost := *r
	asPost.Method = http.MethodPost
	if s.origins.Check(&asPost) != nil {
		return refusal.New(refusal.Forbidden, "this request came from another site; if Tracker is behind a proxy, give its address with --public-url")
	}
	return nil
}

// admitCaller puts the caller in the request's context, if they may do an act or, given none, read.
func (s *Server) admitCaller(c echo.Context, act ops.Act) error {
	r := c.Request()
	who, err := s.identify(r)
	if err != nil {
		return err
	}
	reader, err := s.queries.As(who)
	c.SetRequest(r.WithContext(route.WithCaller(r.Context(), who, reader)))
	c.Set(unreadBody, r.Body)
	if act != "" {
		return s.ops.Allow(who, act)
	}
	return err
}

// identify says who is calling. On a read-only server they are at most a viewer, so pages offer them nothing more.
func (s *Server) identify(r *http.Request) (actor.Actor, error) {
	if err := s.queries.Away(); err != nil {
		return actor.Actor{}, err
	}
	caller, err := s.readCredential(r)
	if s.ops.ReadOnly() {
		caller = caller.AsViewer()
	}
	if err == nil {
		caller.View, err = s.viewOf(r, caller)
	}
	return caller, err
}

// readCredential reads a bearer token or, if there is none, the session cookie.
func (s *Server) readCredential(r *http.Request) (actor.Actor, error) {
	// Other schemes are passed over, because a proxy in front may use Basic for its own sign-in.
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		who, err := s.access.IdentifyToken(r.Context(), token)
		if errors.Is(err, auth.ErrUnknown) {
			err = refusal.New(refusal.SignedOut, "the token is wrong or was revoked; make one with `tracker token create`")
		}
		who.Source = route.FromAPI + s.proxies.client(r)
		return who, err
	}
	cookie, err := r.Cookie(cookieName(r, s.prefix))
	if err != nil {
		return actor.Actor{}, refusal.New(refusal.SignedOut, "sign in, or send a token as `Authorization: Bearer TOKEN`")
	}
	who, err := s.access.IdentifySession(r.Context(), cookie.Value)
	if errors.Is(err, auth.ErrUnknown) {
		err = refusal.New(refusal.SignedOut, "the session has ended; sign in again")
	}
	who.Source = s.browser(r)
	return who, err
}

// whileAllowed runs a handler under a context that ends when the caller's credential ends or changes, or with the server.
func (s *Server) whileAllowed(c echo.Context, handle echo.HandlerFunc) error {
	ctx, cancel := context.WithCancel(c.Request().Context())
	c.SetRequest(c.Request().WithContext(ctx))
	credentials, admitted, watched := c.Request().Clone(ctx), route.Caller(ctx), make(chan struct{})
	var sees string
	if reader := route.Reader(ctx); reader != nil {
		sees = reader.Sight()
	}
	go func() {
		defer close(watched)
		defer cancel()
		ticker := time.NewTicker(recheckEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-s.stopped:
				return
			case <-ticker.C:
				if caller, err := s.identify(credentials); err != nil || !caller.Equal(admitted) || s.sightOf(caller) != sees {
					return
				}
			}
		}
	}()
	defer func() {
		cancel()
		<-watched
	}()
	return handle(c)
}
