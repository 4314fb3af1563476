package wiretap

import (
	"io"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// beginStop returns once every connection has come to a phase, with a function that waits for the end.
func (r *rig) beginStop(reached phase) (wait func()) {
	stopped, stop, p := make(chan struct{}), r.stop, r.proxy
	go func() { defer close(stopped); stop() }()
	testkit.Eventually(r.t, "the stop to begin", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		for c := range p.connections {
			c.mu.Lock()
			behind := c.phase < reached
			if c.mu.Unlock(); behind {
				return false
			}
		}
		return true
	})
	return func() { testkit.Receive(r.t, stopped) }
}

func (e *end) hearGoodbye() {
	e.t.Helper()
	var goodbye wire.Close
	if f := e.next(); f.Method() != wire.ConnectionClose || goodbye.Decode(f) != nil || goodbye.Code != 320 {
		e.t.Fatalf("the client was told %q", f.Payload)
	}
}

func TestAStopTakesOnlyWhatItCanSeeThrough(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.proxy.options.StopLimit = testkit.Timeout
	client, broker := s.open()
	pass(client, broker, method(3, wire.ChannelOpen, "\x00"), consuming(2))
	client.say(publishing(1, "q", "confirmed", []byte("x")))
	broker.takeMessage()
	wait := s.beginStop(finishing)

	// A delivery that crosses the cancel still arrives, and the client hears nothing of the cancel.
	broker.hear(wire.AppendCancel(nil, 2, "c"))
	pass(broker, client, delivering(nil, 2, 1, []byte("crossed")))
	broker.say(method(2, wire.BasicCancelOk, short("c")))
	client.say(method(2, wire.BasicGet, "\x00\x00"+short("q")+"\x00"))
	broker.hear(wire.AppendCancel(nil, 2, noConsumer))
	broker.say(method(2, wire.BasicCancelOk, short(noConsumer)))
	client.hear(method(2, wire.BasicGetEmpty, "\x00"))
	pass(client, broker, wire.Answer{Method: wire.BasicAck, Tag: 1}.Append(nil, 2))

	s.beginStop(sealed)
	client.say(publishing(1, "q", "kept back", []byte("x")))
	pass(client, broker, heartbeat())
	pass(broker, client, ackFrame(1, false))
	client.hearGoodbye()
	broker.say(delivering(nil, 2, 2, []byte("never seen")))
	client.say(method(0, wire.ConnectionCloseOk, ""), publishing(3, "q", "without confirms", []byte("x")))
	if _, err := client.frames.Next(); err == nil {
		t.Error("the client heard something after the close")
	}
	testkit.OK(t, client.Close())
	if f := broker.next(); f.Method() != wire.BasicPublish || f.Channel != 3 {
		t.Fatalf("the broker got %q on channel %d", f.Payload, f.Channel)
	}
	for range 3 {
		broker.say(method(broker.until(wire.ChannelClose).Channel, wire.ChannelCloseOk, ""))
	}
	broker.until(wire.ConnectionClose)
	broker.say(method(0, wire.ConnectionCloseOk, ""))
	testkit.OK(t, broker.Close())
	wait()
	s.expect("", "sent acked => confirmed", "q: delivered consumed => consumed", "sent => unconfirmed")
}

func TestAStopEndsAtItsLimit(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	client, broker := s.open()
	pass(client, broker, consuming(2))
	pass(broker, client, delivering(nil, 2, 1, []byte("held")))
	client.say(publishing(1, "q", "unanswered", []byte("x")))
	broker.takeMessage()
	wait := s.beginStop(finishing)
	_, _ = io.Copy(io.Discard, broker)
	wait()
	s.expect("", "q: delivered requeued => confirmed", "sent lost => dead")
	contains(t, event(s.items("unanswered")[0], message.Lost).Reason, "Tracker stopped")
}

func TestAHandlerCanAskAndBeAnsweredDuringAStop(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{StopLimit: testkit.Timeout})
	r.fill("work", "job")
	r.DeclareQueue("questions", nil)
	worker, asker := r.channel(), r.channel()
	job := testkit.Receive(t, testkit.Must(worker.Consume("work", "", false, false, false, false, nil)))
	replies := map[string]<-chan amqp.Delivery{}
	for _, queue := range []string{directReplyQueue, testkit.Must(asker.QueueDeclare("mine", false, false, true, false, nil)).Name} {
		replies[queue] = testkit.Must(asker.Consume(queue, "", true, false, false, false, nil))
	}
	wait := r.beginStop(finishing)
	for queue, answers := range replies {
		r.send(asker, "", "questions", amqp.Publishing{ReplyTo: queue})
		testkit.OK(t, r.Channel().Publish("", r.Collect("questions", 1)[0].ReplyTo, false, false, note("answer")))
		if got := testkit.Receive(t, answers); got.MessageId != "answer" {
			t.Fatalf("no answer came through %s", queue)
		}
	}
	testkit.OK(t, job.Ack(false))
	wait()
	r.expect("job", "sent acked | work: delivered consumed => consumed")
}

func TestASingleActiveConsumerFinishesBeforeTheNextBegins(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, Options{StopLimit: testkit.Timeout})
			first, next := r.channel(), r.Channel()
			testkit.Must(first.QueueDeclare("q", true, false, false, false, amqp.Table{"x-single-active-consumer": true, "x-queue-type": kind}))
			testkit.OK(t, first.Qos(2, 0, false))
			mine := testkit.Must(first.Consume("q", "", false, false, false, false, nil))
			r.Publish("", "q", note("1"), note("2"), note("3"))
			held := []amqp.Delivery{testkit.Receive(t, mine), testkit.Receive(t, mine)}
			theirs := testkit.Must(next.Consume("q", "", false, false, false, false, nil))

			wait := r.beginStop(finishing)
			testkit.OK(t, held[0].Ack(false))
			select {
			case d := <-theirs:
				t.Fatalf("the next consumer got %s while the first held a message", d.MessageId)
			case d := <-mine:
				t.Fatalf("the first consumer got %q during the stop", d.MessageId)
			case <-time.After(2 * pause):
			}
			testkit.OK(t, held[1].Ack(false))
			if d := testkit.Receive(t, theirs); d.MessageId != "3" || d.Redelivered {
				t.Errorf("the next consumer began with %s, redelivered: %t", d.MessageId, d.Redelivered)
			}
			wait()
		})
	}
}
