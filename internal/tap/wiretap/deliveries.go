package wiretap

import (
	"sync"

	"github.com/tracker/tracker/internal/message"
)

const (
	// settledLimit is how many answered deliveries are remembered, for clients that ack first and publish after.
	settledLimit = 4096
	// lookupDepth is how many deliveries of one message are looked at.
	lookupDepth = 64
)

// delivery is a message that was delivered to a consumer.
type delivery struct {
	id       message.ID
	tag      uint64
	consumer *consumer
	// digest and route are fingerprints of the body, and of the exchange and routing key.
	digest, route uint64
	// key is the fingerprint of the id or, if the message is anonymous and carries none, of its content.
	key       uint64
	anonymous bool
	// ignored is set for a delivery that is not recorded. It has only a tag and a consumer.
	ignored bool
	// duplicateKey is equal for messages that the check-up counts as duplicates.
	duplicateKey uint64

	// The lock of the deliveryIndex guards these.
	settled      bool
	newer, older *delivery
}

// deliveryIndex finds the deliveries that a publish may follow from, on any connection. It is safe for concurrent use.
type deliveryIndex struct {
	mu      sync.Mutex
	newest  map[uint64]*delivery
	settled [settledLimit]*delivery
	next    int
}

func (x *deliveryIndex) add(d *delivery) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.newest == nil {
		x.newest = map[uint64]*delivery{}
	}
	if d.older = x.newest[d.key]; d.older != nil {
		d.older.newer = d
	}
	x.newest[d.key] = d
}

func (x *deliveryIndex) settle(d *delivery) {
	x.mu.Lock()
	defer x.mu.Unlock()
	forgotten := x.settled[x.next]
	d.settled, x.settled[x.next], x.next = true, d, (x.next+1)%settledLimit
	if forgotten == nil {
		return
	}
	if forgotten.older != nil {
		forgotten.older.newer = forgotten.newer
	}
	switch {
	case forgotten.newer != nil:
		forgotten.newer.older = forgotten.older
	case forgotten.older != nil:
		x.newest[forgotten.key] = forgotten.older
	default:
		delete(x.newest, forgotten.key)
	}
	// Unlink it, or a remaining pointer to it would keep every later delivery from being collected.
	forgotten.newer, forgotten.older = nil, nil
}

// find returns copies of a vhost's deliveries with a key, newest first.
func (x *deliveryIndex) find(vhost string, key uint64) (found []delivery) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for d, n := x.newest[key], 0; d != nil && n < lookupDepth; d, n = d.older, n+1 {
		if d.consumer.peer.vhost == vhost {
			found = append(found, *d)
		}
	}
	return found
}
