package pages_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

func TestLiveList(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	network := testkit.NewRelay(t, d.address)
	b := d.signIn(network.Addr(), "ada", actor.Operator)
	b.AllowError(`WebSocket connection|net::ERR_|status of 401`)
	ids := d.publish(orders(0, 3, "declined")...)
	d.waitFor(3, message.StateDead)
	b.visit("/messages?state=dead")
	places := func() []string {
		return browser.Eval[[]string](b.Browser, `[...document.querySelectorAll("[data-list] > tr")].map(r => r.id + "@" + r.getBoundingClientRect().y)`)
	}

	t.Log("under the pointer, rows change and nothing moves")
	b.pointAt(row(ids[1]))
	before := places()
	d.publish(orders(3, 2, "declined")...)
	bo := d.client("bo", actor.Operator)
	expect(t, "bo's kill", bo.act(bo.get("/messages/"+ids[2].String()).form(t, "/kill")).Error, "")
	b.WaitText(".fresh", "2 new")
	b.WaitText(row(ids[2]), "killed by bo")
	if after := places(); !slices.Equal(before, after) {
		t.Errorf("rows moved from %v to %v", before, after)
	}
	b.pointAt("h1")
	b.waitForRows(4)

	t.Log("rows that were redrawn, and rows that were left alone, are those of a page loaded afresh")
	b.WaitFor(`!document.querySelector("[data-gone], [data-same]")`)
	both := browser.Eval[[2]string](b.Browser, `fetch(location).then(answer => answer.text()).then(html =>
		[document, new DOMParser().parseFromString(html, "text/html")].map(page =>
			[...page.querySelectorAll("[data-list] td:not(.number)")].map(cell => cell.textContent).join("|")))`)
	expect(t, "the live list", both[0], both[1])

	t.Log("a click on a button that has just moved does nothing")
	browser.Eval[bool](b.Browser, `document.addEventListener("rendered", function hurry() {
		const button = document.querySelector("`+row(ids[0])+` [data-key=kill][data-moved]");
		if (!button || document.querySelectorAll("[data-list] > tr").length < 5) return;
		document.removeEventListener("rendered", hurry);
		button.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1}));
	}) ?? true`)
	d.publish(order(5, "declined"))
	b.WaitText(".toast", "nothing was done")

	t.Log("a reconnect catches up")
	network.Refuse(true)
	network.Cut()
	b.WaitText(".connection", "Offline")
	newest := d.publish(order(6, "declined"))[0]
	d.waitFor(6, message.StateDead)
	network.Refuse(false)
	b.WaitText(".connection", "Live")
	b.waitForRows(6)

	t.Log("Shift-click ticks a range, and unticks one")
	for _, click := range []struct {
		row   int
		keys  kb.Modifier
		ticks string
	}{{5, 0, "----x-"}, {2, kb.ModifierShift, "-xxxx-"}, {3, kb.ModifierShift, "---xx-"}} {
		x, y := b.centre(fmt.Sprintf("[data-list] > :nth-child(%d) [type=checkbox]", click.row))
		browser.Run(b.Browser, chromedp.MouseClickXY(x, y, chromedp.ButtonModifiers(click.keys)))
		expect(t, "ticks", browser.Eval[string](b.Browser,
			`[...document.querySelectorAll("[data-list] [type=checkbox]")].map(box => box.checked ? "x" : "-").join("")`), click.ticks)
	}
	b.WaitText("#selection", "2 selected")
	b.Click("[data-tick-none]")
	b.pointAt("h1")

	t.Log("the keyboard alone kills a row, and a selection holds the list")
	b.keys("jjk")
	b.keys("K")
	b.WaitText(row(newest), "killed by ada")
	b.keys("jR")
	b.WaitText(".plan-tip", "only to the queue billing")
	b.keys("xjx")
	b.WaitText("#selection", "2 selected")
	d.publish(order(7, "declined"))
	b.WaitText(".fresh", "1 new")
	browser.Run(b.Browser, chromedp.KeyEvent("R"))
	b.WaitText("[data-confirm]", "Replay 2 messages")
	expect(t, "jobs so far", len(must(d.Ledger.Jobs(t.Context(), ledger.ActionFilter{}, 10))(t)), 2)

	t.Log("a page that is slow to come is announced, until the reader gives up on it")
	b.WaitText(".connection", "Live")
	network.Withhold(true)
	expect(t, "the notes", browser.Eval[[2]string](b.Browser, `new Promise(done => {
		const note = document.querySelector(".loading");
		new MutationObserver((_, observer) => {
			observer.disconnect();
			const said = note.innerText;
			stop();
			done([said, note.innerText]);
		}).observe(note, {childList: true});
		document.querySelector(".brand").click();
	})`), [2]string{"Loading…", ""})
	network.Withhold(false)

	t.Log("every page tells of a broker that is down")
	d.broker.Refuse(true)
	d.broker.Cut()
	b.WaitText(".top", "Broker down")
	d.broker.Refuse(false)

	t.Log("the socket ends with its session")
	must(d.access.SignOutEverywhere(t.Context(), actor.Actor{Name: "test"}, "ada"))(t)
	b.WaitText(".connection", "Signed out")
}
