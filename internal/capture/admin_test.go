package capture_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/testkit"
)

func spec(t *testing.T, text string) capture.Spec {
	t.Helper()
	parsed, err := capture.ParseRule(text)
	testkit.OK(t, err)
	return parsed.Spec()
}

func TestSpecs(t *testing.T) {
	for text, want := range map[string]capture.Spec{
		"a/b@c:d,e":                            {Target: capture.Target{Queue: "a/b@c:d,e"}},
		`\!a\*?copy`:                           {Target: capture.Target{Queue: "!a*"}, Copy: true},
		"what??":                               {Target: capture.Target{Queue: "what?"}},
		"*.dlq?vhost=*":                        {Target: capture.Target{VHost: "*", Queue: "*.dlq"}},
		"q?vhost=%2F&first=10&copy&force=true": {Target: capture.Target{VHost: "/", Queue: "q"}, First: 10, Copy: true, Force: true},
	} {
		if got := spec(t, text); got != want || spec(t, got.String()) != want {
			t.Errorf("%q reads as %+v and prints as %s, want %+v", text, got, got, want)
		}
	}
	if got := spec(t, " q\r\n"); got.Queue != "q" {
		t.Errorf("a pasted name reads as %q", got.Queue)
	}
	dialer, err := link.NewDialer([]string{"amqp://127.0.0.1:1"}, link.Options{})
	testkit.OK(t, err)
	for text, want := range map[string]string{
		"": "name is empty", "*": "every queue", "q?first=0": "above 0", "q?copy=false": "not an option", "q?vhots=a": "not an option",
		"q?first=1&first=2": "twice", strings.Repeat("q", 256): "255", "*.dlq": "--management", "q?copy": "--management",
		"q?first=1": "--management", "a?force": "named twice", "!a*": "named and excluded", "!b?copy": "no option", "**?vhost=a": "every queue",
	} {
		if _, err := capture.New(nil, dialer, capture.Options{Queues: []string{"a", "a", text}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gave %v, want an error with %q", text, err, want)
		}
	}
	if _, err := capture.New(nil, dialer, capture.Options{Queues: []string{"!a"}}); err == nil || !strings.Contains(err.Error(), "every other queue") {
		t.Errorf("a lone exclusion gave %v", err)
	}
}

func TestStartAndStopAreAuditedAndOutliveRestarts(t *testing.T) {
	r := newRig(t)
	other := testkit.NewVHost(t)
	other.DeclareQueue("errors", nil)
	r.DeclareQueue("dlq", nil)
	r.start("dlq")
	r.await("dlq", capture.Capturing, "")
	for range 2 { // A second click changes nothing.
		r.ok(r.service.Start(t.Context(), admin(), spec(t, "errors?vhost="+other.Name), "incident"))
		r.await("errors", capture.Capturing, "")
		r.ok(r.service.Stop(t.Context(), admin(), capture.Target{Queue: "dlq"}, "incident"))
	}
	r.Publish("", "dlq", numbered(1)...)

	r.start("dlq")
	other.Publish("", "errors", numbered(1)...)
	if items := r.taken("errors", 1); len(items) != 1 || items[0].VHost != other.Name {
		t.Errorf("captured %+v, want one message of the other vhost", items)
	}
	r.await("dlq", capture.Stopped, "ada")
	if r.Depth("dlq") != 1 || r.service.Active("", "dlq") || !r.service.Active(other.Name, "errors") {
		t.Error("the stopped capture is active, or the started one is not")
	}
	actions, err := r.ledger.Actions(t.Context(), ledger.ActionFilter{}, 10)
	r.ok(err)
	var got []string
	for _, a := range actions {
		got = append(got, fmt.Sprint(a.Verb, " ", a.Actor, " ", a.Source, " ", a.Reason, " ", a.Detail))
	}
	want := []string{"stop-capture ada 192.0.2.1 incident dlq?vhost=" + r.Name, "start-capture ada 192.0.2.1 incident errors?vhost=" + other.Name}
	if !slices.Equal(got, want) {
		t.Errorf("the audit has %q, want %q", got, want)
	}

	defer r.breakTables("actions")()
	if err := r.service.Start(t.Context(), admin(), spec(t, "dlq"), "incident"); err == nil || r.service.Active("", "dlq") {
		t.Errorf("a start that could not be audited gave %v", err)
	}
}

func TestItRefusesWhatItWouldHarm(t *testing.T) {
	r := newRig(t)
	r.DeclareQueue("stream", amqp.Table{"x-queue-type": "stream"})
	r.DeclareQueue("ttl", amqp.Table{"x-message-ttl": 3600_000, "x-dead-letter-exchange": ""})
	r.DeclareQueue("orders.retry", amqp.Table{"x-dead-letter-exchange": ""})
	r.SetPolicy("ttl", "^by-policy$", map[string]any{"message-ttl": 3600_000, "dead-letter-exchange": "x"})
	r.DeclareQueue("by-policy", nil)
	r.DeclareQueue("busy", nil)
	channel := r.Channel()
	_, err := channel.Consume("busy", "", false, false, false, false, nil)
	r.ok(err)
	_, err = channel.QueueDeclare("fleeting", true, true, false, false, nil)
	r.ok(err)
	r.Publish("", "ttl", numbered(1)...)

	r.start("ttl", "busy")
	for _, c := range []struct {
		spec, why string
		forceable bool
	}{
		{"stream?force", "stream", false}, {"fleeting?force", "auto-delete", false}, {"absent", "does not exist", false},
		{"busy?vhost=absent", "vhost", false}, {"busy?copy", "default exchange", false},
		{"ttl", "retry queue", true}, {"by-policy", "retry queue", true}, {"orders.retry", "retry queue", true}, {"busy", "another consumer", true},
	} {
		var refusal *refusal.Error
		if err := r.service.Start(t.Context(), admin(), spec(t, c.spec), "incident"); !errors.As(err, &refusal) ||
			!strings.Contains(refusal.Text, c.why) || refusal.Forceable != c.forceable {
			t.Errorf("%s gave %#v, want a refusal with %q", c.spec, err, c.why)
		}
	}
	r.await("ttl", capture.Refused, "retry queue")
	r.await("busy", capture.Refused, "another consumer")
	r.expect()

	r.ok(channel.Close())
	r.await("busy", capture.Capturing, "")
	r.ok(r.service.Start(t.Context(), admin(), spec(t, "ttl?force"), "incident"))
	r.taken("ttl", 1)
}

func TestWithoutManagementItStillDoesNoHarm(t *testing.T) {
	r := newRig(t)
	r.undescribed = true
	r.DeclareQueue("stream", amqp.Table{"x-queue-type": "stream"})
	_, err := r.Channel().QueueDeclare("fleeting", true, true, false, false, nil)
	r.ok(err)
	r.Publish("", "stream", numbered(3)...)
	r.Publish("", "fleeting", numbered(50)...)
	r.DeclareQueue("plain", quorum())
	r.Publish("", "plain", numbered(2)...)
	r.start("stream", "fleeting?force", "plain")
	r.taken("plain", 2)
	r.await("stream", capture.Capturing, "may be a stream")
	r.stop()
	if depth := r.Depth("fleeting"); depth != 50 {
		t.Errorf("the auto-delete queue has %d messages, want all 50", depth)
	}
	r.start("fleeting")
	r.await("fleeting", capture.Refused, "auto-delete")
}

func TestFirstNTakesNoMore(t *testing.T) {
	eachQueueType(t, func(r *rig, arguments amqp.Table) {
		r.DeclareQueue("dlq", arguments)
		messages := numbered(60)
		// On RabbitMQ 3.10 a quorum queue requeues a message that arrives just as a round's consumer is cancelled.
		early := 5
		if arguments["x-queue-type"] == "quorum" {
			early = len(messages)
		}
		r.Publish("", "dlq", messages[:early]...)
		r.start("dlq?first=20")
		r.taken("dlq", min(early, 20))
		r.Publish("", "dlq", messages[early:]...)
		r.await("dlq", capture.Done, "first 20")
		r.start("dlq?first=20")
		r.await("dlq", capture.Done, "first 20")
		r.ok(r.service.Start(r.t.Context(), admin(), spec(r.t, "dlq?first=3"), "incident"))
		r.await("dlq", capture.Done, "first 3")
		if n := len(r.items()); n != 23 {
			r.t.Fatalf("the ledger has %d, want 23", n)
		}
		for i, left := range r.Collect("dlq", 37) {
			if left.Redelivered || left.MessageId != messages[23+i].MessageId {
				r.t.Errorf("message %s is at %d, and redelivered is %v", left.MessageId, i, left.Redelivered)
			}
		}
	})
}

func TestCopyModeLeavesTheOriginals(t *testing.T) {
	r := newRig(t)
	r.deadLettering(nil)
	_, r.url = r.AddUser(testkit.Permissions{ // The least that the docs ask for.
		Configure: `^tracker\.copy\.`, Write: `^tracker\.copy\.|^amq\.default$`, Read: `^tracker\.copy\.|^dlx$|^dlq$`})
	r.start("dlq?copy")
	r.await("dlq", capture.Capturing, "")
	r.Publish("orders", "order.created", numbered(1)...)
	r.reject(1)
	if item := r.taken("dlq", 1)[0]; item.Summary.Held() || item.Summary.Lead().Source != "dlq" || r.Depth("dlq") != 1 {
		t.Errorf("the copy is %+v, and the queue has %d", item.Summary, r.Depth("dlq"))
	}
	r.expect("work dead 0 copied")

	r.ok(r.service.Stop(t.Context(), admin(), capture.Target{Queue: "dlq"}, "incident"))
	if _, err := r.Channel().QueueDeclarePassive("tracker.copy.dlq", true, false, false, false, nil); err == nil {
		t.Error("the copy outlived its capture")
	}
	r.ok(r.service.Start(t.Context(), admin(), spec(t, "dlq"), "incident"))
	r.taken("dlq", 1)
	r.Publish("dlx", "order.created", amqp.Publishing{Body: []byte("later")})
	r.taken("dlq", 2)
	r.expect("work dead 0 copied", "work dead 0 duplicate", "dlq dead later unknown")
}

func TestAPatternFollowsTheQueuesThatMatch(t *testing.T) {
	r := newRig(t)
	r.start("*.dlq")
	r.await("*.dlq", capture.Waiting, "No queue matches")
	for _, queue := range []string{"a.dlq", "a.dlq.old", "bxdlq"} {
		r.DeclareQueue(queue, nil)
		r.Publish("", queue, amqp.Publishing{Body: []byte(queue)})
	}
	r.taken("a.dlq", 1)
	r.expect("a.dlq dead a.dlq unknown")
	_, err := r.Channel().QueueDelete("a.dlq", false, false, false)
	r.ok(err)
	testkit.Eventually(t, "only the pattern to be left", func() bool {
		all := r.service.Status()
		return len(all) == 1 && all[0].Pattern
	})
}

func TestDiscoverFindsDeadLetterQueuesAndTakesNothing(t *testing.T) {
	r := newRig(t)
	r.DeclareExchange("x", "direct")
	r.DeclareQueue("work", amqp.Table{"x-dead-letter-exchange": "x", "x-dead-letter-routing-key": "gone"})
	r.DeclareQueue("mail", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "pause"})
	r.DeclareQueue("pause", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "mail", "x-message-ttl": 1000})
	for _, queue := range []string{"morgue", "unrelated", "billing_error", "terrorism-news"} {
		r.DeclareQueue(queue, nil)
	}
	r.Bind("morgue", "x", "gone")
	r.Bind("unrelated", "x", "other")
	r.start()
	candidates, err := r.service.Discover(t.Context())
	r.ok(err)
	var got []string
	for _, c := range candidates {
		if c.VHost == r.Name {
			got = append(got, fmt.Sprint(c.Queue, " ", c.Refusal != nil))
		}
	}
	if want := []string{"billing_error false", "morgue false", "pause true"}; !slices.Equal(got, want) || len(r.service.Status()) > 0 {
		t.Errorf("found %q, want %q and no capture", got, want)
	}
}
