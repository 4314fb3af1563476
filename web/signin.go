package web

import (
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/web/request"
)

const (
	spentLink  = "That link has expired or was already used. Run `tracker sign-in NAME` for a new one, or paste a token."
	wrongToken = "That token is wrong or was revoked. Run `tracker token create NAME` for a new one."
)

// SignInLink is the address that a link's code is used at, given the dashboard's own.
func SignInLink(dashboard, code string) string {
	return strings.TrimRight(dashboard, "/") + request.SignInPath + "?link=" + code
}

func (s *Server) signInRoutes() []request.Route {
	return []request.Route{
		request.Get(request.SignInPath, auth.Anyone, s.showSignIn),
		request.Post(request.SignInPath, auth.Anyone, s.signIn),
		request.Post(request.SignOutPath, auth.Anyone, s.signOut),
	}
}

// showSignIn never spends a link: chat programs and mail scanners fetch links before people do.
func (s *Server) showSignIn(c echo.Context) error {
	form := request.SignIn{Next: s.localPath(c.QueryParam("next"))}
	code := c.QueryParam("link")
	if code == "" {
		return s.pages.SignIn(c, http.StatusOK, form)
	}
	if who, err := s.access.IdentifyLink(c.Request().Context(), code); err == nil {
		form.Link, form.As = code, who
		return s.pages.SignIn(c, http.StatusOK, form)
	} else if !errors.Is(err, auth.ErrUnknown) {
		return err
	}
	// People click the link in their terminal again to get back to the dashboard.
	if caller, err := s.identify(c.Request()); err == nil && caller.Role.Allows(auth.Viewer) {
		return c.Redirect(http.StatusSeeOther, form.Next)
	}
	form.Problem = spentLink
	return s.pages.SignIn(c, http.StatusUnauthorized, form)
}

func (s *Server) signIn(c echo.Context) error {
	r := c.Request()
	if err := r.ParseForm(); err != nil {
		return request.Unreadable("the form", err)
	}
	form := request.SignIn{Next: s.localPath(r.PostFormValue("next")), Problem: wrongToken}
	start, secret := s.access.SignInWithToken, r.PostFormValue("token")
	if code := r.PostFormValue("link"); code != "" {
		start, secret, form.Problem = s.access.SignInWithLink, code, spentLink
	}
	session, err := start(r.Context(), secret, "browser "+peer(r))
	switch {
	case errors.Is(err, auth.ErrPublisher):
		form.Problem = "That token can only publish. Signing in takes a viewer, operator or admin token."
		return s.pages.SignIn(c, http.StatusForbidden, form)
	case errors.Is(err, auth.ErrUnknown):
		return s.pages.SignIn(c, http.StatusUnauthorized, form)
	case err != nil:
		return err
	}
	if err := s.endSession(r); err != nil {
		return err
	}
	s.setCookie(c, session, int(auth.SessionLife.Seconds()))
	return c.Redirect(http.StatusSeeOther, form.Next)
}

func (s *Server) signOut(c echo.Context) error {
	if err := s.endSession(c.Request()); err != nil {
		return err
	}
	s.setCookie(c, "", -1)
	return c.Redirect(http.StatusSeeOther, s.prefix.Path(request.SignInPath))
}

// endSession ends the session that a request carries, if any.
func (s *Server) endSession(r *http.Request) error {
	for _, cookie := range r.CookiesNamed(cookieName(r, s.prefix)) {
		return s.access.SignOut(r.Context(), cookie.Value)
	}
	return nil
}

func (s *Server) setCookie(c echo.Context, session string, maxAge int) {
	r := c.Request()
	c.SetCookie(&http.Cookie{
		Name: cookieName(r, s.prefix), Value: session, Path: s.prefix.Path("/"), MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// The form's Origin tells whether the browser used HTTPS, even when a proxy ends it.
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}

// cookieName differs by port and prefix: cookies ignore ports, so two trackers on one machine would sign each other out.
func cookieName(r *http.Request, prefix request.Prefix) string {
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
