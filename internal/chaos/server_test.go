//go:build linux

package chaos

import (
	"encoding/gob"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

// server is the tracker binary, on the same folder and ports through every restart.
type server struct {
	t       *testing.T
	disk    *disk
	line    []string
	process *testkit.Process

	listen string
	// api goes straight to the server. The load goes through the relays.
	api                testkit.Caller
	apiRelay, tapRelay *testkit.Relay
}

func startServer(t *testing.T, b *broker, d *disk, retain time.Duration) *server {
	binary, tap := testkit.BuildTracker(t), testkit.FreeAddress(t)
	s := &server{t: t, disk: d, listen: testkit.FreeAddress(t)}
	s.line = []string{binary, "serve", "--data", d.dir, "--listen", s.listen, "--tap", tap, "--capture", deadQueue,
		"--retain", retain.String(), "--retry", "1s:2000,2s:2000,5s:2000,10s:2000"}
	for _, relay := range b.relays {
		s.line = append(s.line, "--amqp", urlOf(relay.Addr()))
	}
	s.api = testkit.Caller{T: t, Base: "http://" + s.listen}
	s.apiRelay, s.tapRelay = testkit.NewRelay(t, s.listen), testkit.NewRelay(t, tap)
	s.start()
	s.signIn()
	return s
}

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
	var brokers []string
	for _, relay := range w.broker.relays {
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
	token := testkit.StartProcess(s.t, nil, testkit.BuildTracker(s.t), "token", "create", "chaos", "--role", "admin", "--data", s.disk.dir)
	if token.Wait() != 0 {
		s.t.Fatal("cannot make a token")
	}
	s.api.Token = strings.TrimSpace(token.Output())
}

func (s *server) launch() {
	line := s.disk.command(s.line...)
	s.process = testkit.StartProcess(s.t, nil, line[0], line[1:]...)
}

func (s *server) start() {
	s.launch()
	s.process.WaitForLine("^Tracker is listening")
	s.api.Get("/readyz").Want(http.StatusOK)
}

func (s *server) terminate() {
	began := time.Now()
	if status := s.process.Terminate(); status != 0 {
		s.t.Errorf("after SIGTERM the exit status is %d:\n%s", status, s.process.Output())
	}
	s.t.Logf("it stopped in %s", time.Since(began).Round(time.Millisecond))
}

func (s *server) captureState() string {
	return testkit.Decode[struct{ Captures []struct{ State string } }](s.api.Get("/api/v1/captures")).Captures[0].State
}

// idle reports whether Tracker has nothing left to send, and nothing that the operator would replay.
func (s *server) idle() bool {
	states := func(query string) map[string]int {
		return testkit.Decode[struct{ States map[string]int }](s.api.Get("/api/v1/stats" + query)).States
	}
	all := states("")
	return all["lost"]+all["retrying"]+states("?queue=" + tappedQueue)["dead"]+states("?queue=" + plainQueue)["dead"] == 0
}
