// Command outside publishes one message from a module of its own.
package main

import (
	"context"
	"log"
	"os"

	"github.com/tracker/tracker"
)

func main() {
	t, err := tracker.Open(context.Background(), tracker.Config{AMQP: os.Args[1:], Data: "data"})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()
	message := tracker.Message{RoutingKey: "orders"}
	message.Body = []byte("from outside")
	if _, err := t.Publisher().Publish(context.Background(), message); err != nil {
		log.Fatal(err)
	}
}
