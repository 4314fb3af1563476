package pages

import (
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

// SignInPage draws the ways to sign in.
func (p *Pages) SignInPage(c echo.Context, status int, form request.SignIn) error {
	return p.draw(c, status, templates.SignInPage(form))
}
