package alert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
)

// pagerDutySummary is the most bytes that the Events API takes in a summary.
const pagerDutySummary = 1024

// pagerDutyEvent is a request to PagerDuty's Events API v2.
type pagerDutyEvent struct {
	RoutingKey string            `json:"routing_key"`
	Action     string            `json:"event_action"`
	DedupKey   string            `json:"dedup_key"`
	Payload    *pagerDutyPayload `json:"payload,omitempty"`
	Client     string            `json:"client,omitempty"`
	ClientURL  string            `json:"client_url,omitempty"`
}

type pagerDutyPayload struct {
	Summary   string    `json:"summary"`
	Source    string    `json:"source"`
	Severity  string    `json:"severity"`
	Timestamp time.Time `json:"timestamp"`
	Component string    `json:"component,omitempty"`
	Group     string    `json:"group,omitempty"`
	Class     Name      `json:"class,omitempty"`
	Details   struct {
		Places     []PlacePayload `json:"places,omitempty"`
		MorePlaces int            `json:"more_places,omitempty"`
	} `json:"custom_details"`
}

// pagerDutyEvents makes one incident of the alerts that were first notified together, and resolves it with the last of them.
// A later alert gets an incident of its own, since one that is open would not page again.
func (w *Webhook) pagerDutyEvents(n *Notification) (events []pagerDutyEvent) {
	var keys []string
	incidents := map[string][]Change{}
	for _, c := range n.changes() {
		if incidents[c.Incident] == nil {
			keys = append(keys, c.Incident)
		}
		incidents[c.Incident] = append(incidents[c.Incident], c)
	}
	for _, key := range keys {
		if n.Status != Resolved {
			events = append(events, pagerDutyEvent{w.routingKey, "trigger", key, w.pagerDutyPayload(n, incidents[key]), "Tracker", w.link(n, topology.Destination{})})
		}
		if slices.ContainsFunc(incidents[key], func(c Change) bool { return c.Ends }) && n.Status != Firing {
			events = append(events, pagerDutyEvent{RoutingKey: w.routingKey, Action: "resolve", DedupKey: key})
		}
	}
	return events
}

func (w *Webhook) pagerDutyPayload(n *Notification, changes []Change) *pagerDutyPayload {
	worst := changes[0]
	p := &pagerDutyPayload{
		Summary: worst.Summary, Source: cmp.Or(w.environment, "tracker"), Severity: string(worst.Level), Timestamp: n.At.Time(),
		Component: worst.Place.Owner().Name, Group: worst.Place.VHost, Class: n.Alert,
	}
	if n.Status == Test || n.Status == Announced {
		p.Severity = "info"
	}
	if worst.Place.Name != "" {
		p.Summary += " in " + p.Component
	}
	if len(changes) > 1 {
		p.Summary += fmt.Sprintf(", and in %d more", len(changes)-1)
	}
	p.Summary = strings.ToValidUTF8(p.Summary[:min(len(p.Summary), pagerDutySummary)], "")
	// An event may have 512 KB.
	p.Details.Places, _ = w.places(n, changes[:min(len(changes), 50)])
	p.Details.MorePlaces = max(len(changes)-50, 0)
	return p
}
