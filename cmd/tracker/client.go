package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/secreturl"
	"github.com/tracker/tracker/web/api"
)

// client is the flags of a command that works through a server's API, and the calls that it makes.
type client struct {
	URL       string  `group:"Server" default:"http://127.0.0.1:8080" placeholder:"URL" help:"The dashboard's address (default: ${default})."`
	Token     string  `group:"Server" placeholder:"TOKEN" help:"An API token. Prefer the variable or a file, because other users can see a flag."`
	TokenFile string  `group:"Server" placeholder:"FILE" help:"A file with the token, in place of --token."`
	URLCAFile string  `group:"Server" name:"url-ca-file" placeholder:"FILE" help:"PEM certificates to trust for --url, in place of the system's."`
	View      *string `group:"Server" placeholder:"TEAM" help:"See and act on one team's messages alone."`

	bearer    string
	transport http.RoundTripper

	// warned means that an answer has been called incomplete.
	warned bool
}

// prepare reads the token once, because its file may be a pipe.
func (c *client) prepare() (err error) {
	if c.bearer != "" {
		return nil
	}
	c.URL = strings.TrimRight(strings.TrimSpace(c.URL), "/")
	if base, err := secreturl.Parse(c.URL, "http", "https"); err != nil || base.RawQuery != "" {
		return errors.New("--url must be the dashboard's address, such as http://127.0.0.1:8080")
	}
	if c.View != nil && strings.TrimSpace(*c.View) == "" {
		return errors.New("--view is empty; name a team, or leave it out to see all of yours")
	}
	if c.URLCAFile != "" {
		authorities, err := readAuthorities("--url-ca-file", c.URLCAFile)
		if err != nil {
			return err
		}
		c.transport = trusting(authorities)
	}
	if c.bearer, err = secret("token", c.TokenFile, c.Token); err == nil && c.bearer == "" {
		err = errors.New("there is no API token; make one with `tracker token create NAME --role operator`, and set TRACKER_TOKEN")
	}
	return err
}

// open makes a call and returns the body of its answer, which the caller closes.
func (c *client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	if err := c.prepare(); err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(ctx, method, c.URL+api.Root+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", "Bearer "+c.bearer)
	r.Header.Set("Accept", "application/json")
	if c.View != nil {
		r.Header.Set(api.TeamHeader, *c.View)
	}
	// A followed redirect would turn a POST into a GET, and report that as its result.
	direct := http.Client{Transport: c.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	answer, err := direct.Do(r)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, c.unanswered(method, failure.Err)
	}
	if why := answer.Header.Get(api.IncompleteHeader); why != "" && !c.warned {
		c.warned = true
		_, _ = fmt.Fprintf(os.Stderr, "warning: this may be incomplete: %s\n", printable(why))
	}
	if answer.StatusCode == http.StatusOK {
		return answer.Body, nil
	}
	defer answer.Body.Close()
	var failure api.Failure
	if json.UnmarshalRead(io.LimitReader(answer.Body, 1<<20), &failure) != nil || failure.Error == "" {
		return nil, fmt.Errorf("%s answered %s; is --url the address of Tracker's dashboard?", c.URL, answer.Status)
	}
	return nil, &refusal.Error{Text: failure.Error, Code: failure.Code}
}

func (c *client) unanswered(method string, err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted (%w); give its authority with --url-ca-file", c.URL, err)
	}
	if network, ok := errors.AsType[*net.OpError](err); method == http.MethodGet || ok && network.Op == "dial" {
		return fmt.Errorf("cannot reach Tracker at %s (%w); is it running, and is --url right?", c.URL, err)
	}
	return fmt.Errorf("no answer came from %s (%w), so it may have acted; `tracker jobs` shows what it has done", c.URL, err)
}

func call[T any](ctx context.Context, c *client, method, path string, body []byte) (T, error) {
	var result T
	answer, err := c.open(ctx, method, path, body)
	if err != nil {
		return result, err
	}
	defer answer.Close()
	if err := json.UnmarshalRead(answer, &result); err != nil {
		return result, fmt.Errorf("the answer from %s cannot be read: %w", c.URL, err)
	}
	return result, nil
}

func get[T any](ctx context.Context, c *client, path string, query url.Values) (T, error) {
	return call[T](ctx, c, http.MethodGet, path+"?"+query.Encode(), nil)
}

func post[T, Request any](ctx context.Context, c *client, path string, asked Request) (result T, err error) {
	body, err := json.Marshal(asked)
	if err != nil {
		return result, err
	}
	return call[T](ctx, c, http.MethodPost, path, body)
}
