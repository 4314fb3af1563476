package capture_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

func TestALetterInTwoQueuesIsOneDeath(t *testing.T) {
	r := newRig(t)
	r.deadLettering(nil)
	r.DeclareQueue("audit", nil)
	r.Bind("audit", "dlx", "order.created")
	r.Publish("orders", "order.created", amqp.Publishing{Body: []byte("same")}, amqp.Publishing{Body: []byte("same")}, amqp.Publishing{Body: []byte("other")})
	r.reject(3)
	r.start("dlq")
	r.taken("dlq", 3)
	r.replay(replay.Request{First: 1})

	// The second queue is captured only after a restart, and after one of the three has been replayed.
	r.start("dlq", "audit")
	r.taken("audit", 3)
	r.expect("work confirmed same", "work dead same", "work dead other")
	r.reject(1)
	r.taken("dlq", 4)
	r.taken("audit", 4)
	r.expect("work dead same", "work dead same", "work dead other")
	if job := r.replay(replay.Request{}); job.Total != 3 || r.Depth("work") != 3 || r.items()[0].Summary.Lead().Deaths != 2 {
		t.Errorf("%d were replayed, after %d deaths of the first", job.Total, r.items()[0].Summary.Lead().Deaths)
	}
}

func TestAQueueThatNeverTriedItIsOnlyOffered(t *testing.T) {
	r := newRig(t)
	r.deadLettering(nil)
	r.Publish("orders", "order.created", amqp.Publishing{Body: []byte("stale"), Expiration: "0"})
	r.start("dlq")
	item := r.taken("dlq", 1)[0]
	r.expect("dlq dead stale unknown")
	if leg := item.Summary.Lead(); leg.Reason != "expired in work" {
		t.Errorf("the leg is %+v", leg)
	}
	r.expectOffers("work: the dead letter mentions it")
}

func (r *rig) expectOffers(want ...string) {
	r.t.Helper()
	client := testkit.Must(management.New(r.ManagementURL, management.Options{}))
	var routes topology.Map
	testkit.Eventually(r.t, "the topology", func() bool { return routes.Read(r.t.Context(), client) == nil })
	dialer := testkit.Must(link.NewDialer([]string{r.URL}, link.Options{}))
	replays := replay.New(r.ledger, publisher.NewPublisher(r.ledger, dialer, publisher.Options{}), replay.Options{Topology: &routes})
	preview := testkit.Must(replays.Preview(r.t.Context(), replay.Request{}))
	var got []string
	for _, offer := range preview.Offers {
		got = append(got, strings.TrimSuffix(offer.Queue+": "+offer.Why, ": "))
	}
	if !slices.Equal(got, want) || preview.Total != 0 {
		r.t.Errorf("%d would be replayed, and the offers are %q, want %q", preview.Total, got, want)
	}
}

func TestTheOffersAreThisVHostsQueuesWithTheLikeliestFirst(t *testing.T) {
	r := startErrors(t)
	testkit.NewVHost(t).DeclareQueue("another vhost's", nil)
	r.DeclareQueue("archive", nil)
	r.DeclareQueue("billing", nil)
	r.DeclareQueue("payout", nil)
	r.DeclareQueue("payout.retry", amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "payout"})
	r.Bind("billing", "amq.topic", "order.*")
	spring := amqp.Publishing{Headers: amqp.Table{"x-exception-message": "bad", "x-original-exchange": "amq.topic", "x-original-routingKey": "order.created"}}
	r.Publish("", "errors", spring, spring)
	r.Publish("", "payout.retry", amqp.Publishing{})
	r.Publish("", "errors", amqp.Publishing{Headers: r.Collect("payout", 1)[0].Headers})
	if leg := r.taken("errors", 3)[2].Summary.Lead(); leg.Reason != format.ReasonUnknown {
		t.Errorf("a wait in a delay queue is given as the cause %q", leg.Reason)
	}
	r.expectOffers("billing: it is bound to the routing key", "payout: the delay queue payout.retry leads there", "archive", "payout.retry")
}

func TestWhatCannotBeCheckedIsRefused(t *testing.T) {
	r := newRig(t)
	r.undescribed = true
	long := strings.Repeat("ж", 50)
	for _, queue := range []string{long, long + long} {
		r.DeclareQueue(queue, nil)
		r.Publish("", queue, numbered(1)...)
	}
	_, err := r.Channel().QueueDeclare("fleeting"+long+long, true, true, false, false, nil)
	r.ok(err)
	r.start(long, long+long, "fleeting"+long+long)
	r.taken(long, 1)
	r.taken(long+long, 1)
	r.await("fleeting"+long+long, capture.Refused, "auto-delete")

	_, r.url = r.AddUser(testkit.Permissions{Read: ".*"})
	r.start(long, long+long+"?force")
	r.await(long, capture.Refused, "configure permission")
	r.await(long+long, capture.Capturing, "")
}

// One node serves all of these, since each needs settings that the shared one lacks.
func TestOnABrokerWithOtherSettings(t *testing.T) {
	t.Parallel()
	options := rabbitnode.Options{
		Management: true, Plugins: []string{"rabbitmq_shovel", "rabbitmq_federation"}, Config: []string{"management_agent.disable_metrics_collector = true"},
	}
	stamps := strings.HasPrefix(testkit.NewVHost(t).Version(), "4.")
	if stamps {
		options.Config = append(options.Config, "message_interceptors.outgoing.timestamp.enabled = true")
	}
	node := testkit.PrivateNode(t, options)
	t.Run("moved letters", func(t *testing.T) { movedLetters(rigIn(t, node.VHost()), rigIn(t, node.VHost())) })
	t.Run("no statistics", func(t *testing.T) { noStatistics(rigIn(t, node.VHost())) })
	t.Run("the time of each delivery", func(t *testing.T) { sentTimes(rigIn(t, node.VHost()), stamps) })
}

// movedLetters has a queue named work in both vhosts.
func movedLetters(there, here *rig) {
	there.deadLettering(nil)
	here.deadLettering(nil)
	parameter := func(path string, value map[string]any) {
		here.Management(http.MethodPut, "parameters/"+path, map[string]any{"value": value}, nil)
	}
	shovel := func(name, from, to string, more map[string]any) {
		more["src-uri"], more["dest-uri"], more["dest-add-forward-headers"] = from, to, true
		parameter("shovel/"+here.Name+"/"+name, more)
	}
	fail := func(body string, taken int) {
		there.Publish("orders", "order.created", amqp.Publishing{Body: []byte(body)})
		there.reject(1)
		here.taken("dlq", taken)
	}
	once := func() map[string]any {
		return map[string]any{"src-queue": "dlq", "dest-queue": "dlq", "src-delete-after": 1}
	}
	here.start("dlq")
	shovel("local", "amqp:///"+there.Name, "amqp:///"+here.Name, once())
	fail("shovelled", 1)
	// The relay is an address that Tracker does not know, as another broker's would be.
	shovel("remote", there.URLVia(testkit.NewRelay(here.t, there.Addr).Addr()), "amqp:///"+here.Name, once())
	fail("from afar", 2)

	there.DeclareQueue("outbox", nil)
	shovel("inbound", "amqp:///"+there.Name, "amqp:///"+here.Name, map[string]any{"src-queue": "outbox", "dest-exchange": "orders", "dest-exchange-key": "order.created"})
	there.Publish("", "outbox", amqp.Publishing{Body: []byte("failed here")})
	here.reject(1)
	here.taken("dlq", 3)

	parameter("federation-upstream/"+here.Name+"/there", map[string]any{"uri": there.URL})
	here.SetPolicy("federate", "^dlq$", map[string]any{"federation-upstream": "there"})
	fail("federated", 4)

	here.expect("work dead shovelled", "dlq dead from afar unknown", "work dead failed here", "work dead federated")
	if job := here.replay(replay.Request{}); job.Total != 3 || there.Depth("work") != 2 || string(here.Collect("work", 1)[0].Body) != "failed here" || here.Depth("work") != 0 {
		here.t.Errorf("%d were replayed, and %d went back to the other vhost", job.Total, there.Depth("work"))
	}
	there.reject(2)
	here.taken("dlq", 6)
	here.expect("work dead shovelled", "dlq dead from afar unknown", "work confirmed failed here", "work dead federated")
}

func noStatistics(r *rig) {
	r.deadLettering(nil)
	r.SetPolicy("bounded", "^dlq$", map[string]any{"max-length": 100})
	r.Publish("", "dlq", numbered(3)...)
	r.start()
	candidates, err := r.service.Discover(r.t.Context())
	if r.ok(err); !slices.ContainsFunc(candidates, func(c capture.Candidate) bool { return c.VHost == r.Name && c.Queue == "dlq" && c.Depth == 3 }) {
		r.t.Errorf("the candidates are %+v", candidates)
	}
	root := r.ManagementURL[strings.IndexByte(r.ManagementURL, '@'):]
	as := func(tag string) {
		_, url := r.AddUser(testkit.Permissions{Read: ".*"}, tag)
		admin := r.ManagementURL
		r.ManagementURL = fmt.Sprint("http", url[len("amqp"):strings.IndexByte(url, '@')], root)
		r.start("dlq")
		r.ManagementURL = admin
	}
	if as("management"); strings.HasPrefix(r.Version(), "3.") {
		r.await("dlq", capture.Refused, "policymaker")
		as("policymaker")
	}
	r.taken("dlq", 3)
}

func sentTimes(r *rig, stamped bool) {
	r.deadLettering(nil)
	r.Publish("orders", "order.created", numbered(1)...)
	r.reject(1)
	r.url = r.URLVia(ackEater(r.t, r.Addr))
	r.start("dlq")
	leg := r.taken("dlq", 1)[0].Summary.Lead()
	if kind, _ := wire.RawHeader(r.content(leg).Properties, format.SentTimeHeader); (kind != 0) != stamped {
		r.t.Errorf("the letter's %s has the type %v", format.SentTimeHeader, kind)
	}
	r.url = r.URL
	r.start("dlq")
	r.Publish("", "dlq", amqp.Publishing{Body: []byte("last")})
	r.taken("dlq", 2)
	r.expectInAnyOrder("work dead 0", "dlq dead last unknown")
	plan, err := r.replays.Plan(r.t.Context(), r.items()[0], leg)
	if r.ok(err); leg.State != message.StateDead || slices.ContainsFunc(plan.Changes, func(c format.Change) bool { return c.Field == format.SentTimeHeader }) != stamped {
		r.t.Errorf("a replay changes %+v", plan.Changes)
	}
}
