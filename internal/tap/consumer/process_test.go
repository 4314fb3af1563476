package consumer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

func numbered(n int) []amqp.Publishing {
	messages := make([]amqp.Publishing, n)
	for i := range messages {
		messages[i].Body = []byte(strconv.Itoa(i))
	}
	return messages
}

func TestMessagesAreHandledInOrderAndRecorded(t *testing.T) {
	f := newFixture(t)
	const n = 500
	messages := numbered(n)
	messages[0].MessageId, messages[0].Headers = "order-1", amqp.Table{message.IDHeader: "not an id"}
	f.Publish("", "work", messages...)
	stop := f.start(Options{Name: "billing"})
	f.awaitStates(message.StateConsumed, n)
	f.must(stop())
	f.wantDepths(0, 0)

	for i, d := range f.handled() {
		if string(d.Body) != strconv.Itoa(i) {
			t.Fatalf("run %d got %q", i, d.Body)
		}
	}
	item := f.await(f.handled()[0].ID, "delivered consumed")
	leg := item.Summary.Lead()
	if item.MessageID != "order-1" || item.VHost != f.dialer.VHost() || leg.Queue != "work" || leg.Holder != "billing" || string(f.stored(leg).Body) != "0" {
		t.Errorf("recorded %+v", item)
	}
}

func TestFailuresAreRetriedAfterADelay(t *testing.T) {
	f := newFixture(t)
	const delay = 30 * time.Millisecond
	f.start(Options{RetryDelay: delay, Handle: func(_ context.Context, d Delivery) error {
		switch d.Attempt {
		case 1:
			return errors.New("card declined")
		case 2:
			panic("no such customer")
		}
		return nil
	}})
	events := f.await(f.send("a"), "delivered requeued redelivered requeued redelivered consumed").Events
	if panicked := events[3].Reason; events[1].Reason != "card declined" || !strings.HasPrefix(panicked, "panic: no such customer\n") || !strings.Contains(panicked, "process_test.go") {
		t.Errorf("the reasons are %q and %q", events[1].Reason, panicked)
	}
	if first, second := events[2].At.Sub(events[1].At), events[4].At.Sub(events[3].At); first < delay-time.Millisecond || second < 2*delay-time.Millisecond {
		t.Errorf("retried after %v and %v", first, second)
	}
}

func TestAWaitingRetryHoldsNothingUp(t *testing.T) {
	f := newFixture(t)
	stop := f.start(Options{RetryDelay: time.Minute, DrainTimeout: time.Hour, Handle: func(_ context.Context, d Delivery) error {
		if string(d.Body) == "bad" {
			return errors.New("not yet")
		}
		return nil
	}})
	bad := f.send("bad")
	f.Publish("", "work", numbered(100)...)
	f.awaitStates(message.StateConsumed, 100)
	f.must(stop())
	f.await(bad, "delivered requeued")
	// The acks of later messages did not cover it.
	if left := f.Collect("work", 1)[0]; string(left.Body) != "bad" || f.Depth("work") != 0 {
		t.Errorf("%q was left in the queue, with %d others", left.Body, f.Depth("work"))
	}
}

func TestAHandlerThatEndsItsGoroutineHoldsNothingUp(t *testing.T) {
	f := newFixture(t)
	f.start(Options{Handle: func(_ context.Context, d Delivery) error {
		if string(d.Body) == "bad" {
			runtime.Goexit()
		}
		return nil
	}})
	f.send("bad")
	f.await(f.send("good"), "delivered consumed")
}

func TestGivingUpStoresTheMessageAndRejectsIt(t *testing.T) {
	f := newFixture(t)
	body := make([]byte, 256)
	for i := range body {
		body[i] = byte(i)
	}
	id, publishing := f.labelled(string(body))
	publishing.Headers["count"] = uint16(7)
	f.Publish("", "work", publishing)
	stop := f.start(Options{Attempts: 2, Handle: func(_ context.Context, d Delivery) error {
		clear(d.Body)
		return errors.New("boom")
	}})
	leg := f.await(id, "delivered requeued redelivered rejected").Summary.Lead()
	f.must(stop())
	f.wantDepths(0, 1)

	content := f.stored(leg)
	properties, err := wire.ParseProperties(content.Properties)
	f.must(err)
	if leg.State != message.StateDead || !leg.Held || leg.Reason != "boom" || !bytes.Equal(content.Body, body) || properties.Headers.Get("count").Type() != wire.TypeUint16 {
		t.Errorf("stored %+v with %+v", leg, content)
	}
	if !bytes.Equal(f.handled()[1].Body, body) {
		t.Error("the retry saw what the first attempt did to the body")
	}
}

func TestPermanentErrorIsNotRetried(t *testing.T) {
	f := newFixture(t)
	// An id of this ledger's that it has no record of, as after retention.
	id := f.ledger.NewID(f.ledger.Now())
	f.Publish("", "work", amqp.Publishing{Body: []byte("a"), Headers: amqp.Table{message.IDHeader: id.String()}})
	f.start(Options{Handle: func(context.Context, Delivery) error {
		return fmt.Errorf("decode: %w", Permanent(errors.New("not JSON")))
	}})
	if leg := f.await(id, "delivered rejected").Summary.Lead(); leg.Reason != "decode: not JSON" || string(f.stored(leg).Body) != "a" {
		t.Errorf("stored %+v", leg)
	}
}

func TestNothingIsRejectedWhileTheLedgerCannotWrite(t *testing.T) {
	f := newFixture(t)
	mend := f.breakLedger()
	options := Options{DrainTimeout: 300 * time.Millisecond, Handle: func(context.Context, Delivery) error { return Permanent(errors.New("boom")) }}
	stop := f.start(options)
	id := f.send("a")
	f.awaitRuns(1)
	f.must(stop())
	f.wantDepths(1, 0)

	f.start(options)
	f.awaitRuns(2)
	mend()
	f.awaitDepth("dlq", 1)
	if leg := f.await(id, "delivered requeued redelivered rejected").Summary.Lead(); !leg.Held || string(f.stored(leg).Body) != "a" {
		t.Errorf("stored %+v", leg)
	}
}

func TestConcurrencyIsALimit(t *testing.T) {
	f := newFixture(t)
	f.Publish("", "work", numbered(30)...)
	held := make(gate)
	f.start(Options{Concurrency: 3, Prefetch: 10, Handle: held.pass})
	f.awaitRuns(3)
	f.awaitDepth("work", 20)
	if runs := len(f.handled()); runs != 3 {
		t.Errorf("%d handlers run at once", runs)
	}
	close(held)
	f.awaitStates(message.StateConsumed, 30)
}

func TestAwkwardHeadersDoNotBlockTheQueue(t *testing.T) {
	f := newFixture(t)
	// amqp091-go cannot send these, so they go through a link.
	connection, err := f.dialer.Dial(t.Context(), "", "test", nil)
	f.must(err)
	defer connection.Close()
	channel, err := connection.Open(t.Context(), link.Handlers{})
	f.must(err)
	unsigned, err := wire.Properties{UnreadableHeaders: []byte("\x01nL\x00\x00\x00\x00\x00\x00\x00\x07")}.Append(nil)
	f.must(err)
	f.must(channel.Publish("", "work", false, unsigned, []byte("unsigned")))
	f.must(channel.Barrier(t.Context()))
	deep := amqp.Table{}
	for range wire.MaxDepth {
		deep = amqp.Table{"in": deep}
	}
	f.awaitDepth("work", 1)
	f.Publish("", "work", amqp.Publishing{Headers: deep, Body: []byte("deep")}, amqp.Publishing{Body: []byte("plain")})

	f.start(Options{})
	f.awaitStates(message.StateConsumed, 2)
	f.awaitStates(message.StateDead, 1)
	f.wantBodies("unsigned plain")
	if n, _ := f.handled()[0].Properties.Headers.Get("n").Int(); n != 7 {
		t.Errorf("the header is %d", n)
	}
}

type silentError struct{ text string }

func (e *silentError) Error() string { return e.text }

func TestEveryFailureHasAReadableReason(t *testing.T) {
	for want, err := range map[string]error{
		"with no text": &silentError{},
		"panic: ":      (*silentError)(nil),
		"é":            errors.New("\xff" + strings.Repeat("é", maxReason*2)),
	} {
		reason := guard(func() error { return err }).reason
		if !strings.Contains(reason, want) || !utf8.ValidString(reason) || len(reason) > 2*maxReason {
			t.Errorf("want %q in %.80q, of %d bytes", want, reason, len(reason))
		}
	}
	if Permanent(nil) != nil || !errors.Is(Permanent(context.Canceled), context.Canceled) {
		t.Error("Permanent changes what an error is")
	}
}
