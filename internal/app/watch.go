package app

import (
	"context"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/stuck"
)

// openWatching wires what judges the queues: the broker's counts, the search for stuck messages, health and alerts.
func (a *App) openWatching(ctx context.Context) (err error) {
	s := a.settings
	poller := counts.NewPoller(a.dialer, a.management, a.checkup.Topology)
	a.OnClose(func() error { poller.Close(); return nil })
	a.stuck, err = stuck.Open(ctx, a.ledger, a.checkup.Topology, poller, a.replays, stuck.Options{
		Thresholds: s.Stuck, Lag: health.Lag(s.Alerts.CheckEvery), Purpose: a.purposeOf,
	})
	if err != nil {
		return err
	}
	a.health, err = health.Open(ctx, health.Options{
		Ledger: a.ledger, Broker: poller, Stuck: a.stuck, Checkup: a.checkup, Brokers: a.brokers, Captures: a.captures.Status,
		Clients: a.clients, Teams: a.teams, Every: s.Alerts.CheckEvery, Logger: a.log,
	})
	if err != nil {
		return err
	}
	a.alerts, err = alert.Open(ctx, a.ledger, alert.Options{
		Rules: s.AlertRules, Retries: a.retries, Health: a.health.Read, Thresholds: a.thresholdsOf, Receivers: a.receiversOf,
		Teams: a.teams, TeamReceivers: func(name string) []*alert.Webhook { return a.teamSettings.Load().receivers[name] },
		Every: s.Alerts.CheckEvery, Logger: a.log,
	})
	return err
}

func (a *App) purposeOf(queue topology.Place) stuck.Purpose {
	switch {
	case a.captures.AnswersFor(queue.VHost, queue.Name):
		return stuck.Captured
	case a.thresholdsOf(topology.Destination{Place: queue}).TurnsOff(alert.Stuck):
		return stuck.Parking
	default:
		return stuck.Work
	}
}

func (a *App) thresholdsOf(place topology.Destination) alert.Thresholds {
	if sections := a.Sections(); place.Name != "" && len(sections.Queues) > 0 {
		return alert.Thresholds(sections.Queue(place.VHost, place.Owner().Name).Alert)
	}
	return nil
}
