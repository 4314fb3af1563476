package replay_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
)

func TestAWindowMeansTheQueuesOwnEvents(t *testing.T) {
	t.Parallel()
	r := rig.StartTapped(t)
	r.VHost.DeclareExchange("orders", "fanout")
	for _, queue := range []string{"billing", "shipping"} {
		r.VHost.DeclareQueue(queue, nil)
		r.VHost.Bind(queue, "orders", "")
	}
	ack := func(client, queue string, n, total int) {
		channel := r.Client(client)
		for range n {
			d, _, err := channel.Get(queue, false)
			r.OK(err)
			r.OK(d.Ack(false))
		}
		testkit.Eventually(t, "the acks", func() bool {
			r.OK(r.Ledger.Sync(t.Context()))
			return testkit.Must(r.Ledger.Total(t.Context())).Events[message.Consumed] == int64(total)
		})
	}
	since := r.Ledger.Now()
	r.Confirmed(r.Client("shop"), "orders", "k", make([]string, 30)...)
	ack("billing-v2", "billing", 10, 10)
	ack("shipper", "shipping", 30, 40)
	until := r.Ledger.Now()
	ack("billing-v21", "billing", 20, 60)

	for _, c := range []struct {
		ledger.Filter
		want int
	}{
		{ledger.Filter{Queue: "billing", Kind: message.Consumed, Since: since, Until: until}, 10},
		{ledger.Filter{Queue: "billing", State: message.StateConsumed, Since: since, Until: until}, 10},
		{ledger.Filter{Queue: "billing", Actor: "Billing-v2"}, 10},
		{ledger.Filter{Queue: "billing", Actor: "shipper"}, 0},
		{ledger.Filter{Queue: "billing", Actor: "shop"}, 30},
		{ledger.Filter{Kind: message.Consumed, Actor: "billing-v2"}, 10},
	} {
		p := testkit.Must(r.Replays.Preview(t.Context(), replay.Request{Filter: c.Filter, Duplicates: true}))
		if listed := testkit.Must(r.Ledger.List(t.Context(), c.Filter, 0, 100)); p.Total != c.want || len(listed.Items) != c.want {
			t.Errorf("%+v selects %d and lists %d, want %d", c.Filter, p.Total, len(listed.Items), c.want)
		}
	}
}

// work consumes a queue around Tracker, and rejects everything until it is cured.
func (s *shop) work(queue string, cured *atomic.Bool) {
	channel := s.Channel()
	deliveries := testkit.Must(channel.Consume(queue, "", false, false, false, false, nil))
	var working sync.WaitGroup
	s.t.Cleanup(func() { _ = channel.Close(); working.Wait() })
	working.Go(func() {
		for d := range deliveries {
			if cured.Load() {
				_ = d.Ack(false)
			} else {
				_ = d.Reject(false)
			}
		}
	})
}

func (s *shop) dieIn(queue string, n int) {
	for i := range n {
		s.Dead(publisher.Outgoing{RoutingKey: "k", Body: fmt.Append(nil, i)}, queue, "boom")
	}
}

func TestCanaryWatchesADeadLetterQueueThatIsNotCaptured(t *testing.T) {
	s := newShop(t)
	s.DeclareQueue("pay.dlq", nil)
	s.DeclareQueue("pay", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "pay.dlq"})
	s.Publish("", "pay.dlq", make([]amqp.Publishing, 50)...)
	s.dieIn("pay", 50)
	var cured atomic.Bool
	s.work("pay", &cured)
	if p := testkit.Must(s.Replays.Preview(t.Context(), withCanary(0))); len(p.Unwatched) > 0 {
		t.Errorf("the preview says that %v cannot be watched", p.Unwatched)
	}
	job := s.awaitRest(s.replay(withCanary(time.Second)).ID)
	if job.Started != 10 || !strings.Contains(job.Why, "pay.dlq has grown") {
		t.Fatalf("job: %+v", job)
	}
	testkit.Eventually(t, "the stage's dead letters", func() bool { return s.Depth("pay.dlq") == 60 })
	cured.Store(true)
	s.OK(s.Replays.Resume(t.Context(), s.who, job.ID))
	if job = s.awaitRest(job.ID); job.State != ledger.JobDone {
		t.Errorf("job: %+v", job)
	}
}

func TestCanaryThatSeesNothingAsksOnce(t *testing.T) {
	for _, why := range []string{"no dead-letter queue", "another consumer empties it", "the broker hides the queues", "it is full"} {
		t.Run(why, func(t *testing.T) {
			s := newShop(t)
			s.DeclareQueue("pay", nil)
			var cured atomic.Bool
			switch s.work("pay", &cured); why {
			case "another consumer empties it":
				s.DeclareQueue("pay.dlq", nil)
				s.work("pay.dlq", &cured)
			case "it is full":
				s.DeclareQueue("pay.dlq", amqp.Table{"x-max-length": int32(5)})
				s.Publish("", "pay.dlq", make([]amqp.Publishing, 5)...)
				var known topology.Map
				s.OK(known.Read(t.Context(), testkit.Must(management.New(s.ManagementURL, management.Options{}))))
				s.restart(rig.Options{Topology: &known})
			case "the broker hides the queues":
				s.DeclareQueue("pay.dlq", nil)
				relay := testkit.NewRelay(t, s.Addr)
				relay.GuardPassiveDeclares()
				_, address := s.AddUser(testkit.Permissions{Configure: `^tracker\.`, Write: ".*", Read: ".*"})
				s.Stop()
				s.Rig = rig.Start(t, rig.Options{URLs: []string{strings.Replace(address, s.Addr, relay.Addr(), 1)}}).AwaitPace(publisher.Prompt)
			}
			s.dieIn("pay", 130)
			if p := testkit.Must(s.Replays.Preview(t.Context(), withCanary(0))); len(p.Unwatched) != 1 || p.Unwatched[0].Queue != "pay" {
				t.Errorf("the preview says that %v cannot be watched", p.Unwatched)
			}
			job := s.awaitRest(s.replay(withCanary(200 * time.Millisecond)).ID)
			if job.Started != 10 || !strings.Contains(job.Why, "cannot see what became of the 10 sent to pay") {
				t.Fatalf("job: %+v", job)
			}
			s.OK(s.Replays.Resume(t.Context(), s.who, job.ID))
			if job = s.awaitRest(job.ID); job.Outcomes[message.OutcomeConfirmed] != 130 {
				t.Errorf("job: %+v", job)
			}
		})
	}
}

func TestCancelKeepsTheCanarysReason(t *testing.T) {
	s := newShop(t)
	s.dieIn("gone", 30)
	job := s.awaitRest(s.replay(withCanary(time.Hour)).ID)
	s.OK(s.Replays.Cancel(t.Context(), s.who, job.ID))
	if job = s.awaitRest(job.ID); !strings.HasPrefix(job.Why, "cancelled by on-call after a pause by the canary: more than a tenth of the last 10 sent could not be delivered: the queue") {
		t.Errorf("job: %+v", job)
	}
}

func TestAGroupKeepsItsAge(t *testing.T) {
	s := newShop(t)
	ids := s.die(2, "boom")
	oldest := func() (first message.Instant) {
		s.AwaitCount(message.StateDead, 2)
		facets := testkit.Must(s.Ledger.Facets(t.Context(), message.StateDead))
		if len(facets) != 1 {
			t.Fatalf("the facets are %+v", facets)
		}
		return facets[0].First
	}
	want := oldest()
	s.consume(func(int) []message.Event {
		return []message.Event{{Kind: message.DeadLettered, Source: "billing.dlq", Reason: "boom"}}
	})
	s.replay(byID(ids...))
	testkit.Eventually(t, "the deaths", func() bool { return s.Get(ids[1]).Summary.Lead().Deaths == 2 })
	if got := oldest(); got != want {
		t.Errorf("a replay made it younger by %v", got.Sub(want))
	}

	kill := testkit.Must(s.Replays.Kill(t.Context(), s.who, byID(ids...)))
	testkit.Must(s.Replays.Restore(t.Context(), s.who, byID(ids[0])))
	if kill = s.awaitRest(kill.ID); kill.Restored != 1 {
		t.Errorf("the kill: %+v", kill)
	}
	testkit.Must(s.Replays.UndoIn(t.Context(), s.who, nil, kill.ID))
	if got, kill := oldest(), s.awaitRest(kill.ID); got != want || kill.Restored != 2 {
		t.Errorf("an undone kill made it younger by %v: %+v", got.Sub(want), kill)
	}
}

func TestAJobSaysThatItWaitsForTheBroker(t *testing.T) {
	s := newShop(t)
	relay := testkit.NewRelay(t, s.Addr)
	relay.Refuse(true)
	s.Stop()
	s.Rig = rig.Start(t, rig.Options{URLs: []string{s.URLVia(relay.Addr())}})
	job := s.replay(byID(s.die(1, "boom")...))
	testkit.Eventually(t, "the reason", func() bool {
		s.Replays.Explain(&job)
		return strings.HasPrefix(job.Waiting, "the broker cannot be reached: ")
	})
}

func TestCanaryFindsTheDeadLetterQueueOfAnotherTarget(t *testing.T) {
	s := newShop(t)
	s.DeclareQueue("parked", nil)
	s.DeclareQueue("pay", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "parked"})
	s.work("pay", new(atomic.Bool))
	s.die(30, "boom")
	var known topology.Map
	s.OK(known.Read(t.Context(), testkit.Must(management.New(s.ManagementURL, management.Options{}))))
	request := withCanary(time.Hour)
	request.Via, request.Target = message.ViaQueue, "pay"
	job := testkit.Must(replay.New(s.Ledger, s.Publisher, replay.Options{Topology: &known}).Replay(t.Context(), s.who, request))
	s.Stop()
	s.Rig = rig.Start(t, s.Options)
	if job = s.awaitRest(job.ID); job.Started != 10 || !strings.Contains(job.Why, "parked has grown") {
		t.Errorf("job: %+v", job)
	}
}
