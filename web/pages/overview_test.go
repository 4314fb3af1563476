package pages_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit/browser"
)

// drag selects a chart from one fraction of its width to another.
func (b tab) drag(chart string, from, to float64) {
	b.WaitFor(fmt.Sprintf(`document.querySelector("%s .u-over")?.scrollIntoView({block: "center"}) ?? document.querySelector("%[1]s .u-over")?.clientWidth`, chart))
	plot := browser.Eval[struct{ Left, Width, Bottom float64 }](b.Browser, `document.querySelector("`+chart+` .u-over").getBoundingClientRect().toJSON()`)
	for _, step := range []struct {
		kind input.DispatchMouseEventType
		x    float64
	}{{input.DispatchMouseEventTypeMousePressed, from}, {input.DispatchMouseEventTypeMouseMoved, to}, {input.DispatchMouseEventTypeMouseReleased, to}} {
		browser.Run(b.Browser, chromedp.MouseEvent(step.kind, plot.Left+step.x*plot.Width, plot.Bottom-20, chromedp.ButtonLeft))
	}
	b.WaitFor(`location.search.includes("until=") && document.querySelector(".connection")?.textContent === "Live"`)
}

// wantLatency holds a panel to the mean and percentiles of durations in milliseconds.
func (b tab) wantLatency(t *testing.T, chart string, millis []float64) {
	t.Helper()
	slices.Sort(millis)
	sum := 0.0
	for _, m := range millis {
		sum += m
	}
	b.WaitText(chart+" .headline", fmt.Sprintf("%.0f ms\nmean of %d", sum/float64(len(millis)), len(millis)))
	shown := browser.Eval[[]string](b.Browser, `[...document.querySelectorAll("`+chart+` .legend b")].map(b => b.innerText)`)
	for i, percentile := range []int{50, 95, 99} {
		want := millis[(len(millis)*percentile+99)/100-1]
		if got := must(strconv.ParseFloat(strings.TrimSuffix(shown[i], " ms"), 64))(t); math.Abs(got-want) > 0.035*want+0.5 {
			t.Errorf("%s shows p%d as %v ms, and it is %v", chart, percentile, got, want)
		}
	}
}

func TestIsAnythingWrong(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	b := d.signIn(d.address, "ada", actor.Admin)
	b.WaitText("#confirm-rate", "no data")

	t.Log("capture alone leads with arrivals and the oldest dead message")
	letters := deadLetterQueue(d.vhost, "emails")
	d.vhost.Publish("", "emails", amqp.Publishing{MessageId: "mail-1", Expiration: "0"}, amqp.Publishing{MessageId: "mail-2", Expiration: "0"})
	if err := d.Captures.Start(t.Context(), actor.Actor{Name: "bo"}, capture.Spec{Target: capture.Target{Queue: letters}}, "incident"); err != nil {
		t.Fatal(err)
	}
	b.WaitText("#needs .card", "2 dead messages")
	b.WaitText("#arrivals .headline", "2\ndead letters")
	b.WaitText("#oldest-dead", "mail-1")
	b.WaitText("#compensation-success", "Nothing was re-sent or replayed")
	b.WaitText("#confirm-rate", "no data")
	b.WaitText("#compensation-latency", "no data")

	t.Log("a known run: 200 orders over 50 minutes, of which ten are nacked halfway and seven then re-sent")
	var confirms, consumes, compensations []float64
	start := d.Ledger.Now().Add(-55 * time.Minute)
	for i := range 200 {
		confirm, handle := 10+i%37*3, 50+i*i%300
		ms := func(n int) message.Instant { return message.Instant(n * 1000) }
		events, resend := []message.Event{{Kind: message.Sent, Attempt: 1}}, 0
		if i/10 == 10 {
			resend = 100 + 10*(i%10)
			events = append(events, message.Event{Kind: message.Nacked, Attempt: 1, At: ms(5), Step: 1, RetryAt: 1},
				message.Event{Kind: message.Resent, At: ms(resend) - 1}, message.Event{Kind: message.Sent, Attempt: 2, At: ms(resend)})
		}
		attempt := events[len(events)-1].Attempt
		if i/10 == 10 && i%10 >= 7 {
			events = append(events, message.Event{Kind: message.Nacked, Attempt: attempt, At: ms(resend + 5), Reason: "queue full"})
		} else {
			events = append(events, message.Event{Kind: message.Acked, Attempt: attempt, At: ms(resend + confirm)},
				message.Event{Kind: message.Delivered, Queue: "billing", At: ms(resend+confirm) + 1},
				message.Event{Kind: message.Consumed, Queue: "billing", At: ms(resend + confirm + handle)})
			confirms, consumes = append(confirms, float64(confirm)), append(consumes, float64(resend+confirm+handle))
			if resend > 0 {
				compensations = append(compensations, float64(resend+confirm))
			}
		}
		d.record(message.Envelope{MessageID: fmt.Sprint("order-", i), Copy: message.Copy{Exchange: "orders"}}, start.Add(time.Duration(i)*15*time.Second), events...)
	}
	d.record(message.Envelope{Copy: message.Copy{Exchange: "audit"}}, start.Add(-20*24*time.Hour),
		message.Event{Kind: message.Sent, Attempt: 1}, message.Event{Kind: message.Returned, Attempt: 1, At: 9})

	b.visit("/?range=30d")
	b.WaitText("#confirm-rate .headline", "93.36%\n197 of 211")
	b.visit("/?range=30d&exchange=audit")
	b.WaitText("#confirm-rate .headline", "0%\n0 of 1")
	b.WaitText("#confirm-latency", "no data")
	b.visit("/?range=1h&queue=billing")
	b.WaitText("#throughput .headline", "197\nconsumed")
	b.visit("/?range=1h")
	b.WaitText("#throughput .headline", "210\nsent")
	b.WaitText("#confirm-rate .headline", "93.8%\n197 of 210")
	b.WaitText("#compensation-success .headline", "70%\n7 of 10")
	sent := browser.Eval[[]*float64](b.Browser, `JSON.parse(document.querySelector("#throughput").dataset.figures).lines[0].values`)
	if sent[0] != nil || sent[20] == nil || *sent[20] != 0.066666 {
		t.Errorf("throughput is %v before Tracker started and %v in the run, want no data and four a minute", sent[0], sent[20])
	}
	b.wantLatency(t, "#confirm-latency", confirms)
	b.wantLatency(t, "#consume-latency", consumes)
	b.wantLatency(t, "#compensation-latency", compensations)

	t.Log("dragging over a dip lists just the messages that made it")
	b.drag("#confirm-rate", 0.3, 0.8)
	b.waitForRows(10)
	expect(t, "the dip", b.names(), "order-109 order-108 order-107 order-106 order-105 order-104 order-103 order-102 order-101 order-100")
	b.visit("/?range=1h")
	b.follow("#compensation-success a")
	b.waitForRows(3)
}
