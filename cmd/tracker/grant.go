package main

import (
	"cmp"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/message"
)

// teamFlag limits a role. It is divided here, because the parser would drop an empty value, and so grant everything.
type teamFlag struct {
	Team []string `sep:"none" env:"-" placeholder:"TEAM" help:"A team to limit the role to. May be repeated; none means everything. With --config, an unknown team is refused."`
}

func (f teamFlag) teams() (teams []string) {
	for _, value := range f.Team {
		teams = append(teams, strings.Split(value, ",")...)
	}
	return teams
}

// tellTeams lets a command refuse a team that its configuration file does not have.
func (in *invocation) tellTeams(access *auth.Service) {
	if in.file != nil {
		access.SetTeams(in.file.Sections.TeamGroups())
	}
}

// heldCells are the role and teams of a user or token.
func heldCells(who actor.Actor) (role, teams string) {
	held, names := who.Held()
	return string(held), cmp.Or(strings.Join(names, ","), "all")
}

func lastUseCell(at message.Instant) string {
	if at == 0 {
		return "not recorded"
	}
	return timeCell(at.Time())
}

// roleChange keeps the teams unless it is told otherwise, so that a new role never reaches further by accident.
type roleChange struct {
	Role     actor.Role `arg:"" help:"viewer, operator or admin."`
	Team     []string   `sep:"none" env:"-" xor:"teams" placeholder:"TEAM" help:"A team to limit the role to. May be repeated (default: the same teams as before)."`
	AllTeams bool       `env:"-" xor:"teams" help:"Give the role in all of Tracker."`
}

func (c roleChange) appliedTo(who actor.Actor) actor.Actor {
	_, teams := who.Held()
	if c.AllTeams || len(c.Team) > 0 {
		teams = teamFlag{c.Team}.teams()
	}
	return actor.In(who.Name, c.Role, teams...)
}
