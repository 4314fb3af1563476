// Package management reads queues and bindings from RabbitMQ's management API. It never changes anything.
package management

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/secreturl"
)

const (
	timeout = 15 * time.Second
	// maxAnswer is room for some hundreds of thousands of queues or bindings.
	maxAnswer = 128 << 20
)

var (
	// ErrNotFound marks a vhost, queue or exchange that the broker does not have.
	ErrNotFound = errors.New("not found")
	// ErrDenied marks a login that the broker refused, or a user who lacks the tag or permission.
	ErrDenied = errors.New("check the password, and that the user has the management tag and access to the vhost")
)

// Options are a Client's settings beyond its URL.
type Options struct {
	// AMQP is the broker's AMQP URL. Its user and password serve if the management URL has none.
	AMQP string
	// TLS is used for an https URL. Nil trusts the system's roots.
	TLS *tls.Config
}

// Client calls one broker's management API. It is safe for concurrent use.
type Client struct {
	root  string
	login *url.Userinfo
	http  *http.Client
}

// New checks a URL such as http://broker:15672. It does not connect.
func New(rawURL string, options Options) (*Client, error) {
	root, err := secreturl.Parse(rawURL, "http", "https")
	if err != nil {
		return nil, fmt.Errorf("the management URL must look like http://host:15672: %w", err)
	}
	login := root.User
	if broker, err := secreturl.Parse(options.AMQP, "amqp", "amqps"); login == nil && err == nil {
		login = broker.User
	}
	if login == nil {
		login = url.UserPassword("guest", "guest") // What an AMQP URL without a user means.
	}
	// People paste the address of the management page, or of the API itself.
	base := url.URL{Scheme: root.Scheme, Host: root.Host, Path: strings.TrimSuffix(strings.TrimRight(root.Path, "/"), "/api")}
	return &Client{root: base.String(), login: login, http: &http.Client{
		Timeout: timeout,
		// Calls are rare, and without idle connections there is nothing to close.
		Transport:     &http.Transport{TLSClientConfig: options.TLS, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// get decodes the answer for the path that segments make below /api.
func get[T any](ctx context.Context, c *Client, query string, segments ...string) (T, error) {
	var result T
	path := "/api"
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	fail := func(err error) (T, error) { return result, fmt.Errorf("management API %s%s: %w", c.root, path, err) }
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.root+path+"?"+query, nil)
	if err != nil {
		return fail(err)
	}
	password, _ := c.login.Password()
	request.SetBasicAuth(c.login.Username(), password)
	answer, err := c.http.Do(request)
	if err != nil {
		return fail(errors.Unwrap(err))
	}
	defer answer.Body.Close()
	switch answer.StatusCode {
	case http.StatusOK:
	case http.StatusServiceUnavailable:
		if segments[0] != "health" { // A failed health check answers so, with its findings.
			return fail(fmt.Errorf("it answered %s", answer.Status))
		}
	case http.StatusNotFound:
		return fail(ErrNotFound)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fail(fmt.Errorf("user %q was refused: %w", c.login.Username(), ErrDenied))
	default:
		return fail(fmt.Errorf("it answered %s", answer.Status))
	}
	if err := json.NewDecoder(io.LimitReader(answer.Body, maxAnswer)).Decode(&result); err != nil {
		return fail(fmt.Errorf("the answer is not RabbitMQ's: %w", err))
	}
	return result, nil
}
