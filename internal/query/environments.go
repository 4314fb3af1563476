package query

import (
	"context"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/environment"
	"github.com/tracker/tracker/internal/message"
)

// Summary is what another Tracker's switcher shows of this one.
func (r *Reader) Summary(ctx context.Context) (environment.Summary, error) {
	counts, err := r.States(ctx, Filter{})
	summary := environment.Summary{Dead: counts[message.StateDead], Level: alert.OK, Health: r.Health(ctx).Verdict().State}
	if firing := r.Firing(); len(firing) > 0 {
		summary.Level, summary.Alert = firing[0].Level, firing[0].Summary()
	}
	return summary, err
}

// Environments lists the other Trackers. Their figures are of every team, so a member of only some gets just the names and addresses.
func (r *Reader) Environments(who actor.Actor) []environment.Status {
	all := r.parts.Environments.Statuses()
	if !who.Role.Allows(actor.Viewer) {
		for i, other := range all {
			all[i] = environment.Status{Name: other.Name, URL: other.URL}
		}
	}
	return all
}
