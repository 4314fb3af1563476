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
	for i := range item.Summary.Legs {
		leg := &item.Summary.Legs[i]
		if leg.Queue == "" || t.taken[legKey{item.ID, leg.Queue}] {
			continue
		}
		last := lastRepublish(item, leg.Queue)
		switch {
		case last != nil && awaitsErrorLetter(item, leg) && (l.Queue == "" || last.Target == t.source.Queue):
			if found == nil || leg.Queue == l.Likely {
				found = leg
			}
		case l.Queue != "" || found != nil || leg.Deliveries == 0 || leg.State == message.StateConsumed:
		case leg.Queue == l.Likely, leg.InRetry() && last != nil && last.Target == l.Likely:
			found = leg // It was tried here, and then expired or overflowed on its way back.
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

// isOfEarlierAttempt reports whether a letter comes from rejecting a delivery that its consumer had published again.
// Letters arrive in the order of the rejections, and each source gets one for each.
func (t *timelines) isOfEarlierAttempt(item *ledger.Item, leg *message.Leg, l *letter) bool {
	key := legKey{item.ID, leg.Queue}
	if !l.AfterRejection || leg.Failed() && !t.taken[key] && !holdsLetter(item, leg.Queue) {
		return false
	}
	rejections, letters, superseded, last := 0, t.letters[key], false, message.Kind(0)
	for i := range item.Events {
		switch e := &item.Events[i]; {
		case e.Queue != leg.Queue || e.Flags.Has(message.Reported):
			continue
		case e.Kind == message.Rejected && e.Actor != "" && (last != message.Rejected || !e.Flags.Has(message.Final)):
			rejections, superseded = rejections+1+e.Repeats, superseded || e.Flags.Has(message.Superseded)
		case e.Kind == message.Retried && e.Flags.Has(message.AfterAnswer):
			superseded = superseded || last == message.Rejected
		case e.Source == t.source.Queue && e.Copy != nil:
			letters++
		}
		last = item.Events[i].Kind
	}
	return superseded && letters < rejections
}

// saysLittle reports whether a reason is no more than the broker's word.
func saysLittle(reason string) bool {
	return reason == format.ReasonUnknown || reason == format.ReasonRejected || format.NeverTried(reason)
}
