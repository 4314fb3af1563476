package pages

import (
	"context"
	"net/url"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/web/templates"
)

const (
	regionAlerts = "alerts"
	regionRules  = "rules"

	shownFiring        = 50
	shownNotifications = 30
)

func (p *Pages) alertsPage(c *call) error {
	return c.page(templates.SectionAlerts, "Alerts", templates.AlertsPage(templates.AlertsView{
		Format: c.read.WebhookFormat(), Alerts: c.read.Alerts(), Draft: only(c.form, "alert", "queue"),
		Firing: c.region(regionAlerts, nil), Rules: c.region(regionRules, nil),
	}))
}

func (p *Pages) alerts(ctx context.Context, _ url.Values) (templ.Component, error) {
	firing := read(ctx).Firing()
	return templates.Firing(firing[:min(len(firing), shownFiring)], len(firing), read(ctx).Silences()), nil
}

func (p *Pages) rules(ctx context.Context, _ url.Values) (templ.Component, error) {
	history := read(ctx).Notifications()
	return templates.Rules(read(ctx).Alerts(), history[:min(len(history), shownNotifications)]), nil
}

func (p *Pages) testWebhook(c *call) error {
	if err := p.ops.TestWebhook(c.ctx, c.by); err != nil {
		return err
	}
	return c.say("The webhook took the test notification.")
}

func (p *Pages) silence(c *call) error {
	_, err := p.ops.Silence(c.ctx, c.by, ops.SilenceRequest{Alert: c.form.Get("alert"), Queue: c.form.Get("queue"), For: c.form.Get("for"), Reason: c.form.Get("reason")})
	if err != nil {
		return err
	}
	return c.goTo("/alerts")
}

func (p *Pages) endSilence(c *call) error {
	if err := p.ops.Unsilence(c.ctx, c.by, c.Param("id"), c.form.Get("reason")); err != nil {
		return err
	}
	return c.say("The silence has ended. What still fires is notified.")
}
