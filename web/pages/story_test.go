package pages_test

import (
	"bytes"
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/testkit/browser"
)

// readCSV returns each row by its columns' names.
func readCSV(t *testing.T, content []byte) []map[string]string {
	t.Helper()
	lines := must(csv.NewReader(bytes.NewReader(bytes.TrimPrefix(content, []byte("\uFEFF")))).ReadAll())(t)
	rows := make([]map[string]string, len(lines)-1)
	for i, line := range lines[1:] {
		rows[i] = map[string]string{}
		for column, cell := range line {
			rows[i][lines[0][column]] = cell
		}
	}
	return rows
}

func TestFromPublishToExport(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	b := d.signIn(d.address, "ada", actor.Operator)
	b.visit("/messages")
	b.WaitText(".empty", "No messages yet")
	browser.Eval[bool](b.Browser, "window.sameDocument = true")

	fine := d.publish(order(1, ""))[0]
	b.WaitText(row(fine), "confirmed")
	d.consume("billing")
	b.WaitText(row(fine), "consumed")

	dead := d.publish(order(2, "card 4242 declined"), order(3, "card 1881 declined"))
	b.WaitText(row(dead[0]), "card 4242 declined")
	b.WaitText(row(dead[1])+" .badge", "dead")
	b.WaitText(`.top nav [href$="/dead"] .badge`, "2")
	expect(t, "the page was never reloaded", browser.Eval[bool](b.Browser, "window.sameDocument"), true)

	b.visit("/messages?state=dead")
	b.pointAt(row(dead[0]) + " [data-key=replay]")
	b.WaitText(".plan-tip", "only to the queue billing")
	d.cured.Store(true)
	b.press(row(dead[0]) + " [data-key=replay]")
	b.WaitText(row(dead[0])+" .badge", "consumed")
	b.WaitText(row(dead[0]), "replayed by ada")

	b.press(row(dead[1]) + " [data-key=kill]")
	b.WaitText(row(dead[1])+" .badge", "killed")
	b.Click(".toast .offer")
	b.WaitText(row(dead[1])+" .badge", "dead")
	b.press(row(dead[1]) + " [data-key=kill]")
	b.WaitText(row(dead[1]), "killed by ada")
	expect(t, "messages that shipping was sent", d.vhost.Depth("shipping"), 3)

	b.visit("/messages")
	_, content := b.Download("[data-export]")
	histories := map[string][]string{}
	for _, r := range readCSV(t, content) {
		event := r["event"]
		if slices.Contains([]string{"replayed", "killed", "restored"}, event) {
			event += " by " + r["actor"]
		} else if event == "rejected" {
			event += ": " + r["reason"]
		}
		// The broker's ack and the delivery race.
		if event != "acked" {
			histories[r["message_id"]] = append(histories[r["message_id"]], event)
		}
	}
	for id, want := range map[string]string{
		"order-1": "sent, delivered, consumed",
		"order-2": "sent, delivered, rejected: card 4242 declined, replayed by ada, sent, delivered, consumed",
		"order-3": "sent, delivered, rejected: card 1881 declined, killed by ada, restored by ada, killed by ada",
	} {
		expect(t, id+" in the CSV", strings.Join(histories[id], ", "), want)
	}

	b.visit("/")
	b.WaitText("#needs .card", "Nothing needs a person")
	b.WaitText("#confirm-rate .headline", "4 of 4")
	b.WaitText("#compensation-success .headline", "1 of 1")
	b.WaitFor(`document.querySelector("#compensation-latency canvas")`)

	b.pointAt("#confirm-rate .u-over")
	b.WaitText(".chart-tip", "confirmed: no data")
	b.drag("#confirm-rate", 0.1, 0.998)
	b.waitForRows(3)
}
