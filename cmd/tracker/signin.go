package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/web"
)

type signInCommand struct {
	Name string     `arg:"" help:"The person, as audit records will name them."`
	Role actor.Role `placeholder:"ROLE" help:"viewer, operator or admin (default: the role that they have, or operator for someone new)."`
	URL  string     `help:"The dashboard's address (default: the one that the server last printed)."`
	Team []string   `sep:"none" env:"-" placeholder:"TEAM" help:"A team to limit the role to. May be repeated (default: the teams that they have, or everything for someone new)."`
	dataFlag
}

func (c *signInCommand) Run(ctx context.Context, in *invocation) error {
	access, err := c.openAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	if c.URL == "" && c.Ledger != "" {
		return errors.New("give the dashboard's address with --url")
	} else if c.URL == "" {
		saved, err := os.ReadFile(filepath.Join(c.Data, addressFile))
		if err != nil {
			return fmt.Errorf("no server has left its address in %s; give the dashboard's address with --url", c.Data)
		}
		c.URL = string(saved)
	}
	in.tellTeams(access)
	who, err := c.person(ctx, access)
	if err != nil {
		return err
	}
	code, err := access.CreateLink(ctx, localIssuer(), who)
	if errors.Is(err, ledger.ErrWrite) && c.Ledger == "" {
		return fmt.Errorf("%w; free some room on the disk of %s, or sign in with a password, OIDC or a token, which need none", err, c.Data)
	} else if err != nil {
		return err
	}
	if isTerminal(os.Stderr) {
		say("This link signs in %s with %s.", who.Name, who.Roles())
	}
	_, err = fmt.Println(web.SignInLink(strings.TrimSpace(c.URL), code))
	return err
}

// person takes what the flags leave out from what the person already has, so that a link is no promotion.
func (c *signInCommand) person(ctx context.Context, access *auth.Service) (actor.Actor, error) {
	known, isUser, err := access.Known(ctx, c.Name)
	role, teams := known.Held()
	switch {
	case errors.Is(err, auth.ErrUnknown), err == nil && !isUser && c.Role != "":
		return actor.In(c.Name, cmp.Or(c.Role, actor.Operator), teamFlag{c.Team}.teams()...), nil
	case err != nil:
		return actor.Actor{}, err
	case role == "" || !known.Equal(actor.In(known.Name, role, teams...)):
		return actor.Actor{}, fmt.Errorf("%s has roles from the identity provider's groups; say what the link gives with --role and --team", known.Name)
	case role == actor.Admin && !isUser:
		role = actor.Operator
	}
	if len(c.Team) > 0 {
		teams = teamFlag{c.Team}.teams()
	}
	return actor.In(known.Name, cmp.Or(c.Role, role), teams...), nil
}

type signOutCommand struct {
	Name string `arg:"" help:"The person."`
	dataFlag
}

func (c *signOutCommand) Run(ctx context.Context) error {
	access, err := c.openAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	ended, err := access.SignOutEverywhere(ctx, localIssuer(), c.Name)
	if err != nil {
		return err
	}
	say("Ended the sessions and unused links of %s: %d in all. Their API tokens still work.", c.Name, ended)
	return nil
}
