package capture_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/internal/testkit"
)

// These tests have Tracker see each failure twice: at the consumer, and in the dead-letter queue.

func (r *rig) expectDead(want ...string) {
	r.t.Helper()
	dead := slices.DeleteFunc(r.describe(), func(text string) bool {
		return !strings.Contains(text, " dead ") && !strings.Contains(text, " rejected ")
	})
	if slices.Sort(dead); !slices.Equal(dead, want) {
		r.t.Fatalf("the failures are %q, want %q", dead, want)
	}
}

// tapped opens a channel through a wire tap that, like another node's, has not seen which body each id was published with.
func (r *rig) tapped() *amqp.Channel {
	t := r.t
	dialer, err := link.NewDialer([]string{r.URL}, link.Options{})
	r.ok(err)
	wiretap, err := wiretap.Listen(t.Context(), r.ledger, dialer, wiretap.Options{Address: "127.0.0.1:0"})
	r.ok(err)
	var running sync.WaitGroup
	running.Go(func() { _ = wiretap.Run(t.Context()) })
	t.Cleanup(running.Wait)
	connection, err := amqp.Dial(r.URLVia(wiretap.Addr().String()))
	r.ok(err)
	t.Cleanup(func() { _ = connection.Close() })
	return testkit.Must(connection.Channel())
}

func TestFailuresUnderACopiedIDAreEachOneDeadMessage(t *testing.T) {
	for _, way := range []string{"rejected", "published to the error queue"} {
		t.Run(way, func(t *testing.T) {
			r := newRig(t)
			r.deadLettering(nil)
			r.DeclareQueue("parents", nil)
			r.start("dlq")
			channel := r.tapped()
			next := func(channel *amqp.Channel, queue string) (d amqp.Delivery) {
				testkit.Eventually(t, "a message in "+queue, func() (ok bool) {
					d, ok, _ = channel.Get(queue, false)
					return ok
				})
				return d
			}
			r.ok(channel.PublishWithContext(t.Context(), "", "parents", false, false, amqp.Publishing{Body: []byte("parent")}))
			parent := next(r.Channel(), "parents")
			var lines []amqp.Delivery
			for _, body := range []string{"line 1", "line 2", "line 3"} {
				r.Publish("orders", "order.created", amqp.Publishing{Headers: parent.Headers, Body: []byte(body)})
				lines = append(lines, next(channel, "work"))
			}
			for _, d := range lines[:2] {
				if way == "rejected" {
					r.ok(d.Reject(false))
					continue
				}
				d.Headers["x-exception-message"] = "bad"
				r.ok(channel.PublishWithContext(t.Context(), "", "dlq", false, false, amqp.Publishing{Headers: d.Headers, Body: d.Body}))
				r.ok(d.Ack(false))
			}
			r.ok(lines[2].Ack(false))
			r.taken("dlq", 2)

			var dead []string
			for _, item := range r.items() {
				if leg := item.Summary.Lead(); leg.Failed() {
					dead = append(dead, fmt.Sprintf("%s %s %s", leg.Queue, leg.State, r.content(leg).Body))
				}
			}
			if slices.Sort(dead); !slices.Equal(dead, []string{"work dead line 1", "work dead line 2"}) {
				t.Errorf("the failures are %q", dead)
			}
		})
	}
}

func TestAFailureOnTheWireTapIsOneDeadMessage(t *testing.T) {
	r := newRig(t)
	r.deadLettering(nil)
	r.start("dlq")
	channel := r.tapped()
	deliveries, err := channel.Consume("work", "", false, false, false, false, nil)
	r.ok(err)

	for _, body := range []string{"rejected", "spring"} {
		r.ok(channel.PublishWithContext(t.Context(), "orders", "order.created", false, false, amqp.Publishing{Body: []byte("tapped " + body)}))
		r.Publish("orders", "order.created", amqp.Publishing{Body: []byte("untapped " + body)})
	}
	var job ledger.Job
	for round := range 3 {
		if round > 0 {
			job = r.replay(replay.Request{})
		}
		for range 4 {
			d := <-deliveries
			if !strings.HasSuffix(string(d.Body), "spring") {
				r.ok(d.Reject(false))
				continue
			}
			headers := amqp.Table{"x-exception-message": "bad", "x-original-exchange": d.Exchange, "x-original-routingKey": d.RoutingKey}
			if id, ok := d.Headers[message.IDHeader]; ok {
				headers[message.IDHeader] = id
			}
			r.ok(channel.PublishWithContext(t.Context(), "", "dlq", false, false, amqp.Publishing{Headers: headers, Body: d.Body}))
			r.ok(d.Ack(false))
		}
		r.taken("dlq", 4*(round+1))
		r.expectDead("work dead tapped rejected", "work dead tapped spring", "work dead untapped rejected", "work dead untapped spring")
	}
	r.awaitJob(job, "all four to be dead again", func(job ledger.Job) bool { return job.Outcomes[message.OutcomeDeadAgain] == 4 })
	for _, item := range r.items() {
		if leg := item.Summary.Lead(); leg.State == message.StateDead && (!leg.Held || leg.Deaths != 3) {
			t.Errorf("a leg is %+v, want it held after three deaths", leg)
		}
	}
}

func TestAFailureInOurConsumerIsOneDeadMessage(t *testing.T) {
	r := newRig(t)
	r.deadLettering(nil)
	data, url := testkit.SplitLocation(r.dir)
	embedded, err := tracker.Open(t.Context(), tracker.Config{AMQP: []string{r.URL}, Data: data, Ledger: url, Logger: slog.New(slog.DiscardHandler)})
	r.ok(err)
	defer embedded.Close()
	consumer, err := embedded.Consumer("work", func(context.Context, tracker.Delivery) error {
		return tracker.Permanent(errors.New("no stock"))
	}, tracker.ConsumerOptions{})
	r.ok(err)
	var running sync.WaitGroup
	running.Go(func() { _ = consumer.Run(t.Context()) })
	t.Cleanup(running.Wait)
	id, err := embedded.Publisher().Publish(t.Context(), tracker.Message{Exchange: "orders", RoutingKey: "order.created", Publishing: amqp.Publishing{Body: []byte("tracked")}})
	r.ok(err)
	r.Publish("orders", "order.created", amqp.Publishing{Body: []byte("untracked")})
	r.Publish("orders", "order.created", amqp.Publishing{Body: []byte("with a copied id"), Headers: amqp.Table{message.IDHeader: fmt.Sprint(id)}})
	testkit.Eventually(t, "the dead letters", func() bool { return r.Depth("dlq") == 3 })
	r.ok(embedded.Close())

	r.start("dlq")
	for _, item := range r.taken("dlq", 3) {
		if leg := item.Summary.Lead(); !strings.Contains(leg.Reason, "no stock") || leg.Source != "dlq" {
			t.Errorf("a leg is %+v, want the handler's error and a source", leg)
		}
	}
	r.expectDead("work dead tracked", "work dead untracked", "work dead with a copied id")
}
