package pages_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func (p page) link(t *testing.T, attribute string, n int) string {
	t.Helper()
	links := p.all(attribute, "")
	if len(links) <= n {
		t.Fatalf("no link number %d with %s in: %s", n, attribute, p.text())
	}
	href, _ := links[n].attribute("href")
	return strings.TrimPrefix(href, prefix)
}

func TestManyClicksSendOnce(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	id := d.publish(order(1, "declined"))[0]
	d.waitFor(1, message.StateDead)
	ada := d.client("ada", actor.Operator)
	action, form := ada.get("/messages?state=dead").form(t, id.String()+"/replay")

	answers := make([]answer, 8)
	var clicks sync.WaitGroup
	for i := range answers {
		clicks.Go(func() { answers[i] = ada.act(action, form) })
	}
	clicks.Wait()
	refused := slices.DeleteFunc(answers, func(a answer) bool { return !strings.HasPrefix(a.Error, "nothing to replay") })
	expect(t, "refusals", len(refused), 7)

	testkit.Eventually(t, "its second death", func() bool { return must(d.Ledger.Get(t.Context(), id))(t).Summary.Lead().Deaths == 2 })
	if late := ada.act(action, form); !strings.Contains(late.Error, "ada replayed it") {
		t.Errorf("a click on a stale page gave %+v", late)
	}
	ada.get("/messages/"+id.String()).mustSay(t, "dead again after a replay by ada", "Latest error in billing")
}

func TestAFinishedJobSaysWhatDiedAgain(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	d.publish(orders(0, 2, "declined")...)
	d.waitFor(2, message.StateDead)
	ada := d.client("ada", actor.Operator)

	job := strings.TrimPrefix(ada.act(ada.get("/replay?state=dead").form(t, "/replay")).Go, prefix)
	testkit.Eventually(t, "the job to point at its dead", func() bool {
		return strings.Contains(ada.get(job).text(), "2 messages died again")
	})
}

func TestAPreviewFreezesItsSet(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	d.publish(orders(0, 6, "declined")...)
	d.waitFor(6, message.StateDead)
	ada := d.client("ada", actor.Operator)

	values := ada.get("/dead?by=body.customer.country")
	preview := ada.get("/kill?" + strings.SplitN(values.link(t, "data-open", 0), "?", 2)[1] + "&since=1h")
	preview.mustSay(t, "Kill 4 messages", "body.customer.country=NO", "staging")
	action, form := preview.form(t, "/kill")
	d.publish(orders(6, 3, "declined")...)
	d.waitFor(9, message.StateDead)

	expect(t, "a kill with no reason", ada.act(action, form).Error, "give a reason, which a kill of many messages needs")
	form.Set("reason", "test orders")
	job := ada.act(action, form).Go
	expect(t, "a second click", ada.act(action, form).Go, job)
	d.waitFor(4, message.StateKilled)
	ada.get("/audit?action=Kill").mustSay(t, "ada", "test orders", "where=body.customer.country=NO")

	staleAction, stale := ada.get("/replay?state=dead").form(t, "/replay")
	one := ada.get("/messages?state=dead")
	expect(t, "one kill", ada.act(one.form(t, "/kill")).Error, "")
	if refusal := ada.act(staleAction, stale); !strings.Contains(refusal.Error, "not the 5 expected") {
		t.Errorf("a set that had shrunk gave %+v", refusal)
	}
	expect(t, "undo", ada.act(ada.get(strings.TrimPrefix(job, prefix)).form(t, "/undo")).Text, "Restored 4 messages.")

	ada.get("/replay?state=dead&first=3").mustSay(t, "Replay 3 messages", "only to the queue billing", "1 consumer")
	for path, cause := range map[string]string{"/replay?qeue=billing": "not a condition", "/replay?first=0": "at least 1", "/dead?by=country": "not a field"} {
		if status, body := ada.do(http.MethodGet, path, nil, "text/html"); status != http.StatusBadRequest || !strings.Contains(body, cause) {
			t.Errorf("%s: status %d: %s", path, status, body)
		}
	}
}

func TestEditAndDuplicate(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	id := d.publish(order(1, "declined"))[0]
	d.waitFor(1, message.StateDead)
	ada, path := d.client("ada", actor.Operator), "/messages/"+id.String()

	_, form := ada.get(path+"/edit?queue=billing").form(t, "/edit")
	form.Set("body", strings.Replace(form.Get("body"), "A-1", "B-2", 1))
	form.Set("headers", `{"tenant": `)
	expect(t, "the field at fault", ada.act(path+"/edit", form).Field, "headers")
	form.Set("headers", `{"tenant": {"type": "int64", "value": 7}}`)
	review := ada.load(http.MethodPost, path+"/edit", form)
	review.mustSay(t, `- "sku": "A-1"`, `+ "sku": "B-2"`, `- "error": "declined"`)
	expect(t, "the replay", ada.act(review.form(t, "/edit/replay")).Go, prefix+path)
	d.waitFor(1, message.StateConsumed)
	ada.get(path).mustSay(t, `"sku": "B-2"`, "12345678901234567890123", "int64")
	ada.get(path+"?copy=first").mustSay(t, `"sku": "A-1"`)

	ada.get("/replay?id="+id.String()).mustSay(t, "Replay 0 messages", "would be a duplicate")
	ada.get("/replay?duplicates=on&id="+id.String()).mustSay(t, "Replay 1 message", "1 message already consumed there")
}

func TestCaptureAskAndHandBack(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.vhost.DeclareQueue("errors", nil)
	for i := range 5 {
		d.vhost.Publish("", "errors", amqp.Publishing{MessageId: fmt.Sprint("e-", i), Body: []byte("who knows")})
	}
	ada := d.client("ada", actor.Admin)
	ask := ada.get("/capture/start?queue=errors+")
	ask.mustSay(t, "Capture empties the queue")
	expect(t, "start", ada.act(ask.form(t, "/capture/start")).Go, prefix+"/capture")
	d.waitFor(5, message.StateDead)

	ada.get("/dead").mustSay(t, "captured from errors (failing queue unknown)")
	ada.get("/replay?state=dead").mustSay(t, "Replay 0 messages", "cannot tell which queue 5 messages failed in", "Send them to the queue")
	toBilling := ada.get("/replay?state=dead&via=queue&target=+billing&first=2")
	toBilling.mustSay(t, "no consumers")
	expect(t, "replay", ada.act(toBilling.form(t, "/replay")).Error, "")
	expect(t, "the first replayed", d.vhost.Collect("billing", 2)[0].MessageId, "e-0")

	d.consume("billing")
	d.publish(order(1, "declined"))
	d.waitFor(4, message.StateDead)
	expect(t, "offers to send a mixed set to one queue", len(ada.get("/replay?state=dead").all("id", "ask-queue")), 0)

	expect(t, "stop", ada.act(ada.get("/capture").form(t, "/capture/stop")).Error, "")
	back := ada.get(ada.get("/capture").link(t, "data-hand-back", 0))
	back.mustSay(t, "Hand back 3 messages", "0 waiting")
	expect(t, "warns that a dead-letter queue has no consumers", strings.Contains(back.text(), "no consumers"), false)
	expect(t, "hand back", ada.act(back.form(t, "/replay")).Error, "")
	expect(t, "the first handed back", d.vhost.Collect("errors", 3)[0].MessageId, "e-2")
}

func TestSearchPagingAndNotes(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	d.publish(orders(100, 60, "card 4242 declined")...)
	d.waitFor(60, message.StateDead)
	ada, viewer := d.client("ada", actor.Operator), d.client("vi", actor.Viewer)

	viewer.get("/search?q=+order-123+").mustSay(t, "Timeline", "cart-123")
	viewer.get("/search?q=cart-124").mustSay(t, "Timeline", "order-124")
	expect(t, "rows for text", len(viewer.get("/search?q=%22COUNTRY%22:%22pe%22").all("data-hold", "")), 20)
	viewer.get("/search?q=nowhere").mustSay(t, "No message matches")
	expect(t, "rows on page two", len(viewer.get(viewer.get("/messages").all("class", "card")[0].link(t, "rel", 0)).all("data-hold", "")), 10)

	group := ada.get("/dead").link(t, "data-open", 0)
	action, form := ada.get(group).form(t, "/dead/note")
	form.Set("note", " Leave these. ")
	if refusal := viewer.act(action, form); !strings.Contains(refusal.Error, "operator role") {
		t.Errorf("a viewer's note gave %+v", refusal)
	}
	expect(t, "the note", ada.act(action, form).Error, "")
	viewer.get("/dead").mustSay(t, "Leave these. · ada")
	ada.get(ada.get("/dead").link(t, "data-key", 0)).mustSay(t, "Replay 60 messages", "Leave these.")
	form.Set("note", "")
	expect(t, "clearing it", ada.act(action, form).Text, "The note is removed.")
	expect(t, "audit records", len(must(d.Ledger.Actions(t.Context(), ledger.ActionFilter{Verb: ledger.VerbNote}, 9))(t)), 2)

	for _, path := range []string{"/dead", group, "/search?q=order-123", "/capture"} {
		p := viewer.get(path)
		expect(t, "a viewer's buttons on "+path, len(p.all("data-act", ""))+len(p.all("data-key", "")), 0)
	}
	form.Set("note", strings.Repeat("x", ledger.MaxNote+1))
	expect(t, "a long note", ada.act(action, form).Error, "the note is longer than the limit of 500 characters")
}
