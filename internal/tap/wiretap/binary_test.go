//go:build interop && linux

package wiretap

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

// serveBinary runs tracker serve with a tap, and returns the addresses of the tap and of the API.
func serveBinary(t *testing.T, data string, flags ...string) (server *testkit.Process, tap, api string) {
	server = testkit.StartProcess(t, nil, testkit.BuildTracker(t),
		append([]string{"serve", "--data", data, "--listen", "127.0.0.1:0", "--tap", "127.0.0.1:0"}, flags...)...)
	return server, server.WaitForLine(`The wire tap is listening on (\S+)`)[1], server.WaitForLine(`Tracker is listening on (\S+)`)[1] + "/api/v1"
}

func TestInteropConfirmedMessagesSurviveAKill(t *testing.T) {
	r, data := &rig{VHost: testkit.NewVHost(t), t: t}, t.TempDir()
	r.declare("q")
	var confirmed []string
	for round, window := range []int{1, 20, 500} {
		server, tap, _ := serveBinary(t, data, "--amqp", r.URL)
		ch := testkit.Must(r.dial(r.URLVia(tap), amqp.Config{}).Channel())
		testkit.OK(t, ch.Confirm(false))
		confirms := ch.NotifyPublish(make(chan amqp.Confirmation, window))
		name := func(tag uint64) string { return fmt.Sprint(round, "-", tag) }
		for tag := 1; tag < 200+4*window; tag++ {
			r.sendAhead(ch, note(name(uint64(tag))))
			if tag >= window {
				confirmed = append(confirmed, name(testkit.Receive(t, confirms).DeliveryTag))
			}
		}
		server.Kill()
		for confirm := range confirms {
			confirmed = append(confirmed, name(confirm.DeliveryTag))
		}
	}

	r.ledger = testkit.Must(ledger.Open(t.Context(), data, ledger.Options{}))
	defer func() { testkit.OK(t, r.ledger.Close()) }()
	contents, stored := r.ledger.ContentReader(), map[string]string{}
	for _, item := range r.items("") {
		stored[item.MessageID] = string(testkit.Must(contents.Read(t.Context(), item.Content)).Body)
	}
	if missing := slices.DeleteFunc(slices.Clone(confirmed), func(id string) bool { return stored[id] == "body of "+id }); len(missing) > 0 {
		t.Errorf("%d of %d confirmed messages are missing, with the gaps %+v", len(missing), len(confirmed), r.gaps())
	}
	t.Logf("%d were confirmed and %d are stored", len(confirmed), len(stored))
}

func (r *rig) sendAhead(ch *amqp.Channel, m amqp.Publishing) {
	testkit.OK(r.t, ch.Publish("", "q", false, false, m))
}

// Each failure is one dead message, whether or not capture sees it too, and its replay reaches only the queue that failed.
func TestInteropFailuresAreReplayed(t *testing.T) {
	home, other, data := &rig{VHost: testkit.NewVHost(t), t: t}, &rig{VHost: testkit.NewVHost(t), t: t}, t.TempDir()
	token := run(t, "", nil, testkit.BuildTracker(t), "token", "create", "ops", "--role", "operator", "--data", data)
	_, tap, base := serveBinary(t, data, "--amqp", home.URL, "--management", home.ManagementURL, "--capture", home.declare("errors"))
	api := testkit.Caller{T: t, Base: base, Token: token}
	await := func(words ...string) {
		testkit.Eventually(t, fmt.Sprint(words), func() bool {
			stats := api.Get("/stats").Want(http.StatusOK).Body
			return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(stats, word) })
		})
	}

	channels := map[*rig]*amqp.Channel{}
	for _, r := range []*rig{home, other} {
		r.Bind(r.declare("billing"), "amq.topic", "#")
		r.Bind(r.declare("shipping"), "amq.topic", "#")
		ch := testkit.Must(r.dial(r.URLVia(tap), amqp.Config{}).Channel())
		testkit.OK(t, ch.Confirm(false))
		r.send(ch, "amq.topic", "order.created", note("m"))
		testkit.OK(t, r.get(ch, "shipping").Ack(false))
		channels[r] = ch
	}
	failed := home.get(channels[home], "billing")
	home.send(channels[home], "", "errors", springError(failed))
	testkit.OK(t, failed.Ack(false), other.get(channels[other], "billing").Reject(false))
	testkit.Eventually(t, "the capture", func() bool {
		return strings.Contains(api.Get("/messages/"+failed.Headers[message.IDHeader].(string)).Body, `"errors"`)
	})
	await(`"dead":2,`)

	api.Post("/replays", `{"filter":{"state":"dead"},"reason":"fixed","canary":false,"expect":2}`).Want(http.StatusOK)
	for r, ch := range channels {
		again := r.get(ch, "billing")
		if testkit.OK(t, again.Ack(false)); string(again.Body) != "body of m" || again.RoutingKey != "order.created" || len(again.Headers) != 1 || r.Depth("shipping") > 0 {
			t.Errorf("the replay is %+v, and shipping has %d", again, r.Depth("shipping"))
		}
	}
	await(`"dead":0,`, `"consumed":2,`)
}
