package health_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
	"github.com/tracker/tracker/internal/verdict"
)

func TestMain(m *testing.M) { testkit.MainWithoutBroker(m) }

func TestABrokerThatSaysLittle(t *testing.T) {
	node := testkit.PrivateNode(t, rabbitnode.Options{Management: true, Config: []string{"management_agent.disable_metrics_collector = true"}})
	v := node.VHost()
	r, seen := rig.Start(t, rig.Options{URLs: []string{v.URL}}), checkup.New()
	dialer := testkit.Must(link.NewDialer(r.URLs, link.Options{}))
	tap := testkit.Must(wiretap.Listen(t.Context(), r.Ledger, dialer, wiretap.Options{Address: "127.0.0.1:0", Checkup: seen}))
	r.Run(tap.Run)
	open := func(client *management.Client) *health.Service {
		poller := counts.NewPoller(dialer, client, seen.Topology)
		t.Cleanup(poller.Close)
		return testkit.Must(health.Open(t.Context(), health.Options{
			Ledger: r.Ledger, Broker: poller, Checkup: seen, Brokers: r.Publisher.Status, Clients: tap.Connections, Captures: func() []capture.Status { return nil },
			Stuck: testkit.Must(stuck.Open(t.Context(), r.Ledger, seen.Topology, poller, r.Replays, stuck.Options{})),
		}))
	}
	await := func(s *health.Service, what string, holds func(*health.Report) bool) {
		t.Helper()
		testkit.Eventually(t, what, func() bool { s.Check(t.Context()); return holds(s.Read(t.Context())) })
	}

	t.Log("with the metrics collector off, there are depths and no totals")
	v.DeclareQueue("billing", nil)
	v.Publish("", "billing", make([]amqp.Publishing, 5)...)
	r.Consume(v.Channel(), "billing", 2)
	managed := open(testkit.Must(management.New(v.ManagementURL, management.Options{})))
	if got := managed.Read(t.Context()).Verdict(); got.State != verdict.Unknown {
		t.Errorf("before any check, all is %+v", got)
	}
	await(managed, "the counts", func(report *health.Report) bool {
		q := report.Queue(topology.Place{VHost: v.Name, Name: "billing"})
		return q.Ready != nil && *q.Ready == 3 && *q.Unacked == 2 && q.Unobserved == 1 && q.State == verdict.Unknown && strings.Contains(q.ToKnow, "metrics collector")
	})

	t.Log("without the management API, an alarm shows only to a client that publishes")
	publish := func() {
		connection := testkit.Must(amqp.Dial(v.URLVia(tap.Addr().String())))
		t.Cleanup(func() { _ = connection.Close() })
		r.OK(testkit.Must(connection.Channel()).Publish("", "billing", false, false, amqp.Publishing{}))
	}
	accepting := func(want verdict.State) func(*health.Report) bool {
		return func(report *health.Report) bool { return report.Accepting.State == want }
	}
	node.RaiseMemoryAlarm()
	await(managed, "the alarm", accepting(verdict.Unwell))
	publish()
	await(open(nil), "the blocked client", accepting(verdict.Unwell))
	node.ClearMemoryAlarm()
	restarted := open(nil)
	await(restarted, "doubt after a restart", accepting(verdict.Unknown))
	publish()
	await(restarted, "a publish to show that the alarm is over", accepting(verdict.Well))
}
