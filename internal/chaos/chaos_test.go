//go:build linux

package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/testkit"
)

// plan sizes a run. The defaults are the short one.
type plan struct {
	seed                          uint64
	nodes, faults, messages, rate int
	limit, calm, retain, skew     time.Duration
	mount, power, unsynced        bool
	without                       string
}

var asked plan //nolint:gochecknoglobals // Test flags are parsed before any test runs.

func TestMain(m *testing.M) {
	flag.Uint64Var(&asked.seed, "seed", 1, "decides the messages, and the order and length of the faults")
	flag.IntVar(&asked.nodes, "nodes", 1, "the size of the broker's cluster")
	flag.IntVar(&asked.faults, "faults", 0, "the fewest faults; each kind comes once in any case")
	flag.IntVar(&asked.messages, "messages", 3000, "the fewest messages that clients are told are safe")
	flag.IntVar(&asked.rate, "rate", 600, "the most messages offered in a second")
	flag.DurationVar(&asked.limit, "limit", 4*time.Minute, "how long faults may go on")
	flag.DurationVar(&asked.calm, "calm", 2*time.Second, "the time between two faults of the broker")
	flag.BoolVar(&asked.mount, "mount", false, "keep the ledger on a tmpfs that can be filled; needs a private mount namespace")
	flag.DurationVar(&asked.retain, "retain", 20*time.Second, "how long the ledgers keep a message that did not fail")
	flag.BoolVar(&asked.power, "power", false, "cause power cuts, and no other fault; needs root and a loop device")
	flag.BoolVar(&asked.unsynced, "unsynced", false, "with -power, build Tracker so that it never syncs, and pass only if messages are lost")
	flag.DurationVar(&asked.skew, "skew", 0, "on PostgreSQL, how far apart the clocks of Tracker's nodes are")
	flag.StringVar(&asked.without, "without", "", "on PostgreSQL, the checks to build Tracker without, so that the run fails: epoch, fence, version or member, between commas")
	testkit.MainWithoutBroker(m)
}

// world is everything in one run.
type world struct {
	plan
	t      *testing.T
	book   *book
	broker *broker
	// servers has the one server or, on PostgreSQL, the nodes. server is the first, and service has the Go consumer.
	servers         []*server
	server, service *server
	// cluster is nil unless the ledger is in PostgreSQL.
	cluster *cluster
	// restored counts the messages found whole in restored backups.
	restored int
	// resumed counts the times that capture halted, and was started again.
	resumed atomic.Int64

	// brokerTurn is held during each fault of the broker.
	brokerTurn sync.Mutex

	mu     sync.Mutex
	struck map[string]int
	began  time.Time
}

func newWorld(t *testing.T) *world {
	return &world{plan: asked, t: t, book: newBook(asked.seed), broker: startBroker(t, asked.nodes), struck: map[string]int{}}
}

func TestOneServerOnSQLite(t *testing.T) {
	w := newWorld(t)
	if w.unsynced {
		buildEdited(t, neverSync())
	}
	d := newDisk(t, w.plan)
	w.addServer(&server{disk: d, place: []string{"--data", d.dir}, brokers: w.broker.relays})
	w.accountForEveryMessage()
}

func TestThreeNodesOnPostgres(t *testing.T) {
	w := newWorld(t)
	w.startCluster()
	w.accountForEveryMessage()
}

func (w *world) accountForEveryMessage() {
	t := w.t
	w.service = w.startService()
	w.park()
	if w.power {
		w.server.disk.image.sync()
	}
	w.began = time.Now()

	forEachServer := func(loops ...func(context.Context)) []func(context.Context) {
		return slices.Repeat(loops, len(w.servers))
	}
	stopReceiving := together(t, append(forEachServer(w.consumeTapped), w.consumePlain, w.operate)...)
	stopSending := together(t, append(forEachServer(w.publishByAPI, w.publishByTap), w.publishDirectly, w.erase)...)
	w.awaitTraffic(byAPI, byTap, direct)
	w.strike()
	stopSending()
	await(t, "an erasure that retention will leave to be seen", func() bool { return w.unsynced || w.eraseOne(t.Context()) })
	w.settle()
	stopReceiving()
	if !w.unsynced {
		w.awaitRetention()
	}
	for _, s := range w.servers {
		s.terminate()
	}

	result := w.book.account(t, w.server.place[1], now().Add(-w.retain))
	if result.counts[restored] = w.restored; w.cluster != nil {
		w.cluster.judge(result)
	}
	if fmt.Print(w.table(result)); w.unsynced {
		if result.counts[lost] == 0 {
			t.Error("nothing was lost although nothing was synced, so these power cuts prove nothing")
		}
		return
	}
	for _, name := range slices.Sorted(maps.Keys(result.wrong)) {
		t.Errorf("seed %d: %d %s, among them:\n%s", w.seed, result.counts[name], name, strings.Join(result.wrong[name], "\n"))
	}
	for _, name := range []figure{promisedByAPI, promisedByTap, promisedDirectly, replayed, replayedInGo, expired, erased, restored, keptFailures} {
		if result.counts[name] == 0 && (name != restored || !w.power) {
			t.Errorf("the run proves nothing of one part: no %s", name)
		}
	}
}

// together runs loops until the returned function is called, or the test ends.
func together(t *testing.T, loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// strike runs two seeded series at once, so that Tracker's faults fall inside the broker's as well as between them.
func (w *world) strike() {
	brokerRound := make(chan struct{})
	stop := together(w.t, func(ctx context.Context) {
		random := rand.New(rand.NewPCG(w.seed, 1))
		done := sync.OnceFunc(func() { close(brokerRound) })
		defer done()
		for ctx.Err() == nil && len(w.brokerFaults()) > 0 {
			for _, f := range deal(random, w.brokerFaults(), w.faults > 0) {
				if !pause(ctx, w.calm) {
					return
				}
				w.brokerTurn.Lock()
				w.run(f, random)
				w.brokerTurn.Unlock()
			}
			done()
		}
	})
	defer stop()

	random := rand.New(rand.NewPCG(w.seed, 2))
	for round := 0; ; round++ {
		for _, f := range deal(random, w.trackerFaults(), round > 0) {
			if round > 0 && w.enough() && closed(brokerRound) {
				return
			}
			if time.Since(w.began) > w.limit {
				w.t.Errorf("the run fell short of %d faults and %d messages in %s", w.faults, w.messages, w.limit)
				return
			}
			time.Sleep(between(random, 200*time.Millisecond, w.calm/4+200*time.Millisecond))
			w.run(f, random)
		}
	}
}

func (w *world) run(f fault, random *rand.Rand) {
	due, _ := w.book.outstanding()
	w.t.Logf("%s  %s (%d messages so far, %d due, %d not yet delivered)", clock(now()), f.name, w.book.promised(byAPI, byTap, direct), due, w.book.backlog())
	f.cause(random)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.struck[f.name]++
}

func (w *world) faultCount() (total int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, count := range w.struck {
		total += count
	}
	return total
}

func (w *world) enough() bool {
	return w.faultCount() >= w.faults && w.book.promised(byAPI, byTap, direct) >= w.messages
}

// settle waits until nothing is due and nothing has moved for a while. If that never comes, the account says what is missing.
func (w *world) settle() {
	const quiet = 2 * deadLetterRetry
	for end := time.Now().Add(2 * waitLimit); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		due, idle := w.book.outstanding()
		if idle > waitLimit/2 && due > 0 {
			if held := w.broker.stranded(w.t); held > 0 {
				w.t.Logf("the broker has stranded %d dead letters, so it is restarted", held)
				w.crash(w.broker.Nodes...)
				w.book.touch()
				continue
			}
		}
		if w.unsynced && idle > 2*quiet || idle > waitLimit/2 || due == 0 && idle > quiet && w.broker.drained(w.t.Context()) && w.server.idle() {
			return
		}
	}
}

func (w *world) table(result *account) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\nSeed %d, %d nodes of RabbitMQ %s, %s.\n\n| Fault | Times |\n|---|---|\n", w.seed, w.nodes, w.broker.version, time.Since(w.began).Round(time.Second))
	for _, f := range slices.Concat(w.trackerFaults(), w.brokerFaults()) {
		fmt.Fprintf(&text, "| %s | %d |\n", f.name, w.struck[f.name])
	}
	fmt.Fprintf(&text, "| All | %d |\n\n| Messages | Count |\n|---|---|\n", w.faultCount())
	for _, name := range figures(w.cluster != nil) {
		fmt.Fprintf(&text, "| %s | %d |\n", name, result.counts[name])
	}
	fmt.Fprintf(&text, "\nThe ledger recorded %d gaps, of %s in all. Capture halted %d times.\n\n",
		len(result.gaps), result.gapTime().Round(time.Second), w.resumed.Load())
	if w.cluster != nil {
		text.WriteString(w.cluster.table())
	}
	return text.String()
}

// waitLimit bounds each wait. A fault of the broker may fall inside it.
const waitLimit = 2 * time.Minute

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for end := time.Now().Add(waitLimit); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// awaitTraffic waits until each way has had another message acknowledged.
func (w *world) awaitTraffic(ways ...way) {
	w.t.Helper()
	for _, way := range ways {
		before := w.book.promised(way)
		await(w.t, "traffic "+way.String(), func() bool { return w.book.promised(way) > before })
	}
}

// pause reports false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
