// Package bodies remembers which body each tracker id was published with. The wire tap then knows at once
// whether a delivery has only copied its id, and so whether its body must be stored.
package bodies

import (
	"sync"

	"github.com/tracker/tracker/internal/message"
)

// Limit is how many of the ledger's latest messages an Index can hold.
const Limit = 1 << 18

// Sum stands for a body. The zero Sum stands for any.
type Sum struct {
	Size   uint64
	Digest message.BodySum
}

// Excludes reports whether a body is not the one that s stands for.
func (s Sum) Excludes(body Sum) bool { return s != Sum{} && s != body }

type entry struct {
	id  message.ID
	sum Sum
}

// Index is safe for concurrent use. A nil one knows nothing.
type Index struct {
	mu      sync.Mutex
	entries [Limit]entry
}

// NewIndex returns an empty Index.
func NewIndex() *Index { return new(Index) }

// SumOf hashes a whole body.
func SumOf(body []byte) Sum { return Sum{uint64(len(body)), message.SumOf(body)} }

// Published notes a new message's body.
func (x *Index) Published(id message.ID, sum Sum) {
	if x == nil {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.entries[id.Seq()%Limit] = entry{id, sum}
}

// Rewritten notes that a retry or replay has changed a body, so that any may be the id's own.
func (x *Index) Rewritten(id message.ID) { x.Published(id, Sum{}) }

// Find returns the body that an id stands for, if that is known.
func (x *Index) Find(id message.ID) (sum Sum, known bool) {
	if x == nil {
		return Sum{}, false
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.entries[id.Seq()%Limit]
	return e.sum, e.id == id
}
