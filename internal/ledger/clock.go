package ledger

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const (
	// minJump is the least step of the machine's clock that is followed backwards, or reported.
	minJump = time.Minute
	// minAbsence is the least time between two runs that is treated as a jump, from which it cannot be told.
	minAbsence = time.Hour
	maxJumps   = 1000
)

// clock follows the machine's. After a small step back it runs a tenth slow until that has caught up,
// so that time still rises and re-sends still come due. A jump it follows at once, and records.
type clock struct {
	// shift, which only tests set, is added to the machine's clock.
	shift   *atomic.Int64
	started time.Time
	// database, in a shared ledger, is its clock as of started. All nodes go by that, and not by their machines'.
	database atomic.Int64
	// anchor is the instant from which the slow pace is reckoned, and base the machine's time, both as of started.
	anchor, base, last atomic.Int64

	mu    sync.Mutex
	jumps []jump
	// highest is the latest instant that the clock has jumped back from.
	highest atomic.Int64
	// version counts changes to jumps. savedVersion, the one on disk, belongs to the writer.
	version      atomic.Int64
	savedVersion int64
}

// read returns the time, and the microseconds that have really passed in this run.
func (c *clock) read() (wall, elapsed int64) {
	wall, elapsed = c.readMachine()
	if database := c.database.Load(); database != 0 {
		wall = database + elapsed
	}
	return wall, elapsed
}

func (c *clock) elapsed() int64 { return time.Since(c.started).Microseconds() }

// correct takes a time that the database gave since some elapsed time. It returns how far the machine's clock is ahead.
func (c *clock) correct(since int64, database message.Instant) time.Duration {
	wall, elapsed := c.readMachine()
	c.database.Store(min(max(c.database.Load(), int64(database)-elapsed), int64(database)-since))
	return time.Duration(wall-elapsed-c.database.Load()) * time.Microsecond
}

func (c *clock) readMachine() (wall, elapsed int64) {
	now := time.Now()
	if wall = now.UnixMicro(); c.shift != nil {
		wall += c.shift.Load()
	}
	return wall, now.Sub(c.started).Microseconds()
}

// begin must come before the clock is asked the time, which it returns.
func (c *clock) begin() int64 {
	wall, elapsed := c.read()
	c.base.Store(wall - elapsed)
	c.holdAt(0)
	return wall
}

// startClock goes on from the last instant of the run before, or zero.
func (l *Ledger) startClock(ctx context.Context, q querier, last message.Instant) error {
	c := &l.clock
	wall := c.begin()
	saved, err := loadNumbers(ctx, q, savedJumps)
	if errors.Is(err, ErrDamaged) {
		saved, err = []int64{1, wall}, nil // Nothing is known to be old.
	}
	for i := 0; i+1 < len(saved); i += 2 {
		c.add(jump{message.Instant(saved[i]), message.Instant(saved[i+1])})
	}
	now := message.Instant(wall)
	if last != 0 && (now < last.Add(-minJump) || now > last.Add(minAbsence)) {
		l.noteJump(jump{last, now}, now < last)
		last = now
	}
	c.holdAt(last)
	return err
}

// holdAt keeps the clock from going back before an instant. It is only for the start of a run.
func (c *clock) holdAt(from message.Instant) {
	c.anchor.Store(int64(from) - c.elapsed()/10*9)
	c.last.Store(int64(from))
}

// Now is the time. It is later than any instant it has given before, unless the machine's clock has jumped back.
func (l *Ledger) Now() message.Instant {
	for c := &l.clock; ; {
		last := c.last.Load()
		now, elapsed := c.read()
		if hasJumped(now, c.base.Load()+elapsed) {
			l.followJump()
			continue
		}
		if floor := c.anchor.Load() + elapsed/10*9; now <= floor {
			now = floor
		} else if now-floor > 1000 {
			c.anchor.Store(now - elapsed/10*9)
		}
		if now = max(now, last+1); c.last.CompareAndSwap(last, now) {
			return message.Instant(now)
		}
	}
}

func hasJumped(wall, expected int64) bool {
	return max(wall-expected, expected-wall) > minJump.Microseconds()
}

func (l *Ledger) followJump() {
	c := &l.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	wall, elapsed := c.read()
	expected := c.base.Load() + elapsed
	if !hasJumped(wall, expected) {
		return // Another caller has.
	}
	j := jump{message.Instant(max(expected, c.last.Load())), message.Instant(wall)}
	if l.noteJump(j, true); j.to < j.from {
		l.versions.jumpBack(j)
	}
	c.anchor.Store(wall - elapsed/10*9)
	c.last.Store(wall)
	c.base.Store(wall - elapsed)
}
