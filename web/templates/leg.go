package templates

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/retry"
)

// LegView is one leg of a message, with what a click would do to it.
type LegView struct {
	Item *query.Item
	Leg  *message.Leg
	// Plan is set if the leg has failed and the viewer may replay it.
	Plan *replay.Plan
	// Retry is set if a retry rule fits the leg.
	Retry *retry.Outlook
	// Awaiting lists the jobs that would act on it, once they are approved.
	Awaiting []query.Job
}

// QueueKey is a leg's queue as a filter names it.
func QueueKey(queue string) string { return cmp.Or(queue, query.NoQueue) }

func queueName(queue string) string {
	return when(QueueKey(queue) == query.NoQueue, "no queue", line(queue))
}

// MessagePath is the path of a message's page.
func MessagePath(id message.ID) string { return "/messages/" + id.String() }

// Name is what people know a message by: its own id if it has one.
func Name(item *query.Item) string { return cmp.Or(line(item.MessageID), item.ID.String()) }

// AsOf is the version at which a page shows the message. It changes only with the message.
func AsOf(item *query.Item) message.Version { return item.Version() }

func instant[T message.Instant | message.Version](at T) string {
	return strconv.FormatInt(int64(at), 10)
}

func (v LegView) path(verb string) string { return MessagePath(v.Item.ID) + "/" + verb }

// filter selects this leg alone.
func (v LegView) filter() url.Values {
	return url.Values{"id": {v.Item.ID.String()}, "queue": {query.QueueCondition(v.Leg.Queue)}}
}

// lastAct is the latest thing that an operator did to the leg, or nil.
func (v LegView) lastAct() *message.Event {
	for i, e := range slices.Backward(v.Item.Events) {
		if e.Queue == v.Leg.Queue && (e.Kind == message.Replayed || e.Kind == message.Killed || e.Kind == message.Restored) {
			return &v.Item.Events[i]
		}
	}
	return nil
}

// standing is a few words on a leg that has no error to show.
func (v LegView) standing() string {
	switch {
	case v.Leg.HandedBack():
		return "Back in " + line(v.Leg.Source) + ", not mended"
	case v.Leg.State == message.StateConsumed:
		return "Done " + duration(v.Leg.Since.Sub(v.Item.At)) + " after it was first seen"
	case v.Leg.State == message.StateDelivered && v.Leg.Holder != "":
		return "With " + line(v.Leg.Holder)
	default:
		return stateMeaning(v.Leg.State)
	}
}

// story is a few words on how the leg came to its state.
func (v LegView) story() string {
	act := v.lastAct()
	switch {
	case act == nil && v.Leg.Deliveries > 1:
		return "delivered " + number(v.Leg.Deliveries) + " times"
	case act == nil:
		return ""
	case v.Leg.ReplayError != "" && v.Leg.State == message.StateDead:
		return "the " + when(act.IsHandBack(), "hand-back", "replay") + " by " + line(act.Actor) + " failed: " + line(v.Leg.ReplayError)
	case act.IsHandBack():
		return "handed back to " + line(v.Leg.Source) + " by " + line(act.Actor) + when(v.Leg.State == message.StateDead, ", and captured again", "")
	case act.Kind == message.Replayed && v.Leg.State == message.StateDead:
		return "dead again after a replay by " + line(act.Actor)
	case act.Kind == message.Replayed && v.Leg.State == message.StateConfirmed:
		return "replayed by " + line(act.Actor) + ", not seen again"
	default:
		return act.Kind.String() + " by " + line(act.Actor)
	}
}

// maybeReplayed marks the row of a failure from a restored backup.
func (v LegView) maybeReplayed() bool {
	return (v.Leg.Failed() || v.Leg.State == message.StateKilled) && v.Item.MaybeReplayed(v.Leg)
}

// gist is for a row with room for one line: what a person did, or else why it failed.
func (v LegView) gist() string {
	if v.lastAct() != nil {
		return v.story()
	}
	return cmp.Or(message.Headline(v.Leg.Reason), v.story(), v.Leg.Copy.RoutingKey)
}

// warnings are the things to know before sending the leg again.
func (v LegView) warnings() []string {
	var warnings []string
	add := func(applies bool, text string) {
		if applies {
			warnings = append(warnings, text)
		}
	}
	add(v.Item.MaybeReplayed(v.Leg), "It comes from a restored backup, and may have been replayed since.")
	add(v.Leg.Edited, "It was edited, and Replay sends the edit.")
	add(v.Leg.WasConsumed, "It was consumed here before, so a replay may be a duplicate.")
	add(v.Leg.MaybeDuplicate, "An earlier send may have reached a queue, so a replay may be a duplicate.")
	add(v.Leg.Capture.Has(message.Copied), "This is a copy. The original is still in "+line(v.Leg.Source)+".")
	add(v.Leg.Capture.Has(message.PossibleDuplicate), "It may have been captured twice.")
	return warnings
}

// byWhy gathers the changes that have one reason, in the order first met.
func byWhy(changes []format.Change) [][]format.Change {
	var groups [][]format.Change
	for _, change := range changes {
		i := slices.IndexFunc(groups, func(group []format.Change) bool {
			return group[0].Why == change.Why && group[0].To == "" && change.To == ""
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], change)
	}
	return groups
}

func including(names []string, chosen string) []string {
	if chosen == "" || slices.Contains(names, chosen) {
		return names
	}
	return append([]string{chosen}, names...)
}
