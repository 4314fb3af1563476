package alert

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
)

// A payload lists this many places, and Slack's text fewer. Each says how many more there are.
const listedPlaces, slackPlaces = 500, 10

// Payload is the body of a request in FormatJSON. Its figures are those of the worst place.
type Payload struct {
	// ID is the same in every try of one notification.
	ID          string         `json:"id"`
	Status      Status         `json:"status"`
	Environment string         `json:"environment"`
	Alert       Name           `json:"alert"`
	Level       Level          `json:"level"`
	Summary     string         `json:"summary"`
	Queues      []string       `json:"queues,omitempty"`
	Value       *float64       `json:"value"`
	Threshold   float64        `json:"threshold"`
	Unit        Unit           `json:"unit"`
	At          time.Time      `json:"at"`
	Since       time.Time      `json:"since"`
	Link        string         `json:"link,omitempty"`
	Places      []PlacePayload `json:"places,omitempty"`
	MorePlaces  int            `json:"more_places,omitempty"`
}

// PlacePayload is an alert's news in one queue or exchange. It names both for the default exchange's publishes to a team's queue.
type PlacePayload struct {
	VHost     string    `json:"vhost"`
	Queue     string    `json:"queue,omitempty"`
	Exchange  string    `json:"exchange,omitempty"`
	Level     Level     `json:"level"`
	Summary   string    `json:"summary"`
	Value     *float64  `json:"value"`
	Threshold float64   `json:"threshold"`
	Since     time.Time `json:"since"`
	Link      string    `json:"link,omitempty"`
}

func (w *Webhook) payload(n *Notification) *Payload {
	p := &Payload{
		ID: n.ID, Status: n.Status, Environment: w.environment, Alert: n.Alert, Level: n.Level, Summary: n.Summary, Queues: n.Queues,
		Value: n.Value, Threshold: n.Threshold, Unit: n.Unit, At: n.At.Time(), Since: n.Since.Time(), Link: w.link(n, topology.Destination{}),
	}
	p.Places, p.MorePlaces = w.places(n, n.Changes)
	return p
}

func (w *Webhook) places(n *Notification, changes []Change) (places []PlacePayload, more int) {
	for _, c := range changes[:min(len(changes), listedPlaces)] {
		place := PlacePayload{c.Place.VHost, c.Place.Name, "", c.Level, c.Summary, c.Value, c.Threshold, c.Since.Time(), w.link(n, c.Place)}
		if c.Place.IsExchange {
			place.Queue, place.Exchange = c.Place.Addressed, place.Queue
		}
		if c.Place.Name != "" {
			places = append(places, place)
		}
	}
	return places, max(len(changes)-listedPlaces, 0)
}

// link leads to a queue's own page, or else to the alert's.
func (w *Webhook) link(n *Notification, place topology.Destination) string {
	switch {
	case w.dashboard == "":
		return ""
	case n.Status == Announced || place.Name == "" || place.IsExchange || place.Name == ledger.NoQueue:
		return w.dashboard + n.Path
	default:
		return w.dashboard + "/queue?" + url.Values{"vhost": {place.VHost}, "queue": {place.Name}}.Encode()
	}
}

type slackMessage struct {
	Text string `json:"text"`
}

func slackText(p *Payload) string {
	heading := string(p.Status)
	if p.Status == Firing {
		heading = string(p.Level)
	}
	summary := func(text string) string { return text }
	if p.Status == Announced {
		heading, summary = strings.ReplaceAll(string(p.Alert), "-", " "), slackCode
	}
	text := "*" + strings.ToUpper(heading) + "*"
	if p.Environment != "" {
		text += " in " + slackCode(p.Environment)
	}
	if len(p.Places) == 0 {
		text += "\n" + summary(p.Summary)
	}
	for _, place := range p.Places[:min(len(p.Places), slackPlaces)] {
		text += "\n" + summary(place.Summary) + " in " + slackCode(cmp.Or(place.Queue, place.Exchange))
		if place.VHost != "/" {
			text += ", vhost " + slackCode(place.VHost)
		}
	}
	if more := len(p.Places) + p.MorePlaces - slackPlaces; more > 0 {
		text += fmt.Sprintf("\nAnd in %d more", more)
	}
	if p.Link != "" {
		text += "\n<" + slackEscape(p.Link) + "|Open in Tracker>"
	}
	return text
}

func slackEscape(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
}

// slackCode sets a user's text as code, in which nothing is markup. Slack cannot escape what would end that, so it is replaced.
func slackCode(text string) string {
	return "`" + slackEscape(strings.Map(func(r rune) rune {
		if r == '`' || !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)) + "`"
}
