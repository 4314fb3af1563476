// Package rig runs a ledger, the tap publisher and the replay service for a test, with shorthands that fail it.
package rig

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// Options are a rig's settings. Only URLs is required.
type Options struct {
	URLs []string
	// Dir is a new folder by default, and Retry "none".
	Dir, Retry     string
	ConfirmTimeout time.Duration
	TLS            *tls.Config
	// Logger hears the publisher.
	Logger *slog.Logger
	// Topology is what replays know of the broker.
	Topology *topology.Map
	// NoJobs leaves each job as its start left it.
	NoJobs bool
}

// Rig is running until Stop, or the end of its test.
type Rig struct {
	Options
	Ledger    *ledger.Ledger
	Publisher *publisher.Publisher
	Replays   *replay.Service
	Stop      func()

	t testing.TB
}

// Start starts a rig. It does not wait for the broker.
func Start(t testing.TB, options Options) *Rig {
	t.Helper()
	if options.Dir == "" {
		options.Dir = testkit.NewLedgerLocation(t)
	}
	r := &Rig{Options: options, t: t}
	schedule, err := publisher.ParseSchedule(cmp.Or(options.Retry, "none"))
	r.OK(err)
	dialer, err := link.NewDialer(options.URLs, link.Options{TLS: options.TLS})
	r.OK(err)
	r.Ledger, err = ledger.Open(t.Context(), options.Dir, ledger.Options{})
	r.OK(err)
	r.Publisher = publisher.NewPublisher(r.Ledger, dialer, publisher.Options{Schedule: schedule, ConfirmTimeout: options.ConfirmTimeout, Logger: options.Logger})
	r.Replays = replay.New(r.Ledger, r.Publisher, replay.Options{Topology: options.Topology})

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	replays := r.Replays.Run
	if options.NoJobs {
		replays = r.Replays.Compensate
	}
	for _, run := range []func(context.Context) error{r.Publisher.Run, replays} {
		running.Go(func() {
			if err := run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	r.Stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		r.OK(r.Ledger.Close())
	})
	t.Cleanup(r.Stop)
	return r
}

// OK fails the test on an error.
func (r *Rig) OK(err error) {
	r.t.Helper()
	testkit.OK(r.t, err)
}

// Context ends with the test, or after testkit.Timeout.
func (r *Rig) Context() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), testkit.Timeout)
	r.t.Cleanup(cancel)
	return ctx
}

// AwaitPace waits for the publisher's pace in the URL's vhost.
func (r *Rig) AwaitPace(pace publisher.Pace) *Rig {
	r.t.Helper()
	testkit.Eventually(r.t, "the publisher's pace", func() bool { return r.Publisher.Pace("") == pace })
	return r
}

// Send hands messages to the publisher.
func (r *Rig) Send(messages ...publisher.Outgoing) []publisher.Future {
	r.t.Helper()
	futures, err := r.Publisher.Send(r.Context(), "test", messages)
	r.OK(err)
	return futures
}

// Get reads a message.
func (r *Rig) Get(id message.ID) *ledger.Item {
	r.t.Helper()
	item, err := r.Ledger.Get(r.t.Context(), id)
	r.OK(err)
	return item
}

// Await waits until a message shows a state.
func (r *Rig) Await(id message.ID, state message.State) (item *ledger.Item) {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprint("message ", id, " to be ", state), func() bool {
		item = r.Get(id)
		return item.Summary.State() == state
	})
	return item
}

// AwaitCount waits until exactly n messages show a state.
func (r *Rig) AwaitCount(state message.State, n int) {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprint(n, " messages to be ", state), func() bool {
		r.OK(r.Ledger.Sync(r.t.Context()))
		states, err := r.Ledger.States(r.t.Context())
		r.OK(err)
		return states[state] == n
	})
}

// WantTimeline waits until a message's events are of the kinds listed, as in "sent acked".
func (r *Rig) WantTimeline(id message.ID, want string) {
	r.t.Helper()
	var kinds []string
	testkit.Eventually(r.t, "the timeline "+want, func() bool {
		kinds = kinds[:0]
		for _, e := range r.Get(id).Events {
			kinds = append(kinds, e.Kind.String())
		}
		return len(kinds) >= len(strings.Fields(want))
	})
	if !slices.Equal(kinds, strings.Fields(want)) {
		r.t.Errorf("the timeline is %v, want %s", kinds, want)
	}
}

// Numbered makes n messages for a queue, whose bodies count up from first.
func Numbered(queue string, first, n int) []publisher.Outgoing {
	messages := make([]publisher.Outgoing, n)
	for i := range messages {
		messages[i] = publisher.Outgoing{RoutingKey: queue, Body: fmt.Append(nil, first+i)}
	}
	return messages
}

// Dead records a message as captured after it failed in a queue.
func (r *Rig) Dead(m publisher.Outgoing, queue, reason string) message.ID {
	r.t.Helper()
	properties, err := m.Properties.Append(nil)
	r.OK(err)
	at, route := r.Ledger.Now(), message.Copy{Exchange: m.Exchange, RoutingKey: m.RoutingKey}
	id := r.Ledger.NewID(at)
	r.Ledger.Record(ledger.Entry{
		ID: id, Envelope: &message.Envelope{At: at, VHost: cmp.Or(m.VHost, r.Publisher.VHost()), Copy: route},
		Content: &message.Content{Properties: properties, Body: m.Body},
		Event:   message.Event{Kind: message.DeadLettered, At: at, Queue: queue, Source: queue + ".dlq", Reason: reason, Copy: &route},
	})
	return id
}

// Header is properties with one text header.
func Header(key, value string) wire.Properties {
	return wire.Properties{Headers: wire.Table{{Key: key, Value: wire.String(value)}}}
}
