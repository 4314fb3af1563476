package publisher

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

// BatchLimits say when a batch is sent: at whichever is reached first. Zero fields take the defaults.
type BatchLimits struct {
	// Messages is 100 by default.
	Messages int
	// Bytes is 1 MB by default.
	Bytes int
	// Delay runs from a batch's first message, and is 3 s by default.
	Delay time.Duration
}

// Batcher packs small messages into one, in Spring AMQP's format. Only messages
// with the same route and properties share a batch, so no property is lost.
// It is safe for concurrent use.
type Batcher struct {
	publisher *Publisher
	actor     string
	limits    BatchLimits

	// lock is held while batches change or are handed over, which keeps each route in order.
	lock   chan struct{}
	open   map[route]*Batch
	closed bool
	timers sync.WaitGroup
}

type route struct{ vhost, exchange, key string }

// Batch is a batch that messages have been added to.
type Batch struct {
	first      Outgoing
	properties []byte
	body       []byte
	count      int
	timer      *time.Timer

	sealed chan struct{}
	future *Future
	err    error
}

// Sealed waits until the batch has been handed to the publisher, and returns its future.
func (b *Batch) Sealed(ctx context.Context) (*Future, error) {
	select {
	case <-b.sealed:
		return b.future, b.err
	case <-ctx.Done():
		return nil, &UnconfirmedError{Reason: ctx.Err().Error() + " before its batch was full", Err: ctx.Err()}
	}
}

// NewBatcher returns a batcher, which its owner must close.
func (p *Publisher) NewBatcher(actor string, limits BatchLimits) *Batcher {
	limits = BatchLimits{
		Messages: min(cmp.Or(limits.Messages, 100), wire.MaxBatch), Bytes: min(cmp.Or(limits.Bytes, 1<<20), MaxBody),
		Delay: cmp.Or(limits.Delay, 3*time.Second),
	}
	return &Batcher{publisher: p, actor: actor, limits: limits, lock: make(chan struct{}, 1), open: map[route]*Batch{}}
}

// Add puts a message in its route's batch. It is in memory only until that is sealed.
func (b *Batcher) Add(ctx context.Context, m Outgoing) (*Batch, error) {
	properties, err := m.check(nil)
	if err != nil {
		return nil, &InvalidError{Err: err}
	}
	select {
	case b.lock <- struct{}{}:
		defer func() { <-b.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if b.closed {
		return nil, ErrClosed
	}
	to := route{m.VHost, m.Exchange, m.RoutingKey}
	if batch := b.open[to]; batch != nil &&
		(!bytes.Equal(batch.properties, properties) || len(batch.body)+wire.BatchOverhead+len(m.Body) > b.limits.Bytes) {
		b.seal(batch)
	}
	batch := b.open[to]
	if batch == nil {
		batch = &Batch{first: m, properties: properties, sealed: make(chan struct{})}
		b.open[to] = batch
		b.timers.Add(1)
		batch.timer = time.AfterFunc(b.limits.Delay, func() {
			defer b.timers.Done()
			b.lock <- struct{}{}
			defer func() { <-b.lock }()
			if b.open[to] == batch {
				b.seal(batch)
			}
		})
	}
	batch.body, batch.count = wire.AppendBatch(batch.body, m.Body), batch.count+1
	// A message that is a batch already goes alone, since consumers split only once.
	if batch.count >= b.limits.Messages || len(batch.body) >= b.limits.Bytes || m.Properties.Headers.Has(wire.BatchFormatHeader) {
		b.seal(batch)
	}
	return batch, nil
}

// seal takes no context: a batch holds other callers' messages too.
func (b *Batcher) seal(batch *Batch) {
	if batch.timer.Stop() {
		b.timers.Done()
	}
	m := batch.first
	delete(b.open, route{m.VHost, m.Exchange, m.RoutingKey})
	if m.Body = batch.body[wire.BatchOverhead:]; batch.count > 1 {
		m.Body = batch.body
		m.Properties.Headers = m.Properties.Headers.With(wire.BatchFormatHeader, wire.String(wire.BatchFormat)).
			With(wire.BatchSizeHeader, wire.Int(int64(batch.count)))
	}
	futures, err := b.publisher.Send(context.Background(), b.actor, []Outgoing{m})
	if batch.err = err; err == nil {
		batch.future = &futures[0]
	}
	batch.first, batch.body = Outgoing{}, nil
	close(batch.sealed)
}

// Flush hands every open batch to the publisher.
func (b *Batcher) Flush() { b.flush(false) }

// Close flushes, and refuses further messages. It may be called again.
func (b *Batcher) Close() {
	b.flush(true)
	b.timers.Wait()
}

func (b *Batcher) flush(closing bool) {
	b.lock <- struct{}{}
	defer func() { <-b.lock }()
	b.closed = b.closed || closing
	for _, batch := range b.open {
		b.seal(batch)
	}
}
