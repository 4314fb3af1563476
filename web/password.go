package web

import (
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

func (s *Server) passwordRoutes() []route.Route {
	return []route.Route{
		route.Get(templates.PasswordPath, ops.ChangePassword, s.showPassword),
		route.Post(templates.PasswordPath, ops.ChangePassword, s.changePassword).Limited(maxSignIn),
	}
}

func (s *Server) showPassword(c echo.Context) error {
	ctx := c.Request().Context()
	form := templates.PasswordForm{Name: route.Caller(ctx).Name, Changed: c.QueryParams().Has("changed")}
	_, isUser, err := s.access.Known(ctx, form.Name)
	if err != nil && !errors.Is(err, auth.ErrUnknown) {
		return err
	}
	form.NoUser = !isUser
	return s.pages.PasswordPage(c, http.StatusOK, form)
}

// changePassword ends every session, and gives this browser a new one, so that a copy of its cookie is worthless too.
func (s *Server) changePassword(c echo.Context) error {
	r := c.Request()
	if err := r.ParseForm(); err != nil {
		return route.Unreadable("the form", err)
	}
	by, err := route.Caller(r.Context()), refusal.BadField("again", "the two new passwords differ")
	if r.PostFormValue("password") == r.PostFormValue("again") {
		err = s.ops.ChangeOwnPassword(r.Context(), by, r.PostFormValue("old_password"), r.PostFormValue("password"))
	}
	if refused := refusal.Of(err); refused != nil {
		status, _ := explain(c, err)
		return s.pages.PasswordPage(c, status, templates.PasswordForm{Name: by.Name, Mistake: refused})
	} else if err != nil {
		return err
	}
	session, err := s.signInWithPassword(c, by.Name)
	if err != nil {
		return s.drawSignIn(c, http.StatusOK, templates.SignIn{Name: by.Name, Next: s.localPath(""), Problem: "Your password is changed. Sign in with the new one."})
	}
	return s.admit(c, session, auth.SessionLife, s.prefix.Path(templates.PasswordPath)+"?changed")
}
