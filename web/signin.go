package web

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

const (
	spentLink  = "That link has expired or was already used. Run `tracker sign-in NAME --data FOLDER` for a new one, or paste a token."
	wrongToken = "That token is wrong or was revoked. Run `tracker token create NAME --data FOLDER` for a new one."
	wrongName  = "That name or password is wrong."

	maxSignIn = 64 << 10
	// markLife, in seconds, is as long as browsers keep a cookie.
	markLife = 400 * 24 * 60 * 60
)

// SignInLink is the address that a link's code is used at, given the dashboard's own.
func SignInLink(dashboard, code string) string {
	return strings.TrimRight(dashboard, "/") + templates.SignInPath + "?link=" + code
}

func (s *Server) signInRoutes() []route.Route {
	return []route.Route{
		route.Public(http.MethodGet, templates.SignInPath, s.showSignIn),
		route.Public(http.MethodPost, templates.SignInPath, s.signIn).Limited(maxSignIn),
		route.Public(http.MethodGet, templates.ProviderPath, s.leaveForProvider),
		route.Public(http.MethodGet, templates.CallbackPath, s.returnFromProvider),
		route.Public(http.MethodPost, templates.SignOutPath, s.signOut),
	}
}

// showSignIn never spends a link: chat programs and mail scanners fetch links before people do.
func (s *Server) showSignIn(c echo.Context) error {
	form := templates.SignIn{Next: s.localPath(c.QueryParam("next"))}
	code := c.QueryParam("link")
	if code == "" {
		return s.drawSignIn(c, http.StatusOK, form)
	}
	if who, err := s.access.IdentifyLink(c.Request().Context(), code); err == nil {
		form.Link, form.As = code, who
		return s.drawSignIn(c, http.StatusOK, form)
	} else if !errors.Is(err, auth.ErrUnknown) {
		return err
	}
	// People click the link in their terminal again to get back to the dashboard.
	if caller, err := s.identify(c.Request()); err == nil && caller.HoldsSomewhere(actor.Viewer) {
		return c.Redirect(http.StatusSeeOther, form.Next)
	}
	form.Problem = spentLink
	return s.drawSignIn(c, http.StatusUnauthorized, form)
}

func (s *Server) signIn(c echo.Context) error {
	r := c.Request()
	if err := r.ParseForm(); err != nil {
		return route.Unreadable("the form", err)
	}
	form := templates.SignIn{Next: s.localPath(r.PostFormValue("next"))}
	var session string
	var err error
	switch {
	case r.PostForm.Has("password"):
		form.Name, form.Problem = fmt.Sprintf("%.100s", r.PostFormValue("name")), wrongName
		session, err = s.signInWithPassword(c, r.PostFormValue("name"))
	case r.PostFormValue("link") != "":
		form.Problem = spentLink
		session, err = s.access.SignInWithLink(r.Context(), r.PostFormValue("link"), s.browser(r))
	default:
		form.TriedToken, form.Problem = true, wrongToken
		session, err = s.access.SignInWithToken(r.Context(), r.PostFormValue("token"), s.browser(r))
	}
	if refusal, ok := errors.AsType[*auth.TooManyError](err); ok {
		c.Response().Header().Set("Retry-After", strconv.Itoa(int(refusal.Wait.Seconds())+1))
		form.Problem = fmt.Sprintf("There were too many tries. Wait %d min, or run `tracker sign-in NAME --data FOLDER` on the server for a link that works now.",
			int(math.Ceil(refusal.Wait.Minutes())))
		return s.drawSignIn(c, http.StatusTooManyRequests, form)
	}
	switch {
	case errors.Is(err, auth.ErrPublisher):
		form.Problem = "That token can only publish. Signing in takes a viewer, operator or admin token."
		return s.drawSignIn(c, http.StatusForbidden, form)
	case errors.Is(err, auth.ErrUnknown):
		return s.drawSignIn(c, http.StatusUnauthorized, form)
	case err != nil:
		return err
	}
	return s.admit(c, session, auth.SessionLife, form.Next)
}

func (s *Server) signInWithPassword(c echo.Context, name string) (string, error) {
	r := c.Request()
	try := auth.Attempt{Name: name, Password: r.PostFormValue("password"), Address: s.proxies.client(r), Source: s.browser(r)}
	markCookie := cookieName(r, s.prefix) + "_known"
	if cookie, err := r.Cookie(markCookie); err == nil {
		try.Mark = cookie.Value
	}
	session, mark, err := s.access.SignInWithPassword(r.Context(), try)
	if err == nil {
		s.setCookie(c, markCookie, mark, templates.SignInPath, markLife)
	} else if errors.Is(err, auth.ErrUnknown) {
		// The name is left out, because people type their password there by mistake.
		s.log.Warn("a sign-in with a password failed", "address", try.Address)
	}
	return session, err
}

// admit gives a browser its new session in place of any that it had.
func (s *Server) admit(c echo.Context, session string, life time.Duration, next string) error {
	if err := s.endSession(c.Request()); err != nil {
		return err
	}
	if name, unrecorded := s.access.Unrecorded(session); unrecorded {
		s.log.Warn("the ledger cannot record a sign-in, so it is a viewer's for now", "name", name, "source", s.browser(c.Request()))
		s.ops.NoteUnrecordedSignIn(name)
	}
	s.setCookie(c, cookieName(c.Request(), s.prefix), session, "/", int(life.Seconds()))
	return c.Redirect(http.StatusSeeOther, next)
}

// drawSignIn adds to the form the ways in that this server has.
func (s *Server) drawSignIn(c echo.Context, status int, form templates.SignIn) error {
	users, err := s.access.Users(c.Request().Context())
	if err != nil {
		return err
	}
	form.Passwords, form.LedgerFailing = len(users) > 0, s.queries.LedgerFailure() != nil
	if s.provider != nil {
		// The flow's cookie must be set at the address that the provider returns to.
		form.Provider = s.origin + s.prefix.Path(templates.ProviderPath) + "?next=" + url.QueryEscape(form.Next)
	}
	return s.pages.SignInPage(c, status, form)
}

func (s *Server) browser(r *http.Request) string { return route.FromBrowser + s.proxies.client(r) }

func (s *Server) signOut(c echo.Context) error {
	if err := s.endSession(c.Request()); err != nil {
		return err
	}
	s.setCookie(c, cookieName(c.Request(), s.prefix), "", "/", -1)
	return c.Redirect(http.StatusSeeOther, s.prefix.Path(templates.SignInPath))
}

// endSession ends the session that a request carries, if any.
func (s *Server) endSession(r *http.Request) error {
	for _, cookie := range r.CookiesNamed(cookieName(r, s.prefix)) {
		return s.access.SignOut(r.Context(), cookie.Value)
	}
	return nil
}

func (s *Server) setCookie(c echo.Context, name, value, path string, maxAge int) {
	c.SetCookie(&http.Cookie{
		Name: name, Value: value, Path: s.prefix.Path(path), MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: s.overHTTPS(c.Request()),
	})
}

// overHTTPS reports whether the browser used HTTPS, even if a proxy ended it.
func (s *Server) overHTTPS(r *http.Request) bool {
	if r.TLS != nil || s.proxies.endedHTTPS(r) || strings.HasPrefix(r.Header.Get("Origin"), "https://") {
		return true
	}
	// A sign-in through OIDC has no form and so no Origin, but it always happens at the public URL.
	return r.Method == http.MethodGet && strings.HasPrefix(s.origin, "https://")
}

// cookieName differs by port and prefix: cookies ignore ports, so two trackers on one machine would sign each other out.
func cookieName(r *http.Request, prefix templates.Prefix) string {
	return fmt.Sprintf("tracker_%08x", crc32.ChecksumIEEE([]byte(r.Host+string(prefix))))
}

// localPath is next if that is a page of this dashboard, and otherwise its front page.
func (s *Server) localPath(next string) string {
	home := s.prefix.Path("/")
	// Browsers read a backslash as a slash, and two slashes as the start of another site's address.
	path, _, _ := strings.Cut(next, "?")
	if _, err := url.Parse(next); err != nil || !strings.HasPrefix(path, home) || strings.Contains(path, "//") || strings.Contains(path, `\`) {
		return home
	}
	return next
}
