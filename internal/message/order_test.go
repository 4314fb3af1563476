package message_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tracker/tracker/internal/message"
)

// onNodes is timeline for steps that start with their node, such as "1 delivered @q".
func onNodes(t testing.TB, steps []string) *message.Message {
	t.Helper()
	var nodes []message.Node
	var plain []string
	for _, step := range steps {
		node, rest, _ := strings.Cut(strings.TrimSpace(step), " ")
		if n, err := strconv.Atoi(node); err == nil {
			nodes, step = append(nodes, message.Node(n)), rest
		}
		plain = append(plain, step)
	}
	m := timeline(t, strings.Join(plain, ","))
	for i := range m.Events {
		m.Events[i].Node, m.Events[i].Counter = nodes[i], int64(i+1)
	}
	return m
}

// life draws what can really happen to a message: it is published, and in each of its queues it is tried by
// consumers on any node, dies, is captured, killed, restored and replayed. Node 0 makes the claims.
func life(t *rapid.T) (steps []string) {
	anyNode := func() int { return rapid.IntRange(0, 3).Draw(t, "node") }
	add := func(node int, format string, args ...any) {
		steps = append(steps, fmt.Sprint(node, " ", fmt.Sprintf(format, args...)))
	}
	publisher := anyNode()
	add(publisher, "sent")
	add(publisher, "acked")
	for _, q := range []string{"a", "b"}[:rapid.IntRange(1, 2).Draw(t, "queues")] {
		for attempt := 0; ; attempt++ {
			consumer := anyNode()
			add(consumer, "delivered @%s #%d", q, attempt)
			for range rapid.IntRange(0, 2).Draw(t, "requeues") {
				add(consumer, "requeued @%s", q)
				consumer = anyNode()
				add(consumer, "redelivered @%s #%d", q, attempt)
			}
			end := rapid.SampledFrom([]string{"held by its consumer", "consumed", "given up", "rejected", "error queue"}).Draw(t, "end")
			switch end {
			case "consumed":
				add(consumer, "consumed @%s", q)
			case "given up":
				add(consumer, "rejected @%s final custody =boom", q)
			case "rejected":
				add(consumer, "rejected @%s =boom", q)
				add(0, "dead-lettered @%s after-rejection =rejected", q)
			case "error queue":
				add(consumer, "consumed @%s", q)
				add(0, "dead-lettered @%s =boom", q)
			}
			if end == "consumed" || end == "held by its consumer" {
				break
			}
			if rapid.Bool().Draw(t, "killed") {
				if add(0, "killed @%s", q); rapid.Bool().Draw(t, "stays killed") {
					break
				}
				add(0, "restored @%s", q)
			}
			if attempt == 3 || rapid.Bool().Draw(t, "stays dead") {
				break
			}
			add(0, "replayed @%s", q)
			add(0, "sent @%s #%d", q, attempt+1)
			add(0, "acked @%s #%d", q, attempt+1)
		}
	}
	return steps
}

// deliver gives a ledger the events in batches that come late, twice and out of order, from nodes whose clocks are wrong.
// The ledger derives the message after each batch, as a fold does.
func deliver(t *rapid.T, happened *message.Message) *message.Message {
	var batches [][]message.Event
	for node := range message.Node(4) {
		events := slices.DeleteFunc(slices.Clone(happened.Events), func(e message.Event) bool { return e.Node != node })
		for len(events) > 0 {
			n, drift := rapid.IntRange(1, len(events)).Draw(t, "batch"), rapid.Int64Range(-2e6, 2e6).Draw(t, "clock")
			for i := range n {
				events[i].At += 3e6 + message.Instant(drift)
			}
			for range rapid.IntRange(1, 2).Draw(t, "times") {
				batches = append(batches, events[:n])
			}
			events = events[n:]
		}
	}
	m := &message.Message{Envelope: happened.Envelope}
	for _, batch := range rapid.Permutation(batches).Draw(t, "arrival") {
		m.Events = append(m.Events, batch...)
		m.Summary()
	}
	return m
}

// outcome is all that a summary says, apart from times and the order of its lists.
func outcome(s message.Summary) []string {
	var lines []string
	for _, leg := range s.Legs {
		lines = append(lines, fmt.Sprintln(describeLegs(message.Summary{Legs: []message.Leg{leg}}), leg.Attempt, leg.Deliveries, leg.Deaths, leg.WasConsumed))
	}
	for _, c := range s.Compensations {
		lines = append(lines, fmt.Sprintln("replay", c.Queue, c.Action, c.Outcome))
	}
	for _, p := range s.Publishes {
		lines = append(lines, fmt.Sprintln("publish", p.Queue, p.Attempt, p.Answer))
	}
	return slices.Sorted(slices.Values(lines))
}

func TestNodesAgreeWithOneObserverHoweverBatchesArrive(test *testing.T) {
	rapid.Check(test, func(t *rapid.T) {
		steps := life(t)
		happened, observed := onNodes(test, steps), onNodes(test, steps)
		for i := range observed.Events {
			observed.Events[i].Node = 0
		}
		delivered := deliver(t, happened)
		if want, got := outcome(observed.Summary()), outcome(delivered.Summary()); !slices.Equal(want, got) || len(delivered.Events) != len(steps) {
			t.Fatalf("%q\nwant %q\n got %q", steps, want, got)
		}
	})
}

func TestAnyEventsGiveOneResultHoweverBatchesArrive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := anyMessage(t)
		for i := range m.Events {
			m.Events[i].Node, m.Events[i].Counter = message.Node(rapid.IntRange(0, 3).Draw(t, "node")), int64(i+1)
		}
		if got, want := outcome(deliver(t, m).Summary()), outcome(m.Summary()); !slices.Equal(want, got) {
			t.Fatalf("want %q\n got %q", want, got)
		}
	})
}

func TestEvidenceThatNamesNoAttempt(t *testing.T) {
	const replayed = "1 delivered @q, 1 rejected @q, 0 dead-lettered @q =boom, 0 replayed @q, 0 sent @q"
	for steps, want := range map[string]string{
		"0 dead-lettered @q =boom, 1 delivered @q, 1 consumed @q":                                "dead @q held =boom",
		"0 dead-lettered @q =boom, 1 delivered @q, 1 consumed @q, 1 delivered @q, 1 consumed @q": "dead @q held =boom",
		replayed + ", 0 acked @q, 1 delivered @q, 1 consumed @q":                                 "consumed @q",
		replayed + ", 2 redelivered @q, 2 consumed @q":                                           "pending @q held in-flight",
		replayed + ", 0 acked @q, 2 dead-lettered @q =again":                                     "dead @q held =again",
	} {
		m := onNodes(t, strings.Split(steps, ","))
		for i := range m.Events {
			m.Events[i].Version = message.Version(i + 1)
		}
		if got := describeLegs(m.Summary()); got != want {
			t.Errorf("%s: got %q, want %q", steps, got, want)
		}
	}
}

func TestLateEventGivesItsLegANewVersion(t *testing.T) {
	m := timeline(t, "delivered @a, delivered @b, rejected @a final, consumed @b, rejected @a reported =why")
	for i, version := range []message.Version{1, 1, 9, 2, 12} {
		m.Events[i].Version = version
	}
	if s := m.Summary(); s.Leg("a").Version != 9 || s.Leg("b").Version != 2 || m.Version() != 12 {
		t.Errorf("legs %+v, version %d", s.Legs, m.Version())
	}
}
