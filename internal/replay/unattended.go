package replay

import (
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// The obstacles to a replay that no person has looked at.
const (
	NoKnownQueue   Obstacle = "its queue is not known"
	MaybeDuplicate Obstacle = "a replay may be a duplicate"
	WasEdited      Obstacle = "it was edited"
	WasKilled      Obstacle = "it was killed once"
	WasHandedBack  Obstacle = "it was handed back"
	WasImported    Obstacle = "it was imported"
)

// NeedsPerson says why a retry rule must leave a dead leg alone, or is empty.
func NeedsPerson(item *ledger.Item, leg *message.Leg) Obstacle {
	var plan Plan
	switch plan.warn(item, leg); {
	case leg.Queue == "" || leg.Capture.Has(message.QueueUnknown):
		return NoKnownQueue
	case plan.Duplicate || plan.MaybeReplayed:
		return MaybeDuplicate
	case leg.Edited:
		return WasEdited
	case leg.Copy.Content.Damaged:
		return Damaged
	case !leg.Copy.Content.Stored():
		return NoContent
	}
	for i := range item.Events {
		switch e := &item.Events[i]; {
		case e.Queue != leg.Queue:
		case e.IsEdit():
			return WasEdited
		case e.Kind == message.Killed:
			return WasKilled
		case e.IsHandBack():
			return WasHandedBack
		case e.Flags.Has(message.Imported):
			return WasImported
		case e.Flags.Has(message.PossibleDuplicate|message.Copied) && !e.Flags.Has(message.Superseded):
			return MaybeDuplicate // The leg itself has only its latest letter's flags.
		}
	}
	for _, compensation := range item.Summary.Compensations {
		if compensation.Queue == leg.Queue && compensation.SentTwice {
			return MaybeDuplicate
		}
	}
	return ""
}
