package pages_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
)

func TestEraseACustomerInABrowser(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	sent := orders(0, 3, "card declined")
	for i := range 2 {
		sent[i].Body = []byte(`{"nickname":"Zenobia"}`) // The fixture masks it.
	}
	d.publish(sent...)
	d.waitFor(3, message.StateDead)
	if status, _ := d.client("bo", actor.Operator).do(http.MethodGet, "/erase", nil, "text/html"); status != http.StatusForbidden {
		t.Errorf("an operator gets %d", status)
	}

	b := d.signIn(d.address, "ada", actor.Admin)
	b.visit("/messages?q=zenobia")
	b.Click("#erase-all button")
	b.WaitText(".left-out", "2 messages will be left")
	b.visit("/erase")
	b.AllowError("status of 400")
	b.Click("#find button")
	b.WaitText("#mistake", "Say whose messages")
	b.Type("[name=text]", "zenobia")
	b.Click("[name=kill_held]")
	b.Click("#find button")
	b.WaitText("[data-confirm]", "Erase 2 messages for good")
	b.Screenshot("erase-preview")
	b.Resize(390, 1500)
	b.Screenshot("erase-preview-phone")
	b.Type("[name=reason]", "Zenobia asked")
	b.Click("[data-confirm]")
	b.WaitText("#job-state", "done")
	b.WaitText("#receipt", "2 killed first")
	b.Screenshot("erase-receipt-phone")
	b.Resize(1280, 1000)
	b.Screenshot("erase-receipt")
	b.WaitFor(`!/zenobia/i.test(location.href + document.documentElement.outerHTML)`)
	for _, path := range []string{"/jobs", "/audit", "/messages", "/dead", "/"} {
		if status, body := d.client("vi", actor.Viewer).do(http.MethodGet, path, nil, "text/html"); status != http.StatusOK || strings.Contains(strings.ToLower(body), "zenobia") {
			t.Errorf("%s gave %d: %s", path, status, body)
		}
	}
}
