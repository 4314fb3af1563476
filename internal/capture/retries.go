package capture

import (
	"slices"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// This file holds a letter against what the wire tap saw of its consumer's retries.

// witnessedLeg is the leg that the wire tap saw fail, where it knows better than the letter, or nil.
func (t *timelines) witnessedLeg(item *ledger.Item, l *letter) (found *message.Leg) {
	// Only a framework's own word stands against the tap: a consumer's publish copies x-death from earlier hops.
	if named := item.Summary.Leg(l.Queue); l.Queue != "" && (l.GaveUp || named != nil && named.State != message.StateConsumed) {
		return nil
	}
	best := 0
	for i := range item.Summary.Legs {
		leg := &item.Summary.Legs[i]
		last, free := lastRepublish(item, leg.Queue), !t.taken[legKey{item.ID, leg.Queue}]
		fit := 0
		switch {
		case leg.Queue == "":
		case free && last != nil && awaitsErrorLetter(item, leg) && t.cameThrough(l, last.Target):
			fit = 3
		case l.Queue != "":
		case t.isOutdated(item, leg, l):
			fit = 2
		case !free || leg.Deliveries == 0 || leg.State == message.StateConsumed || !format.NeverTried(l.Reason):
		case leg.Queue == l.Likely, leg.InRetry() && last != nil && last.Target == l.Likely:
			fit = 1 // It was tried here, and then expired or overflowed on its way back.
		}
		// Of the subscribers that share an error queue, the letter may mention its own.
		if fit > 0 && leg.Queue == l.Likely {
			return leg
		} else if fit > best {
			found, best = leg, fit
		}
	}
	return found
}

// lastRepublish is the last time that a leg's consumer published the message again, or nil.
func lastRepublish(item *ledger.Item, queue string) *message.Event {
	for i := range slices.Backward(item.Events) {
		if e := &item.Events[i]; e.Queue == queue && (e.Kind == message.Retried || e.Kind == message.DeadLettered && e.Source == "") {
			return e
		}
	}
	return nil
}

// cameThrough reports whether the letter is in a queue, or has been.
func (t *timelines) cameThrough(l *letter, queue string) bool {
	return queue == t.source.Queue || slices.Contains(l.History, queue)
}

// isOutdated reports whether a letter is of a failure that the wire tap saw, and that a retry, a replay or a kill has
// followed. The tap cannot tell such letters apart, so it goes by their number: the leg keeps one only while it has failed.
func (t *timelines) isOutdated(item *ledger.Item, leg *message.Leg, l *letter) bool {
	key := legKey{item.ID, leg.Queue}
	// If a replay has not been seen again, this may as well be its own letter.
	if leg.Failed() && !t.taken[key] && !holdsLetter(item, leg.Queue) || leg.State == message.StateConfirmed && leg.Action != 0 {
		return false
	}
	letters, published, rejected := t.letters[key], 0, 0
	// A rejection that leads to the next delivery went to a delay queue, so it counts only when that has not happened.
	pending := 0
	for i := range item.Events {
		switch e := &item.Events[i]; {
		case e.Queue != leg.Queue || e.Flags.Has(message.Reported):
		case e.Kind == message.DeadLettered && e.Source == "" && t.cameThrough(l, e.Target):
			published++
		case e.Kind == message.DeadLettered && e.Source == t.source.Queue && e.Copy != nil:
			letters++
		case e.Kind == message.Rejected && e.Flags.Has(message.Superseded):
			rejected += 1 + e.Repeats
		case e.Kind == message.Rejected:
			pending = 1
		case e.Kind == message.Retried || e.Kind == message.Replayed || e.Kind == message.DeadLettered:
			rejected, pending = rejected+pending, 0
		case e.Kind == message.Delivered || e.Kind == message.Redelivered:
			pending = 0
		}
	}
	if l.AfterRejection {
		return letters < published+rejected+pending
	}
	return letters < published
}

// saysLittle reports whether a reason is no more than the broker's word.
func saysLittle(reason string) bool {
	return reason == format.ReasonUnknown || reason == format.ReasonRejected || format.NeverTried(reason)
}
