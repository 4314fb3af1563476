package main

import (
	"iter"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
)

// Every side of every row has the same limits.
const (
	// window is how many publishes may await their confirms.
	window   = 1000
	prefetch = 500
	// backlog is how many deliveries the publisher may be ahead of the consumers.
	backlog = 4000
	// batchSize messages are sent together where a side sends batches, by as many as callers at once.
	batchSize = 100
	callers   = 4
)

// publisher sends the messages, and returns once all are confirmed or accepted.
type publisher func(messages iter.Seq[tracker.Message])

// consumer calls got for each delivery from a queue, until it is stopped.
type consumer func(queue string, got func()) (stop func())

// extent says whether to go on, given the messages sent and the time taken so far.
type extent func(sent int, elapsed time.Duration) bool

func (r *run) lasting(full time.Duration) extent {
	limit := r.duration(full)
	return func(_ int, elapsed time.Duration) bool { return elapsed < limit }
}

func exactly(count int) extent { return func(sent int, _ time.Duration) bool { return sent < count } }

// paced sends at a steady rate until stopped.
func paced(perSecond int, stopped *atomic.Bool) extent {
	return func(sent int, elapsed time.Duration) bool {
		time.Sleep(time.Duration(sent)*time.Second/time.Duration(perSecond) - elapsed)
		return sent == 0 || !stopped.Load()
	}
}

// flow returns how many messages it sent, and their rate from the first publish to the last
// confirm and delivery. Without a consumer, they stay in their queues.
func (r *run) flow(to *route, more extent, publish publisher, consume consumer) (sent int, rate pace) {
	var received atomic.Int64
	behind := func() int { return 0 }
	if consume != nil {
		for _, queue := range to.bound {
			defer consume(queue, func() { received.Add(1) })()
		}
		behind = func() int { return sent*len(to.bound) - int(received.Load()) }
	}
	// Large bodies get a smaller backlog, which still has room for every caller's batch.
	limit := to.most(backlog, 64<<20)
	var watch stopwatch
	publish(func(yield func(tracker.Message) bool) {
		for watch = startStopwatch(); more(sent, time.Since(watch.start)) && yield(to.message(sent)); {
			check(r.ctx.Err())
			if sent++; behind() > limit {
				r.await("the consumers", time.Millisecond, func() bool { return behind() <= limit })
			}
		}
	})
	r.await("the last delivery", time.Millisecond, func() bool { return behind() <= 0 })
	return sent, watch.pace(sent)
}

// confirming publishes with amqp091-go, and waits for the oldest confirm whenever so many are outstanding.
func (r *run) confirming(url string, outstanding int) publisher {
	return func(messages iter.Seq[tracker.Message]) {
		c := dial(url)
		defer c.Close()
		check(c.Confirm(false))
		pipeline(messages, outstanding, c.send, r.awaitConfirm)
	}
}

func (c channel) send(m tracker.Message) *amqp.DeferredConfirmation {
	return must(c.PublishWithDeferredConfirm(m.Exchange, m.RoutingKey, true, false, m.Publishing))
}

func (r *run) awaitConfirm(confirm *amqp.DeferredConfirmation) {
	insist(must(confirm.WaitContext(r.ctx)), "a publish was not confirmed")
}

func pipeline[Pending any](messages iter.Seq[tracker.Message], outstanding int, send func(tracker.Message) Pending, wait func(Pending)) {
	var pending []Pending
	for m := range messages {
		if pending = append(pending, send(m)); len(pending) == outstanding {
			wait(pending[0])
			pending = pending[1:]
		}
	}
	for _, p := range pending {
		wait(p)
	}
}

// batches hands send batchSize messages at a time, or fewer if they reach 4 MB.
func batches(messages iter.Seq[tracker.Message], send func([]tracker.Message)) {
	var batch []tracker.Message
	for m := range messages {
		if batch = append(batch, m); len(batch) == batchSize || len(batch)*len(m.Body) >= 4<<20 {
			send(batch)
			batch = nil
		}
	}
	if len(batch) > 0 {
		send(batch)
	}
}

// concurrently sends batches from several callers, as the instances of a service would.
func (r *run) concurrently(send func([]tracker.Message)) publisher {
	return func(messages iter.Seq[tracker.Message]) {
		var waits []func()
		batches(messages, func(batch []tracker.Message) {
			if waits = append(waits, r.spawn(func() { send(batch) })); len(waits) == callers {
				waits[0]()
				waits = waits[1:]
			}
		})
		for _, wait := range waits {
			wait()
		}
	}
}

// acking consumes with amqp091-go, and acks each message by itself.
func (r *run) acking(url string) consumer {
	return func(queue string, got func()) func() {
		c := dial(url)
		check(c.Qos(prefetch, 0, false))
		deliveries := must(c.Consume(queue, "", false, false, false, false, nil))
		r.spawn(func() {
			for delivery := range deliveries {
				check(delivery.Ack(false))
				got()
			}
		})
		return c.Close
	}
}
