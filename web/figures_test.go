package web_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/stats"
	"github.com/tracker/tracker/internal/testkit"
)

// TestFiguresOfARealRun takes what it expects from its own clients: their confirms, returns, queues and clocks.
func TestFiguresOfARealRun(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("billing", nil)
	v.DeclareQueue("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	// The queue "copies" gets a copy of every try, nacked or not.
	v.DeclareQueue("copies", nil)
	v.DeclareExchange("both", "fanout")
	v.Bind("full", "both", "")
	v.Bind("copies", "both", "")
	s := open(t, tracker.Config{
		AMQP: []string{v.URL}, Data: t.TempDir(), Tap: tracker.Tap{Address: "127.0.0.1:0"},
		Retry: "20ms:10,20ms:10,100ms:10,500ms:10,2s:10,5s:10,10s:10",
	})
	connection := testkit.Must(amqp.Dial(v.URLVia(s.tracker.TapAddr().String())))
	defer connection.Close()
	ch := testkit.Must(connection.Channel())
	testkit.OK(t, ch.Confirm(false))
	returns := ch.NotifyReturn(make(chan amqp.Return, 10))

	began, acked, nacked := time.Now(), 0, 0
	for i, key := range strings.Fields(strings.Repeat("billing ", 11) + "full full full late nowhere") {
		if testkit.Must(ch.PublishWithDeferredConfirm("", key, true, false, amqp.Publishing{MessageId: fmt.Sprint(key, i)})).Wait() {
			acked++
		} else {
			nacked++
		}
	}
	returned, consumed := len(returns), v.Depth("billing")
	if nacked == 0 || returned == 0 {
		t.Fatalf("the run has %d nacks and %d returns", nacked, returned)
	}
	for range consumed {
		d, _, err := ch.Get("billing", false)
		testkit.OK(t, err)
		testkit.OK(t, d.Ack(false))
	}

	// One message is re-sent until its way is clear.
	firstSend := time.Now()
	s.Post("/api/v1/publish", `{"messages":[{"exchange":"both","message_id":"again","body":""}]}`).Want(http.StatusOK)
	accepted := time.Now()
	testkit.Eventually(t, "a failed re-send", func() bool { return v.Depth("copies") >= 2 })
	testkit.OK(t, v.Channel().QueueUnbind("full", "", "both", nil))
	s.await(t, "/api/v1/messages?state=confirmed", `"again"`)
	resent, resentWithin := v.Depth("copies")-1, time.Since(firstSend)

	// One that was returned is replayed.
	v.DeclareQueue("late", nil)
	leastWait := time.Since(accepted)
	s.Post("/api/v1/replays", `{"filter":{"state":"dead","message_id":"late14"},"reason":"declared","canary":false}`).Want(http.StatusOK)
	replayed := len(v.Collect("late", 1))
	s.await(t, "/api/v1/messages?state=confirmed", `"late14"`)
	s.await(t, "/api/v1/stats", fmt.Sprint(`"consumed":`, consumed))
	whole := time.Since(began)

	sent, confirmed, compensated := acked+nacked+1+resent+replayed, acked-returned+1+replayed, 1+replayed
	got := testkit.Decode[struct {
		stats.Figures
		States map[string]int
	}](s.Get("/api/v1/stats"))
	scraped := s.Get("/metrics").Want(http.StatusOK).Body
	metric := func(series string) float64 {
		found := regexp.MustCompile(`(?m)^tracker_` + regexp.QuoteMeta(series) + ` (.*)$`).FindStringSubmatch(scraped)
		if found == nil {
			t.Fatalf("%s is not exported", series)
		}
		return testkit.Must(strconv.ParseFloat(found[1], 64))
	}
	equal := func(series string, inAPI, want float64) {
		if inMetrics := metric(series); inAPI != want || inMetrics != want {
			t.Errorf("%s is %v, and %v in the API; want %v", series, inMetrics, inAPI, want)
		}
	}
	equal(`confirm_ratio{window="5m"}`, *got.ConfirmRate, float64(confirmed)/float64(sent))
	equal(`compensation_success_ratio{window="5m"}`, *got.CompensationSuccessRate, float64(compensated)/float64(resent+replayed))
	events := map[string]int64{}
	for kind, count := range got.Events {
		events[kind.String()] = count
	}
	for kind, want := range map[string]int{
		"sent": sent, "acked": acked + compensated, "nacked": nacked + resent, "returned": returned, "lost": 0,
		"resent": resent, "replayed": replayed, "delivered": consumed, "consumed": consumed,
	} {
		equal(`events_total{event="`+kind+`"}`, float64(events[kind]), float64(want))
	}
	for state, want := range map[string]int{"consumed": consumed, "confirmed": compensated, "dead": nacked + returned - replayed, "pending": 0, "lost": 0} {
		equal(`messages{state="`+state+`"}`, float64(got.States[state]), float64(want))
	}
	for name, want := range map[string]struct {
		*stats.Latency
		count       int
		least, most time.Duration
	}{
		"confirm":      {got.ConfirmLatency, confirmed, 0, whole},
		"consume":      {got.ConsumeLatency, consumed, 0, whole},
		"compensation": {got.CompensationLatency, compensated, leastWait / 2, (resentWithin + whole) / 2},
	} {
		if want.Count != int64(want.count) || want.Mean <= want.least.Seconds() || want.Mean > want.most.Seconds() {
			t.Errorf("%s latency is %+v; want %d, with a mean from %v to %v", name, want.Latency, want.count, want.least, want.most)
		}
		equal(name+`_latency_seconds{statistic="mean",window="5m"}`, want.Mean, want.Mean)
	}
}
