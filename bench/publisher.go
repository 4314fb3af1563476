package main

import (
	"context"
	"iter"
	"os"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/message"
)

func publisherRows(r *run) {
	w, more := r.workload(typical()), r.lasting(2*time.Second)
	database, stop := r.postgres()
	defer stop()
	rates := r.interleave(r.embedded(w, more, r.publishAsync, true), r.watermill(w, more, database), r.direct(w, more, r.outstanding(window)))
	printRates("Tap publisher and consumer, end to end", rates[0], "Watermill's outbox", rates[1], 15)
	printRates("Tap publisher and consumer, end to end", rates[0], "plain amqp091-go", rates[2], 0.95)
}

func apiRow(r *run) {
	w, more := r.workload(typical()), r.lasting(2*time.Second)
	rates := r.interleave(r.posted(w, more), r.embedded(w, more, r.publishAsync, false))
	printRates("`POST /api/v1/publish` in batches of 100", rates[0], "the Go publisher", rates[1], 0.7)
}

// embedded publishes through the Go package, and consumes through it too or else with amqp091-go.
func (r *run) embedded(w *workload, more extent, through func(*tracker.Publisher) publisher, consumes bool) func() pace {
	return func() pace {
		data, to := r.folder(), r.route(w, nil)
		defer os.RemoveAll(data)
		defer to.Close()
		t := must(tracker.Open(r.ctx, tracker.Config{AMQP: []string{r.node.URL()}, Data: data, Logger: warnings()}))
		defer t.Close()
		consume := r.acking(r.node.URL())
		if consumes {
			consume = r.handling(t, to)
		}
		defer r.profile()()
		sent, rate := r.flow(to, more, through(t.Publisher()), consume)
		check(t.Close())
		want := published(sent)
		if consumes {
			want = consumed(sent, w.queues)
		}
		r.verify(data, record{}, want)
		return rate
	}
}

func (r *run) handling(t *tracker.Tracker, to *route) consumer {
	return func(queue string, got func()) func() {
		c := must(t.Consumer(queue, func(context.Context, tracker.Delivery) error {
			got()
			return nil
		}, tracker.ConsumerOptions{Prefetch: prefetch}))
		ctx, cancel := context.WithCancel(r.ctx)
		wait := r.spawn(func() { check(c.Run(ctx)) })
		r.await("the consumer", time.Millisecond, func() bool {
			return must(to.admin.QueueDeclarePassive(queue, true, false, false, false, nil)).Consumers > 0
		})
		return func() { cancel(); wait() }
	}
}

func (r *run) publishAsync(p *tracker.Publisher) publisher {
	return func(messages iter.Seq[tracker.Message]) {
		pipeline(messages, window,
			func(m tracker.Message) *tracker.Future { return must(p.PublishAsync(r.ctx, m)) },
			func(future *tracker.Future) { must(future.Wait(r.ctx)) })
	}
}

func (r *run) publishEach(p *tracker.Publisher) publisher {
	return func(messages iter.Seq[tracker.Message]) {
		for m := range messages {
			must(p.Publish(r.ctx, m))
		}
	}
}

func (r *run) publishBatch(p *tracker.Publisher) publisher {
	return func(messages iter.Seq[tracker.Message]) {
		batches(messages, func(batch []tracker.Message) {
			for _, result := range must(p.PublishBatch(r.ctx, batch)) {
				check(result.Err)
			}
		})
	}
}

// posted publishes through the API. A call returns before the broker has its messages, so the clock runs until they are consumed.
func (r *run) posted(w *workload, more extent) func() pace {
	return func() pace {
		data, to := r.folder(), r.route(w, nil)
		defer os.RemoveAll(data)
		defer to.Close()
		s := r.serve(data, launch{}).signIn()
		defer s.kill()
		sent, rate := r.flow(to, more, r.concurrently(s.publish), r.acking(r.node.URL()))
		s.awaitState(message.StateConfirmed, sent)
		s.stop()
		r.verify(data, record{}, published(sent))
		return rate
	}
}

func (s *server) publish(batch []tracker.Message) {
	type outgoing struct {
		Exchange    string     `json:"exchange"`
		RoutingKey  string     `json:"routing_key"`
		MessageID   string     `json:"message_id"`
		ContentType string     `json:"content_type"`
		Headers     amqp.Table `json:"headers,omitzero"`
		Text        string     `json:"body,omitzero"`
		Binary      []byte     `json:"body_base64,omitzero"`
	}
	messages := make([]outgoing, len(batch))
	for i, m := range batch {
		messages[i] = outgoing{m.Exchange, m.RoutingKey, m.MessageId, m.ContentType, m.Headers, "", m.Body}
		if utf8.Valid(m.Body) {
			messages[i].Text, messages[i].Binary = string(m.Body), nil
		}
	}
	s.post("/api/v1/publish", must(json.Marshal(map[string][]outgoing{"messages": messages})))
}

func (s *server) awaitState(state message.State, count int) {
	s.await("every message to be "+state.String(), 10*time.Millisecond, func() bool {
		var stats struct{ States map[message.State]int }
		decode(s.get("/api/v1/stats"), &stats)
		return stats.States[state] == count
	})
}
