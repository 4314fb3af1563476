package templates

import "github.com/tracker/tracker/internal/message"

// Tone is a colour with a meaning. It always comes with words, and usually with an icon.
type Tone string

// The tones, which are also CSS classes.
const (
	Good  Tone = "good"
	Warn  Tone = "warn"
	Bad   Tone = "bad"
	Info  Tone = "info"
	Other Tone = "other"
	Quiet Tone = "quiet"
)

// glyph is an icon's path on a 16 by 16 grid.
type glyph string

const (
	ring         glyph = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5"
	iconCheck    glyph = "M3 8.5l3.25 3.25L13 4.75"
	iconDone           = ring + "M5.25 8.25l2 2l3.5-4"
	iconDead           = ring + "M5.75 5.75l4.5 4.5m0-4.5l-4.5 4.5"
	iconKilled         = ring + "M3.75 3.75l8.5 8.5"
	iconWaiting        = ring + "M8 4.75V8l2.25 1.5"
	iconInfo           = ring + "M8 7.5V11M8 5v.01"
	iconUnknown        = ring + "M6.25 6.5A1.75 1.75 0 1 1 8 8.25v.5M8 11.25v.01"
	iconWarning  glyph = "M8 2l6.5 11.5h-13zM8 6.75v2.75M8 11.5v.01"
	iconReplay   glyph = "M2.5 2.5V6H6M2.75 6A5.6 5.6 0 1 1 2.6 9.5"
	iconArrow    glyph = "M2.5 8h11M9.5 4l4 4l-4 4"
	iconInbox    glyph = "M2 9l1.75-6h8.5L14 9v4H2zM2 9h3.5l.75 1.5h3.5L10.5 9H14"
	iconLock     glyph = "M4 7.2h8v6.3H4zM5.6 7.2V5a2.4 2.4 0 0 1 4.8 0v2.2"
	iconOut      glyph = "M6 3.5h6.5V10M12.5 3.5l-9 9"
	iconSearch   glyph = "M7 2.25a4.75 4.75 0 1 0 0 9.5a4.75 4.75 0 0 0 0-9.5M10.5 10.5L14 14"
	iconDownload glyph = "M8 2v8M4.75 7L8 10.25L11.25 7M2.5 13.5h11"
	iconCopy     glyph = "M5.5 5.5h8v8h-8zM10.5 3.5v-1h-8v8h1"
	iconClose    glyph = "M4.5 4.5l7 7m0-7l-7 7"
	iconPause    glyph = "M5.5 3.5v9M10.5 3.5v9"
	iconPerson   glyph = "M8 2.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 0 0 0-5.5M2.75 14a5.25 4 0 0 1 10.5 0"
	iconNote     glyph = "M2.5 3h11v8H7l-3 2.5V11H2.5z"
	iconNext     glyph = "M6 3.5L10.5 8L6 12.5"
)

type look struct {
	tone Tone
	icon glyph
}

func stateLook(state message.State) look {
	switch state {
	case message.StateConsumed:
		return look{Good, iconDone}
	case message.StateConfirmed:
		return look{Info, iconCheck}
	case message.StateDelivered:
		return look{Info, iconArrow}
	case message.StatePending:
		return look{Quiet, iconWaiting}
	case message.StateRetrying:
		return look{Other, iconReplay}
	case message.StateLost, message.StateRejected:
		return look{Warn, iconWarning}
	case message.StateDead:
		return look{Bad, iconDead}
	case message.StateKilled:
		return look{Quiet, iconKilled}
	default:
		return look{Quiet, iconUnknown}
	}
}

func stateMeaning(state message.State) string {
	return map[message.State]string{
		message.StatePending:     "Waiting for the broker or its answer",
		message.StateUnconfirmed: "Sent without asking for an answer, and not seen since",
		message.StateConfirmed:   "The broker has it",
		message.StateDelivered:   "A consumer has it",
		message.StateConsumed:    "Done",
		message.StateLost:        "Its publish failed, and a re-send is scheduled",
		message.StateRetrying:    "Being re-sent, replayed or retried by its consumer",
		message.StateUnrouted:    "Matched no queue, which is often normal",
		message.StateRejected:    "A consumer refused it; it may come back through a retry queue",
		message.StateDead:        "Needs a person",
		message.StateKilled:      "A person gave up on it; it can be restored",
	}[state]
}

// statesInOrder lists the states as a message meets them.
func statesInOrder() []message.State {
	return []message.State{
		message.StatePending, message.StateUnconfirmed, message.StateConfirmed, message.StateDelivered, message.StateConsumed,
		message.StateUnrouted, message.StateLost, message.StateRetrying, message.StateRejected, message.StateDead, message.StateKilled,
	}
}

func eventLook(kind message.Kind) look {
	switch kind {
	case message.Acked:
		return look{Info, iconCheck}
	case message.Delivered:
		return look{Info, iconArrow}
	case message.Consumed, message.Skipped:
		return look{Good, iconDone}
	case message.Nacked, message.Returned, message.Rejected, message.DeadLettered:
		return look{Bad, iconDead}
	case message.Lost, message.Requeued, message.Redelivered:
		return look{Warn, iconWarning}
	case message.Resent, message.Replayed, message.Restored, message.Retried:
		return look{Other, iconReplay}
	case message.Killed:
		return look{Quiet, iconKilled}
	default:
		return look{Quiet, iconArrow}
	}
}

func outcomeLook(outcome message.Outcome) look {
	switch outcome {
	case message.OutcomeConsumed:
		return look{Good, iconDone}
	case message.OutcomeConfirmed:
		return look{Info, iconCheck}
	case message.OutcomeDeadAgain:
		return look{Bad, iconDead}
	case message.OutcomeFailed:
		return look{Bad, iconWarning}
	case message.OutcomeUnknown:
		return look{Warn, iconUnknown}
	default:
		return look{Quiet, iconWaiting}
	}
}

func outcomeName(outcome message.Outcome) string {
	return when(outcome == message.OutcomeDeadAgain, "dead again", outcome.String())
}

func outcomeMeaning(outcome message.Outcome) string {
	return map[message.Outcome]string{
		message.OutcomeQueued:    "Waiting for the broker",
		message.OutcomeSent:      "Waiting for the broker's answer",
		message.OutcomeConfirmed: "The broker has it; not seen again",
		message.OutcomeConsumed:  "A consumer finished with it",
		message.OutcomeDeadAgain: "It failed once more",
		message.OutcomeFailed:    "The broker refused it; still dead",
		message.OutcomeUnknown:   "The broker never answered",
	}[outcome]
}
