// Command service is the fault test's Go consumer: a program with a ledger of its own, which can be killed.
// Its handler posts each delivery to the test, whose answer says whether the message succeeds.
package main

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
)

func main() {
	brokers, data := flag.String("amqp", "", "the nodes' URLs, between commas"), flag.String("data", "", "the data folder")
	queue, judge := flag.String("queue", "", "the queue to consume"), flag.String("judge", "", "where deliveries are posted")
	listen, retain := flag.String("listen", "", "the API's address"), flag.Duration("retain", 0, "how long messages are kept")
	flag.Parse()
	config := tracker.Config{AMQP: strings.Split(*brokers, ","), Data: *data, Retention: tracker.Retention{Age: *retain}}
	log.Fatal(run(context.Background(), config, *queue, *judge, *listen))
}

func run(ctx context.Context, config tracker.Config, queue, judge, address string) error {
	t, err := tracker.Open(ctx, config)
	if err != nil {
		return err
	}
	defer t.Close()
	handler, err := t.Handler(tracker.HandlerOptions{})
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	consumer, err := t.Consumer(queue, func(ctx context.Context, d tracker.Delivery) error { return ask(ctx, judge, &d) },
		tracker.ConsumerOptions{Concurrency: 2})
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	go func() { ended <- (&http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}).Serve(listener) }()
	go func() { ended <- consumer.Run(ctx) }()
	fmt.Println("Tracker is listening")
	return <-ended
}

func ask(ctx context.Context, judge string, d *tracker.Delivery) error {
	var body bytes.Buffer
	err := gob.NewEncoder(&body).Encode(amqp.Delivery{
		Exchange: d.Exchange, RoutingKey: d.RoutingKey, Redelivered: d.Redelivered, MessageId: d.MessageId, ContentType: d.ContentType,
		DeliveryMode: d.DeliveryMode, Headers: amqp.Table{"number": d.Headers["number"], "poison": d.Headers["poison"]}, Body: d.Body,
	})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, judge, &body)
	if err != nil {
		return err
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return tracker.Permanent(errors.New(answer.Status))
	}
	return nil
}
