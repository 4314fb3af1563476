package main

import (
	"context"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
)

type userCommand struct {
	Add    userAddCommand    `cmd:"" help:"Add a user. The password is asked for, or read from standard input."`
	List   userListCommand   `cmd:"" help:"List the users."`
	Role   userRoleCommand   `cmd:"" help:"Give a user another role or other teams, and sign them out."`
	Reset  userResetCommand  `cmd:"" help:"Give a user another password, and sign them out."`
	Remove userRemoveCommand `cmd:"" help:"Remove a user, and sign them out."`
}

type userAddCommand struct {
	Name string     `arg:"" help:"What they sign in as, and what audit records will name them."`
	Role actor.Role `default:"viewer" help:"viewer, operator or admin."`
	teamFlag
	dataFlag
}

func (c *userAddCommand) Run(ctx context.Context, in *invocation) error {
	password, err := readPassword(ctx)
	if err != nil {
		return err
	}
	access, isNew, err := c.createAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	in.tellTeams(access)
	who := actor.In(c.Name, c.Role, c.teams()...)
	if err := access.AddUser(ctx, localIssuer(), who, password); err != nil {
		return err
	}
	say("Added %s, with %s.", c.Name, who.Roles())
	if isNew {
		say("Started a new ledger in %s. They can sign in only to a server with that ledger.", c.shown())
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
	list.row("NAME", "ROLE", "CHANGED", "TEAMS", "LAST USED")
	for _, user := range users {
		role, teams := heldCells(user.Actor)
		list.row(user.Name, role, timeCell(user.Changed.Time()), teams, lastUseCell(user.LastUsed))
	}
	return list.flush()
}

// namedUser is the arguments of a command that changes one user.
type namedUser struct {
	Name string `arg:"" help:"The user."`
	dataFlag
}

func (u namedUser) change(ctx context.Context, change func(*auth.Service) (outcome string, _ error)) error {
	access, err := u.openAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	outcome, err := change(access)
	if err != nil {
		return err
	}
	say("%s %s, and is signed out everywhere.", u.Name, outcome)
	tokens, err := access.TokensOf(ctx, u.Name)
	for _, token := range tokens {
		role, _ := token.Held()
		say("The %s token in that name still works; `tracker token revoke %s` ends it.", role, token.Label())
	}
	return err
}

type userRoleCommand struct {
	namedUser
	roleChange
}

func (c *userRoleCommand) Run(ctx context.Context, in *invocation) error {
	return c.change(ctx, func(access *auth.Service) (string, error) {
		in.tellTeams(access)
		user, err := access.User(ctx, c.Name)
		if err != nil {
			return "", err
		}
		next := c.appliedTo(user.Actor)
		return "has " + next.Roles(), access.SetRole(ctx, localIssuer(), next)
	})
}

type userResetCommand struct{ namedUser }

func (c *userResetCommand) Run(ctx context.Context) error {
	return c.change(ctx, func(access *auth.Service) (string, error) {
		password, err := readPassword(ctx)
		if err != nil {
			return "", err
		}
		return "has a new password", access.SetPassword(ctx, localIssuer(), c.Name, password)
	})
}

type userRemoveCommand struct{ namedUser }

func (c *userRemoveCommand) Run(ctx context.Context) error {
	return c.change(ctx, func(access *auth.Service) (string, error) {
		return "is removed", access.RemoveUser(ctx, localIssuer(), c.Name)
	})
}
