package auth

import (
	"maps"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/refusal"
)

// Teams are the configured teams, by name.
type Teams map[string]TeamGroups

// TeamGroups are the identity provider's groups whose members have a role in a team.
type TeamGroups struct{ Operators, Viewers []string }

// HaveGroups reports whether any team names a group.
func (all Teams) HaveGroups() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(all)), func(t TeamGroups) bool { return len(t.Operators)+len(t.Viewers) > 0 })
}

// Check refuses a name that is no team's.
func (all Teams) Check(names ...string) error {
	for _, name := range names {
		if _, known := all[strings.TrimSpace(name)]; known {
			continue
		} else if len(all) == 0 {
			return refusal.BadField("teams", "there is no team %.60q, because the configuration has no teams", name)
		}
		return refusal.BadField("teams", "there is no team %.60q; use %s", name, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
	}
	return nil
}

// SetTeams makes the teams known. From then on no credential is made for another, and sessions follow the teams' groups at once.
func (s *Service) SetTeams(teams Teams) { s.teams.Store(&teams) }

// grantOf checks the one role, and the teams, that a new credential is to have.
func (s *Service) grantOf(kind ledger.CredentialKind, who actor.Actor) (ledger.Grant, error) {
	held, teams := who.Held()
	role, err := actor.ParseRole(string(held))
	one := actor.In(who.Name, held, teams...)
	switch known := s.teams.Load(); {
	case err != nil:
		err = refusal.BadField("role", "%s", err)
	case role == actor.Publisher && kind != ledger.CredentialToken:
		err = ErrPublisher
	case slices.Contains(teams, ""):
		err = refusal.BadField("teams", "the name of a team is empty")
	case who.Role != one.Role || !maps.Equal(who.Teams, one.Teams):
		err = refusal.BadField("role", "a user, link or token has one role, and this would have %s", who.Roles())
	case known != nil:
		err = known.Check(teams...)
	}
	who = actor.In("", role, teams...)
	return ledger.Grant{Role: who.Role, Teams: who.Teams}, err
}

// actorOf adds the roles that a person's groups now have in teams.
func (s *Service) actorOf(c ledger.Credential) actor.Actor {
	who, teams := identityOf(c), s.teams.Load()
	if teams == nil || len(c.Grant.Groups) == 0 {
		return who
	}
	who.Teams = nil
	for name, team := range *teams {
		role := actor.Viewer
		if overlap(c.Grant.Groups, team.Operators) {
			role = actor.Operator
		} else if !overlap(c.Grant.Groups, team.Viewers) {
			continue
		}
		if who.Role.Allows(role) {
			continue
		} else if who.Teams == nil {
			who.Teams = map[string]actor.Role{}
		}
		who.Teams[name] = role
	}
	return who
}

func overlap(groups, named []string) bool {
	return slices.ContainsFunc(named, func(group string) bool { return group != "" && slices.Contains(groups, group) })
}

// asViewer has the viewer role wherever someone has any.
func asViewer(who actor.Actor) actor.Actor {
	if _, teams := who.Held(); who.Role == "" && len(teams) > 0 {
		return actor.In(who.Name, actor.Viewer, teams...)
	} else if who.Role == "" {
		return who
	}
	return actor.In(who.Name, actor.Viewer)
}
