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

// maxIdle bounds the goroutines that wait to be used again.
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
	// dispatching is held by the worker that is next to take from the inbox.
	dispatching sync.Mutex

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
	for range s.Concurrency {
		s.spawn(s.runTasks)
	}

	s.adapt(ctx)
	if ctx.Err() != nil {
		s.drain(drained)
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
func (s *session) drain(drained context.Context) {
	close(s.stopping)
	half, cancel := context.WithTimeout(s.live, s.DrainTimeout/2)
	defer cancel()
	defer context.AfterFunc(half, s.stopStarting)()
	// If this fails, closing the channel ends the subscription.
	_ = s.channel.Cancel(half, consumerTag(s.subscriptions))
	s.inbox.finish()
	select {
	case <-whenDone(&s.unsettled):
	case <-drained.Done():
	}
}

// runTasks is a worker, of which there is one for each slot. It handles one delivery after another, until it is replaced.
func (s *session) runTasks() {
	for t := s.nextTask(); t != nil; t = s.nextTask() {
		t.onWorker = true
		if s.process(t); !t.onWorker {
			return
		}
	}
}

// replaceWorker lets later deliveries go on while a task that has freed its slot waits for something.
func (s *session) replaceWorker(t *task) {
	if t.onWorker {
		t.onWorker = false
		s.spawn(s.runTasks)
	}
}

// nextTask takes a slot for each delivery in turn, so that handlers start in order. It returns nil if no more will start.
func (s *session) nextTask() *task {
	s.dispatching.Lock()
	defer s.dispatching.Unlock()
	for {
		d, ok := s.inbox.next(s.starting)
		if !ok || !s.takeSlot() {
			return nil
		}
		t := s.newTask(d)
		if !t.isBatch() {
			return t
		}
		s.dispatchBatch(t)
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
