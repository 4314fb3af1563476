package capture

import (
	"context"
	"slices"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// matchReplays finds the replay behind a letter whose own retries have left off its tracker id, as Laravel's and
// Dramatiq's do, or that has the message id of a rule's replay. Otherwise the replay would seem to have succeeded, and its letter would be a new message.
func matchReplays(ctx context.Context, l *ledger.Ledger, byRules *retried, letters []*letter) (err error) {
	var awaited []ledger.Facet
	for i, asked := 0, false; i < len(letters); i++ {
		letter := letters[i]
		if !letter.TrackerID.IsZero() || !letter.known.IsZero() || !letter.earlier.IsZero() || letter.MessageID == "" || letter.Queue == "" ||
			letter.Format != format.Dramatiq && format.Tries(letter.content.Properties) == 0 && byRules.withMessageID(letter) == nil {
			continue
		}
		// The counters spare a look-up for each letter of a queue that no replay has gone to.
		if !asked {
			if asked, err = true, l.Sync(ctx); err == nil {
				awaited, err = l.Facets(ctx, message.StatePending, message.StateConfirmed)
			}
			if err != nil {
				return err
			}
		}
		if !slices.ContainsFunc(awaited, func(f ledger.Facet) bool { return f.VHost == letter.vhost && f.Queue == letter.Queue }) {
			continue
		}
		filter := ledger.Filter{VHost: letter.vhost, MessageID: letter.MessageID, Queue: letter.Queue, Kind: message.Replayed, Folded: true}
		for item, err := range l.Scan(ctx, filter, ledger.NewestFirst) {
			if err != nil {
				return err
			}
			if leg := item.Summary.Leg(letter.Queue); leg.Action != 0 && (leg.State == message.StatePending || leg.State == message.StateConfirmed) {
				letter.known = item.ID
				break
			}
		}
	}
	return nil
}
