package tracker

import (
	"context"
	"time"

	"github.com/tracker/tracker/internal/tap/publisher"
)

// BatchLimits say when a Batcher sends a batch. A zero field takes its default.
type BatchLimits struct {
	// Messages is 100 by default.
	Messages int
	// Bytes is 1 MB by default.
	Bytes int
	// Delay runs from a batch's first message, and is 3 s by default.
	Delay time.Duration
}

// Batcher packs small messages into one, in Spring AMQP's lengthHeader4 format, which a Consumer
// splits again. Messages share a batch only if their route and all their properties are the same.
// The batch is one tracked message. It is safe for concurrent use.
type Batcher struct{ batcher *publisher.Batcher }

// Batcher returns a new batcher. Closing the Tracker sends what it still holds.
func (p *Publisher) Batcher(limits BatchLimits) *Batcher {
	batcher := p.tracker.app.Publisher.NewBatcher(p.name, publisher.BatchLimits(limits))
	if !p.tracker.app.OnClose(func() error { batcher.Close(); return nil }) {
		batcher.Close()
	}
	return &Batcher{batcher}
}

// PublishAsync adds a message to a batch. Until its future is Accepted, it is only in memory.
func (b *Batcher) PublishAsync(ctx context.Context, m Message) (*Future, error) {
	outgoing, err := m.outgoing()
	if err != nil {
		return nil, &InvalidError{Err: err}
	}
	batch, err := b.batcher.Add(ctx, outgoing)
	if err != nil {
		return nil, public(err)
	}
	return &Future{batch: batch}, nil
}

// Flush sends every batch now, full or not.
func (b *Batcher) Flush() { b.batcher.Flush() }
