//go:build long && linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

const (
	wideMessages, wideQueues = 10_240, 500
	mostMemory               = 256_000_000
	// feedVariable names the data folder in the process that stands in for the wire tap and 500 subscribers.
	feedVariable = "TRACKER_TEST_FEED"
)

func TestWideFanOutStaysWithin256MB(t *testing.T) {
	if data := os.Getenv(feedVariable); data != "" {
		feedWide(t, data)
	}
	v, data := testkit.NewVHost(t), t.TempDir()
	within := func(p *testkit.Process, what string) {
		var kibibytes int
		_, line, _ := strings.Cut(string(testkit.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID())))), "VmHWM:")
		testkit.Must(fmt.Sscan(line, &kibibytes))
		if t.Logf("%s: at most %d MB", what, kibibytes<<10/1e6); kibibytes<<10 > mostMemory {
			t.Errorf("%s takes more than %d MB", what, int(mostMemory/1e6))
		}
	}
	v.DeclareExchange("orders", "fanout")
	v.DeclareQueue("late", nil)
	v.Bind("late", "orders", "")
	v.Publish("orders", "", recordPublishes(t, data, v.Name)...)

	feeder := testkit.StartProcess(t, []string{feedVariable + "=" + data}, os.Args[0], "-test.run=^"+t.Name()+"$")
	patiently(t, func() bool {
		return strings.Contains(feeder.Output(), "fed") || strings.Contains(feeder.Output(), "FAIL")
	})
	within(feeder, "recording")
	feeder.Kill()

	token := newToken(t, data)
	s := &server{Process: testkit.StartProcess(t, nil, testkit.BuildTracker(t),
		"serve", "--data", data, "--listen", "127.0.0.1:0", "--amqp", v.URL, "--tap", "127.0.0.1:0")}
	patiently(t, func() bool { return strings.Contains(s.Output(), "The wire tap is listening") })
	s.Caller = testkit.Caller{T: t, Base: s.WaitForLine(`Tracker is listening on (\S+)`)[1] + api.Root, Token: token}
	within(s.Process, "starting after kill -9")

	connection := testkit.Must(amqp.Dial(v.URLVia(s.WaitForLine(`The wire tap is listening on (\S+)`)[1])))
	defer connection.Close()
	deliveries := testkit.Must(testkit.Must(connection.Channel()).Consume("late", "", false, false, false, false, nil))
	var last amqp.Delivery
	for range wideMessages {
		last = <-deliveries
	}
	patiently(t, func() bool {
		return strings.Contains(s.Get("/messages?limit=1&queue=late&id="+fmt.Sprint(last.Headers["x-tracker-id"])).Want(http.StatusOK).Body, "subscriber-")
	})
	s.Get("/stuck?unanswered=1ms").Want(http.StatusOK, `"unanswered"`, `"wide-0"`)
	within(s.Process, "looking for stuck messages")
	if err := last.Ack(true); err != nil {
		t.Fatal(err)
	}
	patiently(t, func() bool {
		return !strings.Contains(s.Get("/messages?limit=1&state=delivered").Want(http.StatusOK).Body, "wide-")
	})
	within(s.Process, "draining a backlog")

	// legs reads up to some pages of a list, and counts the legs in them.
	legs := func(query string, pages int) (legs int) {
		var page struct {
			Messages []struct{ Legs []struct{} }
			Next     string
		}
		for ; pages > 0; pages-- {
			body := s.Get("/messages?limit=1000&" + query + "&cursor=" + page.Next).Want(http.StatusOK).Body
			if page.Next = ""; json.Unmarshal([]byte(body), &page) != nil {
				t.Fatalf("the list is %.200s", body)
			}
			for _, m := range page.Messages {
				legs += len(m.Legs)
			}
			if page.Next == "" {
				break
			}
		}
		return legs
	}
	if got := legs("", 10); got == 0 || got%(wideQueues+1) != 0 {
		t.Errorf("the list has %d legs", got)
	}
	within(s.Process, "listing")
	if got := legs("q=needle", wideMessages); got != wideMessages/1024*(wideQueues+1) {
		t.Errorf("the search found %d legs", got)
	}
	within(s.Process, "searching")

	request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, s.Base+"/export.jsonl", nil))
	request.Header.Set("Authorization", "Bearer "+token)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	testkit.OK(t, err)
	defer response.Body.Close()
	lines, exported := bufio.NewScanner(response.Body), 0
	for lines.Buffer(nil, 16<<20); lines.Scan(); {
		if strings.Contains(lines.Text(), `"wide-`) {
			exported++
		}
	}
	if exported != wideMessages {
		t.Errorf("%d messages were exported: %v", exported, lines.Err())
	}
	within(s.Process, "exporting")
}

// patiently is testkit.Eventually for what takes minutes.
func patiently(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(15 * time.Minute); !condition(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out")
		}
	}
}

// recordPublishes returns the messages as the broker is to have them.
func recordPublishes(t *testing.T, data, vhost string) (publishes []amqp.Publishing) {
	l := testkit.Must(ledger.Open(t.Context(), data, ledger.Options{}))
	for i := range wideMessages {
		at, name, body := l.Now(), fmt.Sprint("wide-", i), strings.Repeat("hay ", 250)
		if i%1024 == 0 {
			body += "needle"
		}
		id := l.NewID(at)
		l.Record(ledger.Entry{
			ID: id, Envelope: &message.Envelope{At: at, VHost: vhost, Copy: message.Copy{Exchange: "orders"}, MessageID: name},
			Content: &message.Content{Properties: []byte{0, 0}, Body: []byte(body)}, Event: message.Event{Kind: message.Sent, At: at, Attempt: 1},
		}, ledger.Entry{ID: id, Event: message.Event{Kind: message.Acked, At: l.Now(), Attempt: 1}})
		publishes = append(publishes, amqp.Publishing{MessageId: name, Body: []byte(body), Headers: amqp.Table{"x-tracker-id": id.String()}})
	}
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	return publishes
}

// feedWide records what the subscribers do, each with a prefetch of 256, and waits to be killed with the last of it unfolded.
func feedWide(t *testing.T, data string) {
	l := testkit.Must(ledger.Open(t.Context(), data, ledger.Options{}))
	var ids []message.ID
	for item, err := range l.Scan(t.Context(), ledger.Filter{}, ledger.OldestFirst) {
		ids = append(ids, testkit.Must(item, err).ID)
	}
	for some := range slices.Chunk(ids, 256) {
		var receipt ledger.Receipt
		for subscriber := range wideQueues {
			e := message.Event{Queue: fmt.Sprint("subscriber-", subscriber)}
			e.Actor = fmt.Sprintf("%s (guest at 127.0.0.1:%d), consumer c1", e.Queue, 40000+subscriber)
			for _, e.Kind = range []message.Kind{message.Delivered, message.Consumed} {
				for _, id := range some {
					e.At = l.Now()
					receipt = l.Record(ledger.Entry{ID: id, Event: e})
				}
			}
			// A broker is slower than this loop, which would fill the ledger's buffer and leave a gap.
			if subscriber%250 == 249 {
				if err := receipt.Wait(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	fmt.Println("fed")
	time.Sleep(time.Minute)
	t.Fatal("nobody killed the feeder")
}
