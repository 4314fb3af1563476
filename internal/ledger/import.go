package ledger

import (
	"context"
	"time"
)

// importLimit is how long an import keeps the others out, should its node die.
const importLimit = time.Minute

// The verbs of acts that take messages' content out of the ledger, or put it in.
const (
	VerbReveal Verb = "reveal"
	VerbExport Verb = "export"
	VerbImport Verb = "import"
)

// Import is Commit for entries that an operator supplied, together with the audit record.
// It waits for the outcome even if ctx ends, so that the caller knows what a repeat would find.
func (l *Ledger) Import(ctx context.Context, action Action, entries []Entry) error {
	return l.commitWith(context.WithoutCancel(ctx), entries, func(tx *txn) error { return tx.audit(action) })
}

// BeginImport waits for any other import, on any node, so that two cannot both find a message absent.
func (l *Ledger) BeginImport(ctx context.Context) (done func(), err error) {
	l.importing.Lock()
	if l.shared == nil {
		return l.importing.Unlock, nil
	}
	var until int64
	for err = l.Failure(); err == nil; pause(ctx, retryDelay) {
		limited, cancel := context.WithTimeout(ctx, controlLimit)
		until, err = selectValue[int64](limited, l.shared.control,
			"INSERT INTO counters VALUES ('import until', ?1) ON CONFLICT (name) DO UPDATE SET n = ?1 WHERE counters.n < ?2 RETURNING n", l.Now().Add(importLimit), l.Now())
		if cancel(); until != 0 {
			return func() {
				defer l.importing.Unlock()
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), controlLimit)
				defer cancel()
				_, _ = l.shared.control.ExecContext(ctx, "DELETE FROM counters WHERE name = 'import until' AND n = ?", until) // If this fails, it runs out.
			}, nil
		}
	}
	l.importing.Unlock()
	return nil, refused(err)
}
