package pages_test

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

// look checks that the open page fits a phone and names its environment. With
// TRACKER_TEST_SCREENSHOTS it also saves the page in both themes and sizes, as does a check by axe-core.
func (b tab) look(t *testing.T, name string) {
	t.Helper()
	b.WaitText(".environment", "staging")
	b.sayPlainWords(t, name)
	if !browser.Eval[bool](b.Browser, "document.documentElement.scrollWidth <= document.documentElement.clientWidth") {
		t.Errorf("%s is wider than a phone: %s", name, browser.Eval[string](b.Browser,
			`[...document.querySelectorAll("body *")].findLast((e) => e.getBoundingClientRect().left + e.scrollWidth > document.documentElement.clientWidth)?.outerHTML ?? ""`))
	}
	if os.Getenv("TRACKER_TEST_SCREENSHOTS") == "" && os.Getenv("TRACKER_TEST_AXE") == "" {
		return
	}
	for _, size := range []struct {
		name          string
		width, height int64
	}{{"desktop", 1280, 900}, {"phone", 390, 800}} {
		b.Resize(size.width, size.height)
		for _, theme := range []string{"dark", "light"} {
			browser.Eval[float64](b.Browser, fmt.Sprintf(`document.documentElement.dataset.theme = %q;
				document.dispatchEvent(new Event("preferences")); new Promise(requestAnimationFrame)`, theme))
			b.Screenshot(name + "-" + size.name + "-" + theme)
			b.checkAccess(t, name+", "+size.name+", "+theme)
		}
	}
}

// checkAccess fails on axe-core's serious and critical findings, if TRACKER_TEST_AXE names its script.
func (b tab) checkAccess(t *testing.T, name string) {
	t.Helper()
	path := os.Getenv("TRACKER_TEST_AXE")
	if path == "" {
		return
	}
	if !browser.Eval[bool](b.Browser, "'axe' in window") {
		browser.Eval[bool](b.Browser, string(must(os.ReadFile(path))(t))+";true")
	}
	for _, finding := range browser.Eval[[]string](b.Browser, `axe.run({resultTypes: ["violations"], preload: false}).then(found => found.violations
		.filter(v => ["serious", "critical"].includes(v.impact)).map(v => v.id + " at " + v.nodes[0].target + ": " + v.nodes[0].failureSummary))`) {
		t.Errorf("%s: %s", name, finding)
	}
}

func TestEveryPageFitsAPhone(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	b := d.signIn(d.address, "ada", actor.Admin)
	b.AllowError("status of 40[04]")
	b.Resize(390, 800)
	tour := func(stage string, pages ...string) {
		d.judge(0)
		for _, entry := range pages {
			name, path, _ := strings.Cut(entry, " ")
			b.Open(b.root + path)
			b.look(t, stage+"-"+name)
		}
	}
	sections := []string{"overview /", "dead /dead", "messages /messages", "jobs /jobs", "capture /capture", "audit /audit", "stuck /stuck", "alerts /alerts", "check-up /check-up", "queues /queues", "queue /queue?queue=billing"}
	tour("empty", append(sections, "sign-in /sign-in", "missing /messages/nothing")...)

	d.consume("billing", "shipping")
	d.connectThroughTap("emails-7")
	d.publish(orders(48000, 12, "")...)
	const timeout = "charge card 4242: gateway timed out after 3000 ms"
	dead := d.publish(orders(48200, 30, timeout)...)
	d.publish(orders(48300, 4, "json: cannot unmarshal string into field Order.lines.quantity of type int\n\tat billing.Decode(decode.go:41)\n\tat "+strings.Repeat("billing.Handle", 20))...)
	misrouted := order(48400, "")
	misrouted.Exchange = "ordres"
	d.publish(misrouted)
	deadLetterQueue(d.vhost, "emails")
	d.vhost.DeclareQueue("errors", nil)
	d.vhost.Publish("", "errors", amqp.Publishing{Body: []byte{0x1f, 0x8b, 0, 1, 2}}, amqp.Publishing{Body: []byte("plain text")})
	if err := d.Captures.Start(t.Context(), actor.Actor{Name: "bo"}, capture.Spec{Target: capture.Target{Queue: "errors"}}, "incident"); err != nil {
		t.Fatal(err)
	}
	d.waitFor(37, message.StateDead)

	group := ledger.Route{VHost: d.vhost.Name, Queue: "billing", Cause: message.Cause(timeout)}
	filter := ledger.Filter{State: message.StateDead, Queue: group.Queue, Cause: group.Cause}
	job := must(d.Replays.Replay(t.Context(), actor.Actor{Name: "bo", Source: "api 127.0.0.1"},
		replay.Request{Filter: filter, Selection: "queue=billing", Reason: "gateway says it is back"}))(t)
	testkit.Eventually(t, "the canary", func() bool { return must(d.Ledger.Job(t.Context(), job.ID))(t).State == ledger.JobPaused })
	if err := d.Ledger.SetGroupNote(t.Context(), group, "The gateway is still down. Payments will tell us.", "bo", "api 127.0.0.1", nil); err != nil {
		t.Fatal(err)
	}
	query := url.Values{"state": {"dead"}, "vhost": {group.VHost}, "queue": {group.Queue}, "cause": {group.Cause}}.Encode()
	tour("busy", append(sections,
		"group /messages?"+query, "regroup /dead?by=body.customer.country", "message /messages/"+dead[0].String(),
		"replay /replay?state=dead", "kill /kill?"+query, fmt.Sprint("job /jobs/", job.ID),
		"start-capture /capture/start?queue=emails.dlq", "edit /messages/"+dead[0].String()+"/edit?queue=billing")...)

	browser.Eval[string](b.Browser, `(t => t.value = t.value.replace("A-1", "B-2"))(document.querySelector("[name=body]"))`)
	b.Click("#editor button")
	b.WaitText(".diff ins", `"sku": "B-2"`)
	b.look(t, "busy-diff")

	secrets := d.publish(secretOrders(t)...)
	d.waitFor(37+len(secrets)+1, message.StateDead) // The batch's two messages die apart.
	tour("busy", "masked /messages/"+secrets[0].String(), "xml /messages/"+secrets[1].String(), "batch /messages/"+secrets[5].String(),
		"loop /messages/"+d.loop(dead[0]).String(), "ids /search?q=order-48001,order-48200,order-7,order-8,cart-48300", "problem /search?q=since:1/2/2026",
		"no-hits /messages?q=nothing", "hits /messages?q=4830&where=body.customer.country~no")
	b.focusSearch().keys("bo")
	b.WaitText("[role=option]", "body.order:")
	b.look(t, "busy-suggestions")
}
