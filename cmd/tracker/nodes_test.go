package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

// cluster is servers that share a ledger, each with a wire tap and a way to the database that can be cut.
type cluster struct {
	t               *testing.T
	vhost           *testkit.VHost
	database, token string
	flags           []string

	mu       sync.Mutex
	notified []alert.Payload
}

type clusterNode struct {
	*testkit.Process
	testkit.Caller
	name, tap string
	site      testkit.Caller
	database  *testkit.Relay
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	c := &cluster{t: t, vhost: testkit.NewVHost(t), database: testkit.NewDatabase(t)}
	c.token = strings.TrimSpace(shell{t: t}.run("token", "create", "maria", "--role", "admin", "--ledger", c.database).want(0).out)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var p alert.Payload
		if json.NewDecoder(r.Body).Decode(&p) == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.notified = append(c.notified, p)
		}
	}))
	t.Cleanup(hook.Close)
	for _, queue := range []string{"work", "errors"} {
		c.vhost.DeclareQueue(queue, nil)
	}
	c.flags = []string{"--amqp", c.vhost.URL, "--capture", "errors", "--webhook", hook.URL, "--check-every", "250ms", "--alert", "dead-count=1:1000000"}
	return c
}

func (c *cluster) start(name string, flags ...string) *clusterNode {
	through := testkit.Must(url.Parse(c.database))
	n := &clusterNode{name: name, database: testkit.NewRelay(c.t, through.Host)}
	through.Host = n.database.Addr()
	n.Process = testkit.StartProcess(c.t, []string{promptExit}, testkit.BuildTracker(c.t),
		slices.Concat([]string{"serve", "--ledger", through.String(), "--node", name, "--listen", "127.0.0.1:0", "--tap", "127.0.0.1:0"}, c.flags, flags)...)
	n.site = testkit.Caller{T: c.t, Base: n.WaitForLine(`Tracker is listening on (\S+)`)[1], Token: c.token}
	n.tap, n.Caller = n.WaitForLine(`The wire tap is listening on (\S+)`)[1], testkit.Caller{T: c.t, Base: n.site.Base + api.Root, Token: c.token}
	return n
}

// await waits until a call's answer has all the words.
func (n *clusterNode) await(path string, words ...string) {
	n.T.Helper()
	body, answered := "", false
	defer func() {
		if !answered {
			n.T.Logf("the last answer of %s to %s: %.3000s", n.name, path, body)
		}
	}()
	testkit.Eventually(n.T, fmt.Sprint(words, " from ", n.name), func() bool {
		body = n.Get(path).Body
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(body, word) })
	})
	answered = true
}

func (c *cluster) channel(n *clusterNode, name string) *amqp.Channel {
	connection, err := amqp.DialConfig(c.vhost.URLVia(n.tap), amqp.Config{Properties: amqp.Table{"connection_name": name}})
	testkit.OK(c.t, err)
	c.t.Cleanup(func() { _ = connection.CloseDeadline(time.Now().Add(time.Second)) })
	ch := testkit.Must(connection.Channel())
	testkit.OK(c.t, ch.Confirm(false))
	return ch
}

func (c *cluster) publish(ch *amqp.Channel, id string) {
	if !testkit.Must(ch.PublishWithDeferredConfirm("", "work", false, false, amqp.Publishing{MessageId: id, Body: []byte("body of " + id)})).Wait() {
		c.t.Fatalf("%s was not confirmed", id)
	}
}

// fail puts letters in the captured queue that say that they died in the queue work.
func (c *cluster) fail(from, count int) {
	letters := make([]amqp.Publishing, count)
	for i := range letters {
		death := amqp.Table{"queue": "work", "reason": "rejected", "count": int64(1), "exchange": "", "routing-keys": []any{"work"}, "time": time.Now()}
		letters[i] = amqp.Publishing{MessageId: fmt.Sprint("letter-", from+i), Headers: amqp.Table{"x-death": []any{death}}}
	}
	c.vhost.Publish("", "errors", letters...)
}

func (c *cluster) notifications(name alert.Name, status alert.Status) (count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.notified {
		if p.Alert == name && p.Status == status {
			count++
		}
	}
	return count
}

func (c *cluster) awaitNotification(name alert.Name, status alert.Status) {
	c.t.Helper()
	testkit.Eventually(c.t, fmt.Sprint(name, " to be notified as ", status), func() bool { return c.notifications(name, status) > 0 })
}

func TestAnyNodeShowsAndDoesEverything(t *testing.T) {
	c := newCluster(t)
	c.flags = append(c.flags, "--stuck-unanswered", "1s")
	a, b := c.start("a"), c.start("b", "--retry", "none")
	b.await("/status", `{"name":"a","leader":true,"self":false`, `{"name":"b","leader":false,"self":true`, "differs from that of a in: retry\"")
	b.site.Get("/").Want(http.StatusOK, "The node b differs", "<h2>Nodes</h2>")
	a.await("/status", `"name":"b"`)
	a.site.Get("/metrics").Want(http.StatusOK, "\ntracker_leader 1", "\ntracker_nodes 2")
	b.site.Get("/metrics").Want(http.StatusOK, "\ntracker_leader 0", "\ntracker_shared_ledger{ledger=")

	shop, billing := c.channel(a, "shop"), c.channel(b, "billing")
	testkit.Must(billing.QueueDeclare("work", true, false, false, false, nil))
	deliveries := testkit.Must(billing.Consume("work", "", false, false, false, false, nil))
	c.publish(shop, "m1")
	delivery := <-deliveries
	for _, n := range []*clusterNode{a, b} {
		n.await("/connections", `"name":"shop"`, `"name":"billing"`, `"node":"a"`, `"node":"b"`)
		n.await("/check-up", `"clients":["shop"]`, `"clients":["billing"]`, "no-dead-letter")
		n.await("/stuck", `"kind":"unanswered"`, `"m1"`, "billing (")
		n.await("/queues?queue=work", `"stuck":1`)
		n.await("/alerts", `"alert":"stuck"`, `"delivery":"sent"`)
		n.site.Get("/stuck").Want(http.StatusOK, "m1")
	}
	testkit.OK(t, delivery.Ack(false))
	a.await("/messages/"+delivery.Headers["x-tracker-id"].(string), `"state":"consumed"`, `"sent"`, `"acked"`, `"delivered"`, `"properties":{"message_id":"m1"`)

	silence := testkit.Decode[api.Silence](b.Post("/silences", `{"alert":"dead-count","for":"1h","reason":"known"}`))
	a.Get("/silences").Want(http.StatusOK, silence.ID)
	b.Post("/errors", `{"message_id":"letter-0","error":"card declined"}`)
	c.fail(0, 1)
	b.await("/groups", "card declined")
	b.await("/alerts", `"silence":"`+silence.ID)
	if count := c.notifications(alert.DeadCount, alert.Firing); count != 0 {
		t.Errorf("a silence that was made on a follower let %d notifications through", count)
	}
	a.Post("/silences/"+silence.ID+"/end", `{}`)
	c.awaitNotification(alert.DeadCount, alert.Firing)

	b.Post("/captures/stop", `{"queue":"errors"}`).Want(http.StatusOK)
	b.Get("/captures").Want(http.StatusOK, `"state":"stopped"`)
	b.Post("/captures/start", `{"queue":"work"}`).Want(http.StatusConflict, "another consumer")
	b.Post("/captures/start", `{"queue":"errors"}`).Want(http.StatusOK)
	b.await("/captures", `"state":"capturing"`)
	b.Post("/replays", `{"filter":{"state":"dead"},"reason":"mended"}`)
	if replayed := <-deliveries; replayed.MessageId != "letter-0" {
		t.Errorf("the replay delivered %s", replayed.MessageId)
	}
}

func TestAnotherNodeCarriesOn(t *testing.T) {
	for how, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP, "stopped": syscall.SIGTERM} {
		t.Run(how, func(t *testing.T) {
			const replayed, later = 60, 40
			c := newCluster(t)
			a, b := c.start("a"), c.start("b")
			c.fail(0, replayed)
			b.await("/captures", `"state":"capturing"`, fmt.Sprint(`"taken":`, replayed))
			b.await("/alerts", `"alert":"dead-count"`, `"delivery":"sent"`)
			b.Post("/replays", `{"filter":{"state":"dead"},"reason":"mended","rate":20,"canary":false}`)
			testkit.Eventually(t, "the replay to begin", func() bool { return c.vhost.Depth("work") > 0 })

			a.Signal(signal)
			began := time.Now()
			c.fail(replayed, later)
			b.await("/status", `{"name":"b","leader":true`)
			t.Logf("the next node led after %s", time.Since(began))
			b.await("/captures", `"state":"capturing"`)
			t.Logf("it was capturing after %s", time.Since(began))
			b.await("/jobs", `"state":"done"`)
			if a.Signal(syscall.SIGCONT); signal == syscall.SIGSTOP {
				a.await("/status", `{"name":"a","leader":false,"self":true`)
			}
			b.await("/groups", fmt.Sprint(`"count":`, later))
			b.await("/captures", fmt.Sprint(`"taken":`, replayed+later, ","), `"depth":0`)

			ids := map[string]bool{}
			job := testkit.Decode[api.Jobs](b.Get("/jobs")).Jobs[0]
			got := c.vhost.Collect("work", c.vhost.Depth("work"))
			for _, d := range got {
				ids[d.MessageId] = true
			}
			if len(ids) != replayed || len(got) > replayed+job.SentTwice {
				t.Errorf("%d messages were replayed %d times, and the job says that %d were sent twice", len(ids), len(got), job.SentTwice)
			}
			if count := c.notifications(alert.DeadCount, alert.Firing); count != 1 {
				t.Errorf("the alert was notified %d times", count)
			}
		})
	}
}

func TestRepublishThroughAnotherNodeResolvesALostPublish(t *testing.T) {
	c := newCluster(t)
	a := c.start("a")
	broker := testkit.NewRelay(t, c.vhost.Addr)
	c.flags[1] = c.vhost.URLVia(broker.Addr())
	b := c.start("b")
	waiting, dying := c.channel(a, "waiting"), c.channel(b, "dying")
	broker.Withhold(true)
	for _, id := range []string{"early", "late", "never"} {
		testkit.OK(t, dying.Publish("", "nowhere", false, false, amqp.Publishing{MessageId: id}))
		a.await("/messages?message_id="+id, `"state":"pending"`)
	}
	testkit.Must(waiting.QueueDeclare("nowhere", true, false, false, false, nil))
	republish := func(id string) {
		testkit.Must(waiting.PublishWithDeferredConfirm("", "nowhere", false, false, amqp.Publishing{MessageId: id})).Wait()
	}
	// A node that starts must leave alone what a running one is waiting for.
	c.flags[1] = c.vhost.URL
	c.start("c").Get("/messages?message_id=never").Want(http.StatusOK, `"state":"pending"`)
	b.Kill()
	republish("early")
	a.await("/messages?message_id=never", `"state":"dead"`)
	republish("late")
	testkit.Eventually(t, "one dead publish", func() bool { return strings.Count(a.Get("/messages?state=dead").Body, `"message_id"`) == 1 })
	a.Get("/messages?state=dead").Want(http.StatusOK, `"never"`)
}

func TestNodesOutliveTheirDatabase(t *testing.T) {
	for how, cut := range map[string]func(*testkit.Relay, bool){
		"refusing": func(r *testkit.Relay, away bool) { r.Refuse(away); r.Cut() },
		"silent":   (*testkit.Relay).Stall,
	} {
		t.Run(how, func(t *testing.T) {
			c := newCluster(t)
			a, b := c.start("a"), c.start("b")
			ch := c.channel(a, "shop")
			b.await("/captures", `"state":"capturing"`)

			cut(a.database, true)
			began := time.Now()
			c.publish(ch, "during")
			t.Logf("the first confirm took %s", time.Since(began))
			c.awaitNotification(alert.LedgerFailing, alert.Firing)
			for _, path := range []string{"/healthz", "/readyz"} {
				a.site.Get(path).Want(http.StatusOK)
			}
			began = time.Now()
			for _, path := range []string{"/", "/dead", "/metrics", "/api/v1/status"} {
				a.site.Get(path).Want(http.StatusServiceUnavailable, "PostgreSQL")
			}
			a.Post("/publish", `{"messages":[{"routing_key":"work","body":"held"}]}`).Want(http.StatusServiceUnavailable)
			t.Logf("five refusals took %s", time.Since(began))
			b.await("/status", `{"name":"b","leader":true`)
			c.fail(0, 1)

			cut(a.database, false)
			a.await("/status", `{"name":"a","leader":false,"self":true`, `"ledger_failure":""`, `"gaps":[{`)
			a.await("/messages?message_id=during", `"state":"confirmed"`)
			a.await("/captures", `"taken":1,`)
			c.awaitNotification(alert.LedgerFailing, alert.Resolved)
		})
	}
}

func TestReadOnlyNodeLeavesJobsToTheOthers(t *testing.T) {
	c := newCluster(t)
	a := c.start("a")
	c.fail(0, 3)
	a.await("/captures", `"taken":3`)
	a.Post("/replays", `{"filter":{"state":"dead"},"reason":"mended","rate":0.01,"canary":false}`)
	viewer := c.start("viewer", "--read-only")
	viewer.Get("/jobs").Want(http.StatusOK, `"state":"running"`)
	if status := a.Terminate(); status != 0 {
		t.Errorf("the leader ended with %d", status)
	}
	viewer.await("/status", `{"name":"viewer","leader":true`)
	viewer.await("/jobs", `"state":"running"`, "a read-only one cannot")
	c.start("b").await("/status", `{"name":"b","leader":true`)
}

func TestARejectionOnOneNodeMeetsItsLetterOnAnother(t *testing.T) {
	const rejected = 20
	c := newCluster(t)
	a, b := c.start("a"), c.start("b")
	a.await("/status", `"name":"b"`)
	c.vhost.DeclareQueue("strict", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "errors"})
	deliveries := testkit.Must(c.channel(b, "billing").Consume("strict", "", false, false, false, false, nil))
	for i := range rejected {
		c.vhost.Publish("", "strict", amqp.Publishing{Body: fmt.Append(nil, "untagged ", i)})
		testkit.OK(t, (<-deliveries).Reject(false))
	}
	a.await("/captures", fmt.Sprint(`"taken":`, rejected, ","))
	if count := strings.Count(b.Get("/messages").Body, `"message_id"`); count != rejected {
		t.Errorf("%d failures are %d messages", rejected, count)
	}
}

func TestALeaderThatComesBackResolvesItsOwnAlert(t *testing.T) {
	c := newCluster(t)
	a, viewer := c.start("a"), c.start("viewer", "--read-only")
	a.database.Refuse(true)
	a.database.Cut()
	c.awaitNotification(alert.LedgerFailing, alert.Firing)
	viewer.await("/status", `{"name":"viewer","leader":true`)
	a.database.Refuse(false)
	a.await("/status", `{"name":"a","leader":true`)
	c.awaitNotification(alert.LedgerFailing, alert.Resolved)
}
