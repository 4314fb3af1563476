package wiretap

import (
	"context"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// holdLimit is how long after a publish its confirm may wait for the ledger.
	holdLimit = 900 * time.Millisecond
	// reusedLength is the longest list that is kept for reuse.
	reusedLength = 1024
)

// batch gathers what one read means for the ledger. Its memory is reused, since the ledger copies.
type batch struct {
	entries    []ledger.Entry
	envelopes  []message.Envelope
	contents   []message.Content
	properties []byte
	// commit is set if a publish in the batch will be confirmed.
	commit *commit
	// awaited is set if the publisher is probably waiting for that confirm before it sends more.
	awaited bool
}

// commit is a recorded batch that confirms wait for.
type commit struct {
	at      message.Instant
	receipt ledger.Receipt
}

// commitRange is the oldest and the newest of some commits of one connection. They finish in order.
type commitRange struct{ first, last *commit }

func (s *commitRange) include(c *commit) {
	if s.first == nil || c.at < s.first.at {
		s.first = c
	}
	if s.last == nil || c.at > s.last.at {
		s.last = c
	}
}

// durable reports, without waiting, whether the commit has succeeded. A nil commit is durable.
func (c *commit) durable() bool {
	return c == nil || c.receipt.Done() && c.receipt.Wait(context.Background()) == nil
}

// currentBatch returns the batch that the next record will hand over.
func (c *connection) currentBatch() *batch {
	if c.batch == nil {
		c.batch = c.proxy.pools.batches.get()
	}
	return c.batch
}

// event adds an event to the batch, which must not grow with the million deliveries that one frame can settle.
func (c *connection) event(id message.ID, event message.Event) {
	b := c.currentBatch()
	if b.entries = append(b.entries, ledger.Entry{ID: id, Event: event}); len(b.entries) >= reusedLength/2 {
		c.record()
	}
}

// messageEvent adds an event that may be a message's first. Its bytes go with it if they were kept.
func (b *batch) messageEvent(id message.ID, envelope message.Envelope, seen *content, event message.Event) {
	envelope.MessageID, envelope.CorrelationID, envelope.Type = seen.labels.MessageID, seen.labels.CorrelationID, seen.labels.Type
	envelope.Content = message.ContentRef{PropertiesSize: len(seen.properties), BodySize: int(seen.size)}
	b.envelopes = append(b.envelopes, envelope)
	entry := ledger.Entry{ID: id, Envelope: &b.envelopes[len(b.envelopes)-1], Event: event}
	if seen.kept {
		start := len(b.properties)
		b.properties = append(b.properties, seen.properties...)
		b.contents = append(b.contents, message.Content{Properties: b.properties[start:], Body: seen.body})
		entry.Content = &b.contents[len(b.contents)-1]
	}
	b.entries = append(b.entries, entry)
}

// record hands the batch to the ledger. It must come before the next read, which overwrites the bodies.
func (c *connection) record() {
	b := c.batch
	if b == nil {
		return
	}
	receipt := c.proxy.ledger.Record(b.entries...)
	if b.commit != nil {
		b.commit.receipt = receipt
	}
	if b.awaited {
		receipt.Hurry() // Commit now, so that the ledger's disk write overlaps the broker's.
	}
	*b = batch{entries: emptied(b.entries), envelopes: emptied(b.envelopes), contents: emptied(b.contents), properties: b.properties[:0]}
	if cap(b.properties) > 2*largeBuffer {
		b.properties = nil
	}
	c.batch = nil
	c.proxy.pools.batches.put(b)
}

// emptied readies a list for reuse, unless a burst has made it large.
func emptied[T any](list []T) []T {
	if cap(list) > reusedLength {
		return nil
	}
	clear(list)
	return list[:0]
}

// await returns when the commits are durable, or it has recorded that they were not in time.
func (p *Proxy) await(commits commitRange) {
	if commits.last.durable() {
		return
	}
	// While the ledger is known to be stalled, waiting would only slow every confirm to the limit.
	if overdue := p.overdue.Load(); overdue == nil || overdue.receipt.Done() {
		ctx, cancel := context.WithTimeout(context.Background(), holdLimit-p.ledger.Now().Sub(commits.first.at))
		defer cancel()
		if commits.last.receipt.Wait(ctx) == nil {
			return
		}
		p.overdue.Store(commits.last)
	}
	p.ledger.NoteGap(commits.first.at, p.ledger.Now(), "the ledger could not write in time, so the wire tap passed confirms on without it")
}
