package topology_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func read(t *testing.T, v *testkit.VHost, known *topology.Map) {
	t.Helper()
	client, err := management.New(v.ManagementURL, management.Options{AMQP: v.URL})
	if err == nil {
		err = known.Read(t.Context(), client)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestInfersWhatTheBrokerRoutes(t *testing.T) {
	t.Parallel()
	v, random := testkit.NewVHost(t), rand.New(rand.NewPCG(1, 2))
	key := func(words ...string) string {
		parts := make([]string, random.IntN(4))
		for i := range parts {
			parts[i] = words[random.IntN(len(words))]
		}
		return strings.Join(parts, ".")
	}
	exchanges, ch := []string{"topic", "direct", "fanout"}, v.Channel()
	for _, kind := range exchanges {
		v.DeclareExchange(kind, kind)
	}
	// A ring of exchanges.
	for i, pattern := range []string{"a.#", "a", ""} {
		if err := ch.ExchangeBind(exchanges[(i+1)%3], pattern, exchanges[i], false, nil); err != nil {
			t.Fatal(err)
		}
	}
	queues := make([]string, 16)
	for i := range queues {
		queues[i] = fmt.Sprint("q", i)
		v.DeclareQueue(queues[i], nil)
		v.Bind(queues[i], exchanges[max(i-12, 0)%3], key("a", "b", "*", "#"))
	}
	var live, known topology.Map
	read(t, v, &live)
	known.Restore(live.Save())

	want := map[string][]string{}
	for i := range 60 {
		exchange, routingKey := exchanges[i%3], key("a", "b")
		v.Publish(exchange, routingKey, amqp.Publishing{})
		for _, queue := range queues {
			if _, reaches := known.Reaches(exchange, routingKey, topology.Place{VHost: v.Name, Name: queue}); reaches {
				want[queue] = append(want[queue], exchange+" "+routingKey)
			}
		}
	}
	for _, queue := range queues {
		var got []string
		for _, d := range v.Collect(queue, v.Depth(queue)) {
			got = append(got, d.Exchange+" "+d.RoutingKey)
		}
		if !slices.Equal(got, want[queue]) {
			t.Errorf("%s got %q, and %q was inferred", queue, got, want[queue])
		}
	}
}

func TestFollowsTheManagementAPI(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareExchange("orders", "topic")
	v.DeclareExchange("by-header", "headers")
	v.SetPolicy("dlx", "^billing$", map[string]any{"dead-letter-exchange": "dlx"})
	v.DeclareQueue("billing", nil)
	v.DeclareQueue("gone", amqp.Table{"x-queue-type": "quorum"})
	v.Bind("billing", "orders", "#")
	v.Bind("billing", "by-header", "")
	var known topology.Map
	billing, gone := topology.Place{VHost: v.Name, Name: "billing"}, topology.Place{VHost: v.Name, Name: "gone"}
	testkit.Eventually(t, "the policy and the members", func() bool {
		read(t, v, &known)
		classic, _ := known.Queue(billing)
		quorum, _ := known.Queue(gone)
		return classic == topology.Queue{Place: billing, Durable: true, DeadLetters: true, DeadLetterTo: topology.Route{Exchange: "dlx"}, Replicas: 1, Managed: true} && quorum.Replicas == 1
	})
	if sources := known.Sources(billing); !slices.Equal(sources, []string{"orders"}) {
		t.Errorf("the sources are %q", sources)
	}

	ch := v.Channel()
	if _, err := ch.QueueDelete("gone", false, false, false); err != nil {
		t.Fatal(err)
	}
	if err := ch.QueueUnbind("billing", "#", "orders", nil); err != nil {
		t.Fatal(err)
	}
	read(t, v, &known)
	if _, kept := known.Queue(gone); kept || len(known.Sources(billing)) > 0 {
		t.Errorf("what was deleted is still known: %v, %q", kept, known.Sources(billing))
	}
}
