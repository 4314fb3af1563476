package alert

import (
	"cmp"
	"time"
)

// firingFor is how long Alertmanager is told that an alert will fire. Left to itself it would resolve one after five
// minutes of silence, which is all that it hears while Tracker is down.
const firingFor = 30 * 24 * time.Hour

// alertmanagerAlert is an item of a request to Alertmanager's API v2.
type alertmanagerAlert struct {
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     time.Time         `json:"startsAt"`
	EndsAt       time.Time         `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL,omitempty"`
}

// alertmanagerAlerts fires a critical alert beside its warning. Labels identify an alert there, so ending the warning would notify "resolved".
func (w *Webhook) alertmanagerAlerts(n *Notification) (alerts []alertmanagerAlert) {
	ends := n.At.Time().Add(map[Status]time.Duration{Firing: firingFor, Test: time.Minute, Announced: time.Hour}[n.Status])
	for _, c := range n.changes() {
		for _, severity := range map[Level][]string{OK: {"info"}, Warning: {"warning"}, Critical: {"warning", "critical"}}[c.Level] {
			labels := map[string]string{"alertname": cmp.Or(string(n.Alert), "test"), "service": "tracker", "severity": severity}
			if n.Status == Announced {
				labels["event"] = c.Incident // Without it, a second event in the same queue would pass for the first.
			}
			for name, value := range map[string]string{"environment": w.environment, "vhost": c.Place.VHost, c.Place.Kind(): c.Place.Name} {
				if value != "" {
					labels[name] = value
				}
			}
			if c.Place.Addressed != "" {
				labels["queue"] = c.Place.Addressed
			}
			alerts = append(alerts, alertmanagerAlert{labels, map[string]string{"summary": c.Summary}, c.Since.Time(), ends, w.link(n, c.Place)})
		}
	}
	return alerts
}
