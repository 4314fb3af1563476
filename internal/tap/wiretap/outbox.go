package wiretap

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/tracker/tracker/internal/wire"
)

// heldLimit is how many bytes may wait for the ledger before the tap stops reading from the broker.
const heldLimit = 1 << 20

// outbox writes frames to the client. A confirm is held here until its message is durable, along with the later frames of its
// channel; other channels and heartbeats are not held. Frames on channel 0 keep their order relative to all others.
type outbox struct {
	pools  *pools
	await  func(commitRange)
	failed func()

	writing sync.Mutex // makes each write whole
	client  io.Writer  // nil after a failure

	// These belong to whoever holds the connection's replying lock.
	muted    bool              // nothing more is added
	next     *output           // for the next flush, or nil
	needs    commitRange       // what its late frames wait for
	segments uint64            // the number made so far
	lastHeld map[uint16]uint64 // by channel, the last segment with one of its frames

	released atomic.Uint64 // the number of segments written
	done     chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	held    []byte
	queue   []segment
	closed  bool
}

// segment is the part of held, up to end, that waits for the same commits.
type segment struct {
	end   int
	needs commitRange
}

func newOutbox(client io.Writer, pools *pools, await func(commitRange), failed func()) *outbox {
	o := &outbox{client: client, pools: pools, await: await, failed: failed, lastHeld: map[uint16]uint64{}, done: make(chan struct{})}
	o.changed.L = &o.mu
	return o
}

// holdFor makes a channel's next frames wait for a commit.
func (o *outbox) holdFor(channel uint16, c *commit) {
	if !c.durable() {
		o.needs.include(c)
		o.lastHeld[channel] = o.segments + 1
	}
}

func (o *outbox) add(channel uint16, frames []byte) {
	if len(frames) == 0 || o.muted {
		return
	}
	out := o.output()
	if len(o.lastHeld) > 0 {
		released := o.released.Load()
		switch {
		case released == o.segments && o.needs.last == nil && len(out.late) == 0:
			clear(o.lastHeld)
		case channel == 0 || o.lastHeld[channel] > released || o.lastHeld[0] > released:
			out.late, o.lastHeld[channel] = append(out.late, frames...), o.segments+1
			return
		}
	}
	out.free = append(out.free, frames...)
}

func (o *outbox) addHeartbeat() {
	if o.muted {
		return
	}
	out := o.output()
	out.free = wire.Frame{Type: wire.FrameHeartbeat}.Append(out.free)
}

// holding reports whether any frame waits for the ledger.
func (o *outbox) holding() bool { return o.released.Load() < o.segments }

func (o *outbox) output() *output {
	if o.next == nil {
		o.next = o.pools.outputs.get()
	}
	return o.next
}

// flush writes what may go now and queues the rest. It blocks for as long as the client does not read.
func (o *outbox) flush() {
	out := o.output()
	o.next = nil
	defer o.pools.putOutput(out)
	if o.write(out.free); len(out.late) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.held) >= heldLimit {
		o.changed.Wait()
	}
	o.held = append(o.held, out.late...)
	o.queue = append(o.queue, segment{len(o.held), o.needs})
	o.segments++
	o.needs = commitRange{}
	o.changed.Broadcast()
}

// Write passes on bytes that are not frames, after all that came before.
func (o *outbox) Write(p []byte) (int, error) {
	o.add(0, p)
	o.flush()
	return len(p), nil
}

// write sends whole frames at once, or drops them if the client has gone.
func (o *outbox) write(frames []byte) {
	if len(frames) == 0 {
		return
	}
	o.writing.Lock()
	defer o.writing.Unlock()
	if o.client == nil {
		return
	}
	if _, err := o.client.Write(frames); err != nil {
		o.client = nil
		o.failed()
	}
}

// release writes each segment when its commits are done, until close.
func (o *outbox) release() {
	defer close(o.done)
	var held []byte
	var queue []segment
	for o.take(&held, &queue) {
		start, before := 0, o.released.Load()
		for i, p := range queue {
			o.await(p.needs)
			if next := i + 1; next < len(queue) && queue[next].needs.last.durable() {
				continue // One write will do for both.
			}
			o.write(held[start:p.end])
			o.released.Store(before + uint64(i) + 1)
			start = p.end
		}
		if clear(queue); cap(held) > smallBuffer {
			held = nil
		}
	}
}

// take waits for segments, and swaps them for the caller's used buffers.
func (o *outbox) take(held *[]byte, queue *[]segment) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) == 0 && !o.closed {
		o.changed.Wait()
	}
	*held, o.held = o.held, (*held)[:0]
	*queue, o.queue = o.queue, (*queue)[:0]
	o.changed.Broadcast()
	return len(*queue) > 0
}

// close returns when every segment has been written.
func (o *outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.changed.Broadcast()
	o.mu.Unlock()
	<-o.done
}
