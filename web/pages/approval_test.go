package pages_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/retry"
)

func (d *dashboard) needApproval(queue string, above int) {
	d.approvals.Store(&replay.ApprovalSettings{{Match: must(pattern.ParseList([]string{queue}))(d.t), Above: above}})
}

func TestTwoPeopleTakeARequestThroughApproval(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.needApproval("billing", 2)
	d.consume("billing")
	dead := d.publish(orders(1, 5, "card declined")...)
	d.waitFor(5, message.StateDead)
	d.cured.Store(true)
	ada, omar := d.signIn(d.address, "ada", actor.Operator), d.signIn(d.address, "omar", actor.Operator)

	ada.visit("/dead")
	ada.follow("[data-key=replay]")
	ada.WaitText("#will-wait", "may replay or kill 2 in an hour there, and this is 5")
	ada.Type("#confirm [name=reason]", "the card processor is back")
	ada.follow("#confirm [data-confirm]")
	ada.WaitText("#job-state", "awaiting approval")
	ada.WaitText("#own-request", "another operator must approve")

	// One is dealt with meanwhile, and another dies. Neither is part of what is approved.
	omar.visit("/messages/" + dead[0].String())
	omar.WaitText("[data-awaiting]", "Replay of 5 messages awaits approval")
	omar.follow("[data-key=kill]")
	omar.Type("#confirm [name=reason]", "refunded")
	omar.follow("#confirm [data-confirm]")
	d.cured.Store(false)
	d.publish(order(6, "card declined"))
	d.waitFor(5, message.StateDead)
	d.cured.Store(true)

	omar.visit("/")
	omar.WaitText("main", "Replay of 5 messages awaits approval")
	omar.follow(`#needs [href*="/jobs/"]`)
	omar.WaitText("#job-awaiting", "the card processor is back")
	omar.WaitText("#destinations", "4 only to the queue billing")
	omar.WaitText(".left-out", "changed")
	omar.look(t, "approval")
	omar.follow("#approve button")

	ada.WaitText("#job-approver", "omar")
	ada.WaitText("[data-outcome=consumed] strong", "4")
	d.waitFor(1, message.StateDead)
	ada.visit("/audit")
	ada.WaitText("main", "approved by omar")
	_, content := ada.Download("[data-export]")
	replayed := 0
	for _, r := range readCSV(t, content) {
		if r["event"] == "replayed" && r["actor"] == "ada" && r["approved_by"] == "omar" {
			replayed++
		}
	}
	expect(t, "rows with both names", replayed, 4)
}

func TestAnApproverSeesAnEditMasked(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.needApproval("billing", 100)
	d.consume("billing")
	m := order(1, "card declined")
	m.Body = []byte(`{"amount":10,"password":"first-secret"}`)
	path := "/messages/" + d.publish(m)[0].String()
	d.waitFor(1, message.StateDead)
	ada, omar := d.client("ada", actor.Operator), d.client("omar", actor.Operator)

	address, form := ada.get(path+"/edit?queue=billing").form(t, "/edit")
	form.Set("body", `{"amount":99,"password":"second-secret"}`)
	address, form = ada.load(http.MethodPost, strings.TrimPrefix(address, prefix), form).form(t, "/edit/replay")
	expect(t, "the field at fault", ada.act(address, form).Field, "reason")
	form.Set("reason", "a typo")
	job := strings.TrimPrefix(ada.act(address, form).Go, prefix)

	shown := omar.get(job)
	shown.mustSay(t, "because it sends an edit", `"amount": 10`, `"amount": 99`, "Secrets are masked")
	expect(t, "a secret shows", strings.Contains(shown.text(), "-secret"), false)
	expect(t, "a viewer sees the edit", strings.Contains(d.client("vi", actor.Viewer).get(job).text(), `"amount"`), false)
	omar.load(http.MethodPost, job, nil).mustSay(t, "first-secret", "second-secret")
	omar.get("/dead").mustSay(t, "by ada awaits approval")
	omar.act(job+"/decline", url.Values{"reason": {"ask finance"}})
	ada.get(job).mustSay(t, "Declined by omar: ask finance")
}

func TestAGroupOffersARuleAndThenShowsIt(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	d.publish(order(1, "card declined"))
	d.waitFor(1, message.StateDead)
	billing := must(pattern.ParseList([]string{"billing"}))(t)
	rule := retry.NewRule("psp", billing, pattern.Glob{"", "PSP timeout", ""}, []time.Duration{time.Hour, 2 * time.Hour})
	d.Retries.Configure(t.Context(), retry.Entries{{Match: billing, Rules: []retry.Rule{rule}}})
	late := d.publish(orders(2, 3, "PSP timeout after 30s")...)
	d.waitFor(4, message.StateDead)
	counted := func() float64 {
		d.judge(0)
		for _, a := range d.Alerts.Firing() {
			if a.Name == alert.DeadCount {
				return *a.Value
			}
		}
		return 0
	}
	expect(t, "the dead that count", counted(), 1)

	b := d.signIn(d.address, "ada", actor.Operator)
	b.WaitText("main", "which a rule will retry")
	b.visit("/messages/" + late[0].String())
	b.WaitText("[data-retry]", "retry 1 of 2 in ")
	b.visit("/dead")
	b.WaitText(".groups", "a rule will retry all")
	b.follow(`[data-open][title="card declined"]`)
	b.Click("#suggested-rule summary")
	b.WaitText("#rule-lines", `- {cause: "card declined", after: [5m, 30m, 2h]}`)
	b.look(t, "suggested-rule")
	b.visit("/dead")
	b.follow(`[data-open][title^="PSP"]`)
	b.WaitText("#group-rule", "3 to retry")
	b.look(t, "group-rule")
	b.press("#group-rule button")
	b.WaitText("#group-rule", "paused by ada")
	d.client("vi", actor.Viewer).get("/messages/"+late[0].String()).mustSay(t, "not retried: the rule is paused")
	expect(t, "the dead that count during a pause", counted(), 4)
	b.visit("/jobs")
	b.look(t, "rules")
	b.press("#retry-rules button")
	b.WaitText("#retry-rules", "3 to retry")
}
