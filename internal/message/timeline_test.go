package message_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

// tick is the time between two events of a timeline.
const tick = message.Instant(1000)

// timeline builds a message from steps such as "delivered @billing, rejected @billing final =boom".
// After an event's name come its @queue, #attempt, =reason, flags, and "retry" if a re-send is scheduled.
// A first step "accepted" makes it the tap publisher's.
func timeline(t testing.TB, steps string) *message.Message {
	t.Helper()
	flags := map[string]message.Flags{
		"no-confirm": message.NoConfirm, "interrupted": message.Interrupted, "unrouted": message.Unrouted,
		"final": message.Final, "custody": message.Custody, "after-rejection": message.AfterRejection,
		"copied": message.Copied, "reported": message.Reported,
		"superseded": message.Superseded, "of-retry": message.OfRetry, "after-answer": message.AfterAnswer,
	}
	m := &message.Message{Envelope: message.Envelope{At: 1}}
	for step := range strings.SplitSeq(steps, ",") {
		words := strings.Fields(step)
		if words[0] == "accepted" {
			m.Accepted = true
			continue
		}
		kind, err := message.ParseKind(words[0])
		if err != nil {
			t.Fatal(err)
		}
		e := message.Event{Kind: kind, At: tick * message.Instant(len(m.Events)+1)}
		switch kind {
		case message.Sent, message.Acked, message.Nacked, message.Returned, message.Lost:
			e.Attempt = 1
		case message.Replayed, message.Killed, message.Restored:
			e.Action = message.ActionID(len(m.Events) + 1)
		case message.DeadLettered:
			e.Source = "dlq"
		default:
		}
		for _, word := range words[1:] {
			switch flag, isFlag := flags[word]; {
			case isFlag:
				e.Flags |= flag
			case word == "retry":
				e.RetryAt, e.Step = e.At+100*tick, e.Attempt
			case word[0] == '@':
				e.Queue = word[1:]
			case word[0] == '=':
				e.Reason = word[1:]
			case word[0] == '#':
				if e.Attempt, err = strconv.Atoi(word[1:]); err != nil {
					t.Fatal(err)
				}
			default:
				t.Fatalf("%q in %q means nothing", word, step)
			}
		}
		m.Events = append(m.Events, e)
	}
	return m
}

// describeLegs writes legs in the notation of a timeline. The reason shows only where it explains the state.
func describeLegs(s message.Summary) string {
	var legs []string
	for _, leg := range s.Legs {
		text := leg.State.String()
		for _, part := range []struct {
			word  string
			shown bool
		}{
			{"@" + leg.Queue, leg.Queue != ""},
			{"held", leg.Held},
			{"due", leg.SendState == message.SendDue},
			{"in-flight", leg.SendState == message.SendInFlight},
			{"retry", leg.RetryAt != 0},
			{"=" + leg.Reason, leg.Reason != "" && (leg.Failed() || leg.State <= message.StateKilled)},
		} {
			if part.shown {
				text += " " + part.word
			}
		}
		legs = append(legs, text)
	}
	return strings.Join(legs, ", ")
}

func describeCompensations(s message.Summary) string {
	var compensations []string
	for _, compensation := range s.Compensations {
		verb := "re-send"
		if compensation.Action != 0 {
			verb = "replay"
		}
		text := fmt.Sprintf("%s %s", verb, compensation.Outcome)
		if compensation.SentTwice {
			text += " twice"
		}
		compensations = append(compensations, text)
	}
	return strings.Join(compensations, ", ")
}
