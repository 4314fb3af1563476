package wiretap

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// rig is a running tap with a ledger and a vhost of its own.
type rig struct {
	*testkit.VHost
	t      testing.TB
	dir    string
	ledger *ledger.Ledger
	proxy  *Proxy
	stop   func()
}

func newRig(t testing.TB, options Options) *rig {
	t.Helper()
	r := newLedgerRig(t, testkit.NewVHost(t))
	r.start(options, r.URL)
	return r
}

// newLedgerRig leaves the tap to be started.
func newLedgerRig(t testing.TB, vhost *testkit.VHost) *rig {
	t.Helper()
	r := &rig{VHost: vhost, t: t, dir: testkit.NewLedgerLocation(t)}
	r.ledger = testkit.Must(ledger.Open(t.Context(), r.dir, ledger.Options{}))
	t.Cleanup(func() { testkit.OK(t, r.ledger.Close()) })
	return r
}

// newRelayRig puts a relay between the tap and the broker.
func newRelayRig(t testing.TB) (*rig, *testkit.Relay) {
	t.Helper()
	r := newLedgerRig(t, testkit.NewVHost(t))
	relay := testkit.NewRelay(t, r.Addr)
	r.start(Options{}, r.URLVia(relay.Addr()))
	return r, relay
}

func (r *rig) start(options Options, upstream ...string) { r.run(r.listen(options, upstream...)) }

func (r *rig) listen(options Options, upstream ...string) *Proxy {
	if options.Address == "" {
		options.Address = "127.0.0.1:0"
	}
	return testkit.Must(Listen(r.t.Context(), r.ledger, testkit.Must(link.NewDialer(upstream, link.Options{})), options))
}

func (r *rig) run(p *Proxy) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- p.Run(ctx) }()
	r.proxy, r.stop = p, sync.OnceFunc(func() {
		cancel()
		testkit.OK(r.t, <-done)
		if left := p.assembling.Load(); left != 0 {
			r.t.Errorf("%d bytes are still reserved for bodies", left)
		}
	})
	r.t.Cleanup(r.stop)
}

func (r *rig) tapURL() string { return r.URLVia(r.proxy.Addr().String()) }

func (r *rig) throughTap(url string) string {
	return strings.Replace(url, r.Addr, r.proxy.Addr().String(), 1)
}

func (r *rig) dial(url string, config amqp.Config) *amqp.Connection {
	r.t.Helper()
	conn, err := amqp.DialConfig(url, config)
	testkit.OK(r.t, err)
	r.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(2 * time.Second)) })
	return conn
}

func (r *rig) connect(name string) *amqp.Connection {
	r.t.Helper()
	return r.dial(r.tapURL(), amqp.Config{Properties: amqp.Table{"connection_name": name}})
}

func (r *rig) channel() *amqp.Channel { return testkit.Must(r.connect("app").Channel()) }

func (r *rig) confirming() *amqp.Channel {
	ch := r.channel()
	testkit.OK(r.t, ch.Confirm(false))
	return ch
}

func note(id string) amqp.Publishing {
	return amqp.Publishing{MessageId: id, Body: []byte("body of " + id)}
}

// send publishes and, on a channel with confirms, waits and reports whether the broker acked.
func (r *rig) send(ch *amqp.Channel, exchange, key string, m amqp.Publishing) bool {
	r.t.Helper()
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
	testkit.OK(r.t, err)
	if confirm == nil {
		return false
	}
	testkit.Receive(r.t, confirm.Done())
	return confirm.Acked()
}

// fill puts messages with these ids in a new queue, through the tap.
func (r *rig) fill(queue string, ids ...string) {
	r.t.Helper()
	r.DeclareQueue(queue, nil)
	ch := r.confirming()
	for _, id := range ids {
		r.send(ch, "", queue, note(id))
	}
}

func (r *rig) get(ch *amqp.Channel, queue string) (d amqp.Delivery) {
	r.t.Helper()
	testkit.Eventually(r.t, "a message in "+queue, func() (ok bool) {
		var err error
		d, ok, err = ch.Get(queue, false)
		testkit.OK(r.t, err)
		return ok
	})
	return d
}

// items lists the messages with a message_id, oldest first.
func (r *rig) items(messageID string) (items []*ledger.Item) {
	r.t.Helper()
	for item, err := range r.ledger.Scan(r.t.Context(), ledger.Filter{MessageID: messageID}, ledger.OldestFirst) {
		testkit.OK(r.t, err)
		items = append(items, item)
	}
	return items
}

// story tells a message's life as "sent acked | q: delivered consumed => consumed". It
// gives each leg by itself, because a delivery may or may not overtake the confirm.
func story(item *ledger.Item) string {
	byQueue := map[string][]string{}
	for _, e := range item.Events {
		byQueue[e.Queue] = append(byQueue[e.Queue], e.Kind.String())
	}
	var legs []string
	for queue, kinds := range byQueue {
		legs = append(legs, queue+": "+strings.Join(kinds, " "))
	}
	slices.SortFunc(legs, func(a, b string) int { return strings.Compare(strings.Split(a, ":")[0], strings.Split(b, ":")[0]) })
	return fmt.Sprintf("%s => %s", strings.TrimPrefix(strings.Join(legs, " | "), ": "), item.Summary.State())
}

// expect waits until the messages with a message_id have exactly these stories, and returns the first.
func (r *rig) expect(messageID string, stories ...string) *ledger.Item {
	r.t.Helper()
	deadline := time.After(testkit.Timeout)
	for {
		changed, items := r.ledger.Changed(), r.items(messageID)
		var got []string
		for _, item := range items {
			got = append(got, story(item))
		}
		if slices.Equal(got, stories) {
			return items[0]
		}
		select {
		case <-changed:
		case <-deadline:
			r.t.Fatalf("message %q:\n got %q\nwant %q", messageID, got, stories)
		}
	}
}

// event returns a message's last event of a kind.
func event(item *ledger.Item, kind message.Kind) message.Event {
	for _, e := range slices.Backward(item.Events) {
		if e.Kind == kind {
			return e
		}
	}
	panic(fmt.Sprintf("no %s in %s", kind, story(item)))
}

func (r *rig) expectNotice(words string) {
	r.t.Helper()
	testkit.Eventually(r.t, "a notice that "+words, func() bool {
		return slices.ContainsFunc(testkit.Must(r.ledger.Notices(r.t.Context(), 100)), func(n ledger.Notice) bool { return strings.Contains(n.Text, words) })
	})
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}
