package capture_test

import (
	"maps"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
)

// seen records a message as a tap would have, with its events.
func (r *rig) seen(envelope message.Envelope, body string, events ...message.Event) message.ID {
	r.t.Helper()
	envelope.At, envelope.VHost, envelope.Exchange, envelope.RoutingKey = r.ledger.Now(), r.Name, "orders", "order.created"
	id := r.ledger.NewID(envelope.At)
	entries := []ledger.Entry{{ID: id, Envelope: &envelope, Content: &message.Content{Body: []byte(body)}}}
	for _, event := range events {
		event.At = r.ledger.Now()
		entries = append(entries, ledger.Entry{ID: id, Event: event})
	}
	r.ok(r.ledger.Commit(r.t.Context(), entries...))
	return id
}

func published(then ...message.Event) []message.Event {
	return append([]message.Event{{Kind: message.Sent, Attempt: 1}, {Kind: message.Acked, Attempt: 1}}, then...)
}

func on(queue string, kind message.Kind) message.Event {
	return message.Event{Kind: kind, Queue: queue}
}

func carrying(id message.ID, body string, more amqp.Table) amqp.Publishing {
	headers := amqp.Table{message.IDHeader: id.String()}
	maps.Copy(headers, more)
	return amqp.Publishing{Headers: headers, Body: []byte(body)}
}

func failedIn(queue string) amqp.Table { return amqp.Table{"NServiceBus.FailedQ": queue} }

func startErrors(t *testing.T) *rig {
	r := newRig(t)
	r.DeclareQueue("errors", nil)
	r.start("errors")
	return r
}

func TestALetterJoinsItsTimelineButNeverReplacesAnother(t *testing.T) {
	r := startErrors(t)
	id := r.seen(message.Envelope{}, "one", published(on("a", message.Delivered), on("a", message.Consumed))...)
	foreign := message.NewID(1e15, message.Origin{1}, 7)
	r.Publish("", "errors",
		carrying(id, "copied id", failedIn("b")),
		carrying(id, "one", failedIn("b")),
		carrying(id, "one", failedIn("b")),
		carrying(id, "one", nil),
		carrying(id, "one", nil),
		carrying(foreign, "foreign", failedIn("b")),
		carrying(foreign, "its child", failedIn("b")))
	items := r.taken("errors", 7)
	r.expectInAnyOrder("a consumed one; b dead one; errors dead one unknown", "b dead copied id", "b dead one duplicate",
		"errors dead one unknown", "b dead foreign", "b dead its child")
	for _, item := range items {
		if item.ID != id && item.ID != foreign && item.Parent != id && item.Parent != foreign {
			t.Errorf("%s does not name the id that it carried as its parent", item.ID)
		}
	}
}

func TestALetterFollowsAFrameworksRepublishesToTheFailure(t *testing.T) {
	r := startErrors(t)
	spring := amqp.Table{"x-exception-message": "bad", "x-original-exchange": "orders", "x-original-routingKey": "order.created"}
	first := r.seen(message.Envelope{}, "untapped", published()...)
	retry := r.seen(message.Envelope{Parent: first, Continues: true}, "untapped", published()...)
	moved := r.seen(message.Envelope{Parent: retry, Continues: true}, "untapped", published()...)

	tapped := r.seen(message.Envelope{}, "tapped", published(on("work", message.Delivered), on("work", message.DeadLettered))...)
	gaveUp := r.seen(message.Envelope{Parent: tapped, Continues: true}, "tapped", published()...)

	inner := r.seen(message.Envelope{}, "inner {}", published(on("work", message.Delivered), on("work", message.DeadLettered))...)
	const wrapper = `{"Queue":"work","Message":"inner {}"}`
	wrapped := carrying(r.seen(message.Envelope{Parent: inner}, wrapper, published()...), wrapper, nil)
	wrapped.Type = "EasyNetQ.SystemMessages.Error, EasyNetQ"

	r.Publish("", "errors", carrying(moved, "untapped", failedIn("work")), carrying(gaveUp, "tapped", spring), wrapped)
	r.taken("errors", 3)
	r.expect("work dead untapped", " confirmed untapped", " confirmed untapped", "work dead tapped", " confirmed tapped",
		"work dead "+wrapper, " confirmed "+wrapper)
}

func TestARejectionThatWasWatchedIsNotListedTwice(t *testing.T) {
	r := newRig(t)
	r.deadLettering(nil)
	r.start("dlq")
	for round, body := range []string{"first", "second"} {
		rejection := message.Event{Kind: message.Rejected, Queue: "work", Reason: "no stock", Flags: message.Final}
		r.seen(message.Envelope{}, body, on("work", message.Delivered), rejection)
		r.Publish("orders", "order.created", amqp.Publishing{Body: []byte(body)}, amqp.Publishing{Body: []byte(body)})
		r.reject(2)
		r.taken("dlq", 2*(round+1))
	}
	r.expect("work dead first", "work dead first", "work dead second", "work dead second")
	if leg := r.items()[2].Summary.Lead(); leg.Reason != "no stock" || leg.Source != "dlq" || leg.Deaths != 1 {
		t.Errorf("the leg is %+v, want the handler's error, one death and a source", leg)
	}
}

func TestALetterThatArrivesAfterItsReplayIsMarked(t *testing.T) {
	r := startErrors(t)
	r.DeclareQueue("work", nil)
	id := r.seen(message.Envelope{}, "one", published(on("work", message.Delivered), on("work", message.DeadLettered))...)
	r.replay(replay.Request{})
	r.Publish("", "errors", carrying(id, "one", failedIn("work")))
	r.taken("errors", 1)
	r.expect("work dead one duplicate")
}
