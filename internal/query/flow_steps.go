package query

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// StepKind says what an arrow of a flow stands for.
type StepKind string

// The kinds of step. A publish and a replay go to the broker, and a delivery comes from it.
const (
	StepPublish  StepKind = "publish"
	StepDelivery StepKind = "delivery"
	StepReplay   StepKind = "replay"
)

// Step is a publish with its re-sends, a replay, or the deliveries from one queue that followed either.
type Step struct {
	Kind StepKind
	Item *Item
	// Service is who published or consumed, as far as that is known. Actor is the same in full, or who replayed.
	Service, Actor string
	Queue          string
	// At is when it began, and Ended when the last thing happened to it.
	At, Ended message.Instant
	// Tries counts the sends or deliveries that were seen. A dead letter that was only captured has none.
	Tries int
	// State is how it ended or where it stands, and Error the last error that it met, even if a retry then succeeded.
	State message.State
	Error string
	// Leg is set on the step that stands for a queue, or a publish, as it is now.
	Leg *message.Leg
}

// Failed reports whether the step ended in a failure, whatever has been done about it since.
func (s *Step) Failed() bool {
	return s.State == message.StateDead || s.State == message.StateRejected || s.State == message.StateLost
}

// Steps lists what happened to the flow's messages, in order of time.
func (f *Flow) Steps() []Step {
	var steps []Step
	for _, item := range f.Items {
		steps = appendSteps(steps, item)
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	nameServices(steps)
	return steps
}

func appendSteps(steps []Step, item *Item) []Step {
	// latest finds the step that each queue's events add to.
	latest := map[string]int{}
	start := func(kind StepKind, e *message.Event, state message.State) {
		at := e.At
		// Another node's clock must not put an effect before its cause.
		for _, cause := range []string{"", e.Queue} {
			if i, known := latest[cause]; known {
				at = max(at, steps[i].At)
			}
		}
		latest[e.Queue] = len(steps)
		steps = append(steps, Step{Kind: kind, Item: item, Queue: e.Queue, At: at, Ended: at, State: state})
	}
	if item.Accepted || len(item.Events) == 0 {
		start(StepPublish, &message.Event{At: item.At}, message.StateConfirmed)
	}
	for i := range item.Events {
		e := &item.Events[i]
		at, known := latest[e.Queue]
		delivered := e.Kind == message.Delivered || e.Kind == message.Redelivered
		switch {
		case e.Kind == message.Replayed:
			start(StepReplay, e, message.StateConfirmed)
			steps[len(steps)-1].Actor = e.Actor
		case !known && e.Queue == "":
			start(StepPublish, e, message.StateConfirmed)
		case !known, steps[at].Kind == StepReplay && (delivered || e.Kind == message.DeadLettered && !e.Flags.Has(message.Superseded)):
			start(StepDelivery, e, message.StateDelivered)
		}
		steps[latest[e.Queue]].apply(e)
	}
	for i := range item.Summary.Legs {
		leg := &item.Summary.Legs[i]
		if at, known := latest[leg.Queue]; known {
			steps[at].Leg, steps[at].State, steps[at].Error = leg, leg.State, cmp.Or(leg.Reason, steps[at].Error)
		}
	}
	return steps
}

// apply adds an event. The state that it leaves counts only for a step that a later one has replaced.
func (s *Step) apply(e *message.Event) {
	if e.Kind == message.Killed || e.Kind == message.Restored || e.Kind == message.Replayed {
		return
	}
	s.Ended = max(s.Ended, e.At)
	if e.HasError() && (s.Error == "" || e.Kind != message.DeadLettered) {
		s.Error = e.Reason
	}
	switch sends := s.Kind != StepDelivery; e.Kind {
	case message.Sent:
		if sends {
			s.Tries, s.State, s.Actor = s.Tries+1+e.Repeats, message.StateConfirmed, cmp.Or(s.Actor, e.Actor)
		}
	case message.Delivered, message.Redelivered:
		s.Tries, s.State, s.Actor = s.Tries+1+e.Repeats, message.StateDelivered, cmp.Or(e.Actor, s.Actor)
	case message.Consumed, message.Skipped:
		s.State = message.StateConsumed
	case message.Rejected, message.DeadLettered, message.Nacked, message.Returned, message.Lost:
		if s.State = message.StateDead; e.Flags.Has(message.Unrouted) {
			s.State = message.StateUnrouted
		}
	default:
	}
}

// nameServices gives the instances of a service one name. A client of the wire tap is called after its connection or,
// if that has no name, after the queue that it consumes; failing that, after its login and host.
func nameServices(steps []Step) {
	tapped := regexp.MustCompile(`^(?:(.+) \()?(.+? at \S+):(\d+)\)?(?:, (?:consumer |basic\.get).*)?$`)
	byQueue, byConnection := map[string]string{}, map[string]string{}
	for _, kind := range []StepKind{StepDelivery, StepPublish} {
		for i := range steps {
			s := &steps[i]
			if s.Kind != kind {
				continue
			}
			switch parts := tapped.FindStringSubmatch(s.Actor); {
			case parts == nil:
				s.Service = s.Actor
			case parts[1] != "":
				s.Service = parts[1]
			case kind == StepDelivery:
				s.Service = cmp.Or(byConnection[parts[2]+parts[3]], s.Queue)
				byConnection[parts[2]+parts[3]] = s.Service
			default:
				s.Service = cmp.Or(byConnection[parts[2]+parts[3]], parts[2])
			}
			if kind == StepDelivery && s.Service != "" {
				byQueue[s.Queue] = s.Service
			}
		}
	}
	for i := range steps {
		switch s := &steps[i]; {
		case s.Kind == StepDelivery:
			s.Service = cmp.Or(s.Service, byQueue[s.Queue], s.Queue)
		case s.Kind == StepReplay || s.Service == "" && s.Item.Accepted:
			s.Service = publisher.Actor
		case s.Service == "":
			s.Service = "unknown publisher"
		}
	}
}
