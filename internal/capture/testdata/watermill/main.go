// A Watermill router for the interop test: watermill URL broken|fixed.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	config, broken := amqp.NewDurableQueueConfig(os.Args[1]), os.Args[2] == "broken"
	logger := watermill.NewStdLogger(false, false)
	publisher := must(amqp.NewPublisher(config, logger))
	router := must(message.NewRouter(message.RouterConfig{}, logger))
	router.AddMiddleware(must(middleware.PoisonQueue(publisher, "dead")))
	router.AddConsumerHandler("billing", "work", must(amqp.NewSubscriber(config, logger)), func(m *message.Message) error {
		if broken {
			return errors.New("card declined")
		}
		fmt.Printf("handled %s for %s, poisoned %q\n", m.Payload, m.Metadata.Get("tenant"), m.Metadata.Get(middleware.ReasonForPoisonedKey))
		return nil
	})
	if broken {
		go func() {
			<-router.Running()
			order := message.NewMessage("order-1", []byte("declined"))
			order.Metadata.Set("tenant", "acme")
			must(0, publisher.Publish("work", order))
		}()
	}
	must(0, router.Run(context.Background()))
}
