package publisher

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/bodies"
)

const (
	// The most that is held in memory between being recorded as sent and being answered.
	maxInFlight      = 8192
	maxInFlightBytes = 32 << 20
	// lowLoad is about what a broker takes in the time that a job needs to start more replays.
	lowLoad = 2048
	// capacityWait is how long a caller waits for a busy broker before its messages wait in the ledger instead.
	capacityWait = 250 * time.Millisecond
)

// inFlight is one send, from when the ledger records it until the broker answers.
type inFlight struct {
	id message.ID
	// seq is its turn among this node's sends, and node the node as it then was.
	seq           message.Seq
	node          message.Node
	exchange, key string
	content       message.Content
	// size is what the send adds to its sender's load.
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

// queueEntry is one step of a sender's queue. It holds sends in memory or, if it has none,
// stands for all the sends that are due in the ledger below a position.
type queueEntry struct {
	sends   []*inFlight
	receipt ledger.Receipt
	below   message.Seq
	// version changes when more sends become due, so that a scan that is already under way is repeated.
	version int
}

// sender keeps one vhost's sends in order.
type sender struct {
	*Publisher
	vhost string
	// admission is held while messages get their ids and their place, so that the two agree.
	admission chan struct{}
	// uncommitted holds, under admission, the futures whose commits have not been seen to succeed.
	uncommitted [][]Future

	mu      sync.Mutex
	queue   []queueEntry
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
	// changed is closed when any of the above changes.
	changed chan struct{}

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

func (s *sender) hasRoom() bool { return s.load < maxInFlight && s.loadBytes < maxInFlightBytes }

// change runs f under the lock and wakes everyone in await.
func (s *sender) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// await reports whether a condition, which it tests under the lock, held before ctx ended or the limit (0 for none) passed.
func (s *sender) await(ctx context.Context, limit time.Duration, condition func() bool) bool {
	var timeout <-chan time.Time
	for {
		s.mu.Lock()
		if condition() {
			s.mu.Unlock()
			return true
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		if timeout == nil && limit > 0 {
			timeout = time.After(limit)
		}
		select {
		case <-changed:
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
	s.await(ctx, capacityWait, func() bool {
		keepsUp := s.flowing() && !s.backlog && len(messages) <= maxInFlight
		direct, closed = keepsUp && s.hasRoom(), s.closed
		return direct || closed || !keepsUp
	})
	if closed {
		return ErrClosed
	} else if err := ctx.Err(); err != nil {
		return err
	}

	entries, sends := s.stamp(c.actor, messages, direct)
	if c.awaited {
		// Register the futures first: a message can be claimed from the ledger and confirmed as soon as it is submitted.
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
			s.queueLedgerScanLocked()
			return
		}
		s.queue = append(s.queue, queueEntry{sends: sends, receipt: receipt})
		s.addLoad(sends)
	})
	if c.awaited {
		s.uncommitted = append(s.uncommitted, futures)
	}
	for ; len(s.uncommitted) > 0 && s.uncommitted[0][0].receipt.Done(); s.uncommitted = s.uncommitted[1:] {
		if s.uncommitted[0][0].receipt.Wait(ctx) != nil {
			s.forget(s.uncommitted[0])
		}
	}
	return nil
}

// stamp makes the messages' entries and, if they go directly, their sends.
func (s *sender) stamp(actor string, messages []Outgoing, direct bool) (entries []ledger.Entry, sends []*inFlight) {
	entries = make([]ledger.Entry, len(messages))
	node := s.ledger.Node()
	for i := range messages {
		at := s.ledger.Now()
		id := s.ledger.NewID(at)
		envelope, properties := messages[i].stamp(id, at, s.vhost)
		envelope.Sender = node
		if s.Bodies != nil {
			s.Bodies.Published(id, bodies.SumOf(messages[i].Body))
		}
		entries[i] = ledger.Entry{ID: id, Envelope: &envelope, Content: &message.Content{Properties: properties, Body: messages[i].Body}}
		if direct {
			entries[i].Event = message.Event{Kind: message.Sent, At: at, Attempt: 1, Actor: actor}
			content := *entries[i].Content
			sends = append(sends, &inFlight{
				id: id, seq: s.ledger.Number(id), node: node, exchange: envelope.Exchange, key: envelope.RoutingKey, content: content, size: content.Size(), attempt: 1, recordedAt: at,
			})
		}
	}
	return entries, sends
}

func (s *sender) addLoad(sends []*inFlight) {
	for _, f := range sends {
		s.load, s.loadBytes = s.load+1, s.loadBytes+f.size
	}
}

func (s *sender) expect(entries []ledger.Entry, futures []Future, inLedger bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range futures {
		futures[i].ID, futures[i].done, futures[i].inLedger = entries[i].ID, make(chan struct{}), inLedger
		futures[i].node = entries[i].Envelope.Sender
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

// queueLedgerScan queues a scan of the ledger for sends that are due.
func (s *sender) queueLedgerScan() { s.change(s.queueLedgerScanLocked) }

func (s *sender) queueLedgerScanLocked() {
	if len(s.queue) == 0 || s.queue[len(s.queue)-1].sends != nil {
		s.queue = append(s.queue, queueEntry{})
	}
	last := &s.queue[len(s.queue)-1]
	last.below, last.version = s.ledger.NextNumber(), last.version+1
}

// putBack returns sends that were not sent to the head of the queue, behind those that were
// interrupted before them, which are due again and lie below a position.
func (s *sender) putBack(unsent []*inFlight, interruptedBelow message.Seq) {
	// Re-sends and replays of older messages may be among them, and the rest of their kind must not overtake those.
	older := 0
	for older < len(unsent) && unsent[older].seq < interruptedBelow {
		older++
	}
	var head []queueEntry
	if older > 0 {
		head = append(head, queueEntry{below: unsent[0].seq}, queueEntry{sends: unsent[:older]})
	}
	if interruptedBelow > 0 {
		head = append(head, queueEntry{below: interruptedBelow})
	}
	if older < len(unsent) {
		head = append(head, queueEntry{sends: unsent[older:]})
	}
	s.change(func() { s.queue, s.sending = slices.Insert(s.queue, 0, head...), false })
}

// unanswered is the load that has left the queue. It needs the lock.
func (s *sender) unanswered() (load, loadBytes int) {
	load, loadBytes = s.load, s.loadBytes
	for _, waiting := range s.queue {
		for _, f := range waiting.sends {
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
