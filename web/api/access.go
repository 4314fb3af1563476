package api

import (
	"net/http"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ops"
)

type users struct {
	Users []user `json:"users"`
}

type user struct {
	Name     string     `json:"name"`
	Role     actor.Role `json:"role"`
	Teams    []string   `json:"teams"`
	Changed  time.Time  `json:"changed"`
	LastUsed time.Time  `json:"last_used,omitzero"`
}

type tokens struct {
	Tokens []token `json:"tokens"`
}

type token struct {
	ID         string     `json:"id"`
	Name       string     `json:"name"`
	Role       actor.Role `json:"role"`
	Teams      []string   `json:"teams"`
	Created    time.Time  `json:"created"`
	LastUsed   time.Time  `json:"last_used,omitzero"`
	Configured bool       `json:"configured"`
}

type holding struct {
	Role  string   `json:"role"`
	Teams []string `json:"teams"`
}

type holderName struct {
	Name string `json:"name"`
}

type namedHolding struct {
	holderName
	holding
}

type newUser struct {
	namedHolding
	Password string `json:"password"`
}

type passwordReset struct {
	holderName
	Password string `json:"password"`
}

type passwordChange struct {
	OldPassword string `json:"old_password"`
	Password    string `json:"password"`
}

type newToken struct {
	Token string `json:"token"`
}

func (a *API) holders(c call) (ops.Holders, error) {
	if _, err := readQuery(c); err != nil {
		return ops.Holders{}, err
	}
	return a.ops.Holders(c.ctx, c.by)
}

func (a *API) listUsers(c call) error {
	all, err := a.holders(c)
	if err != nil {
		return err
	}
	var list users
	for _, u := range all.Users {
		role, teams := u.Held()
		list.Users = append(list.Users, user{u.Name, role, teams, u.Changed.Time(), u.LastUsed.Time()})
	}
	return answer(c, list)
}

func (a *API) listTokens(c call) error {
	all, err := a.holders(c)
	if err != nil {
		return err
	}
	var list tokens
	for _, t := range all.Tokens {
		role, teams := t.Held()
		list.Tokens = append(list.Tokens, token{t.Label(), t.Name, role, teams, t.Created.Time(), t.LastUsed.Time(), t.Configured})
	}
	return answer(c, list)
}

// act reads a request, carries it out, and answers with no content.
func act[T any](c call, do func(T) error) error {
	r, err := readBody[T](c)
	if err == nil {
		err = do(r)
	}
	if err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}

func (a *API) addUser(c call) error {
	return act(c, func(r newUser) error { return a.ops.AddUser(c.ctx, c.by, r.Name, ops.Holding(r.holding), r.Password) })
}

func (a *API) changeUser(c call) error {
	return act(c, func(r namedHolding) error { return a.ops.ChangeUser(c.ctx, c.by, r.Name, ops.Holding(r.holding)) })
}

func (a *API) resetPassword(c call) error {
	return act(c, func(r passwordReset) error { return a.ops.ResetPassword(c.ctx, c.by, r.Name, r.Password) })
}

func (a *API) removeUser(c call) error {
	return act(c, func(r holderName) error { return a.ops.RemoveUser(c.ctx, c.by, r.Name) })
}

func (a *API) changePassword(c call) error {
	return act(c, func(r passwordChange) error { return a.ops.ChangeOwnPassword(c.ctx, c.by, r.OldPassword, r.Password) })
}

func (a *API) createToken(c call) error {
	r, err := readBody[namedHolding](c)
	if err != nil {
		return err
	}
	secret, err := a.ops.CreateToken(c.ctx, c.by, r.Name, ops.Holding(r.holding))
	if err != nil {
		return err
	}
	return answer(c, newToken{secret})
}

func (a *API) changeToken(c call) error {
	return act(c, func(r holding) error { return a.ops.ChangeToken(c.ctx, c.by, c.Param("id"), ops.Holding(r)) })
}

func (a *API) revokeToken(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	} else if err := a.ops.RevokeToken(c.ctx, c.by, c.Param("id")); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}
