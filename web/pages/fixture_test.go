package pages_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/net/html"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/retry"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/consumer"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// Every test mounts the dashboard under a prefix, and serves nothing outside it.
const prefix = "/ops/tracker"

// dashboard is a whole tracker in this process, on a vhost of its own with the queues billing and shipping.
type dashboard struct {
	query.Parts
	t       *testing.T
	vhost   *testkit.VHost
	broker  *testkit.Relay
	dialer  *link.Dialer
	access  *auth.Service
	address string
	folder  string
	tapURL  string
	// cured makes billing's handler stop failing.
	cured atomic.Bool
	// approvals is nil until a test sets it.
	approvals atomic.Pointer[replay.ApprovalSettings]
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newDashboard(t *testing.T) *dashboard {
	t.Helper()
	return openDashboard(t, testkit.NewVHost(t), t.TempDir())
}

func openDashboard(t *testing.T, vhost *testkit.VHost, folder string) *dashboard {
	t.Helper()
	d := &dashboard{t: t, vhost: vhost, folder: folder}
	d.vhost.DeclareExchange("orders", "topic")
	for _, queue := range []string{"billing", "shipping"} {
		d.vhost.DeclareQueue(queue, nil)
		d.vhost.Bind(queue, "orders", "order.#")
	}
	d.broker = testkit.NewRelay(t, d.vhost.Addr)
	d.dialer = must(link.NewDialer([]string{d.vhost.URLVia(d.broker.Addr())}, link.Options{}))(t)

	quiet := slog.New(slog.DiscardHandler)
	log := slog.New(slog.NewTextHandler(failOnLog{t}, &slog.HandlerOptions{Level: slog.LevelError}))
	d.Mask, d.Links = must(mask.New([]string{"nickname"}))(t), must(query.ParseLinks([]string{"Logs=https://logs.example.com/?q={correlation_id}"}))(t)
	d.Ledger = must(ledger.Open(t.Context(), folder, ledger.Options{Logger: quiet, Mask: d.Mask}))(t)
	d.access = must(auth.Open(t.Context(), folder))(t)
	t.Cleanup(func() {
		if err := errors.Join(d.access.Close(), d.Ledger.Close()); err != nil {
			t.Error(err)
		}
	})
	client := must(management.New(d.vhost.ManagementURL, management.Options{AMQP: d.vhost.URL}))(t)
	d.Captures = must(capture.New(d.Ledger, d.dialer, capture.Options{Management: client}))(t)
	d.Checkup = checkup.New()
	d.Publisher = publisher.NewPublisher(d.Ledger, d.dialer, publisher.Options{Schedule: must(publisher.ParseSchedule("none"))(t), Checkup: d.Checkup, Logger: quiet})
	d.Replays = replay.New(d.Ledger, d.Publisher, replay.Options{
		Captures: d.Captures.Active, Topology: d.Checkup.Topology, Logger: quiet,
		Approvals: func() replay.ApprovalSettings { return *cmp.Or(d.approvals.Load(), new(replay.ApprovalSettings)) },
	})
	d.Retries = retry.New(d.Ledger, d.Replays, retry.Options{})
	wireTap := must(wiretap.Listen(t.Context(), d.Ledger, d.dialer, wiretap.Options{Address: "127.0.0.1:0", Checkup: d.Checkup, Logger: quiet}))(t)
	d.Connections, d.tapURL = wireTap.Connections, d.vhost.URLVia(wireTap.Addr().String())
	d.Keys = new(query.Keys)
	d.Keys.Replace(map[string][]string{"order": {"body.order"}})
	poller := counts.NewPoller(d.dialer, nil, d.Checkup.Topology)
	t.Cleanup(poller.Close)
	d.Stuck = must(stuck.Open(t.Context(), d.Ledger, d.Checkup.Topology, poller, d.Replays, stuck.Options{Purpose: func(queue topology.Place) stuck.Purpose {
		if d.Captures.AnswersFor(queue.VHost, queue.Name) {
			return stuck.Captured
		}
		return stuck.Work
	}}))(t)
	d.Health = must(health.Open(t.Context(), health.Options{
		Ledger: d.Ledger, Broker: poller, Stuck: d.Stuck, Checkup: d.Checkup, Brokers: d.Publisher.Status, Captures: d.Captures.Status, Clients: d.Connections, Every: time.Second,
	}))(t)
	d.Alerts = must(alert.Open(t.Context(), d.Ledger, alert.Options{Rules: alert.Rules(0), Health: d.Health.Read, Retries: d.Retries}))(t)
	d.Access = d.access
	queries := query.New(d.Parts)
	server := must(web.New(web.Options{
		Ops: ops.New(d.Parts, queries, ops.Options{}), Queries: queries, Access: d.access, Name: "staging", Prefix: prefix, Logger: log,
	}))(t)

	mux := http.NewServeMux()
	mux.Handle(prefix+"/", server)
	listener := httptest.NewServer(mux)
	t.Cleanup(listener.Close)
	d.address = listener.Listener.Addr().String()
	for _, run := range []func(context.Context) error{d.Publisher.Run, d.Captures.Run, d.Replays.Run, d.Health.Run, wireTap.Run, queries.IndexKeys, server.Run} {
		d.run(run)
	}
	testkit.Eventually(t, "the broker", func() bool { return d.Publisher.Status()[0].Connected })
	d.Health.Check(t.Context())
	return d
}

// judge checks the queues, and judges the alerts until what is wrong has fired and been notified. The fixture does not judge by itself.
func (d *dashboard) judge(later time.Duration) {
	d.Health.Check(d.t.Context())
	for i := range 3 {
		d.ok(d.Alerts.Judge(d.t.Context(), time.Now().Add(later+time.Duration(i)*15*time.Second)))
	}
}

type failOnLog struct{ t *testing.T }

func (f failOnLog) Write(line []byte) (int, error) {
	f.t.Errorf("the server logged: %s", line)
	return len(line), nil
}

func (d *dashboard) run(part func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := part(ctx); err != nil && ctx.Err() == nil {
			d.t.Error(err)
		}
	})
	d.t.Cleanup(func() { cancel(); running.Wait() })
}

// consume starts consumers. Until it is cured, billing's fails for good on a message that has an "error" header.
func (d *dashboard) consume(queues ...string) {
	group := consumer.NewGroup(d.Ledger, d.dialer, slog.New(slog.DiscardHandler))
	d.t.Cleanup(group.Close)
	group.Checkup = d.Checkup
	for _, queue := range queues {
		d.run(must(group.New(consumer.Options{Queue: queue, Name: queue + "-service", Handle: func(_ context.Context, m consumer.Delivery) error {
			if text, fails := m.Properties.Headers.Get("error").Text(); fails && queue == "billing" && !d.cured.Load() {
				return consumer.Permanent(errors.New(text))
			}
			return nil
		}}))(d.t).Run)
	}
}

// connectThroughTap opens a named connection until the test ends.
func (d *dashboard) connectThroughTap(name string) {
	connection := must(amqp.DialConfig(d.tapURL, amqp.Config{Properties: amqp.Table{"connection_name": name}}))(d.t)
	d.t.Cleanup(func() { _ = connection.Close() })
}

// order is a made-up message. With a failure, billing dies on it.
func order(n int, failure string) publisher.Outgoing {
	m := publisher.Outgoing{
		Exchange: "orders", RoutingKey: "order.created",
		Properties: wire.Properties{
			MessageID: fmt.Sprint("order-", n), CorrelationID: fmt.Sprint("cart-", n), Type: "OrderCreated", ContentType: "application/json",
			Headers: wire.Table{{Key: "tenant", Value: wire.Int64(7)}},
		},
		Body: fmt.Appendf(nil, `{"order":%d,"ref":12345678901234567890123,"customer":{"country":%q},"lines":[{"sku":"A-1","gift":false}]}`, n, []string{"NO", "PE", "NO"}[n%3]),
	}
	if failure != "" {
		m.Properties.Headers = m.Properties.Headers.With("error", wire.String(failure))
	}
	return m
}

func orders(from, count int, failure string) []publisher.Outgoing {
	all := make([]publisher.Outgoing, count)
	for i := range all {
		all[i] = order(from+i, failure)
	}
	return all
}

func (d *dashboard) publish(messages ...publisher.Outgoing) []message.ID {
	d.t.Helper()
	return must(d.Publisher.Accept(d.t.Context(), "shop", messages))(d.t)
}

func (d *dashboard) waitFor(n int, state message.State) {
	d.t.Helper()
	testkit.Eventually(d.t, fmt.Sprint(n, " ", state), func() bool { return must(d.Ledger.States(d.t.Context()))(d.t)[state] == n })
}

// deadLetterQueue declares a queue, and another that receives its rejections.
func deadLetterQueue(v *testkit.VHost, queue string) string {
	v.DeclareQueue(queue+".dlq", nil)
	v.DeclareQueue(queue, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue + ".dlq"})
	return queue + ".dlq"
}

func (d *dashboard) url(path string) string { return "http://" + d.address + prefix + path }

// client calls the dashboard without a browser.
type client struct {
	*dashboard
	token string
}

func (d *dashboard) client(name string, role actor.Role) client {
	return client{d, must(d.access.CreateToken(d.t.Context(), actor.Actor{Name: "test"}, actor.Actor{Name: name, Role: role}))(d.t)}
}

func (c client) do(method, path string, form url.Values, accept string) (int, string) {
	r, err := http.NewRequestWithContext(c.t.Context(), method, c.url(path), strings.NewReader(form.Encode()))
	if err != nil {
		return 0, err.Error()
	}
	r.Close = true
	r.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {accept}}
	response, err := (&http.Client{Timeout: testkit.Timeout + time.Second}).Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // A short body fails whatever reads it.
	return response.StatusCode, string(body)
}

func (c client) load(method, path string, form url.Values) page {
	c.t.Helper()
	status, body := c.do(method, path, form, "text/html")
	if status != http.StatusOK {
		c.t.Fatalf("%s %s: status %d: %s", method, path, status, body)
	}
	return page{must(html.Parse(strings.NewReader(body)))(c.t)}
}

func (c client) get(path string) page {
	c.t.Helper()
	return c.load(http.MethodGet, path, nil)
}

type answer struct{ Text, Undo, Go, Error, Field string }

// act posts a form as forms.js does. It may be called from any goroutine.
func (c client) act(path string, form url.Values) (a answer) {
	_, body := c.do(http.MethodPost, strings.TrimPrefix(path, prefix), form, "application/json")
	if json.Unmarshal([]byte(body), &a) != nil {
		a.Error = "not JSON: " + body
	}
	return a
}

// page is a part of a parsed page.
type page struct{ *html.Node }

func (p page) attribute(name string) (string, bool) {
	for _, a := range p.Attr {
		if a.Key == name {
			return a.Val, true
		}
	}
	return "", false
}

// all finds the elements that have an attribute that ends in suffix.
func (p page) all(attribute, suffix string) []page {
	var found []page
	for node := range p.Descendants() {
		if value, has := (page{node}).attribute(attribute); has && strings.HasSuffix(value, suffix) {
			found = append(found, page{node})
		}
	}
	return found
}

func (p page) text() string {
	var text strings.Builder
	for node := range p.Descendants() {
		if node.Type == html.TextNode {
			text.WriteString(node.Data)
		}
	}
	return text.String()
}

func (p page) mustSay(t *testing.T, phrases ...string) {
	t.Helper()
	text := strings.Join(strings.Fields(p.text()), " ")
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("the page does not say %q:\n%s", phrase, text)
		}
	}
}

// form returns where the last form that posts to an address ending in action goes, and what it sends if left alone.
func (p page) form(t *testing.T, action string) (string, url.Values) {
	t.Helper()
	forms := p.all("action", action)
	if len(forms) == 0 {
		t.Fatalf("no form for %s in: %s", action, p.text())
	}
	form, fields := forms[len(forms)-1], url.Values{}
	for _, field := range form.all("name", "") {
		name, _ := field.attribute("name")
		value, _ := field.attribute("value")
		kind, _ := field.attribute("type")
		if _, checked := field.attribute("checked"); checked || kind != "checkbox" && kind != "radio" {
			fields.Add(name, value+field.text())
		}
	}
	address, _ := form.attribute("action")
	return address, fields
}
