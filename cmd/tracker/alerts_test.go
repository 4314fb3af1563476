package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
)

func TestWebhookFromAFile(t *testing.T) {
	t.Parallel()
	posted := make(chan string, 1)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		posted <- r.URL.Path + " " + string(testkit.Must(io.ReadAll(r.Body)))
		w.WriteHeader(http.StatusGone)
	}))
	defer hook.Close()
	data, file := t.TempDir(), filepath.Join(t.TempDir(), "webhook")
	if err := os.WriteFile(file, []byte("\uFEFF"+hook.URL+"/s3cret\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := serve(t, data, "", "--amqp", testkit.NewVHost(t).URL, "--name", "staging", "--webhook-file", file, "--webhook-format", "slack",
		"--alert", "dead-count=10:500,gaps=off", "--stuck-unanswered", "90s")
	s.WaitForLine("tracker sign-in NAME")
	as := func(role string) testkit.Caller {
		return testkit.Caller{T: t, Base: s.Base, Token: strings.TrimSpace(s.run("token", "create", role, "--role", role).want(0).out)}
	}
	admin := as("admin")
	admin.Get("/alerts").Want(http.StatusOK, `"warning":10,"critical":500`, `"name":"gaps","level":"ok","off":true`)
	admin.Get("/stuck").Want(http.StatusOK, `"undelivered_seconds":300,"unanswered_seconds":90`)
	as("operator").Post("/alerts/test", "").Want(http.StatusForbidden)
	admin.Post("/alerts/test", "").Want(http.StatusBadGateway, "the webhook answered 410 Gone")
	if got := <-posted; !strings.HasPrefix(got, "/s3cret {\"text\":\"*TEST* in `staging`") || !strings.Contains(got, s.url+"/alerts|") {
		t.Errorf("the webhook got %s", got)
	}
	admin.Get("/audit.csv?action=all").Want(http.StatusOK, "test-webhook")
	if strings.Contains(s.Output(), "s3cret") {
		t.Errorf("the log shows the URL:\n%s", s.Output())
	}
}
