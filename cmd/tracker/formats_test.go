package main

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

func TestSuggestedErrorHeadersWorkAfterAReload(t *testing.T) {
	t.Parallel()
	v, dir := testkit.NewVHost(t), t.TempDir()
	v.DeclareQueue("payout", nil)
	v.DeclareQueue("error", nil)
	letter := amqp.Publishing{Headers: amqp.Table{"x-error": "PSP timeout", "x-original-queue": "payout", "x-retry-count": 3, "tenant": "acme"}}
	base := fmt.Sprintf("amqp: %s\ndata: ledger\ncapture: [error]\n", v.URL)
	file := writeFile(t, dir, "t.yaml", base)
	token := strings.TrimSpace(shell{t: t}.run("token", "create", "maria", "--role", "admin", "--config", file).want(0).out)
	process := testkit.StartProcess(t, []string{promptExit}, testkit.BuildTracker(t), "serve", "--config", file, "--listen", "127.0.0.1:0")
	admin := testkit.Caller{T: t, Base: "http://" + process.WaitForLine(`Tracker is listening on http://(\S+)`)[1] + api.Root, Token: token}
	die := func(n int) (groups []api.Group) {
		v.Publish("", "error", letter)
		testkit.Eventually(t, "the group", func() bool {
			groups = testkit.Decode[api.Groups](admin.Get("/groups")).Groups
			return len(groups) == n
		})
		return groups
	}

	writeFile(t, dir, "t.yaml", base+die(1)[0].SuggestedConfig)
	process.Signal(syscall.SIGHUP)
	process.WaitForLine("reloaded the configuration.* changed=queues")
	if groups := die(2); groups[0].SuggestedConfig != "" || groups[1].Filter.Queue != "payout" || groups[1].Filter.Cause != "PSP timeout" {
		t.Fatalf("the groups are %+v", groups)
	}
	admin.Post("/replays", `{"filter":{"queue":"payout"},"dry_run":true}`).Want(http.StatusOK, `"field":"x-retry-count"`)
	admin.Post("/replays", `{"filter":{"queue":"payout"}}`).Want(http.StatusOK)
	if headers := v.Collect("payout", 1)[0].Headers; len(headers) != 2 || headers["tenant"] != "acme" {
		t.Errorf("replayed with %v", headers)
	}
}
