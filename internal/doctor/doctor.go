// Package doctor checks that a server could work with the given settings, and says what is missing.
//
// It takes no message and leaves nothing on the broker or in the data folder.
package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/capture"
)

const connectionName = "tracker doctor"

// Options are the server's settings, and what else to check.
type Options struct {
	AMQP            []string
	Management      string
	TLS             *tls.Config
	Data, BackupDir string
	// Ledger is a PostgreSQL URL that takes the place of Data.
	Ledger  string
	Capture []string
	// ReplayTo names queues that replays must be able to reach, besides those that have a dead-letter exchange.
	ReplayTo []string
	// PublishTo names exchanges that Tracker's publisher must be able to send to.
	PublishTo []string
}

// Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	OK Verdict = "ok"
	// Note needs no change, or could not be checked.
	Note    Verdict = "note"
	Problem Verdict = "PROBLEM"
)

// Finding is the result of one check. Its texts may hold any bytes from the broker.
type Finding struct {
	Verdict       Verdict
	Subject, Text string
}

type examination struct {
	Options
	report func(Finding)
	dialer *link.Dialer
	// management is nil unless it answers, and queues is then what it lists.
	management *management.Client
	queues     []management.Queue
}

// Examine reports each finding as it is made.
func Examine(ctx context.Context, options Options, report func(Finding)) {
	e := &examination{Options: options, report: report}
	e.checkData(ctx)
	var err error
	if e.dialer, err = link.NewDialer(options.AMQP, link.Options{TLS: options.TLS}); err != nil {
		e.say(Problem, "broker", "%v", err)
		return
	}
	reached := e.checkNodes(ctx)
	client := e.checkManagement(ctx)
	if !reached {
		e.say(Note, "permissions", "not checked until the broker's problem is solved")
		return
	}
	captured := e.checkCaptures(ctx, client)
	e.checkReplays(ctx, captured)
	e.checkPublishing(ctx)
}

func (e *examination) say(verdict Verdict, subject, format string, args ...any) {
	e.report(Finding{verdict, subject, fmt.Sprintf(format, args...)})
}

// checkNodes reports whether there is one cluster to go on with.
func (e *examination) checkNodes(ctx context.Context) bool {
	reached := 0
	for _, address := range e.AMQP {
		var node *link.Link
		dialer, err := link.NewDialer([]string{address}, link.Options{TLS: e.TLS})
		if err == nil {
			node, err = dialer.Dial(ctx, "", connectionName, nil)
		}
		if err != nil {
			e.say(Problem, "broker", "%v", err)
			continue
		}
		node.Close()
		reached++
		security := "without TLS"
		if strings.HasPrefix(strings.ToLower(strings.TrimSpace(address)), "amqps:") {
			security = "over TLS"
		}
		e.say(OK, "broker", "%s is %s; logged in %s as %q to the vhost %q", node.Address(), node.Broker(), security, dialer.User(), dialer.VHost())
	}
	if reached > 1 {
		if err := e.dialer.CheckCluster(ctx); err != nil {
			e.say(Problem, "cluster", "%v", err)
			return false
		}
		e.say(OK, "cluster", "the %d nodes that answer are of one cluster", reached)
	}
	return reached > 0
}

// checkManagement returns the client that the server would have, whether or not it answers.
func (e *examination) checkManagement(ctx context.Context) *management.Client {
	const subject = "management"
	if e.Management == "" {
		e.say(Note, subject, "not set; with --management, Tracker finds dead-letter queues and refuses to capture a retry queue")
		return nil
	}
	client, err := management.New(e.Management, management.Options{AMQP: e.AMQP[0], TLS: e.TLS})
	if err == nil {
		e.queues, err = client.Queues(ctx)
	}
	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); {
	case err == nil:
		e.management = client
		e.say(OK, subject, "it answers, and lists %d queues", len(e.queues))
	case untrusted:
		e.say(Problem, subject, "%v; give its authority's certificate with --ca-file", err)
	case client == nil || errors.Is(err, management.ErrDenied):
		e.say(Problem, subject, "%v", err)
	default:
		e.say(Problem, subject, "%v; check the URL, and that the rabbitmq_management plugin is on", err)
	}
	return client
}

// checkCaptures returns the queues that would be captured.
func (e *examination) checkCaptures(ctx context.Context, client *management.Client) (captured []capture.Target) {
	service, err := capture.New(nil, e.dialer, capture.Options{Queues: e.Capture, Management: client})
	if err != nil {
		e.say(Problem, "capture", "%v", err)
		return nil
	}
	for _, r := range service.DryRun(ctx) {
		subject := "capture " + e.name(r.Target)
		captured = append(captured, r.Target)
		if r.Err != nil {
			e.say(Problem, subject, "%v", r.Err)
			continue
		}
		needs := []need{{read, r.Drained}}
		if r.Copy {
			needs = append(needs, need{configure, r.Drained}, need{write, r.Drained}, need{write, defaultExchange})
		}
		for _, exchange := range r.Exchanges {
			needs = append(needs, need{read, exchange})
		}
		if e.require(ctx, subject, r.VHost, needs, fmt.Sprintf("permitted; %d messages are waiting", r.Depth)) && r.Shared {
			e.say(Note, subject, "it has a consumer; unless that is this Tracker, capture will refuse it")
		}
	}
	return captured
}

// name leaves out the usual vhost.
func (e *examination) name(queue capture.Target) string {
	if queue.VHost == e.dialer.VHost() {
		return queue.Queue
	}
	return queue.Queue + " in " + queue.VHost
}
