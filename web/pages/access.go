package pages

import (
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/templates"
)

func (p *Pages) accessPage(c *call) error { return p.showAccess(c, templates.AccessView{}) }

func (p *Pages) showAccess(c *call, view templates.AccessView) (err error) {
	if view.Holders, err = p.ops.Holders(c.ctx, c.by); err != nil {
		return err
	}
	return c.page(templates.SectionAccess, "Users and tokens", templates.AccessPage(view))
}

// accessChanged shows the page with what was done, unless that failed.
func (p *Pages) accessChanged(c *call, err error, done string) error {
	if err != nil {
		return err
	}
	return p.showAccess(c, templates.AccessView{Done: done})
}

// holding takes everything only from its own box, so that clearing the last team does not widen a role.
func (c *call) holding() (ops.Holding, error) {
	holding := ops.Holding{Role: c.form.Get("role"), Teams: append([]string{}, c.form["teams"]...)}
	if c.form.Has("everything") == (len(holding.Teams) > 0) {
		return holding, refusal.BadField("everything", "choose either all of Tracker or some teams")
	}
	return holding, nil
}

func (p *Pages) addUser(c *call) error {
	holding, err := c.holding()
	if err == nil {
		err = p.ops.AddUser(c.ctx, c.by, c.form.Get("name"), holding, c.form.Get("password"))
	}
	return p.accessChanged(c, err, "Added "+c.form.Get("name")+". They can change their password from the account menu.")
}

func (p *Pages) changeUser(c *call) error {
	holding, err := c.holding()
	if err == nil {
		err = p.ops.ChangeUser(c.ctx, c.by, c.form.Get("name"), holding)
	}
	return p.userChanged(c, err, "has the new role and teams")
}

func (p *Pages) resetPassword(c *call) error {
	return p.userChanged(c, p.ops.ResetPassword(c.ctx, c.by, c.form.Get("name"), c.form.Get("password")), "has a new password")
}

func (p *Pages) removeUser(c *call) error {
	return p.userChanged(c, p.ops.RemoveUser(c.ctx, c.by, c.form.Get("name")), "is removed")
}

func (p *Pages) userChanged(c *call, err error, outcome string) error {
	name := c.form.Get("name")
	if err != nil {
		return err
	} else if c.by.SamePerson(name) {
		return c.goTo(string(templates.SectionAccess)) // Their own session has ended, so this leads to a sign-in.
	}
	done := name + " " + outcome + ", and is signed out everywhere."
	holders, err := p.ops.Holders(c.ctx, c.by)
	if slices.ContainsFunc(holders.Tokens, func(t auth.Token) bool { return t.SamePerson(name) }) {
		done += " The tokens that name them still work."
	}
	return p.accessChanged(c, err, done)
}

func (p *Pages) createToken(c *call) error {
	holding, err := c.holding()
	if err != nil {
		return err
	}
	secret, err := p.ops.CreateToken(c.ctx, c.by, c.form.Get("name"), holding)
	if err != nil {
		return err
	}
	return p.showAccess(c, templates.AccessView{Secret: secret})
}

func (p *Pages) changeToken(c *call) error {
	holding, err := c.holding()
	if err == nil {
		err = p.ops.ChangeToken(c.ctx, c.by, c.Param("id"), holding)
	}
	return p.accessChanged(c, err, "The token "+c.Param("id")+" has the new role and teams.")
}

func (p *Pages) revokeToken(c *call) error {
	return p.accessChanged(c, p.ops.RevokeToken(c.ctx, c.by, c.Param("id")), "The token "+c.Param("id")+" is revoked.")
}

// PasswordPage draws the form in which people change their own password.
func (p *Pages) PasswordPage(c echo.Context, status int, form templates.PasswordForm) error {
	return p.draw(c, status, templates.PasswordPage(form))
}
