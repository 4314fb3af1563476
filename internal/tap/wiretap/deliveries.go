package wiretap

import (
	"slices"
	"sync"

	"github.com/tracker/tracker/internal/broker/topology"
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
	// digest stands for the body. unverified is the same if only the ledger can tell whether the id was copied, and otherwise zero.
	digest, unverified message.BodySum
	// These tell a retry of it from another message.
	route             topology.Route
	messageID, taskID string
	tries             int
	deadLettered      bool
	// key is the fingerprint of the id or, if the message is anonymous and carries none, of its content.
	key       uint64
	anonymous bool
	// ignored is set for a delivery that is not recorded. It has only a tag and a consumer.
	ignored bool
	// duplicateKey is equal for messages that the check-up counts as duplicates.
	duplicateKey uint64

	// The lock of the deliveryIndex guards these.
	status       deliveryStatus
	newer, older *delivery
}

// deliveryStatus is what a delivery's consumer has done with it.
type deliveryStatus struct {
	answeredAt message.Instant
	requeued   bool
	// republished is set while a copy that the consumer has published stands for it.
	republished bool
	// superseded is set if its answer says nothing more, because the consumer has tried to publish a copy.
	superseded bool
}

// sighting is a delivery, with its status when it was found.
type sighting struct {
	*delivery
	deliveryStatus
}

// deliveryIndex finds the deliveries that a publish may follow from, on any connection. It is safe for concurrent use.
type deliveryIndex struct {
	mu      sync.Mutex
	newest  map[uint64]*delivery
	settled [settledLimit]*delivery
	next    int
	// alike has the latest deliveries by digest and by task id. It is nil until a publish needs it, so most traffic never pays for it.
	alike map[likeness][]*delivery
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
	if x.newest[d.key] = d; x.alike != nil {
		x.addAlike(d)
	}
}

// claim makes a publish the one that stands for a delivery, unless another does. It also reports whether that has been answered.
func (x *deliveryIndex) claim(d *delivery) (claimed, answered bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	claimed = !d.status.republished
	d.status.republished, d.status.superseded = true, true
	return claimed, d.status.answeredAt != 0
}

// release undoes a claim whose publish has failed or, having been withdrawn, was never made.
func (x *deliveryIndex) release(d *delivery, withdrawn bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	d.status.republished, d.status.superseded = false, !withdrawn
}

// settle notes a delivery's answer, and reports whether a republish has superseded it.
func (x *deliveryIndex) settle(d *delivery, at message.Instant, requeued bool) (superseded bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	forgotten := x.settled[x.next]
	d.status.answeredAt, d.status.requeued = at, requeued
	x.settled[x.next], x.next = d, (x.next+1)%settledLimit
	if forgotten != nil {
		x.remove(forgotten)
	}
	return d.status.superseded
}

func (x *deliveryIndex) remove(forgotten *delivery) {
	if x.alike != nil {
		x.removeAlike(forgotten)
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

// find returns a vhost's deliveries with a key, newest first.
func (x *deliveryIndex) find(vhost string, key uint64) (found []sighting) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for d, n := x.newest[key], 0; d != nil && n < lookupDepth; d, n = d.older, n+1 {
		if d.consumer.peer.vhost == vhost {
			found = append(found, sighting{d, d.status})
		}
	}
	return found
}

// likeness is a digest or a task id.
type likeness struct {
	digest message.BodySum
	taskID string
}

func (d *delivery) likenesses() []likeness {
	if d.taskID == "" {
		return []likeness{{digest: d.digest}}
	}
	return []likeness{{digest: d.digest}, {taskID: d.taskID}}
}

func (x *deliveryIndex) addAlike(d *delivery) {
	for _, like := range d.likenesses() {
		list := x.alike[like]
		x.alike[like] = append(slices.Delete(list, 0, max(len(list)+1-lookupDepth, 0)), d)
	}
}

func (x *deliveryIndex) removeAlike(d *delivery) {
	for _, like := range d.likenesses() {
		if x.alike[like] = slices.DeleteFunc(x.alike[like], func(other *delivery) bool { return other == d }); len(x.alike[like]) == 0 {
			delete(x.alike, like)
		}
	}
}

// findAlike is find by task id or, failing that, by body, whatever ids the deliveries carried.
func (x *deliveryIndex) findAlike(vhost string, digest message.BodySum, taskID string) (found []sighting) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.alike == nil {
		x.alike = map[likeness][]*delivery{}
		for _, d := range x.newest {
			for d.older != nil {
				d = d.older
			}
			for ; d != nil; d = d.newer {
				x.addAlike(d)
			}
		}
	}
	for _, like := range []likeness{{taskID: taskID}, {digest: digest}} {
		for _, d := range slices.Backward(x.alike[like]) {
			if d.consumer.peer.vhost == vhost {
				found = append(found, sighting{d, d.status})
			}
		}
		if found != nil {
			break
		}
	}
	return found
}
