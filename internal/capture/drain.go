package capture

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/message"
)

const (
	// maxPrefetch is twice maxBatch, so that one batch arrives while the last is committed.
	maxBatch    = 2048
	maxPrefetch = 2 * maxBatch
	// maxHeldBytes bounds the messages in memory. Past it the connection, which has no other use, is not read.
	maxHeldBytes = 64 << 20
	// roundIdle is how long a round that is not full waits for more before it acks.
	roundIdle = 50 * time.Millisecond
	// stopGrace is how long a capture that is told to stop gets to commit and ack what it holds.
	stopGrace = 3 * time.Second
)

var errCancelled = errors.New("the broker ended the consumer, as it does when a queue is deleted or its node stops")

// drain is one connection's work. Its own goroutine controls the consumer and acks; a second commits to the ledger.
type drain struct {
	*worker
	connection *link.Link
	channel    *link.Channel
	queue      string
	reader     *letterReader
	recorder   *recorder

	inbox    chan *letter
	room     *semaphore.Weighted
	received atomic.Uint64

	// committed is how far the second goroutine has got, and advanced tells that it has got further.
	committed atomic.Pointer[position]
	advanced  chan struct{}
	acked     position

	consumer  string
	consumers int
	// subscribed means that the broker has been asked for messages.
	subscribed bool
	pollState  pollState
}

// position is a delivery tag, which also counts the channel's deliveries, and the instant that its batch's marks are under.
type position struct {
	tag uint64
	at  message.Instant
}

func newDrain(ctx context.Context, w *worker, connection *link.Link, queue string) (*drain, error) {
	reader, err := newLetterReader(ctx, w.service, w.spec)
	if err != nil {
		return nil, err
	}
	waiting, err := queueCounts(ctx, connection, queue)
	if err != nil {
		return nil, err
	}
	reader.backlog = waiting.Messages
	start := position{at: w.service.ledger.Now()}
	d := &drain{
		worker: w, connection: connection, queue: queue, reader: reader, recorder: newRecorder(w.service, w.spec),
		acked: start, pollState: pollState{from: start.at},
		inbox: make(chan *letter, maxPrefetch), room: semaphore.NewWeighted(maxHeldBytes), advanced: make(chan struct{}, 1),
	}
	d.committed.Store(&start)
	return d, nil
}

func (d *drain) committedAny() bool { return d.committed.Load().tag > 0 }

func memorySize(content message.Content) int64 { return min(int64(content.Size()), maxHeldBytes/2) }

// run returns nil if stop ended it or the first N are taken.
func (d *drain) run(stop context.Context) error {
	// The work outlives stop for a moment, so that nothing has to be redelivered.
	ctx, fail := context.WithCancelCause(context.WithoutCancel(stop))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer fail(nil)

	var err error
	d.channel, err = d.connection.Open(stop, link.Handlers{
		Cancel: func(string) { fail(errCancelled) },
		Deliver: func(delivery link.Delivery) {
			d.received.Add(1)
			if d.room.Acquire(ctx, memorySize(message.Content(delivery.Content))) == nil {
				select {
				case d.inbox <- d.reader.read(&delivery):
				case <-ctx.Done():
				}
			}
		},
	})
	if err != nil {
		return err
	}
	helpers.Go(func() { fail(d.commitAll(ctx)) })
	helpers.Go(func() {
		select {
		case <-d.channel.Done():
			fail(d.channel.Err())
		case <-stop.Done():
			pause(ctx, stopGrace)
			fail(errors.New("Tracker was stopped before it could commit")) //nolint:staticcheck // A name.
		case <-ctx.Done():
		}
	})
	if err = d.consumeInRounds(ctx, stop.Done()); err == nil {
		err = d.settle(ctx)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = d.ack() // What was committed need not come back, if the channel still works.
	}
	return err
}

// consumeInRounds consumes in rounds that double in size, and in the end continuously. A round is acked only after
// its consumer is cancelled, so that the acks do not trigger more deliveries. A failure therefore requeues about as
// many messages as were committed before it, and "first N" takes exactly N.
func (d *drain) consumeInRounds(ctx context.Context, stop <-chan struct{}) error {
	polls := time.NewTicker(d.service.interval)
	defer polls.Stop()
	for prefetch := 1; ; prefetch = min(2*prefetch, maxPrefetch) {
		size := prefetch
		if d.spec.First > 0 {
			if err := d.settle(ctx); err != nil || d.remaining() == 0 {
				return err
			}
			size = min(size, d.remaining())
		}
		full := d.committed.Load().tag + uint64(size)
		if err := d.consume(ctx, size); err != nil {
			return err
		}
		streaming := d.spec.First == 0 && size == maxPrefetch
		var lull <-chan time.Time
		for over := false; !over; {
			var err error
			select {
			case <-d.advanced:
				if streaming {
					err = d.ack()
				} else {
					over, lull = d.committed.Load().tag >= full, time.After(roundIdle)
				}
			case <-lull:
				over = true
			case <-polls.C:
				err = d.poll(ctx)
			case <-stop:
				return nil
			case <-ctx.Done():
				err = ctx.Err()
			}
			if err != nil {
				return err
			}
		}
	}
}

// consume replaces the consumer. The new one starts first, because an auto-delete queue ends with its last.
func (d *drain) consume(ctx context.Context, prefetch int) error {
	old, before := d.consumer, *d.committed.Load()
	d.consumers++
	d.consumer = "tracker-capture-" + strconv.Itoa(d.consumers)
	if err := d.channel.Qos(ctx, prefetch); err != nil {
		return err
	}
	d.subscribed = true
	if err := d.channel.Consume(ctx, d.queue, d.consumer); err != nil {
		return err
	}
	d.report(Capturing, "")
	if old == "" {
		return nil
	}
	if err := d.channel.Cancel(ctx, old); err != nil {
		return err
	}
	return d.ackTo(before)
}

// settle cancels the consumer, and returns when all that it was given is committed and acked.
func (d *drain) settle(ctx context.Context) error {
	if d.consumer == "" {
		return nil
	}
	if err := d.channel.Cancel(ctx, d.consumer); err != nil {
		return err
	}
	d.consumer = ""
	if err := d.channel.Barrier(ctx); err != nil {
		return err
	}
	for d.committed.Load().tag < d.received.Load() {
		select {
		case <-d.advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := d.ack(); err != nil {
		return err
	}
	return d.channel.Barrier(ctx)
}

func (d *drain) ack() error { return d.ackTo(*d.committed.Load()) }

func (d *drain) ackTo(committed position) error {
	if committed.tag == d.acked.tag {
		return nil
	}
	d.acked = committed
	return d.channel.Ack(committed.tag, true)
}
