package wiretap

import "sync"

const (
	// smallBuffer is the most that a connection keeps for itself in one buffer.
	smallBuffer = 4 << 10
	// largeBuffer holds a frame of RabbitMQ's default size.
	largeBuffer = 128 << 10
)

// pool lends memory to connections while they are busy, so that an idle one costs little.
type pool[T any] struct{ spare sync.Pool }

func (p *pool[T]) get() *T {
	if item, ok := p.spare.Get().(*T); ok {
		return item
	}
	return new(T)
}

func (p *pool[T]) put(item *T) { p.spare.Put(item) }

// pools are shared by all of a tap's connections.
type pools struct {
	inputs    pool[[largeBuffer]byte]
	outputs   pool[output]
	batches   pool[batch]
	publishes pool[[]publish]
}

// output holds the frames that one read gave, until they are written.
type output struct {
	// free may be written at once, and late waits for the ledger.
	free, late []byte
}

func (p *pools) putOutput(o *output) {
	if cap(o.free)+cap(o.late) <= 8*largeBuffer {
		o.free, o.late = o.free[:0], o.late[:0]
		p.outputs.put(o)
	}
}
