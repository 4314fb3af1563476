package pages_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/dustin/go-humanize"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

// The night's three faults. Half the orders met the first, which has been fixed.
const (
	fixedFault   = "TimeoutException"
	unfixedFault = "JsonParseException"
	thirdFault   = "NullPointerException"
)

func faultOf(n int) string {
	return [6]string{fixedFault, unfixedFault, fixedFault, unfixedFault, fixedFault, thirdFault}[n%6]
}

// failedOrder is a made-up message as Spring AMQP republishes it, which names its exchange and not its queue.
// All have one size: the publisher checks a larger message with the broker first, which would stall once answers are withheld.
func failedOrder(n int) amqp.Publishing {
	return amqp.Publishing{
		MessageId: strconv.Itoa(n), DeliveryMode: amqp.Persistent, Body: fmt.Appendf(nil, `{"order":"%09d"}`, n),
		Headers: amqp.Table{
			"x-original-exchange": "orders", "x-original-routingKey": "order.created",
			"x-exception-message": fmt.Sprintf("%s on order %d", faultOf(n), n), "x-exception-stacktrace": "at Billing.charge",
		},
	}
}

// billingService is an application that knows nothing of Tracker.
type billingService struct {
	mu        sync.Mutex
	processed map[int]int
	failed    atomic.Int64
}

func startBilling(t *testing.T, v *testkit.VHost) *billingService {
	s, channel := &billingService{processed: map[int]int{}}, v.Channel()
	deliveries := must(channel.Consume("billing", "", true, false, false, false, nil))(t)
	var running sync.WaitGroup
	t.Cleanup(func() { _ = channel.Close(); running.Wait() })
	running.Go(func() {
		for delivery := range deliveries {
			n, err := strconv.Atoi(delivery.MessageId)
			if err != nil || string(delivery.Body) != string(failedOrder(n).Body) || delivery.RoutingKey != "order.created" {
				t.Errorf("billing got %q with the key %q", delivery.Body, delivery.RoutingKey)
			}
			if faultOf(n) == fixedFault {
				s.mu.Lock()
				s.processed[n]++
				s.mu.Unlock()
				continue
			}
			s.failed.Add(1)
			again := failedOrder(n)
			maps.Copy(again.Headers, delivery.Headers)
			if err := channel.Publish("", "error", false, false, again); err != nil {
				t.Error(err)
			}
		}
	})
	return s
}

func (s *billingService) count() (orders, duplicates int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, times := range s.processed {
		duplicates += times - 1
	}
	return len(s.processed), duplicates
}

func thousands(n int) string { return humanize.Comma(int64(n)) }

// group waits for a group to have so many dead, and returns its row's selector.
func (b tab) group(fault string, dead int) string {
	find := fmt.Sprintf(`[...document.querySelectorAll(".groups tbody tr")].find(r => r.innerText.includes(%q) && r.cells[0].innerText === %q)?.id`, fault, thousands(dead))
	b.WaitFor(find)
	return "#" + browser.Eval[string](b.Browser, find)
}

func TestThreeInTheMorning(t *testing.T) {
	t.Parallel()
	total := must(strconv.Atoi(cmp.Or(os.Getenv("TRACKER_TEST_DEAD"), "3000")))(t)
	dead, letters := map[string]int{}, make([]amqp.Publishing, total)
	for n := range letters {
		letters[n] = failedOrder(n)
		dead[faultOf(n)]++
	}
	v := testkit.NewVHost(t)
	v.DeclareQueue("error", nil)
	v.DeclareExchange("orders", "fanout")
	for _, queue := range []string{"billing", "shipping"} {
		v.DeclareQueue(queue, nil)
		v.Bind(queue, "orders", "")
	}

	broker, binary, folder := testkit.NewRelay(t, v.Addr), testkit.BuildTracker(t), t.TempDir()
	address := testkit.FreeAddress(t)
	serve := func() *testkit.Process {
		broker.Cut()
		broker.Withhold(false)
		process := testkit.StartProcess(t, nil, binary, "serve", "--amqp", v.URLVia(broker.Addr()), "--data", folder,
			"--listen", address, "--capture", "error", "--name", "production")
		process.WaitForLine("http://" + address)
		return process
	}

	t.Log("Tracker is killed while it holds dead letters that it has not acked")
	v.Publish("", "error", letters[:total/2]...)
	began := time.Now()
	tracker := serve()
	link := tracker.WaitForLine(`http://\S+\?link=\S+`)[0]
	testkit.Eventually(t, "capture to be under way", func() bool { return v.Depth("error") < total/4 })
	broker.Withhold(true)
	v.Publish("", "error", letters[total/2:]...)
	tracker.Kill()
	tracker = serve()

	b := tab{browser.New(t), "http://" + address}
	b.AllowError(`WebSocket connection|net::ERR_`)
	b.Open(link)
	b.follow("button.primary")
	b.visit("/dead")
	b.group(unfixedFault, dead[unfixedFault])
	b.group(thirdFault, dead[thirdFault])
	fixed := b.group(fixedFault, dead[fixedFault])
	b.waitForRows(3)
	t.Logf("%d dead letters were in three groups after %v", total, time.Since(began).Round(time.Millisecond))

	t.Log("the fixed group is replayed, and Tracker is killed while it waits for confirms")
	// The canary waits for billing after each stage, so at this point there is always more to send.
	const firstStages = 10 + 100
	broker.WithholdFrom(failedOrder(2 * (firstStages + 5)).Body)
	billing := startBilling(t, v)
	replayGroup := func(row string, size int, watch string, rate int) {
		b.follow(row + " [data-key=replay]")
		b.Type("#unknown-target", "billing")
		b.follow("#ask-queue button")
		b.WaitText("#destinations", "only to the queue billing")
		b.WaitText("#destinations", "1 consumer")
		b.WaitText("#differences", "x-exception-message")
		b.WaitText("[data-confirm]", "Replay "+thousands(size)+" messages")
		b.Type("[name=reason]", "gateway is back")
		browser.Run(b.Browser, chromedp.SetValue(chromedp.CSS("[name=watch]"), watch))
		b.Type("[name=rate]", strconv.Itoa(rate))
		b.follow("[data-confirm]")
	}
	replayGroup(fixed, dead[fixedFault], "200ms", dead[fixedFault]/2)
	testkit.Eventually(t, "a replay that arrived and was not confirmed", func() bool {
		processed, _ := billing.count()
		confirmed := browser.Eval[string](b.Browser, `document.querySelector("[data-outcome=confirmed] strong").innerText`)
		return processed > firstStages && processed > must(strconv.Atoi(strings.ReplaceAll(confirmed, ",", "")))(t)
	})
	b.WaitFor(`document.querySelector("[data-outcome=sent]:not(.zero)")`)
	tracker.Kill()
	b.WaitText(".connection", "Offline")
	serve()
	b.WaitText("#job-state", "done")
	b.WaitText("[data-outcome=confirmed] strong", thousands(dead[fixedFault]))
	b.WaitText("main", "that is all it knows")

	testkit.Eventually(t, "billing to have every fixed order", func() bool {
		processed, _ := billing.count()
		return processed == dead[fixedFault] && v.Depth("billing") == 0
	})
	_, duplicates := billing.count()
	shown := must(strconv.Atoi(strings.ReplaceAll(strings.Fields(b.Text("#job-duplicates"))[0], ",", "")))(t)
	if duplicates > shown {
		t.Errorf("billing got %d duplicates, and the page owns up to %d", duplicates, shown)
	}
	expect(t, "unfixed orders that billing was sent", billing.failed.Load(), 0)
	t.Logf("the replay was done after %v, with %d duplicates and %d shown as possible", time.Since(began).Round(time.Millisecond), duplicates, shown)

	_, content := b.Download("[data-export]")
	replayed := map[string]bool{}
	for _, r := range readCSV(t, content) {
		if r["event"] == "replayed" && r["reason"] == "gateway is back" && r["actor"] != "" && faultOf(must(strconv.Atoi(r["message_id"]))(t)) == fixedFault {
			replayed[r["message_id"]] = true
		}
	}
	expect(t, "fixed orders in the job's CSV", len(replayed), dead[fixedFault])

	t.Log("a replay of an unfixed group stops after its canary")
	b.visit("/dead")
	replayGroup(b.group(unfixedFault, dead[unfixedFault]), dead[unfixedFault], "1m", 0)
	b.WaitText("#job-state", "paused")
	b.WaitText("#job-why", unfixedFault)
	b.WaitText("[data-outcome=dead_again] strong", "10")
	b.press("#job-cancel button")
	b.WaitText("#job-state", "cancelled")
	expect(t, "unfixed orders that billing was sent", billing.failed.Load(), 10)

	b.visit("/dead")
	b.WaitText(b.group(unfixedFault, dead[unfixedFault]), "10 dead again")
	b.WaitText(b.group(thirdFault, dead[thirdFault]), "never")
	b.waitForRows(2)
	expect(t, "messages that shipping was sent", v.Depth("shipping"), 0)
}
