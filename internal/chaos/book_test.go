//go:build linux

package chaos

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
)

type way uint8

const (
	byAPI way = iota
	byTap
	// direct messages bypass Tracker, which sees them only if they are captured.
	direct
)

func (w way) String() string { return [...]string{"by the API", "by the wire tap", "direct"}[w] }

// answer is what a publisher was told.
type answer uint8

const (
	unanswered answer = iota
	safe
	refused
)

// order is a message. All of it follows from the seed, its number and its way.
type order struct {
	number int
	queue  string
	// poison is rejected unless it comes as a replay, so it gets through only by capture and a replay job.
	poison bool
	size   int
	source rand.PCG
}

func newOrder(seed uint64, number int, way way) order {
	o := order{number: number, queue: plainQueue, source: *rand.NewPCG(seed, uint64(number)*0x9e3779b97f4a7c15)}
	random := rand.New(&o.source)
	if way != direct && random.IntN(3) > 0 {
		o.queue = tappedQueue
	} else if way == direct && random.IntN(2) == 0 {
		o.queue = goQueue
	}
	o.poison = random.IntN(100) < [...]int{byAPI: 3, byTap: 3, direct: 40}[way]
	if o.size = random.IntN(400); random.IntN(4000) == 0 {
		o.size = 300_000 // Several frames.
	}
	return o
}

func (o order) body() []byte {
	body := make([]byte, 0, o.size+8)
	for len(body) < o.size {
		body = binary.LittleEndian.AppendUint64(body, o.source.Uint64())
	}
	return body[:o.size]
}

func (o order) publishing() amqp.Publishing {
	return amqp.Publishing{
		MessageId: strconv.Itoa(o.number), ContentType: "application/octet-stream", DeliveryMode: amqp.Persistent,
		Headers: amqp.Table{"number": int64(1<<40 + o.number), "poison": o.poison}, Body: o.body(),
	}
}

func (o order) matches(queue string, d *amqp.Delivery) bool {
	p := o.publishing()
	return queue == o.queue && d.RoutingKey == keyOf(queue) && bytes.Equal(d.Body, p.Body) && d.ContentType == p.ContentType &&
		d.DeliveryMode == p.DeliveryMode && d.Headers["number"] == p.Headers["number"] && d.Headers["poison"] == p.Headers["poison"]
}

// entry is what the clients know of one message.
type entry struct {
	way    way
	answer answer
	// id is the one that the API gave, and carried holds those that deliveries had.
	id      message.ID
	carried []carriedID
	altered bool
	// erasing means that an erasure was asked for, and erased that Tracker said it was done.
	erasing, erased                              bool
	deliveries, processed, copies                int32
	offeredAt, answeredAt, rejectedAt, handledAt message.Instant
}

// due reports whether the message must yet be processed.
func (e *entry) due() bool { return e.processed == 0 && (e.answer == safe || e.deliveries > 0) }

// book is the clients' own record, against which Tracker is judged.
type book struct {
	seed uint64
	// parked holds the message ids of the failures that nobody replays. It is fixed before the load starts.
	parked map[string]bool

	mu          sync.Mutex
	entries     []entry
	safe        [direct + 1]int
	due         int
	undelivered int
	// repeats counts each time that a message was processed again.
	repeats   int
	strangers []string
	movedAt   time.Time
}

func newBook(seed uint64) *book { return &book{seed: seed, parked: map[string]bool{}} }

func now() message.Instant { return message.InstantOf(time.Now()) }

func (b *book) offer(way way, count int) (orders []order) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for range count {
		orders = append(orders, newOrder(b.seed, len(b.entries), way))
		b.entries = append(b.entries, entry{way: way, offeredAt: now()})
	}
	return orders
}

// change needs the lock.
func (b *book) change(e *entry, apply func()) {
	count := func(step int) {
		if e.due() {
			b.due += step
		}
		if e.due() && e.deliveries == 0 {
			b.undelivered += step
		}
	}
	count(-1)
	apply()
	count(1)
	b.movedAt = time.Now()
}

func (b *book) tell(o order, told answer, id message.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := &b.entries[o.number]
	b.change(e, func() { e.answer, e.answeredAt = told, now() })
	if e.id = id; told == safe {
		b.safe[e.way]++
	}
}

// find returns nil for a message id that was never offered.
func (b *book) find(messageID string) (*entry, order) {
	number, err := strconv.Atoi(messageID)
	if err != nil || number < 0 || number >= len(b.entries) {
		return nil, order{}
	}
	return &b.entries[number], newOrder(b.seed, number, b.entries[number].way)
}

// receive notes a delivery, and reports whether to ack it.
func (b *book) receive(queue string, d *amqp.Delivery) (ack bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e, o := b.find(d.MessageId)
	if e == nil {
		b.strangers = append(b.strangers, fmt.Sprintf("%q was delivered from %s", d.MessageId, queue))
		return true
	}
	text, _ := d.Headers["x-tracker-id"].(string)
	if id, err := message.ParseID(text); err != nil {
		e.altered = e.altered || e.way != direct
	} else {
		e.carried = append(slices.DeleteFunc(e.carried, func(c carriedID) bool { return c.id == id }), carriedID{id, now()})
	}
	e.altered = e.altered || !o.matches(queue, d)
	ack = !o.poison || strings.HasPrefix(d.Exchange, publisher.FanoutPrefix)
	b.change(e, func() {
		if e.deliveries++; !ack {
			e.rejectedAt = now()
			return
		}
		if e.processed++; !d.Redelivered {
			e.copies++
		}
		if e.handledAt = now(); e.processed > 1 {
			b.repeats++
		}
	})
	return ack
}

// carriedID is a tracker id, and when a delivery last had it. A message that was captured twice has two.
type carriedID struct {
	id message.ID
	at message.Instant
}

func (e *entry) lastDeliveredAs(id message.ID) message.Instant {
	for _, c := range e.carried {
		if c.id == id {
			return c.at
		}
	}
	return 0
}

func (b *book) promised(ways ...way) (total int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, way := range ways {
		total += b.safe[way]
	}
	return total
}

func (b *book) repeated() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.repeats
}

// caughtUp returns a test of whether every message that is safe by now has been delivered.
func (b *book) caughtUp() func() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	next, end := 0, len(b.entries)
	return func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		for next < end && (b.entries[next].answer != safe || b.entries[next].deliveries > 0) {
			next++
		}
		return next == end
	}
}

// touch starts the idle time again.
func (b *book) touch() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.movedAt = time.Now()
}

func (b *book) outstanding() (due int, idle time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.due, time.Since(b.movedAt)
}

// backlog leaves out what awaits a replay, which cannot come while the disk is full.
func (b *book) backlog() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.undelivered
}
