package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/testkit"
)

// watchedFor is how long a false all-clear is given to show: more than an alert takes to resolve, at 12 checks of 250 ms.
const watchedFor = 5 * time.Second

// night is a server with a wire tap and a webhook, whose clients reconnect when it restarts.
type night struct {
	*server
	t                *testing.T
	node             *testkit.Node
	vhost            *testkit.VHost
	relay            *testkit.Relay
	data, token, tap string
	flags            []string
	healthy          *worker

	mu       sync.Mutex
	notified []alert.Payload
}

func newNight(t *testing.T, ownBroker bool) *night {
	n := &night{t: t, data: t.TempDir()}
	if ownBroker {
		n.node = testkit.PrivateNode(t, rabbitnode.Options{Management: true})
		n.vhost = n.node.VHost()
	} else {
		n.vhost = testkit.NewVHost(t)
	}
	n.relay, n.token = testkit.NewRelay(t, n.vhost.Addr), newToken(t, n.data)
	n.tap = testkit.FreeAddress(t)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var p alert.Payload
		if json.NewDecoder(r.Body).Decode(&p) == nil {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.notified = append(n.notified, p)
		}
	}))
	t.Cleanup(hook.Close)
	// A user of this vhost alone keeps other tests' queues out of sight.
	_, login := n.vhost.AddUser(testkit.Permissions{Configure: ".*", Write: ".*", Read: ".*"}, "management")
	n.vhost.DeclareQueue("errors", nil)
	n.flags = []string{
		"--amqp", strings.Replace(login, n.vhost.Addr, n.relay.Addr(), 1), "--management", strings.Replace(n.vhost.ManagementURL, "guest:guest@", "", 1),
		"--tap", n.tap, "--capture", "errors", "--retry", "none", "--webhook", hook.URL,
		"--check-every", "250ms", "--stuck-undelivered", "4s", "--stuck-unanswered", "4s",
	}
	n.healthy = n.consume("healthy", false)
	return n
}

func (n *night) start() { n.server = serve(n.t, n.data, n.token, n.flags...) }

func (n *night) notifications() []alert.Payload {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.notified)
}

// publish sends through the tap.
func (n *night) publish(queue string, count int, confirms bool) {
	var connection *amqp.Connection
	testkit.Eventually(n.t, "the tap", func() bool {
		var err error
		connection, err = amqp.Dial(n.vhost.URLVia(n.tap))
		return err == nil
	})
	defer connection.Close()
	ch := testkit.Must(connection.Channel())
	if confirms {
		testkit.OK(n.t, ch.Confirm(false))
	}
	for range count {
		if confirm := testkit.Must(ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{})); confirms {
			confirm.Wait()
		}
	}
}

// work has a worker finish some tracked messages.
func (n *night) work(w *worker, count int) {
	want := w.acked.Load() + int64(count)
	n.publish(w.queue, count, true)
	testkit.Eventually(n.t, "the work in "+w.queue, func() bool { return w.acked.Load() >= want })
}

// worker is a consumer that reconnects, and hangs or goes round the tap when it is told to.
type worker struct {
	queue         string
	hangs, direct atomic.Bool
	acked         atomic.Int64
	reconnect     chan struct{}
}

func (w *worker) set(flag *atomic.Bool, to bool) {
	flag.Store(to)
	w.reconnect <- struct{}{}
}

func (n *night) consume(queue string, hangs bool) *worker {
	n.vhost.DeclareQueue(queue, nil)
	w := &worker{queue: queue, reconnect: make(chan struct{}, 8)}
	w.hangs.Store(hangs)
	var running sync.WaitGroup
	n.t.Cleanup(running.Wait)
	running.Go(func() {
		for ctx := n.t.Context(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			url := n.vhost.URLVia(n.tap)
			if w.direct.Load() {
				url = n.vhost.URL
			}
			if connection, err := amqp.Dial(url); err == nil {
				w.serve(ctx, connection)
				_ = connection.CloseDeadline(time.Now().Add(time.Second))
			}
		}
	})
	return w
}

func (w *worker) serve(ctx context.Context, connection *amqp.Connection) {
	ch, err := connection.Channel()
	if err != nil || ch.Qos(25, 0, false) != nil {
		return
	}
	deliveries, err := ch.Consume(w.queue, "", false, false, false, false, nil)
	for open := err == nil; open; {
		var d amqp.Delivery
		select {
		case d, open = <-deliveries:
			if open && !w.hangs.Load() && d.Ack(false) == nil {
				w.acked.Add(1)
			}
		case <-w.reconnect:
			return
		case <-ctx.Done():
			return
		}
	}
}

// allClears lists the pages and calls that say that all is well, and then those that do not. Those on stuck messages are left out unless asked for.
func (n *night) allClears(onStuck bool) (saying, silent []string) {
	site := testkit.Caller{T: n.t, Base: n.url, Token: n.token}
	words := map[string]string{"/": "Nothing needs a person", "/metrics": "\ntracker_health 0", "/api/v1/status": `"health":"well"`, "/api/v1/queues?queue=absent": `"health":"well"`}
	if onStuck {
		words["/stuck"], words["/api/v1/stuck"] = "Nothing is stuck", `"health":"well"`
	}
	for path, text := range words {
		if strings.Contains(site.Get(path).Want(http.StatusOK).Body, text) {
			saying = append(saying, path)
		} else {
			silent = append(silent, path)
		}
	}
	return saying, silent
}

// firing lists the alerts, each with its place, that have been notified and not resolved.
func (n *night) firing() map[string]bool {
	open := map[string]bool{}
	for _, p := range n.notifications() {
		for i := range max(len(p.Places), 1) {
			key := string(p.Alert)
			if i < len(p.Places) {
				key += " " + p.Places[i].Queue + p.Places[i].Exchange
			}
			if open[key] = true; p.Status == alert.Resolved {
				delete(open, key)
			}
		}
	}
	return open
}

func (n *night) awaitAllClear(when string) {
	n.t.Helper()
	state := "not looked at"
	defer func() {
		if state != "" {
			n.t.Log(state, n.Get("/status").Body)
		}
	}()
	testkit.Eventually(n.t, "the all-clear "+when, func() bool {
		if _, silent := n.allClears(true); len(silent)+len(n.firing()) > 0 {
			state = fmt.Sprint("no all-clear from ", silent, ", and unresolved: ", n.firing())
			time.Sleep(200 * time.Millisecond) // The pages are costly.
			return false
		}
		state = ""
		return true
	})
}

// restarts stops the server cleanly and then kills it, or the reverse, and calls check for a while after each start.
func (n *night) restarts(killFirst bool, check func(after string)) {
	for _, kill := range []bool{killFirst, !killFirst} {
		how := "after a clean restart"
		if kill {
			how = "after kill -9"
			n.Kill()
		} else if status := n.Terminate(); status != 0 {
			n.t.Fatalf("the server ended with %d", status)
		}
		n.start()
		for end := time.Now().Add(watchedFor); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
			check(how)
		}
	}
}
