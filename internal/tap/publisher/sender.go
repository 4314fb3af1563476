package publisher

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// The most that is held in memory between being recorded as sent and being answered.
	maxFlights     = 8192
	maxFlightBytes = 32 << 20
	// roomPatience is how long a caller waits for a busy broker before its messages wait in the ledger instead.
	roomPatience = 250 * time.Millisecond
)

// flight is a send, from when the ledger records it until the broker answers.
type flight struct {
	id message.ID
	// seq is its place in the ledger.
	seq           message.Seq
	exchange, key string
	content       message.Content
	// size is what the flight adds to its sender's load.
	size int
	// The leg, the attempt on it, and the schedule steps or the replay behind that.
	queue         string
	attempt, step int
	action        message.ActionID
	recordedAt    message.Instant
	// fanoutTo names the queue that exchange must be bound to first.
	fanoutTo string
	// untagged means that it does not carry its id.
	untagged bool

	deadline time.Time
	// settled means that it no longer counts as load; returned, that its ack is no success.
	settled, returned bool
}

// stint is a place in a sender's queue: flights or, if it has none, whatever the ledger owes below a position.
type stint struct {
	flights []*flight
	receipt ledger.Receipt
	below   message.Seq
	// calls changes when more is owed, so that a look already under way is repeated.
	calls int
}

// sender keeps one vhost's sends in order.
type sender struct {
	*Publisher
	vhost string
	// admission is held while messages get their ids and their place, so that the two agree.
	admission chan struct{}
	// unsure holds, under admission, the futures whose commits have not been seen to succeed.
	unsure [][]Future

	mu      sync.Mutex
	queue   []stint
	futures map[message.ID]*Future
	status  Status
	// backlog means that new messages go by way of the ledger, behind those already there.
	backlog bool
	// dormant means that the vhost cannot be used, and has nothing to send.
	dormant bool
	// closed means that nothing more is accepted, and halted that nothing more leaves the queue.
	closed, halted bool
	// sending means that run is busy with what it found at the head of the queue.
	sending         bool
	load, loadBytes int
	// moved is closed when any of the above changes.
	moved chan struct{}

	// suspects were in flight when the broker closed a channel over one of them. Only run uses it.
	suspects map[message.ID]bool
}

func newSender(p *Publisher, vhost string) *sender {
	return &sender{
		Publisher: p, vhost: vhost, admission: make(chan struct{}, 1), status: Status{VHost: vhost, Since: time.Now()},
		futures: map[message.ID]*Future{}, suspects: map[message.ID]bool{},
	}
}

func (s *sender) flowing() bool { return s.status.Connected && !s.status.Blocked }

func (s *sender) hasRoom() bool { return s.load < maxFlights && s.loadBytes < maxFlightBytes }

// change runs f under the lock and wakes everyone in await.
func (s *sender) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	if s.moved != nil {
		close(s.moved)
		s.moved = nil
	}
}

// await reports whether a condition, which it tests under the lock, held before ctx ended or patience (0 for no limit) ran out.
func (s *sender) await(ctx context.Context, patience time.Duration, condition func() bool) bool {
	var timeout <-chan time.Time
	for {
		s.mu.Lock()
		if condition() {
			s.mu.Unlock()
			return true
		}
		if s.moved == nil {
			s.moved = make(chan struct{})
		}
		moved := s.moved
		s.mu.Unlock()
		if timeout == nil && patience > 0 {
			timeout = time.After(patience)
		}
		select {
		case <-moved:
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// accept submits checked messages to the ledger, queues them and fills in their futures.
func (s *sender) accept(ctx context.Context, c call, messages []Outgoing, futures []Future) error {
	select {
	case s.admission <- struct{}{}:
		defer func() { <-s.admission }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var direct, closed bool
	s.await(ctx, roomPatience, func() bool {
		keepsUp := s.flowing() && !s.backlog && len(messages) <= maxFlights
		direct, closed = keepsUp && s.hasRoom(), s.closed
		return direct || closed || !keepsUp
	})
	if closed {
		return ErrClosed
	} else if err := ctx.Err(); err != nil {
		return err
	}

	entries, flights := s.stamp(c.actor, messages, direct)
	if c.awaited {
		// They are listed first, because an owed message can be sent and answered as soon as it is submitted.
		s.expect(entries, futures, !direct)
	}
	receipt, err := c.submit(ctx, s.ledger, entries)
	if err != nil {
		s.forget(futures)
		return err
	}
	for i := range futures {
		futures[i].ID, futures[i].receipt = entries[i].ID, receipt
		e := entries[i].Envelope
		s.Checkup.Published(&checkup.Publish{
			Use: checkup.Use{VHost: s.vhost, Name: e.Exchange, Client: c.actor}, ID: entries[i].ID, At: e.At, Key: e.RoutingKey,
			Transient: messages[i].Properties.DeliveryMode == 1,
		})
	}
	s.change(func() {
		if !direct {
			s.backlog = true
			s.oweLocked()
			return
		}
		s.queue = append(s.queue, stint{flights: flights, receipt: receipt})
		s.carry(flights)
	})
	if c.awaited {
		s.unsure = append(s.unsure, futures)
	}
	for ; len(s.unsure) > 0 && s.unsure[0][0].receipt.Done(); s.unsure = s.unsure[1:] {
		if s.unsure[0][0].receipt.Wait(ctx) != nil {
			s.forget(s.unsure[0])
		}
	}
	return nil
}

// stamp makes the messages' entries and, if they go directly, their flights.
func (s *sender) stamp(actor string, messages []Outgoing, direct bool) (entries []ledger.Entry, flights []*flight) {
	entries = make([]ledger.Entry, len(messages))
	for i := range messages {
		at := s.ledger.Now()
		id := s.ledger.NewID(at)
		envelope, properties := messages[i].stamp(id, at, s.vhost)
		entries[i] = ledger.Entry{ID: id, Envelope: &envelope, Content: &message.Content{Properties: properties, Body: messages[i].Body}}
		if direct {
			entries[i].Event = message.Event{Kind: message.Sent, At: at, Attempt: 1, Actor: actor}
			// The caller may reuse its buffer as soon as the call returns.
			content := message.Content{Properties: properties, Body: bytes.Clone(messages[i].Body)}
			flights = append(flights, &flight{
				id: id, seq: id.Seq(), exchange: envelope.Exchange, key: envelope.RoutingKey, content: content, size: content.Size(), attempt: 1, recordedAt: at,
			})
		}
	}
	return entries, flights
}

func (s *sender) carry(flights []*flight) {
	for _, f := range flights {
		s.load, s.loadBytes = s.load+1, s.loadBytes+f.size
	}
}

func (s *sender) expect(entries []ledger.Entry, futures []Future, owed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range futures {
		futures[i].ID, futures[i].done, futures[i].owed = entries[i].ID, make(chan struct{}), owed
		s.futures[entries[i].ID] = &futures[i]
	}
}

func (s *sender) forget(futures []Future) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range futures {
		delete(s.futures, futures[i].ID)
	}
}

// owe queues a look at the ledger.
func (s *sender) owe() { s.change(s.oweLocked) }

func (s *sender) oweLocked() {
	if len(s.queue) == 0 || s.queue[len(s.queue)-1].flights != nil {
		s.queue = append(s.queue, stint{})
	}
	last := &s.queue[len(s.queue)-1]
	last.below, last.calls = s.ledger.NextSeq(), last.calls+1
}

// putBack returns flights that were not sent to the head of the queue, behind those that were
// interrupted before them, which are owed again and lie below a position.
func (s *sender) putBack(unsent []*flight, interruptedBelow message.Seq) {
	// Re-sends and replays of older messages may be among them, and the rest of their kind must not overtake those.
	older := 0
	for older < len(unsent) && unsent[older].seq < interruptedBelow {
		older++
	}
	var head []stint
	if older > 0 {
		head = append(head, stint{below: unsent[0].seq}, stint{flights: unsent[:older]})
	}
	if interruptedBelow > 0 {
		head = append(head, stint{below: interruptedBelow})
	}
	if older < len(unsent) {
		head = append(head, stint{flights: unsent[older:]})
	}
	s.change(func() { s.queue, s.sending = slices.Insert(s.queue, 0, head...), false })
}

// unanswered is the load that has left the queue. It needs the lock.
func (s *sender) unanswered() (load, loadBytes int) {
	load, loadBytes = s.load, s.loadBytes
	for _, waiting := range s.queue {
		for _, f := range waiting.flights {
			load, loadBytes = load-1, loadBytes-f.size
		}
	}
	return load, loadBytes
}

// drain waits while a flowing broker has something left to take or answer. Once halted, only answers count.
func (s *sender) drain(ctx context.Context) {
	s.await(ctx, 0, func() bool {
		load, _ := s.unanswered()
		return s.status.Blocked || s.status.Reason != "" || (s.halted || len(s.queue) == 0) && !s.sending && load == 0
	})
}

func (s *sender) abandonFutures() {
	s.admission <- struct{}{}
	defer func() { <-s.admission }()
	s.change(func() {
		for _, future := range s.futures {
			future.resolve(future.abandoned(ErrClosed))
		}
		clear(s.futures)
	})
}
