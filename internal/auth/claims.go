package auth

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/tracker/tracker/internal/actor"
)

// Vouched is a person whom the provider has identified, and whose groups give them a role.
type Vouched struct {
	actor.Actor
	// Subject is the provider's lasting id for them.
	Subject string
}

// NoRoleError refuses a person who is in none of the configured groups.
type NoRoleError struct {
	Name, Claim string
	Groups      []string
}

func (e *NoRoleError) Error() string {
	return fmt.Sprintf("%s has no role: the ID token's claim %q lists %.200q", e.Name, e.Claim, e.Groups[:min(len(e.Groups), 50)])
}

// claims are looked up by exact name, which decoding into a struct would not do.
type claims map[string]json.RawMessage

func (c claims) text(name string) (value string) {
	_ = json.Unmarshal(c[name], &value) // Anything but a string counts as absent.
	return value
}

// list also takes a lone string, which some providers send for a person in one group.
func (c claims) list(name string) (values []string) {
	if one := c.text(name); one != "" {
		return []string{one}
	}
	if json.Unmarshal(c[name], &values) != nil {
		return nil
	}
	return values
}

func (o *OIDC) vouch(token *oidc.IDToken) (Vouched, error) {
	var said claims
	if err := token.Claims(&said); err != nil {
		return Vouched{}, err
	}
	if party := said.text("azp"); party != "" && party != o.ClientID {
		return Vouched{}, errors.New("the ID token was made for another client")
	}
	name := cmp.Or(said.text("email"), said.text("preferred_username"), token.Subject)
	// Anyone can claim an address that was not verified, and audit records would then name its owner.
	verified := cmp.Or(said.text("email_verified"), string(said["email_verified"]))
	if verified == "false" {
		name = token.Subject
	}
	// A role is granted by email address only if the provider says that the address is verified.
	if verified != "true" {
		delete(said, "email")
	}
	name, err := cleanName(name)
	if err != nil {
		return Vouched{}, err
	}
	groups := said.list(o.GroupsClaim)
	among := func(named []string) bool {
		return slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(named, group) })
	}
	who := Vouched{Actor: actor.Actor{Name: name}, Subject: token.Subject}
	switch {
	case among(o.Admins):
		who.Role = actor.Admin
	case among(o.Operators):
		who.Role = actor.Operator
	case among(o.Viewers):
		who.Role = actor.Viewer
	default:
		return Vouched{}, &NoRoleError{Name: name, Claim: o.GroupsClaim, Groups: groups}
	}
	return who, nil
}
