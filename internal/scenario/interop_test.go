//go:build interop

package scenario_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/testkit"
)

const framework = "../../scripts/framework"

func install(t *testing.T, name string) {
	if output, err := exec.CommandContext(t.Context(), framework, name).CombinedOutput(); err != nil {
		t.Fatalf("install %s: %v\n%s", name, err, output)
	}
}

// await waits until the ledger's messages are, in any order, these lists of legs.
func (k *tracker) await(want ...string) {
	k.t.Helper()
	var got []string
	defer func() {
		if k.t.Failed() {
			k.t.Logf("the ledger has %q, want %q", got, want)
			k.logStories()
		}
	}()
	slices.Sort(want)
	testkit.Eventually(k.t, "the ledger", func() bool {
		got = got[:0]
		for _, item := range k.items() {
			var legs []string
			for _, leg := range item.Summary.Legs {
				legs = append(legs, strings.TrimSpace(fmt.Sprintln(leg.Queue, leg.State, leg.Deaths, leg.Reason)))
			}
			got = append(got, strings.Join(legs, "; "))
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
}

func (k *tracker) replayAll() {
	testkit.Must(k.replays.Replay(k.t.Context(), actor.Actor{Name: "ada"}, replay.Request{Filter: ledger.Filter{State: message.StateDead}}))
}

// The worker has one message that it retries twice, and one that it gives up on at once.
func TestSymfonyRetriesAreOneMessage(t *testing.T) {
	const declined, unknown = ` RuntimeException: card "declined"`, ` Symfony\Component\Messenger\Exception\UnrecoverableMessageHandlingException: no such card`
	for _, name := range []string{"symfony", "symfony-json"} {
		install(t, name)
		for _, way := range []string{"tap", "capture", "tap and capture", "tap and capture, sent around the tap"} {
			start := func(t *testing.T) (k *tracker, url string) {
				t.Parallel()
				k = newTracker(t, testkit.NewVHost(t))
				k.vhost.DeclareQueue("dead", nil)
				if k.managed = true; way == "tap" {
					k.start()
				} else {
					k.start("dead")
				}
				return k, map[bool]string{true: k.vhost.URL, false: k.tapURL}[way == "capture"]
			}
			fail := func(t *testing.T, k *tracker, url, mode string) *testkit.Process {
				sender := map[bool]string{true: k.vhost.URL, false: url}[strings.HasSuffix(way, "around the tap")]
				return testkit.StartProcess(t, []string{"SENDER_URL=" + sender}, framework, name, url, mode)
			}
			t.Run(name+", "+way, func(t *testing.T) {
				k, url := start(t)
				broken := fail(t, k, url, "broken")
				k.await("work dead 1"+declined, "work dead 1"+unknown)
				testkit.Eventually(t, "the letters", func() bool { return way == "tap" || k.taken() == 2 })
				k.replayAll()
				k.await("work dead 2"+declined, "work dead 2"+unknown)
				testkit.Eventually(t, "the letters", func() bool { return way == "tap" || k.taken() == 4 })
				broken.Terminate()
				fixed := testkit.StartProcess(t, nil, framework, name, url, "fixed")
				k.replayAll()
				fixed.WaitForLine("^handled declined after 0 retries.*")
				fixed.WaitForLine("^handled unknown after 0 retries.*")
				if way != "capture" {
					k.await("work consumed 2", "work consumed 2")
				}
				if n := strings.Count(fixed.Output(), "handled"); n != 2 || k.vhost.Depth("work") != 0 {
					t.Errorf("the handler ran %d times", n)
				}
			})
			t.Run(name+", "+way+", a retry succeeds", func(t *testing.T) {
				k, url := start(t)
				fail(t, k, url, "flaky").WaitForLine("^handled declined after 1 retries.*")
				if way == "capture" {
					k.await("work dead 1" + unknown)
				} else {
					k.await("work consumed 0", "work dead 1"+unknown)
				}
			})
		}
	}
}

func TestAnAMQP10ConsumersLettersAreCapturedOnlyByForce(t *testing.T) {
	install(t, "proton")
	v := testkit.NewVHost(t)
	if strings.HasPrefix(v.Version(), "3.") {
		v = testkit.PrivateNode(t, rabbitnode.Options{Management: true, Plugins: []string{"rabbitmq_amqp1_0"}}).VHost()
	}
	v.DeclareQueue("work", amqp.Table{"x-dead-letter-exchange": "amq.fanout"})
	v.DeclareQueue("dlq", nil)
	v.DeclareQueue("other.dlq", nil)
	v.Bind("dlq", "amq.fanout", "")
	consumer := testkit.StartProcess(t, nil, framework, "proton", v.URL, v.Version())
	consumer.WaitForLine("^rejected .*")
	k, ada := newTracker(t, v), actor.Actor{Name: "ada"}
	k.managed = true
	k.start()
	testkit.Eventually(t, "the broker to list the consumer", func() bool {
		queues, _ := k.management.AMQP10Queues(t.Context(), v.Name)
		return len(queues) > 0
	})

	spec := capture.Spec{Target: capture.Target{Queue: "dlq"}}
	if why := refusal.Of(k.captures.Start(t.Context(), ada, spec, "")); why == nil || !why.Forceable || !strings.Contains(why.Text, `"work", which has an AMQP 1.0 consumer`) {
		t.Fatalf("the refusal is %v", why)
	}
	spec.Force = true
	testkit.OK(t, k.captures.Start(t.Context(), ada, capture.Spec{Target: capture.Target{Queue: "other.dlq"}}, ""), k.captures.Start(t.Context(), ada, spec, ""))
	k.await("work dead 1 rejected")
	preview := testkit.Must(k.replays.Preview(t.Context(), replay.Request{}))
	if !slices.ContainsFunc(preview.Changes, func(c replay.CommonChange) bool { return c.Count == 1 && strings.Contains(c.Why, "subject") }) {
		t.Errorf("the preview lists %+v", preview.Changes)
	}
	k.replayAll()
	// What the preview names is what RabbitMQ 4 really loses. The plugin of RabbitMQ 3 keeps it in a header.
	if lost := consumer.WaitForLine("^changed(.*)")[1]; strings.Contains(lost, "subject") == strings.HasPrefix(v.Version(), "3.") {
		t.Errorf("the replay differs in %q", lost)
	} else {
		t.Log(lost)
	}
}
