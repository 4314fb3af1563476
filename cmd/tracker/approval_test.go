package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

func TestARuleAndARequestFromTheCommandLine(t *testing.T) {
	t.Parallel()
	v, data := testkit.NewVHost(t), t.TempDir()
	v.DeclareQueue("pay", nil)
	v.DeclareQueue("pay.errors", nil)
	fail := func(body string, headers amqp.Table) {
		headers["x-error"], headers["x-queue"] = "PSP timeout after 30s", "pay"
		v.Publish("", "pay.errors", amqp.Publishing{Body: []byte(body), Headers: headers})
	}
	fail("from before", amqp.Table{})

	var mu sync.Mutex
	var heard string
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		heard += string(body)
	}))
	defer hook.Close()
	file := filepath.Join(t.TempDir(), "tracker.yaml")
	testkit.OK(t, os.WriteFile(file, fmt.Appendf(nil, `
amqp: %s
webhook: %s
capture: pay.errors
queues:
  - match: 'pay*'
    approval: {above: 1}
    retry: [{name: psp, cause: '*PSP timeout*', after: [10ms]}]
    error-headers: {cause: x-error, queue: x-queue}
`, v.URL, hook.URL), 0o600))
	s := serve(t, data, newToken(t, data), "--config", file)
	s.awaitStats(`"dead":1`)

	fail("poison", amqp.Table{})
	retried := v.Collect("pay", 1)[0]
	if string(retried.Body) != "poison" {
		t.Fatalf("%q was retried", retried.Body)
	}
	fail("poison", retried.Headers)
	s.awaitStats(`"dead":2`)
	s.run("messages", "--json").want(0, "used all its attempts", "may have died before the rule")
	s.run("rules", "pause", "psp").want(0, "paused")
	s.run("rules").want(0, "paused by maria")
	s.run("rules", "resume", "pps").want(1, "no retry rule")

	job := strings.TrimSpace(s.run("replay", "--state", "dead", "--yes", "--reason", "mended").want(4, "tracker jobs approve").out)
	s.run("jobs", "--awaiting").want(0, "awaiting-approval")
	s.run("jobs", "approve", job, "--yes").want(1, "another operator")
	testkit.Eventually(t, "the notification", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return strings.Contains(heard, "maria asks for approval of job "+job)
	})
	omar := strings.TrimSpace(s.run("token", "create", "omar", "--role", "operator").want(0).out)
	s.run("jobs", "approve", job, "--token", omar).want(1, "2 to the queue pay", "--yes")
	s.run("jobs", "approve", job, "--token", omar, "--yes").want(0, "2 confirmed")
}
