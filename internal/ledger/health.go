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
	removals, removalsErr := readable(selectAll(ctx, l.reads, (*Action).columns,
		"SELECT "+actionColumns+" FROM actions WHERE verb = ? AND intact ORDER BY action DESC LIMIT 1", VerbRemoveFailures))
	if len(removals) > 0 && l.Now().Sub(removals[0].At) < RemovalIsNews {
		h.Removal = &removals[0]
	}
	return h, errors.Join(err, removalsErr)
}
