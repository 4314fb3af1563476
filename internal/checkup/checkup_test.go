package checkup_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// shop has the exchange orders and the queue billing, which were declared out of the tap's sight.
type shop struct {
	*rig.Tapped
	// culprit misbehaves, and other does not.
	culprit, other *amqp.Channel
}

func (s shop) publish(m amqp.Publishing) {
	s.OK(s.culprit.Publish("orders", "order", false, false, m))
}

func (s shop) order(ids ...string) { s.Confirmed(s.other, "orders", "order", ids...) }

func (s shop) ack(prefetch, n int) {
	deliveries := s.Consume(s.culprit, "billing", prefetch)
	for range n {
		s.OK(s.Next(deliveries).Ack(false))
	}
}

// declare has the culprit declare a queue, and the other client use it properly.
func (s shop) declare(durable bool, arguments amqp.Table) {
	_, err := s.culprit.QueueDeclare("own", durable, false, false, false, arguments)
	s.OK(err)
	s.Confirmed(s.other, "", "own", "1")
	s.OK(s.Next(s.Consume(s.other, "own", 10)).Ack(false))
}

func findings(c *checkup.Checkup) string {
	var all []string
	for _, route := range c.Report(time.Now()).Routes {
		for _, f := range route.Findings {
			all = append(all, fmt.Sprint(route.Grade, " ", route.Name, " ", f.Check, " ", f.Client, " ", f.Count))
		}
	}
	return strings.Join(all, "; ")
}

func TestMisbehavingClients(t *testing.T) {
	t.Parallel()
	proper := amqp.Publishing{MessageId: "1", DeliveryMode: amqp.Persistent}
	sound := amqp.Table{"x-dead-letter-exchange": "dlx", "x-queue-type": "quorum"}
	cases := []struct {
		want string
		act  func(shop)
	}{
		{"D orders no-confirms culprit 2", func(s shop) { s.publish(proper); s.publish(proper) }},
		{"B orders transactions culprit 1", func(s shop) {
			s.OK(s.culprit.Tx())
			s.publish(proper)
			s.OK(s.culprit.TxCommit())
			// One that ties a publish to an ack is no finding.
			s.ack(10, 1)
			s.publish(amqp.Publishing{MessageId: "2", DeliveryMode: amqp.Persistent})
			s.OK(s.culprit.TxCommit())
		}},
		{"D orders unroutable culprit 1", func(s shop) { s.Confirmed(s.culprit, "orders", "typo", "1") }},
		{"D ordres failed-publishes culprit 1", func(s shop) { s.Confirmed(s.culprit, "ordres", "order", "1") }},
		{"D amq.default failed-publishes culprit 2", func(s shop) {
			s.VHost.DeclareQueue("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
			s.Confirmed(s.culprit, "", "full", "1", "2")
		}},
		{"D orders transient culprit 1", func(s shop) {
			s.OK(s.culprit.Confirm(false))
			s.publish(amqp.Publishing{MessageId: "1"})
		}},
		{"B orders no-message-id culprit 1", func(s shop) { s.Confirmed(s.culprit, "orders", "order", "", "1") }},
		{"D fleeting non-durable culprit 1", func(s shop) {
			s.OK(s.culprit.ExchangeDeclare("fleeting", "fanout", false, false, false, false, nil))
			s.OK(s.culprit.QueueBind("billing", "", "fleeting", false, nil))
			s.Confirmed(s.other, "fleeting", "", "1")
		}},
		{"D own non-durable culprit 1; D own one-replica culprit 1", func(s shop) { s.declare(false, amqp.Table{"x-dead-letter-exchange": "dlx"}) }},
		{"B own one-replica culprit 1", func(s shop) { s.declare(true, amqp.Table{"x-dead-letter-exchange": "dlx"}) }},
		{"D own no-dead-letter-exchange culprit 1", func(s shop) { s.declare(true, amqp.Table{"x-queue-type": "quorum"}) }},
		{"D billing auto-ack culprit 2", func(s shop) {
			s.order("1", "2")
			_, err := s.culprit.Consume("billing", "", true, false, false, false, nil)
			s.OK(err)
		}},
		{"C billing unlimited-prefetch culprit 2", func(s shop) { s.order("1", "2"); s.ack(0, 2) }},
		{"B billing prefetch-of-one culprit", func(s shop) {
			deliveries := s.Consume(s.culprit, "billing", 1)
			for round := 0; findings(s.Checkup) == ""; round++ {
				batch := make([]amqp.Publishing, 3*checkup.BusyRate)
				s.VHost.Publish("orders", "order", batch...)
				for range batch {
					s.OK(s.Next(deliveries).Ack(false))
				}
				if round == 20 {
					return
				}
			}
		}},
		{"C billing requeue-loop culprit 1", func(s shop) {
			s.order("1")
			deliveries := s.Consume(s.culprit, "billing", 10)
			for range 3 * checkup.LoopRequeues {
				s.OK(s.Next(deliveries).Nack(false, true))
			}
		}},
		{"C billing double-ack culprit 1", func(s shop) {
			s.order("1")
			d := s.Next(s.Consume(s.culprit, "billing", 10))
			s.OK(d.Ack(false))
			s.OK(d.Ack(false))
		}},
		{"C billing duplicates culprit 1", func(s shop) { s.order("1", "2", "1"); s.ack(10, 3) }},
		{"", func(s shop) {
			s.declare(true, sound)
			s.order("1")
			deliveries := s.Consume(s.culprit, "billing", 1)
			s.OK(s.Next(deliveries).Nack(false, true))
			// A framework's retry: publish it again, and ack.
			d := s.Next(deliveries)
			s.OK(s.culprit.Confirm(false))
			s.publish(amqp.Publishing{MessageId: d.MessageId, DeliveryMode: amqp.Persistent, Headers: d.Headers})
			s.OK(d.Ack(false))
			s.OK(s.Next(deliveries).Ack(false))
			// Replies to a client's own queue may be careless.
			replies, err := s.culprit.QueueDeclare("", false, true, true, false, nil)
			s.OK(err)
			s.OK(s.culprit.Publish("", replies.Name, false, false, amqp.Publishing{}))
			s.OK(s.culprit.Qos(1, 0, false)) // Its reply shows that the tap has seen all the rest.
		}},
	}
	var wanted string
	for _, c := range cases {
		wanted += c.want
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			r := rig.StartTapped(t)
			r.VHost.DeclareExchange("orders", "topic")
			r.VHost.DeclareQueue("billing", nil)
			r.VHost.Bind("billing", "orders", "order")
			c.act(shop{r, r.Client("culprit"), r.Client("other")})
			var got string
			defer func() { t.Log("found:", got) }()
			testkit.Eventually(t, "the findings", func() bool {
				got = findings(r.Checkup)
				// How many deliveries fall in a busy second depends on the machine.
				return got == c.want || strings.HasSuffix(c.want, "culprit") && strings.TrimRight(got, " 0123456789") == c.want
			})
			for _, route := range r.Checkup.Report(time.Now()).Routes {
				for _, f := range route.Findings {
					if len(f.Examples) == 0 {
						t.Fatalf("%s has no example", f.Check)
					}
					testkit.Eventually(t, "the example", func() bool { _, err := r.Ledger.Get(t.Context(), f.Examples[0]); return err == nil })
				}
			}
		})
	}
	if i := slices.IndexFunc(checkup.Checks(), func(c checkup.Check) bool { return !strings.Contains(wanted, " "+string(c)+" ") }); i >= 0 {
		t.Errorf("no client produces %s", checkup.Checks()[i])
	}
}

func TestNoGoodGradeWithoutEvidence(t *testing.T) {
	t.Parallel()
	r := rig.StartTapped(t)
	ch := r.Client("shop")
	r.VHost.DeclareExchange("elsewhere", "fanout")
	r.OK(ch.ExchangeDeclare("orders", "fanout", true, false, false, false, nil))
	for _, queue := range []string{"billing", "unread"} {
		_, err := ch.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-dead-letter-exchange": "dlx", "x-queue-type": "quorum"})
		r.OK(errors.Join(err, ch.QueueBind(queue, "", "orders", false, nil), ch.QueueBind(queue, "", "elsewhere", false, nil)))
	}
	_, err := ch.QueueDeclare("mine", false, false, true, false, nil)
	r.OK(errors.Join(err, ch.QueueBind("mine", "", "orders", false, nil)))
	r.Confirmed(ch, "orders", "", "1")
	r.Confirmed(ch, "elsewhere", "", "2")
	r.Next(r.Consume(ch, "billing", 10))
	mine, err := ch.Consume("mine", "", true, false, false, false, nil)
	r.OK(err)
	r.Next(mine)
	grades := func(want string) {
		t.Helper()
		var got []string
		for _, route := range r.Checkup.Report(time.Now()).Routes {
			got = append(got, route.Name+" "+string(route.Grade))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("the grades are %q, want %s", got, want)
		}
	}
	grades("elsewhere ?, unread ?, billing A, orders A")

	r.OK(r.VHost.Channel().ExchangeDelete("orders", false, false))
	client, err := management.New(r.VHost.ManagementURL, management.Options{AMQP: r.VHost.URL})
	r.OK(err)
	r.OK(r.Checkup.Topology.Read(t.Context(), client))
	for _, route := range r.Checkup.Report(time.Now()).Routes {
		if !route.IsQueue && (route.Grade == checkup.GradeSound) != (route.Name == "elsewhere") {
			t.Errorf("with the management API, %s has %s", route.Name, route.Grade)
		}
	}
}

func TestIsBoundedAndLapses(t *testing.T) {
	t.Parallel()
	c, now := checkup.New(), time.Now()
	for i := range 2 * checkup.MaxUsages {
		c.Published(&checkup.Publish{Use: checkup.Use{Name: fmt.Sprint(i)}, At: message.InstantOf(now), Transient: true})
	}
	if r := c.Report(now); len(r.Routes) > checkup.MaxUsages || !r.Full {
		t.Errorf("%d routes, and full is %v", len(r.Routes), r.Full)
	}
	if r := c.Report(now.Add(checkup.Lapse + time.Second)); len(r.Routes) > 0 || r.Full {
		t.Errorf("a day later there are %d routes, and full is %v", len(r.Routes), r.Full)
	}
}

// lifeOf reports all that the wire tap does of one message.
func lifeOf(c *checkup.Checkup, n int) {
	at := message.Instant(n)
	id, queue := message.NewID(at, message.Origin{1}, message.Seq(n)), checkup.Use{VHost: "/", Name: "billing", Client: "billing-7"}
	c.Published(&checkup.Publish{Use: checkup.Use{VHost: "/", Name: "orders", Client: "shop"}, ID: id, At: at, Unnamed: true})
	c.Delivered(&checkup.Delivery{Use: queue, ID: id, At: at, Prefetch: 20})
	c.Consumed(queue, id, c.DuplicateKey(id, "", 7), at)
}

func TestCountingAllocatesNothing(t *testing.T) {
	c, n := checkup.New(), 0
	if allocations := testing.AllocsPerRun(1000, func() { n++; lifeOf(c, n) }); allocations > 0 {
		t.Errorf("%v allocations a message", allocations)
	}
}

func BenchmarkMessage(b *testing.B) {
	c := checkup.New()
	for n := 0; b.Loop(); n++ {
		lifeOf(c, n)
	}
}

func TestATeamHasItsOwnPublishesToTheDefaultExchange(t *testing.T) {
	t.Parallel()
	c, at := checkup.New(), message.InstantOf(time.Now())
	publish := func(key string, transient, unconfirmed bool) {
		c.Published(&checkup.Publish{Use: checkup.Use{VHost: "/", Client: "shop"}, At: at, Key: key, Transient: transient, Unconfirmed: unconfirmed})
	}
	publish("pay", true, false)
	publish("payout", true, false)
	publish("mail", true, true)
	publish("ship", false, false)
	seen := func(queues string) string {
		scope := team.Teams{{Name: "own", Queues: testkit.Must(pattern.ParseList([]string{queues}))}}.Named([]string{"own"})
		var all []string
		for _, route := range c.ReportIn(scope, time.Now()).Routes {
			all = append(all, fmt.Sprint(route.Name, " ", route.Messages, " ", route.Grade == checkup.GradeUnknown))
			for _, f := range route.Findings {
				all = append(all, fmt.Sprint(f.Check, " ", f.Count))
			}
		}
		return strings.Join(all, "; ")
	}
	if got, want := seen("pay*"), fmt.Sprint("amq.default 2 false; ", checkup.Transient, " 2"); got != want || seen("other") != "" {
		t.Errorf("one team sees %q, want %q; one with no publishes sees %q", got, want, seen("other"))
	}
	if all := findings(c); !strings.Contains(all, fmt.Sprint(checkup.Transient, " shop 3")) {
		t.Errorf("all of Tracker has %q", all)
	}

	for i := range 2 * checkup.MaxUsages {
		publish(fmt.Sprint("ship-", i), false, false)
	}
	if c.Report(time.Now()).Full || seen("ship") != "amq.default 1 true" {
		t.Errorf("after many keys, the check-up is full, or a team with some of them missing sees %q", seen("ship"))
	}
}
