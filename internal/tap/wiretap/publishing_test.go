package wiretap

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func TestOnlyTheIDIsAdded(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.DeclareQueue("q", nil)
	sent := amqp.Publishing{
		MessageId: "m", CorrelationId: "c", Type: "t", ContentType: "a/b", Priority: 3, DeliveryMode: 2, Timestamp: time.Unix(5, 0),
		Headers: amqp.Table{"n": int16(1), "deep": amqp.Table{"list": []any{"x", nil}}}, Body: []byte{0, 0xCE, 255},
	}
	r.Publish("", "q", sent)
	r.send(r.confirming(), "", "q", sent)
	both := r.Collect("q", 2)

	item := r.expect("m", "sent acked => confirmed")
	if id := both[1].Headers[message.IDHeader]; id != item.ID.String() {
		t.Errorf("the message carries %v, and the ledger has %s", id, item.ID)
	}
	delete(both[1].Headers, message.IDHeader)
	for i := range both {
		both[i].Acknowledger, both[i].DeliveryTag, both[i].MessageCount = nil, 0, 0
	}
	if diff := cmp.Diff(both[0], both[1]); diff != "" {
		t.Errorf("direct, then through the tap:\n%s", diff)
	}
	if item.VHost != r.Name || item.RoutingKey != "q" || item.CorrelationID != "c" || item.Type != "t" {
		t.Errorf("the envelope is %+v", item.Envelope)
	}
	contains(t, item.Events[0].Actor, "app (guest at 127.0.0.1:")
}

func TestBodiesAreStoredExactlyUpToTheLimit(t *testing.T) {
	t.Parallel()
	const limit = 300_000
	r := newRig(t, Options{BodyLimit: limit})
	r.DeclareQueue("q", nil)
	bodies := [][]byte{nil, bytes.Repeat([]byte("ab\xce"), limit/3), make([]byte, limit+1)}
	for i := range 1000 {
		bodies = append(bodies, bytes.Repeat(fmt.Appendf(nil, "%d,", i), 200))
	}
	ch := r.channel()
	deliveries := testkit.Must(ch.Consume("q", "", true, false, false, false, nil))
	for _, body := range bodies {
		r.send(ch, "", "q", amqp.Publishing{Body: body})
	}
	for i, body := range bodies {
		if !bytes.Equal(testkit.Receive(t, deliveries).Body, body) {
			t.Fatalf("body %d changed on its way", i)
		}
	}
	contents, items := r.ledger.ContentReader(), r.items("")
	if len(items) != len(bodies) {
		t.Fatalf("%d messages are recorded", len(items))
	}
	for i, item := range items {
		if item.Content.BodySize != len(bodies[i]) || item.Content.Stored() != (len(bodies[i]) <= limit) {
			t.Fatalf("body %d of %d bytes is recorded as %+v", i, len(bodies[i]), item.Content)
		}
		if item.Content.Stored() && !bytes.Equal(testkit.Must(contents.Read(t.Context(), item.Content)).Body, bodies[i]) {
			t.Fatalf("body %d changed in the ledger", i)
		}
	}
}

func TestClientSeesOnlyTheReturnsItAskedFor(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	// Near a gap the ledger disowns its ids, which must not bring hidden returns out.
	r.ledger.NoteGap(r.ledger.Now(), r.ledger.Now().Add(time.Hour), "a test")
	for _, confirms := range []bool{true, false} {
		ch, tail := r.channel(), ""
		if confirms {
			testkit.OK(t, ch.Confirm(false))
			tail = " acked"
		}
		returns := ch.NotifyReturn(make(chan amqp.Return, 10))
		asked := []bool{false, true, true, false, false, true}
		name := func(i int) string { return fmt.Sprint(confirms, i) }
		for i, mandatory := range asked {
			testkit.OK(t, ch.Publish("", "nowhere", mandatory, false, amqp.Publishing{MessageId: name(i), Body: make([]byte, i%3*100_000)}))
		}
		for i, mandatory := range asked {
			if !mandatory {
				r.expect(name(i), "sent returned"+tail+" => unrouted")
				continue
			}
			if got := testkit.Receive(t, returns); got.MessageId != name(i) || len(got.Body) != i%3*100_000 {
				t.Fatalf("%s came back with %d bytes, in place of %s", got.MessageId, len(got.Body), name(i))
			}
			contains(t, r.expect(name(i), "sent returned"+tail+" => dead").Summary.Lead().Reason, "no queue", "312 NO_ROUTE")
		}
	}
}

func TestDelayedMessagesAreNotMadeMandatory(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	ch := r.confirming()
	// A delayed exchange routes nowhere at first, as this key does.
	delayed := amqp.Publishing{MessageId: "quiet", Headers: amqp.Table{"x-delay": 1000}}
	r.send(ch, "", "later", delayed)
	r.expect("quiet", "sent acked => confirmed")

	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	delayed.MessageId = "asked"
	testkit.OK(t, ch.Publish("", "later", true, false, delayed))
	returned := testkit.Receive(t, returns)
	r.expect("asked", "sent returned acked => unrouted")
	r.DeclareQueue("later", nil)
	r.Publish("", "later", amqp.Publishing{Headers: returned.Headers})
	testkit.OK(t, r.get(ch, "later").Ack(false))
	r.expect("asked", "sent returned acked | later: delivered consumed => consumed")
}

func TestDirectReplyTo(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.DeclareQueue("rpc", nil)
	client, server := r.confirming(), r.confirming()
	returns := server.NotifyReturn(make(chan amqp.Return, 1))
	answers := testkit.Must(client.Consume(directReplyQueue, "", true, false, false, false, nil))
	r.send(client, "", "rpc", amqp.Publishing{MessageId: "ask", ReplyTo: directReplyQueue})
	request := r.get(server, "rpc")
	r.send(server, "", request.ReplyTo, note("answer"))
	testkit.OK(t, request.Ack(false))
	if got := testkit.Receive(t, answers); got.MessageId != "answer" || len(returns) > 0 {
		t.Errorf("got %q and %d returns", got.MessageId, len(returns))
	}
	r.expect("ask", "sent acked | rpc: delivered consumed => consumed")
	r.expect("answer", "sent acked | amq.rabbitmq.reply-to: delivered consumed => consumed")
}

func TestRepublishResolvesANack(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.DeclareQueue("q", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	r.Publish("", "q", note("filler"))
	ch := r.confirming()
	other, nameless := amqp.Publishing{MessageId: "m", Body: []byte("other")}, amqp.Publishing{Body: []byte("tick")}
	for _, m := range []amqp.Publishing{note("m"), note("m"), other, nameless, nameless} {
		if r.send(ch, "", "q", m) {
			t.Fatal("a full queue took a message")
		}
	}
	const failed, resolved, confirmed = "sent nacked => dead", "sent nacked acked => confirmed", "sent acked => confirmed"
	if leg := r.expect("m", failed, failed, failed).Summary.Lead(); !leg.MaybeDuplicate {
		t.Error("a nack may be partial")
	}
	for _, m := range []amqp.Publishing{note("m"), nameless} {
		r.Collect("q", 1)
		r.send(r.confirming(), "", "q", m)
	}
	r.expect("", resolved, resolved, failed, resolved, failed, confirmed, confirmed)
}

func TestCutLosesUnconfirmedPublishesAndRepublishesResolveThemAfterARestart(t *testing.T) {
	t.Parallel()
	r, relay := newRelayRig(t)
	r.DeclareQueue("q", nil)
	ch := r.confirming()
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	relay.Withhold(true)
	testkit.OK(t, ch.Publish("", "q", false, false, note("a")), ch.Publish("", "q", false, false, note("b")))
	testkit.Eventually(t, "both to be queued", func() bool { return r.Depth("q") == 2 })
	r.expect("a", "sent => pending")
	relay.Cut()
	_ = testkit.Receive(t, closed)
	if leg := r.expect("b", "sent lost => dead").Summary.Lead(); !leg.MaybeDuplicate || !strings.Contains(leg.Reason, "connection to the broker dropped") {
		t.Errorf("the leg is %+v", leg)
	}

	// What a crash would leave.
	at := r.ledger.Now()
	r.ledger.Record(ledger.Entry{
		ID: r.ledger.NewID(at), Envelope: &message.Envelope{At: at, VHost: r.Name, MessageID: "c"},
		Event: message.Event{Kind: message.Sent, At: at, Attempt: 1},
	})
	r.stop()
	testkit.OK(t, r.ledger.Close()) // On PostgreSQL, only a new node reads the last one's failures.
	r.ledger = testkit.Must(ledger.Open(t.Context(), r.dir, ledger.Options{}))
	r.start(Options{}, r.URL)
	if !testkit.OnPostgres() { // There, that waits until the node has gone.
		r.expect("c", "sent lost => dead")
	}

	ch = r.confirming()
	r.send(ch, "", "q", note("b"))
	r.expect("b", "sent lost acked => confirmed", "sent acked => confirmed")
	r.expect("a", "sent lost => dead")
	testkit.OK(t, r.get(ch, "q").Ack(false))
	r.expect("a", "sent lost | q: delivered consumed => consumed")
	if depth := r.Depth("q"); depth != 2 {
		t.Errorf("%d messages are left, so the tap sent one again", depth)
	}
}

func TestRefusedPublishShowsTheBrokersReason(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.DeclareQueue("q", nil)
	_, url := r.AddUser(testkit.Permissions{Write: "^(amq.default|missing)$", Read: ".*"})
	conn := r.dial(r.throughTap(url), amqp.Config{})
	for _, c := range []struct {
		exchange string
		bad      amqp.Publishing
		words    string
	}{
		{"missing", amqp.Publishing{}, "an exchange that does not exist (404 NOT_FOUND"},
		{"amq.topic", amqp.Publishing{}, "not allowed what it asked for (403 ACCESS_REFUSED"},
		{"", amqp.Publishing{UserId: "another"}, "user_id is not the user"},
		{"", amqp.Publishing{Expiration: "soon"}, "expiration is not a whole number"},
	} {
		for _, confirms := range []bool{true, false} {
			ch, good := testkit.Must(conn.Channel()), "sent => unconfirmed"
			if confirms {
				testkit.OK(t, ch.Confirm(false))
				good = "sent acked => confirmed"
			}
			closed := ch.NotifyClose(make(chan *amqp.Error, 1))
			c.bad.MessageId = fmt.Sprint(c.words, confirms)
			r.send(ch, "", "q", note("before "+c.bad.MessageId))
			r.send(ch, c.exchange, "q", c.bad)
			_ = testkit.Receive(t, closed)
			leg := r.expect(c.bad.MessageId, "sent lost => dead").Summary.Lead()
			if contains(t, leg.Reason, c.words); leg.MaybeDuplicate {
				t.Errorf("%s: the broker certainly has no copy", c.words)
			}
			r.expect("before "+c.bad.MessageId, good)
		}
		r.expectNotice(c.words)
	}
}

func TestFullHeaderFrameIsForwardedAsItIs(t *testing.T) {
	t.Parallel()
	const frameMax = 8192
	r := newRig(t, Options{})
	r.DeclareQueue("q", nil)
	small := testkit.Must(r.dial(r.tapURL(), amqp.Config{FrameSize: frameMax}).Channel())
	testkit.OK(t, small.Confirm(false))
	full := func(id string) amqp.Publishing {
		return amqp.Publishing{MessageId: id, Headers: amqp.Table{"pad": strings.Repeat("x", frameMax-50)}}
	}
	r.send(small, "", "q", full("full"))
	if _, tagged := r.Collect("q", 1)[0].Headers[message.IDHeader]; tagged {
		t.Error("there was no room for the id")
	}
	contains(t, r.expect("full", "sent acked => confirmed").Events[0].Reason, "without x-tracker-id")

	returns := small.NotifyReturn(make(chan amqp.Return, 2))
	r.send(small, "", "nowhere", full("unasked"))
	testkit.OK(t, small.Publish("", "nowhere", true, false, full("asked")))
	if got := testkit.Receive(t, returns).MessageId; got != "asked" {
		t.Errorf("%s came back", got)
	}
	r.expect("asked", "sent returned acked => dead")

	// The publisher's frames have room for the id, and the consumer's do not.
	r.send(r.confirming(), "", "q", full("large"))
	testkit.OK(t, r.get(small, "q").Ack(false))
	r.expect("large", "sent acked | q: delivered consumed => consumed")
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.fill("in", "a", "b", "c")
	r.DeclareQueue("out", nil)
	ch := r.channel()
	testkit.OK(t, ch.Tx())
	a, b, c := r.get(ch, "in"), r.get(ch, "in"), r.get(ch, "in")

	r.send(ch, "", "out", note("withdrawn"))
	testkit.OK(t, a.Ack(false), b.Reject(false))
	r.expect("withdrawn", "sent => pending")
	testkit.OK(t, ch.TxRollback())
	r.expect("withdrawn", "sent lost => killed")
	r.expect("a", "sent acked | in: delivered => delivered")

	r.send(ch, "", "out", note("kept"))
	r.send(ch, "", "nowhere", note("unrouted"))
	testkit.OK(t, b.Ack(true), ch.TxCommit())
	r.expect("kept", "sent acked => confirmed")
	r.expect("unrouted", "sent returned acked => unrouted")
	r.expect("a", "sent acked | in: delivered consumed => consumed")
	r.expect("b", "sent acked | in: delivered consumed => consumed")

	r.send(ch, "", "out", note("forgotten"))
	testkit.OK(t, c.Ack(false), ch.Close())
	r.expect("forgotten", "sent lost => killed")
	r.expect("c", "sent acked | in: delivered requeued => confirmed")
	testkit.Eventually(t, "the broker to agree", func() bool { return r.Depth("in") == 1 && r.Depth("out") == 1 })
}
