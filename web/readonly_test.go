package web_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/testkit"
)

func TestReadOnlyRefusesEveryActAndOffersNone(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	admin := s.as(actor.Admin)
	const unroutable = `{"routing_key":"nowhere","body":"1"}`
	id := testkit.Decode[struct{ IDs []string }](admin.Post("/api/v1/publish", `{"messages":[`+strings.Repeat(unroutable+",", 4)+unroutable+`]}`)).IDs[0]
	testkit.Eventually(t, "five failures", func() bool { return strings.Contains(admin.Get("/api/v1/stats").Body, `"dead":5`) })
	admin.Post("/api/v1/replays", `{"filter":{"state":"dead"},"rate":0.01,"canary":false,"reason":"test"}`).Want(http.StatusOK, `"running"`)
	pages := []string{"/", "/dead", "/messages?state=dead", "/messages/" + id, "/jobs", "/jobs/2", "/capture"}
	acts := regexp.MustCompile(`(?:action|href)="[^"]*/(replay|kill|restore|edit|pause|resume|cancel|start|stop|note)\b`)
	if !acts.MatchString(admin.Get("/dead").Want(http.StatusOK).Body) {
		t.Fatal("the pattern does not find the acts on a page that has them")
	}
	testkit.Must(0, s.tracker.Close())

	readOnly := testkit.Must(tracker.Open(t.Context(), tracker.Config{
		AMQP: []string{testkit.NewVHost(t).URL}, Data: s.data, ReadOnly: true, Logger: slog.New(slog.DiscardHandler),
	}))
	defer readOnly.Close()
	server := httptest.NewServer(testkit.Must(readOnly.Handler(tracker.HandlerOptions{})))
	defer server.Close()
	admin.Base = server.URL
	admin.Get("/api/v1/jobs").Want(http.StatusOK, `"paused"`, "read-only")
	admin.Get("/").Want(http.StatusOK, ">read-only<")
	for _, page := range pages {
		if offered := acts.FindString(admin.Get(page).Want(http.StatusOK).Body); offered != "" {
			t.Errorf("%s offers %s", page, offered)
		}
	}
	for _, route := range s.server.Table() {
		if route.Act != "" {
			admin.Do(route.Method, route.Path, "", "Accept", "application/json").Want(http.StatusForbidden, "read-only")
		}
	}
}
