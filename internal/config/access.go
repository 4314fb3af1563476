package config

import (
	"fmt"
	"strings"

	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/environment"
)

// TeamGroups returns every team, with its OIDC groups.
func (s *Sections) TeamGroups() auth.Teams {
	teams := auth.Teams{}
	for name, team := range s.Teams {
		teams[name] = auth.TeamGroups{Operators: team.Operators, Viewers: team.Viewers}
	}
	return teams
}

// Targets lists the environments for their watcher.
func (all Environments) Targets() (targets []environment.Target) {
	for _, e := range all {
		targets = append(targets, environment.Target{Name: e.Name, URL: strings.TrimRight(strings.TrimSpace(e.URL), "/"), Token: strings.TrimSpace(e.Token)})
	}
	return targets
}

// checkTokens quotes no team, because any word of a token's line may be its secret.
func (c *Checked) checkTokens() error {
	for i, token := range c.Tokens {
		if c.Sections.TeamGroups().Check(token.Teams...) != nil {
			return fmt.Errorf("configured token %d names a team that is not under teams in the configuration", i+1)
		}
	}
	return nil
}
