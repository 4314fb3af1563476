package pages_test

import (
	"maps"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func TestAChainOfRetriesReadsAsOneStory(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.vhost.DeclareQueue("error", nil)
	d.vhost.DeclareQueue("payout", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "error"})
	d.vhost.DeclareQueue("payout.retry", amqp.Table{"x-message-ttl": 20, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "payout"})
	d.ok(d.Captures.Start(t.Context(), actor.Actor{Name: "bo"}, capture.Spec{Target: capture.Target{Queue: "error"}}, ""))
	d.vhost.Publish("", "payout", amqp.Publishing{MessageId: "stale", Expiration: "0"})
	d.waitFor(1, message.StateDead)
	b := d.signIn(d.address, "ada", actor.Operator)
	b.visit("/replay?state=dead")
	b.WaitText(".likely", "Perhaps payout: the dead letter mentions it")
	b.Screenshot("likely-queue")
	b.follow(".likely a")
	b.WaitText("#destinations", "only to the queue payout")

	ch := d.channelThroughTap("payouts-1")
	d.ok(ch.Publish("", "payout", false, false, amqp.Publishing{MessageId: "payout-7", Body: []byte(`{"seller":7}`)}))
	deliveries := must(ch.Consume("payout", "worker", false, false, false, false, nil))(t)
	var id string
	for try, to := range []string{"payout.retry", "payout.retry", "error"} {
		got := testkit.Receive(t, deliveries)
		headers := maps.Clone(got.Headers)
		headers["x-retry-count"], headers["x-error"] = try+1, "the bank timed out"
		d.ok(ch.Publish("", to, false, false, amqp.Publishing{MessageId: got.MessageId, Headers: headers, Body: got.Body}))
		d.ok(got.Ack(false))
		id, _ = headers[message.IDHeader].(string)
	}
	d.waitFor(2, message.StateDead)
	b.visit("/messages/" + id)
	for _, text := range []string{"published again to payout.retry", "try 3", "given up, and published to error", "captured from error"} {
		b.WaitText("main", text)
	}
	b.Screenshot("retry-chain")
}
