package stuck_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// shop sends every order to billing and shipping. With its thresholds, whatever stands still is stuck.
type shop struct {
	*rig.Tapped
	*stuck.Service
	t         *testing.T
	publisher *amqp.Channel
}

func newShop(t *testing.T, bindThroughTap bool) shop {
	t.Parallel()
	r := rig.StartTapped(t)
	thresholds := stuck.Thresholds{Undelivered: time.Microsecond, Unanswered: time.Microsecond}
	s := shop{r, stuck.New(r.Ledger, r.Checkup.Topology, r.Publisher, r.Replays, stuck.Options{Thresholds: thresholds}), t, r.Client("shop")}
	r.Run(s.Run)
	r.VHost.DeclareExchange("orders", "topic")
	binder := s.publisher
	if !bindThroughTap {
		binder = r.VHost.Channel()
	}
	for _, queue := range []string{"billing", "shipping"} {
		r.VHost.DeclareQueue(queue, nil)
		r.OK(binder.QueueBind(queue, "order.*", "orders", false, nil))
	}
	return s
}

func (s shop) order(ids ...string) { s.Confirmed(s.publisher, "orders", "order.created", ids...) }

// drain has an observed consumer ack some messages, and leave.
func (s shop) drain(queue string, n int) {
	ch := s.Client(queue + "-1")
	deliveries := s.Consume(ch, queue, 10)
	for range n {
		s.OK(s.Next(deliveries).Ack(false))
	}
	s.OK(ch.Close())
}

func (s shop) pass(thresholds stuck.Thresholds) (*stuck.Report, string) {
	s.OK(s.Ledger.Sync(s.t.Context()))
	report, err := s.Look(s.t.Context(), thresholds)
	s.OK(err)
	var parts []string
	for _, g := range report.Groups {
		part := fmt.Sprint(g.Name, " ", g.Kind, " ", g.Count)
		for _, leg := range g.Legs[:min(len(g.Legs), 3)] {
			part += fmt.Sprint(" ", leg.Item.MessageID, ":", leg.Basis)
		}
		parts = append(parts, part)
	}
	for _, u := range report.Unjudged {
		parts = append(parts, u.Name+"? "+u.Why)
	}
	return report, strings.Join(parts, "; ")
}

func (s shop) await(want string) (report *stuck.Report) {
	s.t.Helper()
	var got string
	defer func() {
		if got != want {
			s.t.Log("found:", got)
		}
	}()
	testkit.Eventually(s.t, "the report "+want, func() bool { report, got = s.pass(stuck.Thresholds{}); return got == want })
	return report
}

// wantNow checks once, without waiting: a message must never be called stuck, even for a moment.
func (s shop) wantNow(thresholds stuck.Thresholds, want string) {
	s.t.Helper()
	if _, got := s.pass(thresholds); got != want {
		s.t.Errorf("found %q, want %q", got, want)
	}
}

func (s shop) sendCopy(report *stuck.Report, leg *stuck.Leg) error {
	_, err := s.SendCopy(s.t.Context(), actor.Actor{Name: "ada"}, stuck.Copy{ID: leg.Item.ID, Queue: leg.Queue, AsOf: report.Version})
	return err
}

func TestUndeliveredInOneQueueOfTwo(t *testing.T) {
	s := newShop(t, true)
	s.drain("billing", 0)
	s.order("1", "2")
	s.Confirmed(s.publisher, "orders", "refund", "elsewhere")
	s.drain("shipping", 2)
	report := s.await("billing undelivered 2 1:inferred 2:inferred")
	s.wantNow(stuck.Thresholds{Undelivered: time.Hour}, "")

	first := &report.Groups[0].Legs[0]
	s.OK(s.sendCopy(report, first))
	if err := s.sendCopy(report, first); !errors.As(err, new(*refusal.Error)) {
		t.Errorf("a second click gave %v", err)
	}
	s.await("billing undelivered 2 2:inferred 1:seen")
	if billing, shipping := s.VHost.Depth("billing"), s.VHost.Depth("shipping"); billing != 3 || shipping != 0 {
		t.Errorf("billing has %d and shipping %d", billing, shipping)
	}
	if leg := s.Get(first.Item.ID).Summary.Leg("shipping"); leg == nil || leg.State != message.StateConsumed {
		t.Errorf("shipping's leg became %+v", leg)
	}
	s.drain("billing", 3)
	s.await("")
	s.Await(first.Item.ID, message.StateConsumed)
}

func TestAnotherConsumerGetsTheCopyOfAHeldMessage(t *testing.T) {
	s := newShop(t, true)
	s.order("1")
	s.Next(s.Consume(s.Client("hung"), "billing", 1))
	report := s.await("billing unanswered 1 1:seen")
	s.OK(s.sendCopy(report, &report.Groups[0].Legs[0]))
	s.drain("billing", 1)
	s.await("")
	s.Await(report.Groups[0].Legs[0].Item.ID, message.StateConsumed)
}

func TestUnknownQueueGetsNoCopy(t *testing.T) {
	s := newShop(t, false)
	s.order("1")
	s.drain("billing", 1)
	s.order("2")
	report := s.await("billing undelivered 1 2:unknown")
	leg := &report.Groups[0].Legs[0]
	plan, err := s.Plan(t.Context(), stuck.Undelivered, leg)
	s.OK(err)
	if err := s.sendCopy(report, leg); plan.Obstacle != stuck.QueueUnknown || err == nil || len(s.Get(leg.Item.ID).Events) != 2 {
		t.Errorf("the obstacle is %q, and the click gave %v", plan.Obstacle, err)
	}
}

func TestUnobservedConsumersAreNeverStuck(t *testing.T) {
	s := newShop(t, true)
	s.order("1")
	s.wantNow(stuck.Thresholds{}, "")
	s.drain("billing", 1)

	// billing's consumer moves off the tap. It takes one order, and holds it while another waits.
	direct := s.VHost.Channel()
	deliveries := s.Consume(direct, "billing", 1)
	s.order("2", "3")
	held := s.Next(deliveries)
	s.wantNow(stuck.Thresholds{}, "billing? it has a consumer that Tracker does not observe")
	s.OK(held.Ack(false))
	s.OK(s.Next(deliveries).Ack(false))
	s.OK(direct.Close())

	// Of the next three, one is taken by a basic.get, which the broker does not count as a consumer.
	s.order("4", "5", "6")
	_, _, err := s.VHost.Channel().Get("billing", true)
	s.OK(err)
	s.wantNow(stuck.Thresholds{}, "billing undelivered 2 5:inferred 6:inferred")
	_, err = s.publisher.QueuePurge("billing", false)
	s.OK(err)
	s.wantNow(stuck.Thresholds{}, "")
}

func TestUnansweredLoopingAndGaps(t *testing.T) {
	s := newShop(t, true)
	s.order("1")
	holder := s.Client("billing-7")
	s.Next(s.Consume(holder, "billing", 1))
	if got := s.await("billing unanswered 1 1:seen").Groups[0].Legs[0].Holder; !strings.HasPrefix(got, "billing-7 (") {
		t.Errorf("the holder is %q", got)
	}
	s.OK(holder.Close())
	s.await("billing undelivered 1 1:seen")

	deliveries := s.Consume(s.Client("billing-8"), "billing", 1)
	for range 8 {
		s.OK(s.Next(deliveries).Nack(false, true))
	}
	last := s.Next(deliveries)
	s.wantNow(stuck.Thresholds{Unanswered: time.Hour}, "billing looping 1 1:seen")
	s.wantNow(stuck.Thresholds{Unanswered: time.Hour, Deliveries: 11}, "")

	s.order("2")
	s.await("billing undelivered 1 2:inferred; billing unanswered 1 1:seen")
	s.Ledger.NoteGap(s.Ledger.Now(), s.Ledger.Now(), "a test")
	const ready, held = "billing? the broker has messages ready in it that may be from before the last gap in the record",
		"billing? a consumer may still hold messages from before the last gap in the record"
	s.wantNow(stuck.Thresholds{}, ready+"; "+held)
	s.order("3")
	if report := s.await("billing undelivered 1 3:inferred; " + ready + "; " + held); report.InDoubt() != 1 {
		t.Errorf("%d queues are in doubt", report.InDoubt())
	}
	s.OK(last.Ack(false))
	second := s.Next(deliveries)
	s.await("billing undelivered 1 3:inferred; billing unanswered 1 2:seen")
	s.OK(second.Ack(false))
	s.OK(s.Next(deliveries).Ack(false))
	s.await("")
}

func TestAGapLeavesAnIdleQueueInDoubtUntilItIsEmpty(t *testing.T) {
	s := newShop(t, true)
	s.drain("billing", 0)
	s.order("1")
	s.await("billing undelivered 1 1:inferred")
	s.Ledger.NoteGap(s.Ledger.Now(), s.Ledger.Now(), "a test")
	// As after a crash, nothing is remembered of earlier looks.
	s.Service = stuck.New(s.Ledger, s.Checkup.Topology, s.Publisher, s.Replays, stuck.Options{Thresholds: s.Thresholds()})
	s.Rig.Run(s.Run)
	if report, got := s.pass(stuck.Thresholds{}); report.InDoubt() != 1 || len(report.Groups) > 0 {
		t.Errorf("found %q", got)
	}
	_, err := s.publisher.QueuePurge("billing", false)
	s.OK(err)
	s.wantNow(stuck.Thresholds{}, "")
}

// record writes confirmed publishes that never went near the broker.
func record(l *ledger.Ledger, vhost, key string, n int) {
	for range n {
		at := l.Now()
		id := l.NewID(at)
		l.Record(ledger.Entry{
			ID: id, Envelope: &message.Envelope{At: at, VHost: vhost, Copy: message.Copy{Exchange: "orders", RoutingKey: key}},
			Event: message.Event{Kind: message.Sent, At: at, Attempt: 1},
		}, ledger.Entry{ID: id, Event: message.Event{Kind: message.Acked, At: l.Now(), Attempt: 1}})
	}
}

func TestFindsOneBehindMoreThanALookReads(t *testing.T) {
	s := newShop(t, true)
	s.drain("billing", 0)
	record(s.Ledger, s.VHost.Name, "audit", stuck.ScanLimit+500)
	s.order("1")
	s.await("billing undelivered 1 1:inferred")
}

// BenchmarkLook has a million confirmed messages that nobody observes, on the exchange of an observed queue.
func BenchmarkLook(b *testing.B) {
	r := rig.StartTapped(b)
	r.VHost.DeclareExchange("orders", "topic")
	r.VHost.DeclareQueue("billing", nil)
	ch := r.Client("billing-1")
	r.OK(ch.QueueBind("billing", "order", "orders", false, nil))
	r.Consume(ch, "billing", 1)
	s := stuck.New(r.Ledger, r.Checkup.Topology, r.Publisher, r.Replays, stuck.Options{})
	r.Run(s.Run)
	for range 100 {
		record(r.Ledger, r.VHost.Name, "audit", 10_000)
		r.OK(r.Ledger.Sync(b.Context()))
	}
	pass := func(b *testing.B) {
		for b.Loop() {
			_, err := s.Look(b.Context(), stuck.Thresholds{Undelivered: time.Microsecond})
			r.OK(err)
		}
	}
	b.Run("healthy", pass)
	r.Confirmed(ch, "orders", "order", "1", "2")
	record(r.Ledger, r.VHost.Name, "audit", 100_000)
	r.OK(r.Ledger.Sync(b.Context()))
	b.Run("backlog", pass)
	report, err := s.Look(b.Context(), stuck.Thresholds{Undelivered: time.Microsecond})
	if err != nil || report.Total(stuck.Undelivered) != 1 {
		b.Errorf("the backlog was not found: %+v, %v", report, err)
	}
}
