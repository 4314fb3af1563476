package web_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/testkit"
)

// TestNoSecretGetsOut marks the secrets of a webhook and of a dead message with "s3cret", and has the webhook fail in each way.
func TestNoSecretGetsOut(t *testing.T) {
	t.Parallel()
	v, said := testkit.NewVHost(t), new(testkit.Transcript)
	v.DeclareQueue("billing", nil)
	var answer atomic.Value
	answer.Store("HTTP/1.1 500 $URL\r\nConnection: close\r\n\r\n$URL")
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(said, r.Body)
		if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(connection, strings.ReplaceAll(answer.Load().(string), "$URL", r.RequestURI))
			_ = connection.Close()
		}
	}))
	defer hook.Close()
	host := hook.Listener.Addr().String()
	config := tracker.Config{
		AMQP: []string{v.URL}, Data: t.TempDir(), Retry: "none", Logger: slog.New(slog.NewTextHandler(said, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Alerts: tracker.Alerts{Webhook: "http://s3cret-user:s3cret-login@" + host + "/s3cret-path?key=s3cret-query"},
	}
	s := open(t, config)
	ctx, stop := context.WithCancel(t.Context())
	var consuming sync.WaitGroup
	consumer := testkit.Must(s.tracker.Consumer("billing", func(_ context.Context, d tracker.Delivery) error {
		return tracker.Permanent(errors.New("cannot read " + string(d.Body)))
	}, tracker.ConsumerOptions{}))
	consuming.Go(func() { _ = consumer.Run(ctx) })
	published := s.Post("/api/v1/publish", `{"messages":[{"routing_key":"billing","headers":{"Authorization":"s3cret-header"},
		"body":"<field value='s3cret-body' name='password'/>"}]}`).Want(http.StatusOK)
	id := testkit.Decode[struct{ IDs []string }](published).IDs[0]
	s.await(t, "/api/v1/stats", `"dead":1`)
	stop()
	consuming.Wait()
	// A start judges the alerts at once.
	if err := s.tracker.Close(); err != nil {
		t.Fatal(err)
	}
	s = open(t, config)
	s.await(t, "/api/v1/alerts", "the webhook answered 500")
	s.Get("/api/v1/alerts").Want(http.StatusOK, "Dead messages: 1 (")

	test := func(want string) {
		for _, failed := range []testkit.Answer{s.Post("/api/v1/alerts/test", ""), s.postForm("/alerts/test", nil, "Accept", "application/json")} {
			if _, _ = fmt.Fprintln(said, failed.Body); !strings.Contains(failed.Body, want) {
				t.Errorf("a test gave %s, want %s", failed.Body, want)
			}
		}
	}
	test("answered 500")
	answer.Store("HTTP/1.1 307 Moved\r\nLocation: $URL\r\n\r\n")
	test("answered 307")
	answer.Store("$URL\r\n\r\n")
	test("gave no HTTP answer")
	answer.Store("")
	test("gave no HTTP answer")
	for _, path := range []string{
		"/", "/alerts", "/dead", "/audit", "/stuck", "/check-up", "/messages", "/messages/" + id, "/metrics", "/api/v1/alerts", "/api/v1/status",
		"/api/v1/groups", "/api/v1/check-up", "/api/v1/messages", "/api/v1/messages/" + id, "/api/v1/audit.csv",
	} {
		_, _ = fmt.Fprintln(said, s.Get(path).Want(http.StatusOK).Body)
	}

	all := said.String()
	login := base64.StdEncoding.EncodeToString([]byte("s3cret-user:s3cret-login"))
	// The hook's port may be the start of a longer one.
	hosts := regexp.MustCompile(regexp.QuoteMeta(host)+`\D`).FindAllString(all, 1)
	for _, leak := range testkit.Excerpts(all, append(hosts, "s3cret", login)...) {
		t.Errorf("a secret got out: %s", leak)
	}
	for _, want := range []string{"cannot send a notification", `"status":"firing"`, "cannot read <field value='[masked]'"} {
		if !strings.Contains(all, want) {
			t.Errorf("nothing said %q", want)
		}
	}
}
