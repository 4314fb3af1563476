package consumer

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
)

func TestAnAckFromBeforeAReconnectSettlesNothing(t *testing.T) {
	f := newFixture(t)
	old := make(gate)
	stop := f.start(Options{Concurrency: 2, DrainTimeout: 100 * time.Millisecond, Handle: func(ctx context.Context, d Delivery) error {
		if d.Redelivered {
			return make(gate).pass(ctx, d)
		}
		return old.pass(ctx, d)
	}})
	id := f.send("a")
	f.awaitRuns(1)
	f.relay.Cut()
	f.awaitRuns(2) // tag 1 again
	close(old)
	if refused := f.await(id, "delivered redelivered requeued").Events[2]; !strings.Contains(refused.Reason, "could not be acked") {
		t.Errorf("the reason is %q", refused.Reason)
	}
	f.must(stop())
	f.wantDepths(1, 0)
	f.awaitNotice("the connection to the broker failed")
	f.awaitNotice("consuming again")
}

func TestUnlabelledMessagesKeepTheirTimelinesAcrossAReconnect(t *testing.T) {
	f := newFixture(t)
	f.DeclareQueue("quorum", amqp.Table{"x-queue-type": "quorum"})
	duplicate := amqp.Publishing{Body: []byte("same")}
	f.Publish("", "quorum", duplicate, duplicate)
	f.start(Options{Queue: "quorum", Idempotent: true, RetryDelay: time.Minute, Handle: func(_ context.Context, d Delivery) error {
		if !d.Redelivered {
			return errors.New("not yet")
		}
		return nil
	}})
	first := f.awaitRuns(2)
	f.await(first[1].ID, "delivered requeued")
	f.relay.Cut()
	for _, d := range first {
		f.await(d.ID, "delivered requeued redelivered consumed")
	}
	f.wantBodies("same same same same")
}

func TestNoMessageIsLostOverRepeatedCuts(t *testing.T) {
	f := newFixture(t)
	const n = 600
	messages := numbered(n)
	for i := range messages {
		messages[i].MessageId = string(messages[i].Body)
	}
	f.Publish("", "work", messages...)
	var runs atomic.Int64
	stop := f.start(Options{
		Concurrency: 8, Idempotent: true, Key: func(d Delivery) string { return d.Properties.MessageID },
		Handle: func(context.Context, Delivery) error {
			if runs.Add(1)%170 == 0 {
				f.relay.Cut()
			}
			return nil
		},
	})
	f.awaitRuns(n)
	f.await(f.send("last"), "delivered consumed")
	f.must(stop())
	f.wantDepths(0, 0)
	distinct := map[string]bool{}
	for _, d := range f.handled() {
		distinct[string(d.Body)] = true
	}
	if len(distinct) != n+1 || runs.Load() != n+1 {
		t.Errorf("%d runs handled %d messages, want %d of each", runs.Load(), len(distinct), n+1)
	}
}

func TestConsumerOutlastsAnOutageAndADeletedQueue(t *testing.T) {
	f := newFixture(t)
	f.relay.Refuse(true)
	f.start(Options{})
	f.awaitNotice("cannot connect")
	f.relay.Refuse(false)
	f.await(f.send("a"), "delivered consumed")

	_, err := f.Channel().QueueDelete("work", false, false, false)
	f.must(err)
	f.awaitNotice("cancelled the subscription")
	f.awaitNotice("404 NOT_FOUND")
	f.DeclareQueue("work", nil)
	f.await(f.send("b"), "delivered consumed")
}

func TestAMistakeAtTheStartIsAnError(t *testing.T) {
	f := newFixture(t)
	_, unprivileged := f.AddUser(testkit.Permissions{})
	for want, c := range map[string]struct{ url, queue string }{
		"no queue 'absent'":     {f.URL, "absent"},
		"ACCESS_REFUSED":        {unprivileged, "work"},
		"user name or password": {"amqp://nobody:wrong@" + f.Addr, "work"},
	} {
		consumer, err := f.groupFor(f.ledger, c.url).New(Options{Queue: c.queue, Handle: make(gate).pass})
		f.must(err)
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
		if err := consumer.Run(ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		cancel()
	}
}

func TestClosingDrainsWhatWasReceived(t *testing.T) {
	f := newFixture(t)
	f.Publish("", "work", numbered(8)...)
	held := make(gate)
	stop := f.start(Options{Prefetch: 5, DrainTimeout: time.Hour, Handle: held.pass})
	f.awaitRuns(1) // A stop in mid-subscription has nothing to drain.
	f.awaitDepth("work", 3)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		f.Close()
	}()
	channel := f.Channel()
	testkit.Eventually(t, "the subscription to end", func() bool {
		queue, err := channel.QueueDeclarePassive("work", false, false, false, false, nil)
		return err == nil && queue.Consumers == 0
	})
	close(held)
	<-closed
	f.wantBodies("0 1 2 3 4")
	f.must(stop())
	f.wantDepths(3, 0)
	if err := f.start(Options{})(); !errors.Is(err, publisher.ErrClosed) {
		t.Errorf("a run after Close gave %v", err)
	}
}

func TestAHandlerCutOffByShutdownDoesNotKillItsMessage(t *testing.T) {
	f := newFixture(t)
	stop := f.start(Options{Attempts: 1, DrainTimeout: 50 * time.Millisecond, Handle: make(gate).pass})
	id := f.send("a")
	f.awaitRuns(1)
	f.must(stop())
	f.await(id, "delivered requeued")
	f.wantDepths(1, 0)
}

func TestShutdownIsBoundedWhenNothingAnswers(t *testing.T) {
	f := newFixture(t)
	deaf := make(gate)
	defer close(deaf)
	stop := f.start(Options{DrainTimeout: 50 * time.Millisecond, Handle: func(context.Context, Delivery) error {
		<-deaf
		return nil
	}})
	f.send("a")
	f.awaitRuns(1)
	f.relay.Withhold(true)
	if err := stop(); err == nil || !strings.Contains(err.Error(), "still running") {
		t.Errorf("got %v", err)
	}
	f.wantDepths(1, 0)
}

func TestPrefetchFollowsTheQueue(t *testing.T) {
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t)
			f.DeclareQueue(kind, amqp.Table{"x-queue-type": kind})
			f.Publish("", kind, numbered(300)...)
			held := make(gate)
			stop := f.start(Options{Queue: kind, Prefetch: 2, MaxPrefetch: 50, AdaptEvery: 20 * time.Millisecond, Handle: held.pass})
			f.awaitDepth(kind, 300-2-50)
			close(held)
			f.awaitStates(message.StateConsumed, 300)
			f.must(stop())
			f.awaitDepth(kind, 0)
			redelivered, err := f.ledger.List(t.Context(), ledger.Filter{Kind: message.Redelivered}, 0, 1)
			if runs := len(f.handled()); runs != 300 || err != nil || len(redelivered.Items) > 0 {
				t.Errorf("a new subscription brought messages back: %d runs, %v", runs, err)
			}
		})
	}
}
