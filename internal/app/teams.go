package app

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/team"
)

// teamSettings are what the section "teams" comes to.
type teamSettings struct {
	teams     team.Teams
	receivers map[string][]*alert.Webhook
}

func (a *App) teams() team.Teams { return a.teamSettings.Load().teams }

func (a *App) setTeams(sections *config.Sections) {
	settings, byName := &teamSettings{sections.TeamPatterns(), map[string][]*alert.Webhook{}}, map[string]*alert.Webhook{}
	for name, t := range sections.Teams {
		for _, r := range t.Notify {
			webhook, err := alert.NewWebhook(r.URL, r.Format, a.settings.Name, a.settings.Alerts.DashboardURL)
			if err != nil {
				a.log.Error("a team's receiver cannot be used, so its alerts go to the default one", "team", name, "error", err)
				continue
			}
			// Its address names it, so what waits for it survives a reordering of the file, and teams that share it share its notifications.
			webhook.Name = fmt.Sprintf("%.8x", sha256.Sum256([]byte(string(webhook.Format)+" "+r.URL)))
			if byName[webhook.Name] == nil {
				byName[webhook.Name] = webhook
			}
			settings.receivers[name] = append(settings.receivers[name], byName[webhook.Name])
		}
	}
	a.teamSettings.Store(settings)
}

// receiversOf says who is told of a place's alerts: its teams' receivers or, if it has none, the default one.
func (a *App) receiversOf(place topology.Destination) (receivers []*alert.Webhook) {
	settings := a.teamSettings.Load()
	owners := settings.teams.OfQueue
	if place = place.Owner(); place.IsExchange {
		owners = settings.teams.OfExchange
	}
	for _, name := range owners(place.VHost, place.Name) {
		for _, webhook := range settings.receivers[name] {
			if !slices.Contains(receivers, webhook) {
				receivers = append(receivers, webhook)
			}
		}
	}
	if len(receivers) == 0 && a.settings.Webhook != nil {
		return []*alert.Webhook{a.settings.Webhook}
	}
	return receivers
}
