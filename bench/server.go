package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
)

// server is the real binary, serving with its defaults.
type server struct {
	*run
	data, url, tap, token string
	process               *os.Process
	// startup is the time from starting the process to a client's login through the tap.
	startup time.Duration
	// exited waits for the process to end.
	exited func() error
}

// launch is what a row changes about a server.
type launch struct {
	// under is a command that runs the server in its own process.
	under, flags []string
	// cpu, if set, gets the server's processor time for each message of a flow.
	cpu *samples
}

// serve starts a server on a data folder. The caller defers kill, and calls stop before reading the ledger.
func (r *run) serve(data string, how launch) *server {
	listen, tap := r.freeAddress(), r.freeAddress()
	s := &server{run: r, data: data, url: "http://" + listen, tap: "amqp://guest:guest@" + tap + "/"}
	args := slices.Concat(how.under, []string{
		r.binary, "serve", "--amqp", r.node.URL(), locationFlag(data), data, "--listen", listen, "--tap", tap, "--log-level", "warn",
	}, how.flags)
	if r.profiles != "" {
		args = append(args, "--cpu-profile", filepath.Join(r.profiles, r.name("server")+".prof"))
	}
	command, start := r.command(args...), time.Now()
	check(command.Start())
	s.process, s.exited = command.Process, sync.OnceValue(command.Wait)
	var ended atomic.Bool
	r.spawn(func() {
		_ = s.exited() // stop reports it.
		ended.Store(true)
	})
	r.await("the wire tap", 2*time.Millisecond, func() bool {
		insist(!ended.Load(), "the server ended as it started")
		connection, err := amqp.Dial(s.tap)
		s.startup = time.Since(start)
		return err == nil && connection.Close() == nil
	})
	readAll(r.request(http.MethodGet, s.url+"/readyz", "", nil))
	return s
}

func locationFlag(location string) string {
	if ledger.IsDatabase(location) {
		return "--ledger"
	}
	return "--data"
}

// command leaves out the caller's TRACKER_ variables, which would change the defaults.
func (r *run) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(r.ctx, args[0], args[1:]...)
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TRACKER_") })
	command.Stderr = os.Stderr
	return command
}

func (s *server) signIn() *server {
	token := must(s.command(s.binary, "token", "create", s.name("admin"), "--role", "admin", locationFlag(s.data), s.data).Output())
	s.token = strings.TrimSpace(string(token))
	return s
}

func (s *server) stop() {
	check(s.process.Signal(syscall.SIGTERM))
	check(s.exited())
}

func (s *server) kill() {
	_ = s.process.Kill() // It may have ended already.
	_ = s.exited()
}

func (s *server) open(path string) io.ReadCloser {
	return s.request(http.MethodGet, s.url+path, s.token, nil)
}

func (s *server) get(path string) []byte { return readAll(s.open(path)) }

func (s *server) post(path string, body []byte) []byte {
	return readAll(s.request(http.MethodPost, s.url+path, s.token, bytes.NewReader(body)))
}

// cli runs one of the commands that work through the API.
func (s *server) cli(args ...string) {
	command := s.command(slices.Concat([]string{s.binary}, args, []string{"--url", s.url, "--token", s.token})...)
	command.Stderr = nil
	output, err := command.CombinedOutput()
	insist(err == nil, "tracker %s: %v: %s", args[0], err, output)
}

// peakMemory is the most resident memory that the process has had, in bytes.
func (s *server) peakMemory() (bytes float64) {
	_, line, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Pid)))), "VmHWM:")
	must(fmt.Sscan(line, &bytes))
	return bytes * 1024
}
