//go:build linux

package chaos

import (
	"encoding/gob"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

// server is the tracker binary, on the same ledger and ports through every restart.
type server struct {
	t    *testing.T
	disk *disk
	// place is the flag that says where the ledger is, and its value.
	place     []string
	line, env []string
	process   *testkit.Process
	brokers   []*testkit.Relay

	// name and database are for a node on PostgreSQL.
	name     string
	database *testkit.Relay

	listen string
	// api goes straight to the server. The load goes through the relays.
	api                testkit.Caller
	apiRelay, tapRelay *testkit.Relay
}

// addServer starts a server that has its disk, place and brokers.
func (w *world) addServer(s *server, flags ...string) {
	t, tap := w.t, testkit.FreeAddress(w.t)
	s.t, s.listen = t, testkit.FreeAddress(t)
	s.line = slices.Concat([]string{testkit.BuildTracker(t), "serve", "--listen", s.listen, "--tap", tap, "--capture", deadQueue,
		"--retain", w.retain.String(), "--retry", "1s:2000,2s:2000,5s:2000,10s:2000"}, s.place, flags)
	for _, relay := range s.brokers {
		s.line = append(s.line, "--amqp", urlOf(relay.Addr()))
	}
	s.api = testkit.Caller{T: t, Base: "http://" + s.listen}
	s.apiRelay, s.tapRelay = testkit.NewRelay(t, s.listen), testkit.NewRelay(t, tap)
	if s.start(); w.server == nil {
		s.signIn()
		w.server = s
	}
	s.api.Token, w.servers = w.server.api.Token, append(w.servers, s)
}

// anyServer is a load balancer that checks nothing.
func (w *world) anyServer() *server { return w.servers[rand.IntN(len(w.servers))] }

func (w *world) anyTap() string { return w.anyServer().tapRelay.Addr() }

// startService starts the Go consumer. It shares the server's disk only for power cuts, since a full disk is the server's fault to meet.
func (w *world) startService() *server {
	judge := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		var d amqp.Delivery
		if gob.NewDecoder(r.Body).Decode(&d) != nil || !w.book.receive(goQueue, &d) {
			answer.WriteHeader(http.StatusUnprocessableEntity)
		}
	}))
	w.t.Cleanup(judge.Close)
	s := &server{t: w.t, disk: &disk{dir: w.t.TempDir()}, listen: testkit.FreeAddress(w.t)}
	if w.power {
		s.disk.dir = filepath.Join(w.server.disk.dir, "service")
	}
	s.place = []string{"--data", s.disk.dir}
	var brokers []string
	for _, relay := range w.broker.relays[:w.nodes] {
		brokers = append(brokers, urlOf(relay.Addr()))
	}
	s.line = []string{testkit.Build(w.t, "internal/chaos/service"), "-data", s.disk.dir, "-listen", s.listen, "-queue", goQueue,
		"-amqp", strings.Join(brokers, ","), "-judge", judge.URL, "-retain", w.retain.String()}
	s.api = testkit.Caller{T: w.t, Base: "http://" + s.listen}
	s.start()
	s.signIn()
	return s
}

func (s *server) signIn() {
	token := testkit.StartProcess(s.t, nil, testkit.BuildTracker(s.t), append([]string{"token", "create", "chaos", "--role", "admin"}, s.place...)...)
	if token.Wait() != 0 {
		s.t.Fatal("cannot make a token")
	}
	s.api.Token = strings.TrimSpace(token.Output())
}

func (s *server) launch() {
	line := s.disk.command(s.line...)
	s.process = testkit.StartProcess(s.t, s.env, line[0], line[1:]...)
}

func (s *server) start() {
	s.launch()
	s.process.WaitForLine("^Tracker is listening")
	s.api.Get("/readyz").Want(http.StatusOK)
}

func (s *server) terminate() {
	s.process.Signal(syscall.SIGTERM)
	s.awaitStop()
}

func (s *server) awaitStop() {
	began := time.Now()
	if status := s.process.Wait(); status != 0 {
		s.t.Errorf("after SIGTERM the exit status is %d:\n%s", status, s.process.Output())
	}
	s.t.Logf("it stopped in %s", time.Since(began).Round(time.Millisecond))
}

func (s *server) captureState() string {
	return testkit.Decode[struct{ Captures []struct{ State string } }](s.api.Get("/api/v1/captures")).Captures[0].State
}

// idle reports whether Tracker has nothing left to send, and nothing that the operator would replay.
func (s *server) idle() bool {
	none := func(query string, states ...string) bool {
		var stats struct{ States map[string]int }
		answer := s.api.Get("/api/v1/stats" + query)
		return answer.Status == http.StatusOK && json.Unmarshal([]byte(answer.Body), &stats) == nil &&
			!slices.ContainsFunc(states, func(state string) bool { return stats.States[state] > 0 })
	}
	return none("", "lost", "retrying") && none("?queue="+tappedQueue, "dead") && none("?queue="+plainQueue, "dead")
}
