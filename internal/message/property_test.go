package message_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tracker/tracker/internal/message"
)

// anyEvent draws events that need not make sense together, as after a gap in the record.
func anyEvent(t *rapid.T) message.Event {
	flag := rapid.Custom(func(t *rapid.T) message.Flags { return 1 << rapid.IntRange(0, 17).Draw(t, "bit") })
	return message.Event{
		Kind:    rapid.SampledFrom(message.Kinds()).Draw(t, "kind"),
		Flags:   flag.Draw(t, "flag") | flag.Draw(t, "another flag"),
		Queue:   rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "queue"),
		Attempt: rapid.IntRange(0, 3).Draw(t, "attempt"),
		Reason:  rapid.SampledFrom([]string{"", "x", "y"}).Draw(t, "reason"),
		RetryAt: message.Instant(rapid.IntRange(0, 1).Draw(t, "retry")),
		Action:  message.ActionID(rapid.IntRange(0, 2).Draw(t, "action")),
		Source:  rapid.SampledFrom([]string{"", "dlq"}).Draw(t, "source"),
	}
}

func anyMessage(t *rapid.T) *message.Message {
	return stamped(rapid.Bool().Draw(t, "accepted"), rapid.SliceOfN(rapid.Custom(anyEvent), 0, 40).Draw(t, "events"))
}

func stamped(accepted bool, events []message.Event) *message.Message {
	for i := range events {
		events[i].At = tick * message.Instant(i+1)
	}
	return &message.Message{Envelope: message.Envelope{At: 1, Accepted: accepted}, Events: events}
}

func requireSame(t *rapid.T, want, got message.Summary) {
	if !slices.Equal(want.Legs, got.Legs) || !slices.Equal(want.Publishes, got.Publishes) || !slices.Equal(want.Compensations, got.Compensations) {
		t.Fatalf("the summary changed\nwant %+v\n got %+v", want, got)
	}
}

func TestDeriveForgetsThePreviousMessage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		reused, m := anyMessage(t).Summary(), anyMessage(t)
		reused.Derive(m)
		requireSame(t, m.Summary(), reused)
	})
}

func TestAnyEventsGiveASoundSummary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		summary := anyMessage(t).Summary()
		for i, leg := range summary.Legs {
			switch {
			case leg.State.String() == "", leg.State > summary.State(), summary.Leg(leg.Queue) != &summary.Legs[i]:
				t.Fatalf("leg %+v does not fit in %+v", leg, summary)
			case leg.State <= message.StateKilled && (leg.Held || leg.SendState != message.SendNone || leg.RetryAt != 0):
				t.Fatalf("a finished leg has work left: %+v", leg)
			}
		}
	})
}

// A held message that nothing will send, and that no list of failures shows, is as good as lost.
func TestHeldPublishIsNeverForgotten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := anyMessage(t)
		m.Accepted = true
		for i := range m.Events {
			m.Events[i].Flags &^= message.NoConfirm
		}
		m.Events = slices.DeleteFunc(m.Events, func(e message.Event) bool {
			return e.Queue == "" && e.Kind >= message.Delivered && e.Kind <= message.DeadLettered
		})
		summary := m.Summary()
		if publish := summary.Leg(""); publish != nil && publish.Held && publish.SendState == message.SendNone && !publish.Failed() {
			t.Fatalf("forgotten: %+v", publish)
		}
	})
}

func TestFoldRepeatsKeepsTheSummary(t *testing.T) {
	loop := rapid.Custom(func(t *rapid.T) (events []message.Event) {
		refusal := anyEvent(t)
		refusal.Kind = rapid.SampledFrom([]message.Kind{message.Requeued, message.Rejected, message.Consumed, message.Retried}).Draw(t, "refusal")
		for range rapid.IntRange(1, 150).Draw(t, "rounds") {
			events = append(events, message.Event{Kind: message.Redelivered, Queue: refusal.Queue}, refusal)
		}
		return append(events, rapid.SliceOfN(rapid.Custom(anyEvent), 0, 3).Draw(t, "after")...)
	})
	rapid.Check(t, func(t *rapid.T) {
		m := stamped(false, slices.Concat(rapid.SliceOfN(loop, 3, 8).Draw(t, "loops")...))
		want, total := m.Summary(), len(m.Events)
		m.FoldRepeats()
		requireSame(t, want, m.Summary())
		for _, e := range m.Events {
			total -= 1 + e.Repeats
		}
		if total != 0 {
			t.Fatalf("%d events are not accounted for", total)
		}
	})
}

func TestFoldRepeatsBoundsALoop(t *testing.T) {
	const rounds = 5000
	whole := timeline(t, "sent, acked"+strings.Repeat(", redelivered @q, requeued @q =boom", rounds))
	var m message.Message
	for _, e := range whole.Events {
		m.Events = append(m.Events, e)
		m.FoldRepeats()
	}
	summary := m.Summary()
	if len(m.Events) > 70 || summary.Lead().Deliveries != rounds {
		t.Errorf("%d events count %d deliveries", len(m.Events), summary.Lead().Deliveries)
	}
	if !reflect.DeepEqual(m.Events[:10], whole.Events[:10]) || m.Events[len(m.Events)-1] != whole.Events[len(whole.Events)-1] {
		t.Error("the ends of the history changed")
	}
}
