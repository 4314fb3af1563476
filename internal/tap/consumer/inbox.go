package consumer

import (
	"context"
	"sync"

	"github.com/tracker/tracker/internal/broker/link"
)

// inbox buffers deliveries until they are dispatched. Adding never blocks; the prefetch bounds its size.
type inbox struct {
	wake chan struct{}
	// taken is what next took from waiting, and read how many of those it has returned.
	taken []link.Delivery
	read  int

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

// finish makes next end after the deliveries that have been put so far.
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

// next waits for the oldest delivery. It reports false once there will be none, or ctx ends. Only one caller may wait.
func (in *inbox) next(ctx context.Context) (link.Delivery, bool) {
	for len(in.taken) == in.read {
		in.mu.Lock()
		in.taken, in.waiting, in.read = in.waiting, in.taken[:0], 0
		finished := in.finished
		in.mu.Unlock()
		if len(in.taken) > 0 {
			break
		} else if finished {
			return link.Delivery{}, false
		}
		select {
		case <-in.wake:
		case <-ctx.Done():
			return link.Delivery{}, false
		}
	}
	d := in.taken[in.read]
	in.taken[in.read], in.read = link.Delivery{}, in.read+1
	return d, true
}
