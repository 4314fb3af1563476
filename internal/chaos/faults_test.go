//go:build linux

package chaos

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/testkit"
)

// fault is caused and undone by one call.
type fault struct {
	name   string
	weight int
	cause  func(*rand.Rand)
}

// deal shuffles the faults, each once or as often as its weight.
func deal(random *rand.Rand, kinds []fault, weighted bool) (deck []fault) {
	for _, f := range kinds {
		if deck = append(deck, f); weighted {
			deck = append(deck, slices.Repeat([]fault{f}, f.weight-1)...)
		}
	}
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func (w *world) trackerFaults() []fault {
	backup := fault{"A backup under load, then restored", 1, w.backUp}
	switch {
	case w.power:
		return w.powerFaults()
	case w.without != "":
		return []fault{w.leaderFrozen(), backup}
	case w.brief():
		return append(w.mainNodeFaults(), backup)
	case w.cluster != nil:
		return slices.Concat(w.mainNodeFaults(), w.otherNodeFaults(), []fault{backup}, w.clientFaults(2))
	}
	return slices.Concat([]fault{
		{"`kill -9` of Tracker", 9, func(*rand.Rand) { w.server.process.Kill(); w.server.start() }},
		{"`kill -9` of Tracker, and again as it starts", 2, func(random *rand.Rand) { w.server.killTwice(random) }},
		{"SIGTERM of Tracker", 2, func(*rand.Rand) { w.server.terminate(); w.server.start() }},
		{"Disk full, with a restart while full", 1, w.fillDisk},
		backup,
	}, w.clientFaults(5))
}

// brief reports whether this run on PostgreSQL leaves out the faults that the one on SQLite has.
func (w *world) brief() bool { return w.cluster != nil && (w.faults == 0 || w.without != "") }

// clientFaults have weights up to most.
func (w *world) clientFaults(most int) []fault {
	var clients []*testkit.Relay
	for _, s := range w.servers {
		clients = append(clients, s.tapRelay, s.apiRelay)
	}
	brokers := w.broker.relays
	either := func(random *rand.Rand) []*testkit.Relay { return [][]*testkit.Relay{clients, brokers}[random.IntN(2)] }
	return []fault{
		{"`kill -9` of the Go consumer", max(most-2, 1), func(*rand.Rand) { w.service.process.Kill(); w.service.start() }},
		{"Connections from clients cut", most, func(*rand.Rand) { each(clients, (*testkit.Relay).Cut) }},
		{"Connections to the broker cut", most, func(*rand.Rand) { each(brokers, (*testkit.Relay).Cut) }},
		{"Connections stalled", most - 1, func(random *rand.Rand) {
			hold(random, either(random), (*testkit.Relay).Stall, func(*testkit.Relay) {})
		}},
		{"Answers held back, then cut", most - 1, func(random *rand.Rand) {
			hold(random, either(random), (*testkit.Relay).Withhold, (*testkit.Relay).Cut)
		}},
		{"Connections sliced to a few bytes a write", max(most-2, 1), func(random *rand.Rand) {
			size := map[bool]int{true: 1 + random.IntN(40)}
			hold(random, either(random), func(r *testkit.Relay, on bool) { r.Slice(size[on]) }, func(*testkit.Relay) {})
		}},
		{"A websocket and an export that stop reading", 1, w.stallBrowser},
	}
}

func (s *server) killTwice(random *rand.Rand) {
	s.process.Kill()
	s.launch()
	time.Sleep(between(random, 0, 200*time.Millisecond))
	s.process.Kill()
	s.start()
}

func each(relays []*testkit.Relay, do func(*testkit.Relay)) {
	for _, relay := range relays {
		do(relay)
	}
}

// hold turns a fault on, waits, calls last, and turns it off.
func hold(random *rand.Rand, relays []*testkit.Relay, set func(*testkit.Relay, bool), last func(*testkit.Relay)) {
	each(relays, func(r *testkit.Relay) { set(r, true) })
	time.Sleep(between(random, 100*time.Millisecond, 1200*time.Millisecond))
	each(relays, last)
	each(relays, func(r *testkit.Relay) { set(r, false) })
}

// stallBrowser leaves its connections open and unread for as long as the server lives.
func (w *world) stallBrowser(*rand.Rand) {
	w.awaitWhole()
	header := http.Header{"Authorization": {"Bearer " + w.server.api.Token}}
	var socket *websocket.Conn
	// A node that has lost the database for a moment is still a member.
	await(w.t, "the server to take a websocket", func() bool {
		opened, answer, err := websocket.DefaultDialer.DialContext(w.t.Context(), "ws://"+w.server.listen+"/ws", header)
		if answer != nil {
			defer answer.Body.Close()
		}
		if err != nil && (answer == nil || answer.StatusCode != http.StatusServiceUnavailable) {
			w.t.Fatalf("a websocket was refused: %v, %+v", err, answer)
		}
		socket = opened
		return err == nil
	})
	w.t.Cleanup(func() { _ = socket.Close() })
	testkit.OK(w.t, socket.NetConn().(*net.TCPConn).SetReadBuffer(1))
	testkit.OK(w.t, socket.WriteJSON(map[string][]string{"views": {"rows", "rows?state=consumed", "groups", "charts"}}))
	for drawn := false; !drawn; {
		_, frame, err := socket.ReadMessage()
		testkit.OK(w.t, err)
		drawn = strings.Contains(string(frame), `"rows"`)
	}

	export, err := new(net.Dialer).DialContext(w.t.Context(), "tcp", w.server.listen)
	testkit.OK(w.t, err)
	w.t.Cleanup(func() { _ = export.Close() })
	r, err := http.NewRequestWithContext(w.t.Context(), http.MethodGet, w.server.api.Base+"/api/v1/export.jsonl", nil)
	testkit.OK(w.t, err)
	r.Header = header
	testkit.OK(w.t, r.Write(export))
	w.awaitTraffic(byAPI, byTap)
}

func (w *world) fillDisk(random *rand.Rand) {
	s := w.server
	if ending := random.IntN(3); ending == 0 && s.disk.mounted {
		s.terminate()
	} else if s.disk.fill(s.process); ending == 1 {
		w.checkFull()
		s.process.Terminate() // It cannot write its last entries, and says so.
	} else {
		w.checkFull()
		s.process.Kill()
	}
	if s.disk.mounted {
		s.disk.fill(nil) // Whatever filled the disk also takes the room that stopping made.
	}
	s.start()
	w.checkFull()
	s.disk.free(s.process)
	w.awaitTraffic(byAPI)
	await(w.t, "capture to resume", func() bool { return s.captureState() == "capturing" })
}

// checkFull checks what is promised of a full disk.
func (w *world) checkFull() {
	s := w.server
	await(w.t, "the publisher to refuse, and capture to pause", func() bool {
		refusal := w.postBatch(w.t.Context(), func() string { return s.api.Base }, "")
		return refusal != nil && strings.Contains(refusal.Error(), "cannot write") && s.captureState() != "capturing"
	})
	w.awaitTraffic(byTap)
	// A small write may still fit, and so clear the warning for a moment.
	await(w.t, "the dashboard to say what to do", func() bool {
		return strings.Contains(s.api.Get("/").Want(http.StatusOK).Body, "cannot write")
	})
}

func (w *world) report(err error) {
	if err != nil && w.t.Context().Err() == nil {
		w.t.Error(err)
	}
}

func (w *world) crash(nodes ...*rabbitnode.Node) {
	for _, node := range nodes {
		node.Kill()
	}
	var booting sync.WaitGroup
	for _, node := range nodes {
		booting.Go(func() { w.report(node.Restart(w.t.Context())) })
	}
	booting.Wait()
}

// brokerFaults run beside the test's goroutine, so they must not call Fatal.
func (w *world) brokerFaults() []fault {
	if w.power || w.brief() {
		return nil
	}
	nodes := w.broker.Nodes
	alarm := func(raise, lift string) func(*rand.Rand) {
		return func(random *rand.Rand) {
			node := nodes[random.IntN(len(nodes))]
			// One call does both, because rabbitmqctl takes seconds to start.
			out, err := node.Ctl(w.t.Context(), "eval", raise+`,
				Wait = fun W(0) -> none; W(N) -> case rabbit_alarm:get_alarms() of [] -> timer:sleep(100), W(N-1); _ -> raised end end,
				Result = Wait(200), timer:sleep(1500), `+lift+`, Result.`)
			if err == nil && !strings.Contains(out, "raised") {
				err = errors.New("the alarm was not raised: " + out)
			}
			w.report(err)
		}
	}
	faults := []fault{
		{"`kill -9` of the whole broker", 1, func(*rand.Rand) { w.crash(nodes...) }},
		{"Memory alarm", 2, alarm("vm_memory_monitor:set_vm_memory_high_watermark({absolute, 1000})", "vm_memory_monitor:set_vm_memory_high_watermark(0.4)")},
		{"Disk alarm", 2, alarm("rabbit_disk_monitor:set_disk_free_limit(1 bsl 60)", "rabbit_disk_monitor:set_disk_free_limit(50000000)")},
	}
	if len(nodes) > 1 {
		faults = append(faults, fault{"`kill -9` of one node", 4, func(random *rand.Rand) { w.crash(nodes[random.IntN(len(nodes))]) }})
	}
	return faults
}
