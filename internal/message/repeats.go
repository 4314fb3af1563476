package message

import "slices"

const (
	// foldAbove is the history length past which loops are folded.
	foldAbove = 64
	// keptAtEachEnd events at the start and at the end of a history are never folded away.
	keptAtEachEnd = 16
)

// FoldRepeats bounds the history of a message caught in a redelivery loop, or read again and again from a stream. In
// the middle of a long history, an answer and the delivery after it are counted
// in the Repeats of the identical pair before them. The summary does not change.
func (m *Message) FoldRepeats() {
	if len(m.Events) <= foldAbove {
		return
	}
	m.Order()
	kept := map[string][]int{} // by queue, the positions of the events that stay
	superseded := map[string]*Event{}
	for i := keptAtEachEnd; i < len(m.Events)-keptAtEachEnd; i++ {
		if e := &m.Events[i]; e.Kind == Rejected && e.Flags == Superseded {
			if first := superseded[e.Queue]; first != nil {
				first.absorb(e)
			} else {
				superseded[e.Queue] = e
			}
			continue
		}
		if !isAnswer(&m.Events[i]) && !isDelivery(&m.Events[i]) {
			clear(kept) // Anything else can change what the next delivery means.
			continue
		}
		queue := m.Events[i].Queue
		run := append(kept[queue], i) //nolint:gocritic // Stored back below.
		// Of three like pairs the middle one goes, because the summary shows the last.
		if n := len(run); n >= 6 && m.alike(run[n-6:n-4], run[n-4:n-2]) && m.alike(run[n-4:n-2], run[n-2:]) {
			m.Events[run[n-6]].absorb(&m.Events[run[n-4]])
			m.Events[run[n-5]].absorb(&m.Events[run[n-3]])
			run = slices.Delete(run, n-4, n-2)
		}
		kept[queue] = run
	}
	m.Events = slices.DeleteFunc(m.Events, func(e Event) bool { return e.Kind == 0 })
}

// alike reports whether two pairs of positions hold the same kind of answer, each followed by the same kind of delivery.
func (m *Message) alike(a, b []int) bool {
	answer, delivery, nextAnswer, nextDelivery := &m.Events[a[0]], &m.Events[a[1]], &m.Events[b[0]], &m.Events[b[1]]
	inOrder := func(a, b *Event) bool { return a.Node == b.Node || a.Round < b.Round }
	return inOrder(answer, delivery) && inOrder(delivery, nextAnswer) && inOrder(nextAnswer, nextDelivery) && isAnswer(answer) && answer.Kind == nextAnswer.Kind && answer.Flags == nextAnswer.Flags && (answer.Reason == "") == (nextAnswer.Reason == "") &&
		isDelivery(delivery) && delivery.Kind == nextDelivery.Kind && delivery.Flags == nextDelivery.Flags
}

func isAnswer(e *Event) bool {
	return (e.Kind == Requeued || e.Kind == Rejected || e.Kind == Consumed || e.Kind == Retried) && !e.Flags.Has(Final|Custody|Reported|Superseded)
}

// isDelivery leaves out one with stored content, which must stay findable.
func isDelivery(e *Event) bool {
	return (e.Kind == Delivered || e.Kind == Redelivered) && (e.Copy == nil || !e.Copy.Content.Stored())
}

func (e *Event) absorb(repeat *Event) {
	e.Repeats, e.Version = e.Repeats+1+repeat.Repeats, max(e.Version, repeat.Version)
	*repeat = Event{}
}
