package alert

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"
	"unicode"
)

const sendLimit = 5 * time.Second

// Format is the shape of a webhook's requests.
type Format string

// The formats.
const (
	FormatJSON  Format = "json"
	FormatSlack Format = "slack"
)

// Webhook is where notifications go. Its URL is a secret, and no error or page shows any part of it.
type Webhook struct {
	Format                      Format
	url, environment, dashboard string
	client                      *http.Client
}

// SendError is a failure to reach the webhook.
type SendError struct{ Why string }

func (e *SendError) Error() string { return "the webhook " + e.Why }

// NewWebhook checks the settings, and sends nothing. An empty format is Slack's for Slack's own host, and else JSON.
// dashboard, the address that links start with, may be empty.
func NewWebhook(rawURL string, format Format, environment, dashboard string) (*Webhook, error) {
	address, err := parseWebURL(rawURL)
	if err != nil {
		return nil, fmt.Errorf("the webhook's URL %w", err)
	}
	switch format = Format(strings.ToLower(strings.TrimSpace(string(format)))); {
	case format == "" && strings.EqualFold(address.Hostname(), "hooks.slack.com"):
		format = FormatSlack
	case format != "" && format != FormatJSON && format != FormatSlack:
		return nil, fmt.Errorf("%.60q is not a webhook format; use json or slack", format)
	}
	if dashboard != "" {
		root, err := parseWebURL(dashboard)
		if err != nil {
			return nil, fmt.Errorf("the dashboard's URL %w", err)
		}
		dashboard = strings.TrimRight((&url.URL{Scheme: root.Scheme, Host: root.Host, Path: root.Path}).String(), "/")
	}
	return &Webhook{cmp.Or(format, FormatJSON), address.String(), environment, dashboard, &http.Client{
		Timeout: sendLimit, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		// A redirect would turn the POST into a GET, and seem to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func parseWebURL(text string) (*url.URL, error) {
	address, err := url.Parse(strings.TrimSpace(text))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" {
		return nil, errors.New("must look like https://host/path")
	}
	return address, nil
}

// Payload is the body of a request in FormatJSON.
type Payload struct {
	// ID is the same in every try of one notification.
	ID          string    `json:"id"`
	Status      Status    `json:"status"`
	Environment string    `json:"environment"`
	Alert       Name      `json:"alert"`
	Level       Level     `json:"level"`
	Summary     string    `json:"summary"`
	Queues      []string  `json:"queues,omitempty"`
	Value       *float64  `json:"value"`
	Threshold   float64   `json:"threshold"`
	Unit        Unit      `json:"unit"`
	At          time.Time `json:"at"`
	Since       time.Time `json:"since"`
	Link        string    `json:"link,omitempty"`
}

func (w *Webhook) body(n *Notification) ([]byte, error) {
	p := Payload{n.ID, n.Status, w.environment, n.Alert, n.Level, n.Summary, n.Queues, n.Value, n.Threshold, n.Unit, n.At.Time(), n.Since.Time(), ""}
	if w.dashboard != "" {
		p.Link = w.dashboard + n.Path
	}
	if w.Format == FormatSlack {
		return json.Marshal(map[string]string{"text": slackText(&p)})
	}
	return json.Marshal(p)
}

func slackText(p *Payload) string {
	heading := string(p.Status)
	if p.Status == Firing {
		heading = string(p.Level)
	}
	text := "*" + strings.ToUpper(heading) + "*"
	if p.Environment != "" {
		text += " in " + slackCode(p.Environment)
	}
	text += "\n" + p.Summary
	for i, queue := range p.Queues {
		if i == 0 {
			text += "\nQueues:"
		}
		text += " " + slackCode(queue)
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

func (w *Webhook) send(ctx context.Context, n *Notification) error {
	body, err := w.body(n)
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
		return &SendError{withoutAddress(err)}
	}
	defer answer.Body.Close()
	if answer.StatusCode/100 != 2 {
		return &SendError{fmt.Sprintf("answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))}
	}
	return nil
}

// withoutAddress names a failure's kind. Its own text would quote the URL, or the host.
func withoutAddress(err error) string {
	var errno syscall.Errno
	switch failure, _ := errors.AsType[net.Error](err); {
	case errors.As(err, new(*net.DNSError)):
		return "has a host name that does not resolve"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "has a certificate that is not trusted"
	case failure != nil && failure.Timeout():
		return "did not answer within " + sendLimit.String()
	case errors.As(err, &errno):
		return "cannot be reached: " + errno.Error()
	default:
		return "gave no HTTP answer; check the URL's scheme and port"
	}
}
