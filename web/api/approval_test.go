package api_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/app"
	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

// guarded is a server with a configuration file. Its Caller is the operator ann.
type guarded struct {
	*server
	app      *app.App
	sections config.Sections
}

func newGuarded(t *testing.T, file string, seed func(seeder)) *guarded {
	g := &guarded{server: newServer(t, seed)}
	testkit.OK(t, g.tracker.Close())
	path := filepath.Join(t.TempDir(), "tracker.yaml")
	testkit.OK(t, os.WriteFile(path, []byte(file), 0o600))
	g.sections = testkit.Must(config.Load(path, nil)).Sections
	g.restart()
	g.Caller = g.as(actor.Actor{Name: "ann", Role: actor.Operator})
	return g
}

func (g *guarded) restart() {
	if g.app != nil {
		testkit.OK(g.T, g.app.Close())
	}
	settings := config.Settings{AMQP: []string{g.URL}, Data: g.data, Retry: "none", Sections: g.sections, Logger: slog.New(slog.DiscardHandler)}
	if testkit.OnPostgres() {
		settings.Data, settings.Ledger = "", g.data
	}
	a := testkit.Must(app.Open(g.T.Context(), settings))
	listening := httptest.NewServer(testkit.Must(a.Handler(app.Site{})))
	g.T.Cleanup(func() { testkit.OK(g.T, a.Close()); listening.Close() })
	g.app, g.Base = a, listening.URL+api.Root
}

func (g *guarded) as(who actor.Actor) testkit.Caller {
	return testkit.Caller{T: g.T, Base: g.Base, Token: testkit.Must(g.app.Access.CreateToken(g.T.Context(), actor.Actor{Name: "test"}, who))}
}

func wantJob(t *testing.T, a testkit.Answer, waits bool) string {
	t.Helper()
	job := testkit.Decode[api.Job](a)
	if waits != (job.State == ledger.JobAwaitingApproval) || waits && job.Count > 0 {
		t.Fatalf("waiting should be %t: %s", waits, a.Body)
	}
	return fmt.Sprint("/jobs/", job.ID)
}

const deadInBilling = `"filter":{"state":"dead","queue":"billing"}`

func TestTheHoursCountCannotBeSplit(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, "queues: [{match: billing, approval: {above: 10}}]", outage(40))
	dead := g.list("state=dead")
	one := func(i int) string { return fmt.Sprintf(`{"ids":["%s"],"reason":"r"}`, dead[i].ID) }
	g.Post("/kills", fmt.Sprintf(`{"ids":["%s"]}`, dead[0].ID)).Want(http.StatusBadRequest, "reason")
	g.Post("/replays", `{`+deadInBilling+`,"reason":" "}`).Want(http.StatusBadRequest, "reason")

	var ran atomic.Int32
	var all sync.WaitGroup
	for i := range 16 {
		all.Go(func() {
			if a, err := g.Try(http.MethodPost, []string{"/kills", "/replays"}[i%2], strings.NewReader(one(i))); err != nil || a.Status != http.StatusOK {
				t.Error(a.Body, err)
			} else if !strings.Contains(a.Body, "awaiting-approval") {
				ran.Add(1)
			}
		})
	}
	all.Wait()
	same(t, "those that ran", ran.Load(), 10)
	same(t, "those that wait", len(testkit.Decode[api.Jobs](g.Get("/approvals")).Jobs), 6)

	g.restart()
	wantJob(t, g.Post("/replays", one(20)), true)
	for _, name := range []string{"ANN", actor.Actor{Name: "ann"}.Lend("script")} {
		wantJob(t, g.as(actor.Actor{Name: name, Role: actor.Operator}).Post("/kills", one(21)), true)
	}
	// A request keeps nobody else from its messages.
	wantJob(t, g.as(actor.Actor{Name: "omar", Role: actor.Operator}).Post("/replays", one(20)), false)
}

func TestEveryWayToAGuardedQueueWaits(t *testing.T) {
	t.Parallel()
	var id message.ID
	g := newGuarded(t, "queues: [{match: shipping, approval: {above: 0}}]", func(s seeder) { id = s.dead("order-1", "{}", "timeout") })
	selects := fmt.Sprintf(`{"filter":{"id":"%s","queue":"billing"},"reason":"r"`, id)
	wantJob(t, g.Post("/replays", selects+`,"target":"shipping"}`), true)
	wantJob(t, g.Post("/replays", selects+`,"via":"exchange"}`), true)
	wantJob(t, g.Post("/replays", fmt.Sprintf(`{"filter":{"id":"%s","queue":"shipping"},"duplicates":true,"reason":"r"}`, id)), true)
	asOf := testkit.Decode[api.Preview](g.Post("/replays", selects+`,"dry_run":true}`)).AsOf.Format("2006-01-02T15:04:05.999999Z")
	another := fmt.Sprintf(`{"id":"%s","queue":"shipping","as_of":%q,"reason":"r"}`, id, asOf)
	same(t, "the job of a second click", wantJob(t, g.Post("/stuck/copies", another), true), wantJob(t, g.Post("/stuck/copies", another), true))
	same(t, "what reached shipping", g.Depth("shipping"), 0)
	wantJob(t, g.Post("/replays", selects+"}"), false)
}

func TestOnlyADecisionStartsAWaitingJob(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, "queues: [{match: billing, approval: {above: 1}}]", outage(3))
	omar, maria := g.as(actor.Actor{Name: "omar", Role: actor.Operator}), g.as(actor.Actor{Name: "maria", Role: actor.Admin})
	ask := func(by testkit.Caller, path string) string {
		return wantJob(t, by.Post(path, `{`+deadInBilling+`,"reason":"fixed"}`), true)
	}
	job := ask(g.Caller, "/replays")
	for _, verb := range []string{"/pause", "/resume"} {
		omar.Post(job+verb, "").Want(http.StatusConflict, "awaiting-approval")
	}
	g.Post(job+"/approve", "").Want(http.StatusForbidden, "another operator")
	g.as(actor.Actor{Name: actor.Actor{Name: "ann"}.Lend("bot"), Role: actor.Operator}).Post(job+"/approve", "").Want(http.StatusForbidden)
	g.as(actor.Actor{Name: "vi", Role: actor.Viewer}).Post(job+"/approve", "").Want(http.StatusForbidden)
	omar.Post(job+"/approve", `{"override":true,"reason":"r"}`).Want(http.StatusForbidden, "admin")
	g.Post(job+"/cancel", "").Want(http.StatusOK, "cancelled by ann")
	omar.Post(job+"/approve", "").Want(http.StatusConflict, "cancelled by ann")
	omar.Post(ask(g.Caller, "/kills")+"/decline", `{"reason":"no"}`).Want(http.StatusOK, "declined by omar: no")
	same(t, "a replay that never ran shows on its group", strings.Contains(g.Get("/groups").Body, "last_replay"), false)
	same(t, "the dead", len(g.list("state=dead")), 5)

	job = ask(maria, "/kills")
	maria.Post(job+"/approve", "").Want(http.StatusForbidden)
	maria.Post(job+"/approve", `{"override":true}`).Want(http.StatusBadRequest, "reason")
	maria.Post(job+"/approve", `{"override":true,"reason":"disk full"}`).Want(http.StatusOK, `"state":"done"`, `"override":true`, `"count":5`)
	omar.Post(job+"/approve", "").Want(http.StatusConflict, "maria has approved")
	same(t, "the audit trail", g.audit("action=override", "actor", "reason"), []string{"maria|disk full"})
	testkit.Eventually(t, "the notifications", func() bool {
		body := g.Get("/alerts").Body
		return strings.Count(body, `"approval-requested"`) == 3 && strings.Contains(body, "that maria asked for: disk full")
	})
}

func TestAnApprovedEditIsSentAfterARestart(t *testing.T) {
	t.Parallel()
	var id message.ID
	g := newGuarded(t, "queues: [{match: billing, approval: {above: 100}}]", func(s seeder) { id = s.dead("order-1", `{"n":1,"token":"old-secret"}`, "timeout") })
	job := wantJob(t, g.Post("/replays", fmt.Sprintf(`{"ids":["%s"],"reason":"r","edit":{"properties":{},"body":"{\"n\":2,\"token\":\"new-secret\"}"}}`, id)), true)
	g.restart()
	omar := g.as(actor.Actor{Name: "omar", Role: actor.Operator})
	if shown := omar.Get(job+"/preview").Want(http.StatusOK, `\"n\":1`, `\"n\":2`, `"masked":true`); strings.Contains(shown.Body, "-secret") {
		t.Error("a secret shows:", shown.Body)
	}
	omar.Post(job+"/reveal", "").Want(http.StatusOK, "new-secret")
	g.awaitJob(omar.Post(job+"/approve", ""))
	same(t, "the body", string(g.Collect("billing", 1)[0].Body), `{"n":2,"token":"new-secret"}`)
	same(t, "both names", g.audit("event=replayed", "actor", "approved_by"), []string{"ann|omar"})
	wantJob(t, g.Post("/replays", fmt.Sprintf(`{"filter":{"id":"%s","queue":"billing"},"duplicates":true,"reason":"again"}`, id)), true)
}

func TestErasureEndsARequestedEdit(t *testing.T) {
	t.Parallel()
	var id message.ID
	g := newGuarded(t, "queues: [{match: billing, approval: {above: 100}}]", func(s seeder) { id = s.dead("order-1", "{}", "timeout") })
	job := wantJob(t, g.Post("/replays", fmt.Sprintf(`{"ids":["%s"],"reason":"r","edit":{"properties":{},"body":"ann@example.com"}}`, id)), true)
	wantJob(t, g.Post("/kills", fmt.Sprintf(`{"ids":["%s"],"reason":"r"}`, id)), false)
	g.as(actor.Actor{Name: "maria", Role: actor.Admin}).Post("/messages/"+id.String()+"/erase", `{"reason":"asked"}`).Want(http.StatusOK)
	g.Get(job).Want(http.StatusOK, `"state":"cancelled"`, "erased")
}

func TestErasureFindsAValueThatOnlyARequestedEditHas(t *testing.T) {
	t.Parallel()
	var ids []message.ID
	g := newGuarded(t, "queues: [{match: billing, approval: {above: 100}}]", func(s seeder) {
		ids = []message.ID{s.dead("order-1", "{}", "timeout"), s.dead("order-2", "{}", "timeout")}
	})
	edit := func(id message.ID, body string) string {
		return wantJob(t, g.Post("/replays", fmt.Sprintf(`{"ids":["%s"],"reason":"r","edit":{"properties":{},"body":%q}}`, id, body)), true)
	}
	quoting, other := edit(ids[0], `{"to":"Zenobia\u0040example.com"}`), edit(ids[1], `{"to":"bo@example.com"}`)
	admin := g.as(actor.Actor{Name: "maria", Role: actor.Admin})
	admin.Post("/erasures", `{"filter":{"q":"`+address+`"},"dry_run":true}`).Want(http.StatusOK, `"edits":1`)
	g.Caller = admin
	same(t, "the receipt's edits", g.awaitJob(admin.Post("/erasures", `{"filter":{"q":"`+address+`"},"reason":"asked"}`)).Receipt.Edits, 1)
	g.Get(quoting).Want(http.StatusOK, `"state":"cancelled"`, "erased")
	g.Get(other).Want(http.StatusOK, `"state":"awaiting-approval"`)
}

func TestErasureKillsNothingInAQueueWithApproval(t *testing.T) {
	t.Parallel()
	var guardedID message.ID
	g := newGuarded(t, "queues: [{match: billing, approval: {above: 0}}]", func(s seeder) {
		guardedID = s.dead("guarded", `"`+address+`"`, "timeout")
		s.add(message.Envelope{}, &message.Content{Body: []byte(address)}, message.Event{Kind: message.DeadLettered, Queue: "mail", Source: "dlq"})
	})
	ann := g.Caller
	g.Caller = g.as(actor.Actor{Name: "maria", Role: actor.Admin})
	const erasure = `{"filter":{"q":"` + address + `"},"reason":"asked","kill_held":true}`
	r := g.awaitJob(g.Post("/erasures", erasure)).Receipt
	same(t, "erased and killed", fmt.Sprint(r.Erased, r.Killed), "1 1")
	same(t, "what is left", r.Messages, []api.LeftMessage{{ID: guardedID, Why: ledger.LeftGuarded}})

	kill := wantJob(t, g.Post("/kills", fmt.Sprintf(`{"ids":["%s"],"reason":"asked"}`, guardedID)), true)
	ann.Post(kill+"/approve", "{}").Want(http.StatusOK)
	same(t, "erased once the kill is approved", g.awaitJob(g.Post("/erasures", erasure)).Receipt.Erased, 1)
}

func TestAHandBackStopsItsCaptureOnlyOnceApproved(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, "queues: [{match: billing, approval: {above: 1}}]", nil)
	maria := g.as(actor.Actor{Name: "maria", Role: actor.Admin})
	maria.Post("/captures/start", `{"queue":"billing.dlq","force":true}`).Want(http.StatusOK)
	g.Publish("", "billing", amqp.Publishing{Body: []byte("1")}, amqp.Publishing{Body: []byte("2")})
	g.reject(2)
	g.awaitCount("state=dead", 2)
	maria.Post("/captures/hand-back", `{"queue":"billing.dlq"}`).Want(http.StatusBadRequest, "reason")
	job := wantJob(t, maria.Post("/captures/hand-back", `{"queue":"billing.dlq","reason":"leaving"}`), true)
	same(t, "stops so far", len(g.audit("action=stop-capture", "actor")), 0)
	g.awaitJob(g.Post(job+"/approve", ""))
	same(t, "the letters", g.Depth("billing.dlq"), 2)
}

func TestARequestThatSpansTeamsNeedsAnOperatorOfAll(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, "queues: [{match: billing, approval: {above: 0}}]", outage(1))
	g.sections.Teams = map[string]config.Team{
		"pay": {Queues: testkit.Must(pattern.ParseList([]string{"billing"}))}, "ship": {Queues: testkit.Must(pattern.ParseList([]string{"shipping"}))},
	}
	g.restart()
	job := wantJob(t, g.Post("/replays", `{`+deadInBilling+`,"target":"shipping","reason":"r"}`), true)
	in := func(name string, teams ...string) testkit.Caller {
		who := actor.Actor{Name: name, Teams: map[string]actor.Role{}}
		for _, team := range teams {
			who.Teams[team] = actor.Operator
		}
		return g.as(who)
	}
	in("pat", "pay").Post(job+"/approve", "").Want(http.StatusForbidden, "other teams")
	in("bo", "pay", "ship").Post(job+"/approve", "").Want(http.StatusOK, `"by":"bo"`)
}

func TestALongRequestIsPreviewedLessWhatHasChanged(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, "queues: [{match: billing, approval: {above: 100}}]", outage(400))
	job := wantJob(t, g.Post("/replays", `{"filter":{"queue":"billing","q":"timeout"},"reason":"fixed"}`), true)
	omar := g.as(actor.Actor{Name: "omar", Role: actor.Operator})
	wantJob(t, omar.Post("/kills", `{"filter":{"message_id":"order-200","state":"dead"},"reason":"spam"}`), false)
	omar.Get(job+"/preview").Want(http.StatusOK, `"count":399`, "changed since the request")
}
