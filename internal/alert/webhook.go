package alert

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/secreturl"
)

const sendLimit = 5 * time.Second

// Format is the shape of a webhook's requests.
type Format string

// The formats.
const (
	FormatJSON         Format = "json"
	FormatSlack        Format = "slack"
	FormatPagerDuty    Format = "pagerduty"
	FormatAlertmanager Format = "alertmanager"
)

// Webhook is where notifications go. Its URL is a secret, and no error or page shows any part of it.
type Webhook struct {
	// Name tells it from other receivers, across restarts too. That of --webhook is empty.
	Name                        string
	Format                      Format
	url, environment, dashboard string
	routingKey                  string
	client                      *http.Client
}

// SendError is a failure to reach the webhook.
type SendError struct{ Why string }

func (e *SendError) Error() string { return "the webhook " + e.Why }

// NewWebhook checks the settings, and sends nothing. An empty format is JSON, except for Slack's and PagerDuty's own hosts.
// dashboard, the address that links start with, may be empty.
func NewWebhook(rawURL string, format Format, environment, dashboard string) (*Webhook, error) {
	address, err := parseWebURL(rawURL)
	if err != nil {
		return nil, fmt.Errorf("the webhook's URL %w", err)
	}
	w := &Webhook{Format: Format(strings.ToLower(strings.TrimSpace(string(format)))), environment: environment}
	byHost := map[string]Format{"hooks.slack.com": FormatSlack, "events.pagerduty.com": FormatPagerDuty, "events.eu.pagerduty.com": FormatPagerDuty}
	// PagerDuty's other paths are for integrations that take any JSON.
	if byHost := byHost[strings.ToLower(address.Hostname())]; byHost != FormatPagerDuty || strings.HasPrefix(address.Path, "/v2/") {
		w.Format = cmp.Or(w.Format, byHost)
	}
	switch w.Format = cmp.Or(w.Format, FormatJSON); w.Format {
	case FormatJSON, FormatSlack:
	case FormatPagerDuty:
		query := address.Query()
		if w.routingKey = strings.TrimSpace(query.Get("routing_key")); w.routingKey == "" {
			return nil, errors.New("the pagerduty format needs the integration key in its URL, as in https://events.pagerduty.com/v2/enqueue?routing_key=KEY")
		}
		query.Del("routing_key")
		address.RawQuery = query.Encode()
	case FormatAlertmanager:
		if !strings.HasSuffix(strings.TrimRight(address.Path, "/"), "/alerts") {
			address = address.JoinPath("api/v2/alerts")
		}
	default:
		return nil, fmt.Errorf("%.60q is not a webhook format; use json, slack, pagerduty or alertmanager", w.Format)
	}
	if dashboard != "" {
		root, err := parseWebURL(dashboard)
		if err != nil {
			return nil, fmt.Errorf("the dashboard's URL %w", err)
		}
		dashboard = strings.TrimRight((&url.URL{Scheme: root.Scheme, Host: root.Host, Path: root.Path}).String(), "/")
	}
	w.url, w.dashboard, w.client = address.String(), dashboard, &http.Client{
		Timeout: sendLimit, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		// A redirect would turn the POST into a GET, and seem to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return w, nil
}

func parseWebURL(text string) (*url.URL, error) {
	address, err := secreturl.ParseHidden(text, "http", "https")
	if err != nil {
		return nil, fmt.Errorf("must look like https://host/path: %w", err)
	}
	return address, nil
}

func (w *Webhook) send(ctx context.Context, n *Notification) error {
	switch w.Format {
	case FormatSlack:
		return post(ctx, w, slackMessage{slackText(w.payload(n))})
	case FormatAlertmanager:
		return post(ctx, w, w.alertmanagerAlerts(n))
	case FormatPagerDuty:
		// An event that is sent twice changes nothing, so a failure part of the way is mended by sending them all again.
		for _, event := range w.pagerDutyEvents(n) {
			if err := post(ctx, w, event); err != nil {
				return err
			}
		}
		return nil
	default:
		return post(ctx, w, *w.payload(n))
	}
}

func post[T Payload | slackMessage | pagerDutyEvent | []alertmanagerAlert](ctx context.Context, w *Webhook, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return &SendError{"has a URL that cannot be used"}
	}
	request.Header.Set("Content-Type", "application/json")
	answer, err := w.client.Do(request)
	if err != nil {
		return &SendError{secreturl.Unanswered(err, sendLimit)}
	}
	defer answer.Body.Close()
	if answer.StatusCode/100 != 2 {
		return &SendError{fmt.Sprintf("answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))}
	}
	return nil
}
