//go:build interop

package capture_test

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/testkit"
)

// TestFrameworks lets a real worker fail, replays while it is still broken, and replays again once it is fixed.
func TestFrameworks(t *testing.T) {
	const script = "../../scripts/framework"
	symfonyDead := []string{`work|work|Charge|RuntimeException: card "declined"`,
		`work|work|Charge|Symfony\Component\Messenger\Exception\UnrecoverableMessageHandlingException: no such card`}
	symfonyHandled := []string{"declined after 0 retries, with one party", "unknown after 0 retries, with two parties"}
	for _, c := range []struct {
		name    string
		request replay.Request
		// dead is each message's queue, routing key, type and reason; handled is what the fixed worker prints.
		dead, handled []string
		// anonymous marks a framework that gives its messages no id.
		anonymous bool
	}{
		{
			name: "celery", request: replay.Request{Via: message.ViaQueue, Target: "work"},
			dead:    []string{"dead|work|shop.charge|expired in work", "work|work|shop.charge|rejected"},
			handled: []string{"late after 0 retries", "declined after 0 retries"},
		},
		{
			name:    "laravel",
			dead:    []string{"work|work|Charge|rejected", "work|work|Charge|rejected"},
			handled: []string{"declined on attempt 1", "late on attempt 1"},
		},
		{
			name:    "rascal",
			dead:    []string{"work|order.created||card declined", "work|order.created||card declined", "work|order.created||rejected"},
			handled: []string{"republished with key order.created", "forwarded with key order.created", "nacked with key order.created"},
		},
		{name: "symfony", dead: symfonyDead, handled: symfonyHandled, anonymous: true},
		{name: "symfony-json", dead: symfonyDead, handled: symfonyHandled, anonymous: true},
		{
			name: "watermill", request: replay.Request{Via: message.ViaQueue, Target: "work"},
			dead:    []string{"dead|dead||billing on topic work: card declined"},
			handled: []string{`declined for acme, poisoned ""`},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			if output, err := exec.CommandContext(t.Context(), script, c.name).CombinedOutput(); err != nil {
				t.Fatalf("install %s: %v\n%s", c.name, err, output)
			}
			r.DeclareQueue("dead", nil)
			r.start("dead")
			broken := testkit.StartProcess(t, nil, script, c.name, r.URL, "broken")
			var dead []string
			for _, item := range r.taken("dead", len(c.dead)) {
				leg := item.Summary.Lead()
				if dead = append(dead, fmt.Sprintf("%s|%s|%s|%s", leg.Queue, leg.Copy.RoutingKey, item.Type, leg.Reason)); item.MessageID == "" && !c.anonymous {
					t.Errorf("%s has no message id", item.ID)
				}
			}
			if slices.Sort(dead); !slices.Equal(dead, c.dead) {
				t.Fatalf("captured %q, want %q", dead, c.dead)
			}

			job := r.replay(c.request)
			r.taken("dead", 2*len(c.dead))
			if n := len(r.items()); n != len(c.dead) {
				t.Errorf("after dying again there are %d messages, want %d: %q", n, len(c.dead), r.describe())
			} else {
				r.awaitJob(job, "all to be dead again", func(job ledger.Job) bool { return job.Outcomes[message.OutcomeDeadAgain] == len(c.dead) })
			}
			broken.Terminate()

			fixed := testkit.StartProcess(t, nil, script, c.name, r.URL, "fixed")
			r.replay(c.request)
			for _, line := range c.handled {
				fixed.WaitForLine("^handled " + line + "$")
			}
		})
	}
}
