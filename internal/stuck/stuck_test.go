package stuck_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const unmoved = "messages were stuck in it, and no consumer has finished one since"

// shop sends every order to billing and shipping. With its thresholds, whatever stands still is stuck.
type shop struct {
	*rig.Tapped
	*stuck.Service
	t         *testing.T
	publisher *amqp.Channel
	// ignored is a queue that reports leave out.
	ignored string
}

func newShop(t *testing.T, bindThroughTap bool) shop {
	t.Parallel()
	r := rig.StartTapped(t)
	thresholds := stuck.Thresholds{Undelivered: time.Microsecond, Unanswered: time.Microsecond}
	s := shop{r, open(t, r, nil, stuck.Options{Thresholds: thresholds}), t, r.Client("shop"), "shipping"}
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

func open(t testing.TB, r *rig.Tapped, client *management.Client, options stuck.Options) *stuck.Service {
	poller := counts.NewPoller(testkit.Must(link.NewDialer(r.URLs, link.Options{})), client, r.Checkup.Topology)
	t.Cleanup(poller.Close)
	return testkit.Must(stuck.Open(t.Context(), r.Ledger, r.Checkup.Topology, poller, r.Replays, options))
}

// restart forgets all that has not been saved.
func (s *shop) restart() {
	s.Service = open(s.t, s.Tapped, nil, stuck.Options{Thresholds: s.Thresholds()})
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
	report, err := s.Check(s.t.Context())
	if s.OK(err); thresholds != (stuck.Thresholds{}) {
		report = testkit.Must(s.Look(s.t.Context(), thresholds))
	}
	var parts []string
	for _, g := range report.Groups {
		if g.Name == s.ignored || g.VHost != s.VHost.Name {
			continue
		}
		part := fmt.Sprint(g.Name, " ", g.Kind, " ", g.Count)
		for _, leg := range g.Legs[:min(len(g.Legs), 3)] {
			part += fmt.Sprint(" ", leg.Item.MessageID, ":", leg.Basis)
		}
		parts = append(parts, part)
	}
	for _, u := range report.Unjudged() {
		if u.Name != s.ignored && u.VHost == s.VHost.Name {
			parts = append(parts, u.Name+"? "+u.Why)
		}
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
	s.ignored = ""
	s.drain("billing", 0)
	s.order("1", "2")
	s.Confirmed(s.publisher, "orders", "refund", "elsewhere")
	s.drain("shipping", 2)
	report := s.await("billing undelivered 2 1:inferred 2:inferred")
	s.wantNow(stuck.Thresholds{Undelivered: time.Hour}, "billing? "+unmoved)

	first := &report.Groups[0].Legs[0]
	s.OK(s.sendCopy(report, first))
	if err := s.sendCopy(report, first); !errors.As(err, new(*refusal.Error)) {
		t.Errorf("a second click gave %v", err)
	}
	s.await("billing undelivered 3 2:inferred 1:seen")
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
	held := s.Next(s.Consume(s.Client("hung"), "billing", 1))
	report := s.await("billing unanswered 1 1:seen")
	s.OK(s.sendCopy(report, &report.Groups[0].Legs[0]))
	s.drain("billing", 1)
	s.Await(report.Groups[0].Legs[0].Item.ID, message.StateConsumed)
	s.wantNow(stuck.Thresholds{}, "billing unanswered 1 1:seen")
	s.OK(held.Ack(false))
	s.await("")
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

func TestWhatAnUnobservedConsumerMayHaveIsUnknown(t *testing.T) {
	s := newShop(t, true)
	s.order("1")
	s.drain("billing", 1)

	// billing's consumer moves off the tap. It takes one order, and holds it while another waits.
	direct := s.VHost.Channel()
	deliveries := s.Consume(direct, "billing", 1)
	s.order("2", "3")
	held := s.Next(deliveries)
	s.wantNow(stuck.Thresholds{}, "billing? it has a consumer that goes round the tap, so Tracker cannot see what is held")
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
	s.wantNow(stuck.Thresholds{Unanswered: time.Hour, Deliveries: 11}, "billing? "+unmoved)

	s.order("2")
	s.await("billing undelivered 1 2:inferred; billing unanswered 1 1:seen")
	s.Ledger.NoteGap(s.Ledger.Now(), s.Ledger.Now(), "a test")
	s.wantNow(stuck.Thresholds{}, "billing undelivered 1")
	s.wantNow(stuck.Thresholds{Undelivered: time.Hour}, "billing? "+unmoved)
	s.order("3")
	s.await("billing undelivered 2 3:inferred")
	s.OK(last.Ack(false))
	second := s.Next(deliveries)
	s.await("billing undelivered 1 3:inferred; billing unanswered 1 2:seen")
	s.OK(second.Ack(false))
	s.OK(s.Next(deliveries).Ack(false))
	s.await("")
}

func TestALoopWhoseConsumerHasLeftIsListedOnce(t *testing.T) {
	s := newShop(t, true)
	s.order("1")
	looper := s.Client("billing-1")
	deliveries := s.Consume(looper, "billing", 1)
	for range 10 {
		s.OK(s.Next(deliveries).Nack(false, true))
	}
	s.Next(deliveries)
	s.OK(looper.Close())
	testkit.Eventually(t, "the requeue", func() bool { return s.VHost.Depth("billing") == 1 })
	s.await("billing looping 1 1:seen")
	s.wantNow(stuck.Thresholds{}, "billing looping 1 1:seen")
}

func TestEveryHolderIsNamed(t *testing.T) {
	s := newShop(t, true)
	for _, name := range []string{"first", "second"} {
		deliveries := s.Consume(s.Client(name), "billing", 25)
		s.order(slices.Repeat([]string{name}, 25)...)
		for range 25 {
			s.Next(deliveries)
		}
	}
	holders := s.await("billing unanswered 50 first:seen second:seen first:seen").Groups[0].Holders
	if len(holders) != 2 || holders[1].Count != 25 || !strings.HasPrefix(holders[1].Name, "second (") {
		t.Errorf("the holders are %+v", holders)
	}
}

func TestAHungConsumerThatReconnectsKeepsItsClock(t *testing.T) {
	s := newShop(t, true)
	s.Service = open(t, s.Tapped, nil, stuck.Options{Thresholds: stuck.Thresholds{Undelivered: time.Hour, Unanswered: 2 * time.Second}})
	s.order("1")
	hung := s.Client("hung")
	s.Next(s.Consume(hung, "billing", 1))
	s.await("billing unanswered 1 1:seen")
	s.OK(hung.Close())
	s.restart()
	s.await("billing? " + unmoved)
	held := s.Next(s.Consume(s.Client("hung"), "billing", 1))
	s.wantNow(stuck.Thresholds{}, "billing unanswered 1 1:seen")
	s.OK(held.Ack(false))
	s.await("")
}

func TestADeliveryAfterACrashIsHeldThoughNoRequeueWasSeen(t *testing.T) {
	s := newShop(t, true)
	s.order("1")
	s.Next(s.Consume(s.Client("hung"), "billing", 1))
	id := s.await("billing unanswered 1 1:seen").Groups[0].Legs[0].Item.ID
	s.Ledger.NoteGap(s.Ledger.Now(), s.Ledger.Now(), ledger.GapCrash)
	s.restart()
	s.Ledger.Record(ledger.Entry{ID: id, Event: message.Event{Kind: message.Redelivered, At: s.Ledger.Now(), Queue: "billing", Actor: "hung again"}})
	s.wantNow(stuck.Thresholds{}, "billing unanswered 1 1:seen")
}

// managed gives the shop the management API.
func (s *shop) managed(options stuck.Options) {
	_, url := s.VHost.AddUser(testkit.Permissions{Configure: ".*", Read: ".*"}, "management")
	client := testkit.Must(management.New(strings.Replace(s.VHost.ManagementURL, "guest:guest@", "", 1), management.Options{AMQP: url}))
	s.Service = open(s.t, s.Tapped, client, options)
}

// awaitWhile does some work before each look.
func (s shop) awaitWhile(want string, work func()) {
	s.t.Helper()
	testkit.Eventually(s.t, "the report "+want, func() bool { work(); _, got := s.pass(stuck.Thresholds{}); return got == want })
}

func TestAHeldMessageThatLeavesTheTapIsNotClearedByOthers(t *testing.T) {
	s := newShop(t, true)
	s.managed(stuck.Options{Thresholds: stuck.Thresholds{Undelivered: time.Hour, Unanswered: time.Second}, Lag: time.Second})
	s.order("1")
	hung := s.Client("hung")
	s.Next(s.Consume(hung, "billing", 1))
	s.await("billing unanswered 1 1:seen")
	s.OK(hung.Close())
	deliveries := s.Consume(s.VHost.Channel(), "billing", 2)
	held := s.Next(deliveries)
	work := func() {
		s.order("later")
		s.OK(s.Next(deliveries).Ack(false))
	}
	s.awaitWhile("billing? messages were stuck in it, and a consumer that goes round the tap may hold them now", work)
	s.OK(held.Ack(false))
	s.await("")
}

func TestALoopRoundTheTapIsNotWell(t *testing.T) {
	s := newShop(t, false)
	const looping = "billing? its consumer goes round the tap and acks nothing that it gets, so messages may be looping"
	options := stuck.Options{Thresholds: stuck.Thresholds{Unanswered: time.Second}, Lag: time.Second}
	s.managed(options)
	s.VHost.Publish("", "billing", amqp.Publishing{})
	deliveries := s.Consume(s.VHost.Channel(), "billing", 1)
	held := s.Next(deliveries)
	s.awaitWhile(looping, func() {
		s.OK(held.Nack(false, true))
		held = s.Next(deliveries)
	})
	s.managed(options)
	if _, got := s.pass(stuck.Thresholds{}); got == "" {
		t.Error("it is well after a restart")
	}
	s.OK(held.Ack(false))
	s.await("")
}

func TestPublishesWithoutConfirmsToAQueueThatNobodyHasNamed(t *testing.T) {
	s := newShop(t, false)
	for range 3 {
		s.OK(s.publisher.Publish("", "billing", false, false, amqp.Publishing{MessageId: "m"}))
	}
	report := s.await("billing undelivered 3 m:inferred m:inferred m:inferred")
	if plan := testkit.Must(s.Plan(t.Context(), stuck.Undelivered, &report.Groups[0].Legs[0])); plan.Obstacle != stuck.Unconfirmed {
		t.Errorf("the obstacle is %q", plan.Obstacle)
	}
	s.VHost.DeclareExchange("elsewhere", "fanout")
	s.VHost.Bind("shipping", "elsewhere", "")
	s.Confirmed(s.publisher, "elsewhere", "", "lost from sight")
	if report, _ := s.pass(stuck.Thresholds{}); !strings.Contains(report.Coverage.Why, "published to elsewhere") {
		t.Errorf("the coverage is %+v", report.Coverage)
	}
}

func TestTheManagementAPIShowsWhatGoesRoundTheTap(t *testing.T) {
	s := newShop(t, false)
	user, url := s.VHost.AddUser(testkit.Permissions{}, "management")
	t.Log("as", user)
	client := testkit.Must(management.New(strings.Replace(s.VHost.ManagementURL, "guest:guest@", "", 1), management.Options{AMQP: url}))
	s.Service, s.ignored = open(t, s.Tapped, client, stuck.Options{Thresholds: s.Thresholds(), Lag: time.Second, Purpose: func(queue topology.Place) stuck.Purpose {
		return map[string]stuck.Purpose{"parked": stuck.Parking}[queue.Name]
	}}), ""
	s.VHost.DeclareQueue("parked", nil)
	s.VHost.DeclareQueue("later", amqp.Table{"x-message-ttl": int32(3_600_000), "x-dead-letter-exchange": "orders"})
	s.VHost.DeclareQueue("stream", amqp.Table{"x-queue-type": "stream"})
	for _, queue := range []string{"billing", "shipping", "parked", "later", "stream"} {
		s.VHost.Publish("", queue, make([]amqp.Publishing, 3)...)
	}
	s.Consume(s.VHost.Channel(), "shipping", 3)
	if holders := s.await("billing undelivered 3; shipping unanswered 3").Groups[1].Holders; holders[0].Name != stuck.UnobservedHolder {
		t.Errorf("the holders are %+v", holders)
	}
}

func TestWhatWaitedBeforeTheFirstLookIsOfUnknownAge(t *testing.T) {
	s := newShop(t, true)
	const undated = "billing? it has no consumer, and holds messages of unknown age that were there when Tracker first looked"
	purposes := map[string]stuck.Purpose{"parked": stuck.Parking}
	options := stuck.Options{Purpose: func(queue topology.Place) stuck.Purpose { return purposes[queue.Name] }}
	s.VHost.DeclareQueue("parked", nil)
	s.VHost.DeclareQueue("busy", nil)
	s.VHost.DeclareQueue("later", amqp.Table{"x-message-ttl": int32(3_600_000), "x-dead-letter-exchange": "orders"})
	s.VHost.DeclareQueue("stream", amqp.Table{"x-queue-type": "stream"})
	filled := []string{"billing", "busy", "parked", "later", "stream"}
	for _, queue := range filled {
		s.VHost.Publish("", queue, make([]amqp.Publishing, 3)...)
	}
	s.Next(s.Consume(s.Client("worker"), "busy", 1))
	s.managed(options)
	awaitReady := func(n int, queues ...string) {
		testkit.Eventually(t, "the counts", func() bool {
			report, _ := s.pass(stuck.Thresholds{})
			return len(queues) == len(slices.DeleteFunc(report.Queues, func(q stuck.Queue) bool {
				return q.VHost != s.VHost.Name || !slices.Contains(queues, q.Name) || q.Broker.Ready != n
			}))
		})
	}
	awaitReady(3, "billing", "parked", "later")
	awaitReady(2, "busy")

	t.Log("a start finds them, and so does a restart")
	for range 2 {
		s.managed(options)
		s.wantNow(stuck.Thresholds{}, undated)
		s.wantNow(stuck.Thresholds{}, undated)
	}

	t.Log("a capture of the first one leaves the rest as they were")
	purposes["billing"] = stuck.Captured
	s.wantNow(stuck.Thresholds{}, "")
	_, _, err := s.VHost.Channel().Get("billing", true)
	s.OK(err)
	awaitReady(2, "billing")
	delete(purposes, "billing")
	s.wantNow(stuck.Thresholds{}, undated)

	t.Log("those that Tracker saw arrive are known to be young")
	_, err = s.publisher.QueuePurge("billing", false)
	s.OK(err)
	awaitReady(0, "billing")
	s.VHost.Publish("", "billing", amqp.Publishing{})
	awaitReady(1, "billing")
	s.wantNow(stuck.Thresholds{}, "")
}

func TestARetryThatNeverComesBackIsNotWell(t *testing.T) {
	const lost = "billing? a retry that its consumer published has not come back from the delay queue, and may be lost"
	for name, c := range map[string]struct {
		queueTTL         int32
		messageTTL, want string
	}{
		"the queue's delay is past":   {queueTTL: 1, want: lost},
		"the delay queue is empty":    {messageTTL: "1", want: lost},
		"the queue's delay is long":   {queueTTL: 3_600_000},
		"the message's delay is long": {messageTTL: "3600000"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, true)
			settings := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "nowhere"}
			if c.queueTTL > 0 {
				settings["x-message-ttl"] = c.queueTTL
			}
			worker := s.Client("billing-1")
			testkit.Must(worker.QueueDeclare("billing.retry", true, false, false, false, settings))
			deliveries := s.Consume(worker, "billing", 1)
			s.order("1")
			d := s.Next(deliveries)
			s.OK(worker.Publish("", "billing.retry", false, false, amqp.Publishing{MessageId: d.MessageId, Headers: d.Headers, Body: d.Body, Expiration: c.messageTTL}))
			s.OK(d.Ack(false))
			id := testkit.Must(message.ParseID(d.Headers[message.IDHeader].(string)))
			s.Await(id, message.StateRetrying)
			if c.want == "" {
				testkit.Eventually(t, "the retry", func() bool { return s.VHost.Depth("billing.retry") == 1 })
				s.wantNow(stuck.Thresholds{}, "")
				s.wantNow(stuck.Thresholds{}, "")
				return
			}
			s.await(c.want)
			s.wantNow(stuck.Thresholds{Undelivered: time.Hour}, "")
			s.restart()
			s.await(c.want)
			testkit.Must(s.Replays.Replay(t.Context(), actor.Actor{Name: "ada"}, replay.Request{Filter: ledger.Filter{IDs: []message.ID{id}, Queue: "billing"}, Duplicates: true}))
			s.OK(s.Next(deliveries).Ack(false))
			s.await("")
		})
	}
}

func TestAQueueStaysStuckAcrossACrashUntilItIsEmpty(t *testing.T) {
	s := newShop(t, true)
	s.drain("billing", 0)
	s.order("1")
	s.await("billing undelivered 1 1:inferred")
	s.wantNow(stuck.Thresholds{}, "billing undelivered 1 1:inferred")
	s.Ledger.NoteGap(s.Ledger.Now(), s.Ledger.Now(), ledger.GapCrash)
	s.restart()
	s.wantNow(stuck.Thresholds{}, "billing undelivered 1")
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
	s := open(b, r, nil, stuck.Options{})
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
