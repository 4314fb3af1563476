package pages_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

func TestFlowOfAnOrderIsLiveAndReplays(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing", "shipping")
	dead := d.publish(order(1234, "charge card: <b>gateway</b> timed out after 3000 ms\n\tat billing.Charge(charge.go:41)"), order(12345, ""))[0]
	d.waitFor(1, message.StateDead)
	testkit.Eventually(t, "the other three deliveries", func() bool { return must(d.Ledger.Total(t.Context()))(t).Events[message.Consumed] == 3 })
	type e = message.Event
	d.record(message.Envelope{MessageID: "label-77", Type: "LabelPrinted", Parent: dead}, d.Ledger.Now(),
		e{Kind: message.Sent, Attempt: 1, Actor: "shipping-service"}, e{Kind: message.Delivered, Queue: "mail", At: 900, Actor: "mailer (guest at 10.0.0.7:5123), consumer a"},
		e{Kind: message.Requeued, Queue: "mail", At: 1000, Reason: "mailbox is busy"}, e{Kind: message.Redelivered, Queue: "mail", At: 1100}, e{Kind: message.Consumed, Queue: "mail", At: 2000})
	b := d.signIn(d.address, "ada", actor.Operator)

	b.paste("order:1234")
	b.WaitText("h1", "Flow of order 1234")
	b.WaitText(".flow-failure pre", "<b>gateway</b> timed out")
	b.WaitText(".flow > ol > li:last-child", "2 tries")
	expect(t, "the steps", browser.Eval[int](b.Browser, `document.querySelectorAll(".flow > ol > li").length`), 5)
	b.Resize(390, 800)
	b.look(t, "flow")
	b.Resize(1280, 900)
	_, file := b.Download("[data-export]")
	if text := string(file); strings.Count(text, ",delivery,") != 3 || !strings.Contains(text, "gateway</b> timed out") || strings.Contains(text, "-12345") {
		t.Errorf("the CSV is %s", text)
	}
	viewer := d.client("bo", actor.Viewer)
	if page := viewer.get("/flow?id=" + dead.String()); len(page.all("action", "/replay")) > 0 {
		t.Error("a viewer is offered a replay")
	} else {
		page.mustSay(t, "billing-service was given OrderCreated", "shipping-service published LabelPrinted")
	}

	ada := d.client("ada", actor.Operator)
	_, frozen := ada.get("/replay?key=order:1234&state=dead").form(t, "/replay")
	expect(t, "what a replay by key is for", frozen.Get("key")+" "+frozen.Get("expect"), "order:1234 1")

	d.cured.Store(true)
	b.press(".flow-failure [data-key=replay]")
	b.WaitText(".heading", "2 consumed")
	b.WaitText(".flow", "Replayed since")
	b.WaitText(".flow .replay", "replayed by ada")
	b.Resize(390, 800)
	b.look(t, "flow-replayed")
	b.Resize(1280, 900)

	t.Log("a bare number is a key's value, and one click makes it text")
	b.paste("1234")
	b.WaitText("#read-as", "as a value of the key order")
	b.follow("#read-as a")
	b.WaitText("[data-list]", "order-12345")

	t.Log("a list's own box takes ids too")
	viewer.get("/search?queue=billing&q="+url.QueryEscape("id\norder-1234\nlabel-77\norder-5")).mustSay(t, "1 found, 1 missing, 1 outside the filter")
	viewer.get("/flow?key=order:5").mustSay(t, "No message has this key")
	viewer.get("/dead?queue=billing&by=type").mustSay(t, "No dead message matches this filter")
	for _, path := range []string{"/flow", "/flow?key=nothing:1", "/api/v1/flow?key=order:1&id=" + dead.String()} {
		status, _ := viewer.do(http.MethodGet, path, nil, "text/html")
		expect(t, path, status, http.StatusBadRequest)
	}
}
