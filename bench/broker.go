package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
)

// channel is one with a connection of its own.
type channel struct {
	*amqp.Channel
	connection *amqp.Connection
}

func dial(url string) channel {
	connection := must(amqp.Dial(url))
	return channel{must(connection.Channel()), connection}
}

// Close closes the channel first, so that its acks are not overtaken.
func (c channel) Close() {
	_ = c.Channel.Close() // A failure shows in the counts.
	_ = c.connection.Close()
}

// route is a new topic exchange and its queues, for one trial.
type route struct {
	*workload
	admin    channel
	exchange string
	bound    []string
	declared []string
}

func (r *run) route(w *workload, arguments amqp.Table) *route {
	to := &route{workload: w, admin: dial(r.node.URL()), exchange: r.name("shop")}
	check(to.admin.ExchangeDeclare(to.exchange, amqp.ExchangeTopic, true, false, false, false, nil))
	for i := range w.queues {
		queue := to.declare(fmt.Sprint(to.exchange, ".billing-", i), arguments)
		check(to.admin.QueueBind(queue, "order.#", to.exchange, false, nil))
		to.bound = append(to.bound, queue)
	}
	return to
}

func (to *route) declare(queue string, arguments amqp.Table) string {
	all := amqp.Table{}
	if to.quorum {
		all[amqp.QueueTypeArg] = amqp.QueueTypeQuorum
	}
	maps.Copy(all, arguments)
	must(to.admin.QueueDeclare(queue, true, false, false, false, all))
	to.declared = append(to.declared, queue)
	return queue
}

func (to *route) depth(queue string) int {
	return must(to.admin.QueueDeclarePassive(queue, true, false, false, false, nil)).Messages
}

func (to *route) Close() {
	for _, queue := range to.declared {
		_, _ = to.admin.QueueDelete(queue, false, false, false) // The node is thrown away in any case.
	}
	to.admin.Close()
}

func (to *route) message(i int) tracker.Message {
	m := tracker.Message{Exchange: to.exchange, RoutingKey: "order.placed", Publishing: amqp.Publishing{
		DeliveryMode: amqp.Persistent, ContentType: "application/json", MessageId: uuid(rand.Uint64(), rand.Uint64()),
		Headers: to.tables[i%len(to.tables)], Body: to.bodies[i%len(to.bodies)],
	}}
	if to.keys > 1 {
		m.RoutingKey = fmt.Sprint("order.placed.", i%to.keys)
	}
	return m
}

func (r *run) awaitDepth(to *route, queue string, depth int) {
	r.await(fmt.Sprint(depth, " messages in ", queue), 10*time.Millisecond, func() bool { return to.depth(queue) == depth })
}

// manage calls the broker's management API.
func (r *run) manage(method, path, body string) []byte {
	return readAll(r.request(method, r.node.ManagementURL()+"/api"+path, "", strings.NewReader(body)))
}

// request returns the body of a successful answer.
func (r *run) request(method, url, token string, body io.Reader) io.ReadCloser {
	request := must(http.NewRequestWithContext(r.ctx, method, url, body))
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := r.client.Do(request)
	check(err)
	if response.StatusCode >= http.StatusMultipleChoices {
		check(fmt.Errorf("%s %s: %s: %.300s", method, request.URL.RequestURI(), response.Status, readAll(response.Body)))
	}
	return response.Body
}

func readAll(body io.ReadCloser) []byte {
	defer body.Close()
	return must(io.ReadAll(body))
}

func decode[T any](text []byte, into *T) { check(json.Unmarshal(text, into)) }
