package web_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/testkit"
)

func (s *site) await(t *testing.T, path, text string) (body string) {
	t.Helper()
	testkit.Eventually(t, text+" at "+path, func() bool {
		body = s.Get(path).Want(http.StatusOK).Body
		return strings.Contains(body, text)
	})
	return body
}

func TestPublishesToAMissingExchangeAreAFinding(t *testing.T) {
	s := newSite(t, tracker.HandlerOptions{})
	s.Caller = s.as(actor.Admin)
	s.Post("/api/v1/publish", `{"messages":[{"exchange":"ordres","body":""},{"exchange":"ordres","body":""}]}`).Want(http.StatusOK)
	s.await(t, "/api/v1/check-up", `"check":"failed-publishes","grade":"D","title":"Failed publishes","client":"tracker","count":2`)
}

// TestFindingsFromEndToEnd uses Tracker's own publisher and consumer, and has a restart in the middle.
func TestFindingsFromEndToEnd(t *testing.T) {
	t.Parallel()
	v, posted := testkit.NewVHost(t), make(chan string, 100)
	v.DeclareQueue("billing", nil)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { posted <- string(testkit.Must(io.ReadAll(r.Body))) }))
	defer hook.Close()
	// A user of this vhost alone keeps other tests' queues out of sight.
	_, login := v.AddUser(testkit.Permissions{Configure: ".*", Write: ".*", Read: ".*"}, "management")
	config := tracker.Config{
		AMQP: []string{login}, Management: strings.Replace(v.ManagementURL, "guest:guest@", "", 1), Data: t.TempDir(), Name: "staging", Retry: "none",
		Backups: tracker.Backups{Dir: t.TempDir()}, Stuck: tracker.Stuck{Undelivered: time.Microsecond},
		Alerts: tracker.Alerts{CheckEvery: 200 * time.Millisecond, Webhook: hook.URL + "/s3cret", DashboardURL: "https://ops.example", Thresholds: []string{"new-groups=off", "dead-age=1d:7d"}},
	}
	s := open(t, config)
	ctx, stop := context.WithCancel(t.Context())
	var consuming sync.WaitGroup
	consumer := testkit.Must(s.tracker.Consumer("billing", func(_ context.Context, d tracker.Delivery) error {
		if d.MessageId == "bad" && !strings.HasPrefix(d.Exchange, "tracker") {
			return tracker.Permanent(errors.New("card 4242 declined"))
		}
		return nil
	}, tracker.ConsumerOptions{Name: "billing-service"}))
	consuming.Go(func() { _ = consumer.Run(ctx) })
	s.Post("/api/v1/publish", `{"messages":[{"routing_key":"billing","message_id":"1","body":""},{"routing_key":"billing","message_id":"1","body":""},
		{"routing_key":"billing","message_id":"bad","body":"payload"},{"routing_key":"nowhere","body":""}]}`).Want(http.StatusOK)
	v.Publish("", "billing", amqp.Publishing{})
	s.await(t, "/api/v1/stats", `"consumed":3,"dead":2`)
	stop()
	consuming.Wait()
	s.Post("/api/v1/publish", `{"messages":[{"routing_key":"billing","message_id":"late","body":""}]}`).Want(http.StatusOK)
	s.await(t, "/api/v1/stuck", `"message_id":"late","basis":"inferred"`)
	if err := s.tracker.Close(); err != nil {
		t.Fatal(err)
	}

	s = open(t, config)
	s.await(t, "/api/v1/check-up", `"check":"no-dead-letter-exchange"`)
	s.Get("/api/v1/check-up").Want(http.StatusOK, `"check":"unroutable"`, `"title":"Duplicates consumed","client":"billing-service","count":1`)
	s.Get("/api/v1/stuck?undelivered=1+h").Want(http.StatusOK, `"total":0`)
	s.Get("/api/v1/stuck?deliveries=1").Want(http.StatusBadRequest, "deliveries")
	found := regexp.MustCompile(`"as_of":("[^"]+").*"id":("\w+")`).FindStringSubmatch(s.await(t, "/api/v1/stuck", `"total":1`))
	again := `{"queue":"billing","as_of":` + found[1] + `,"id":` + found[2] + "}"
	s.Post("/api/v1/stuck/copies", again).Want(http.StatusOK, `"total":1`)
	s.Post("/api/v1/stuck/copies", again).Want(http.StatusConflict)

	alerts := s.await(t, "/api/v1/alerts", `"delivery":"sent"`)
	s.Post("/api/v1/alerts/test", "").Want(http.StatusNoContent)
	var all string
	for !strings.Contains(all, `"status":"test"`) {
		all += <-posted
	}
	if strings.Count(all, `"environment":"staging","alert":"dead-count"`) != 1 || !strings.Contains(all, "https://ops.example/dead") ||
		regexp.MustCompile("new-groups|card 4242|payload|guest").MatchString(all) || strings.Contains(alerts, "s3cret") {
		t.Errorf("the webhook got %s\nand the API gave %s", all, alerts)
	}

	s.Post("/api/v1/silences", `{"alert":"dead-count","for":"1h","reason":"known"}`).Want(http.StatusOK)
	s.await(t, "/metrics", "tracker_alert_silenced_level")
	exported := s.await(t, "/metrics", "tracker_stuck_legs")
	rules := string(testkit.Must(os.ReadFile("../deploy/prometheus/recording.yml"))) + string(testkit.Must(os.ReadFile("../deploy/prometheus/alerts.yml")))
	used := regexp.MustCompile(`[ (]((?:\w+:)?tracker_[\w:]+)(?:\{(.*?)\})?`).FindAllStringSubmatch(rules, -1)
	if len(used) < 6 {
		t.Errorf("the rules use only %d metrics", len(used))
	}
	for _, metric := range used {
		if !strings.Contains(rules, "record: "+metric[1]+"\n") && !regexp.MustCompile("(?m)^"+metric[1]+"[ {]").MatchString(exported) {
			t.Errorf("the rules use %s, which is neither exported nor recorded", metric[1])
		}
		for _, label := range regexp.MustCompile(`(\w+)=~?"(.*?)"`).FindAllStringSubmatch(metric[2], -1) {
			for value := range strings.SplitSeq(label[2], "|") {
				if !regexp.MustCompile(metric[1] + `\{.*` + label[1] + `="` + value + `"`).MatchString(exported) {
					t.Errorf("%s is not exported with %s=%s", metric[1], label[1], value)
				}
			}
		}
	}
}
