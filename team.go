package tracker

import (
	"cmp"
	"fmt"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/pattern"
)

// Team is a set of queues and exchanges, and the OIDC groups that work on them.
type Team struct {
	// Queues and Exchanges are patterns. A team needs at least one.
	Queues, Exchanges []string
	// Operators and Viewers are OIDC groups.
	Operators, Viewers []string
}

func teamsOf(all map[string]Team) (map[string]config.Team, error) {
	teams := map[string]config.Team{}
	for name, team := range all {
		queues, badQueues := pattern.ParseList(team.Queues)
		exchanges, badExchanges := pattern.ParseList(team.Exchanges)
		if err := cmp.Or(badQueues, badExchanges); err != nil {
			return nil, fmt.Errorf("the team %.60q: %w", name, err)
		} else if name == "" || len(queues)+len(exchanges) == 0 {
			return nil, fmt.Errorf("the team %.60q needs a name, and queues or exchanges", name)
		}
		teams[name] = config.Team{Queues: queues, Exchanges: exchanges, Operators: team.Operators, Viewers: team.Viewers}
	}
	return teams, nil
}
