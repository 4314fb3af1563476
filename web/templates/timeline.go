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
	// times counts the events that the step stands for, and last is when the latest of them happened.
	times int
	last  message.Instant
	lane  int
	// try numbers a delivery among those of a chain of retries, and is otherwise zero.
	try int
	// lanes holds each lane's CSS classes at this step.
	lanes []string
}

// foldLoops makes one step of the like events in a queue's run of redeliveries and refusals.
func foldLoops(events []message.Event) []step {
	var steps []step
	type repeat struct {
		kind  message.Kind
		cause string
	}
	loops := map[string]map[repeat]int{}
	for i := range events {
		e := &events[i]
		if e.Kind != message.Redelivered && e.Kind != message.Delivered && e.Kind != message.Requeued && e.Kind != message.Rejected || e.Flags != 0 {
			delete(loops, e.Queue)
		} else if at, again := loops[e.Queue][repeat{e.Kind, message.Cause(e.Reason)}]; again {
			steps[at].times, steps[at].last = steps[at].times+1+e.Repeats, e.At
			continue
		} else {
			if loops[e.Queue] == nil {
				loops[e.Queue] = map[repeat]int{}
			}
			loops[e.Queue][repeat{e.Kind, message.Cause(e.Reason)}] = len(steps)
		}
		steps = append(steps, step{Event: e, times: 1 + e.Repeats, last: e.At})
	}
	return steps
}

// numberTries counts each queue's deliveries from the publish or a replay, if its consumer has retried since.
func numberTries(steps []step) {
	retries := map[string]int{}
	for i := range steps {
		switch s := &steps[i]; {
		case s.Kind == message.Retried:
			retries[s.Queue] += s.times
		case s.Kind == message.Replayed:
			retries[s.Queue] = 0
		case s.Kind == message.Delivered && retries[s.Queue] > 0:
			s.try = retries[s.Queue] + 1
		}
	}
}

// look is quiet for a step that another stands for.
func (s step) look() look {
	if s.Flags.Has(message.Superseded) {
		return look{Quiet, eventLook(s.Kind).icon}
	}
	return eventLook(s.Kind)
}

func timeline(events []message.Event) []step {
	steps := foldLoops(events)
	numberTries(steps)
	laneOf, previous := map[string]int{}, map[string]message.Instant{}
	var first, last []int
	for i := range steps {
		e := steps[i].Event
		lane, known := laneOf[e.Queue]
		if !known {
			lane = min(len(laneOf), maxLanes-1)
			laneOf[e.Queue], previous[e.Queue] = lane, events[0].At
		}
		if lane == len(first) {
			first, last = append(first, i), append(last, i)
		}
		steps[i].after, steps[i].lane = e.At.Sub(previous[e.Queue]), lane
		if previous[e.Queue] = e.At; i+1 < len(steps) && steps[i].last < steps[i+1].At {
			previous[e.Queue] = steps[i].last
		}
		last[lane] = i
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
	add(s.last > s.At, "over "+duration(s.last.Sub(s.At)))
	add(s.try > 0, "try "+number(s.try))
	add(s.Kind == message.Retried, "published again to "+line(s.Target))
	add(s.Kind == message.DeadLettered && s.Source == "" && s.Target != "", "given up, and published to "+line(s.Target))
	add(s.Flags.Has(message.Superseded) && s.Kind == message.Rejected, "its published copy takes its place")
	add(s.Kind == message.Retried && s.Flags.Has(message.Rewritten), "with a changed body")
	add(s.Actor != "", "by "+line(s.Actor))
	add(s.Actor == "" && (s.Kind == message.Acked || s.Kind == message.Nacked || s.Kind == message.Returned), "by the broker")
	add(s.Kind == message.Sent && s.Attempt > 1, "attempt "+number(s.Attempt))
	add(s.Source != "", "captured from "+line(s.Source))
	add(s.Kind == message.Replayed && s.Via == message.ViaQueue, "to the queue "+line(s.Target))
	add(s.Kind == message.Replayed && s.Via == message.ViaExchange, "to the original exchange")
	add(s.IsHandBack(), "to the queue that it was captured from")
	add(s.IsEdit(), when(s.Flags.Has(message.EarlierEdit), "an earlier edit", "edited"))
	add(s.Flags.Has(message.Unedited), "the original, not the edit")
	if s.Letter != nil && s.Letter.DiedAt != 0 {
		remarks = append(remarks, "it had died "+duration(s.At.Sub(s.Letter.DiedAt))+" earlier")
	}
	add(s.Flags.Has(message.NoConfirm), "no confirm asked for")
	add(s.Flags.Has(message.Interrupted), "interrupted, so it uses up no retry")
	add(s.Flags.Has(message.Unrouted), "matched no queue")
	add(s.Flags.Has(message.QueueUnknown) && !s.Flags.Has(message.Superseded), "failing queue unknown")
	add(s.Flags.Has(message.Superseded) && s.Kind == message.DeadLettered, "another letter of a failure shown above, so not a new death")
	add(s.Flags.Has(message.OtherVHost), "moved between vhosts by a shovel or federation")
	add(s.Flags.Has(message.Copied), "a copy: the original stays")
	add(s.Flags.Has(message.PossibleDuplicate), "may be a duplicate")
	add(s.Flags.Has(message.Reported), "reported by the application")
	add(s.Flags.Has(message.RolledBack), "withdrawn by its publisher")
	add(s.Flags.Has(message.Republished), "for an identical later publish")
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
