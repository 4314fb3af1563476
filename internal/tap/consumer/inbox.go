package consumer

import (
	"context"
	"iter"
	"sync"

	"github.com/tracker/tracker/internal/broker/link"
)

// inbox buffers deliveries until they are dispatched. Adding never blocks; the prefetch bounds its size.
type inbox struct {
	wake chan struct{}

	mu       sync.Mutex
	waiting  []link.Delivery
	finished bool
}

func (in *inbox) put(d link.Delivery) {
	in.mu.Lock()
	in.waiting = append(in.waiting, d)
	in.mu.Unlock()
	in.signal()
}

// finish makes the iterator, all, end after the deliveries that have been put so far.
func (in *inbox) finish() {
	in.mu.Lock()
	in.finished = true
	in.mu.Unlock()
	in.signal()
}

func (in *inbox) signal() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

func (in *inbox) all(ctx context.Context) iter.Seq[link.Delivery] {
	return func(yield func(link.Delivery) bool) {
		var taken []link.Delivery
		for finished := false; !finished; {
			select {
			case <-in.wake:
			case <-ctx.Done():
				return
			}
			in.mu.Lock()
			taken, in.waiting, finished = in.waiting, taken[:0], in.finished
			in.mu.Unlock()
			for _, d := range taken {
				if !yield(d) {
					return
				}
			}
			clear(taken)
		}
	}
}
