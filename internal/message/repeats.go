package message

import "slices"

const (
	// foldAbove is the history length past which loops are folded.
	foldAbove = 256
	// keptAtEachEnd events at the start and at the end of a history are never folded away.
	keptAtEachEnd = 64
)

// FoldRepeats bounds the history of a message caught in a redelivery loop. In
// the middle of a long history, a refusal and the delivery after it are counted
// in the Repeats of the identical pair before them. The summary does not change.
func (m *Message) FoldRepeats() {
	if len(m.Events) <= foldAbove {
		return
	}
	SortEvents(m.Events)
	kept := map[string][]int{} // by queue, the positions of the events that stay
	for i := keptAtEachEnd; i < len(m.Events)-keptAtEachEnd; i++ {
		queue := m.Events[i].Queue
		run := append(kept[queue], i) //nolint:gocritic // Stored back below.
		if n := len(run); n >= 4 {
			refusal, delivery := &m.Events[run[n-4]], &m.Events[run[n-3]]
			nextRefusal, nextDelivery := &m.Events[run[n-2]], &m.Events[run[n-1]]
			if isLoop(refusal, delivery) && isLoop(nextRefusal, nextDelivery) &&
				refusal.Kind == nextRefusal.Kind && delivery.Kind == nextDelivery.Kind {
				refusal.absorb(nextRefusal)
				delivery.absorb(nextDelivery)
				run = run[:n-2]
			}
		}
		kept[queue] = run
	}
	m.Events = slices.DeleteFunc(m.Events, func(e Event) bool { return e.Kind == 0 })
}

func isLoop(refusal, delivery *Event) bool {
	return (refusal.Kind == Requeued || refusal.Kind == Rejected && !refusal.Flags.Has(Final)) &&
		(delivery.Kind == Delivered || delivery.Kind == Redelivered)
}

func (e *Event) absorb(repeat *Event) {
	e.Repeats += 1 + repeat.Repeats
	*repeat = Event{}
}
