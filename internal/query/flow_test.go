package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/testkit"
)

func TestFlowJoinsOneOrderAndNoOther(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.index()
	s.add("a-placed", `{"order":1234,"customer":7}`, traceparent(trace))
	s.record(message.Envelope{MessageID: "b-traced", CorrelationID: "cart-1"}, content("{}", traceparent(trace)))
	asked := s.record(message.Envelope{MessageID: "c-correlated", CorrelationID: "cart-1"}, nil)
	child := s.record(message.Envelope{MessageID: "d-child", Parent: asked}, nil)
	s.record(message.Envelope{MessageID: "e-reply", CorrelationID: "d-child"}, nil)
	s.add("f-keyed", `{"order":"1234"}`)
	s.add("other-order", `{"order":999,"customer":7}`, traceparent(strings.Repeat("0", 32)))
	s.add("a-placed", `{"note":"the same message id, by chance"}`)

	for _, start := range [][2]string{{"order:1234", ""}, {"trace:" + trace, ""}, {"", child.String()}} {
		flow := testkit.Must(s.Flow(t.Context(), start[0], start[1]))
		if got := names(flow.Items); got != "a-placed b-traced c-correlated d-child e-reply f-keyed" || flow.Cut() || fmt.Sprint(flow.Wider) != "[{customer 7}]" {
			t.Errorf("from %v: %s, cut %v, wider %v", start, got, flow.Cut(), flow.Wider)
		}
	}
	if got := names(testkit.Must(s.Flow(t.Context(), "customer:7", "")).Items); !strings.Contains(got, "other-order") {
		t.Errorf("the customer has %s", got)
	}
}

func TestFlowSaysWhenItIsCutShort(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.record(message.Envelope{MessageID: "oldest-dead"}, content(`{"customer":1}`), message.Event{Kind: message.DeadLettered, Queue: "billing"})
	var last message.ID
	for i := range query.MaxFlow + 50 {
		s.record(message.Envelope{MessageID: fmt.Sprint(i), CorrelationID: "constant"}, content(fmt.Sprintf(`{"order":%d,"customer":1}`, i/2)))
		last = s.record(message.Envelope{Parent: last}, nil)
	}
	flow := testkit.Must(s.Flow(t.Context(), "order:7", ""))
	if names(flow.Items) != "14 15" || fmt.Sprint(flow.Crowded) != "[{customer 1} {correlation id constant}]" || !flow.Cut() {
		t.Errorf("a constant gave %s, and %v", names(flow.Items), flow.Crowded)
	}
	flow = testkit.Must(s.Flow(t.Context(), "customer:1", ""))
	if len(flow.Items) != query.MaxFlow || flow.Items[0].MessageID != "oldest-dead" || !flow.Cut() {
		t.Errorf("a common key gave %d messages, from %s", len(flow.Items), flow.Items[0].MessageID)
	}
	if flow = testkit.Must(s.Flow(t.Context(), "", last.String())); len(flow.Items) > query.MaxFlow || !flow.Full {
		t.Errorf("a long chain gave %d messages", len(flow.Items))
	}
}

func TestStepsFoldRetriesAndNameServices(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	type e = message.Event
	const unnamed = "guest at 10.0.0.2:4000"
	s.record(message.Envelope{MessageID: "placed"}, content(`{"order":1}`),
		e{Kind: message.Sent, Attempt: 1, Actor: "web (EU) (guest at [::1]:5000)"}, e{Kind: message.Acked, Attempt: 1},
		e{Kind: message.Delivered, Queue: "billing", Actor: unnamed + ", consumer a"}, e{Kind: message.Requeued, Queue: "billing", Reason: "busy"},
		e{Kind: message.Redelivered, Queue: "billing", Actor: unnamed + ", consumer a"}, e{Kind: message.Consumed, Queue: "billing"})
	s.record(message.Envelope{MessageID: "paid"}, content(`{"order":1}`),
		e{Kind: message.Sent, Attempt: 1, Actor: unnamed}, e{Kind: message.Acked, Attempt: 1},
		e{Kind: message.Delivered, Queue: "shipping", Actor: "packer"}, e{Kind: message.Rejected, Queue: "shipping", Flags: message.Final, Reason: "no box"},
		e{Kind: message.Replayed, Queue: "shipping", Actor: "ada"}, e{Kind: message.Sent, Queue: "shipping", Attempt: 1}, e{Kind: message.Acked, Queue: "shipping", Attempt: 1},
		e{Kind: message.Delivered, Queue: "shipping", Actor: "packer"}, e{Kind: message.Consumed, Queue: "shipping"})
	s.record(message.Envelope{MessageID: "letter"}, content(`{"order":1}`), e{Kind: message.DeadLettered, Queue: "mail", Reason: "bounced"})
	s.record(message.Envelope{MessageID: "lost"}, content(`{"order":1}`), e{Kind: message.Sent, Attempt: 1, Actor: "guest at 10.0.0.3:1"}, e{Kind: message.Nacked, Attempt: 1, Reason: "full"})

	var got []string
	for _, step := range testkit.Must(s.Flow(t.Context(), "order:1", "")).Steps() {
		got = append(got, fmt.Sprintf("%s %s|%s|%d %s %s|%v", step.Kind, step.Item.MessageID, step.Service, step.Tries, step.State, step.Error, step.Leg != nil))
	}
	if diff := cmp.Diff([]string{
		"publish placed|web (EU)|1 confirmed |false",
		"delivery placed|billing|2 consumed busy|true",
		"publish paid|billing|1 confirmed |false",
		"delivery paid|packer|1 dead no box|false",
		"replay paid|tracker|1 confirmed |false",
		"delivery paid|packer|1 consumed |true",
		"delivery letter|mail|0 dead bounced|true",
		"publish lost|guest at 10.0.0.3|1 dead full|true",
	}, got); diff != "" {
		t.Error(diff)
	}
}
