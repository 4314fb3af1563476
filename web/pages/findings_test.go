package pages_test

import (
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

func (d *dashboard) ok(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *dashboard) channelThroughTap(name string) *amqp.Channel {
	connection := must(amqp.DialConfig(d.tapURL, amqp.Config{Properties: amqp.Table{"connection_name": name}}))(d.t)
	d.t.Cleanup(func() { _ = connection.Close() })
	return must(connection.Channel())(d.t)
}

// misbehave leaves billing holding two orders with six behind them, shipping with no consumer and no known binding, and emails looping.
func (d *dashboard) misbehave() {
	billing, shipping, emails := d.channelThroughTap("billing-7"), d.channelThroughTap("shipping-2"), d.channelThroughTap("<b>emails</b>")
	d.ok(billing.QueueBind("billing", "order.#", "orders", false, nil))
	d.ok(billing.Qos(2, 0, false))
	must(billing.Consume("billing", "worker", false, false, false, false, nil))(d.t)
	shipped := must(shipping.Consume("shipping", "", true, false, false, false, nil))(d.t)
	d.publish(orders(48200, 6, "")...)
	for range 6 {
		<-shipped
	}
	d.ok(shipping.Close())
	d.publish(orders(48206, 2, "")...)

	must(emails.QueueDeclare("emails", false, false, false, false, nil))(d.t)
	d.ok(emails.Publish("", "emails", false, false, amqp.Publishing{Body: []byte("welcome")}))
	looping := must(emails.Consume("emails", "mailer", false, false, false, false, nil))(d.t)
	for range 12 {
		d.ok((<-looping).Nack(false, true))
	}
	d.ok((<-looping).Reject(false))
}

func TestWhatIsStuck(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	b := d.signIn(d.address, "bo", actor.Admin)
	b.Resize(390, 800)
	for path, text := range map[string]string{"stuck": "No queue is known yet", "check-up": "No traffic to grade yet", "alerts": "No alert has fired"} {
		b.visit("/" + path)
		b.WaitText("main", text)
	}

	b.visit("/stuck")
	b.Type("[name=undelivered]", "1 ms")
	b.Type("[name=unanswered]", "1ms")
	b.follow(".thresholds button")
	d.misbehave()
	for _, text := range []string{
		"6 messages undelivered in billing", "2 messages unanswered in billing", "Held by billing-7", "1 message looping in emails",
		"2 messages undelivered, probably in shipping", "The broker has 2 ready, and no consumer",
	} {
		b.WaitText("main", text)
	}
	expect(t, "disabled buttons", browser.Eval[int](b.Browser, `document.querySelectorAll(".stuck button:disabled").length`), 3)
	b.look(t, "findings-stuck")
	b.keys("jjk")
	expect(t, "j and k reach the first row", browser.Eval[bool](b.Browser, `document.activeElement === document.querySelector("[data-open]")`), true)
	b.press("[data-kind=undelivered] button")
	b.WaitText(".toast", "Sending another copy of order-48202.")
	testkit.Eventually(t, "the copy", func() bool { return d.vhost.Depth("billing") == 7 })
	expect(t, "shipping's depth", d.vhost.Depth("shipping"), 2)

	viewer := d.client("vi", actor.Viewer)
	if text := viewer.get("/stuck?undelivered=1ms&queue=shipping").text(); strings.Contains(text, "another copy") || strings.Contains(text, "billing") {
		t.Errorf("a viewer of shipping sees: %s", text)
	}
	viewer.get("/check-up?grade=D").mustSay(t, "shipping-2 · 6 messages", "Requeue loop", "<b>emails</b> · 1 message", "Fix: Consume with manual acks")
	b.visit("/check-up")
	b.look(t, "findings-check-up")
	b.follow("[data-check=auto-ack] a")
	b.WaitText("h1", "order-4820")

	misrouted := order(48400, "")
	misrouted.Exchange = "ordres"
	d.publish(misrouted)
	d.waitFor(1, message.StateDead)
	d.judge(0)
	b.visit("/")
	b.WaitText(".needs", "3 alerts are firing")
	b.WaitText(".needs", "1 message looping in emails")
	b.look(t, "findings-needs")
	b.follow(`.needs [href$="/alerts"]`)
	b.WaitText("#alert-stuck", "warning")
	b.WaitText("#history", "Dead messages: 1 (warning: 1 or more)")
	b.look(t, "findings-alerts")
	b.Resize(1280, 800)
	expect(t, "the navigation fits", browser.Eval[bool](b.Browser, `(n => n.scrollWidth <= n.clientWidth)(document.querySelector(".top nav"))`), true)
	if got := d.client("ann", actor.Admin).act("/alerts/test", nil); !strings.Contains(got.Error, "no webhook is set") {
		t.Errorf("a test with no webhook gave %+v", got)
	}
}

func TestHostileNamesStayTextInFindings(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	ch := d.channelThroughTap(markup)
	must(ch.QueueDeclare(markup, false, false, false, false, nil))(t)
	d.ok(ch.Publish("", markup, false, false, amqp.Publishing{MessageId: markup}))
	deliveries := must(ch.Consume(markup, markup, false, false, false, false, nil))(t)
	for range 10 {
		d.ok((<-deliveries).Nack(false, true))
	}
	<-deliveries
	d.ok(d.Ledger.Sync(t.Context()))
	d.judge(0)
	ada := d.client("ada", actor.Admin)
	for _, path := range []string{"/", "/stuck", "/stuck?unanswered=1us&queue=" + url.QueryEscape(markup), "/check-up", "/alerts"} {
		ada.get(path).mustBeInert(t, path)
	}
}
