package consumer

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func byMessageID(d Delivery) string { return d.Properties.MessageID }

func (f *fixture) replayed(id message.ID, e message.Event) {
	e.Kind, e.At = message.Replayed, f.ledger.Now()
	f.must(f.ledger.Commit(f.Context(), ledger.Entry{ID: id, Event: e}))
}

func TestDuplicatesAtOnceRunOnce(t *testing.T) {
	f := newFixture(t)
	held := make(gate)
	for range 2 {
		f.start(Options{Idempotent: true, Concurrency: 2, Prefetch: 2, Handle: held.pass})
	}
	id, publishing := f.labelled("a")
	f.Publish("", "work", publishing, publishing, publishing, publishing)
	f.await(id, "delivered delivered delivered delivered")
	close(held)
	testkit.Eventually(t, "all four to be answered", func() bool {
		item, err := f.ledger.Get(t.Context(), id)
		return err == nil && len(item.Events) == 8
	})
	f.Close()
	f.wantBodies("a")
	f.wantDepths(0, 0)
}

func TestOnlySuccessIsMarked(t *testing.T) {
	f := newFixture(t)
	f.start(Options{Idempotent: true, Key: byMessageID, Handle: func(_ context.Context, d Delivery) error {
		if string(d.Body) == "bad" {
			return Permanent(errors.New("boom"))
		}
		return nil
	}})
	for _, step := range [][2]string{{"bad", "rejected"}, {"good", "consumed"}, {"again", "skipped"}} {
		id, publishing := f.labelled(step[0])
		publishing.MessageId = "order-1"
		f.Publish("", "work", publishing)
		f.await(id, "delivered "+step[1])
	}
	f.wantBodies("bad good")
}

func TestWhatIsNotADuplicate(t *testing.T) {
	f := newFixture(t)
	f.DeclareQueue("other", nil)
	f.start(Options{Idempotent: true, Key: byMessageID})
	f.start(Options{Idempotent: true, Queue: "other", MarkLifetime: time.Millisecond})
	id, publishing := f.labelled("a")
	f.Publish("", "work", publishing)
	f.await(id, "delivered consumed")

	f.Publish("", "other", publishing) // another queue
	marked := f.await(id, "delivered consumed delivered consumed").Events[3].At
	testkit.Eventually(t, "the mark to expire", func() bool { return f.ledger.Now().Sub(marked) > time.Millisecond })
	f.Publish("", "other", publishing)
	f.awaitRuns(3)
	publishing.Body = []byte("b") // a copied header
	// The last two have neither a key nor an id.
	f.Publish("", "work", publishing, amqp.Publishing{Body: []byte("c")}, amqp.Publishing{Body: []byte("c")})
	f.awaitRuns(6)
	f.wantBodies("a a a b c c")
}

func TestAReplayOfTheLegOverridesTheMarkOnce(t *testing.T) {
	f := newFixture(t)
	f.start(Options{Idempotent: true})
	id, publishing := f.labelled("a")
	var events []string
	for _, step := range []struct {
		replay *message.Event
		answer string
	}{
		{nil, "consumed"},
		{&message.Event{Queue: "work"}, "consumed"},
		{nil, "skipped"},
		{&message.Event{Queue: "other", Via: message.ViaExchange}, "skipped"},
		{&message.Event{Queue: "other", Via: message.ViaQueue, Target: "work"}, "consumed"},
	} {
		if step.replay != nil {
			f.replayed(id, *step.replay)
			events = append(events, "replayed")
		}
		f.Publish("", "work", publishing)
		events = append(events, "delivered", step.answer)
		f.await(id, strings.Join(events, " "))
	}
	f.wantBodies("a a a")
}

func TestAPanicInTheKeyIsAFailure(t *testing.T) {
	f := newFixture(t)
	f.start(Options{Idempotent: true, Attempts: 1, Key: func(Delivery) string { panic("no key") }})
	if reason := f.await(f.send("a"), "delivered rejected").Summary.Lead().Reason; !strings.HasPrefix(reason, "panic: no key") {
		t.Errorf("the reason is %q", reason)
	}
	f.wantBodies("")
}

func TestAWaitingMarkHoldsNoHandlerUp(t *testing.T) {
	f := newFixture(t)
	mend := f.breakLedger()
	defer mend()
	f.start(Options{Idempotent: true})
	f.send("a")
	f.send("b")
	f.awaitRuns(2)
}

func TestTheAckWaitsForTheMark(t *testing.T) {
	f := newFixture(t)
	mend := f.breakLedger()
	f.start(Options{Idempotent: true, Prefetch: 1})
	id, publishing := f.labelled("a")
	f.Publish("", "work", publishing, publishing)
	f.awaitRuns(1)
	testkit.Eventually(t, "a write to fail", func() bool { return f.ledger.Failure() != nil })
	f.awaitDepth("work", 1)
	mend()
	f.await(id, "delivered consumed delivered skipped")
}
