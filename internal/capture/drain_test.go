package capture_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

func TestADeadLetterKeepsItsOrigin(t *testing.T) {
	eachQueueType(t, func(r *rig, arguments amqp.Table) {
		r.undescribed = true
		r.deadLettering(arguments)
		r.start("dlq")
		r.Publish("orders", "order.created", amqp.Publishing{MessageId: "m", CorrelationId: "c", Type: "Order", Body: []byte("one")})
		r.reject(1)
		item := r.taken("dlq", 1)[0]
		r.expect("work dead one")
		leg := item.Summary.Lead()
		got := strings.Join([]string{item.VHost, item.MessageID, item.CorrelationID, item.Type, leg.Copy.Exchange, leg.Copy.RoutingKey, leg.Source, leg.Reason}, " ")
		if want := r.Name + " m c Order orders order.created dlq rejected"; got != want || !leg.Held || !leg.Capture.Has(message.AfterRejection) {
			r.t.Errorf("captured %q as %+v, want %q, held and after a rejection", got, leg, want)
		}
		r.stop()
		if depth := r.Depth("dlq"); depth != 0 {
			r.t.Errorf("%d messages came back after a clean stop", depth)
		}
	})
}

func TestABacklogIsTakenOnceAndInOrderAcrossARestart(t *testing.T) {
	eachQueueType(t, func(r *rig, arguments amqp.Table) {
		const n = 4500 // More than the rounds take, so that it ends in a stream.
		r.DeclareQueue("dlq", arguments)
		r.Publish("", "dlq", numbered(100)...)
		r.start("dlq")
		r.taken("dlq", 1)
		r.stop()
		r.Publish("", "dlq", numbered(n + 100)[100:]...)
		r.start("dlq")
		items := r.taken("dlq", n+100)
		for i, item := range items {
			if item.MessageID != strconv.Itoa(i) {
				r.t.Fatalf("message %d of %d has the id %s", i, len(items), item.MessageID)
			}
		}
		testkit.Eventually(r.t, "the marks to be forgotten", func() bool {
			marks, err := r.ledger.CaptureMarks(r.t.Context(), r.Name, "dlq")
			return err == nil && len(marks) == 0
		})
		r.stop()
		if depth := r.Depth("dlq"); depth != 0 || len(items) != n+100 {
			r.t.Errorf("the ledger has %d and the queue %d", len(items), depth)
		}
	})
}

func TestARedeliveryAfterALostAckIsRecognised(t *testing.T) {
	eachQueueType(t, func(r *rig, arguments amqp.Table) {
		r.DeclareQueue("dlq", arguments)
		headers := amqp.Table{"z": 1, "a": "b"}
		tracked := amqp.Table{message.IDHeader: message.NewID(1e15, message.Origin{1}, 7).String()}
		r.Publish("", "dlq",
			amqp.Publishing{Headers: tracked, Body: []byte("tracked")},
			amqp.Publishing{MessageId: "m", Headers: headers, Body: []byte("named")},
			amqp.Publishing{MessageId: "m", Headers: headers, Body: []byte("named")},
			amqp.Publishing{MessageId: "m", Body: []byte("namesake")},
			amqp.Publishing{Body: []byte("bare")})
		r.interval, r.url = time.Hour, r.URLVia(ackEater(r.t, r.Addr))
		r.start("dlq")
		r.taken("dlq", 5)
		r.stop()
		testkit.Eventually(r.t, "the messages to come back", func() bool { return r.Depth("dlq") == 5 })

		r.url = r.URL
		r.Publish("", "dlq", amqp.Publishing{MessageId: "m", Body: []byte("namesake")}) // Never delivered, so no duplicate.
		r.start("dlq")
		r.taken("dlq", 7)
		testkit.Eventually(r.t, "an empty queue", func() bool { return r.Depth("dlq") == 0 })
		r.start()
		r.expectInAnyOrder("dlq dead tracked unknown", "dlq dead named unknown", "dlq dead named unknown", "dlq dead namesake unknown",
			"dlq dead bare unknown duplicate", "dlq dead bare unknown duplicate", "dlq dead namesake unknown")
	})
}

func TestARedeliveryAfterAReplayIsKeptAndMarked(t *testing.T) {
	r := newRig(t)
	r.DeclareQueue("work", nil)
	r.DeclareQueue("errors", nil)
	r.Publish("", "errors", amqp.Publishing{MessageId: "m", Headers: failedIn("work"), Body: []byte("one")})
	r.interval, r.url = time.Hour, r.URLVia(ackEater(t, r.Addr))
	r.start("errors")
	r.taken("errors", 1)
	r.replay(replay.Request{})
	r.url = r.URL
	r.start("errors")
	r.taken("errors", 2)
	r.expect("work confirmed one", "work dead one duplicate")
}

func TestALedgerThatCannotWritePausesTheDrain(t *testing.T) {
	r := newRig(t)
	arguments := quorum()
	arguments["x-delivery-limit"] = 2
	r.DeclareQueue("dlq", arguments)
	r.start("dlq")
	r.await("dlq", capture.Capturing, "")
	mend := r.breakTables("journal", "captures")
	r.Publish("", "dlq", numbered(5)...)
	r.await("dlq", capture.Waiting, "the disk is full")
	// More restarts than the delivery limit, each of which would use it up if it consumed.
	for range 4 {
		r.start("dlq")
		r.await("dlq", capture.Waiting, "the disk is full")
	}
	testkit.Eventually(t, "all five to be in the queue", func() bool { return r.Depth("dlq") == 5 })
	mend()
	if items := r.taken("dlq", 5); len(items) != 5 {
		t.Errorf("the ledger has %d of the 5", len(items))
	}
}

func TestThreeFruitlessConnectionsHaltItAcrossRestarts(t *testing.T) {
	r := newRig(t)
	r.DeclareQueue("dlq", quorum())
	r.Publish("", "dlq", numbered(3)...)
	r.start()
	mend := r.breakTables("journal")
	r.interval = time.Hour // So each run makes one connection.
	for range 2 {
		r.start("dlq")
		r.await("dlq", capture.Waiting, "the disk is full")
	}
	for range 2 {
		r.start("dlq")
		r.await("dlq", capture.Halted, "the disk is full")
	}
	mend()
	r.ok(r.service.Start(t.Context(), admin(), capture.Spec{Target: capture.Target{Queue: "dlq"}}, "incident"))
	var redeliveries int64
	for _, item := range r.taken("dlq", 3) {
		properties, _ := wire.ParseProperties(r.content(item.Summary.Lead()).Properties)
		count, _ := properties.Headers.Get("x-delivery-count").Int()
		redeliveries += count
	}
	if redeliveries != 3 {
		t.Errorf("three failed connections cost %d redeliveries, want one each", redeliveries)
	}
}

func TestCutsThatUseUpNoDeliveryLimitDoNotHaltIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		arguments amqp.Table
		// cutAt is what capture sends last.
		cutAt string
	}{
		"a classic queue, once it has been asked for messages": {nil, "tracker-capture-1"},
		"a quorum queue, as the prefetch is set":               {quorum(), "\x00\x3c\x00\x0a\x00\x00\x00\x00\x00\x01"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.DeclareQueue("dlq", c.arguments)
			r.Publish("", "dlq", numbered(3)...)
			relay := testkit.NewRelay(t, r.Addr)
			r.url = r.URLVia(relay.Addr())
			sent := relay.WithholdFrom([]byte(c.cutAt))
			r.start("dlq")
			for cuts := 1; cuts <= 4; cuts++ {
				select {
				case <-sent:
				case <-time.After(testkit.Timeout):
					t.Fatalf("no connection %d: %+v", cuts, r.service.Status())
				}
				relay.Refuse(true)
				relay.Cut()
				if relay.Withhold(false); cuts < 4 {
					sent = relay.WithholdFrom([]byte(c.cutAt))
				}
				relay.Refuse(false)
			}
			r.taken("dlq", 3)
		})
	}
}

func TestItCarriesOnAfterTheQueueOrTheNetworkGoes(t *testing.T) {
	r := newRig(t)
	relay := testkit.NewRelay(t, r.Addr)
	r.url = r.URLVia(relay.Addr())
	r.start("dlq")
	r.await("dlq", capture.Waiting, "does not exist")
	r.DeclareQueue("dlq", nil)
	for range 3 { // A connection that was given nothing does not count as failed.
		r.await("dlq", capture.Capturing, "")
		relay.Refuse(true)
		relay.Cut()
		r.await("dlq", capture.Waiting, "")
		relay.Refuse(false)
	}
	r.Publish("", "dlq", numbered(1)...)
	r.taken("dlq", 1)
	_, err := r.Channel().QueueDelete("dlq", false, false, false)
	r.ok(err)
	r.await("dlq", capture.Waiting, "")
	r.DeclareQueue("dlq", nil)
	r.Publish("", "dlq", numbered(1)...)
	r.taken("dlq", 2)
}

// nearlyOversized has a header frame 50 bytes under the broker's limit, which dead-lettering takes it over.
func nearlyOversized() amqp.Publishing {
	const frameMax, overhead = 131072, 8 + 12 + 2 + 4 + 9
	return amqp.Publishing{Headers: amqp.Table{"pad": strings.Repeat("x", frameMax-overhead-50)}, Body: []byte("huge")}
}

func TestAwkwardHeadersAreDrained(t *testing.T) {
	r := newRig(t)
	r.deadLettering(nil)
	deep := []any{}
	for range wire.MaxDepth {
		deep = []any{deep}
	}
	r.Publish("orders", "order.created", amqp.Publishing{Headers: amqp.Table{"deep": deep}, Body: []byte("deep")},
		nearlyOversized(), amqp.Publishing{Body: []byte("plain")})
	r.SetPolicy("overflow", "^work$", map[string]any{"max-length": 0}) // amqp091 could not read them to reject them.
	r.start("dlq")
	r.taken("dlq", 3)
	r.expectInAnyOrder("dlq dead deep unknown", "dlq dead huge unknown", "dlq dead plain unknown")
}
