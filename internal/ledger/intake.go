package ledger

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const (
	// maxBuffered bounds the bytes that await a commit. One call may take it past that.
	maxBuffered = 32 << 20
	// fullBatch is the size at which a batch is committed although nobody waits for it.
	fullBatch = 2 << 20
	// maxStall is how long observed traffic is held up for a ledger that has no room.
	maxStall = 500 * time.Millisecond
)

var errDropped = errors.New("the ledger is not keeping up, and recorded a gap in place of this")

// Entry is one thing to record about a message.
type Entry struct {
	ID message.ID
	// Envelope creates the message if it is new. Without one, an event of an unknown message waits some minutes for it.
	Envelope *message.Envelope
	// Content is stored for both the Envelope and the event's Copy, whichever are set.
	Content *message.Content
	// Event is none if its Kind is zero.
	Event message.Event
}

// batch is the entries that share a commit, already encoded.
type batch struct {
	*buffers
	hooks []func(*txn) error
	// epoch is set if a leader has put entries in it.
	epoch int64
	// rowEnds says where to cut a large batch's entries.
	rowEnds []int

	hurried atomic.Bool
	intake  *intake
	done    chan struct{}
	err     error
}

type buffers struct {
	entries []byte
	content chunks
}

// finish answers those who wait for the batch, unless they have been. Only the writer calls it.
func (b *batch) finish(err error) {
	if !(Receipt{b}).Done() {
		b.err = err
		close(b.done)
	}
}

func (b *batch) size() int { return len(b.entries) + b.content.size }

// Receipt stands for the commit of some entries. The zero Receipt has succeeded.
type Receipt struct{ batch *batch }

// Done reports whether Wait would return at once.
func (r Receipt) Done() bool {
	if r.batch == nil {
		return true
	}
	select {
	case <-r.batch.done:
		return true
	default:
		return false
	}
}

// Hurry starts the commit now. Otherwise observed entries wait a few milliseconds, so that more can share the commit.
func (r Receipt) Hurry() {
	if !r.Done() && !r.batch.hurried.Swap(true) {
		notify(r.batch.intake.hurry)
	}
}

// Wait hurries the commit, and returns nil once it is durable. If ctx ends first, the commit still goes ahead.
func (r Receipt) Wait(ctx context.Context) error {
	if r.batch == nil {
		return nil
	}
	if !r.Done() {
		r.Hurry()
		select {
		case <-r.batch.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return r.batch.err
}

// intake holds what awaits the writer, in two lanes. If a commit fails, a
// held batch is dropped and its callers are told; an observed one is tried again.
type intake struct {
	mu             sync.Mutex
	held, observed *batch
	buffered       int
	// spare holds the *buffers of finished batches.
	spare sync.Pool
	// overflowing means that a stall has run out, so entries are dropped at once until there is room.
	overflowing bool
	closed      bool
	room        broadcast

	redeliveries redeliveries

	// arrived tells the writer that there is something to commit soon, and hurry that it should now.
	arrived, hurry chan struct{}
	// unfolded counts the batches that readers cannot see yet.
	unfolded atomic.Int64
}

func (in *intake) openIntake() {
	in.arrived, in.hurry = make(chan struct{}, 1), make(chan struct{}, 1)
}

// Commit makes entries durable together. If it fails with ErrWrite, none was kept.
// If ctx ends, they may be: a caller that must know uses Submit.
func (l *Ledger) Commit(ctx context.Context, entries ...Entry) error {
	return l.commitWith(ctx, entries, nil)
}

// commitWith is Commit with a statement of the caller's in the same transaction.
func (l *Ledger) commitWith(ctx context.Context, entries []Entry, hook func(*txn) error) error {
	receipt, err := l.submit(ctx, entries, hook)
	if err != nil {
		return err
	}
	return receipt.Wait(ctx)
}

// Submit is Commit without the wait. It blocks only for room, and after an error nothing is kept.
func (l *Ledger) Submit(ctx context.Context, entries ...Entry) (Receipt, error) {
	return l.submit(ctx, entries, nil)
}

func (l *Ledger) submit(ctx context.Context, entries []Entry, hook func(*txn) error) (Receipt, error) {
	entries = l.withMaskedErrors(entries)
	in := &l.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.buffered >= maxBuffered && !in.closed {
		if err := l.Failure(); err != nil {
			return Receipt{}, err
		}
		if err := in.awaitRoom(ctx); err != nil {
			return Receipt{}, err
		}
	}
	if in.closed {
		return Receipt{}, ErrClosed
	}
	// A database that is away may take seconds to refuse. The writers go on trying by themselves.
	if err := l.Failure(); err != nil && l.shared != nil {
		return Receipt{}, err
	}
	b := l.add(&in.held, entries)
	if b.epoch = earliestEpoch(b.epoch, epochOf(ctx)); hook != nil {
		b.hooks = append(b.hooks, hook)
	}
	Receipt{b}.Hurry()
	return Receipt{b}, nil
}

// Record appends entries that describe traffic which flows on regardless. If
// the ledger has no room for half a second, it records a gap in their place.
func (l *Ledger) Record(entries ...Entry) Receipt {
	entries = l.withMaskedErrors(entries)
	in := &l.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.buffered >= maxBuffered && !in.overflowing {
		ctx, cancel := context.WithTimeout(context.Background(), maxStall)
		for in.buffered >= maxBuffered && !in.closed && !in.overflowing {
			if in.awaitRoom(ctx) != nil {
				in.overflowing = true
			}
		}
		cancel()
	}
	switch {
	case in.closed:
		return failedReceipt(ErrClosed)
	case in.buffered >= maxBuffered:
		now := l.Now()
		l.noteGap(Gap{From: now.Add(-maxStall), To: now, Reason: l.here("the ledger could not write in time"), Dropped: len(entries)})
		return failedReceipt(errDropped)
	}
	b := l.add(&in.observed, l.withoutUnwantedContent(entries))
	if b.size() >= fullBatch {
		Receipt{b}.Hurry()
	}
	return Receipt{b}
}

func (l *Ledger) withoutUnwantedContent(entries []Entry) []Entry {
	if len(l.noContent) == 0 {
		return entries
	}
	entries = slices.Clone(entries)
	for i := range entries {
		e := &entries[i]
		if e.Content == nil || !l.isUnwanted(e) {
			continue
		}
		if e.Envelope != nil {
			sized := *e.Envelope
			sized.Content = message.ContentRef{PropertiesSize: len(e.Content.Properties), BodySize: len(e.Content.Body)}
			e.Envelope = &sized
		}
		e.Content = nil
	}
	return entries
}

// isUnwanted reports whether an entry's content came through an exchange of NoContent. Without an envelope its vhost is unknown, so it may have.
func (l *Ledger) isUnwanted(e *Entry) bool {
	return e.Envelope == nil || !l.KeepsContent(e.Envelope.VHost, e.Envelope.Copy) || e.Event.Copy != nil && !l.KeepsContent(e.Envelope.VHost, *e.Event.Copy)
}

// KeepsContent reports whether the contents of the observed messages that take a route are stored.
func (l *Ledger) KeepsContent(vhost string, route message.Copy) bool {
	return !l.noContent.Match(vhost, route.ExchangeName())
}

// Keep is Record for answers to sends that the ledger has committed. It neither
// waits nor drops: their number is bounded, and a dropped one would strand its message.
func (l *Ledger) Keep(entries ...Entry) {
	entries = l.withMaskedErrors(entries)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed && len(entries) > 0 {
		l.add(&l.observed, entries)
	}
}

func failedReceipt(err error) Receipt {
	b := &batch{done: make(chan struct{}), err: err}
	close(b.done)
	return Receipt{b}
}

// awaitRoom releases the lock until the writer has tried a commit.
func (in *intake) awaitRoom(ctx context.Context) error {
	room := in.room.next()
	in.mu.Unlock()
	defer in.mu.Lock()
	select {
	case <-room:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Ledger) add(lane **batch, entries []Entry) *batch {
	in := &l.intake
	if *lane == nil {
		spare, ok := in.spare.Get().(*buffers)
		if !ok {
			spare = &buffers{}
		}
		*lane = &batch{buffers: spare, intake: in, done: make(chan struct{})}
		in.unfolded.Add(1)
		notify(in.arrived)
	}
	b := *lane
	before := b.size()
	for i := range entries {
		// An observed batch is tried until it is written, so what it holds counts as stored.
		if e := &entries[i]; lane == &in.observed && in.redeliveries.isStored(e) {
			b.append(l, &Entry{ID: e.ID, Envelope: e.Envelope, Event: e.Event})
		} else {
			b.append(l, e)
		}
	}
	in.buffered += b.size() - before
	return b
}

// take hands both lanes to the writer; either may be nil.
func (in *intake) take() (observed, held *batch) {
	in.mu.Lock()
	defer in.mu.Unlock()
	observed, held = in.observed, in.held
	in.observed, in.held = nil, nil
	return observed, held
}

// release takes back the memory of batches that the writer has finished with.
func (in *intake) release(batches []*batch) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, b := range batches {
		in.buffered -= b.size()
		b.entries = b.entries[:0]
		b.content.reset()
		in.spare.Put(b.buffers)
		b.buffers, b.hooks = nil, nil
	}
	in.overflowing = in.overflowing && in.buffered >= maxBuffered
	in.room.wake()
}

func (in *intake) closeIntake() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.room.wake()
}
