package api_test

import (
	"encoding/csv"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web/api"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// server is a tracker on a vhost where billing and shipping get every order, and billing's rejections go to billing.dlq.
// Its Caller is the admin maria.
type server struct {
	testkit.Caller
	*testkit.VHost
	tracker    *tracker.Tracker
	handler    http.Handler
	root, data string
}

// newServer lets seed, which may be nil, write the ledger first.
func newServer(t *testing.T, seed func(seeder)) *server {
	data := testkit.NewLedgerLocation(t)
	s := &server{VHost: testkit.NewVHost(t), data: data}
	s.DeclareExchange("orders", "topic")
	s.DeclareQueue("billing.dlq", nil)
	s.DeclareQueue("billing", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "billing.dlq"})
	s.DeclareQueue("shipping", nil)
	s.Bind("billing", "orders", "order.#")
	s.Bind("shipping", "orders", "order.#")
	if seed != nil {
		l := testkit.Must(ledger.Open(t.Context(), data, ledger.Options{}))
		seed(seeder{l, s.Name})
		if err := l.Close(); err != nil {
			t.Fatal(err)
		}
	}
	s.open(t, tracker.Retention{})
	return s
}

func (s *server) open(t *testing.T, retention tracker.Retention) {
	data, url := testkit.SplitLocation(s.data)
	s.tracker = testkit.Must(tracker.Open(t.Context(), tracker.Config{
		AMQP: []string{s.URL}, Management: s.ManagementURL, Data: data, Ledger: url, Name: "staging", Retry: "none", Retention: retention,
		Keys: map[string][]string{"order": {"body.orderId"}, "contact": {"body.contact"}}, Mask: []string{"contact"}, Logger: slog.New(slog.DiscardHandler),
	}))
	s.handler = testkit.Must(s.tracker.Handler(tracker.HandlerOptions{}))
	listening := httptest.NewServer(s.handler)
	t.Cleanup(func() {
		if err := s.tracker.Close(); err != nil {
			t.Error(err)
		}
		listening.Close()
	})
	s.root = listening.URL
	s.Caller = testkit.Caller{T: t, Base: s.root + api.Root, Token: testkit.Must(s.tracker.CreateToken(t.Context(), "maria", tracker.RoleAdmin))}
}

type seeder struct {
	*ledger.Ledger
	vhost string
}

// add records an order whose events have instants that count from when it was first seen.
func (s seeder) add(envelope message.Envelope, content *message.Content, events ...message.Event) message.ID {
	envelope.VHost, envelope.Exchange, envelope.At = s.vhost, "orders", s.Now().Add(-2*time.Minute)
	if envelope.RoutingKey == "" {
		envelope.RoutingKey = "order.created"
	}
	entries := []ledger.Entry{{ID: s.NewID(s.Now()), Envelope: &envelope, Content: content}}
	for _, e := range events {
		e.At += envelope.At
		entries = append(entries, ledger.Entry{ID: entries[0].ID, Event: e})
	}
	s.Record(entries...)
	return entries[0].ID
}

// dead records an order that shipping consumed and billing gave up on.
func (s seeder) dead(messageID, body, reason string) message.ID {
	properties := testkit.Must(wire.Properties{MessageID: messageID, Headers: wire.Table{{Key: "tenant", Value: wire.String("acme")}}}.Append(nil))
	return s.add(message.Envelope{MessageID: messageID}, &message.Content{Properties: properties, Body: []byte(body)},
		message.Event{Kind: message.Consumed, Queue: "shipping", At: 1},
		message.Event{Kind: message.DeadLettered, Queue: "billing", Source: "billing.dlq", Reason: reason, At: 2})
}

// outage records n orders that timed out, order-0 first, and two that were declined.
func outage(n int) func(seeder) {
	return func(s seeder) {
		for i := range n {
			s.dead(fmt.Sprint("order-", i), fmt.Sprintf(`{"order":{"n":%d}}`, i), fmt.Sprintf("timeout after %d ms", 100+i))
		}
		s.dead("declined-0", "{}", "card declined")
		s.dead("declined-1", "{}", "card declined")
	}
}

func (s *server) list(query string) []api.Message {
	s.T.Helper()
	return testkit.Decode[api.Messages](s.Get("/messages?" + query)).Messages
}

func (s *server) awaitCount(query string, n int) []api.Message {
	s.T.Helper()
	testkit.Eventually(s.T, fmt.Sprint(n, " with ", query), func() bool { return len(s.list(query)) == n })
	return s.list(query)
}

func (s *server) awaitJob(started testkit.Answer) api.Job {
	s.T.Helper()
	job := testkit.Decode[api.Job](started)
	testkit.Eventually(s.T, "the job", func() bool {
		job = testkit.Decode[api.Job](s.Get(fmt.Sprint("/replays/", job.ID)))
		return job.State != ledger.JobRunning
	})
	return job
}

// reject has billing refuse n messages.
func (s *server) reject(n int) {
	channel := s.Channel()
	testkit.Eventually(s.T, "messages to reject", func() bool {
		if delivery, got, err := channel.Get("billing", false); err == nil && got && delivery.Reject(false) == nil {
			n--
		}
		return n == 0
	})
}

// audit returns the named columns of each row, joined by bars.
func (s *server) audit(query string, columns ...string) (rows []string) {
	s.T.Helper()
	records := testkit.Must(csv.NewReader(strings.NewReader(s.Get("/audit.csv?" + query).Want(http.StatusOK).Body)).ReadAll())
	for _, record := range records[1:] {
		var cells []string
		for _, column := range columns {
			cells = append(cells, record[slices.Index(records[0], column)])
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
	return rows
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
