package ledger

import "context"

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
	return l.Hold(ctx, NewMark([]byte(VerbImport)))
}
