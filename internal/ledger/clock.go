package ledger

import (
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// clock follows the wall clock forwards. When that steps back, it runs a tenth
// slow until the wall has caught up, so that re-sends still come due meanwhile.
type clock struct {
	started time.Time
	// anchor is the instant from which the slow pace is reckoned, as of started.
	anchor, last atomic.Int64
}

// start keeps the clock from going back before an instant. It must come before any other use.
func (c *clock) start(from message.Instant) {
	c.started = time.Now()
	c.anchor.Store(int64(from))
	c.last.Store(int64(from))
}

// Now is the time, and later than any instant it has given before, even across restarts.
func (l *Ledger) Now() message.Instant {
	c, wall := &l.clock, time.Now()
	now, slowly := wall.UnixMicro(), wall.Sub(c.started).Microseconds()/10*9
	if floor := c.anchor.Load() + slowly; now <= floor {
		now = floor
	} else if now-floor > 1000 {
		c.anchor.Store(now - slowly)
	}
	for {
		last := c.last.Load()
		if now = max(now, last+1); c.last.CompareAndSwap(last, now) {
			return message.Instant(now)
		}
	}
}
