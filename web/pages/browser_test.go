package pages_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit/browser"
	"github.com/tracker/tracker/web"
)

// tab is a signed-in browser.
type tab struct {
	*browser.Browser
	root string
}

// signIn follows a one-time link to the dashboard at address, which may be a relay's.
func (d *dashboard) signIn(address, name string, role actor.Role) tab {
	d.t.Helper()
	b := tab{browser.New(d.t), "http://" + address + prefix}
	code := must(d.access.CreateLink(d.t.Context(), actor.Actor{Name: "test"}, actor.Actor{Name: name, Role: role}))(d.t)
	b.Open(web.SignInLink(b.root, code))
	b.Click("button.primary")
	b.WaitText(".connection", "Live")
	return b
}

func (b tab) visit(path string) {
	b.Open(b.root + path)
	b.WaitText(".connection", "Live")
}

func (b tab) centre(selector string) (x, y float64) {
	b.WaitFor(fmt.Sprintf("document.querySelector(%q)", selector))
	at := browser.Eval[[2]float64](b.Browser, fmt.Sprintf(
		"(r => [r.x + r.width / 2, r.y + r.height / 2])(document.querySelector(%q).getBoundingClientRect())", selector))
	return at[0], at[1]
}

func (b tab) pointAt(selector string) {
	x, y := b.centre(selector)
	browser.Run(b.Browser, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
}

// press clicks as a person does: it points at a button, and clicks once that has stood still.
func (b tab) press(selector string) {
	b.pointAt(selector)
	b.Click(selector + ":not([data-moved])")
}

// follow clicks something that leads to another page, and waits for that page to be live.
func (b tab) follow(selector string) {
	browser.Eval[bool](b.Browser, "window.left = true")
	b.Click(selector)
	b.WaitFor(`!window.left && document.querySelector(".connection")?.textContent === "Live"`)
}

func (b tab) keys(keys string) { browser.Run(b.Browser, chromedp.KeyEvent(keys)) }

func (b tab) waitForRows(n int) {
	b.WaitFor(fmt.Sprintf(`document.querySelectorAll("[data-list] > tr").length === %d`, n))
}

func row(id message.ID) string { return "#m-" + id.String() }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
