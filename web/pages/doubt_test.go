package pages_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/testkit"
)

func TestAGapDoesNotMakeStuckMessagesFine(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	ch := d.channelThroughTap("billing-7")
	d.publish(order(1, ""))
	deliveries := must(ch.Consume("billing", "", false, false, false, false, nil))(t)
	for range 10 {
		d.ok((<-deliveries).Nack(false, true))
	}
	d.ok(ch.Close())
	judge := func(later time.Duration) *stuck.Report {
		d.ok(d.Ledger.Sync(t.Context()))
		d.judge(later)
		return d.Health.Read(t.Context()).Stuck
	}
	testkit.Eventually(t, "the loop", func() bool { return d.vhost.Depth("billing") == 1 && judge(0).Total(stuck.Looping) == 1 })

	d.Ledger.NoteGap(d.Ledger.Now(), d.Ledger.Now(), "a test")
	judge(0)
	judge(2 * d.Alerts.Calm())
	viewer := d.client("vi", actor.Viewer)
	viewer.get("/stuck").mustSay(t, "Nothing is known to be stuck", "no consumer has finished one since")
	viewer.get("/").mustSay(t, "Tracker cannot tell what is stuck in 1 queue")
	if history := viewer.get("/alerts").all("id", "history")[0].text(); strings.Contains(history, "resolved") {
		t.Errorf("the history says: %s", history)
	}
}
