package wiretap

import (
	"fmt"
	"io"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

// The deliveries that wait for a frozen client are seen only when it wakes, after another has finished with them.
func TestFrozenConsumerDoesNotUndoItsSuccessorsWork(t *testing.T) {
	t.Parallel()
	r, relay := newRelayRig(t)
	r.declare("q")
	const messages = 500 // More than the sockets on the way to the client hold.
	publisher := r.confirming()
	var last *amqp.DeferredConfirmation
	for i := range messages {
		last = testkit.Must(publisher.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{MessageId: fmt.Sprint(i), Body: make([]byte, 16<<10)}))
	}
	testkit.Receive(t, last.Done())

	frozen := r.login()
	frozen.say(consuming(1))
	delivered := func() int64 { return r.proxy.Connections()[1].Delivered }
	testkit.Eventually(t, "the tap to stop reading", func() bool {
		before := delivered()
		time.Sleep(200 * time.Millisecond)
		return before > 0 && before == delivered() && r.Depth("q") == 0
	})
	relay.Cut()

	successor := r.channel()
	deliveries := testkit.Must(successor.Consume("q", "", false, false, false, false, nil))
	want := map[string]message.State{}
	for i := range messages {
		if d := testkit.Receive(t, deliveries); i%2 == 0 {
			want[d.MessageId] = message.StateConsumed
			testkit.OK(t, d.Ack(false))
		} else {
			want[d.MessageId] = message.StateRejected
			testkit.OK(t, d.Reject(false))
		}
	}
	testkit.OK(t, successor.Close())

	_, _ = io.Copy(io.Discard, frozen)
	r.stop()
	testkit.OK(t, r.ledger.Sync(t.Context()))
	items := r.items("")
	if len(items) != messages {
		t.Errorf("the ledger has %d messages", len(items))
	}
	for _, item := range items {
		if item.Summary.State() != want[item.MessageID] {
			t.Errorf("message %s is not %s: %s", item.MessageID, want[item.MessageID], story(item))
		}
	}
}

func TestRepublishResolvesAPublishLeftOnAHungNode(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t, testkit.NewVHost(t))
	hung := testkit.NewRelay(t, r.Addr)
	r.start(Options{}, r.URLVia(hung.Addr()), r.URL)
	r.declare("q")
	client := r.login()
	hung.Stall(true)
	hung.Refuse(true)
	client.say(publishing(1, "q", "m", note("m").Body))
	testkit.OK(t, client.Close())
	testkit.Eventually(t, "the tap to see the client leave", func() bool {
		r.proxy.abandoned.mu.Lock()
		defer r.proxy.abandoned.mu.Unlock()
		return r.proxy.abandoned.added == 1
	})
	r.send(r.confirming(), "", "q", note("m"))
	hung.Cut()
	r.expect("m", "sent lost acked => confirmed", "sent acked => confirmed")
}
