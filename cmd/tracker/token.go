package main

import (
	"context"
	"fmt"
	"os"

	"github.com/tracker/tracker/internal/actor"
)

type tokenCommand struct {
	Create tokenCreateCommand `cmd:"" help:"Print a new API token. It is shown only this once."`
	List   tokenListCommand   `cmd:"" help:"List the API tokens."`
	Role   tokenRoleCommand   `cmd:"" help:"Give a token another role or other teams."`
	Revoke tokenRevokeCommand `cmd:"" help:"End a token, and the sessions that were started with it."`
}

type tokenCreateCommand struct {
	Name string     `arg:"" help:"The person or program that will use it, as audit records will name them."`
	Role actor.Role `default:"viewer" help:"viewer, operator, admin, or publisher for an application that only publishes."`
	teamFlag
	dataFlag
}

func (c *tokenCreateCommand) Run(ctx context.Context, in *invocation) error {
	access, isNew, err := c.createAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	in.tellTeams(access)
	token, err := access.CreateToken(ctx, localIssuer(), actor.In(c.Name, c.Role, c.teams()...))
	if err != nil {
		return err
	}
	if isNew && isTerminal(os.Stderr) {
		say("Started a new ledger in %s. The token works only for a server with that ledger.", c.shown())
	}
	_, err = fmt.Println(token)
	return err
}

type tokenListCommand struct{ dataFlag }

func (c *tokenListCommand) Run(ctx context.Context) error {
	access, err := c.openAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	tokens, err := access.Tokens(ctx)
	if err != nil {
		return err
	}
	list := newTable()
	list.row("ID", "NAME", "ROLE", "CREATED", "FROM", "TEAMS", "LAST USED")
	for _, token := range tokens {
		from := "command"
		if token.Configured {
			from = "configuration"
		}
		role, teams := heldCells(token.Actor)
		list.row(token.Label(), token.Name, role, timeCell(token.Created.Time()), from, teams, lastUseCell(token.LastUsed))
	}
	return list.flush()
}

type tokenRevokeCommand struct {
	Name string `arg:"" help:"The token's name, or its id from 'tracker token list'."`
	dataFlag
}

func (c *tokenRevokeCommand) Run(ctx context.Context) error {
	access, err := c.openAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	token, err := access.RevokeToken(ctx, localIssuer(), c.Name)
	if err != nil {
		return err
	}
	role, _ := token.Held()
	say("Revoked %s, the %s token of %s.", token.Label(), role, token.Name)
	return nil
}

type tokenRoleCommand struct {
	Name string `arg:"" help:"The token's name, or its id from 'tracker token list'."`
	roleChange
	dataFlag
}

func (c *tokenRoleCommand) Run(ctx context.Context, in *invocation) error {
	access, err := c.openAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	in.tellTeams(access)
	token, err := access.Token(ctx, c.Name)
	if err != nil {
		return err
	}
	next := c.appliedTo(token.Actor)
	if err := access.SetTokenRole(ctx, localIssuer(), token.Label(), next); err != nil {
		return err
	}
	say("%s, the token of %s, has %s.", token.Label(), token.Name, next.Roles())
	return nil
}
