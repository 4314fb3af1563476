package ledger

import (
	"time"

	"github.com/tracker/tracker/internal/message"
)

// The nodes of a shared ledger see a message's events in no common order, but the ledger knows some of it: a claim follows all
// that has been folded, and a node's event follows all that the node had read by then. Each such step begins a round.

// claimMargin is far more than the clocks of nodes differ, since each follows the database's.
const claimMargin = 100 * time.Millisecond

func (item *Item) noteEvent(e *message.Event) {
	if item.newest = max(item.newest, e.At); e.Node == 0 {
		item.claimRound = max(item.claimRound, e.Round)
	} else {
		item.claimRound = max(item.claimRound, e.Round.Next())
	}
}

// roundOf places a new event. The Version of a node's is still the latest that the node had read.
func (item *Item) roundOf(e *message.Event) message.Round {
	if e.Node == 0 {
		return item.claimRound
	}
	// An answer names its send, and in doubt a message stays held. Only a consumer's event can be from before a claim.
	follows := e.Attempt != 0 || e.Source != "" || e.Flags.Has(message.Custody)
	var afterAll, ofLeg message.Round
	knewAll, limit := true, ^message.Round(0)
	for i := range item.Events {
		known := &item.Events[i]
		round, after := known.Round, known.Round
		if known.Node == 0 {
			round, after = max(round, 1), max(round, 1) // In round 0 a claim would not come first.
		} else if known.Node != e.Node {
			after = round.Next()
		}
		afterAll, knewAll = max(afterAll, after), knewAll && (known.Node == e.Node || known.Version <= e.Version)
		if known.Queue != e.Queue && (known.Node != 0 || known.Queue != "" && known.Via == message.ViaLeg) {
			continue
		}
		// One that was held up on its way must not pass for the success of a replay that was made meanwhile.
		if ofLeg = max(ofLeg, round); known.Node == 0 && !follows && known.At > e.At.Add(claimMargin) {
			limit = min(limit, round-1)
		}
	}
	if knewAll {
		return afterAll
	}
	return min(ofLeg, limit)
}
