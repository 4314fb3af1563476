package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/tracker/tracker"
)

type serveCommand struct {
	AMQP     []string `name:"amqp" sep:"none" placeholder:"URL" help:"The broker's URL. Repeat it for the nodes of one cluster."`
	AMQPFile string   `name:"amqp-file" placeholder:"FILE" help:"A file with the URLs, one a line, in place of --amqp."`
	CAFile   string   `name:"ca-file" placeholder:"FILE" help:"PEM certificates to trust for amqps and the management API, in place of the system's."`
	dataFlag
	Name string `placeholder:"NAME" help:"The environment's name, such as production, shown on every page."`

	Listen    string   `default:"127.0.0.1:8080" placeholder:"ADDRESS" help:"Where the dashboard and API listen (default: ${default})."`
	Host      []string `placeholder:"NAME" help:"A name that the dashboard answers to, besides localhost and IP addresses. May be repeated."`
	PublicURL string   `name:"public-url" placeholder:"URL" help:"The dashboard's address behind a reverse proxy, with its path if it has one."`

	Retry          string        `default:"${retry}" placeholder:"STEPS" help:"The delay and batch size of each re-send, or none (default: ${default})."`
	ConfirmTimeout time.Duration `default:"30s" help:"How long a publish may go unanswered before it counts as lost."`

	Capture        []string `placeholder:"QUEUE" help:"A dead-letter queue to empty into the ledger: QUEUE, or 'QUEUE?vhost=NAME&first=N&copy&force'. May be repeated."`
	Management     string   `placeholder:"URL" help:"The broker's management API. It uses the AMQP login unless it has its own."`
	ManagementFile string   `placeholder:"FILE" help:"A file with that URL, in place of --management."`

	LogLevel slog.Level `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (default: ${default})."`
}

func (c *serveCommand) Run(ctx context.Context) (err error) {
	config, err := c.config()
	if err != nil {
		return err
	}
	// Listening comes first, so that a start that is going to fail has taken nothing off a queue.
	listener, err := listen(ctx, c.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	t, err := tracker.Open(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close()) }()

	options := tracker.HandlerOptions{Hosts: c.Host, PublicURL: c.PublicURL}
	if host, _, _ := net.SplitHostPort(c.Listen); host != "" && net.ParseIP(host) == nil {
		options.Hosts = append(options.Hosts, host)
	}
	handler, err := t.Handler(options)
	if err != nil {
		return err
	}
	fmt.Println("Tracker is listening on", localURL(listener))
	// A full disk must not keep the dashboard from those who are signed in.
	if err := c.offerSignIn(ctx, t, cmp.Or(strings.TrimSpace(c.PublicURL), localURL(listener))); err != nil {
		config.Logger.Error("cannot make a sign-in link", "error", err)
	}
	return serveHTTP(ctx, listener, handler, config.Logger)
}

func (c *serveCommand) config() (config tracker.Config, err error) {
	config = tracker.Config{
		Data: c.Data, Name: strings.TrimSpace(c.Name), Retry: c.Retry, ConfirmTimeout: c.ConfirmTimeout, Capture: c.Capture,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel})),
	}
	urls, err := secrets("amqp", c.AMQPFile, c.AMQP...)
	if err != nil {
		return config, err
	}
	if len(urls) == 0 {
		return config, errors.New("no broker was named; give its URL with --amqp amqp://USER:PASSWORD@HOST:5672/")
	}
	// A variable holds several URLs on one line. A password may hold commas, so only one before a scheme divides them.
	config.AMQP = strings.Split(regexp.MustCompile(`(?i)[,\s]+(amqps?://)`).ReplaceAllString(strings.Join(urls, "\n"), "\n$1"), "\n")
	if config.Management, err = secret("management", c.ManagementFile, c.Management); err != nil {
		return config, err
	}
	if c.CAFile != "" {
		config.TLS, err = trusting(c.CAFile)
	}
	return config, err
}

func trusting(caFile string) (*tls.Config, error) {
	pem, err := readSmallFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--ca-file: %s holds no certificate in PEM form", caFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// offerSignIn prints a link only while nobody is signed in, because logs are read by more people than should be admins.
func (c *serveCommand) offerSignIn(ctx context.Context, t *tracker.Tracker, dashboardURL string) error {
	if err := os.WriteFile(filepath.Join(c.Data, addressFile), []byte(dashboardURL+"\n"), 0o600); err != nil {
		return err
	}
	signedIn, err := t.AnyoneSignedIn(ctx)
	if err != nil {
		return err
	}
	if !signedIn {
		link, err := t.SignInLink(ctx, dashboardURL, "admin", tracker.RoleAdmin)
		if err != nil {
			return err
		}
		fmt.Println("Sign in, once and within an hour, at", link)
	}
	fmt.Printf("For a link in a person's own name, run: tracker sign-in NAME --data %q\n", c.Data)
	return nil
}
