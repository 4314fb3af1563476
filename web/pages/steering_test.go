package pages_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func TestStartingSmallAndSteeringAJob(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.vhost.DeclareExchange("dlx", "fanout")
	d.vhost.DeclareQueue("error", nil)
	d.vhost.Bind("error", "dlx", "")
	d.vhost.Publish("dlx", "", make([]amqp.Publishing, 12)...)
	b := d.signIn(d.address, "ada", actor.Admin)
	depth := func(n int) {
		testkit.Eventually(t, "the depth of error", func() bool { return d.vhost.Depth("error") == n })
	}

	b.visit("/capture/start?queue=error")
	b.Click("[name=mode][value=first]")
	b.WaitFor(`document.querySelector("[name=first]").value = "5"`)
	b.follow("[data-confirm]")
	b.WaitText(".leg", "It has taken the first 5")
	depth(7)

	b.follow("[data-hand-back]")
	b.WaitText("[data-confirm]", "Hand back 5 messages")
	b.follow("[data-confirm]")
	b.WaitText("#job-state", "done")
	depth(12)

	b.visit("/capture/start?queue=error")
	b.Click("[name=mode][value=copy]")
	b.follow("[data-confirm]")
	b.WaitText(".leg .badge", "capturing")
	d.vhost.Publish("dlx", "", make([]amqp.Publishing, 60)...)
	d.waitFor(60, message.StateDead)
	depth(72)

	b.visit("/replay?state=dead&via=queue&target=billing")
	b.Click("[name=canary]")
	b.Type("[name=rate]", "2")
	b.follow("[data-confirm]")
	b.press("#job-pause button")
	b.WaitText("#job-state", "paused")
	sent := d.vhost.Depth("billing")
	b.press("#job-resume button")
	b.WaitText("#job-state", "running")
	testkit.Eventually(t, "the job to go on", func() bool { return d.vhost.Depth("billing") > sent+1 })

	b.visit("/")
	d.broker.Refuse(true)
	d.broker.Cut()
	b.WaitText("#needs .card", "cannot reach the broker")
	b.WaitText(".top nav", "Broker down")
	d.broker.Refuse(false)
	b.WaitFor(`!document.body.innerText.includes("Broker down")`)
}
