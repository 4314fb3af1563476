package replay

import (
	"slices"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// SuggestedQueue is the queue that the dead letter of a leg with an unknown queue mentions, or "".
func SuggestedQueue(item *ledger.Item, leg *message.Leg) string {
	for i := range slices.Backward(item.Events) {
		if e := &item.Events[i]; e.Queue == leg.Queue && e.Source != "" && e.Target != "" {
			return e.Target
		}
	}
	return ""
}
