package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/web/templates"
)

const (
	// flowCookie is followed by the flow's state, so that several tabs can sign in at once.
	flowCookie = "tracker_oidc_"
	// flowLife is how many seconds a person has at the provider.
	flowLife = 15 * 60
	// maxNext keeps the flow's cookie within the size that browsers store.
	maxNext = 1000

	otherWayIn = " `tracker sign-in NAME`, on the server, prints a link that works without it."
)

func (s *Server) setProvider(config auth.OIDC, teamGroups bool) (err error) {
	switch {
	case reflect.ValueOf(config).IsZero():
		return nil
	case s.origin == "":
		return errors.New("OIDC needs the dashboard's public URL, for the provider to send people back to; give it with --public-url")
	}
	s.provider, err = auth.NewProvider(config, s.origin+s.prefix.Path(templates.CallbackPath), teamGroups)
	return err
}

func (s *Server) leaveForProvider(c echo.Context) error {
	if s.provider == nil {
		return echo.ErrNotFound
	}
	next := s.localPath(c.QueryParam("next"))
	if len(next) > maxNext {
		next = s.localPath("")
	}
	flow, address, err := s.provider.Begin(c.Request().Context())
	if err != nil {
		s.log.Error("cannot reach the OIDC provider", "error", fmt.Sprintf("%.500s", err))
		return s.drawSignIn(c, http.StatusBadGateway, templates.SignIn{
			Next: next, Problem: "Tracker cannot reach the identity provider; its log has the cause." + otherWayIn,
		})
	}
	kept := url.Values{"nonce": {flow.Nonce}, "verifier": {flow.Verifier}, "next": {next}}
	s.setCookie(c, flowCookie+flow.State, kept.Encode(), templates.ProviderPath, flowLife)
	return c.Redirect(http.StatusSeeOther, address)
}

func (s *Server) returnFromProvider(c echo.Context) error {
	if s.provider == nil {
		return echo.ErrNotFound
	}
	r, state := c.Request(), c.QueryParam("state")
	cookie, err := r.Cookie(flowCookie + state)
	if err != nil {
		return s.drawSignIn(c, http.StatusUnauthorized, templates.SignIn{
			Next: s.localPath(""), Problem: "That sign-in took too long, or began in another browser. Try again.",
		})
	}
	s.setCookie(c, cookie.Name, "", templates.ProviderPath, -1)
	kept, _ := url.ParseQuery(cookie.Value) // What a damaged cookie lacks, the checks of the code refuse.
	form := templates.SignIn{Next: s.localPath(kept.Get("next"))}

	if refusal := c.QueryParam("error"); refusal != "" {
		s.log.Warn("the OIDC provider refused a sign-in", "error", fmt.Sprintf("%.100s: %.300s", refusal, c.QueryParam("error_description")))
		form.Problem = "The identity provider did not sign you in; Tracker's log has its reason."
		return s.drawSignIn(c, http.StatusUnauthorized, form)
	}
	who, err := s.access.Vouch(r.Context(), s.provider, auth.Flow{State: state, Nonce: kept.Get("nonce"), Verifier: kept.Get("verifier")}, c.QueryParam("code"))
	if err != nil {
		s.log.Warn("a sign-in through OIDC failed", "address", s.proxies.client(r), "error", fmt.Sprintf("%.2000s", err))
		if outsider, ok := errors.AsType[*auth.NoRoleError](err); ok {
			form.Problem = outsider.Name + " is in no group that has a role in Tracker. Ask whoever runs it; its log lists the groups that it saw."
			return s.drawSignIn(c, http.StatusForbidden, form)
		} else if errors.Is(err, auth.ErrTooManyGroups) {
			form.Problem = "You are in so many groups that the identity provider sent none. Ask whoever runs Tracker; its log says what to change."
			return s.drawSignIn(c, http.StatusForbidden, form)
		}
		form.Problem = "The identity provider's answer could not be used; Tracker's log has the cause." + otherWayIn
		return s.drawSignIn(c, http.StatusUnauthorized, form)
	}
	session, err := s.access.SignInVouched(r.Context(), who, s.browser(r))
	if err != nil {
		return err
	}
	return s.admit(c, session, auth.ProviderSessionLife, form.Next)
}
