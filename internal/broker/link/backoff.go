package link

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	shortestPause = 100 * time.Millisecond
	longestPause  = 5 * time.Second
)

// Backoff spaces out attempts to connect. The zero Backoff is ready for use.
type Backoff struct{ ceiling time.Duration }

// Wait pauses for 100 ms to 5 s, about twice as long each time, or until ctx ends.
func (b *Backoff) Wait(ctx context.Context) error {
	select {
	case <-time.After(b.next()):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Reset makes the next pause a short one.
func (b *Backoff) Reset() { b.ceiling = 0 }

// next is jittered, so that clients cut off together do not return together.
func (b *Backoff) next() time.Duration {
	b.ceiling = min(2*max(b.ceiling, shortestPause), longestPause)
	return b.ceiling/2 + rand.N(b.ceiling/2)
}
