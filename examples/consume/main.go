// Command consume prints the orders in the queue "orders" until it is interrupted.
// An order is JSON, such as {"order":1}. Anything else dies, and stays in the ledger.
//
//	AMQP_URL=amqp://guest:guest@localhost go run ./examples/consume
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	url := os.Getenv("AMQP_URL")
	t, err := tracker.Open(ctx, tracker.Config{AMQP: []string{url}, Data: "tracker-data/consume"})
	if err != nil {
		return err
	}
	defer t.Close()
	if err := declare(url, "orders"); err != nil {
		return err
	}

	consumer, err := t.Consumer("orders", handle, tracker.ConsumerOptions{Concurrency: 4, Idempotency: &tracker.Idempotency{}})
	if err != nil {
		return err
	}
	fmt.Println("Waiting for orders.")
	return consumer.Run(ctx)
}

func handle(_ context.Context, d tracker.Delivery) error {
	var order struct {
		Number int `json:"order"`
	}
	if err := json.Unmarshal(d.Body, &order); err != nil {
		return tracker.Permanent(fmt.Errorf("read the order: %w", err))
	}
	// An error returned from here on would be retried.
	_, err := fmt.Println(d.ID, "is order", order.Number)
	return err
}

// declare makes the queue. Tracker leaves queues and bindings to you.
func declare(url, queue string) error {
	connection, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer connection.Close()
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	_, err = channel.QueueDeclare(queue, true, false, false, false, nil)
	return err
}
