package consumer

import (
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

// ackLinger is the longest that an ack waits for others to share its frame.
const ackLinger = 2 * time.Millisecond

var errAnswered = errors.New("the delivery has been answered already")

// answerer is the part of a channel that answers deliveries.
type answerer interface {
	Ack(tag uint64, multiple bool) error
	Reject(tag uint64, requeue bool) error
	Err() error
}

// answers sends one channel's acks and rejections. It refuses a second answer
// to a delivery, over which the broker would close the channel, and any answer
// once the channel has ended.
type answers struct {
	channel answerer

	mu     sync.Mutex
	open   wire.Window[struct{}]
	unsent []uint64
	linger *time.Timer
	closed bool
}

// expect must be called for every delivery, in order, or a multiple ack could cover one by accident.
func (a *answers) expect(tag uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open.Add(tag, struct{}{})
}

func (a *answers) unanswered() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.open.Len()
}

func (a *answers) ack(tag uint64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.take(tag); err != nil {
		return err
	}
	a.unsent = append(a.unsent, tag)
	switch {
	case len(a.unsent) >= a.open.Len():
		// Half of the prefetched deliveries are done. Ack now, so that the broker sends more before the handlers go idle.
		a.send()
	case len(a.unsent) == 1:
		a.linger = time.AfterFunc(ackLinger, a.flush)
	}
	return nil
}

func (a *answers) reject(tag uint64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.take(tag); err != nil {
		return err
	}
	return a.channel.Reject(tag, false)
}

func (a *answers) take(tag uint64) error {
	if err := a.channel.Err(); err != nil {
		return err
	}
	if a.closed {
		return errStopped
	}
	if len(a.open.Settle(nil, tag, false)) == 0 {
		return errAnswered
	}
	return nil
}

func (a *answers) flush() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.send()
}

// close sends the acks that are waiting, and refuses any more.
func (a *answers) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.send()
	a.closed = true
}

// send covers with one frame the acks below the oldest open delivery, and sends the rest singly.
// An ack that fails is like one lost on the wire: the message is delivered again.
func (a *answers) send() {
	if a.linger != nil {
		a.linger.Stop()
	}
	oldestOpen := uint64(math.MaxUint64)
	for tag := range a.open.All {
		oldestOpen = tag
		break
	}
	slices.Sort(a.unsent)
	covered, _ := slices.BinarySearch(a.unsent, oldestOpen)
	if covered > 0 {
		_ = a.channel.Ack(a.unsent[covered-1], covered > 1)
	}
	for _, tag := range a.unsent[covered:] {
		_ = a.channel.Ack(tag, false)
	}
	a.unsent = a.unsent[:0]
}
