package message

import (
	"hash/crc32"
	"slices"
)

// A client that Tracker does not see can copy an id, with the other headers, onto messages of its own. Where the wire tap
// cannot tell, their events land on one leg. This file is the part of the state function that keeps their outcomes apart.

// BodySum is a checksum of a body, the same on every node. Zero means none.
type BodySum uint32

// EmptyBody is the sum of no bytes.
const EmptyBody BodySum = 1

// Add returns the sum of a body that goes on with part.
func (s BodySum) Add(part []byte) BodySum {
	return BodySum(crc32.Update(uint32(s), crc32.MakeTable(crc32.Castagnoli), part))
}

// IsFailure reports whether the event is the refusal of a delivery, or a dead letter.
func (e *Event) IsFailure() bool {
	return (e.Kind == Rejected || e.Kind == DeadLettered) && !e.Flags.Has(Reported|Superseded)
}

// HasOtherBodies reports whether other messages are known to have been recorded under this one's id.
func (m *Message) HasOtherBodies() bool {
	return slices.ContainsFunc(m.Events, func(e Event) bool { return e.Flags.Has(OtherBody) })
}

// body tells apart the messages that share a leg. The message's own is zero.
func (e *Event) body() BodySum {
	if e.Flags.Has(OtherBody) {
		return max(e.Body, 1) // An erasure or an export leaves only the flag.
	}
	return 0
}

// followBodies notes which bodies have failed on a leg. It reports whether the event must leave the leg
// as it is, because another body's failure stands.
func (s *Summary) followBodies(m *Message, leg *Leg, e *Event) (beside bool) {
	if e.Flags.Has(Reported | Superseded) {
		return false
	}
	failed := s.failedBodies[leg.Queue]
	if len(failed) == 0 && (leg.Failed() || leg.State == StateKilled) {
		failed = []BodySum{0}
	}
	at, own := slices.BinarySearch(failed, e.body())
	others := len(failed) > 1 || len(failed) == 1 && !own
	switch {
	case e.Kind == Replayed:
		failed = nil
	case e.IsFailure():
		if !own {
			failed = slices.Insert(failed, at, e.body())
		}
		// A replay must not send the message's body to a queue in which another one failed.
		if content := &leg.Copy.Content; content.Offset == 0 || content.Offset == m.Content.Offset {
			if *content = m.Content; failed[0] != 0 {
				*content = ContentRef{}
			}
		}
	case e.Kind == Delivered || e.Kind == Redelivered:
		if beside = others; beside {
			leg.Deliveries, leg.unanswered = leg.Deliveries+1+e.Repeats, leg.unanswered+1
		}
	case e.Kind == Consumed || e.Kind == Retried || e.Kind == Requeued || e.Kind == Skipped:
		if own && (e.Kind == Consumed || e.Kind == Retried) {
			failed = slices.Delete(failed, at, at+1)
		}
		if beside = others; beside {
			leg.unanswered = max(leg.unanswered-1, 0)
		}
	}
	if s.failedBodies == nil {
		s.failedBodies = map[string][]BodySum{}
	}
	s.failedBodies[leg.Queue] = failed
	return beside
}
