package api

import (
	"net/http"
	"time"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/broker/topology"
)

type alerts struct {
	Name          string         `json:"name"`
	Webhook       alert.Format   `json:"webhook_format"`
	Alerts        []alertState   `json:"alerts"`
	Firing        []firingAlert  `json:"firing"`
	Notifications []notification `json:"notifications"`
}

type alertState struct {
	Name  alert.Name  `json:"name"`
	Level alert.Level `json:"level"`
	Off   bool        `json:"off"`
	healthOf
	Summary  string     `json:"summary"`
	Value    *float64   `json:"value"`
	Unit     alert.Unit `json:"unit"`
	Warning  float64    `json:"warning"`
	Critical float64    `json:"critical"`
	Queues   []string   `json:"queues"`
	Since    time.Time  `json:"since,omitzero"`
}

// firingAlert is an alert in one place.
type firingAlert struct {
	Alert alert.Name `json:"alert"`
	place
	Level     alert.Level `json:"level"`
	Summary   string      `json:"summary"`
	Value     *float64    `json:"value"`
	Threshold float64     `json:"threshold"`
	Since     time.Time   `json:"since"`
	Calming   bool        `json:"calming"`
	Unknown   string      `json:"unknown,omitzero"`
	Silence   string      `json:"silence,omitzero"`
}

type place struct {
	VHost    string `json:"vhost,omitzero"`
	Queue    string `json:"queue,omitzero"`
	Exchange string `json:"exchange,omitzero"`
}

func shownPlace(d topology.Destination) place {
	if d.IsExchange {
		return place{VHost: d.VHost, Exchange: d.Name, Queue: d.Addressed}
	}
	return place{VHost: d.VHost, Queue: d.Name}
}

type notification struct {
	ID       string         `json:"id"`
	At       time.Time      `json:"at"`
	Alert    alert.Name     `json:"alert"`
	Status   alert.Status   `json:"status"`
	Level    alert.Level    `json:"level"`
	Summary  string         `json:"summary"`
	Queues   []string       `json:"queues"`
	Delivery alert.Delivery `json:"delivery"`
	Tries    int            `json:"tries"`
	Failure  string         `json:"failure,omitzero"`
}

func (a *API) listAlerts(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	shown := alerts{Name: a.name, Webhook: c.read.WebhookFormat()}
	for _, s := range c.read.Alerts() {
		shown.Alerts = append(shown.Alerts, alertState{
			s.Name, s.Level, s.Off, shownHealth(s.Verdict), s.Summary(), s.Value, s.Unit, s.Warning, s.Critical, s.Queues(), s.Since.Time(),
		})
	}
	for _, f := range c.read.Firing() {
		firing := firingAlert{f.Name, shownPlace(f.Place), f.Level, f.Summary(), f.Value, f.Rule.Threshold(f.Level), f.Since.Time(), f.Calming, f.Doubt.Why, ""}
		if f.Silence != nil {
			firing.Silence = f.Silence.ID
		}
		shown.Firing = append(shown.Firing, firing)
	}
	for _, n := range c.read.Notifications() {
		shown.Notifications = append(shown.Notifications, notification{n.ID, n.At.Time(), n.Alert, n.Status, n.Level, n.Summary, n.Queues, n.Delivery, n.Tries, n.Failure})
	}
	return answer(c, shown)
}

func (a *API) testWebhook(c call) error {
	if _, err := readQuery(c); err != nil {
		return err
	}
	if err := a.ops.TestWebhook(c.ctx, c.by); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}
