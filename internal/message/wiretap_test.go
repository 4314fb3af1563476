package message_test

import (
	"testing"

	"github.com/tracker/tracker/internal/message"
)

func TestRepublishesAndRollbacks(t *testing.T) {
	for _, c := range []struct {
		steps string
		// flag goes on the event at this position.
		at    int
		flag  message.Flags
		legs  string
		rated bool
	}{
		{"sent, nacked =full, acked", 2, message.Republished, "confirmed", true},
		{"sent, lost =cut, acked", 2, message.Republished, "confirmed", true},
		{"sent, returned =no-route, acked, acked", 3, message.Republished, "confirmed", true},
		{"sent, nacked =full, delivered @a, rejected @a final =boom, acked", 4, message.Republished, "dead @a =boom", true},
		{"sent, nacked =full, killed, acked", 3, message.Republished, "killed =full", true},
		{"sent, lost final =rollback", 1, message.RolledBack, "killed =rollback", false},
		{"sent, lost final =rollback, restored", 1, message.RolledBack, "dead =rollback", false},
	} {
		m := timeline(t, c.steps)
		m.Events[c.at].Flags |= c.flag
		s := m.Summary()
		if legs := describeLegs(s); legs != c.legs || s.Publishes[0].Rated != c.rated || s.Publishes[0].Answer != m.Events[1].Kind {
			t.Errorf("%s: got %q and %+v, want %q", c.steps, legs, s.Publishes, c.legs)
		}
	}
}

func TestLateRequeueLeavesTheNextHolder(t *testing.T) {
	for requeuer, want := range map[string]string{"first": "delivered @q", "second": "confirmed @q"} {
		m := timeline(t, "delivered @q, redelivered @q, requeued @q")
		m.Events[0].Actor, m.Events[1].Actor, m.Events[2].Actor = "first", "second", requeuer
		if legs := describeLegs(m.Summary()); legs != want {
			t.Errorf("requeued by the %s holder: got %q, want %q", requeuer, legs, want)
		}
	}
}
