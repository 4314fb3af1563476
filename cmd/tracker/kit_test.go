package main

import (
	"context"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// promptExit stops a binary with the race detector from lingering for a second.
const promptExit = "GORACE=atexit_sleep_ms=0"

// shell runs the real binary in an empty folder, with only these variables.
type shell struct {
	t     *testing.T
	env   []string
	input string
}

type result struct {
	t        *testing.T
	command  []string
	status   int
	out, err string
}

func (s shell) run(args ...string) result {
	s.t.Helper()
	binary := testkit.BuildTracker(s.t)
	ctx, cancel := context.WithTimeout(s.t.Context(), testkit.Timeout)
	defer cancel()
	var out, errs strings.Builder
	command := exec.CommandContext(ctx, binary, args...)
	command.Env, command.Dir = append([]string{promptExit}, s.env...), s.t.TempDir()
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(s.input), &out, &errs
	if err := command.Run(); command.ProcessState == nil {
		s.t.Fatal(err)
	}
	return result{s.t, args, command.ProcessState.ExitCode(), out.String(), errs.String()}
}

func (r result) want(status int, words ...string) result {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%q ended with %d, want %d:\n%s%s", r.command, r.status, status, r.out, r.err)
	}
	for _, word := range words {
		if !strings.Contains(r.out+r.err, word) {
			r.t.Errorf("%q did not print %q:\n%s%s", r.command, word, r.out, r.err)
		}
	}
	return r
}

// server is a running `tracker serve`. Its shell and Caller use it as the admin maria.
type server struct {
	*testkit.Process
	testkit.Caller
	shell
	url string
}

func newToken(t *testing.T, data string) string {
	return strings.TrimSuffix(shell{t: t}.run("token", "create", "maria", "--role", "admin", "--data", data).want(0).out, "\n")
}

func serve(t *testing.T, data, token string, flags ...string) *server {
	t.Helper()
	s := &server{Process: testkit.StartProcess(t, []string{promptExit}, testkit.BuildTracker(t),
		append([]string{"serve", "--data", data, "--listen", "127.0.0.1:0"}, flags...)...)}
	s.url = s.WaitForLine(`Tracker is listening on (\S+)`)[1]
	s.Caller = testkit.Caller{T: t, Base: s.url + api.Root, Token: token}
	s.shell = shell{t: t, env: []string{"TRACKER_URL=" + s.url, "TRACKER_TOKEN=" + token, "TRACKER_DATA=" + data}}
	return s
}

func (s *server) awaitStats(words string) {
	s.t.Helper()
	testkit.Eventually(s.t, words, func() bool { return strings.Contains(s.Get("/stats").Want(http.StatusOK).Body, words) })
}
