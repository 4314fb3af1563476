package ledger

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// jump is a change of the time that Tracker did not see pass.
type jump struct{ from, to message.Instant }

// noteJump needs the clock's lock. The gap that reports the jump also gets it saved.
func (l *Ledger) noteJump(j jump, report bool) {
	l.clock.add(j)
	size := j.to.Sub(j.from).Round(time.Second)
	reason := fmt.Sprintf("the machine slept, or its clock jumped forward, by %s", size)
	if size < 0 {
		reason = fmt.Sprintf("the machine's clock jumped back by %s, so the times before it or after it are wrong", -size)
		l.endGapsBy(j.to)
	}
	if report {
		l.noteGap(Gap{From: min(j.from, j.to), To: j.to, Reason: reason})
	}
}

func (c *clock) add(j jump) {
	if c.jumps = append(c.jumps, j); len(c.jumps) > maxJumps {
		c.jumps = slices.Delete(c.jumps, 0, 1)
	}
	if c.version.Add(1); j.to < j.from {
		c.highest.Store(max(c.highest.Load(), int64(j.from)))
	}
}

// hasShown reports whether the clock may have given an instant both before and after a jump back.
func (c *clock) hasShown(at message.Instant) bool { return int64(at) <= c.highest.Load() }

// endGapsBy keeps a gap that a fast clock dated from lasting until that date.
func (g *gapLog) endGapsBy(at message.Instant) {
	g.notesMu.Lock()
	defer g.notesMu.Unlock()
	for i := range g.gaps {
		g.gaps[i].From, g.gaps[i].To = min(g.gaps[i].From, at), min(g.gaps[i].To, at)
	}
}

func (c *clock) knownJumps() []jump {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.jumps)
}

func (tx *txn) saveJumps() error {
	var numbers []int64
	for _, j := range tx.ledger.clock.knownJumps() {
		numbers = append(numbers, int64(j.from), int64(j.to))
	}
	return tx.saveNumbers(savedJumps, numbers...)
}

// period is the instants that the clock may have shown during some time. The zero period has them all.
type period struct{ first, last message.Instant }

// recent is the period of the last age, counting only time that Tracker saw pass. Whatever bears an instant
// outside it, even one in the future, is older than that.
func (l *Ledger) recent(age time.Duration) period {
	if age == 0 {
		return period{}
	}
	end := l.Now()
	p := period{end, end.Add(minJump)}
	for _, j := range slices.Backward(l.clock.knownJumps()) {
		if end.Sub(j.to) >= age {
			break
		}
		age, end = age-max(end.Sub(j.to), 0), j.from
		p = period{min(p.first, j.to), max(p.last, j.from.Add(minJump))}
	}
	p.first = max(min(p.first, end.Add(-age)), 1)
	return p
}

// excludes reports whether an instant is outside the period.
func (p period) excludes(at message.Instant) bool {
	return p != period{} && (at < p.first || at > p.last)
}

// isDue is true of a posting with a leg that is due. One that was scheduled by a clock that has since jumped back is due at once.
const isDue = "due_at > 0 AND due_at <= ?1 AND (due_at <= ?2 OR postings.last_at > ?3)"

// dueArgs puts the three arguments of isDue before others.
func (l *Ledger) dueArgs(now message.Instant, others ...any) []any {
	latest := now
	if l.clock.hasShown(now) {
		latest = math.MaxInt64
	}
	return append([]any{latest, now, now.Add(minJump / 2)}, others...)
}

// isAhead reports whether an instant was given by a clock that has since jumped back.
func isAhead(at, now message.Instant) bool { return at > now.Add(minJump/2) }
