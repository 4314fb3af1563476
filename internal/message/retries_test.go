package message_test

import (
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

func TestAChainOfRetriesIsOneLeg(t *testing.T) {
	for _, c := range []struct {
		steps, legs string
		deaths      int
	}{
		{"delivered @q, retried @q =boom", "retrying @q", 0},
		{"delivered @q, retried @q, rejected @q superseded, delivered @q, consumed @q", "consumed @q", 0},
		{"delivered @q, retried @q, delivered @q, rejected @q superseded, consumed @q", "consumed @q", 0},
		{"delivered @q, retried @q, delivered @q, dead-lettered @q =boom, rejected @q superseded", "dead @q held =boom", 1},
		{"delivered @q, consumed @q, retried @q after-answer", "retrying @q", 0},
		{"delivered @q, rejected @q final =no, retried @q after-answer =boom", "retrying @q", 0},
		{"delivered @q, retried @q, delivered @q, consumed @q, dead-lettered @q superseded", "consumed @q", 0},
		{"delivered @q, retried @q, returned @q of-retry =no-route", "dead @q =no-route", 1},
		{"delivered @q, retried @q, nacked @q of-retry =full, requeued @q superseded", "confirmed @q", 0},
		{"delivered @q, retried @q, nacked @q of-retry =full, retried @q =boom", "retrying @q", 0},
		{"delivered @q, dead-lettered @q =boom, retried @q after-answer", "dead @q held =boom", 1},
	} {
		s := timeline(t, c.steps).Summary()
		if legs := describeLegs(s); legs != c.legs || len(s.Deaths) != c.deaths || s.Lead().Deaths != c.deaths || s.Lead().WasConsumed != (s.State() == message.StateConsumed) {
			t.Errorf("%s: got %q after %d deaths, want %q after %d", c.steps, legs, len(s.Deaths), c.legs, c.deaths)
		}
	}
}

func TestARetryQueueWithAConsumerTakesOver(t *testing.T) {
	m := timeline(t, "delivered @q, retried @q =boom, delivered @q.slow, consumed @q.slow")
	m.Events[1].Target = "q.slow"
	if s := m.Summary(); s.State() != message.StateConsumed {
		t.Errorf("got %q", describeLegs(s))
	}
}

func TestAnEndlessChainHasABoundedHistory(t *testing.T) {
	const rounds = 2000
	var m message.Message
	for _, e := range timeline(t, "sent, acked"+strings.Repeat(", delivered @q, retried @q =boom, rejected @q superseded", rounds)).Events {
		m.Events = append(m.Events, e)
		m.FoldRepeats()
	}
	if s := m.Summary(); len(m.Events) > 70 || s.Lead().Deliveries != rounds {
		t.Errorf("%d events count %d deliveries", len(m.Events), s.Lead().Deliveries)
	}
}
