package capture_test

import (
	"bytes"
	"compress/gzip"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// These tests follow dead letters from a rejection, through capture and replay, back to their consumer.

// withDead captures messages that were rejected in work.
func withDead(t *testing.T, prepare func(*rig), messages ...amqp.Publishing) *rig {
	t.Helper()
	r := newRig(t)
	r.deadLettering(nil)
	if prepare != nil {
		prepare(r)
	}
	r.start("dlq")
	r.Publish("orders", "order.created", messages...)
	r.reject(len(messages))
	r.taken("dlq", len(messages))
	return r
}

// overflow dead-letters what waits in work, without a client having to read it.
func (r *rig) overflow(n int) {
	r.t.Helper()
	r.SetPolicy("overflow", "^work$", map[string]any{"max-length": 0})
	r.taken("dlq", n)
	_, err := r.Channel().QueueDelete("work", false, false, false)
	r.ok(err)
	r.Management("DELETE", "policies/"+r.Name+"/overflow", nil, nil)
	r.DeclareQueue("work", nil)
}

// collectRaw takes n messages with their exact headers.
func (r *rig) collectRaw(queue string, n int) (deliveries []link.Delivery) {
	r.t.Helper()
	dialer, err := link.NewDialer([]string{r.URL}, link.Options{})
	r.ok(err)
	connection, err := dialer.Dial(r.t.Context(), "", "test", nil)
	r.ok(err)
	defer connection.Close()
	arrived := make(chan link.Delivery, 100)
	channel, err := connection.Open(r.t.Context(), link.Handlers{Deliver: func(d link.Delivery) { arrived <- d }})
	r.ok(err)
	r.ok(channel.Consume(r.t.Context(), queue, "test"))
	testkit.Eventually(r.t, "messages in "+queue, func() bool { return len(arrived) >= n })
	for range n {
		deliveries = append(deliveries, <-arrived)
	}
	return deliveries
}

func TestAReplayReachesOnlyTheQueueThatFailed(t *testing.T) {
	r := withDead(t, func(r *rig) {
		for queue, key := range map[string]string{"shipping": "order.#", "audit": "audit"} {
			r.DeclareQueue(queue, nil)
			r.Bind(queue, "orders", key)
		}
	}, amqp.Publishing{Headers: amqp.Table{"CC": []any{"audit"}}})
	r.replay(replay.Request{})
	if got := [3]int{r.Depth("work"), r.Depth("shipping"), r.Depth("audit")}; got != [3]int{1, 1, 1} {
		t.Fatalf("work, shipping and audit have %v, want one each", got)
	}
	r.reject(1)
	r.taken("dlq", 2)
	r.replay(replay.Request{Via: message.ViaExchange})
	if got := [3]int{r.Depth("work"), r.Depth("shipping"), r.Depth("audit")}; got != [3]int{1, 2, 1} {
		t.Errorf("after a replay to the exchange they have %v, want 1, 2 and 1", got)
	}
}

func TestDyingAgainIsTheSameMessage(t *testing.T) {
	r := withDead(t, nil, numbered(1)...)
	for round := range 3 {
		job := r.replay(replay.Request{})
		if again := r.reject(1)[0]; again.RoutingKey != "order.created" || again.Headers["x-death"] != nil {
			t.Fatalf("the consumer saw the key %q and the headers %v", again.RoutingKey, again.Headers)
		}
		r.taken("dlq", round+2)
		r.awaitJob(job, "it to count as dead again", func(job ledger.Job) bool { return job.Outcomes[message.OutcomeDeadAgain] == 1 })
	}
	r.expect("work dead 0")
	if leg := r.items()[0].Summary.Lead(); leg.Deaths != 4 || leg.Attempt != 3 || !leg.Held || leg.Copy.Exchange != "orders" {
		t.Errorf("the leg is %+v, want 4 deaths, 3 attempts, held, and its own exchange", leg)
	}
}

func TestTheCanaryLearnsOfDeathsThroughCapture(t *testing.T) {
	r := withDead(t, nil, numbered(100)...)
	job, err := r.replays.Replay(t.Context(), actor.Actor{Name: "ada"}, replay.Request{Filter: ledger.Filter{State: message.StateDead}, Watch: time.Hour})
	r.ok(err)
	job = r.awaitJob(job, "the canary", func(job ledger.Job) bool { return job.Outcomes[message.OutcomeConfirmed] > 0 && job.Unsettled() == 0 })
	r.reject(job.Started)
	job = r.awaitJob(job, "a pause", func(job ledger.Job) bool { return job.State == ledger.JobPaused })
	if job.Started > 10 || len(r.items()) != 100 {
		t.Errorf("it sent %d, and the ledger has %d messages", job.Started, len(r.items()))
	}
}

func TestAnotherUsersMessageIsReplayedAmongTheRest(t *testing.T) {
	r := withDead(t, nil, numbered(5)...)
	alice, url := r.AddUser(testkit.Permissions{Write: ".*"})
	connection, err := amqp.Dial(url)
	r.ok(err)
	defer connection.Close()
	channel, err := connection.Channel()
	r.ok(err)
	r.ok(channel.PublishWithContext(t.Context(), "orders", "order.created", false, false, amqp.Publishing{UserId: alice}))
	r.reject(1)
	r.Publish("orders", "order.created", numbered(5)...)
	r.reject(5)
	r.taken("dlq", 11)

	preview, err := r.replays.Preview(t.Context(), replay.Request{Filter: ledger.Filter{State: message.StateDead}})
	r.ok(err)
	if !slices.ContainsFunc(preview.Changes, func(c replay.CommonChange) bool { return c.Field == "user_id" && c.From == alice && c.Count == 1 }) {
		t.Errorf("the preview shows %+v, without alice's user_id", preview.Changes)
	}
	if job := r.replay(replay.Request{}); job.Outcomes[message.OutcomeConfirmed] != 11 || r.Depth("work") != 11 {
		t.Errorf("the outcomes are %v, and work has %d", job.Outcomes, r.Depth("work"))
	}
}

func TestBodiesSurviveARestartAndAReplay(t *testing.T) {
	var every, zipped bytes.Buffer
	for b := range 256 {
		every.WriteByte(byte(b))
	}
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write(every.Bytes())
	testkit.OK(t, zipper.Close())
	sent := []amqp.Publishing{{Body: every.Bytes()}, {Body: zipped.Bytes(), ContentEncoding: "gzip"}, {}}
	r := withDead(t, nil, sent...)
	r.start("dlq")
	r.replay(replay.Request{})
	for i, got := range r.Collect("work", 3) {
		if !bytes.Equal(got.Body, sent[i].Body) || got.ContentEncoding != sent[i].ContentEncoding {
			t.Errorf("body %d came back as %q", i, got.Body)
		}
	}
}

func TestEveryHeaderTypeSurvives(t *testing.T) {
	r := newRig(t)
	r.deadLettering(nil)
	headers, err := wire.ParseTable([]byte("\x01tt\x01" + "\x01bb\xff" + "\x01BB\xff" + "\x01ss\xff\xfe" + "\x01uu\xff\xfe" +
		"\x01II\xff\xff\xff\xfd" + "\x01ii\xff\xff\xff\xfd" + "\x01ll\xff\x00\x00\x00\x00\x00\x00\x01" + "\x01LL\x00\x00\x00\x00\x00\x00\x00\x02" +
		"\x01ff\x3f\xc0\x00\x00" + "\x01dd\x3f\xf8\x00\x00\x00\x00\x00\x00" + "\x01DD\x02\x00\x00\x04\xd2" + "\x01SS\x00\x00\x00\x01\xff" +
		"\x01xx\x00\x00\x00\x01a" + "\x01VV" + "\x01TT\x00\x00\x00\x00\x65\x00\x00\x00" + "\x01FF\x00\x00\x00\x04\x01kB\x07" + "\x01AA\x00\x00\x00\x02B\x07"))
	r.ok(err)
	raw, err := wire.Properties{Headers: headers}.Append(nil)
	r.ok(err)
	publishRaw(t, r.VHost, "orders", "order.created", raw, nil)
	r.Publish("orders", "order.created", nearlyOversized(), amqp.Publishing{Body: []byte("plain")})
	r.start("dlq")
	r.overflow(3)
	r.replay(replay.Request{Via: message.ViaQueue, Target: "work"})

	got := r.collectRaw("work", 3)
	properties, err := wire.ParseProperties(got[0].Properties)
	r.ok(err)
	for _, field := range headers {
		// The broker itself may respell L as l.
		if value := properties.Headers.Get(field.Key); value != field.Value && (field.Key != "L" || value != wire.Int64(2)) || !properties.Headers.Has(field.Key) {
			t.Errorf("header %s came back as %s %s, want %s", field.Key, value.Type(), value, field.Value)
		}
	}
	if string(got[1].Body) != "huge" || string(got[2].Body) != "plain" {
		t.Errorf("the next two are %q and %q", got[1].Body, got[2].Body)
	}
}

func TestAnEasyNetQErrorIsReplayedUnwrapped(t *testing.T) {
	r := startErrors(t)
	r.DeclareQueue("work", nil)
	for round := range 2 { // The second wrapper holds the id that the first replay added.
		id := `"other":{"Type":1,"Value":null}`
		if round > 0 {
			id = `"x-tracker-id":{"Type":13,"Value":"` + r.items()[0].ID.String() + `"}`
		}
		r.Publish("", "errors", amqp.Publishing{Type: "EasyNetQ.SystemMessages.Error, EasyNetQ", Body: []byte(`{"Queue":"work","Exchange":"orders",
			"RoutingKey":"k","Exception":"bad","Message":"{\"id\":7}","BasicProperties":{"Type":"Order","Headers":{` + id + `,"tenant":{"Type":14,"Value":"YWNtZQ=="}}}}`)})
		if items := r.taken("errors", round+1); len(items) != 1 {
			t.Fatalf("the ledger has %d messages, want 1", len(items))
		}
		r.replay(replay.Request{})
		if got := r.Collect("work", 1)[0]; string(got.Body) != `{"id":7}` || got.Type != "Order" || got.Headers["tenant"] != "acme" || got.RoutingKey != "k" {
			t.Errorf("the consumer got %q of type %q with %v", got.Body, got.Type, got.Headers)
		}
	}
}

func TestAMangledXDeathIsKeptButNeverSent(t *testing.T) {
	r := startErrors(t)
	r.DeclareQueue("work", nil)
	r.Publish("", "errors",
		amqp.Publishing{Body: []byte("text"), Headers: amqp.Table{"x-death": "[{queue=work}]"}},
		amqp.Publishing{Body: []byte("count"), Headers: amqp.Table{"x-death": []any{amqp.Table{"count": "1", "queue": "work",
			"reason": "rejected", "time": time.Now(), "exchange": "", "routing-keys": []any{"work"}}}}})
	r.taken("errors", 2)
	r.expect("errors dead text unknown", "work dead count")
	if job := r.replay(replay.Request{}); job.Total != 1 {
		t.Errorf("the replay took %d, want only the one whose queue is known", job.Total)
	}
	job := r.replay(replay.Request{Via: message.ViaQueue, Target: "work"})
	got := r.Collect("work", 2)
	for _, delivery := range got {
		if _, has := delivery.Headers["x-death"]; has {
			t.Errorf("%s was sent with x-death", delivery.Body)
		}
	}
	// It fails again in the queue that the operator chose.
	got[1].Headers["NServiceBus.FailedQ"] = "work"
	r.Publish("", "errors", amqp.Publishing{Headers: got[1].Headers, Body: got[1].Body})
	r.awaitJob(job, "it to count as dead again", func(job ledger.Job) bool { return job.Outcomes[message.OutcomeDeadAgain] == 1 })
}

func TestAReplayMayGoRoundItsRetryQueueAgain(t *testing.T) {
	r := newRig(t)
	r.DeclareQueue("dlq", nil)
	r.DeclareQueue("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dlq"})
	r.DeclareQueue("wait", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work", "x-message-ttl": 1})
	r.start("dlq")
	r.Publish("", "wait", numbered(1)...)
	r.reject(1)
	r.taken("dlq", 1)
	r.expect("work dead 0")
	r.replay(replay.Request{})
	got := r.Collect("work", 1)[0]
	r.Publish("", "wait", amqp.Publishing{Headers: got.Headers, Body: got.Body})
	r.reject(1)
	r.taken("dlq", 2)
	r.expect("work dead 0")
}

func TestADeliveryLimitNamesItsQueue(t *testing.T) {
	r := newRig(t)
	r.DeclareQueue("dlq", quorum())
	r.DeclareQueue("work", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dlq"})
	r.start("dlq")
	r.Publish("", "work", numbered(1)...)
	channel := r.Channel()
	for range 2 {
		testkit.Eventually(t, "a delivery", func() bool {
			delivery, ok, err := channel.Get("work", false)
			return err == nil && ok && delivery.Reject(true) == nil
		})
	}
	if leg := r.taken("dlq", 1)[0].Summary.Lead(); leg.Queue != "work" || leg.Reason != "delivery_limit" {
		t.Errorf("the leg is %+v", leg)
	}
	r.replay(replay.Request{})
	if count, _ := r.Collect("work", 1)[0].Headers["x-delivery-count"].(int64); count != 0 {
		t.Errorf("the replay starts with %d deliveries", count)
	}
}

func TestHandingBackRestoresTheQueue(t *testing.T) {
	sent := numbered(30)
	for i := range sent {
		sent[i].Headers = amqp.Table{"CC": []any{"audit"}, "n": int16(i)}
	}
	r := withDead(t, func(r *rig) { r.DeclareQueue("audit", nil) }, sent...)
	handBack := replay.Request{Via: message.ViaSource, Filter: ledger.Filter{State: message.StateDead}}
	if job, err := r.replays.Replay(t.Context(), actor.Actor{Name: "ada"}, handBack); err == nil {
		t.Fatalf("%d were handed back into a running capture", job.Total)
	}
	items := r.items()
	r.ok(r.service.Stop(t.Context(), admin(), capture.Target{Queue: "dlq"}, "incident"))
	r.replay(handBack)
	r.start("dlq")
	r.await("dlq", capture.Stopped, "")
	for i, got := range r.collectRaw("dlq", len(sent)) {
		want := r.content(items[i].Summary.Lead())
		if !bytes.Equal(got.Body, want.Body) || !bytes.Equal(got.Properties, want.Properties) || got.RoutingKey != "order.created" {
			t.Fatalf("message %d came back as\n%q, want\n%q", i, got.Properties, want.Properties)
		}
	}
	if slices.ContainsFunc(r.items(), func(item *ledger.Item) bool { return item.Summary.Held() }) || r.Depth("audit")+r.Depth("work") != 0 {
		t.Error("the ledger still holds a message, or another queue got one")
	}
	if total, err := r.ledger.Total(t.Context()); err != nil || total.Compensations != 0 {
		t.Errorf("%d hand-backs count as compensation (%v)", total.Compensations, err)
	}
}
