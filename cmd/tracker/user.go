package main

import (
	"context"
	"fmt"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
)

type userCommand struct {
	Add    userAddCommand    `cmd:"" help:"Add a user. The password is asked for, or read from standard input."`
	List   userListCommand   `cmd:"" help:"List the users."`
	Role   userRoleCommand   `cmd:"" help:"Give a user another role, and sign them out."`
	Reset  userResetCommand  `cmd:"" help:"Give a user another password, and sign them out."`
	Remove userRemoveCommand `cmd:"" help:"Remove a user, and sign them out."`
}

type userAddCommand struct {
	Name string     `arg:"" help:"What they sign in as, and what audit records will name them."`
	Role actor.Role `default:"viewer" help:"viewer, operator or admin."`
	dataFlag
}

func (c *userAddCommand) Run(ctx context.Context) error {
	password, err := readPassword(ctx)
	if err != nil {
		return err
	}
	// Deployments add users before the first start, so a new folder is no error here.
	isNew := !c.hasLedger()
	access, err := auth.Open(ctx, c.Data)
	if err != nil {
		return err
	}
	defer access.Close()
	if err := access.AddUser(ctx, localIssuer(), actor.Actor{Name: c.Name, Role: c.Role}, password); err != nil {
		return err
	}
	say("Added %s, with the %s role.", c.Name, c.Role)
	if isNew {
		say("Started a new ledger in %s. They can sign in only to a server with that --data.", c.Data)
	}
	return nil
}

type userListCommand struct{ dataFlag }

func (c *userListCommand) Run(ctx context.Context) error {
	access, err := c.openAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	users, err := access.Users(ctx)
	if err != nil {
		return err
	}
	list := newTable()
	list.row("NAME", "ROLE", "CHANGED")
	for _, user := range users {
		list.row(user.Name, string(user.Role), timeCell(user.Changed))
	}
	return list.flush()
}

// namedUser is the arguments of a command that changes one user.
type namedUser struct {
	Name string `arg:"" help:"The user."`
	dataFlag
}

func (u namedUser) change(ctx context.Context, outcome string, change func(*auth.Service) error) error {
	access, err := u.openAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	if err := change(access); err != nil {
		return err
	}
	say("%s %s, and is signed out everywhere.", u.Name, outcome)
	tokens, err := access.TokensOf(ctx, u.Name)
	for _, token := range tokens {
		say("The %s token in that name still works; `tracker token revoke %s` ends it.", token.Role, token.Label())
	}
	return err
}

type userRoleCommand struct {
	namedUser
	Role actor.Role `arg:"" help:"viewer, operator or admin."`
}

func (c *userRoleCommand) Run(ctx context.Context) error {
	return c.change(ctx, fmt.Sprintf("has the %s role", c.Role), func(access *auth.Service) error {
		return access.SetRole(ctx, localIssuer(), c.Name, c.Role)
	})
}

type userResetCommand struct{ namedUser }

func (c *userResetCommand) Run(ctx context.Context) error {
	return c.change(ctx, "has a new password", func(access *auth.Service) error {
		password, err := readPassword(ctx)
		if err != nil {
			return err
		}
		return access.SetPassword(ctx, localIssuer(), c.Name, password)
	})
}

type userRemoveCommand struct{ namedUser }

func (c *userRemoveCommand) Run(ctx context.Context) error {
	return c.change(ctx, "is removed", func(access *auth.Service) error { return access.RemoveUser(ctx, localIssuer(), c.Name) })
}
