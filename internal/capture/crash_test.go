package capture_test

import (
	"context"
	"os"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/testkit"
)

// captureCommand makes the test binary a Tracker that can be killed.
const captureCommand = "capture"

func captureUntilKilled(url, dir string) error {
	l, err := ledger.Open(context.Background(), dir, ledger.Options{})
	if err != nil {
		return err
	}
	dialer, err := link.NewDialer([]string{url}, link.Options{})
	if err != nil {
		return err
	}
	service, err := capture.New(l, dialer, capture.Options{Queues: []string{"dlq"}})
	if err != nil {
		return err
	}
	return service.Run(context.Background())
}

// accountFor checks, once the queue is drained, that the ledger has each of n numbered messages exactly once.
func (r *rig) accountFor(n int) {
	r.t.Helper()
	r.taken("dlq", n)
	testkit.Eventually(r.t, "an empty queue", func() bool { return r.Depth("dlq") == 0 })
	r.start()
	counts := map[string]int{}
	for _, item := range r.items() {
		counts[item.MessageID]++
	}
	for i := range n {
		if count := counts[strconv.Itoa(i)]; count != 1 {
			r.t.Fatalf("message %d is in the ledger %d times", i, count)
		}
	}
}

func TestAFlappingLinkLosesAndDoublesNothing(t *testing.T) {
	r := newRig(t)
	const n = 1000
	r.DeclareQueue("dlq", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 20})
	r.Publish("", "dlq", numbered(n)...)
	relay := testkit.NewRelay(t, r.Addr)
	r.url = r.URLVia(relay.Addr())
	r.start("dlq")
	taken := r.await("dlq", capture.Capturing, "").Taken
	for cuts := 0; cuts < 8 && taken < n; cuts++ {
		testkit.Eventually(t, "progress", func() bool { return r.service.Status()[0].Taken > taken })
		relay.Refuse(true) // It could otherwise be back before it is seen to wait.
		relay.Cut()
		taken = r.await("dlq", capture.Waiting, "").Taken
		relay.Refuse(false)
	}
	r.accountFor(n)
}

func TestKillingTrackerLosesAndDoublesNothing(t *testing.T) {
	r := newRig(t)
	const n = 2000
	r.DeclareQueue("dlq", quorum())
	r.Publish("", "dlq", numbered(n)...)
	for _, left := range []int{n - 100, n / 2} {
		process := testkit.StartProcess(t, nil, os.Args[0], captureCommand, r.URL, r.dir)
		testkit.Eventually(t, "the drain to be under way", func() bool { return r.Depth("dlq") < left })
		process.Kill()
	}
	r.start("dlq")
	r.accountFor(n)
}
