package capture_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == captureCommand {
		log.Fatal(captureUntilKilled(os.Args[2], os.Args[3]))
	}
	testkit.Main(m)
}

// rig is a vhost, a data folder, and capture and replay services that can be restarted on them.
type rig struct {
	*testkit.VHost
	t        *testing.T
	dir      string
	url      string
	interval time.Duration
	// undescribed leaves out the management API.
	undescribed bool
	formats     format.CustomFormats

	ledger  *ledger.Ledger
	service *capture.Service
	replays *replay.Service
	stop    func()
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return rigIn(t, testkit.NewVHost(t))
}

func rigIn(t *testing.T, v *testkit.VHost) *rig {
	r := &rig{VHost: v, t: t, dir: testkit.NewLedgerLocation(t), url: v.URL, interval: 200 * time.Millisecond, stop: func() {}}
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// start starts the service, after stopping any that is running.
func (r *rig) start(queues ...string) {
	r.t.Helper()
	r.stop()
	l, err := ledger.Open(r.t.Context(), r.dir, ledger.Options{})
	r.ok(err)
	dialer, err := link.NewDialer([]string{r.url}, link.Options{})
	r.ok(err)
	options := capture.Options{Queues: queues, Interval: r.interval, Formats: func() format.CustomFormats { return r.formats }}
	if !r.undescribed {
		options.Management, err = management.New(r.ManagementURL, management.Options{})
		r.ok(err)
	}
	service, err := capture.New(l, dialer, options)
	r.ok(err)
	publisher := publisher.NewPublisher(l, dialer, publisher.Options{})
	r.ledger, r.service, r.replays = l, service, replay.New(l, publisher, replay.Options{Captures: service.Active})
	ctx, cancel := context.WithCancel(context.Background())
	var parts errgroup.Group
	for _, run := range []func(context.Context) error{service.Run, r.replays.Run} {
		parts.Go(func() error { return l.Lead(ctx, run) })
	}
	parts.Go(func() error { return publisher.Run(ctx) })
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := parts.Wait(); !errors.Is(err, context.Canceled) {
			r.ok(err)
		}
		r.ok(l.Close())
	})
}

// replay replays every dead leg that the request selects, and waits for the broker's answers.
func (r *rig) replay(request replay.Request) ledger.Job {
	r.t.Helper()
	request.Filter.State, request.Canary = message.StateDead, new(false)
	job, err := r.replays.Replay(r.t.Context(), actor.Actor{Name: "ada"}, request)
	r.ok(err)
	return r.awaitJob(job, "the broker's answers", func(job ledger.Job) bool { return job.Remaining() == 0 && job.Unsettled() == 0 })
}

func (r *rig) awaitJob(job ledger.Job, what string, condition func(ledger.Job) bool) ledger.Job {
	r.t.Helper()
	testkit.Eventually(r.t, what, func() bool {
		var err error
		r.ok(r.ledger.Sync(r.t.Context()))
		job, err = r.ledger.Job(r.t.Context(), job.ID)
		r.ok(err)
		return condition(job)
	})
	return job
}

// await waits until a queue's capture is in a state, for a reason that holds some text.
func (r *rig) await(queue string, state capture.State, why string) (status capture.Status) {
	r.t.Helper()
	defer func() {
		if r.t.Failed() {
			r.t.Logf("the captures are %+v", r.service.Status())
		}
	}()
	testkit.Eventually(r.t, fmt.Sprintf("%s to be %s (%s)", queue, state, why), func() bool {
		return slices.ContainsFunc(r.service.Status(), func(s capture.Status) bool {
			status = s
			return s.Queue == queue && s.State == state && strings.Contains(s.Why, why)
		})
	})
	return status
}

// taken waits until a queue's capture has taken n messages, and returns all that the ledger has.
func (r *rig) taken(queue string, n int) []*ledger.Item {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprintf("%d messages from %s", n, queue), func() bool {
		return slices.ContainsFunc(r.service.Status(), func(s capture.Status) bool { return s.Queue == queue && s.Taken >= n })
	})
	return r.items()
}

func (r *rig) items() (items []*ledger.Item) {
	r.t.Helper()
	for item, err := range r.ledger.Scan(r.t.Context(), ledger.Filter{}, ledger.OldestFirst) {
		r.ok(err)
		items = append(items, item)
	}
	return items
}

func (r *rig) content(leg *message.Leg) message.Content {
	r.t.Helper()
	content, err := r.ledger.Content(r.t.Context(), leg.Copy.Content)
	r.ok(err)
	return content
}

func (r *rig) expect(want ...string) {
	r.t.Helper()
	if got := r.describe(); !slices.Equal(got, want) {
		r.t.Fatalf("the ledger has\n%q\nwant\n%q", got, want)
	}
}

func (r *rig) expectInAnyOrder(want ...string) {
	r.t.Helper()
	slices.Sort(want)
	if got := slices.Sorted(slices.Values(r.describe())); !slices.Equal(got, want) {
		r.t.Fatalf("the ledger has\n%q\nwant\n%q", got, want)
	}
}

// describe gives each of the ledger's messages as its legs' "queue state body flags", joined by "; ".
func (r *rig) describe() (got []string) {
	r.t.Helper()
	for _, item := range r.items() {
		var legs []string
		for i := range item.Summary.Legs {
			leg := &item.Summary.Legs[i]
			text := fmt.Sprintf("%s %s %s", leg.Queue, leg.State, r.content(leg).Body)
			for _, flag := range []struct {
				message.Flags
				name string
			}{{message.QueueUnknown, " unknown"}, {message.Copied, " copied"}, {message.PossibleDuplicate, " duplicate"}} {
				if leg.Capture.Has(flag.Flags) {
					text += flag.name
				}
			}
			legs = append(legs, text)
		}
		got = append(got, strings.Join(legs, "; "))
	}
	return got
}

func admin() actor.Actor {
	return actor.Actor{Name: "ada", Source: "192.0.2.1"}
}

// deadLettering declares work, fed by orders, whose dead letters reach dlq.
func (r *rig) deadLettering(dlq amqp.Table) {
	r.DeclareExchange("orders", "topic")
	r.DeclareExchange("dlx", "direct")
	r.DeclareQueue("work", amqp.Table{"x-dead-letter-exchange": "dlx"})
	r.Bind("work", "orders", "order.#")
	r.DeclareQueue("dlq", dlq)
	r.Bind("dlq", "dlx", "order.created")
}

// reject refuses the next n messages in work, and returns them.
func (r *rig) reject(n int) (rejected []amqp.Delivery) {
	r.t.Helper()
	channel := r.Channel()
	defer channel.Close()
	testkit.Eventually(r.t, "messages to reject", func() bool {
		for len(rejected) < n {
			delivery, ok, err := channel.Get("work", false)
			if r.ok(err); !ok {
				return false
			}
			r.ok(delivery.Reject(false))
			rejected = append(rejected, delivery)
		}
		return true
	})
	return rejected
}

// numbered makes messages whose id and body are 0, 1 and so on.
func numbered(n int) []amqp.Publishing {
	messages := make([]amqp.Publishing, n)
	for i := range messages {
		messages[i] = amqp.Publishing{MessageId: strconv.Itoa(i), Body: []byte(strconv.Itoa(i))}
	}
	return messages
}

func quorum() amqp.Table { return amqp.Table{"x-queue-type": "quorum"} }

func eachQueueType(t *testing.T, test func(*rig, amqp.Table)) {
	t.Parallel()
	t.Run("classic", func(t *testing.T) { test(newRig(t), nil) })
	t.Run("quorum", func(t *testing.T) { test(newRig(t), quorum()) })
}

// publishRaw sends property bytes that amqp091 cannot.
func publishRaw(t *testing.T, v *testkit.VHost, exchange, key string, properties, body []byte) {
	t.Helper()
	dialer, err := link.NewDialer([]string{v.URL}, link.Options{})
	testkit.OK(t, err)
	connection, err := dialer.Dial(t.Context(), "", "test", nil)
	testkit.OK(t, err)
	defer connection.Close()
	acked := make(chan bool, 1)
	channel, err := connection.Open(t.Context(), link.Handlers{Confirm: func(_ uint64, _, ok bool) { acked <- ok }})
	testkit.OK(t, err)
	testkit.OK(t, channel.Confirm(t.Context()))
	testkit.OK(t, channel.Publish(exchange, key, false, properties, body))
	select {
	case <-acked:
	case <-channel.Done():
		t.Fatal(channel.Err())
	}
}

// breakTables makes the ledger refuse every insert into some of its tables, until mend is called.
func (r *rig) breakTables(tables ...string) (mend func()) {
	return testkit.RefuseInserts(r.t, r.dir, tables...)
}

// ackEater relays to the broker all but a client's acks, as if it had crashed before each.
func ackEater(t *testing.T, broker string) (addr string) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.OK(t, err)
	var relays sync.WaitGroup
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := new(net.Dialer).DialContext(t.Context(), "tcp", broker)
		if err != nil {
			return
		}
		defer server.Close()
		defer context.AfterFunc(t.Context(), func() { _ = client.Close() })()
		relays.Go(func() { _, _ = io.Copy(client, server) })
		_, err = io.CopyN(server, client, int64(len(wire.ProtocolHeader)))
		for frames := wire.NewReader(client, 1<<20); err == nil; {
			var frame wire.Frame
			if frame, err = frames.Next(); err == nil && frame.Method() != wire.BasicAck {
				_, err = server.Write(frame.Append(nil))
			}
		}
	}
	relays.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			relays.Go(func() { relay(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	return listener.Addr().String()
}
