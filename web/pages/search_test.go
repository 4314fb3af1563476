package pages_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit/browser"
)

// enter presses keys that lead to another page.
func (b tab) enter(keys string) {
	browser.Eval[bool](b.Browser, "window.left = true")
	b.keys(keys)
	b.WaitFor(`!window.left && document.querySelector(".connection")?.textContent === "Live"`)
}

// focusSearch presses the slash. A browser driver types it too, although the page has taken the key, so it is selected to be typed over.
func (b tab) focusSearch() tab {
	b.keys("/")
	b.WaitFor(`document.activeElement.id === "search" && (document.activeElement.select(), true)`)
	return b
}

// paste puts text in the search box as the clipboard would, and searches.
func (b tab) paste(text string) {
	b.focusSearch()
	browser.Eval[bool](b.Browser, fmt.Sprintf(`((text, clipboardData = new DataTransfer()) => {
		clipboardData.setData("text/plain", text);
		const leftToTheBrowser = document.activeElement.dispatchEvent(new ClipboardEvent("paste", {clipboardData, cancelable: true}));
		return !leftToTheBrowser || document.execCommand("insertText", false, text) })(%q)`, text))
	b.enter("\r")
}

func (b tab) names() string {
	return browser.Eval[string](b.Browser, `[...document.querySelectorAll("[data-open]")].map(a => a.innerText).join(" ")`)
}

// record adds a message with a made-up history. Each event's At counts from start.
func (d *dashboard) record(envelope message.Envelope, start message.Instant, events ...message.Event) message.ID {
	envelope.At, envelope.VHost = start, d.vhost.Name
	id := d.Ledger.NewID(d.Ledger.Now())
	entries := []ledger.Entry{{ID: id, Envelope: &envelope, Content: &message.Content{Body: []byte("{}")}}}
	for _, e := range events {
		e.At += start
		entries = append(entries, ledger.Entry{ID: id, Event: e})
	}
	d.Ledger.Record(entries...)
	return id
}

// loop records a message that another caused, and that billing requeued 4,000 times.
func (d *dashboard) loop(parent message.ID) message.ID {
	events := []message.Event{{Kind: message.Sent, Attempt: 1}, {Kind: message.Delivered, Queue: "billing", At: 900}}
	for i := range message.Instant(4000) {
		events = append(events, message.Event{Kind: message.Requeued, Queue: "billing", At: 1000 + 200*i, Reason: fmt.Sprint("lock ", i, " is busy")},
			message.Event{Kind: message.Redelivered, Queue: "billing", At: 1100 + 200*i})
	}
	return d.record(message.Envelope{MessageID: "invoice-9", CorrelationID: "cart-48213", Parent: parent}, d.Ledger.Now()-1e6,
		append(events, message.Event{Kind: message.Consumed, Queue: "billing", At: 900_000})...)
}

// The whole of this test uses the keyboard alone.
func TestWhatHappenedToAnOrder(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	dead := d.publish(order(48213, "gateway timed out"))[0]
	d.publish(orders(48214, 280, "")...)
	d.waitFor(280, message.StateConsumed)
	d.loop(dead)
	b := d.signIn(d.address, "ada", actor.Operator)

	t.Log("an id in any case leads to its message, and on to those around it")
	b.focusSearch().enter(" ORDER-48213 \r")
	b.WaitText("#latest-error", "gateway timed out")
	b.WaitText("#related", "Led to")
	expect(t, "the link to the logs", browser.Eval[string](b.Browser, `document.querySelector("#links a").href`), "https://logs.example.com/?q=cart-48213")
	browser.Eval[bool](b.Browser, `document.querySelector("#related a").focus() ?? true`)
	b.enter("\r")
	b.WaitText(".timeline", "redelivered 4,000 times")
	expect(t, "steps", browser.Eval[int](b.Browser, `document.querySelectorAll(".step").length`), 5)

	t.Log("words are found anywhere, dead messages first")
	b.focusSearch().enter("Order  4821\r")
	b.WaitText("#scan", "Searched to the oldest message")
	if names := b.names(); !strings.HasPrefix(names, "order-48213 order-48219 order-48218") {
		t.Errorf("the hits are %s", names)
	}

	t.Log("a sentence's punctuation is dropped, unless it is in quotes")
	b.paste("Order #48213?")
	b.WaitText("[data-open]", "order-48213")
	b.paste(`"order #48213"`)
	b.WaitText("#scan-none", "No message matches")

	t.Log("fields and their values are suggested")
	b.focusSearch().keys("count")
	b.WaitText("[role=option]", "body.customer.country:")
	b.WaitFor(`document.querySelectorAll("[role=option]").length === 1`)
	b.keys(kb.ArrowDown + kb.Tab)
	b.WaitText("[role=option]", "body.customer.country:PE")
	b.enter("no queue:BILLING state:dead\r")
	expect(t, "the hits", b.names(), "order-48213")

	t.Log("times are on the reader's clock, and a doubtful one is refused")
	browser.Run(b.Browser, chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kolkata"})
		return err
	}))
	b.paste("since:2 Jan 2020 9am")
	b.WaitFor(`new URLSearchParams(location.search).get("since") === "2020-01-02T09:00:00+05:30"`)
	b.AllowError("status of 400")
	b.retype("#search", "since:01/02/2020\r")
	b.WaitText("[role=alert]", "1 Feb 2020 or 2 Jan 2020")

	t.Log("300 pasted ids are sorted into found and missing")
	var column strings.Builder
	column.WriteString("Order ID\n")
	for i := range 300 {
		fmt.Fprintf(&column, "\"order-%d\",\n", 48200+i)
	}
	b.paste(column.String())
	b.WaitText("h1", "300 ids: 281 found, 19 missing")
	b.WaitText("#missing", "order-48212")
	b.WaitText("#not-ids", "Order ID")
	b.WaitText("#found tbody tr:first-child", "gateway timed out")
	d.client("bo", actor.Viewer).get(strings.TrimPrefix(browser.Eval[string](b.Browser, "location.href"), b.root)).mustSay(t, "281 found", "280 consumed")

	t.Log("a scan shows its hits as they come, and can be stopped and taken up again")
	b.visit("/messages?q=no-such-text")
	b.WaitText("#scan-none", "No message matches")
	// Each step waits to be let through, as if the ledger were large.
	browser.Eval[bool](b.Browser, `(async () => {
		const plain = fetch;
		window.fetch = (url, options) => new Promise((pass, fail) => {
			window.letThrough = () => { window.letThrough = null; pass(plain(url, options)) };
			options.signal.onabort = () => { window.letThrough = null; fail(options.signal.reason) };
		});
		(scan => scan.replaceWith(scan.cloneNode(true)))(document.querySelector("#scan"));
		document.querySelector("#scan").dataset.next = "`+prefix+`/messages/scan?q=order&q=4821";
		(await import("`+prefix+`/static/scan.js")).startScan();
		return true })()`)
	b.WaitFor("window.letThrough && (letThrough(), true)")
	b.WaitText("[data-open]", "order-48213")
	b.WaitFor(`window.letThrough && (document.querySelector("#scan button").focus(), true)`)
	b.keys("\r")
	b.WaitText("#scan", "Stopped. 0% searched: 1 found so far")
	b.keys("\r")
	b.WaitFor("window.letThrough && (letThrough(), true)")
	b.WaitText("#scan", "Searched to the oldest message")
	b.WaitText("[data-open]", "order-48214")
}

func TestPagesOfAScanHaveEachHitOnce(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	want := map[message.Kind][]string{}
	for i := range 170 {
		kind := []message.Kind{message.DeadLettered, message.Consumed, message.Consumed}[i%3]
		d.record(message.Envelope{MessageID: fmt.Sprint("parcel-", i)}, d.Ledger.Now(), message.Event{Kind: kind, Queue: "billing"})
		want[kind] = append([]string{fmt.Sprint("parcel-", i)}, want[kind]...)
	}
	var got []string
	reader := d.client("bo", actor.Viewer)
	for cursor := ""; ; {
		var step struct {
			View, Next, Older string
			Done              bool
		}
		for step.Next = prefix + "/messages/scan?q=parcel&cursor=" + cursor; step.Next != ""; {
			_, body := reader.do(http.MethodGet, strings.TrimPrefix(step.Next, prefix), nil, "application/json")
			if step.Next = ""; json.Unmarshal([]byte(body), &step) != nil || step.View == "" {
				t.Fatal(body)
			}
		}
		for id := range strings.SplitSeq(must(url.Parse(step.View))(t).Query().Get("found"), ",") {
			got = append(got, must(d.Ledger.Get(t.Context(), must(message.ParseID(id))(t)))(t).MessageID)
		}
		if cursor = must(url.Parse(step.Older))(t).Query().Get("cursor"); step.Done {
			break
		}
	}
	expect(t, "the hits", fmt.Sprint(got), fmt.Sprint(append(want[message.DeadLettered], want[message.Consumed]...)))
}

func TestSearchOfManyDead(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	// 110 of the 1,100 dead match, and so do as many that were consumed.
	for i := range 1100 {
		name := fmt.Sprint([]string{"parcel-", "letter-"}[min(i%10, 1)], i)
		d.record(message.Envelope{MessageID: name}, d.Ledger.Now(), message.Event{Kind: message.DeadLettered, Queue: "billing", Reason: "no stamp"})
		if i%10 == 0 {
			d.record(message.Envelope{MessageID: name + "-b"}, d.Ledger.Now(), message.Event{Kind: message.Consumed, Queue: "billing"})
		}
	}
	d.waitFor(1100, message.StateDead)
	b := d.signIn(d.address, "ada", actor.Operator)
	b.visit("/messages?state=dead&q=PARCEL")
	b.WaitText("#scan", "The first 50 found")
	b.waitForRows(50)
	b.follow("#scan-older")
	b.WaitText("[data-open]", "parcel-590")
	b.WaitText("#scan", "The first 100 found, shown from number 51")
	secondPage := strings.TrimPrefix(browser.Eval[string](b.Browser, "location.href"), b.root)

	t.Log("on any page, all means every match that is dead")
	ada := d.client("ada", actor.Operator)
	replayAll := browser.Eval[string](b.Browser, `document.querySelector('.heading [href*="/replay?"]').href`)
	ada.get(strings.TrimPrefix(replayAll, b.root)).mustSay(t, "Replay 110 messages")
	b.follow(`.heading [href*="/kill?"]`)
	b.WaitText("[data-confirm]", "Kill 110 messages")
	b.Type("[name=reason]", "recalled\r")
	d.waitFor(110, message.StateKilled)
	for _, item := range must(d.Ledger.List(t.Context(), ledger.Filter{State: message.StateKilled}, 0, 200))(t).Items {
		if !strings.HasPrefix(item.MessageID, "parcel-") || strings.HasSuffix(item.MessageID, "-b") {
			t.Errorf("%s was killed", item.MessageID)
		}
	}

	t.Log("a link to a later page outlives the need for a scan")
	ada.get(secondPage).mustSay(t, "No older message matches")

	t.Log("a phone's one line says why a message died")
	b.Resize(390, 800)
	d.record(message.Envelope{MessageID: "crate-1"}, d.Ledger.Now(), message.Event{Kind: message.Delivered, Queue: "billing"},
		message.Event{Kind: message.Redelivered, Queue: "billing", At: 1}, message.Event{Kind: message.DeadLettered, Queue: "billing", At: 2, Reason: "too heavy"})
	b.visit("/messages?state=dead")
	b.WaitText("[data-list] .phone", "billing · too heavy")
}
