package wiretap

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

const (
	consumedFromQ = "sent acked | q: delivered consumed => consumed"
	requeuedToQ   = "sent acked | q: delivered requeued => confirmed"
)

func TestEveryAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Grace: time.Hour})
	r.fill("q", "1", "2", "3", "4", "5", "6", "7", "8")
	ch := testkit.Must(r.connect("billing-7").Channel())
	deliveries := testkit.Must(ch.Consume("q", "worker", false, false, false, false, nil))
	for range 8 {
		testkit.Receive(t, deliveries)
	}
	testkit.OK(t, ch.Cancel("worker", false))
	contains(t, r.expect("8", "sent acked | q: delivered => delivered").Summary.Lead().Holder, "billing-7 (guest at 127.0.0.1:", "consumer worker")
	if view := r.proxy.Connections()[1]; view.Name != "billing-7" || view.VHost != r.Name || view.Delivered != 8 || view.Unacked != 8 {
		t.Errorf("the connection is shown as %+v", view)
	}

	testkit.OK(t, ch.Reject(2, false), ch.Ack(3, true), ch.Reject(4, true), ch.Nack(6, true, false), ch.Nack(0, true, true))
	const rejected = "sent acked | q: delivered rejected => rejected"
	r.expect("", consumedFromQ, rejected, consumedFromQ, requeuedToQ, rejected, rejected, requeuedToQ, requeuedToQ)
	if e := event(r.items("2")[0], message.Rejected); e.RetryAt.Sub(e.At) != time.Hour {
		t.Errorf("the grace period is %s", e.RetryAt.Sub(e.At))
	}

	for range 3 {
		r.get(ch, "q")
	}
	testkit.OK(t, ch.Ack(0, true))
	contains(t, r.expect("7", "sent acked | q: delivered requeued redelivered consumed => consumed").Summary.Lead().Holder, "basic.get")
	if view := r.proxy.Connections()[1]; view.Unacked != 0 {
		t.Errorf("the client still holds %d", view.Unacked)
	}
}

func TestImpliedRequeues(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.DeclareQueue("q", nil)
	publisher := r.confirming()
	type client struct {
		relay *testkit.Relay
		conn  *amqp.Connection
		ch    *amqp.Channel
	}
	for words, end := range map[string]func(client){
		"basic.recover":                    func(c client) { testkit.OK(t, c.ch.Recover(true)) }, //nolint:staticcheck // Clients still use it.
		"the client closed its channel":    func(c client) { testkit.OK(t, c.ch.Close()) },
		"the client closed its connection": func(c client) { testkit.OK(t, c.conn.Close()) },
		"the client's connection dropped":  func(c client) { c.relay.Cut() },
		"a queue that does not exist":      func(c client) { _, _, _ = c.ch.Get("missing", false) },
		// The broker ignores the right ack that follows a wrong one.
		"answered twice, or on the wrong channel (406": func(c client) { _, _ = c.ch.Ack(9, true), c.ch.Ack(1, false) },
	} {
		c := client{relay: testkit.NewRelay(t, r.proxy.Addr().String())}
		c.conn = r.dial(r.URLVia(c.relay.Addr()), amqp.Config{})
		c.ch = testkit.Must(c.conn.Channel())
		r.send(publisher, "", "q", note(words))
		r.get(c.ch, "q")
		end(c)
		contains(t, event(r.expect(words, requeuedToQ), message.Requeued).Reason, words)
		r.Collect("q", 1)
	}
}

func TestFanOutToServerNamedQueuesAndCancelByTheBroker(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	ch := r.confirming()
	named := testkit.Must(ch.QueueDeclare("", false, true, true, false, nil)).Name
	r.Bind(r.declare("z"), "amq.fanout", "")
	testkit.OK(t, ch.QueueBind("", "", "amq.fanout", false, nil))
	first := testkit.Must(ch.Consume("", "", true, false, false, false, nil))
	second := testkit.Must(ch.Consume("z", "quiet", false, false, false, true, nil))
	r.send(ch, "amq.fanout", "", note("m"))
	testkit.Receive(t, first)
	held := testkit.Receive(t, second)
	r.expect("m", "sent acked | "+named+": delivered consumed | z: delivered => delivered")

	cancelled := ch.NotifyCancel(make(chan string, 1))
	testkit.Must(r.Channel().QueueDelete("z", false, false, false))
	testkit.Receive(t, cancelled)
	r.expectNotice("cancelled consumer quiet, because queue z")
	testkit.OK(t, held.Ack(false))
	r.expect("m", "sent acked | "+named+": delivered consumed | z: delivered consumed => consumed")
}

func (r *rig) declare(queue string) string {
	r.DeclareQueue(queue, nil)
	return queue
}

func TestMessageFromOutsideIsRecordedFromItsDelivery(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.Publish("", r.declare("q"), note("m"))
	ch := r.channel()
	for range 2 {
		testkit.OK(t, r.get(ch, "q").Nack(false, true))
	}
	last := r.get(ch, "q")
	testkit.OK(t, last.Ack(false))
	item := r.expect("m", "q: delivered requeued redelivered requeued redelivered consumed => consumed")
	if body := testkit.Must(r.ledger.Content(t.Context(), item.Content)).Body; string(body) != "body of m" || last.Headers != nil {
		t.Errorf("the ledger has %q, and the client got the headers %v", body, last.Headers)
	}

	foreign := message.NewID(r.ledger.Now(), message.Origin{1}, 7)
	r.Publish("", "q", amqp.Publishing{MessageId: "foreign", Headers: amqp.Table{message.IDHeader: foreign.String()}, Body: []byte("x")})
	r.get(ch, "q")
	if item := r.expect("foreign", "q: delivered => delivered"); item.ID != foreign || !item.Content.Stored() {
		t.Errorf("another ledger's message is recorded as %s, %+v", item.ID, item.Content)
	}
}

func TestRejectionIsFinalOnlyWithoutADeadLetterExchange(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t, testkit.NewVHost(t))
	api := testkit.Must(management.New(r.ManagementURL, management.Options{AMQP: r.URL}))
	r.start(Options{Discards: func(ctx context.Context, vhost, queue string) (bool, error) {
		if queue == "unknown" {
			return true, errors.New("the API is down")
		}
		return api.Discards(ctx, vhost, queue)
	}}, r.URL)
	r.SetPolicy("dlx", "^policy$", map[string]any{"dead-letter-exchange": "amq.fanout"})
	ch := r.channel()
	for queue, state := range map[string]string{"bare": "dead", "policy": "rejected", "unknown": "rejected"} {
		r.fill(queue, queue)
		testkit.OK(t, r.get(ch, queue).Reject(false))
		if leg := r.expect(queue, "sent acked | "+queue+": delivered rejected => "+state).Summary.Lead(); !leg.Copy.Content.Stored() {
			t.Errorf("%s cannot be replayed", queue)
		}
	}
	r.Publish("", "bare", note("outside"))
	testkit.OK(t, r.get(ch, "bare").Reject(false))
	r.expect("outside", "bare: delivered rejected rejected => dead")
}

func TestRejectedMessageComesBackThroughARetryQueue(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.DeclareQueue("q", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "wait"})
	r.DeclareQueue("wait", amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": "again"})
	r.Bind("q", "amq.direct", "again")
	ch := r.confirming()
	r.send(ch, "", "q", note("m"))
	testkit.OK(t, r.get(ch, "q").Reject(false))
	testkit.OK(t, r.get(ch, "q").Ack(false))
	if route := r.expect("m", "sent acked | q: delivered rejected delivered consumed => consumed").Summary.Lead().Copy; route.RoutingKey != "again" || !route.Content.Stored() {
		t.Errorf("a replay would start from %+v", route)
	}
}

func TestGracePeriodStartsAfterAKnownRetryDelay(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	ch := r.confirming()
	declare := func(name, next string, ttl time.Duration) {
		args := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": next}
		if ttl > 0 {
			args["x-message-ttl"] = ttl.Milliseconds()
		}
		testkit.Must(ch.QueueDeclare(name, true, false, false, false, args))
	}
	declare("work", "first", 0)
	declare("first", "second", time.Hour)
	declare("second", "work", 2*time.Hour)
	declare("other", "first", 0) // Its rejections never come back to it.
	for queue, delay := range map[string]time.Duration{"work": 3 * time.Hour, "other": 0} {
		r.send(ch, "", queue, note(queue))
		testkit.OK(t, r.get(ch, queue).Reject(false))
		e := event(r.expect(queue, "sent acked | "+queue+": delivered rejected => rejected"), message.Rejected)
		if got := e.RetryAt.Sub(e.At); got != delay+DefaultGrace {
			t.Errorf("a message that %s rejects is dead after %s", queue, got)
		}
	}
}

func TestQuorumQueuesAndStreams(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	ch := r.confirming()
	testkit.OK(t, ch.Qos(1, 0, false))
	for _, kind := range []string{"quorum", "stream"} {
		r.DeclareQueue(kind, amqp.Table{"x-queue-type": kind})
		r.send(ch, "", kind, note(kind))
	}
	deliveries := testkit.Must(ch.Consume("quorum", "", false, false, false, false, nil))
	testkit.OK(t, testkit.Receive(t, deliveries).Nack(false, true))
	testkit.OK(t, testkit.Receive(t, deliveries).Ack(false))
	r.expect("quorum", "sent acked | quorum: delivered requeued redelivered consumed => consumed")

	deliveries = testkit.Must(ch.Consume("stream", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"}))
	testkit.OK(t, testkit.Receive(t, deliveries).Reject(false))
	r.expect("stream", "sent acked | stream: delivered requeued => confirmed")
}

// springError is what RepublishMessageRecoverer publishes for a delivery.
func springError(d amqp.Delivery) amqp.Publishing {
	headers := amqp.Table{"x-exception-message": "card declined", "x-original-exchange": d.Exchange, "x-original-routingKey": d.RoutingKey}
	if id, ok := d.Headers[message.IDHeader]; ok {
		headers[message.IDHeader] = id
	}
	return amqp.Publishing{MessageId: d.MessageId, Headers: headers, Body: d.Body}
}

func TestMoveToAnErrorQueueIsADeath(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.declare("errors")
	r.Bind(r.declare("billing"), "amq.topic", "order.#")
	r.Bind(r.declare("shipping"), "amq.topic", "order.#")
	conn, shipping := r.connect("billing"), r.channel()
	billing, template := testkit.Must(conn.Channel()), testkit.Must(conn.Channel())
	testkit.OK(t, template.Confirm(false))

	r.send(r.confirming(), "amq.topic", "order.created", note("m"))
	failed, fine := r.get(billing, "billing"), r.get(shipping, "shipping")
	r.send(template, "", "errors", springError(failed))
	testkit.OK(t, failed.Ack(false), fine.Ack(false))
	const died = "sent acked | billing: delivered dead-lettered | shipping: delivered consumed"
	if lead := r.expect("m", died+" => dead").Summary.Lead(); lead.Queue != "billing" || lead.Reason != "card declined" {
		t.Errorf("the leg is %+v", lead)
	}

	// Someone's own tool moves it on, with the headers of the old failure.
	letter := r.get(billing, "errors")
	r.send(template, "", r.declare("archive"), amqp.Publishing{MessageId: "m", Headers: letter.Headers, Body: []byte("changed")})
	testkit.OK(t, letter.Ack(false))
	r.expect("m", "sent acked | billing: delivered dead-lettered | errors: delivered consumed | shipping: delivered consumed => dead", "sent acked => confirmed")
	if items := r.items("m"); items[1].Parent != items[0].ID || items[1].Continues {
		t.Errorf("a message with another body is recorded as %+v", items[1].Envelope)
	}

	r.Publish("amq.topic", "order.created", note("outside"))
	failed = r.get(billing, "billing")
	r.send(template, "", "errors", springError(failed))
	testkit.OK(t, failed.Ack(false))
	r.expect("outside", "billing: delivered dead-lettered => dead")
}

func TestTapDoesNotGuessWhichQueueFailed(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.Bind(r.declare("a"), "amq.fanout", "")
	r.Bind(r.declare("b"), "amq.fanout", "")
	ch := r.confirming()
	r.send(ch, "amq.fanout", "", note("m"))
	failed, _ := r.get(ch, "a"), r.get(ch, "b")
	r.send(ch, "", r.declare("errors"), springError(failed))
	r.expect("m", "sent acked | a: delivered | b: delivered => delivered", "sent acked => confirmed")

	// EasyNetQ names the queue, inside the body.
	wrapped := testkit.Must(json.Marshal(map[string]any{
		"Queue": "b", "Exchange": "amq.fanout", "RoutingKey": "", "Exception": "System.Exception: boom", "Message": "body of m",
		"BasicProperties": map[string]any{"Headers": map[string]any{message.IDHeader: map[string]any{"Type": 13, "Value": failed.Headers[message.IDHeader]}}},
	}))
	r.send(ch, "", "errors", amqp.Publishing{Type: "EasyNetQ.SystemMessages.Error, EasyNetQ", Body: wrapped})
	r.expect("m", "sent acked | a: delivered | b: delivered dead-lettered => dead", "sent acked => confirmed")
}

func TestEveryVHostIsTracked(t *testing.T) {
	t.Parallel()
	r, other := newRig(t, Options{}), testkit.NewVHost(t)
	other.DeclareQueue("q", nil)
	conn := r.dial(other.URLVia(r.proxy.Addr().String()), amqp.Config{})
	ch := testkit.Must(conn.Channel())
	testkit.OK(t, ch.Confirm(false))
	r.send(ch, "", "q", note("m"))
	if item := r.expect("m", "sent acked => confirmed"); item.VHost != other.Name {
		t.Errorf("it is recorded in %s", item.VHost)
	}
}

func TestStreamFilledAroundTheTapGivesOneMessageForAllItsReaders(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.DeclareQueue("log", amqp.Table{"x-queue-type": "stream"})
	r.Publish("", "log", note("alike"))
	r.Publish("", "log", note("alike"))
	for range 3 {
		ch := r.channel()
		testkit.OK(t, ch.Qos(2, 0, false))
		deliveries := testkit.Must(ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"}))
		testkit.Receive(t, deliveries)
		testkit.OK(t, testkit.Receive(t, deliveries).Ack(true))
		testkit.OK(t, ch.Close())
	}
	const story = "log: delivered consumed delivered consumed delivered consumed => consumed"
	r.expect("alike", story, story)
}
