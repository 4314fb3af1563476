package scenario_test

import (
	"encoding/json"
	"maps"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

// order is a message's body.
type order struct {
	Number  int  `json:"order"`
	Receipt bool `json:"receipt,omitzero"`
	Attempt int  `json:"attempt,omitzero"`
}

// job is one order in one queue.
type job struct {
	queue string
	order int
}

// services runs every consumer from one goroutine, and keeps the truth.
type services struct {
	*plan
	t           *testing.T
	connections []*amqp.Connection
	channels    map[string]*amqp.Channel
	mended      bool

	// open are the jobs on their way to a handler, and dead those that were given up on or pushed out.
	open, dead       map[job]bool
	runs, successes  map[job]int
	handled, letters int
	// messages counts what was published, apart from retries.
	messages int
}

func (w *services) connect(url string) {
	w.channels = map[string]*amqp.Channel{}
	for _, s := range w.Services {
		connection := testkit.Must(amqp.Dial(url))
		w.connections, w.channels[s.Queue] = append(w.connections, connection), testkit.Must(connection.Channel())
		testkit.OK(w.t, w.channels[s.Queue].Confirm(false))
	}
}

func (w *services) disconnect() {
	for _, connection := range w.connections {
		_ = connection.Close() // It has closed already if the test has failed.
	}
	w.connections = nil
}

func (w *services) publish(ch *amqp.Channel, exchange, key string, m amqp.Publishing) {
	w.t.Helper()
	if !testkit.Must(ch.PublishWithDeferredConfirm(exchange, key, false, false, m)).Wait() {
		w.t.Fatalf("the broker refused a publish to %q with the key %q", exchange, key)
	}
}

// work handles deliveries until none is open or, if stop is above zero, that many have been handled in all.
func (w *services) work(stop int) {
	w.t.Helper()
	stopped := func() bool { return len(w.open) == 0 || stop > 0 && w.handled >= stop }
	testkit.Eventually(w.t, "the handlers to finish", func() bool {
		for busy := true; busy && !stopped(); {
			busy = false
			for _, s := range w.Services {
				d, ok, err := w.channels[s.Queue].Get(s.Queue, false)
				if testkit.OK(w.t, err); ok {
					w.handle(s, &d)
					busy = true
				}
			}
		}
		return stopped()
	})
}

func (w *services) handle(s *service, d *amqp.Delivery) {
	var o order
	testkit.OK(w.t, json.Unmarshal(d.Body, &o))
	j, ch := job{s.Queue, o.Number}, w.channels[s.Queue]
	if !w.open[j] || o.Receipt != (s.Queue == "receipts") {
		w.t.Fatalf("%s was given %s, which it was not waiting for", s.Queue, d.Body)
	}
	w.handled++
	if w.runs[j]++; w.mended || w.runs[j] > s.Failures[o.Number] && s.Failures[o.Number] < s.Tries {
		w.successes[j]++
		delete(w.open, j)
		if s.Next != "" {
			w.open[job{s.Next, o.Number}] = true
			w.messages++
			w.publish(ch, "", s.Next, amqp.Publishing{Headers: d.Headers, MessageId: d.MessageId, Body: testkit.Must(json.Marshal(order{Number: o.Number, Receipt: true}))})
		}
		testkit.OK(w.t, d.Ack(false))
		return
	}

	next := amqp.Publishing{Headers: amqp.Table{}, MessageId: d.MessageId, Body: d.Body}
	if !s.DropsHeaders {
		maps.Copy(next.Headers, d.Headers)
	}
	try := s.try(d, &o)
	switch {
	case try < s.Tries && s.Retry == brokerLoop:
		testkit.OK(w.t, d.Reject(false))
	case try < s.Tries && s.Retry == deliveryLimit:
		testkit.OK(w.t, d.Reject(true))
	case try < s.Tries:
		if o.Attempt = try; s.CountsInBody {
			next.Body = testkit.Must(json.Marshal(o))
		} else {
			next.Headers["x-retry-count"] = int32(try)
		}
		to := s.delayQueue(try)
		if s.Retry == toItself {
			to = s.Queue
		}
		w.republish(s, d, "", to, next)
	default:
		w.giveUp(s, d, next)
		w.die(s, j)
	}
}

// try is the number of this delivery among the message's tries, as its consumer would work it out.
func (s *service) try(d *amqp.Delivery, o *order) int {
	count, _ := d.Headers["x-retry-count"].(int32)
	switch s.Retry {
	case brokerLoop:
		deaths, _ := d.Headers["x-death"].([]any)
		for _, death := range deaths {
			if entry, _ := death.(amqp.Table); entry["queue"] == s.Queue {
				rejections, _ := entry["count"].(int64)
				return int(rejections) + 1
			}
		}
	case deliveryLimit:
		deliveries, _ := d.Headers["x-delivery-count"].(int64)
		return int(deliveries) + 1
	case noRetry, republish, toItself:
	}
	return int(count) + o.Attempt + 1
}

func (w *services) giveUp(s *service, d *amqp.Delivery, letter amqp.Publishing) {
	switch s.Ending {
	case rejects:
		testkit.OK(w.t, d.Reject(s.Retry == deliveryLimit))
		return
	case ownHeaders:
		letter.Headers["x-error"], letter.Headers["x-original-queue"] = s.Queue+" is broken", s.Queue
	case spring:
		letter.Headers["x-exception-message"] = s.Queue + " is broken"
		letter.Headers["x-original-exchange"], letter.Headers["x-original-routingKey"] = d.Exchange, d.RoutingKey
	case bare:
		letter.Headers["x-retry-count"] = int32(s.Tries)
	}
	w.republish(s, d, "", s.errorQueue(), letter)
}

func (w *services) republish(s *service, d *amqp.Delivery, exchange, key string, m amqp.Publishing) {
	if s.Answer == ackBefore {
		testkit.OK(w.t, d.Ack(false))
	}
	w.publish(w.channels[s.Queue], exchange, key, m)
	switch s.Answer {
	case ackAfter:
		testkit.OK(w.t, d.Ack(false))
	case nackAfter:
		if testkit.OK(w.t, d.Nack(false, false)); s.deadLetters() {
			w.letters += s.copies(true)
		}
	case ackBefore:
	}
}

func (w *services) die(s *service, j job) {
	delete(w.open, j)
	w.dead[j] = true
	w.letters += s.copies(s.Ending == rejects || w.runs[j] == 0)
}

// copies is how many letters one publish, or one dead-lettering, makes.
func (s *service) copies(deadLettered bool) int {
	if s.Layout == twice && deadLettered {
		return 2
	}
	return 1
}
