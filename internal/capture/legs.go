package capture

import (
	"slices"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// failingLeg is the leg that a letter from a queue belongs to, or nil. If the letter names no queue, the ledger may know.
func (t *timelines) failingLeg(item *ledger.Item, l *letter) *message.Leg {
	// A letter that the broker made of a wait is not one that a consumer was seen to publish.
	queue, published := l.Queue, !format.NeverTried(l.Reason)
	var found []*message.Leg
	for i := range item.Summary.Legs {
		leg := &item.Summary.Legs[i]
		replayed := leg.Action != 0 && !holdsLetter(item, leg.Queue) && leg.State != message.StateConsumed
		switch {
		case queue != "" && replayed && leg.Via == message.ViaQueue && leg.Target == queue:
			return leg
		case queue == "" && leg.Queue != "" && (replayed && leg.Source == t.source.Queue || published && awaitsErrorLetter(item, leg)):
			found = append(found, leg)
		}
	}
	if queue != "" {
		return item.Summary.Leg(queue)
	}
	// If the wire tap saw several subscribers give up, their letters are alike, and each gets one.
	for _, leg := range found {
		if !t.taken[legKey{item.ID, leg.Queue}] && (len(found) == 1 || awaitsErrorLetter(item, leg)) {
			return leg
		}
	}
	return nil
}

// awaitsErrorLetter reports whether the wire tap saw the leg's consumer publish it to an error queue, and no more.
func awaitsErrorLetter(item *ledger.Item, leg *message.Leg) bool {
	for _, e := range slices.Backward(item.Events) {
		if e.Queue == leg.Queue && e.Kind == message.DeadLettered && !e.Flags.Has(message.Superseded) {
			return e.Source == "" && leg.State == message.StateDead
		}
	}
	return false
}

// holdsLetter reports whether a leg's latest event is the capture of a dead letter, which a second one must not replace.
func holdsLetter(item *ledger.Item, queue string) bool {
	for _, e := range slices.Backward(item.Events) {
		if e.Queue != queue || e.Flags.Has(message.Reported|message.Superseded) {
			continue
		}
		switch e.Kind {
		case message.DeadLettered:
			return e.Source != "" && !e.Flags.Has(message.Copied)
		case message.Sent, message.Delivered, message.Redelivered, message.Rejected:
			return false
		default:
		}
	}
	return false
}

// hasOverdueLetter reports whether a death that the wire tap saw was dealt with before its letter was captured.
func hasOverdueLetter(item *ledger.Item) bool {
	return slices.ContainsFunc(item.Summary.Legs, func(leg message.Leg) bool {
		awaited := 0
		for i := range item.Events {
			switch e := &item.Events[i]; {
			case e.Queue != leg.Queue || e.Kind != message.DeadLettered || e.Flags.Has(message.Superseded):
			case e.Source == "":
				awaited++
			default:
				awaited--
			}
		}
		return awaited > 0 && leg.State != message.StateDead
	})
}
