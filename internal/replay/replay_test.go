package replay_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// shop has the queues billing and shipping, both bound to order.# on the exchange orders.
type shop struct {
	*rig.Rig
	*testkit.VHost
	t   *testing.T
	who actor.Actor
}

func newShop(t *testing.T) *shop {
	t.Helper()
	t.Parallel()
	vhost := testkit.NewVHost(t)
	vhost.DeclareExchange("orders", "topic")
	for _, queue := range []string{"billing", "shipping"} {
		vhost.DeclareQueue(queue, nil)
		vhost.Bind(queue, "orders", "order.#")
	}
	vhost.DeclareQueue("billing.dlq", nil)
	r := rig.Start(t, rig.Options{URLs: []string{vhost.URL}}).AwaitPace(publisher.Prompt)
	return &shop{r, vhost, t, actor.Actor{Name: "on-call", Source: "192.0.2.1"}}
}

// die records n orders as dead in billing.
func (s *shop) die(n int, reason string) (ids []message.ID) {
	for i := range n {
		ids = append(ids, s.Dead(publisher.Outgoing{Exchange: "orders", RoutingKey: "order.created", Body: fmt.Append(nil, i)}, "billing", reason))
	}
	return ids
}

func byID(ids ...message.ID) replay.Request { return replay.Request{Filter: ledger.Filter{IDs: ids}} }

func allDead() replay.Request {
	return replay.Request{Filter: ledger.Filter{State: message.StateDead}, Canary: new(false)}
}

func (s *shop) replay(r replay.Request) ledger.Job {
	s.t.Helper()
	job, err := s.Replays.Replay(s.Context(), s.who, r)
	s.OK(err)
	return job
}

func (s *shop) awaitJob(id message.ActionID, state ledger.JobState) (job ledger.Job) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint("the job to be ", state), func() bool {
		var err error
		job, err = s.Ledger.Job(s.t.Context(), id)
		s.OK(err)
		return job.State == state
	})
	return job
}

func wantRefusal(t *testing.T, err error, kind refusal.Kind, words string) {
	t.Helper()
	if refusal := (*refusal.Error)(nil); !errors.As(err, &refusal) || refusal.Kind != kind || !strings.Contains(refusal.Text, words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func TestReplayReachesOnlyTheQueueThatFailed(t *testing.T) {
	s := newShop(t)
	properties := rig.Header("x-death", "stale")
	properties.UserID, properties.Type = "alice", "order"
	id := s.Dead(publisher.Outgoing{Exchange: "orders", RoutingKey: "order.created", Properties: properties, Body: []byte{0, 255}}, "billing", "boom")

	item := s.Get(id)
	plan, err := s.Replays.Plan(t.Context(), item, item.Summary.Lead())
	s.OK(err)
	for _, field := range []string{"x-death", "user_id", "exchange", message.IDHeader} {
		if !slices.ContainsFunc(plan.Changes, func(c format.Change) bool { return c.Field == field }) {
			t.Errorf("the plan hides the change to %s: %+v", field, plan)
		}
	}
	request := byID(id)
	request.Reason = "fixed"
	job := s.awaitJob(s.replay(request).ID, ledger.JobDone)

	d := s.Collect("billing", 1)[0]
	if string(d.Body) != "\x00\xff" || d.RoutingKey != "order.created" || d.Exchange != plan.Exchange || d.Type != "order" || d.UserId != "" ||
		len(d.Headers) != 1 || d.Headers[message.IDHeader] != id.String() || s.Depth("shipping") != 0 {
		t.Errorf("delivery: %+v", d)
	}
	s.WantTimeline(id, "dead-lettered replayed sent acked")
	if e := s.Get(id).Events[1]; e.Actor != "on-call" || e.Reason != "fixed" || job.Source != "192.0.2.1" || job.Outcomes[message.OutcomeConfirmed] != 1 {
		t.Errorf("event %+v of job %+v", e, job)
	}
	for audited, err := range s.Ledger.AuditedLegs(t.Context(), job.ID) {
		if s.OK(err); audited.ID == id && audited.Queue == "billing" {
			return
		}
	}
	t.Error("the audit record does not list the message")
}

func TestSimultaneousClicksSendOnce(t *testing.T) {
	s := newShop(t)
	request := byID(s.die(1, "boom")...)
	request.AsOf = s.Ledger.Version(t.Context())
	results := make([]error, 8)
	var clicks sync.WaitGroup
	for i := range results {
		clicks.Go(func() { _, results[i] = s.Replays.Replay(t.Context(), s.who, request) })
	}
	clicks.Wait()
	if refused := slices.DeleteFunc(results, func(err error) bool { return !errors.As(err, new(*refusal.Error)) }); len(refused) != 7 {
		t.Errorf("%d of 8 clicks were refused", len(refused))
	}

	// A click from the same stale page must not send it again even after it has died again.
	id := request.Filter.IDs[0]
	s.Await(id, message.StateConfirmed)
	s.Ledger.Record(ledger.Entry{ID: id, Event: message.Event{Kind: message.DeadLettered, At: s.Ledger.Now(), Queue: "billing"}})
	_, err := s.Replays.Replay(t.Context(), s.who, request)
	wantRefusal(t, err, refusal.Conflict, "on-call replayed it")
	if actions, err := s.Ledger.Actions(t.Context(), ledger.ActionFilter{}, 10); err != nil || len(actions) != 1 || s.Depth("billing") != 1 {
		t.Errorf("actions %v, %v; depth %d", actions, err, s.Depth("billing"))
	}
}

func TestOtherRoutesByChoice(t *testing.T) {
	s := newShop(t)
	s.DeclareQueue("billing.dlq", nil)
	ids := s.die(3, "boom")
	back := s.Dead(publisher.Outgoing{RoutingKey: "billing", Properties: rig.Header("x-death", "kept")}, "billing", "boom")
	for _, request := range []replay.Request{
		{Filter: ledger.Filter{IDs: ids[:1]}, Via: message.ViaExchange},
		{Filter: ledger.Filter{IDs: ids[1:2]}, Via: message.ViaQueue, Target: "shipping"},
		{Filter: ledger.Filter{IDs: ids[2:]}, Edit: &message.Content{Body: []byte("edited")}},
		{Filter: ledger.Filter{IDs: []message.ID{back}}, Via: message.ViaSource},
	} {
		s.awaitJob(s.replay(request).ID, ledger.JobDone)
	}
	for queue, want := range map[string]string{"billing": "0 edited", "shipping": "0 1"} {
		if got := s.Collect(queue, 2); fmt.Sprintf("%s %s", got[0].Body, got[1].Body) != want {
			t.Errorf("%s got %s and %s, want %s", queue, got[0].Body, got[1].Body, want)
		}
	}
	if d := s.Collect("billing.dlq", 1)[0]; len(d.Headers) != 1 || d.Headers["x-death"] != "kept" {
		t.Errorf("handed back with %v", d.Headers)
	}
	if original, err := s.Ledger.Content(t.Context(), s.Get(ids[2]).Content); err != nil || string(original.Body) != "2" {
		t.Errorf("the original of the edit is %q, %v", original.Body, err)
	}

	_, err := s.Replays.Replay(t.Context(), s.who, byID(ids[2]))
	wantRefusal(t, err, refusal.Conflict, "confirmed")
	another := byID(ids[2])
	another.Duplicates = true
	s.replay(another)
	s.Collect("billing", 1)
}

func TestFailedReplayLeavesTheMessageDead(t *testing.T) {
	s := newShop(t)
	s.DeclareQueue("full", amqp.Table{"x-max-length": int32(0), "x-overflow": "reject-publish"})
	want := map[message.ID]string{
		s.Dead(publisher.Outgoing{RoutingKey: "key"}, "gone", "boom"):        "gone is not there",
		s.Dead(publisher.Outgoing{RoutingKey: "gone"}, "gone", "boom"):       "no queue gone",
		s.Dead(publisher.Outgoing{RoutingKey: "key"}, "full", "boom"):        "nack",
		s.Dead(publisher.Outgoing{RoutingKey: "billing"}, "billing", "boom"): "",
	}
	job := s.awaitJob(s.replay(allDead()).ID, ledger.JobDone)
	if job.Outcomes[message.OutcomeFailed] != 3 || s.Collect("billing", 1)[0].Exchange != "" {
		t.Errorf("job: %+v", job)
	}
	for id, words := range want {
		if leg := s.Get(id).Summary.Lead(); words != "" && (leg.State != message.StateDead || !leg.Held || leg.Reason != "boom" || !strings.Contains(leg.ReplayError, words)) {
			t.Errorf("want dead with %q: %+v", words, leg)
		}
	}
}

func TestMissingPermissionIsNamedBeforeAnythingIsDone(t *testing.T) {
	s := newShop(t)
	_, url := s.AddUser(testkit.Permissions{Write: ".*", Read: ".*"})
	s.Rig = rig.Start(t, rig.Options{URLs: []string{url}})
	id := s.die(1, "boom")[0]
	_, err := s.Replays.Replay(t.Context(), s.who, byID(id))
	wantRefusal(t, err, refusal.Conflict, "permission on the exchange tracker.replay.billing")
	s.WantTimeline(id, "dead-lettered")
}

func TestPreviewFreezesTheSet(t *testing.T) {
	s := newShop(t)
	s.die(30, "card 1 declined")
	s.die(2, format.ReasonExpired)
	request := replay.Request{Filter: ledger.Filter{State: message.StateDead, Queue: "billing"}}
	p, err := s.Replays.Preview(t.Context(), request)
	s.OK(err)
	if to := p.Destinations[0]; p.Total != 32 || !p.Canary || p.Expired != 2 || to.Queue != "billing" || *to.Broker != (publisher.Queue{Exists: true}) || p.Changes[0].Count != 32 {
		t.Errorf("preview: %+v", p)
	}
	late := s.die(1, "card 2 declined")[0]

	request.Expect, request.Canary, request.Key = &p.Total, new(false), "once"
	_, err = s.Replays.Replay(t.Context(), s.who, request)
	wantRefusal(t, err, refusal.Conflict, "selects 33, not the 32")
	request.AsOf = p.AsOf
	job := s.awaitJob(s.replay(request).ID, ledger.JobDone)
	if again := s.replay(request); again.ID != job.ID || s.Depth("billing") != 32 || s.Get(late).Summary.State() != message.StateDead {
		t.Errorf("jobs %d and %d sent %d", job.ID, again.ID, s.Depth("billing"))
	}
	request.First = 1
	_, err = s.Replays.Replay(t.Context(), s.who, request)
	wantRefusal(t, err, refusal.Conflict, "different request")
}

func TestKillAndUndo(t *testing.T) {
	s := newShop(t)
	ids := s.die(2500, "boom")
	first, err := s.Replays.Kill(t.Context(), s.who, byID(ids[0]))
	s.OK(err)
	rest, err := s.Replays.Kill(t.Context(), s.who, allDead())
	if s.OK(err); rest.Started != 2499 || rest.State != ledger.JobDone || s.Get(ids[1]).Summary.Held() {
		t.Errorf("kill: %+v", rest)
	}
	_, err = s.Replays.Replay(t.Context(), s.who, byID(ids[0]))
	wantRefusal(t, err, refusal.Conflict, "restore it first")

	_, err = s.Replays.UndoIn(t.Context(), s.who, nil, rest.ID)
	s.OK(err)
	s.AwaitCount(message.StateDead, 2499)
	if !s.Get(ids[1]).Summary.Held() || s.Get(ids[0]).Events[1].Action != first.ID {
		t.Error("the undo did not put things back as they were")
	}
	_, err = s.Replays.UndoIn(t.Context(), s.who, nil, rest.ID)
	wantRefusal(t, err, refusal.Conflict, "nothing to restore")
}

func TestKillStopsResendsAndRestoreResumesThem(t *testing.T) {
	s := newShop(t)
	s.Rig = rig.Start(t, rig.Options{URLs: s.URLs, Retry: "1h:1"})
	id := s.Send(publisher.Outgoing{RoutingKey: "later"})[0].ID
	due := s.Await(id, message.StateLost).Summary.Lead().RetryAt
	job, err := s.Replays.Kill(t.Context(), s.who, byID(id))
	s.OK(err)
	if backlogs, err := s.Ledger.Backlogs(t.Context()); err != nil || len(backlogs) > 0 {
		t.Errorf("after the kill, backlogs are %v, %v", backlogs, err)
	}
	_, err = s.Replays.UndoIn(t.Context(), s.who, nil, job.ID)
	if s.OK(err); s.Get(id).Summary.Lead().RetryAt != due {
		t.Error("the schedule did not come back")
	}
	s.DeclareQueue("later", nil)
	s.replay(byID(id))
	s.Collect("later", 1)
}

func TestInvalidRequestsAreRefusedByCause(t *testing.T) {
	s := newShop(t)
	s.die(2, "boom")
	for words, request := range map[string]replay.Request{
		"negative":     {First: -1},
		"rate":         {Rate: -1},
		"target queue": {Via: message.ViaQueue},
		"key has":      {Key: strings.Repeat("x", 256)},
		"one message":  {Edit: &message.Content{}},
	} {
		_, err := s.Replays.Replay(t.Context(), s.who, request)
		wantRefusal(t, err, refusal.Invalid, words)
	}
	s.AwaitCount(message.StateDead, 2)
}

func TestTwoPreviewsOfTheFirstFewSendThemOnce(t *testing.T) {
	s := newShop(t)
	s.die(6, "boom")
	request := allDead()
	request.First, request.AsOf = 3, s.Ledger.Version(t.Context())
	s.awaitJob(s.replay(request).ID, ledger.JobDone)
	_, err := s.Replays.Replay(t.Context(), s.who, request)
	wantRefusal(t, err, refusal.Conflict, "look again")
	s.AwaitCount(message.StateDead, 3)
}
