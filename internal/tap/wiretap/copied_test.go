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
		// forget makes the tap like one on another node than the publisher's.
		forget bool
	}{
		"of the parent's size": {1, false, false}, "of many frames": {40_000, false, false}, "after a restart": {1, true, false},
		"of an unknown id": {1, true, true}, "of an unknown id, and many frames": {40_000, true, true},
	} {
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
				options := Options{Bodies: bodies.NewIndex()}
				if r.stop(); c.forget {
					options.Bodies = nil
				}
				r.start(options, r.URL)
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
			stored, err := r.ledger.Content(t.Context(), failed.Content)
			if failed.Parent != parent.ID || c.forget && err == nil || !c.forget && !bytes.Equal(stored.Body, bodyOf("1")) {
				t.Errorf("the failed message has the parent %s and the body %.20q", failed.Parent, stored.Body)
			}
		})
	}
}

func TestARetryThatChangesTheBodyHasNoCopiedID(t *testing.T) {
	for name, index := range map[string]*bodies.Index{"where it was published": bodies.NewIndex(), "elsewhere": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, Options{Bodies: index})
			r.fill("work", "m")
			ch := r.confirming()
			first := r.get(ch, "work")
			retry := copyOf(first, amqp.Table{"x-retry-count": 1})
			retry.Body = []byte("second try")
			r.send(ch, "", "work", retry)
			testkit.OK(t, first.Ack(false))
			testkit.OK(t, r.get(ch, "work").Ack(false))
			r.expect("m", "sent acked | work: delivered retried delivered consumed => consumed")
		})
	}
}
