package pages_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

func (b tab) value(selector string) string {
	return browser.Eval[string](b.Browser, fmt.Sprintf("document.querySelector(%q).value", selector))
}

func (b tab) retype(selector, text string) {
	browser.Eval[bool](b.Browser, fmt.Sprintf("(e => (e.focus(), e.select(), true))(document.querySelector(%q))", selector))
	b.keys(text)
}

// twoDead has two orders that are dead in billing, for different causes.
func twoDead(t *testing.T) (*dashboard, []message.ID) {
	d := newDashboard(t)
	d.consume("billing", "shipping")
	ids := d.publish(order(1, "card declined"), order(2, "no stock"))
	d.waitFor(2, message.StateDead)
	return d, ids
}

func TestAMistakeShowsBesideItsField(t *testing.T) {
	t.Parallel()
	d, _ := twoDead(t)
	b := d.signIn(d.address, "ada", actor.Admin)
	b.AllowError("status of 400")
	b.Resize(390, 800)
	for i, c := range []struct{ path, field, wrong, says, right, leadsTo string }{
		{"/audit", "[name=since]", "soonish", "not a time", "yesterday", "since=20"},
		{"/audit", "[name=until]", "25:00", "not a time", "2027-01-02 03:04:05 UTC", "until=2027-01-02T03%3A04%3A05Z"},
		{"/stuck", "[name=undelivered]", "5", "length of time", "5 minutes", "undelivered=5+minutes"},
		{"/messages", "[name=since]", "1/2/2026", "two times", "12:00", "since=20"},
		{"/jobs", "#search", "since:2026-12-24 14:30 EST", "part of the time", "state:dead", "state=dead"},
		{"/dead", "[name=by]", "country", "not a field", "body.order", "by=body.order"},
		{"/replay?state=dead&first=2", "[name=first]", "ten", "whole number", "1", "first=1"},
		{"/replay?state=dead", "[name=watch]", "a while", "length of time", "1 min 30 s", "/jobs/"},
	} {
		b.visit(c.path)
		b.retype(c.field, c.wrong+"\r")
		b.WaitText("form:has("+c.field+"[aria-invalid]) .mistake", c.says)
		expect(t, "what was typed", b.value(c.field), c.wrong)
		b.look(t, fmt.Sprint("mistake-", i))
		b.retype(c.field, c.right+"\r")
		b.WaitFor(fmt.Sprintf(`location.href.includes(%q) && document.querySelector(".connection")?.textContent === "Live"`, c.leadsTo))
	}

	t.Log("an address with a mistake gives its page too")
	for path, field := range map[string]string{"/audit?since=x": "since", "/stuck?deliveries=x": "deliveries", "/messages?until=x": "until", "/dead?by=x": "by", "/kill?state=dead&first=x": "first"} {
		b.visit(path)
		b.WaitText("form:has([name="+field+"][aria-invalid]) .mistake", `"x"`)
		expect(t, path, b.value("main [name="+field+"]"), "x")
	}
}

func TestTypingSelectsItsChoice(t *testing.T) {
	t.Parallel()
	d, _ := twoDead(t)
	d.vhost.DeclareQueue("errors", nil)
	d.vhost.Publish("", "errors", make([]amqp.Publishing, 5)...)
	b := d.signIn(d.address, "ada", actor.Admin)
	b.Resize(390, 800)

	b.visit("/replay?state=dead")
	b.retype("[name=reason]", "INC-7")
	b.retype("[name=rate]", "2")
	b.Click("#choices summary")
	b.retype("[name=target]", "shipping")
	b.WaitText("#choices button", "Preview a replay to shipping")
	b.follow("#choices button")
	b.WaitText("#destinations", "shipping")
	b.Click("[name=via][value='']")
	b.follow("#choices button")
	b.WaitText("#destinations", "billing")
	b.WaitFor(`document.querySelector("[name=reason]").value == "INC-7" && document.querySelector("[name=rate]").value == "2"`)
	b.retype("[name=watch]", "1 min")
	b.WaitFor(`document.querySelector("[name=canary]").checked`)

	b.visit("/capture/start?queue=errors")
	b.WaitText("[data-confirm]", "Capture everything")
	b.retype("[name=first]", "2")
	b.WaitText("[data-confirm]", "Capture the first 2")
	b.look(t, "capture-first")
	b.follow("[data-confirm]")
	b.WaitText("main", "It has taken the first 2")
	testkit.Eventually(t, "the rest to stay", func() bool { return d.vhost.Depth("errors") == 3 })

	refused := d.client("bo", actor.Admin).act("/capture/start", url.Values{"queue": {"errors"}, "mode": {"all"}, "first": {"2"}})
	expect(t, "a number beside another choice", refused.Field, "first")
}

func TestAnEditSurvivesSignOutAndBack(t *testing.T) {
	t.Parallel()
	d, ids := twoDead(t)
	b := d.signIn(d.address, "ada", actor.Operator)
	b.AllowError("status of 401|WebSocket")
	b.Resize(390, 800)
	const edit = `{"order":"mended"}`
	b.visit("/messages/" + ids[0].String() + "/edit?queue=billing")
	b.retype("[name=body]", edit)

	browser.Eval[bool](b.Browser, fmt.Sprintf(`fetch(%q, {method: "POST"}).then(() => true)`, prefix+"/sign-out"))
	b.WaitText(".connection a", "Sign in")
	b.Click("#editor button")
	b.WaitText(".toast", "You are signed out")
	b.look(t, "signed-out")
	b.Click(".toast .offer")
	b.WaitFor(`document.readyState === "complete" && document.querySelector("[name=token]")`)
	b.retype("[name=token]", d.client("ada", actor.Operator).token+"\r")
	b.WaitText(".connection", "Live")
	expect(t, "the text after a sign-in", b.value("[name=body]"), edit)

	b.Click("#editor button")
	b.WaitText(".diff ins", "mended")
	b.follow("[data-confirm]")
	browser.Eval[bool](b.Browser, "history.back(), true")
	b.WaitFor(fmt.Sprintf(`document.querySelector("[name=body]")?.value === %q`, edit))
	b.WaitText(".connection", "Live") // The browser may put the text back before the scripts have started.

	browser.Eval[bool](b.Browser, `document.querySelector("[data-sign-out]").requestSubmit(), true`)
	b.WaitFor(`document.querySelector("[name=token]") && sessionStorage.length === 0`)
}

func TestANoteIsNotReplacedUnread(t *testing.T) {
	t.Parallel()
	d, ids := twoDead(t)
	group := "/messages?" + url.Values{"state": {"dead"}, "vhost": {d.vhost.Name}, "queue": {"billing"}, "cause": {"card declined"}}.Encode()
	b, bo := d.signIn(d.address, "ada", actor.Operator), d.client("bo", actor.Operator)
	b.AllowError("status of 409")
	b.Resize(390, 800)
	b.visit(group)
	action, form := bo.get(group).form(t, "/dead/note")
	form.Set("note", "Do not replay.")
	expect(t, "the first note", bo.act(action, form).Error, "")

	for path, shown := range map[string]bool{
		"/replay?queue=billing": true, "/kill?state=dead&cause=card+declined": true, "/replay": true, "/replay?id=" + ids[0].String(): true,
		"/replay?id=" + ids[1].String(): false, "/replay?state=dead&cause=no+stock": false, "/replay?queue=shipping": false,
	} {
		expect(t, "the note on "+path, strings.Contains(bo.get(path).text(), "Do not replay."), shown)
	}

	b.retype("[name=note]", "Fixed.\r")
	b.WaitText(".mistake", "bo has left the note “Do not replay.”")
	b.look(t, "note-conflict")
	bo.get(group).mustSay(t, "Do not replay.")
	b.keys("\r")
	b.WaitText(".toast", "The note is saved")
	bo.get(group).mustSay(t, "Fixed.")

	caller := testkit.Caller{T: t, Base: d.url("/api/v1"), Token: bo.token}
	note := fmt.Sprintf(`{"filter":{"state":"dead","vhost":%q,"queue":"billing","cause":"card declined"},"note":""`, d.vhost.Name)
	caller.Post("/groups/note", note+"}").Want(http.StatusConflict, "note_exists", "Fixed.")
	caller.Post("/groups/note", note+`,"replaces":"Fixed."}`).Want(http.StatusOK)
}

func TestAuditFindsANameInAnyCase(t *testing.T) {
	t.Parallel()
	d, ids := twoDead(t)
	c := d.client("åse", actor.Operator)
	expect(t, "the kill", c.act(c.get("/messages/"+ids[0].String()).form(t, "/kill")).Error, "")
	c.get("/audit?actor=%C3%85SE&action=kill").mustSay(t, "job ")
	c.get("/audit?actor=*").mustSay(t, "No record matches")
}

func TestARowKeepsItsQueueAndItsPlace(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	for i := range 3 {
		d.record(message.Envelope{MessageID: fmt.Sprint("an-id-that-is-far-too-long-for-its-column-on-any-screen-that-anyone-has-", i)}, d.Ledger.Now(),
			message.Event{Kind: message.DeadLettered, Queue: "billing", Reason: "no"}, message.Event{Kind: message.DeadLettered, Queue: "shipping", Reason: "no"})
	}
	d.waitFor(3, message.StateDead)
	b := d.signIn(d.address, "ada", actor.Operator)
	b.visit("/messages?state=dead")
	b.keys("jj")
	const second = "[data-list] > :nth-child(2)"
	browser.Eval[bool](b.Browser, fmt.Sprintf("(b => (b.focus(), b.click(), true))(document.querySelector(%q))", second+" [data-key=kill]"))
	b.WaitText(second+" .state", "killed")
	b.WaitText(second, "dead in 1 other queue")
	b.keys("j")
	b.WaitFor(`document.activeElement.closest("tr")?.matches(":nth-child(3)")`)
	b.Resize(390, 800)
	b.look(t, "two-queues")
}

func TestAChartIsDraggedByFinger(t *testing.T) {
	t.Parallel()
	d, _ := twoDead(t)
	b := d.signIn(d.address, "ada", actor.Viewer)
	b.Resize(390, 800)
	b.WaitFor(`document.querySelector(".u-over")?.scrollIntoView({block: "center"}) ?? document.querySelector(".u-over")`)
	x, y := b.centre(".u-over")
	for _, step := range []input.DispatchTouchEventParams{
		{Type: input.DispatchTouchEventTypeTouchStart, TouchPoints: []*input.TouchPoint{{X: x - 50, Y: y}}},
		{Type: input.DispatchTouchEventTypeTouchMove, TouchPoints: []*input.TouchPoint{{X: x + 50, Y: y}}},
		{Type: input.DispatchTouchEventTypeTouchEnd, TouchPoints: []*input.TouchPoint{}},
	} {
		browser.Run(b.Browser, chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
			_, err := cdp.Call(ctx, target, input.DispatchTouchEvent, step)
			return err
		}))
	}
	b.WaitFor(`location.search.includes("until=")`)
}

func TestTroubleStaysInTheTopBar(t *testing.T) {
	t.Parallel()
	d, _ := twoDead(t)
	b := d.signIn(d.address, "ada", actor.Viewer)
	b.Resize(1280, 800)
	d.broker.Refuse(true)
	d.broker.Cut()
	b.WaitText(".trouble", "Broker down")
	b.WaitFor(`(nav => nav.scrollWidth <= nav.clientWidth)(document.querySelector(".top nav"))`)
	b.Screenshot("broker-down")
}

// sayPlainWords fails if a page uses a word that only the code should know.
func (b tab) sayPlainWords(t *testing.T, name string) {
	t.Helper()
	text := browser.Eval[string](b.Browser, `[document.body.textContent, ...[...document.querySelectorAll("[title]")].map(e => e.title)].join(" ")`)
	if word := regexp.MustCompile(`(?i)\blegs?\b`).FindString(text); word != "" {
		t.Errorf("%s says %q", name, word)
	}
}
