package query

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/timetext"
	"github.com/tracker/tracker/internal/verdict"
)

// ThresholdNames lists the parameters that say when a message is stuck.
func ThresholdNames() []string { return []string{"undelivered", "unanswered", "deliveries"} }

// ParseThresholds reads them. One that is absent or blank is zero, for the configured one.
func ParseThresholds(query url.Values) (t stuck.Thresholds, err error) {
	for i, limit := range []*time.Duration{&t.Undelivered, &t.Unanswered} {
		name := ThresholdNames()[i]
		text := strings.TrimSpace(query.Get(name))
		if text == "" {
			continue
		}
		if *limit, err = timetext.ParseDuration(text); err != nil || *limit == 0 {
			return t, refusal.BadField(name, "%s: %.60q is not a length of time above zero, such as 90s or 5 minutes", name, text)
		}
	}
	if text := strings.TrimSpace(query.Get("deliveries")); text != "" {
		if t.Deliveries, err = strconv.Atoi(text); err != nil || t.Deliveries < 2 {
			return t, refusal.BadField("deliveries", "deliveries: %.60q is not a whole number from 2 up", text)
		}
	}
	return t, nil
}

// Stuck looks for stuck messages. A zero threshold is the configured one.
func (r *Reader) Stuck(ctx context.Context, thresholds stuck.Thresholds) (*stuck.Report, error) {
	r.catchUp(ctx)
	report, err := r.parts.Stuck.Look(ctx, thresholds)
	if err == nil {
		report = report.In(r.scope)
		report.Coverage = verdict.Worst(r.parts.Health.Read(ctx).Evidence, report.Coverage)
	}
	return report, err
}

// StuckThresholds are the configured ones.
func (r *Reader) StuckThresholds() stuck.Thresholds { return r.parts.Stuck.Thresholds() }

// Checkup grades the routes.
func (r *Reader) Checkup() checkup.Report { return r.parts.Checkup.ReportIn(r.scope, time.Now()) }

func (r *Reader) alerts() alert.View { return r.parts.Alerts.In(r.scope) }

// Alerts lists every alert.
func (r *Reader) Alerts() []alert.Alert { return r.alerts().Alerts() }

// Firing lists the alerts that are firing.
func (r *Reader) Firing() []alert.Instance { return r.alerts().Firing() }

// Silences lists those in force.
func (r *Reader) Silences() []alert.Silence { return r.alerts().Silences() }

// Notifications lists what has been sent to the webhook, newest first.
func (r *Reader) Notifications() []alert.Notification { return r.alerts().History() }

// WebhookFormat is empty if there is no webhook.
func (r *Reader) WebhookFormat() alert.Format { return r.alerts().Format() }
