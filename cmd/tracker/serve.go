package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/app"
	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/pattern"
)

type serveCommand struct {
	brokerFlags
	Node           string        `placeholder:"NAME" help:"This node's name among those that share --ledger (default: the host's name)."`
	Name           string        `placeholder:"NAME" help:"The environment's name, such as production, shown on every page."`
	Retry          string        `default:"${retry}" placeholder:"STEPS" help:"The delay and batch size of each re-send, or none (default: ${default})."`
	ConfirmTimeout time.Duration `default:"30s" help:"How long a publish may go unanswered before it counts as lost."`
	LogLevel       slog.Level    `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (default: ${default})."`
	CPUProfile     string        `name:"cpu-profile" placeholder:"FILE" help:"Write a CPU profile of the whole run, for go tool pprof."`

	Listen       string   `group:"Dashboard and API" default:"127.0.0.1:8080" placeholder:"ADDRESS" help:"Where they listen (default: ${default})."`
	Host         []string `group:"Dashboard and API" placeholder:"NAME" help:"A name that they answer to, besides localhost and IP addresses. May be repeated."`
	PublicURL    string   `group:"Dashboard and API" name:"public-url" placeholder:"URL" help:"Their address behind a reverse proxy, with its path if it has one."`
	TrustedProxy []string `group:"Dashboard and API" placeholder:"ADDRESS" help:"A reverse proxy's address or network, whose forwarded headers are believed. May be repeated."`
	Mask         []string `group:"Dashboard and API" placeholder:"FIELD" help:"A field or header to mask, besides passwords, tokens and card numbers. May be repeated."`
	Link         []string `group:"Dashboard and API" sep:"none" placeholder:"LABEL=URL" help:"A link from each message to logs or traces, with placeholders such as {correlation_id}. May be repeated."`
	TLSCert      string   `group:"Dashboard and API" name:"tls-cert" placeholder:"FILE" help:"A PEM certificate, to serve HTTPS. A renewed one is picked up."`
	TLSKey       string   `group:"Dashboard and API" name:"tls-key" placeholder:"FILE" help:"The certificate's key."`

	accessFlags
	tapFlags
	alertFlags

	Retain         span         `group:"Storage" placeholder:"TIME" help:"How long a message is kept after its last event, or unlimited (default: 7d). A held one is always kept."`
	RetainFailures span         `group:"Storage" placeholder:"TIME" help:"The same for dead, rejected and killed ones (default: 30d)."`
	MaxSize        size         `group:"Storage" placeholder:"SIZE" help:"The ledger's size past which the oldest messages go, or unlimited (default: 10GiB)."`
	NoContent      pattern.List `group:"Storage" placeholder:"EXCHANGE" help:"A pattern of exchanges whose messages are recorded without properties or body, unless held. May be repeated."`
	BackupDir      string       `group:"Storage" placeholder:"DIR" help:"A folder for scheduled backups, best on another disk."`
	BackupEvery    span         `group:"Storage" placeholder:"TIME" help:"The time between them (default: 6h)."`
	BackupKeep     *int         `group:"Storage" placeholder:"N" help:"How many are kept (default: 4)."`
}

func (c *serveCommand) Run(ctx context.Context, in *invocation) (err error) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	p, err := c.plan(in.file)
	if err != nil {
		return err
	}
	log := p.settings.Logger
	in.logOverridden(log)
	if exists, _ := ledger.Exists(ctx, c.unusedData); c.Ledger != "" && exists {
		log.Warn("the ledger in this folder is not used; unless `tracker copy` has moved it, the messages that it holds are not in the database", "folder", c.unusedData)
	}
	defer runtime.KeepAlive(heapFloor())
	if c.CPUProfile != "" {
		profile, err := os.Create(c.CPUProfile)
		if err != nil {
			return fmt.Errorf("--cpu-profile: %w", err)
		}
		defer profile.Close()
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	// Listening comes first, so that a start that is going to fail has taken nothing off a queue.
	listener, err := listen(ctx, c.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	local := localURL(listener)
	if p.secure != nil {
		listener, local = tls.NewListener(listener, p.secure), strings.Replace(local, "http", "https", 1)
	}
	p.settings.Alerts.DashboardURL = cmp.Or(strings.TrimSpace(c.PublicURL), local)
	t, err := app.Open(ctx, p.settings)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close()) }()

	handler, err := t.Handler(p.site)
	if err != nil {
		return err
	}
	fmt.Println("Tracker is listening on", local)
	if address := t.TapAddr(); address != nil {
		fmt.Println("The wire tap is listening on", address)
	}
	// A full disk must not keep the dashboard from those who are signed in.
	if err := c.offerSignIn(ctx, t, p.settings.Alerts.DashboardURL); err != nil {
		log.Error("cannot make a sign-in link", "error", err)
	}
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	served := make(chan error, 1)
	go func() { served <- serveHTTP(serving, listener, handler, log) }()
	for ctx.Err() == nil && t.Err() == nil {
		select {
		case <-hangups:
			in.reload(ctx, t, log)
		case err := <-served:
			return err
		case <-t.Done(): // A part has failed, and Close returns its error.
		case <-ctx.Done():
			log.Info("stopping; a second signal stops at once")
		}
	}
	// Requests are served meanwhile: a load balancer must see /readyz fail, and a client's handler may call the API.
	t.Drain()
	stopServing()
	return <-served
}

// heapFloor is memory that the collector counts, and that is never used. It runs each time the heap has doubled,
// which for a heap as small as ours would be a sixth of a replay's work.
func heapFloor() (pieces [32][]byte) {
	// The runtime clears the whole of a piece that overlaps used memory, and the system must then provide it.
	for i := range pieces {
		pieces[i] = make([]byte, 1<<20)
	}
	return pieces
}

// plan is what a server starts with.
type plan struct {
	settings config.Settings
	site     app.Site
	secure   *tls.Config
}

// plan reads and checks the flags and the files that they name. It starts nothing. file may be nil.
func (c *serveCommand) plan(file *config.File) (p plan, err error) {
	defer func() { err = file.Locate(err) }()
	if p.settings, err = c.settings(); err != nil {
		return p, err
	}
	if file != nil {
		p.settings.Sections = file.Sections
	}
	p.site = app.Site{Hosts: c.Host, PublicURL: c.PublicURL, TrustedProxies: c.TrustedProxy}
	host, _, badListen := splitListen(c.Listen)
	if host != "" && net.ParseIP(host) == nil {
		p.site.Hosts = append(p.site.Hosts, host)
	}
	if p.site.OIDC, err = c.oidc(); err != nil {
		return p, err
	}
	p.secure, err = serverTLS("tls", c.TLSCert, c.TLSKey, p.settings.Logger)
	return p, cmp.Or(err, p.site.Check(p.settings.Sections.TeamGroups().HaveGroups()), app.Check(p.settings), badListen)
}

func (c *serveCommand) settings() (config.Settings, error) {
	s, err := c.brokerFlags.settings()
	if err != nil {
		return s, err
	}
	s.Name, s.Retry, s.ConfirmTimeout = strings.TrimSpace(c.Name), c.Retry, c.ConfirmTimeout
	s.Member = ledger.Member{Name: strings.TrimSpace(c.Node), Release: config.Version, Priority: ledger.Preferred}
	s.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel}))
	s.Retention = ledger.Retention{Age: time.Duration(c.Retain), FailureAge: time.Duration(c.RetainFailures), Bytes: int64(c.MaxSize)}
	s.Backups = config.Backups{Dir: c.BackupDir, Every: time.Duration(c.BackupEvery)}
	if c.BackupKeep != nil {
		// Elsewhere 0 often means all, and here it would mean the default.
		if s.Backups.Keep = *c.BackupKeep; *c.BackupKeep < 1 {
			return s, errors.New("--backup-keep must be at least 1")
		}
	}
	s.NoContent, s.ReadOnly, s.Mask = texts(c.NoContent), c.ReadOnly, c.Mask
	s.Links = strings.FieldsFunc(strings.Join(c.Link, "\n"), func(r rune) bool { return r == '\n' || r == '\r' })
	if s.Tokens, err = c.tokens(); err != nil {
		return s, err
	}
	s.Tap, err = c.tapConfig(s.Logger)
	err = errors.Join(err, c.configure(&s))
	return s, err
}

// offerSignIn prints a link only while there is no other way in, because logs are read by more people than should be admins.
func (c *serveCommand) offerSignIn(ctx context.Context, t *app.App, dashboardURL string) error {
	flags := fmt.Sprintf("--ledger URL --url %s", dashboardURL)
	if c.Ledger == "" {
		flags = fmt.Sprintf("--data %q", c.Data)
		if err := os.WriteFile(filepath.Join(c.Data, addressFile), []byte(dashboardURL+"\n"), 0o600); err != nil {
			return err
		}
	}
	signedIn, err := t.AnyoneSignedIn(ctx)
	if err != nil {
		return err
	}
	hasUsers, err := t.HasUsers(ctx)
	if err != nil {
		return err
	}
	if !signedIn && !hasUsers && c.OIDCIssuer == "" {
		link, err := t.SignInLink(ctx, dashboardURL, actor.Actor{Name: "admin", Role: actor.Admin})
		if err != nil {
			return err
		}
		fmt.Println("Sign in, once and within an hour, at", link)
	}
	fmt.Println("For a link in a person's own name, run: tracker sign-in NAME", flags)
	return nil
}
