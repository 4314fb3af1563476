package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/testkit"
)

const crashBatches, crashBatchSize = 200, 100

// applications publish numbered batches, and remember the body of each id that they were given.
type applications struct {
	server atomic.Pointer[server]
	// restarting holds back retries while there is no server.
	restarting sync.RWMutex
	accepted   sync.Map
}

func (a *applications) publish(batch int) error {
	var bodies, messages []string
	for i := range crashBatchSize {
		bodies = append(bodies, fmt.Sprint("order ", batch*crashBatchSize+i))
		messages = append(messages, fmt.Sprintf(`{"routing_key":"billing","body":%q}`, bodies[i]))
	}
	try := func() (testkit.Answer, error) {
		return a.server.Load().Try(http.MethodPost, "/publish", strings.NewReader(`{"messages":[`+strings.Join(messages, ",")+`]}`))
	}
	answer, err := try()
	if err != nil {
		a.restarting.RLock()
		defer a.restarting.RUnlock()
		answer, err = try()
	}
	var given struct{ IDs []string }
	if err != nil || json.Unmarshal([]byte(answer.Body), &given) != nil || len(given.IDs) != crashBatchSize {
		return fmt.Errorf("batch %d: %d %.200s: %w", batch, answer.Status, answer.Body, err)
	}
	for i, id := range given.IDs {
		a.accepted.Store(id, bodies[i])
	}
	return nil
}

func TestEveryAcceptedMessageArrivesAfterBrokerAndTrackerAreKilled(t *testing.T) {
	t.Parallel()
	node, data := testkit.PrivateNode(t, rabbitnode.Options{}), t.TempDir()
	node.VHost().DeclareQueue("billing", nil)
	node.SaveDeclarations()
	token := newToken(t, data)
	var apps applications
	apps.server.Store(serve(t, data, token, "--amqp", node.URL()))

	batches := make(chan int)
	var publishing sync.WaitGroup
	finish := sync.OnceFunc(func() { close(batches); publishing.Wait() })
	defer finish()
	for range 4 {
		publishing.Go(func() {
			for batch := range batches {
				if err := apps.publish(batch); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for batch := range crashBatches {
		batches <- batch
		switch batch {
		case 0:
			apps.server.Load().awaitStats(`"answered":100`)
		case 70:
			node.Kill()
		case 140:
			func() {
				apps.restarting.Lock()
				defer apps.restarting.Unlock()
				apps.server.Load().Kill()
				apps.server.Store(serve(t, data, token, "--amqp", node.URL()))
			}()
		case 170:
			node.Restart()
		}
	}
	finish()

	s := apps.server.Load()
	type counts struct{ States, Events map[string]int }
	var stats counts
	defer func() {
		if t.Failed() {
			t.Logf("the ledger has %v, and %.2000s", stats, s.Get("/groups?state=lost").Body)
			t.Log(node.Ctl("list_queues", "name", "state", "messages"))
		}
	}()
	testkit.Eventually(t, "every message to be confirmed", func() bool {
		stats = testkit.Decode[counts](s.Get("/stats"))
		return stats.States["pending"]+stats.States["lost"]+stats.States["retrying"] == 0
	})
	v := node.VHost()
	deliveries, arrived := v.Collect("billing", v.Depth("billing")), map[any]string{}
	for _, delivery := range deliveries {
		arrived[delivery.Headers[message.IDHeader]] = string(delivery.Body)
	}
	accepted, missing := 0, 0
	for id, body := range apps.accepted.Range {
		if accepted++; arrived[id] != body {
			missing++
		}
	}
	t.Logf("%d accepted, %d missing, %d duplicates, %d committed without an answer; %d sends lost with the broker",
		accepted, missing, len(deliveries)-len(arrived), len(arrived)-accepted+missing, stats.Events["lost"])
	if accepted != crashBatches*crashBatchSize || missing != 0 || stats.States["confirmed"] != len(arrived) {
		t.Errorf("%d of %d did not arrive intact; %d arrived, and the ledger has %v", missing, accepted, len(arrived), stats.States)
	}
}
