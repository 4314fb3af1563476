package proxy

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// orders makes distinct bodies of 1 KB that compress about as JSON does.
func orders() [][]byte {
	random := rand.New(rand.NewPCG(1, 1))
	bodies := make([][]byte, 4096)
	for i := range bodies {
		body := fmt.Appendf(nil, `{"order":"%x","lines":[`, random.Uint64())
		for len(body) < 1024 {
			body = fmt.Appendf(body, `{"sku":"SKU-%d","quantity":%d,"price":%.2f,"warehouse":"north"},`, random.IntN(1e5), random.IntN(9), random.Float64()*99)
		}
		bodies[i] = body[:1024]
	}
	return bodies
}

// carry times persistent messages from a publisher with a window of unconfirmed ones to a consumer that acks each.
func carry(b *testing.B, url string, bodies [][]byte, messages, window int) time.Duration {
	publisher, consumer := must(amqp.Dial(url)), must(amqp.Dial(url))
	out, in := must(publisher.Channel()), must(consumer.Channel())
	check(b, out.Confirm(false), in.Qos(1000, 0, false))
	confirms, deliveries := out.NotifyPublish(make(chan amqp.Confirmation, window)), must(in.Consume("q", "", false, false, false, false, nil))
	consumed := make(chan error, 1)
	start := time.Now()
	go func() {
		var err error
		for i := 0; i < messages && err == nil; i++ {
			err = (<-deliveries).Ack(false)
		}
		consumed <- err
	}()
	for i := range messages + window {
		if i >= window && !(<-confirms).Ack {
			b.Fatal("a publish was not acked")
		}
		if i < messages {
			check(b, out.Publish("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: fmt.Sprint(i), Body: bodies[i%len(bodies)]}))
		}
	}
	check(b, <-consumed, in.Close(), publisher.Close(), consumer.Close())
	return time.Since(start)
}

// BenchmarkTapOverDirect takes turns between the broker's port and the tap's, and reports the ratio of their rates.
func BenchmarkTapOverDirect(b *testing.B) {
	for _, load := range []struct{ messages, window int }{{50_000, 1000}, {2000, 1}} {
		b.Run(fmt.Sprint("window=", load.window), func(b *testing.B) {
			r, bodies := newRig(b, Options{}), orders()
			r.declare("q")
			carry(b, r.URL, bodies, load.messages, load.window)
			var direct, tapped time.Duration
			total := 0
			for b.Loop() {
				direct += carry(b, r.URL, bodies, load.messages, load.window)
				tapped += carry(b, r.tapURL(), bodies, load.messages, load.window)
				start := time.Now()
				check(b, r.ledger.Sync(b.Context()))
				tapped, total = tapped+time.Since(start), total+load.messages
			}
			events := must(r.ledger.Total(b.Context())).Events
			for _, kind := range []message.Kind{message.Sent, message.Acked, message.Delivered, message.Consumed} {
				if int(events[kind]) != total {
					b.Errorf("%d %s events for %d messages", events[kind], kind, total)
				}
			}
			if states := must(r.ledger.States(b.Context())); states[message.StateConsumed] != total || len(r.gaps()) > 0 {
				b.Errorf("the ledger has %v and the gaps %+v", states, r.gaps())
			}
			b.ReportMetric(float64(total)/direct.Seconds(), "direct/s")
			b.ReportMetric(float64(total)/tapped.Seconds(), "tapped/s")
			b.ReportMetric(direct.Seconds()/tapped.Seconds(), "tap/direct")
		})
	}
}

// BenchmarkMessage is the cost of one message's publish, confirm, delivery and ack, with a ledger but no sockets.
func BenchmarkMessage(b *testing.B) {
	const burst = 64
	p, bodies := newIdleProxy(b), orders()
	c := newDetachedConnection(p, io.Discard)
	defer c.toClient.close()
	out, _, _ := c.requests(nil, append(confirmingChannel(1), consuming(1)...))
	var publishes, replies, acks []byte
	deliver := method(1, wire.BasicDeliver, short("c")+"tag here\x00\x00\x00")
	b.ReportAllocs()
	for tag := uint64(0); tag < uint64(b.N); {
		publishes, replies, acks = publishes[:0], replies[:0], acks[:0]
		for i := range uint64(burst) {
			publishes = wire.AppendContent(must(wire.Publish{RoutingKey: "q"}.Append(publishes, 1)), 1, nil, bodies[(tag+i)%uint64(len(bodies))], 0)
		}
		out, _, _ = c.requests(out[:0], publishes)
		for frame, raw := range eachFrame(out) {
			if frame.Type == wire.FrameMethod {
				tag++
				binary.BigEndian.PutUint64(deliver[len(deliver)-12:], tag)
				acks, raw = wire.Answer{Method: wire.BasicAck, Tag: tag}.Append(acks, 1), deliver
			}
			replies = append(replies, raw...)
		}
		c.replies(append(replies, acks...))
		c.toClient.flush()
		out, _, _ = c.requests(out[:0], acks)
	}
	check(b, p.ledger.Sync(b.Context()))
	if states := must(p.ledger.States(b.Context())); states[message.StateConsumed] < b.N {
		b.Errorf("the ledger has %v", states)
	}
}
