package publisher_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
	"github.com/tracker/tracker/internal/wire"
)

// unforeseen is refused for something that no probe looks for: a CC header must be a list.
func unforeseen() publisher.Outgoing {
	return publisher.Outgoing{RoutingKey: "q", Properties: rig.Header("CC", "q")}
}

// counted makes transient messages of one size for q, whose message ids count up from first.
func counted(first, n, size int) []publisher.Outgoing {
	messages, body := make([]publisher.Outgoing, n), make([]byte, size)
	for i := range messages {
		messages[i] = publisher.Outgoing{RoutingKey: "q", Body: body, Properties: wire.Properties{MessageID: fmt.Sprint(first + i), DeliveryMode: amqp.Transient}}
	}
	return messages
}

// wantFirstArrivalsInOrder empties q, which must hold n counted messages and nothing but copies of them.
func wantFirstArrivalsInOrder(t *testing.T, vhost *testkit.VHost, n int) (ids []string) {
	t.Helper()
	for _, d := range vhost.Collect("q", vhost.Depth("q")) {
		id := fmt.Sprint(d.Headers[message.IDHeader])
		switch number, err := strconv.Atoi(d.MessageId); {
		case err != nil || number > len(ids):
			t.Fatalf("message %s came before message %d", d.MessageId, len(ids))
		case number == len(ids):
			ids = append(ids, id)
		case ids[number] != id:
			t.Fatalf("a copy of message %d has another id", number)
		}
	}
	if len(ids) != n {
		t.Fatalf("%d of %d messages arrived", len(ids), n)
	}
	return ids
}

func TestBacklogStaysBehindMessagesThatAreCutOffTwice(t *testing.T) {
	t.Parallel()
	r, vhost, relay := startRelayed(t, rig.Options{})
	const size = 3 << 20 // Few of these are taken from the ledger at a time.
	waitAll(r, r.Send(counted(0, 2, size)...))
	relay.Withhold(true)
	futures := r.Send(slices.Insert(counted(2, 5, size), 0, unforeseen())...)
	r.OK(r.Ledger.Sync(r.Context()))
	relay.Withhold(false)
	waitAll(r, futures[1:])
	wantFirstArrivalsInOrder(t, vhost, 7)
}

func TestCallerHearsOfAMessageThatNeedsNoMoreSending(t *testing.T) {
	t.Parallel()
	r, vhost, relay := startRelayed(t, rig.Options{})
	relay.Withhold(true)
	delivered := &r.Send(rig.Numbered("q", 0, 1)...)[0]
	vhost.Collect("q", 1)
	r.Ledger.Record(ledger.Entry{ID: delivered.ID, Event: message.Event{Kind: message.Delivered, At: r.Ledger.Now(), Queue: "q"}})
	relay.Refuse(true)
	relay.Cut()
	r.AwaitPace(publisher.Stopped)
	killed := &r.Send(rig.Numbered("q", 1, 1)...)[0]
	_, err := r.Replays.Kill(r.Context(), actor.Actor{Name: "on-call"}, replay.Request{Filter: ledger.Filter{IDs: []message.ID{killed.ID}}})
	r.OK(err)
	relay.Withhold(false)
	relay.Refuse(false)

	r.OK(delivered.Wait(r.Context()))
	if wantUnconfirmed(t, killed.Wait(r.Context()), message.StateKilled, "killed"); vhost.Depth("q") != 0 {
		t.Error("one of them was sent")
	}
}

type onLine func(string)

func (f onLine) Write(line []byte) (int, error) {
	f(string(line))
	return len(line), nil
}

func TestStoppingEndsBetweenSends(t *testing.T) {
	t.Parallel()
	var relay *testkit.Relay
	// The broker answers when the time for sending on is over, and that for answers is not.
	logger := slog.New(slog.NewTextHandler(onLine(func(line string) {
		if strings.Contains(line, "messages unsent") {
			relay.Withhold(false)
		}
	}), nil))
	r, vhost, relay := startRelayed(t, rig.Options{Logger: logger})
	relay.Withhold(true)
	// The largest so far goes alone, and keeps the next waiting.
	begun, waiting := r.Send(counted(0, 1, 1000)...), r.Send(counted(1, 1, 1000)...)
	r.OK(waiting[0].Accepted(r.Context()))
	r.Stop()
	waitAll(r, begun)
	wantUnconfirmed(t, waiting[0].Wait(r.Context()), message.StatePending, "stopped")

	rig.Start(t, r.Options).Await(waiting[0].ID, message.StateConfirmed)
	if depth := vhost.Depth("q"); depth != 2 {
		t.Errorf("%d arrived", depth)
	}
}

// TRACKER_TEST_SEEDS runs more seeds.
func TestEveryAcceptedMessageIsAccountedForUnderRandomFaults(t *testing.T) {
	t.Parallel()
	seeds, _ := strconv.Atoi(os.Getenv("TRACKER_TEST_SEEDS"))
	for seed := range max(seeds, 2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			randomFaults(t, rand.New(rand.NewPCG(uint64(seed), 0)))
		})
	}
}

func randomFaults(t *testing.T, random *rand.Rand) {
	r, vhost, relay := startRelayed(t, rig.Options{})
	bad := []publisher.Outgoing{
		unforeseen(), {Exchange: "missing"}, {RoutingKey: "missing"}, {RoutingKey: "q", Properties: wire.Properties{UserID: "another"}},
	}
	var good, refused []*publisher.Future
	for range 40 {
		messages := counted(len(good), 1+random.IntN(20), 100)
		at := random.IntN(4 * len(messages))
		if at < len(messages) {
			messages = slices.Insert(messages, at, bad[random.IntN(len(bad))])
		}
		futures := r.Send(messages...)
		for i := range futures {
			if messages[i].Body == nil {
				refused = append(refused, &futures[i])
			} else {
				good = append(good, &futures[i])
			}
		}
		switch r.OK(futures[0].Accepted(r.Context())); random.IntN(12) {
		case 0:
			relay.Cut()
		case 1:
			relay.Withhold(true)
			good = append(good, &r.Send(counted(len(good), 1, 100)...)[0])
			r.OK(r.Ledger.Sync(r.Context()))
			relay.Cut()
			relay.Withhold(false)
		case 2:
			relay.Refuse(true)
			relay.Cut()
			r.Stop()
			relay.Refuse(false)
			r = rig.Start(t, r.Options)
		case 3:
			r.Stop()
			r = rig.Start(t, r.Options)
		case 4, 5, 6:
			_ = futures[len(futures)-1].Wait(r.Context()) // It lets the sender catch up; the ledger is checked below.
		}
	}

	r.AwaitCount(message.StateConfirmed, len(good)+2)
	r.AwaitCount(message.StateDead, len(refused))
	for i, id := range wantFirstArrivalsInOrder(t, vhost, len(good)) {
		if id != good[i].ID.String() {
			t.Fatalf("message %d arrived as %s, and was accepted as %s", i, id, good[i].ID)
		}
	}
	for _, future := range refused {
		if item := r.Get(future.ID); item.Summary.State() != message.StateDead || !item.Summary.Held() {
			t.Errorf("a refused message: %+v", item.Summary)
		}
	}
	ctx := r.Context()
	for _, future := range slices.Concat(good, refused) {
		if _ = future.Wait(ctx); ctx.Err() != nil {
			t.Fatalf("the caller of %s is still waiting", future.ID)
		}
	}
}
