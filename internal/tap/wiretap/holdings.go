package wiretap

import (
	"sync"

	"github.com/tracker/tracker/internal/message"
)

const (
	// settledLimit is how many answered deliveries are remembered, for clients that ack first and publish after.
	settledLimit = 4096
	// holderLimit is how many deliveries of one message are looked at.
	holderLimit = 64
)

// delivery is a message in a consumer's hands.
type delivery struct {
	id       message.ID
	tag      uint64
	consumer *consumer
	// digest and route are fingerprints of the body, and of the exchange and routing key.
	digest, route uint64
	// key is the fingerprint of the id or, if the message is anonymous and carries none, of its content.
	key       uint64
	anonymous bool
	// twin is equal for duplicates.
	twin uint64

	// The lock of the holdings guards these.
	settled      bool
	newer, older *delivery
}

// holdings finds the deliveries that a publish may follow from, on any connection. It is safe for concurrent use.
type holdings struct {
	mu      sync.Mutex
	newest  map[uint64]*delivery
	settled [settledLimit]*delivery
	next    int
}

func (h *holdings) add(d *delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.newest == nil {
		h.newest = map[uint64]*delivery{}
	}
	if d.older = h.newest[d.key]; d.older != nil {
		d.older.newer = d
	}
	h.newest[d.key] = d
}

func (h *holdings) settle(d *delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	forgotten := h.settled[h.next]
	d.settled, h.settled[h.next], h.next = true, d, (h.next+1)%settledLimit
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
		h.newest[forgotten.key] = forgotten.older
	default:
		delete(h.newest, forgotten.key)
	}
	// Whoever still refers to it must not keep all the later ones alive.
	forgotten.newer, forgotten.older = nil, nil
}

// find returns copies of a vhost's deliveries with a key, newest first.
func (h *holdings) find(vhost string, key uint64) (found []delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for d, n := h.newest[key], 0; d != nil && n < holderLimit; d, n = d.older, n+1 {
		if d.consumer.peer.vhost == vhost {
			found = append(found, *d)
		}
	}
	return found
}
