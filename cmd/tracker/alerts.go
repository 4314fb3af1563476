package main

import (
	"errors"
	"time"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/stuck"
)

type alertFlags struct {
	Alert         []string      `group:"Alerts" placeholder:"NAME=WARNING:CRITICAL" help:"An alert's thresholds, such as dead-count=10:500, or NAME=off. May be repeated."`
	Webhook       string        `group:"Alerts" placeholder:"URL" help:"Where notifications are posted. It is a secret, so prefer the variable or the file."`
	WebhookFile   string        `group:"Alerts" placeholder:"FILE" help:"A file that holds that URL."`
	WebhookFormat string        `group:"Alerts" placeholder:"FORMAT" help:"json, slack, pagerduty or alertmanager (default: json, except for Slack's and PagerDuty's own hosts)."`
	CheckEvery    time.Duration `group:"Alerts" placeholder:"TIME" help:"The time between checks of the broker and its queues (default: 5s)."`

	StuckUndelivered span `group:"Alerts" placeholder:"TIME" help:"How long a message may wait in its queue before it is stuck (default: 5m)."`
	StuckUnanswered  span `group:"Alerts" placeholder:"TIME" help:"How long a consumer may hold one (default: 5m)."`
	StuckDeliveries  *int `group:"Alerts" placeholder:"N" help:"How many deliveries make a redelivery loop (default: 10)."`
}

func (f *alertFlags) configure(s *config.Settings) (err error) {
	s.Stuck = stuck.Thresholds{Undelivered: time.Duration(f.StuckUndelivered), Unanswered: time.Duration(f.StuckUnanswered)}
	if f.StuckUndelivered == config.Unlimited || f.StuckUnanswered == config.Unlimited {
		return errors.New("a --stuck-… time cannot be unlimited; to silence its alert, use --alert stuck=off")
	}
	if f.StuckDeliveries != nil {
		if s.Stuck.Deliveries = *f.StuckDeliveries; *f.StuckDeliveries < 2 {
			return errors.New("--stuck-deliveries must be at least 2")
		}
	}
	s.Alerts = config.Alerts{Thresholds: f.Alert, Format: f.WebhookFormat, CheckEvery: f.CheckEvery}
	s.Alerts.Webhook, err = secret("webhook", f.WebhookFile, f.Webhook)
	return err
}
