package ledger

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// counterMargin covers the events that a run stamped after the last version that it saved.
const counterMargin = time.Minute

// versions gives the numbers that only rise: the ledger's versions, and the counters of this node's events.
// Both are the time plus an offset, which grows if the clock is ever set back.
type versions struct {
	offset atomic.Int64
	// committed is the latest version that readers can see.
	committed atomic.Int64
	// committing is set while readers may see a later version than that.
	committing atomic.Bool
	// issued belongs to the writer.
	issued message.Version
	// lastJump is the latest jump back of this run, if any.
	lastJump atomic.Pointer[offsetBefore]
}

// offsetBefore is for the events that were timed just before a jump back, and are stamped just after it.
type offsetBefore struct {
	jump
	offset int64
	at     time.Time
}

// jumpBack comes before the clock gives any instant after the jump.
func (v *versions) jumpBack(j jump) {
	v.lastJump.Store(&offsetBefore{j, v.offset.Load(), time.Now()})
	v.offset.Add(int64(j.from-j.to) + 1)
}

func (v *versions) next(now message.Instant) message.Version {
	if behind := int64(v.issued) - int64(now) - v.offset.Load(); behind > 0 {
		v.offset.Add(behind + counterMargin.Microseconds())
	}
	v.issued = max(v.issued+1, message.Version(int64(now)+v.offset.Load()))
	return v.issued
}

// stamp places an event among this node's. While there is no offset, its time does that.
func (v *versions) stamp(e *message.Event) {
	if e.Node != 0 {
		return
	}
	if e.Counter = 0; v.offset.Load() != 0 {
		e.Counter = int64(e.At) + v.offset.Load()
	}
	if before := v.lastJump.Load(); before != nil && isAhead(e.At, before.to) && time.Since(before.at) < minJump/2 {
		e.Counter = int64(e.At) + before.offset
	}
}

// version is that of the transaction's changes.
func (tx *txn) version() message.Version {
	if tx.changes == 0 && tx.lane != nil {
		tx.changes = max(tx.lane.state.version+1, message.Version(tx.ledger.Now()))
	} else if tx.changes == 0 {
		tx.changes = tx.ledger.versions.next(tx.ledger.Now())
	}
	return tx.changes
}

// Version covers everything recorded before the call. Whatever changes afterwards gets a higher one.
func (l *Ledger) Version(ctx context.Context) message.Version {
	if l.catchUp(ctx); l.shared != nil {
		return message.Version(l.shared.version.Load())
	} else if l.versions.committing.Load() && l.Failure() == nil {
		_ = l.ask(ctx, request{folded: true}) // The writer answers once that commit is over. The read that follows meets any error too.
	}
	return message.Version(l.versions.committed.Load())
}
