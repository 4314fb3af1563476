package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
)

// Vouched is a person whom the provider has identified, and whose groups give them a role.
type Vouched struct {
	actor.Actor
	// Subject is the provider's lasting id for them.
	Subject string
	Groups  []string
}

// NoRoleError refuses a person who is in none of the configured groups.
type NoRoleError struct {
	Name, Claim string
	Groups      []string
}

func (e *NoRoleError) Error() string {
	return fmt.Sprintf("%s has no role: the provider's claim %q lists %.200q", e.Name, e.Claim, e.Groups[:min(len(e.Groups), 50)])
}

// ErrTooManyGroups marks an ID token that only points to a person's groups, as Entra ID's does above 200 of them.
var ErrTooManyGroups = errors.New("the identity provider left out the groups, as Entra ID does for someone in more than 200; " +
	"have it send only the groups assigned to the application, or use app roles with --oidc-groups-claim roles")

// claims are looked up by exact name, which decoding into a struct would not do.
type claims map[string]json.RawMessage

func (c claims) text(name string) (value string) {
	_ = json.Unmarshal(c[name], &value) // Anything but a string counts as absent.
	return value
}

func (c claims) isTrue(name string) bool { return cmp.Or(c.text(name), string(c[name])) == "true" }

// at finds a claim by its exact name or, failing that, by a path such as realm_access.roles. Names may hold dots too.
func (c claims) at(path string) json.RawMessage {
	if value := c[path]; value != nil && string(value) != "null" {
		return value
	}
	for i, r := range path {
		var inner claims
		if r == '.' && json.Unmarshal(c[path[:i]], &inner) == nil {
			if value := inner.at(path[i+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// list also takes a lone string, which some providers send for a person in one group.
func (c claims) list(path string) (values []string) {
	var one string
	if json.Unmarshal(c.at(path), &one) == nil && one != "" {
		return []string{one}
	}
	if json.Unmarshal(c.at(path), &values) != nil {
		return nil
	}
	return values
}

// fill adds what the provider's userinfo says and the ID token does not. An address comes with its own proof, or none.
func (c claims) fill(info claims) {
	unproven := c
	if c.text("email") != "" {
		unproven = info
	}
	delete(unproven, "email_verified")
	delete(unproven, "xms_edov")
	for name, value := range info {
		if c.at(name) == nil {
			c[name] = value
		}
	}
}

// vouch reads who someone is, and the role that their groups have everywhere.
func (o *OIDC) vouch(subject string, said claims) (Vouched, error) {
	// Anyone can claim an address that was not verified, and would then have its owner's role and name in audit records.
	// xms_edov is Entra ID's word for a verified one.
	if !said.isTrue("email_verified") && !said.isTrue("xms_edov") {
		delete(said, "email")
	}
	name := cmp.Or(said.text("email"), said.text("preferred_username"), subject)
	if cmp.Or(said.text("email_verified"), string(said["email_verified"])) == "false" {
		name = subject
	}
	name, err := cleanName(name)
	if err != nil {
		return Vouched{}, err
	}
	who := Vouched{Actor: actor.Actor{Name: name}, Subject: subject, Groups: said.list(o.GroupsClaim)}
	switch {
	case overlap(who.Groups, o.Admins):
		who.Role = actor.Admin
	case overlap(who.Groups, o.Operators):
		who.Role = actor.Operator
	case overlap(who.Groups, o.Viewers):
		who.Role = actor.Viewer
	case who.Groups == nil && said.at("_claim_names."+o.GroupsClaim) != nil, who.Groups == nil && said.isTrue("hasgroups"):
		return Vouched{}, ErrTooManyGroups
	}
	return who, nil
}

// Vouch trades the provider's code for an identity. It fails with a *NoRoleError for someone in none of the groups, the teams' included.
func (s *Service) Vouch(ctx context.Context, p *Provider, flow Flow, code string) (Vouched, error) {
	who, err := p.finish(ctx, flow, code)
	if err != nil {
		return Vouched{}, err
	}
	who.Actor = s.actorOf(ledger.Credential{Name: who.Name, Grant: ledger.Grant{Role: who.Role, Groups: who.Groups}})
	if !who.HoldsSomewhere(actor.Viewer) {
		return Vouched{}, &NoRoleError{Name: who.Name, Claim: p.config.GroupsClaim, Groups: who.Groups}
	}
	return who, nil
}
