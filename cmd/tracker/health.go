package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"
)

// healthCommand is for a container, which has no other HTTP client.
type healthCommand struct {
	configFlag
	Listen  string `default:"127.0.0.1:8080" placeholder:"ADDRESS" help:"Where the server listens (default: ${default})."`
	TLSCert string `name:"tls-cert" placeholder:"FILE" help:"Set if the server has it, and so speaks HTTPS."`
}

func (c *healthCommand) Run(ctx context.Context) error {
	host, port, err := splitListen(c.Listen)
	if err != nil {
		return err
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http://"
	if c.TLSCert != "" {
		scheme = "https://"
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+net.JoinHostPort(host, port)+"/readyz", nil)
	if err != nil {
		return err
	}
	// The certificate is for the server's public name, not for this address, and the probe sends nothing secret.
	direct := http.Client{Timeout: 4 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	answer, err := direct.Do(r)
	if err != nil {
		return fmt.Errorf("the server does not answer: %w", err)
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("the server is not ready: it answered %s", answer.Status)
	}
	return nil
}
