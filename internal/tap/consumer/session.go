package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/topology"
)

// maxIdle bounds the goroutines that wait for another delivery.
const maxIdle = 16

var (
	errCancelled = errors.New("the broker cancelled the subscription, as it does when a queue is deleted")
	errStopped   = errors.New("the consumer stopped")
)

// session is one connection, and the deliveries that came over it. Their tags
// mean nothing on any other, so each delivery is answered through its session.
type session struct {
	*run
	link    *link.Link
	channel *link.Channel
	answers *answers
	inbox   inbox

	// live ends when nothing more can be answered, and starting when no handler may start.
	live, starting context.Context
	end            context.CancelCauseFunc
	stopStarting   context.CancelFunc
	// stopping is closed when the drain begins.
	stopping  chan struct{}
	unsettled sync.WaitGroup
	// handOver passes work to an idle goroutine.
	handOver chan func()
	idle     atomic.Int32

	prefetch, subscriptions int
}

func (r *run) connect(ctx context.Context) (*session, error) {
	connection, err := r.dialer.Dial(ctx, "", "Tracker consumer "+r.Name, nil)
	if err != nil {
		return nil, err
	}
	s := &session{run: r, link: connection, inbox: inbox{wake: make(chan struct{}, 1)}, stopping: make(chan struct{}), handOver: make(chan func())}
	s.live, s.end = context.WithCancelCause(r.work)
	s.starting, s.stopStarting = context.WithCancel(s.live)
	s.channel, err = connection.Open(ctx, link.Handlers{Deliver: s.receive, Cancel: func(string) { s.end(errCancelled) }})
	if err == nil {
		s.answers = &answers{channel: s.channel}
		err = s.subscribe(ctx, r.Prefetch)
	}
	if err != nil {
		s.end(err)
		connection.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) subscribe(ctx context.Context, prefetch int) error {
	if err := s.channel.Qos(ctx, prefetch); err != nil {
		return err
	}
	s.prefetch = prefetch
	s.subscriptions++
	return s.channel.Consume(ctx, s.Queue, consumerTag(s.subscriptions))
}

func consumerTag(subscription int) string { return fmt.Sprintf("tracker-%d", subscription) }

// receive runs on the connection's reader, and so must not wait.
func (s *session) receive(d link.Delivery) {
	s.answers.expect(d.Tag)
	s.inbox.put(d)
}

// serve returns when the session has ended, with the reason. Handlers may still be running.
func (s *session) serve(ctx, drained context.Context) error {
	queue := topology.Place{VHost: s.dialer.VHost(), Name: s.Queue}
	s.Checkup.Topology.SubscribedAs(queue, topology.Subscriber{Client: s.Name}, 1)
	defer s.Checkup.Topology.SubscribedAs(queue, topology.Subscriber{Client: s.Name}, -1)
	var loops sync.WaitGroup
	loops.Go(func() {
		select {
		case <-s.channel.Done():
			s.end(s.channel.Err())
		case <-s.live.Done():
		}
	})
	dispatched := make(chan struct{})
	s.tasks.Go(func() {
		defer close(dispatched)
		s.dispatch()
	})

	s.adapt(ctx)
	if ctx.Err() != nil {
		s.drain(drained, dispatched)
	}
	s.answers.close()
	s.end(errStopped)
	// Closing the channel waits until the broker has taken the acks, which closing the connection does not.
	s.channel.Close()
	s.link.Close()
	loops.Wait()
	s.untaggedIDs.release()
	return context.Cause(s.live)
}

// drain finishes what has been received. Handlers start only in the first half
// of the time, so that the last of them need not be cut off.
func (s *session) drain(drained context.Context, dispatched <-chan struct{}) {
	close(s.stopping)
	half, cancel := context.WithTimeout(s.live, s.DrainTimeout/2)
	defer cancel()
	defer context.AfterFunc(half, s.stopStarting)()
	// If this fails, closing the channel ends the subscription.
	_ = s.channel.Cancel(half, consumerTag(s.subscriptions))
	s.inbox.finish()
	select {
	case <-dispatched:
	case <-drained.Done():
		return
	}
	select {
	case <-whenDone(&s.unsettled):
	case <-drained.Done():
	}
}

// dispatch starts handlers in the order of delivery.
func (s *session) dispatch() {
	for d := range s.inbox.all(s.starting) {
		if !s.takeSlot() {
			return
		}
		if t := s.newTask(d); t.isBatch() {
			s.dispatchBatch(t)
		} else {
			s.spawn(func() { s.process(t) })
		}
	}
}

// spawn runs f at once: on a goroutine that is idle if there is one, since a new one must first grow its stack.
func (s *session) spawn(f func()) {
	s.unsettled.Add(1)
	select {
	case s.handOver <- f:
	default:
		s.tasks.Go(func() {
			for next := f; next != nil; next = s.awaitWork() {
				s.finishWork(next)
			}
		})
	}
}

func (s *session) finishWork(f func()) {
	defer s.unsettled.Done()
	f()
}

// awaitWork returns nil if the goroutine is not needed.
func (s *session) awaitWork() func() {
	defer s.idle.Add(-1)
	if s.idle.Add(1) > maxIdle {
		return nil
	}
	select {
	case f := <-s.handOver:
		return f
	case <-s.starting.Done():
		return nil
	}
}

// takeSlot waits for a handler's turn to run, and reports false if it will not come.
func (s *session) takeSlot() bool {
	select {
	case s.slots <- struct{}{}:
	case <-s.starting.Done():
		return false
	}
	if s.starting.Err() != nil || s.channel.Err() != nil {
		s.freeSlot()
		return false
	}
	return true
}

func (s *session) freeSlot() { <-s.slots }

// ended says why deliveries can no longer be answered, or returns nil.
func (s *session) ended() error {
	if err := context.Cause(s.live); err != nil {
		return err
	}
	return s.channel.Err()
}
