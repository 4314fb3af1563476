package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/web"
)

type signInCommand struct {
	Name string     `arg:"" help:"The person, as audit records will name them."`
	Role actor.Role `default:"operator" help:"viewer, operator or admin."`
	URL  string     `help:"The dashboard's address (default: the one that the server last printed)."`
	dataFlag
}

func (c *signInCommand) Run(ctx context.Context) error {
	access, err := c.openAccess(ctx)
	if err != nil {
		return err
	}
	defer access.Close()
	if c.URL == "" {
		saved, err := os.ReadFile(filepath.Join(c.Data, addressFile))
		if err != nil {
			return fmt.Errorf("no server has left its address in %s; give the dashboard's address with --url", c.Data)
		}
		c.URL = string(saved)
	}
	code, err := access.CreateLink(ctx, localIssuer(), actor.Actor{Name: c.Name, Role: c.Role})
	if errors.Is(err, ledger.ErrWrite) {
		return fmt.Errorf("%w; free some room on the disk of %s, or sign in with a password, OIDC or a token, which need none", err, c.Data)
	} else if err != nil {
		return err
	}
	_, err = fmt.Println(web.SignInLink(strings.TrimSpace(c.URL), code))
	return err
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
