package wiretap

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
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
			publishes = appendContent(testkit.Must(wire.Publish{RoutingKey: "q"}.Append(publishes, 1)), 1, nil, bodies[(tag+i)%uint64(len(bodies))], 0)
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
	testkit.OK(b, p.ledger.Sync(b.Context()))
	if states := testkit.Must(p.ledger.States(b.Context())); states[message.StateConsumed] < b.N {
		b.Errorf("the ledger has %v", states)
	}
}
