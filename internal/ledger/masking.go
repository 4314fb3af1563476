package ledger

import (
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// withMaskedErrors keeps secrets out of stored error texts, and so out of the causes, groups, alerts and files
// that are made from them. An operator's reason is their own words, and stays. The caller's entries are not changed.
func (l *Ledger) withMaskedErrors(entries []Entry) []Entry {
	copied := false
	for i := range entries {
		e := &entries[i].Event
		if e.Reason == "" || e.Kind == message.Replayed || e.Kind == message.Killed || e.Kind == message.Restored {
			continue
		}
		if masked := l.mask.Text(e.Reason); masked != e.Reason {
			if !copied {
				entries, copied = slices.Clone(entries), true
			}
			entries[i].Event.Reason = masked
		}
	}
	return entries
}
