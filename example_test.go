package tracker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
)

// open returns a Tracker on the tests' broker, with an empty queue and a temporary ledger. A real ledger needs a lasting folder.
func open(queue string) (t *tracker.Tracker, cleanUp func()) {
	url, data := os.Getenv("TRACKER_TEST_BROKER"), must(os.MkdirTemp("", "ledger"))
	connection := must(amqp.Dial(url))
	channel := must(connection.Channel())
	must(channel.QueueDeclare(queue, true, false, false, false, nil))
	t = must(tracker.Open(context.Background(), tracker.Config{AMQP: []string{url}, Data: data, Logger: slog.New(slog.DiscardHandler)}))
	return t, func() {
		must(0, t.Close())
		must(channel.QueueDelete(queue, false, false, false))
		must(0, errors.Join(connection.Close(), os.RemoveAll(data)))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	t, cleanUp := open("example.billing")
	defer cleanUp()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	id := must(t.Publisher().Publish(ctx, tracker.Message{RoutingKey: "example.billing", Publishing: amqp.Publishing{Body: []byte("order 7")}}))

	consumer := must(t.Consumer("example.billing", func(_ context.Context, d tracker.Delivery) error {
		if d.Attempt == 1 {
			return errors.New("the database is busy") // The handler is called again after a delay.
		}
		fmt.Printf("%s, attempt %d, same id: %t\n", d.Body, d.Attempt, d.ID == id)
		stop()
		return nil
	}, tracker.ConsumerOptions{}))
	fmt.Println("stopped:", consumer.Run(ctx))
	// Output:
	// order 7, attempt 2, same id: true
	// stopped: <nil>
}

func ExampleUnconfirmedError() {
	t, cleanUp := open("example.mail")
	defer cleanUp()

	_, err := t.Publisher().Publish(context.Background(), tracker.Message{RoutingKey: "example.no-such-queue"})
	if held, ok := errors.AsType[*tracker.UnconfirmedError](err); ok {
		fmt.Println("Tracker holds it, so do not publish it again. It is", held.State)
	}
	// Output: Tracker holds it, so do not publish it again. It is lost
}

func ExamplePublisher_PublishBatch() {
	t, cleanUp := open("example.orders")
	defer cleanUp()
	batch := []tracker.Message{{RoutingKey: "example.orders"}, {RoutingKey: strings.Repeat("x", 300)}}

	_, err := t.Publisher().PublishBatch(context.Background(), batch)
	if invalid, ok := errors.AsType[*tracker.InvalidError](err); ok {
		fmt.Println("nothing was accepted, because of index", invalid.Index)
		batch = batch[:invalid.Index]
	}
	for _, result := range must(t.Publisher().PublishBatch(context.Background(), batch)) {
		fmt.Println("confirmed:", result.Err == nil)
	}
	// Output:
	// nothing was accepted, because of index 1
	// confirmed: true
}

func ExampleTracker_Handler() {
	t, cleanUp := open("example.dashboard")
	defer cleanUp()
	mux := http.NewServeMux()
	mux.Handle("/tracker/", must(t.Handler(tracker.HandlerOptions{Prefix: "/tracker"})))
	token := must(t.CreateToken(context.Background(), "monitoring", tracker.RoleViewer))

	for _, authorization := range []string{"", "Bearer " + token} {
		request := httptest.NewRequestWithContext(context.Background(), http.MethodGet, "http://localhost/tracker/api/v1/stats", nil)
		request.Header.Set("Authorization", authorization)
		answer := httptest.NewRecorder()
		mux.ServeHTTP(answer, request)
		fmt.Println(answer.Code)
	}
	// Output:
	// 401
	// 200
}

func ExampleParseID() {
	id, err := tracker.ParseID(" 06g1q8y5m0z3k7t9vw00000004\n")
	fmt.Println(id, err)
	_, err = tracker.ParseID("order-7")
	fmt.Println(err)
	// Output:
	// 06G1Q8Y5M0Z3K7T9VW00000004 <nil>
	// "order-7" is not a tracker id, which is 26 letters and digits
}
