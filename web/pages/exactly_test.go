package pages_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func (c client) csv(query string) string {
	_, body := c.do(http.MethodGet, "/api/v1/audit.csv?"+query, nil, "text/csv")
	return body
}

func (c client) capture(queue string) {
	c.t.Helper()
	expect(c.t, "start", c.act(c.get("/capture/start?queue="+queue).form(c.t, "/capture/start")).Error, "")
}

func (d *dashboard) waitForDeaths(id message.ID, n int) {
	d.t.Helper()
	testkit.Eventually(d.t, "the deaths", func() bool { return must(d.Ledger.Get(d.t.Context(), id))(d.t).Summary.Lead().Deaths == n })
}

func (d *dashboard) phone() tab {
	b := d.signIn(d.address, "bo", actor.Operator)
	b.Resize(390, 800)
	return b
}

func TestAnEditIsMarkedAndEachVersionCanBeSent(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	id := d.publish(order(1, "Traceback (most recent call last):\n  File \"bill.py\", line 7\nValueError: declined"))[0]
	d.waitForDeaths(id, 1)
	ada, path := d.client("ada", actor.Operator), "/messages/"+id.String()
	for i, change := range [][2]string{{"A-1", "B-2"}, {"B-2", "C-3"}} {
		_, form := ada.get(path+"/edit?queue=billing").form(t, "/edit")
		form.Set("body", strings.Replace(form.Get("body"), change[0], change[1], 1))
		review := ada.load(http.MethodPost, path+"/edit", form)
		review.mustSay(t, "from what is stored to the edit")
		expect(t, "the replay", ada.act(review.form(t, "/edit/replay")).Error, "")
		d.waitForDeaths(id, 2+i)
	}
	ada.get("/messages?state=dead").mustSay(t, "Edited", "from the original to an earlier edit")
	ada.get(path+"?copy=1").mustSay(t, `"sku": "B-2"`, "by ada · edited", "Send the original…", `File "bill.py", line 7`)
	download, _ := ada.get(path+"?copy=1").all("id", "download")[0].attribute("href")
	if _, body := ada.do(http.MethodGet, strings.TrimPrefix(download, prefix), nil, "*/*"); !strings.Contains(body, "B-2") {
		t.Errorf("the first edit downloads as %s", body)
	}
	expect(t, "edits in the CSV", strings.Count(ada.csv("id="+id.String()), ",edited,\r\n"), 2)
	b := d.phone()
	b.visit(path)
	b.WaitText(".timeline summary", "ValueError: declined")
	b.look(t, "edited-message")
	b.visit("/replay?id=" + id.String())
	b.WaitText("#edited", "1 message was edited")
	b.look(t, "edited-preview")

	for i, c := range []struct{ version, sku, says string }{
		{"", "C-3", "to an earlier edit"}, {"1", "B-2", "to edit 1"}, {"original", "A-1", "to the original"},
	} {
		preview := ada.get("/replay?id=" + id.String() + "&version=" + c.version)
		preview.mustSay(t, c.says)
		expect(t, "the replay", ada.act(preview.form(t, "/replay")).Error, "")
		d.waitForDeaths(id, 4+i)
		ada.get(path).mustSay(t, `"sku": "`+c.sku+`"`)
	}
	if text := ada.get("/messages?state=dead").text(); strings.Contains(text, "Edited") {
		t.Errorf("the original is marked as an edit: %s", text)
	}
	ada.get("/replay?id="+id.String()+"&version=3").mustSay(t, "it has no edit of that number")
}

func TestALetterWithNoQueueAndItsOwnHeaders(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.vhost.DeclareQueue("errors", nil)
	d.vhost.Publish("", "errors", amqp.Publishing{Body: []byte("pay 1"), Headers: amqp.Table{"x-error": "PSP timeout", "x-retry-count": 3}})
	ada := d.client("ada", actor.Admin)
	ada.capture("errors")
	d.waitFor(1, message.StateDead)
	dead := ada.get("/dead")
	dead.mustSay(t, "The header x-error may hold the cause")
	b := d.phone()
	b.visit(dead.link(t, "data-open", 0))
	b.WaitText("#advice", `cause: "x-error"`)
	b.look(t, "header-advice")

	path := ada.get("/messages").link(t, "data-open", 0)
	b.visit(path + "/edit?queue=errors")
	b.look(t, "edit-unknown-queue")
	_, form := ada.get(path+"/edit?queue=errors").form(t, "/edit")
	form.Set("body", "pay 2")
	expect(t, "the field at fault", ada.act(path+"/edit", form).Field, "target")
	form.Set("target", " billing ")
	expect(t, "the replay", ada.act(ada.load(http.MethodPost, path+"/edit", form).form(t, "/edit/replay")).Error, "")
	expect(t, "what billing gets", string(d.vhost.Collect("billing", 1)[0].Body), "pay 2")
}

func TestAHandBackIsNoReplay(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.vhost.DeclareExchange("DLX", "direct")
	d.vhost.DeclareQueue("billing.dlq", nil)
	d.vhost.Bind("billing.dlq", "DLX", "billing")
	letter := amqp.Publishing{Headers: amqp.Table{
		"x-exception-message": "no stock", "x-original-exchange": "orders", "x-original-routingKey": "order.created",
	}}
	d.vhost.Publish("DLX", "billing", letter, letter, letter)
	ada := d.client("ada", actor.Admin)
	ada.capture("billing.dlq")
	d.waitFor(3, message.StateDead)
	killed := ada.act(ada.get("/messages").form(t, "/kill"))
	d.waitFor(1, message.StateKilled)

	back := ada.get("/replay?state=dead&via=source&source=billing.dlq")
	back.mustSay(t, "Hand back 2 messages", "1 left out. Each because it has been killed")
	job := strings.TrimPrefix(ada.act(back.form(t, "/replay")).Go, prefix)
	d.waitFor(2, message.StateConfirmed)
	ada.get("/jobs").mustSay(t, "2 handed back")
	ada.get("/messages").mustSay(t, "Back in billing.dlq, not mended", "handed back to billing.dlq by ada")
	expect(t, "rows in the CSV", strings.Count(ada.csv("event=replayed"), ",handed-back,ada,"), 2)
	expect(t, "rows in the operators' CSV", strings.Count(ada.csv("action=all"), ",handed-back,ada,"), 2)
	expect(t, "replays counted", must(d.Ledger.Total(t.Context()))(t).Events[message.Replayed], 0)
	b := d.phone()
	b.visit(job)
	b.look(t, "hand-back-job")

	expect(t, "the undo", ada.act(killed.Undo, url.Values{}).Error, "")
	undone := ada.get(strings.TrimSuffix(strings.TrimPrefix(killed.Undo, prefix), "/undo"))
	undone.mustSay(t, "undone", "1 restored since")
	expect(t, "offers to undo it again", len(undone.all("id", "job-undo")), 0)

	ada.capture("billing.dlq")
	d.waitFor(3, message.StateDead)
	dead := ada.get("/dead")
	dead.mustSay(t, "3no stock in billing", "never")
	for item, err := range d.Ledger.Scan(t.Context(), ledger.Filter{}, ledger.OldestFirst) {
		if testkit.OK(t, err); item.Summary.Lead().Letter.RoutingKey != "billing" || item.Summary.Lead().Deaths != 1 {
			t.Errorf("captured again as %+v", item.Summary.Lead())
		}
	}
}

func TestALetterIsAsOldAsItsDeath(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.vhost.DeclareQueue("dlq", nil)
	died := time.Now().AddDate(0, 0, -40).UTC()
	d.vhost.Publish("", "dlq",
		amqp.Publishing{Headers: amqp.Table{"x-death": []any{amqp.Table{"queue": "billing", "reason": "rejected", "time": died}}}},
		amqp.Publishing{Headers: amqp.Table{"NServiceBus.FailedQ": "billing", "NServiceBus.TimeOfFailure": died.Format(time.DateTime) + ":406166 Z"}})
	ada := d.client("ada", actor.Admin)
	ada.capture("dlq")
	d.waitFor(2, message.StateDead)
	when := died.Format(time.DateTime)
	ada.get("/replay?state=dead").mustSay(t, "Oldest "+when, "newest "+when)
	ada.get("/dead").mustSay(t, "first "+when)
}

func TestRunAgainWhatOneClientAcked(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing", "shipping")
	d.publish(orders(1, 3, "")...)
	d.waitFor(3, message.StateConsumed)
	testkit.Eventually(t, "both queues", func() bool { return must(d.Ledger.Total(t.Context()))(t).Events[message.Consumed] == 6 })
	b := d.phone()
	b.visit("/messages?state=consumed&since=1h")
	b.retype("[name=actor]", "billing-service\r")
	b.WaitFor(`document.querySelector("#run-again")?.href.includes("actor=billing-service")`)
	b.WaitText(".connection", "Live") // Until then the link may move, and a click miss it.
	b.WaitText("tbody", "billing")
	b.look(t, "run-again")
	b.follow("#run-again")
	b.WaitText("h1", "Replay 3 messages")
	b.WaitText("#destinations", "3 only to the queue billing")
}
