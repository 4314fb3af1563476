// Package bodies remembers which body each tracker id was published with. A client that Tracker does not see can
// copy an id, with the other headers, onto a message of its own, and only the body tells the two apart.
package bodies

import (
	"hash/maphash"
	"sync"

	"github.com/tracker/tracker/internal/message"
)

// Limit is how many of the ledger's latest messages an Index can hold.
const Limit = 1 << 18

// Sum stands for a body. Its Digest is made with the Index's Seed.
type Sum struct{ Size, Digest uint64 }

type entry struct {
	id  message.ID
	sum Sum
}

// Index is safe for concurrent use. A nil one knows nothing.
type Index struct {
	seed    maphash.Seed
	mu      sync.Mutex
	entries [Limit]entry
}

// NewIndex returns an empty Index.
func NewIndex() *Index { return &Index{seed: maphash.MakeSeed()} }

// Seed lets a body be hashed as it arrives.
func (x *Index) Seed() maphash.Seed {
	if x == nil {
		return maphash.MakeSeed()
	}
	return x.seed
}

// Sum hashes a whole body.
func (x *Index) Sum(body []byte) Sum {
	if x == nil {
		return Sum{}
	}
	return Sum{uint64(len(body)), maphash.Bytes(x.seed, body)}
}

// Published notes a new message's body.
func (x *Index) Published(id message.ID, sum Sum) {
	if x == nil {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.entries[id.Seq()%Limit] = entry{id, sum}
}

// Repeated notes a retry or replay. If that changes the body, the id has several, and is forgotten.
func (x *Index) Repeated(id message.ID, sum Sum) {
	if x == nil {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if e := &x.entries[id.Seq()%Limit]; e.id == id && e.sum != sum {
		*e = entry{}
	}
}

// Find returns the only body that an id has had, if that is known.
func (x *Index) Find(id message.ID) (sum Sum, known bool) {
	if x == nil {
		return Sum{}, false
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.entries[id.Seq()%Limit]
	return e.sum, e.id == id
}
