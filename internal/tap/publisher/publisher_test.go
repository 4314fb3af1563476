package publisher_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
	"github.com/tracker/tracker/internal/wire"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// start gives a connected rig, and a vhost with the queue "q".
func start(t *testing.T, retry string) (*rig.Rig, *testkit.VHost) {
	t.Helper()
	vhost := testkit.NewVHost(t)
	vhost.DeclareQueue("q", nil)
	return rig.Start(t, rig.Options{URLs: []string{vhost.URL}, Retry: retry}).AwaitPace(publisher.Prompt), vhost
}

func waitAll(r *rig.Rig, futures []publisher.Future) {
	ctx := r.Context()
	for i := range futures {
		r.OK(futures[i].Wait(ctx))
	}
}

func wantUnconfirmed(t *testing.T, err error, state message.State, words string) {
	t.Helper()
	var unconfirmed *publisher.UnconfirmedError
	if !errors.As(err, &unconfirmed) || unconfirmed.State != state || !strings.Contains(unconfirmed.Reason, words) {
		t.Errorf("got %v, want %s with %q", err, state, words)
	}
}

func wantInOrder(t *testing.T, deliveries []amqp.Delivery) {
	t.Helper()
	for i, d := range deliveries {
		if string(d.Body) != fmt.Sprint(i) {
			t.Fatalf("message %d is %s", i, d.Body)
		}
	}
}

func TestDefaultsAndTimeline(t *testing.T) {
	t.Parallel()
	r, vhost := start(t, "")
	body := []byte("first")
	futures := r.Send(publisher.Outgoing{RoutingKey: "q", Body: body},
		publisher.Outgoing{Exchange: message.DefaultExchange, RoutingKey: "q", Properties: wire.Properties{MessageID: "mine", DeliveryMode: amqp.Transient}})
	waitAll(r, futures)

	got, id := vhost.Collect("q", 2), futures[0].ID
	if d := got[0]; string(d.Body) != "first" || d.DeliveryMode != amqp.Persistent || d.MessageId != id.String() || d.Headers[message.IDHeader] != id.String() {
		t.Errorf("first delivery: %+v", d)
	}
	if d := got[1]; d.DeliveryMode != amqp.Transient || d.MessageId != "mine" {
		t.Errorf("second delivery: %+v", d)
	}
	r.WantTimeline(id, "sent acked")
	if item := r.Get(id); item.Summary.Held() {
		t.Error("a confirmed message is still held")
	}
	child := r.Send(publisher.Outgoing{RoutingKey: "q", Properties: rig.Header(message.IDHeader, id.String())})
	if waitAll(r, child); r.Get(child[0].ID).Parent != id {
		t.Error("the id that a message carried is not its parent")
	}
}

func TestInvalidMessageRefusesTheWholeCall(t *testing.T) {
	t.Parallel()
	r, _ := start(t, "")
	long := strings.Repeat("x", 256)
	for words, bad := range map[string]publisher.Outgoing{
		"routing key":     {RoutingKey: long},
		"message_id":      {Properties: wire.Properties{MessageID: long}},
		"headers":         {Properties: rig.Header("big", strings.Repeat(long, 512))},
		"milliseconds":    {Properties: wire.Properties{Expiration: "5s"}},
		"direct reply-to": {Properties: wire.Properties{ReplyTo: "amq.rabbitmq.reply-to"}},
		"delivery mode":   {Properties: wire.Properties{DeliveryMode: 3}},
		"vhost":           {VHost: "other"},
	} {
		_, err := r.Publisher.Accept(t.Context(), "test", []publisher.Outgoing{{RoutingKey: "q"}, bad})
		if invalid := (*publisher.InvalidError)(nil); !errors.As(err, &invalid) || invalid.Index != 1 || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: %v", words, err)
		}
	}
	if listing, err := r.Ledger.List(t.Context(), ledger.Filter{}, 0, 1); err != nil || len(listing.Items) > 0 {
		t.Errorf("refused calls left %v, %v", listing.Items, err)
	}
}

func TestReturnIsResentOnScheduleAndThenDead(t *testing.T) {
	t.Parallel()
	r, _ := start(t, "10ms:1,20ms:1")
	futures := r.Send(publisher.Outgoing{RoutingKey: "q"}, publisher.Outgoing{Exchange: "amq.topic", RoutingKey: "nobody"}, publisher.Outgoing{RoutingKey: "q"})
	wantUnconfirmed(t, futures[1].Wait(r.Context()), message.StateLost, "NO_ROUTE")
	r.OK(errors.Join(futures[0].Wait(r.Context()), futures[2].Wait(r.Context())))
	if item := r.Await(futures[1].ID, message.StateDead); !item.Summary.Held() {
		t.Error("a dead publish is not held")
	}
	item := r.Get(futures[1].ID)
	if len(item.Summary.Publishes) != 3 || slices.ContainsFunc(item.Summary.Publishes, func(p message.Publish) bool { return p.Answer != message.Returned }) {
		t.Errorf("publishes: %+v", item.Summary.Publishes)
	}
}

func TestNackIsResentInPacedBatchesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	r, vhost := start(t, strings.Repeat("50ms:4,", 99))
	vhost.DeclareQueue("small", amqp.Table{"x-max-length": int32(10), "x-overflow": "reject-publish"})
	waitAll(r, r.Send(rig.Numbered("small", 0, 10)...))
	body := []byte("10")
	futures := r.Send(append([]publisher.Outgoing{{RoutingKey: "small", Body: body}}, rig.Numbered("small", 11, 9)...)...)
	clear(body)
	for i := range futures {
		wantUnconfirmed(t, futures[i].Wait(r.Context()), message.StateLost, "other queues may have it")
	}
	vhost.Collect("small", 10)
	r.AwaitCount(message.StateConfirmed, 20)
	if !slices.ContainsFunc(vhost.Collect("small", 10), func(d amqp.Delivery) bool { return string(d.Body) == "10" }) {
		t.Error("the re-sent bytes differ from those published")
	}

	var firstStep []message.Instant
	for i := range futures {
		for _, e := range r.Get(futures[i].ID).Events {
			if e.Kind == message.Resent && e.Step == 1 {
				firstStep = append(firstStep, e.At)
			}
		}
	}
	// Ten in batches of four take three passes, and two passes cannot come within one tick.
	if spread := slices.Max(firstStep).Sub(slices.Min(firstStep)); len(firstStep) != 10 || spread < 25*time.Millisecond {
		t.Errorf("%d first re-sends within %v", len(firstStep), spread)
	}
	total, err := r.Ledger.Total(t.Context())
	if r.OK(err); total.Compensated != 10 || total.CompensationLatency.Count != 10 || total.Confirmed != 20 || total.Rated != 20+total.Events[message.Nacked] {
		t.Errorf("tally: %+v", total)
	}
}

func TestBadPublishDiesAlone(t *testing.T) {
	t.Parallel()
	r, vhost := start(t, "10ms:100")
	messages := rig.Numbered("q", 0, 300)
	bad := map[int]string{50: "NOT_FOUND", 51: "NOT_FOUND", 150: "user_id"}
	messages = slices.Insert(messages, 50, publisher.Outgoing{Exchange: "missing"}, publisher.Outgoing{Exchange: "missing"})
	messages = slices.Insert(messages, 150, publisher.Outgoing{RoutingKey: "q", Properties: wire.Properties{UserID: "someone-else"}})
	futures := r.Send(messages...)
	for i := range futures {
		if err := futures[i].Wait(r.Context()); bad[i] != "" {
			wantUnconfirmed(t, err, message.StateDead, bad[i])
			r.WantTimeline(futures[i].ID, "sent lost")
		} else {
			r.OK(err)
		}
	}
	if wantInOrder(t, vhost.Collect("q", 300)); vhost.Depth("q") != 0 {
		t.Error("neighbours were sent twice")
	}
	testkit.Eventually(t, "the close reason", func() bool {
		notices, err := r.Ledger.Notices(t.Context(), 10)
		return err == nil && slices.ContainsFunc(notices, func(n ledger.Notice) bool { return strings.Contains(n.Text, "no exchange 'missing'") })
	})
}

func TestUnforeseenRefusalIsTracedToItsMessage(t *testing.T) {
	t.Parallel()
	r, vhost := start(t, "")
	vhost.DeclareExchange("doomed", "fanout")
	vhost.Bind("q", "doomed", "")
	waitAll(r, r.Send(publisher.Outgoing{Exchange: "doomed"}, publisher.Outgoing{RoutingKey: "q", Body: make([]byte, 100)}))
	vhost.Collect("q", 2)
	r.OK(vhost.Channel().ExchangeDelete("doomed", false, false))

	// Both look like messages that the broker has taken, so each closes the channel under its neighbours.
	for words, bad := range map[string]publisher.Outgoing{"NOT_FOUND": {Exchange: "doomed"}, "PRECONDITION_FAILED": {RoutingKey: "q", Properties: rig.Header("CC", "text")}} {
		futures := r.Send(slices.Insert(rig.Numbered("q", 0, 40), 20, bad)...)
		wantUnconfirmed(t, futures[20].Wait(r.Context()), message.StateDead, words)
		waitAll(r, futures[:20])
		waitAll(r, futures[21:])
		arrived := map[string]bool{}
		for _, d := range vhost.Collect("q", vhost.Depth("q")) {
			arrived[string(d.Body)] = true
		}
		if len(arrived) != 40 {
			t.Errorf("%s: %d of 40 neighbours arrived", words, len(arrived))
		}
	}
}

func TestUnusableVHostKillsNothingElse(t *testing.T) {
	t.Parallel()
	r, _ := start(t, "")
	for range 2 {
		wantUnconfirmed(t, r.Send(publisher.Outgoing{VHost: "no such vhost", RoutingKey: "q"})[0].Wait(r.Context()), message.StateDead, "vhost")
	}
	other := testkit.NewVHost(t)
	other.DeclareQueue("q", nil)
	waitAll(r, r.Send(publisher.Outgoing{VHost: other.Name, RoutingKey: "q"}))
	other.Collect("q", 1)
}

func TestDelayedMessageIsNotResentAfterItsReturn(t *testing.T) {
	t.Parallel()
	r, _ := start(t, "10ms:10")
	futures := r.Send(publisher.Outgoing{Exchange: "amq.topic", Properties: wire.Properties{Headers: wire.Table{{Key: "x-delay", Value: wire.Int(1000)}}}})
	waitAll(r, futures)
	if leg := r.Await(futures[0].ID, message.StateUnrouted).Summary.Lead(); leg.RetryAt != 0 {
		t.Errorf("a re-send is scheduled: %+v", leg)
	}
}

func TestDirectReplyReachesItsRequester(t *testing.T) {
	t.Parallel()
	r, vhost := start(t, "10ms:10")
	requester := vhost.Channel()
	replies, err := requester.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil)
	r.OK(err)
	r.OK(requester.PublishWithContext(t.Context(), "", "q", false, false, amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"}))
	futures := r.Send(publisher.Outgoing{RoutingKey: vhost.Collect("q", 1)[0].ReplyTo, Body: []byte("pong")})
	if waitAll(r, futures); string((<-replies).Body) != "pong" {
		t.Error("wrong reply")
	}
	r.WantTimeline(futures[0].ID, "sent acked")
}

func TestBatcher(t *testing.T) {
	t.Parallel()
	r, vhost := start(t, "")
	add := func(b *publisher.Batcher, messages ...publisher.Outgoing) {
		for _, m := range messages {
			_, err := b.Add(t.Context(), m)
			r.OK(err)
		}
	}
	slow := r.Publisher.NewBatcher("test", publisher.BatchLimits{Messages: 3, Bytes: 100, Delay: time.Hour})
	add(slow, rig.Numbered("q", 0, 5)...)
	add(slow, publisher.Outgoing{RoutingKey: "q", Body: []byte("5"), Properties: wire.Properties{Type: "other"}})
	add(slow, publisher.Outgoing{RoutingKey: "q", Body: make([]byte, 99), Properties: wire.Properties{Type: "other"}})
	add(slow, rig.Numbered("q", 7, 2)...)
	slow.Close()
	hasty := r.Publisher.NewBatcher("test", publisher.BatchLimits{Delay: 50 * time.Millisecond})
	defer hasty.Close()
	add(hasty, rig.Numbered("q", 9, 1)...)

	var got []string
	for _, d := range vhost.Collect("q", 6) {
		if d.Headers[wire.BatchFormatHeader] != wire.BatchFormat {
			got = append(got, fmt.Sprintf("%d bytes %s", len(d.Body), d.Type))
			continue
		}
		parts, err := wire.SplitBatch(d.Body)
		r.OK(err)
		got = append(got, fmt.Sprintf("%s of %v", parts, d.Headers[wire.BatchSizeHeader]))
	}
	if want := []string{"[0 1 2] of 3", "[3 4] of 2", "1 bytes other", "99 bytes other", "[7 8] of 2", "1 bytes "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestParseSchedule(t *testing.T) {
	for text, want := range map[string]string{
		publisher.DefaultSchedule: "30s:100,5m0s:500,30m0s:1000,2h0m0s:2000", "30 S : 100 , 1m:5,\r\n": "30s:100,1m0s:5", "None": "none",
		"30:100": "with its unit", "30s": "batch size", "30s:0": "batch size", "-1s:5": "delay", "": "delay", "31d:5": "720h",
	} {
		schedule, err := publisher.ParseSchedule(text)
		if err == nil && schedule.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, %v; want %s", text, schedule, err, want)
		}
	}
}

func FuzzParseSchedule(f *testing.F) {
	f.Add(publisher.DefaultSchedule)
	f.Fuzz(func(t *testing.T, text string) {
		if schedule, err := publisher.ParseSchedule(text); err == nil {
			if again, err := publisher.ParseSchedule(schedule.String()); err != nil || !slices.Equal(again, schedule) {
				t.Errorf("%v reads back as %v, %v", schedule, again, err)
			}
		}
	})
}
