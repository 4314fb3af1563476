// Command publish sends each of its arguments to the queue "orders", and says what became of it.
//
//	AMQP_URL=amqp://guest:guest@localhost go run ./examples/publish one two
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	t, err := tracker.Open(ctx, tracker.Config{AMQP: []string{os.Getenv("AMQP_URL")}, Data: "tracker-data/publish"})
	if err != nil {
		return err
	}
	defer t.Close()

	for _, body := range os.Args[1:] {
		if err := publish(ctx, t.Publisher(), body); err != nil {
			return err
		}
	}
	return nil
}

func publish(ctx context.Context, publisher *tracker.Publisher, body string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	id, err := publisher.Publish(ctx, tracker.Message{RoutingKey: "orders", Publishing: amqp.Publishing{Body: []byte(body)}})

	var unconfirmed *tracker.UnconfirmedError
	switch {
	case err == nil:
		fmt.Println(id, "confirmed")
	case errors.As(err, &unconfirmed):
		// The ledger has it, so publishing it again would make a duplicate.
		fmt.Println(id, "is held:", unconfirmed.Reason)
	default:
		return fmt.Errorf("not accepted: %w", err)
	}
	return nil
}
