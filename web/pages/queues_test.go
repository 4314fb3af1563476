package pages_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/browser"
)

func TestQueuesFromTheListToASilence(t *testing.T) {
	t.Parallel()
	d, _ := twoDead(t)
	ch := d.channelThroughTap("mailer-3")
	for _, queue := range []string{"emails", "a b/../*?&é"} {
		must(ch.QueueDeclare(queue, true, false, false, false, nil))(t)
	}
	must(d.vhost.Channel().Consume("emails", "", false, false, false, false, nil))(t)
	d.vhost.DeclareQueue("errors", nil)
	d.vhost.Publish("", "errors", make([]amqp.Publishing, 5)...)
	d.ok(d.Captures.Start(t.Context(), actor.Actor{Name: "bo"}, capture.Spec{Target: capture.Target{Queue: "errors"}, First: 1}, ""))
	d.waitFor(3, message.StateDead)
	viewer := d.client("vi", actor.Viewer)
	testkit.Eventually(t, "the depth of a capture that is done", func() bool {
		d.judge(0)
		return strings.Contains(viewer.get("/capture").text(), "about 4 waiting")
	})

	b := d.signIn(d.address, "ada", actor.Operator)
	b.Resize(390, 800)
	order := func() string {
		return browser.Eval[string](b.Browser, `[...document.querySelectorAll(".queues tbody tr")].map(r => r.querySelector("[data-open]").title + " " + r.dataset.health).join()`)
	}
	b.look(t, "queues-overview")
	b.follow(`.top nav [href$="/queues"]`)
	expect(t, "worst first", order(), "billing unwell,errors unwell,emails unknown,a b/../*?&é well,shipping well")
	b.WaitText("main", "Without --management")
	b.look(t, "queues-list")
	b.visit("/queues?sort=ready&queue=e*")
	expect(t, "by depth", order(), "errors unwell,emails unknown")
	b.follow(`[data-health=unknown] [data-open]`)
	b.WaitText("#verdict", "goes round the tap")
	b.WaitText("#consumers", "round the tap")
	viewer.get("/queue?queue="+url.QueryEscape("a b/../*?&é")).mustSay(t, "Nothing is dead or stuck in it")
	viewer.get("/queue?queue=absent").mustSay(t, "Unknown", "No client has named it")

	b.visit("/dead")
	b.follow(`a.queue[title^=billing]`)
	for selector, text := range map[string]string{"#verdict": "2 dead messages", "#firing": "Dead messages: 2", ".groups": "card declined", "#consumers": "tracked"} {
		b.WaitText(selector, text)
	}
	b.look(t, "queues-one")
	b.follow(`.heading [href$="#silence"]`)
	b.retype("[name=for]", "2 hours")
	b.retype("[name=reason]", "the gateway is down\r")
	b.WaitText("#silences", "the gateway is down")
	for _, firing := range d.Alerts.Firing() {
		expect(t, "whether "+firing.Place.Name+" is silenced", firing.Silence != nil && time.Until(firing.Silence.Until.Time()) > time.Hour, firing.Place.Name == "billing")
	}
	b.look(t, "queues-alerts")
}
