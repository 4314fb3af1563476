package ops

import (
	"cmp"
	"context"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/refusal"
)

// Holders are everyone who has a lasting credential, and the teams that they can be put in.
type Holders struct {
	Users  []auth.User
	Tokens []auth.Token
	Teams  []string
}

// Holding is a role, and the teams that it is limited to. In a change, an empty Role or nil Teams stays as it is; empty Teams are everything.
type Holding struct {
	Role  string
	Teams []string
}

func (h Holding) appliedTo(who actor.Actor) actor.Actor {
	role, teams := who.Held()
	if h.Teams != nil {
		teams = h.Teams
	}
	return actor.In(who.Name, cmp.Or(actor.Role(h.Role), role), teams...)
}

// manageAccess admits only an admin of everything, since any other could make themselves one.
func (s *Service) manageAccess(by actor.Actor) error {
	return cmp.Or(s.Allow(by, ManageAccess), by.Needs(actor.Admin))
}

// Holders lists the users and tokens.
func (s *Service) Holders(ctx context.Context, by actor.Actor) (Holders, error) {
	if err := s.manageAccess(by); err != nil {
		return Holders{}, err
	}
	users, usersErr := s.parts.Access.Users(ctx)
	tokens, err := s.parts.Access.Tokens(ctx)
	return Holders{users, tokens, s.parts.AllTeams().Names()}, cmp.Or(usersErr, err)
}

// AddUser adds a user, who is a viewer unless the holding has another role.
func (s *Service) AddUser(ctx context.Context, by actor.Actor, name string, holding Holding, password string) error {
	if err := s.manageAccess(by); err != nil {
		return err
	}
	return s.parts.Access.AddUser(ctx, by, holding.appliedTo(actor.In(name, actor.Viewer)), password)
}

// ChangeUser gives a user another role or other teams, and signs them out.
func (s *Service) ChangeUser(ctx context.Context, by actor.Actor, name string, holding Holding) error {
	if err := s.manageAccess(by); err != nil {
		return err
	}
	user, err := s.parts.Access.User(ctx, name)
	if err != nil {
		return err
	}
	next := holding.appliedTo(user.Actor)
	if next.Equal(user.Actor) {
		return unchanged(next)
	}
	return s.parts.Access.SetRole(ctx, by, next)
}

func unchanged(who actor.Actor) error {
	return refusal.Invalidf("%s has %s already, so nothing was changed", who.Name, who.Roles())
}

// ResetPassword gives a user a password of the admin's choice, and signs them out.
func (s *Service) ResetPassword(ctx context.Context, by actor.Actor, name, password string) error {
	if err := s.manageAccess(by); err != nil {
		return err
	}
	return s.parts.Access.SetPassword(ctx, by, name, password)
}

// RemoveUser removes a user, and signs them out.
func (s *Service) RemoveUser(ctx context.Context, by actor.Actor, name string) error {
	if err := s.manageAccess(by); err != nil {
		return err
	}
	return s.parts.Access.RemoveUser(ctx, by, name)
}

// CreateToken returns a new token's secret, which cannot be had again. The token's name also names its maker.
func (s *Service) CreateToken(ctx context.Context, by actor.Actor, name string, holding Holding) (string, error) {
	if err := s.manageAccess(by); err != nil {
		return "", err
	}
	return s.parts.Access.CreateToken(ctx, by, holding.appliedTo(actor.In(name, actor.Viewer)))
}

// ChangeToken gives a token another role or other teams, and ends the sessions that were started with it.
func (s *Service) ChangeToken(ctx context.Context, by actor.Actor, id string, holding Holding) error {
	if err := s.manageAccess(by); err != nil {
		return err
	}
	token, err := s.parts.Access.Token(ctx, id)
	if err != nil {
		return err
	}
	next := holding.appliedTo(token.Actor)
	if next.Equal(token.Actor) {
		return unchanged(next)
	}
	return s.parts.Access.SetTokenRole(ctx, by, token.Label(), next)
}

// RevokeToken ends a token, and the sessions that were started with it.
func (s *Service) RevokeToken(ctx context.Context, by actor.Actor, id string) error {
	if err := s.manageAccess(by); err != nil {
		return err
	}
	_, err := s.parts.Access.RevokeToken(ctx, by, id)
	return err
}

// ChangeOwnPassword replaces the password of the user in the actor's name, and ends their sessions.
func (s *Service) ChangeOwnPassword(ctx context.Context, by actor.Actor, old, next string) error {
	if err := s.Allow(by, ChangePassword); err != nil {
		return err
	}
	return s.parts.Access.ChangePassword(ctx, by, old, next)
}
