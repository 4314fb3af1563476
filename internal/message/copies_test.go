package message_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tracker/tracker/internal/message"
)

func TestMessagesThatShareALegKeepTheirOwnOutcomes(t *testing.T) {
	const (
		aFails = "delivered @q ~a, rejected @q ~a, "
		bFails = "delivered @q ~b, rejected @q ~b, "
		aWorks = "delivered @q ~a, consumed @q ~a, "
		bWorks = "delivered @q ~b, consumed @q ~b, "
	)
	var many strings.Builder
	for i := range 50 {
		fmt.Fprintf(&many, "delivered @q ~%d, consumed @q ~%[1]d, ", i)
	}
	for name, c := range map[string]struct {
		steps, want string
		// replayable means that the leg still offers the message's own body.
		replayable bool
	}{
		"another's success after a failure":    {aFails + bWorks, "rejected @q", false},
		"both in hand at once":                 {"delivered @q ~a, delivered @q ~b, rejected @q ~a final, consumed @q ~b", "dead @q", false},
		"another's requeue and retry":          {aFails + "delivered @q ~b, requeued @q ~b, redelivered @q ~b, retried @q ~b", "rejected @q", false},
		"a final rejection":                    {"delivered @q ~a, rejected @q ~a final, " + bWorks, "dead @q", false},
		"its own later success":                {aFails + bWorks + aWorks, "consumed @q", false},
		"one of two failures heals":            {aFails + bFails + aWorks, "rejected @q", false},
		"both heal, in hand at once":           {aFails + bFails + "delivered @q ~a, delivered @q ~b, consumed @q ~a, consumed @q ~b", "consumed @q", false},
		"the message's own failure":            {"delivered @q, rejected @q, " + aWorks, "rejected @q", true},
		"its own failure after another's":      {aFails + "delivered @q, rejected @q", "rejected @q", true},
		"its own success":                      {aFails + "delivered @q, consumed @q", "rejected @q", false},
		"custody of its own letter":            {aWorks + "dead-lettered @q, " + bFails + bWorks, "rejected @q held", true},
		"custody of a letter beside a failure": {aFails + "dead-lettered @q ~b, " + aWorks, "dead @q held", false},
		"a kill":                               {aFails + "killed @q, " + bWorks, "killed @q", false},
		"a replay starts afresh":               {aFails + "dead-lettered @q ~a, replayed @q, sent @q, acked @q, delivered @q, consumed @q", "consumed @q", false},
		"a success amid a folded history":      {aFails + many.String() + aWorks + many.String(), "consumed @q", false},
		"a failure amid a folded history":      {many.String() + aFails + many.String(), "rejected @q", false},
		"successes alone leave the body be":    {aWorks + bWorks, "consumed @q", true},
	} {
		t.Run(name, func(t *testing.T) {
			m := timeline(t, "sent, acked, "+strings.TrimSuffix(c.steps, ", "))
			m.Content = message.ContentRef{Offset: 1, BodySize: 1}
			if m.FoldRepeats(); len(m.Events) > 64 {
				t.Errorf("%d events are kept", len(m.Events))
			}
			s := m.Summary()
			if got := describeLegs(s); got != c.want || s.Lead().Copy.Content.Stored() != c.replayable {
				t.Errorf("got %q with the content %+v, want %q, replayable: %v", got, s.Lead().Copy.Content, c.want, c.replayable)
			}
		})
	}
}

func TestASharedLegHasFailedWhileAnyOfItsBodiesHas(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		steps, inHand, failed := []string{"sent", "acked"}, map[string]bool{}, map[string]bool{}
		step := func(body string) {
			kind := "delivered"
			if inHand[body] {
				kind = rapid.SampledFrom([]string{"consumed", "rejected"}).Draw(rt, "answer")
				failed[body] = kind == "rejected"
			}
			steps, inHand[body] = append(steps, kind+" @q "+body), !inHand[body]
		}
		bodies := []string{"~a", "~b", "~c", ""}
		for _, body := range rapid.SliceOfN(rapid.SampledFrom(bodies), 1, 120).Draw(rt, "bodies") {
			step(body)
		}
		want := message.StateConsumed
		for _, body := range bodies {
			if inHand[body] {
				step(body)
			}
			if failed[body] {
				want = message.StateRejected
			}
		}
		m := timeline(t, strings.Join(steps, ", "))
		if m.FoldRepeats(); new(m.Summary()).State() != want {
			rt.Fatalf("%q gives %s, want %s", steps, describeLegs(m.Summary()), want)
		}
	})
}
