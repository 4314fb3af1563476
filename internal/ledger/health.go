package ledger

import (
	"context"
	"errors"
	"time"
)

// RemovalIsNews is how long a removal of failures for size stays in a Health.
const RemovalIsNews = time.Hour

// Health is what is wrong with the ledger's contents and size. Failure says whether it can write.
type Health struct {
	Damage DamageReport
	// Overrun is nil unless the ledger is over its size limit, and stays so.
	Overrun *Overrun
	// SizeKnown is false until retention has either found the ledger within its limit, or given up.
	SizeKnown bool
	// Removal is the audit record of the latest removal of failures for size, or nil if none is recent.
	Removal *Action
}

// Health reads a few rows.
func (l *Ledger) Health(ctx context.Context) (Health, error) {
	damage, err := l.Damage(ctx)
	h := Health{Damage: damage, SizeKnown: l.sizeKnown.Load(), Overrun: l.overrun.Load()}
	if !l.Leads() {
		h.SizeKnown, h.Overrun = false, nil
		if posted := l.sizePost.OfLeader(); posted.Value != nil {
			h.SizeKnown, h.Overrun = posted.Current && posted.Value.Known, posted.Value.Overrun
		}
	}
	removals, removalsErr := readable(selectAll(ctx, l.reads, (*Action).columns,
		"SELECT "+actionColumns+" FROM actions WHERE verb = ? AND intact ORDER BY action DESC LIMIT 1", VerbRemoveFailures))
	if len(removals) > 0 && l.Now().Sub(removals[0].At) < RemovalIsNews {
		h.Removal = &removals[0]
	}
	return h, errors.Join(err, removalsErr)
}

// sizeState is what retention, which only the leader runs, has found.
type sizeState struct {
	Known   bool
	Overrun *Overrun
}

// postSize takes over from the last leader, and tells the other nodes until the function that it returns is called.
func (s *sweeper) postSize(ctx context.Context) (stop func()) {
	if before := s.sizePost.OfLeader().Value; before != nil && before.Overrun != nil {
		s.overrun.Store(before.Overrun)
		s.overSince = before.Overrun.Since.Time()
	}
	stopPosting := background(ctx, func(ctx context.Context) {
		s.sizePost.KeepAsLeader(ctx, readPostsEvery, func() *sizeState { return &sizeState{s.sizeKnown.Load(), s.overrun.Load()} })
	})
	return func() {
		stopPosting()
		s.sizeKnown.Store(false)
		s.overrun.Store(nil)
	}
}
