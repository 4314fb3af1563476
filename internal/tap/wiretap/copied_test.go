package wiretap

import (
	"bytes"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/tap/bodies"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMessagesUnderACopiedIDStayApart(t *testing.T) {
	for name, c := range map[string]struct {
		repeat  int
		restart bool
	}{"of the parent's size": {1, false}, "of many frames": {40_000, false}, "after a restart": {1, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, Options{Bodies: bodies.NewIndex()})
			r.fill("orders", "o")
			r.declare("lines")
			r.DeclareQueue("lines.retry", amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "lines"})
			direct := testkit.Must(r.dial(r.URL, amqp.Config{}).Channel())
			order := r.get(direct, "orders")
			bodyOf := func(id string) []byte { return bytes.Repeat(note(id).Body, c.repeat) }
			for _, id := range []string{"1", "2", "3"} {
				r.send(direct, "", "lines", amqp.Publishing{MessageId: id, Headers: order.Headers, Body: bodyOf(id)})
			}
			if c.restart {
				r.stop()
				r.start(Options{Bodies: bodies.NewIndex()}, r.URL)
			}

			ch := r.confirming()
			first, second, third := r.get(ch, "lines"), r.get(ch, "lines"), r.get(ch, "lines")
			retry := copyOf(second, amqp.Table{"x-retry-count": 1})
			retry.MessageId = ""
			r.send(ch, "", "lines.retry", retry)
			testkit.OK(t, first.Reject(false))
			testkit.OK(t, second.Ack(false))
			testkit.OK(t, third.Ack(false))
			testkit.OK(t, r.get(ch, "lines").Ack(false))

			r.expect("2", "lines: delivered retried delivered consumed => consumed")
			r.expect("3", "lines: delivered consumed => consumed")
			failed, parent := r.expect("1", "lines: delivered rejected => rejected"), r.expect("o", "sent acked => confirmed")
			if stored := testkit.Must(r.ledger.Content(t.Context(), failed.Content)); failed.Parent != parent.ID || !bytes.Equal(stored.Body, bodyOf("1")) {
				t.Errorf("the failed message has the parent %s and the body %.20q", failed.Parent, stored.Body)
			}
		})
	}
}

func TestARetryThatChangesTheBodyHasNoCopiedID(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Bodies: bodies.NewIndex()})
	r.fill("work", "m")
	ch := r.confirming()
	first := r.get(ch, "work")
	retry := copyOf(first, amqp.Table{"x-retry-count": 1})
	retry.Body = []byte("second try")
	r.send(ch, "", "work", retry)
	testkit.OK(t, first.Ack(false))
	testkit.OK(t, r.get(ch, "work").Ack(false))
	r.expect("m", "sent acked | work: delivered retried delivered consumed => consumed")
}

// A tap with no index is like one on another node than the publisher's, or like one that has forgotten the id.
func TestACopiedIDThatTheTapCannotCheckHidesNoFailure(t *testing.T) {
	for name, repeat := range map[string]int{"of the parent's size": 1, "of many frames": 40_000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, Options{})
			r.fill("orders", "o")
			r.declare("lines")
			direct := testkit.Must(r.dial(r.URL, amqp.Config{}).Channel())
			order := r.get(direct, "orders")
			ch := r.confirming()
			deliver := func(body []byte) amqp.Delivery {
				r.send(direct, "", "lines", amqp.Publishing{Headers: order.Headers, Body: body})
				return r.get(ch, "lines")
			}
			first, second := bytes.Repeat(note("1").Body, repeat), bytes.Repeat(note("2").Body, repeat)

			testkit.OK(t, deliver(first).Reject(false))
			testkit.OK(t, deliver(second).Ack(false))
			const sofar = "sent acked | lines: delivered rejected delivered consumed"
			if leg := r.expect("o", sofar+" => rejected").Summary.Lead(); leg.Copy.Content.Stored() {
				t.Error("a replay would send the parent's body to the queue where its copy failed")
			}
			testkit.OK(t, deliver(first).Ack(false))
			r.expect("o", sofar+" delivered consumed => consumed")

			testkit.OK(t, deliver(order.Body).Reject(false))
			if leg := r.expect("o", sofar+" delivered consumed delivered rejected => rejected").Summary.Lead(); !leg.Copy.Content.Stored() {
				t.Error("the parent itself cannot be replayed")
			}
		})
	}
}
