package checkup

import (
	"hash/maphash"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// LoopRequeues is how often a message is requeued before that is a loop.
	LoopRequeues = 5
	// BusyRate is how many deliveries in a second make a consumer busy.
	BusyRate = 20

	// These tables are direct-mapped caches: a message hashes to one slot, and evicts what was there.
	consumedSlots = 1 << 18
	requeuedSlots = 1 << 14
)

// Publish is a message that a client has sent to the exchange that its Use names.
type Publish struct {
	Use
	ID  message.ID
	At  message.Instant
	Key string
	// Unconfirmed marks one sent without confirms or a transaction, and Unnamed one with no message_id.
	Unconfirmed, Transient, Unnamed bool
	// Continues is the message that this one moves on, as to a retry queue.
	Continues message.ID
}

// Reply reports whether a route leads to a queue of one client's own, where a loss is that client's choice.
func Reply(exchange, key string) bool { return exchange == "" && topology.Temporary(key) }

// Published counts a publish.
func (c *Checkup) Published(p *Publish) {
	if Reply(p.Name, p.Key) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	u := c.usage(p.To(p.Key), false, p.At)
	u.Seen.add(p.ID, p.At)
	u.note(p.Unconfirmed, NoConfirms, p.ID, p.At)
	u.note(p.Transient, Transient, p.ID, p.At)
	u.note(p.Unnamed, NoMessageID, p.ID, p.At)
	if !p.Continues.IsZero() {
		// A framework acks a message when it moves it to a retry queue, so a later ack of that message is not a duplicate.
		for _, id := range [...]message.ID{p.ID, p.Continues} {
			mark := maphash.Comparable(c.seed, id)
			*c.slot(mark) = mark
		}
	}
}

// Found counts a later finding on a publish: Transactions, Unroutable or FailedPublishes.
func (c *Checkup) Found(check Check, exchange Use, id message.ID, at message.Instant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usage(exchange, false, at).note(true, check, id, at)
}

// Delivery is a message that a client has been given from the queue that its Use names.
type Delivery struct {
	Use
	ID message.ID
	At message.Instant
	// Polled marks a basic.get, which has no prefetch.
	AutoAck, Polled bool
	// Prefetch is zero for no limit.
	Prefetch int
}

// Delivered counts a delivery.
func (c *Checkup) Delivered(d *Delivery) {
	if topology.Temporary(d.Name) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	u := c.usage(d.Use, true, d.At)
	u.Seen.add(d.ID, d.At)
	if d.At.Sub(u.burstAt) > time.Second {
		u.burst, u.burstAt = 0, d.At
	}
	u.burst++
	limited := !d.AutoAck && !d.Polled
	u.note(d.AutoAck, AutoAck, d.ID, d.At)
	u.note(limited && d.Prefetch == 0, UnlimitedPrefetch, d.ID, d.At)
	u.note(limited && d.Prefetch == 1 && u.burst > BusyRate, PrefetchOfOne, d.ID, d.At)
	if limited && d.Prefetch == 1 {
		u.goesOn(PrefetchOfOne, d.At) // A quiet hour is no fix.
	}
}

// DuplicateKey is equal for a message and its duplicates: those with its message_id and body or, if it has none, its tracker id.
func (c *Checkup) DuplicateKey(id message.ID, messageID string, body message.BodySum) uint64 {
	if messageID == "" {
		return maphash.Bytes(c.seed, id[:]) + uint64(body)
	}
	return maphash.String(c.seed, messageID) + uint64(body)
}

func (c *Checkup) inQueue(queue Use, fingerprint uint64) uint64 {
	type sighting struct {
		vhost, queue string
		fingerprint  uint64
	}
	return maphash.Comparable(c.seed, sighting{queue.VHost, queue.Name, fingerprint})
}

func (c *Checkup) slot(mark uint64) *uint64 {
	if c.consumed == nil {
		c.consumed = make([]uint64, consumedSlots)
	}
	return &c.consumed[mark%consumedSlots]
}

// Consumed counts a message as a duplicate if one with its DuplicateKey was consumed in the queue lately.
func (c *Checkup) Consumed(queue Use, id message.ID, fingerprint uint64, at message.Instant) {
	mark := c.inQueue(queue, fingerprint)
	c.mu.Lock()
	defer c.mu.Unlock()
	slot := c.slot(mark)
	if *slot != mark {
		*slot = mark
	} else if moved := maphash.Comparable(c.seed, id); *c.slot(moved) != moved && !topology.Temporary(queue.Name) {
		c.usage(queue, true, at).note(true, Duplicates, id, at)
	}
}

type requeues struct {
	mark  uint64
	times int
}

// Requeued counts a message once it has gone back to its queue LoopRequeues times.
func (c *Checkup) Requeued(queue Use, id message.ID, at message.Instant) {
	mark := c.inQueue(queue, maphash.Comparable(c.seed, id))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.requeued == nil {
		c.requeued = make([]requeues, requeuedSlots)
	}
	slot := &c.requeued[mark%requeuedSlots]
	if slot.mark != mark {
		*slot = requeues{mark: mark}
	}
	if slot.times++; slot.times < LoopRequeues || topology.Temporary(queue.Name) {
		return
	}
	u := c.usage(queue, true, at)
	u.note(slot.times == LoopRequeues, RequeueLoop, id, at)
	u.goesOn(RequeueLoop, at)
}

// AnsweredTwice counts an answer to an unknown delivery tag. The queue's name and the id may be unknown.
func (c *Checkup) AnsweredTwice(queue Use, id message.ID, at message.Instant) {
	if queue.Name == "" || topology.Temporary(queue.Name) {
		queue.Name = ledger.NoQueue
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usage(queue, true, at).note(true, DoubleAck, id, at)
}
