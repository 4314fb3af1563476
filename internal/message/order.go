package message

import (
	"cmp"
	"slices"
)

// Order puts the events in causal order, and drops those that came twice. One node's events keep the order in which
// it saw them. Within a round, those of different nodes are merged by the attempt that they belong to, and then by precedence.
func (m *Message) Order() {
	events := m.Events
	for i := 1; i < len(events); i++ {
		if events[i].Node != events[0].Node || events[i].Round != events[0].Round || events[i].place() <= events[i-1].place() {
			slices.SortFunc(events, func(a, b Event) int { return compareOnNode(&a, &b) })
			m.Events = slices.CompactFunc(events, func(a, b Event) bool { return a.Same(&b) })
			mergeRounds(m.Events)
			return
		}
	}
}

// mergeRounds takes events that are sorted by round, node and counter.
func mergeRounds(events []Event) {
	var known sends
	for from, to := 0, 0; from < len(events); from = to {
		for to < len(events) && events[to].Round == events[from].Round {
			to++
		}
		for from < to && events[from].Round > 0 && events[from].Node == 0 {
			from++
		}
		if from < to && events[from].Node != events[to-1].Node {
			if known == nil {
				known = sendsOf(events)
			}
			mergeNodes(events[from:to], known)
		}
	}
}

// Same reports whether two events are one, recorded twice.
func (e *Event) Same(other *Event) bool {
	return e.place() == other.place() && e.Node == other.Node && compareAtOnce(e, other) == 0
}

// place is the event's counter. One that no ledger has stamped has only its time.
func (e *Event) place() int64 {
	if e.Counter == 0 {
		return int64(e.At)
	}
	return e.Counter
}

func compareOnNode(a, b *Event) int {
	if order := cmp.Or(cmp.Compare(a.Round, b.Round), cmp.Compare(a.Node, b.Node), cmp.Compare(a.place(), b.place())); order != 0 {
		return order
	}
	// Of an event that came twice, the first to come stays.
	return cmp.Or(compareAtOnce(a, b), cmp.Compare(a.Version, b.Version))
}

// compareAtOnce orders the events that one observation yields.
func compareAtOnce(a, b *Event) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Attempt, b.Attempt),
		cmp.Compare(a.Flags, b.Flags), cmp.Compare(a.ErrorText(), b.ErrorText()), cmp.Compare(a.Actor, b.Actor))
}

// precedence is where an event comes among those of one attempt. Whatever takes custody comes after
// whatever could end it, so that in doubt a message stays held. Only a kill comes later still.
type precedence uint8

const (
	asked precedence = iota
	sent
	answered
	firstDelivered
	requeued
	rejected
	stillDelivered
	consumed
	givenUp
	deadLettered
	reported
	decided
)

func precedenceOf(e *Event) precedence {
	switch e.Kind {
	case Replayed, Resent:
		return asked
	case Sent:
		return sent
	case Acked, Nacked, Returned, Lost:
		if e.Flags.Has(OfRetry) {
			return rejected
		}
		return answered
	case Retried:
		return rejected
	case Delivered, Redelivered:
		if e.Kind == Delivered && e.Copy == nil {
			return firstDelivered
		}
		return stillDelivered
	case Requeued:
		return requeued
	case Rejected:
		if e.Flags.Has(Reported) {
			return reported
		} else if e.Flags.Has(Final) {
			return givenUp
		}
		return rejected
	case Consumed, Skipped:
		return consumed
	case DeadLettered:
		return deadLettered
	default:
		return decided
	}
}

// rank is an event's place among other nodes' events on its leg.
type rank struct {
	attempt int
	precedence
}

func (r rank) before(other rank) bool {
	return cmp.Or(cmp.Compare(r.attempt, other.attempt), cmp.Compare(r.precedence, other.precedence)) < 0
}

// history is one node's events that have yet to be merged.
type history struct {
	events []Event
	// ranks holds, for each queue, the ranks of its events.
	ranks map[string][]rank
}

// mergeNodes takes events that are sorted by node and counter.
func mergeNodes(events []Event, sends sends) {
	var nodes []history
	for rest := slices.Clone(events); len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].Node == rest[0].Node {
			n++
		}
		nodes, rest = append(nodes, history{rest[:n], sends.rank(rest[:n])}), rest[n:]
	}
	for i := range events {
		next := slices.IndexFunc(nodes, func(h history) bool { return len(h.events) > 0 })
		// Histories that contradict each other wait in a circle, which the bound breaks.
		for range nodes {
			earlier := slices.IndexFunc(nodes, func(other history) bool { return other.precedes(&nodes[next]) })
			if earlier < 0 {
				break
			}
			next = earlier
		}
		h := &nodes[next]
		events[i], h.events = h.events[0], h.events[1:]
		h.ranks[events[i].Queue] = h.ranks[events[i].Queue][1:]
	}
}

// precedes reports whether h has an event that must come before the other's next.
func (h *history) precedes(other *history) bool {
	if len(h.events) == 0 || h.events[0].Node == other.events[0].Node {
		return false
	}
	queue := other.events[0].Queue
	if queue != "" && len(h.ranks[""]) > 0 {
		return true // A message is published before it is seen in a queue.
	}
	return len(h.ranks[queue]) > 0 && h.ranks[queue][0].before(other.ranks[queue][0])
}

// sends holds each leg's Sent and Replayed events.
type sends map[string][]Event

func sendsOf(events []Event) sends {
	all := sends{}
	for _, e := range events {
		if e.Kind == Sent || e.Kind == Replayed {
			all[e.Queue] = append(all[e.Queue], e)
		}
	}
	return all
}

// last is the highest attempt that has been sent to a queue.
func (s sends) last(queue string) (attempt int) {
	for _, e := range s[queue] {
		attempt = max(attempt, e.Attempt)
	}
	return attempt
}

// askedBefore is the highest attempt that was asked for before the ledger knew of an event.
func (s sends) askedBefore(known *Event) (attempt int) {
	sent := 0
	for _, e := range s[known.Queue] {
		if sent = max(sent, e.Attempt); e.Version < known.Version {
			attempt = sent
			if e.Kind == Replayed {
				attempt++
			}
		}
	}
	return attempt
}

// rank ranks one node's events. One that names no attempt belongs to that of the node's last event on the leg.
func (s sends) rank(events []Event) map[string][]rank {
	type progress struct {
		attempt, sent int
		delivered     bool
	}
	ranks, legs := map[string][]rank{}, map[string]progress{}
	for i := range events {
		e := &events[i]
		leg, order := legs[e.Queue], precedenceOf(e)
		switch {
		case e.Attempt != 0:
			leg.attempt = max(leg.attempt, e.Attempt)
		case order == asked:
			leg.attempt = max(leg.attempt, leg.sent+1)
		case order == firstDelivered && leg.delivered:
			// The broker delivers a send for the first time only once, so this is of a later one, if there was one.
			leg.attempt = max(leg.attempt, min(leg.attempt+1, s.last(e.Queue)))
		case e.Source != "" || e.Flags.Has(Custody):
			// A replay cannot have been of a death that the ledger learnt of afterwards.
			leg.attempt = max(leg.attempt, s.askedBefore(e))
		}
		if e.Kind == Sent {
			leg.sent = max(leg.sent, e.Attempt)
		}
		leg.delivered = leg.delivered || e.Kind == Delivered || e.Kind == Redelivered
		onLeg := ranks[e.Queue]
		if last := len(onLeg) - 1; last >= 0 && onLeg[last].precedence == stillDelivered && order >= requeued && order <= givenUp {
			onLeg[last].precedence = order // A redelivery stays beside its answer.
		}
		ranks[e.Queue], legs[e.Queue] = append(onLeg, rank{leg.attempt, order}), leg
	}
	return ranks
}
