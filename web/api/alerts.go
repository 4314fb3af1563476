package api

import (
	"net/http"
	"time"

	"github.com/tracker/tracker/internal/alert"
)

type alerts struct {
	Name          string         `json:"name"`
	Webhook       alert.Format   `json:"webhook_format"`
	Alerts        []alertState   `json:"alerts"`
	Notifications []notification `json:"notifications"`
}

type alertState struct {
	Name     alert.Name  `json:"name"`
	Level    alert.Level `json:"level"`
	Off      bool        `json:"off"`
	Summary  string      `json:"summary"`
	Value    *float64    `json:"value"`
	Unit     alert.Unit  `json:"unit"`
	Warning  float64     `json:"warning"`
	Critical float64     `json:"critical"`
	Queues   []string    `json:"queues"`
	Since    time.Time   `json:"since,omitzero"`
}

type notification struct {
	ID       string         `json:"id"`
	At       time.Time      `json:"at"`
	Alert    alert.Name     `json:"alert"`
	Status   alert.Status   `json:"status"`
	Level    alert.Level    `json:"level"`
	Summary  string         `json:"summary"`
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
			s.Name, s.Level, s.Off, s.Summary(s.Value), s.Value, s.Unit, s.Warning, s.Critical, s.Queues, s.Since.Time(),
		})
	}
	for _, n := range c.read.Notifications() {
		shown.Notifications = append(shown.Notifications, notification{n.ID, n.At.Time(), n.Alert, n.Status, n.Level, n.Summary, n.Delivery, n.Tries, n.Failure})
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
