package tracker_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/testkit"
)

// consume runs a consumer of a new queue, "work", until the Tracker closes. next returns each delivery that it handles.
func consume(t *testing.T, options tracker.ConsumerOptions, handle tracker.HandleFunc) (_ *tracker.Tracker, _ *testkit.VHost, next func() tracker.Delivery) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("work", nil)
	tr := openOn(t, v.URL, tracker.Config{})
	handled := make(chan tracker.Delivery, 100)
	consumer, err := tr.Consumer("work", func(ctx context.Context, d tracker.Delivery) error {
		handled <- d
		return handle(ctx, d)
	}, options)
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- consumer.Run(context.Background()) }()
	t.Cleanup(func() {
		if err := errors.Join(tr.Close(), <-ended); err != nil {
			t.Error(err)
		}
		if err := consumer.Run(context.Background()); !errors.Is(err, tracker.ErrClosed) {
			t.Errorf("a run after Close gave %v", err)
		}
	})
	return tr, v, func() tracker.Delivery {
		testkit.Eventually(t, "a delivery", func() bool { return len(handled) > 0 })
		return <-handled
	}
}

func TestHandlerGetsWhatWasPublished(t *testing.T) {
	tr, _, next := consume(t, tracker.ConsumerOptions{RetryDelay: time.Millisecond}, func(_ context.Context, d tracker.Delivery) error {
		if d.Attempt == 1 {
			d.Headers["raw"].([]byte)[0], d.Body[0] = 0, 0
			return errors.New("not yet")
		}
		return nil
	})
	sent := amqp.Publishing{
		Headers: amqp.Table{"n": int16(7), "raw": []byte{1}}, ContentType: "text/plain", ContentEncoding: "identity",
		DeliveryMode: amqp.Transient, Priority: 3, CorrelationId: "c", ReplyTo: "r", Expiration: "600000", MessageId: "m",
		Timestamp: time.Unix(1_700_000_000, 0), Type: "t", AppId: "a", Body: []byte("order"),
	}
	id, err := tr.Publisher().Publish(t.Context(), tracker.Message{RoutingKey: "work", Publishing: sent})
	if err != nil {
		t.Fatal(err)
	}
	sent.Headers["x-tracker-id"] = id.String()
	next()
	if diff := cmp.Diff(tracker.Delivery{ID: id, RoutingKey: "work", Publishing: sent, Attempt: 2}, next()); diff != "" {
		t.Error(diff)
	}
}

func TestConsumerSplitsABatchersBatchAndSkipsDuplicates(t *testing.T) {
	byBody := &tracker.Idempotency{Key: func(d tracker.Delivery) string { return string(d.Body) }}
	tr, _, next := consume(t, tracker.ConsumerOptions{Idempotency: byBody}, func(context.Context, tracker.Delivery) error { return nil })
	batcher := tr.Publisher().Batcher(tracker.BatchLimits{})
	for body := range strings.FieldsSeq("a b a c") {
		if _, err := batcher.PublishAsync(t.Context(), tracker.Message{RoutingKey: "work", Publishing: amqp.Publishing{Body: []byte(body)}}); err != nil {
			t.Fatal(err)
		}
	}
	batcher.Flush()
	if got := string(next().Body) + string(next().Body) + string(next().Body); got != "abc" {
		t.Errorf("handled %q", got)
	}
}

func TestAHandlerCanPublishWhileTheTrackerCloses(t *testing.T) {
	publisher := make(chan *tracker.Publisher, 1)
	tr, v, next := consume(t, tracker.ConsumerOptions{DrainTimeout: testkit.Timeout}, func(ctx context.Context, _ tracker.Delivery) error {
		_, err := (<-publisher).Publish(ctx, tracker.Message{RoutingKey: "done"})
		return err
	})
	v.DeclareQueue("done", nil)
	v.Publish("", "work", amqp.Publishing{})
	next()
	go func() { _ = tr.Close() }() // The clean-up checks its result.
	channel := v.Channel()
	testkit.Eventually(t, "the drain to begin", func() bool {
		queue, err := channel.QueueDeclarePassive("work", false, false, false, false, nil)
		return err == nil && queue.Consumers == 0
	})
	publisher <- tr.Publisher()
	v.Collect("done", 1)
}

func TestConsumerNeedsAHandler(t *testing.T) {
	t.Parallel()
	tr := openOn(t, testkit.NewVHost(t).URL, tracker.Config{})
	if _, err := tr.Consumer("work", nil, tracker.ConsumerOptions{}); err == nil || !strings.Contains(err.Error(), "needs a handler") {
		t.Errorf("got %v", err)
	}
}
