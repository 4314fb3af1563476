package wiretap

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/testkit"
)

// seedsVariable sets how many random sessions are run.
const seedsVariable = "TRACKER_TEST_SEEDS"

func TestLedgerAgreesWithRandomClients(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.Bind(r.declare("a"), "amq.fanout", "")
	r.Bind(r.declare("b"), "amq.fanout", "")
	r.DeclareQueue("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	for seed := range testkit.Must(strconv.Atoi(cmp.Or(os.Getenv(seedsVariable), "6"))) {
		s := &session{rig: r, seed: seed, random: rand.New(rand.NewPCG(uint64(seed), 0)), seen: map[string]map[string][]string{}, queued: map[string]int{}}
		s.run()
	}
}

// session is a few clients acting at random, and what they saw.
type session struct {
	*rig
	seed   int
	random *rand.Rand
	// seen has the events by message_id and then by queue.
	seen map[string]map[string][]string
	// queued counts the messages that should be ready.
	queued map[string]int
}

type actor struct {
	*session
	conn         *amqp.Connection
	ch           *amqp.Channel
	confirms, tx bool
	returns      chan amqp.Return
	held         []held
	// onCommit and onRollback are what the end of the open transaction will mean.
	onCommit, onRollback []func()
}

type held struct {
	tag       uint64
	id, queue string
}

func (s *session) saw(id, queue string, kinds ...string) {
	if s.seen[id] == nil {
		s.seen[id] = map[string][]string{}
	}
	s.seen[id][queue] = append(s.seen[id][queue], kinds...)
}

func (s *session) chance(oneIn int) bool { return s.random.IntN(oneIn) == 0 }

func (s *session) run() {
	start := s.ledger.Now()
	shared, own := s.connect("shared"), s.connect("own")
	actors := []*actor{{session: s, conn: shared}, {session: s, conn: shared}, {session: s, conn: own}}
	for _, a := range actors {
		a.open()
	}
	for range 150 {
		a := actors[s.random.IntN(len(actors))]
		acts := []func(){a.publish, a.publish, a.publish, a.publish, a.take, a.take, a.take, a.answer, a.answer, a.answer, a.endTransaction, a.giveBack}
		acts[s.random.IntN(len(acts))]()
	}
	for _, a := range actors {
		a.close()
	}
	last := &actor{session: s, ch: testkit.Must(own.Channel())}
	for _, queue := range []string{"a", "b"} {
		for s.queued[queue] > 0 {
			d := s.get(last.ch, queue)
			last.received(d, queue, true)
			testkit.OK(s.t, d.Ack(false))
		}
		if depth := s.Depth(queue); depth > 0 {
			s.t.Fatalf("seed %d: the broker has %d more in %s than the clients think", s.seed, depth, queue)
		}
	}
	testkit.OK(s.t, shared.Close(), own.Close())
	testkit.Eventually(s.t, "the tap to finish with the clients", func() bool { return len(s.proxy.Connections()) == 0 })

	recorded := map[string][]string{}
	for item, err := range s.ledger.Scan(s.t.Context(), ledger.Filter{Since: start}, ledger.OldestFirst) {
		testkit.OK(s.t, err)
		recorded[item.MessageID] = append(recorded[item.MessageID], story(item))
	}
	if len(recorded) != len(s.seen) {
		s.t.Errorf("seed %d: %d messages were published and %d recorded", s.seed, len(s.seen), len(recorded))
	}
	for id, legs := range s.seen {
		var want []string
		for _, queue := range slices.Sorted(maps.Keys(legs)) {
			want = append(want, queue+": "+strings.Join(legs[queue], " "))
		}
		if expected := strings.Join(want, " | ")[2:] + " => " + finalState(id, legs); !slices.Equal(recorded[id], []string{expected}) {
			s.t.Errorf("%s:\n got %q\nwant %q", id, recorded[id], expected)
		}
	}
}

// finalState is a message's state once every queue has been emptied.
func finalState(id string, legs map[string][]string) string {
	switch publish := legs[""]; {
	case slices.Contains(legs["a"], "rejected") || slices.Contains(legs["b"], "rejected"):
		return "rejected"
	case len(legs) > 1:
		return "consumed"
	case slices.Contains(publish, "lost"):
		return "killed"
	case slices.Contains(publish, "returned") && strings.HasSuffix(id, "mandatory false"):
		return "unrouted"
	}
	return "dead"
}

func (a *actor) open() {
	mode := a.random.IntN(3)
	a.ch, a.confirms, a.tx = testkit.Must(a.conn.Channel()), mode == 1, mode == 2
	a.returns = a.ch.NotifyReturn(make(chan amqp.Return, 1000))
	if a.confirms {
		testkit.OK(a.t, a.ch.Confirm(false))
	} else if a.tx {
		testkit.OK(a.t, a.ch.Tx())
	}
}

// eventually does something now or, in a transaction, at its commit.
func (a *actor) eventually(committed, rolledBack func()) {
	if a.tx {
		a.onCommit, a.onRollback = append(a.onCommit, committed), append(a.onRollback, rolledBack)
	} else {
		committed()
	}
}

// publish sends a burst, so that confirms come several at a time.
func (a *actor) publish() {
	var waits []func()
	for range 1 + a.random.IntN(4) {
		key := []string{"a", "b", "both", "nowhere", "full"}[a.random.IntN(4+map[bool]int{true: 1}[a.confirms])]
		exchange, queues := "", map[string][]string{"a": {"a"}, "b": {"b"}, "both": {"a", "b"}}[key]
		if key == "both" {
			exchange = "amq.fanout"
		}
		mandatory := a.chance(2)
		id := fmt.Sprintf("seed %d, message %d, mandatory %t", a.seed, len(a.seen), mandatory)
		body := make([]byte, []int{0, 1, 100, 1000, 1000, 5000, 5000, 140_000}[a.random.IntN(8)])
		confirm := testkit.Must(a.ch.PublishWithDeferredConfirm(exchange, key, mandatory, false, amqp.Publishing{MessageId: id, Body: body}))
		a.saw(id, "", "sent")
		answered := func() {
			for _, queue := range queues {
				a.queued[queue]++
			}
			if key == "nowhere" {
				a.saw(id, "", "returned")
			}
			if key == "nowhere" && mandatory {
				if got := testkit.Receive(a.t, a.returns).MessageId; got != id {
					a.t.Fatalf("%q came back in place of %q", got, id)
				}
			}
			if a.confirms {
				testkit.Receive(a.t, confirm.Done())
			}
			if a.confirms && !confirm.Acked() {
				a.saw(id, "", "nacked")
			} else if a.confirms || a.tx {
				a.saw(id, "", "acked")
			}
		}
		waits = append(waits, func() { a.eventually(answered, func() { a.saw(id, "", "lost") }) })
	}
	for _, wait := range waits {
		wait()
	}
}

func (a *actor) received(d amqp.Delivery, queue string, autoAck bool) {
	a.queued[queue]--
	a.saw(d.MessageId, queue, map[bool]string{false: "delivered", true: "redelivered"}[d.Redelivered])
	if autoAck {
		a.saw(d.MessageId, queue, "consumed")
	} else {
		a.held = append(a.held, held{d.DeliveryTag, d.MessageId, queue})
	}
}

func (a *actor) take() {
	queue, autoAck := []string{"a", "b"}[a.random.IntN(2)], a.chance(5)
	if a.queued[queue] == 0 || a.chance(2) {
		d, ok, err := a.ch.Get(queue, autoAck)
		if testkit.OK(a.t, err); ok {
			a.received(d, queue, autoAck)
		}
		return
	}
	deliveries := testkit.Must(a.ch.Consume(queue, "again and again", autoAck, false, false, a.chance(2), nil))
	for a.queued[queue] > 0 {
		a.received(testkit.Receive(a.t, deliveries), queue, autoAck)
	}
	testkit.OK(a.t, a.ch.Cancel("again and again", false))
}

func (a *actor) settled(h held, kind string) {
	if a.saw(h.id, h.queue, kind); kind == "requeued" {
		a.queued[h.queue]++
	}
}

func (a *actor) answer() {
	if len(a.held) == 0 {
		return
	}
	slices.SortFunc(a.held, func(x, y held) int { return cmp.Compare(x.tag, y.tag) })
	to := a.random.IntN(len(a.held)) + 1
	from, tag, multiple := to-1, a.held[to-1].tag, a.chance(2)
	if multiple {
		if from = 0; a.chance(3) {
			to, tag = len(a.held), 0
		}
	}
	kind := []string{"consumed", "requeued", "rejected"}[a.random.IntN(3)]
	switch {
	case kind == "consumed":
		testkit.OK(a.t, a.ch.Ack(tag, multiple))
	case multiple || a.chance(2):
		testkit.OK(a.t, a.ch.Nack(tag, multiple, kind == "requeued"))
	default:
		testkit.OK(a.t, a.ch.Reject(tag, kind == "requeued"))
	}
	for _, h := range a.held[from:to] {
		a.eventually(func() { a.settled(h, kind) }, func() { a.held = append(a.held, h) })
	}
	a.held = slices.Delete(a.held, from, to)
}

func (a *actor) follow(outcomes []func()) {
	for _, outcome := range outcomes {
		outcome()
	}
	a.onCommit, a.onRollback = nil, nil
}

func (a *actor) endTransaction() {
	switch {
	case !a.tx:
	case a.chance(3):
		testkit.OK(a.t, a.ch.TxRollback())
		a.follow(a.onRollback)
	default:
		testkit.OK(a.t, a.ch.TxCommit())
		a.follow(a.onCommit)
	}
}

func (a *actor) requeued() {
	for _, h := range a.held {
		a.settled(h, "requeued")
	}
	a.held = nil
}

func (a *actor) close() {
	testkit.OK(a.t, a.ch.Close())
	a.follow(a.onRollback)
	a.requeued()
	if unexpected, ok := <-a.returns; ok {
		a.t.Fatalf("%q came back", unexpected.MessageId)
	}
}

func (a *actor) giveBack() {
	if a.chance(2) {
		a.close()
		a.open()
		return
	}
	testkit.OK(a.t, a.ch.Recover(true)) //nolint:staticcheck // Clients still use it.
	a.requeued()
}
