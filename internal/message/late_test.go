package message_test

import (
	"testing"

	"github.com/tracker/tracker/internal/message"
)

func TestLateDeliveryLeavesANewerOutcome(t *testing.T) {
	const late = 2 // the position of the delivery
	for _, c := range []struct {
		steps    string
		rerouted bool
		legs     string
	}{
		{"redelivered @q, consumed @q, delivered @q, requeued @q", false, "consumed @q"},
		{"redelivered @q, consumed @q, redelivered @q, requeued @q", true, "consumed @q"},
		{"redelivered @q, rejected @q =no, delivered @q, requeued @q", false, "rejected @q =no"},
		{"redelivered @q, rejected @q final =no, redelivered @q, requeued @q", true, "dead @q =no"},
		{"redelivered @q, rejected @q final =no, delivered @q, consumed @q", false, "consumed @q"},
		{"delivered @q, rejected @q, delivered @q", true, "delivered @q"},
		{"delivered @q, requeued @q, redelivered @q", false, "delivered @q"},
	} {
		m := timeline(t, c.steps)
		if m.Events[late].Flags = message.Late; c.rerouted {
			m.Events[late].Copy = &message.Copy{Exchange: "retry"}
		}
		if legs := describeLegs(m.Summary()); legs != c.legs {
			t.Errorf("%s: got %q, want %q", c.steps, legs, c.legs)
		}
	}
}

func TestAFirstDeliveryThatIsSeenAfterItsRedeliveryIsTheOlder(t *testing.T) {
	for steps, want := range map[string]string{
		"redelivered @q, consumed @q, delivered @q, requeued @q":                              "consumed @q",
		"redelivered @q, requeued @q, redelivered @q, consumed @q, delivered @q, requeued @q": "consumed @q",
		"redelivered @q, consumed @q, delivered @q, rejected @q =no":                          "rejected @q =no",
		// The first delivery has been seen, so these are second copies.
		"delivered @q, requeued @q, redelivered @q, consumed @q, delivered @q": "delivered @q",
		"redelivered @q, consumed @q, delivered @q, requeued @q, delivered @q": "delivered @q",
	} {
		if legs := describeLegs(timeline(t, steps).Summary()); legs != want {
			t.Errorf("%s: got %q, want %q", steps, legs, want)
		}
	}
}
