package web_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/app"
	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web"
)

// mark is in every name and content of the other team's, and in nothing of the team "pay".
const mark = "zebra"

// company is a Tracker that the teams "pay" and "ship" share. Its caller is an admin of the whole.
type company struct {
	site
	app   *app.App
	vhost *testkit.VHost
	// ids has each message's, by its message id.
	ids map[string]string
	// told is what each team's receiver, and under "" the default one, has been sent.
	told map[string]*testkit.Transcript
}

func patterns(texts ...string) pattern.List { return testkit.Must(pattern.ParseList(texts)) }

func newCompany(t *testing.T) *company {
	t.Parallel()
	c := &company{vhost: testkit.NewVHost(t), ids: map[string]string{}, told: map[string]*testkit.Transcript{}}
	for _, queue := range []string{"pay.in", "pay.out", "pay.dlq", mark + ".in", mark + ".dlq", mark + ".spare.dlq"} {
		c.vhost.DeclareQueue(queue, nil)
	}
	hook := func(name string) string {
		said := new(testkit.Transcript)
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(said, r.Body) }))
		t.Cleanup(server.Close)
		c.told[name] = said
		return server.URL
	}
	settings := config.Settings{
		AMQP: []string{c.vhost.URL}, Data: t.TempDir(), Retry: "none", Logger: slog.New(slog.DiscardHandler), Capture: []string{"pay.dlq", mark + ".dlq"},
		Alerts: config.Alerts{Webhook: hook(""), CheckEvery: 100 * time.Millisecond},
		Sections: config.Sections{Teams: map[string]config.Team{
			"pay":  {Queues: patterns("pay.*"), Exchanges: patterns("payments"), Operators: []string{"pay-oncall"}, Notify: []config.Receiver{{URL: hook("pay")}}},
			"ship": {Queues: patterns(mark + ".*"), Exchanges: patterns(mark + "s"), Notify: []config.Receiver{{URL: hook("ship")}}},
		}},
	}
	settings.Sections.Queues = []config.QueueRule{{Match: patterns(mark + ".vault"), QueueSettings: config.QueueSettings{
		Approval: &config.Approval{}, Retry: []config.RetryRule{{Cause: pattern.Glob{mark, ""}, After: []time.Duration{time.Hour}}},
	}}}
	if testkit.OnPostgres() {
		settings.Data, settings.Ledger = "", testkit.NewDatabase(t)
	}
	c.record(t, settings.Location())
	c.app = testkit.Must(app.Open(t.Context(), settings))
	c.server = testkit.Must(c.app.Handler(app.Site{})).(*web.Server)
	listening := httptest.NewServer(c.server)
	t.Cleanup(func() {
		testkit.OK(t, c.app.Close())
		listening.Close()
	})
	c.Caller = testkit.Caller{T: t, Base: listening.URL}
	c.Caller = c.holding(actor.Actor{Name: "root", Role: actor.Admin})
	return c
}

func (c *company) holding(who actor.Actor) testkit.Caller {
	return testkit.Caller{T: c.T, Base: c.Base, Token: testkit.Must(c.app.CreateToken(c.T.Context(), who))}
}

func (c *company) member(team string, role actor.Role) testkit.Caller {
	return c.holding(actor.Actor{Name: fmt.Sprint(team, " ", role), Teams: map[string]actor.Role{team: role}})
}

// record writes the ledger. The team "pay" has five dead messages, two consumed and one confirmed.
func (c *company) record(t *testing.T, location string) {
	l := testkit.Must(ledger.Open(t.Context(), location, ledger.Options{}))
	defer l.Close()
	content := func(text string, headers ...wire.Field) *message.Content {
		properties := wire.Properties{Headers: append(headers, wire.Field{Key: text, Value: wire.String(text)})}
		return &message.Content{Properties: testkit.Must(properties.Append(nil)), Body: fmt.Appendf(nil, `{%q:%[1]q}`, text)}
	}
	add := func(name, exchange, key string, first *message.Content, stories ...[]ledger.Entry) {
		id := l.NewID(l.Now())
		entries := []ledger.Entry{{ID: id, Content: first, Envelope: &message.Envelope{
			At: l.Now(), VHost: c.vhost.Name, MessageID: name, CorrelationID: "order-1", Copy: message.Copy{Exchange: exchange, RoutingKey: key},
		}}}
		for _, story := range stories {
			for _, entry := range story {
				if entry.ID, entry.Event.At = id, l.Now(); entry.Content != nil {
					entry.Event.Copy = &message.Copy{Exchange: exchange, RoutingKey: key}
				}
				entries = append(entries, entry)
			}
		}
		c.ids[name] = id.String()
		testkit.OK(t, l.Commit(t.Context(), entries...))
	}
	published := func(answer message.Kind) []ledger.Entry {
		return []ledger.Entry{{Event: message.Event{Kind: message.Sent, Attempt: 1}}, {Event: message.Event{Kind: answer, Attempt: 1}}}
	}
	consumed := func(queue string) []ledger.Entry {
		return []ledger.Entry{
			{Event: message.Event{Kind: message.Delivered, Queue: queue, Actor: queue + " worker"}}, {Event: message.Event{Kind: message.Consumed, Queue: queue, Actor: queue + " worker"}},
		}
	}
	dead := func(team string) []ledger.Entry {
		return []ledger.Entry{{Content: content(team + "-letter"), Event: message.Event{Kind: message.DeadLettered, Queue: team + ".in", Source: team + ".dlq", Reason: team + " is down"}}}
	}
	acked, nacked := published(message.Acked), published(message.Nacked)

	add("own", "payments", "card", content("pay"), acked, dead("pay"))
	add("dead-in-both", "orders", "new", content("order"), acked, dead(mark), dead("pay"))
	add("dead-in-theirs", "orders", "new", content("order"), acked, dead(mark), consumed("pay.in"), consumed("pay.out"))
	add("own-fan-out", "payments", "card", content("pay"), acked, consumed("pay.in"), consumed("pay.out"))
	add("waiting", "", "pay.out", content("pay"), acked)
	add("refused", "payments", "card", content("pay"), nacked)
	add("copied", "", "pay.in", content("pay", wire.Field{Key: "CC", Value: testkit.Must(wire.ArrayValue(wire.String("ship.in")))}), nacked)
	add("captured-twice", "orders", "new", content(mark+"-letter"), []ledger.Entry{{Event: dead(mark)[0].Event}}, dead("pay"))

	for _, name := range []string{"dead", "killed", "replayed"} {
		add(mark+"-"+name, mark+"s", mark, content(mark), acked, dead(mark))
	}
	add(mark+"-consumed", "orders", mark, content(mark), acked, consumed(mark+".in"))
	add(mark+"-waiting", "", mark+".in", content(mark), acked)
	add(mark+"-refused", mark+"s", mark, content(mark), nacked)
	add(mark+"-refused-by-key", "", mark+".in", content(mark), nacked)
	add(mark+"-of-nobody", "orders", mark, content(mark), acked, dead("no-"+mark))
	add(mark+"-guarded", mark+"s", mark, content(mark), acked, []ledger.Entry{{Event: message.Event{Kind: message.DeadLettered, Queue: mark + ".vault", Reason: mark}}})
	l.Note(ledger.Notice{At: l.Now(), VHost: c.vhost.Name, Actor: mark, Text: "no queue " + mark})
}
