package templates

import (
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// maxLanes keeps a wide fan-out readable. Later queues share the last lane, and every step names its queue.
const maxLanes = 5

// step is one event, placed on the timeline.
type step struct {
	*message.Event
	// after is the time since the step before it on the same queue or, for a queue's first, since the publish.
	after time.Duration
	lane  int
	// lanes holds each lane's CSS classes at this step.
	lanes []string
}

func timeline(events []message.Event) []step {
	steps := make([]step, len(events))
	laneOf, previous := map[string]int{}, map[string]message.Instant{}
	var first, last []int
	for i := range events {
		e := &events[i]
		lane, known := laneOf[e.Queue]
		if !known {
			lane = min(len(laneOf), maxLanes-1)
			laneOf[e.Queue], previous[e.Queue] = lane, events[0].At
		}
		if lane == len(first) {
			first, last = append(first, i), append(last, i)
		}
		steps[i] = step{Event: e, after: e.At.Sub(previous[e.Queue]), lane: lane}
		last[lane], previous[e.Queue] = i, e.At
	}
	for i := range steps {
		for lane := range first {
			steps[i].lanes = append(steps[i].lanes, "lane"+when(first[lane] <= i && i <= last[lane], " open", "")+
				when(i == first[lane], " starts", "")+when(i == last[lane], " ends", ""))
		}
	}
	return steps
}

// remarks says what else is known about the event.
func (s step) remarks() string {
	var remarks []string
	add := func(applies bool, text string) {
		if applies {
			remarks = append(remarks, text)
		}
	}
	add(s.Actor != "", "by "+line(s.Actor))
	add(s.Actor == "" && (s.Kind == message.Acked || s.Kind == message.Nacked || s.Kind == message.Returned), "by the broker")
	add(s.Kind == message.Sent && s.Attempt > 1, "attempt "+number(s.Attempt))
	add(s.Source != "", "captured from "+line(s.Source))
	add(s.Kind == message.Replayed && s.Via == message.ViaQueue, "to the queue "+line(s.Target))
	add(s.Kind == message.Replayed && s.Via == message.ViaExchange, "to the original exchange")
	add(s.Kind == message.Replayed && s.Via == message.ViaSource, "handed back")
	add(s.Flags.Has(message.NoConfirm), "no confirm asked for")
	add(s.Flags.Has(message.Interrupted), "interrupted, so it uses up no retry")
	add(s.Flags.Has(message.Unrouted), "matched no queue")
	add(s.Flags.Has(message.QueueUnknown), "failing queue unknown")
	add(s.Flags.Has(message.Copied), "a copy: the original stays")
	add(s.Flags.Has(message.PossibleDuplicate), "may be a duplicate")
	add(s.Flags.Has(message.Reported), "reported by the application")
	add(s.Flags.Has(message.RolledBack), "withdrawn by its publisher")
	add(s.Flags.Has(message.Twin), "for an identical later publish")
	add(s.Flags.Has(message.Suspended), "unfinished in a restored backup, so it may have been sent since")
	add(s.RetryAt != 0 && s.Step != message.GraceStep, "re-send "+number(s.Step)+" due "+duration(s.RetryAt.Sub(s.At))+" later")
	return strings.Join(remarks, " · ")
}

// latestError is the last failure that came with a reason, on a leg that has not recovered from it, or nil.
func latestError(legs []LegView) *LegView {
	failed := slices.DeleteFunc(slices.Clone(legs), func(v LegView) bool { return v.Leg.Reason == "" })
	if len(failed) == 0 {
		return nil
	}
	return new(slices.MaxFunc(failed, func(a, b LegView) int { return int(a.Leg.Since - b.Leg.Since) }))
}
