package alert

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/verdict"
)

const secretPath = "/services/T0/s3cret"

// hook is a webhook that answers with status, and keeps the bodies that it has taken.
type hook struct {
	*httptest.Server
	status atomic.Int32
	mu     sync.Mutex
	bodies []string
}

func newHook(t *testing.T) *hook {
	h := &hook{}
	h.status.Store(http.StatusOK)
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status := int(h.status.Load())
		if h.mu.Lock(); status == http.StatusOK && r.URL.Path == secretPath {
			h.bodies = append(h.bodies, string(body))
		}
		h.mu.Unlock()
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *hook) take() (bodies []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	bodies, h.bodies = h.bodies, nil
	return bodies
}

// fixture judges only when it is told to, on a clock of its own. Its sender runs.
type fixture struct {
	*Service
	t       *testing.T
	dir     string
	options Options
	now     time.Time
	report  health.Report
	stop    func()
}

const every = 5 * time.Second

func start(t *testing.T, receivers ...*Webhook) *fixture {
	good := health.Condition{Verdict: verdict.Good()}
	f := &fixture{t: t, dir: testkit.NewLedgerLocation(t), now: time.Now(), report: health.Report{
		System: health.System{Writing: good, Reading: good, Reachable: good, Accepting: good}, Storage: ledger.Health{SizeKnown: true}, Coverage: good.Verdict, Current: true,
	}}
	f.options = Options{
		Rules: Rules(0), Health: func(context.Context) *health.Report { return &f.report }, Receivers: func(topology.Destination) []*Webhook { return receivers },
	}
	f.restart()
	return f
}

func (f *fixture) restart() {
	if f.stop != nil {
		f.stop()
	}
	l := testkit.Must(ledger.Open(f.t.Context(), f.dir, ledger.Options{}))
	f.Service = testkit.Must(Open(f.t.Context(), l, f.options))
	ctx, cancel := context.WithCancel(f.t.Context())
	var sender sync.WaitGroup
	service := f.Service
	sender.Go(func() { service.notify(ctx) })
	f.stop = sync.OnceFunc(func() { cancel(); sender.Wait(); testkit.OK(f.t, l.Close()) })
	f.t.Cleanup(f.stop)
}

func queueAt(vhost, name string) topology.Destination {
	return topology.Destination{Place: topology.Place{VHost: vhost, Name: name}}
}

// queue is the record of a queue in the vhost /, which starts well.
func (f *fixture) queue(name string) *health.Record {
	for _, q := range f.report.Queues {
		if q.Name == name {
			return q
		}
	}
	q := &health.Record{Destination: queueAt("/", name), Flow: verdict.Good(), Capture: verdict.Good(), CountedAt: 1}
	f.report.Queues = append(f.report.Queues, q)
	return q
}

// dead gives a queue dead messages that are neither new nor old.
func (f *fixture) dead(name string, n int) {
	f.queue(name).Dead, f.queue(name).OldestDead = n, message.InstantOf(f.now)
}

// pass judges at every check of a stretch of time.
func (f *fixture) pass(length time.Duration) {
	for end := f.now.Add(length); f.now.Before(end); f.now = f.now.Add(every) {
		testkit.OK(f.t, f.Judge(f.t.Context(), f.now))
	}
}

func (f *fixture) awaitSent() {
	testkit.Eventually(f.t, "the sender", func() bool {
		return !slices.ContainsFunc(f.History(), func(n Notification) bool { return n.Delivery == Waiting })
	})
}

// want checks what has been notified since it was last called.
func (f *fixture) want(h *hook, want ...string) {
	f.t.Helper()
	f.awaitSent()
	var got []string
	for _, body := range h.take() {
		var p Payload
		testkit.OK(f.t, json.Unmarshal([]byte(body), &p))
		got = append(got, fmt.Sprint(p.Status, " ", p.Summary, " ", p.Queues))
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the webhook got %q, want %q", got, want)
	}
}

func (h *hook) webhook(format Format) *Webhook {
	return testkit.Must(NewWebhook(h.URL+secretPath+"?routing_key=k3y", format, "production", "https://ann:pw@ops.example/tracker/"))
}

func TestEveryAlertFiresOnItsFigure(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.queue("billing")
	if f.pass(time.Minute); len(f.Firing()) > 0 {
		t.Fatalf("a healthy system fires %+v", f.Firing())
	}
	q := f.queue("billing")
	q.Dead, q.NewGroups, q.OldestDead, q.Stuck, q.Flow, q.Down = 5, 2, message.InstantOf(f.now.Add(-25*time.Hour)), 100, verdict.Bad("stuck"), "minority"
	q.Compensations, q.Tracking = &ledger.Tally{Compensations: 10, Compensated: 7}, health.Tracking{Share: new(240.0 / 981), Lost: true}
	q.CaptureState, q.Capture = capture.Halted, verdict.Bad("halted")
	exchange := func(name string, t ledger.Tally) *health.Record {
		return &health.Record{Destination: topology.Destination{Place: topology.Place{VHost: "/", Name: name}, IsExchange: true}, Flow: verdict.Good(), Confirms: &t}
	}
	// Four messages that fail five times each are too few, and so are replays, which belong to their queue.
	q.Confirms = &ledger.Tally{Rated: 50}
	f.report.Exchanges = []*health.Record{exchange("orders", ledger.Tally{Rated: 100, Confirmed: 96}), exchange("quiet", ledger.Tally{Rated: 20, Compensations: 16})}
	bad := health.Condition{Verdict: verdict.Bad("amqp://secret")}
	f.report.Reachable, f.report.Accepting, f.report.Writing = bad, bad, bad
	f.report.Storage = ledger.Health{Damage: ledger.DamageReport{Places: 1}, Overrun: &ledger.Overrun{Used: 3 << 20, Limit: 1 << 20}, Removal: &ledger.Action{}}
	f.ledger.NoteGap(f.ledger.Now(), f.ledger.Now(), "a test")
	f.ledger.NoteGap(f.ledger.Now(), f.ledger.Now(), ledger.GapCrash)
	f.pass(20 * time.Second)
	var got []string
	for _, n := range slices.Backward(f.History()) {
		got = append(got, fmt.Sprint(n.Summary, " ", n.Changes[0].Place.Name))
	}
	slices.Sort(got)
	want := []string{
		"Broker blocking publishers (critical) ", "Broker unreachable (critical) ", "Capture: halted (critical) billing",
		"Compensation success: 70% (warning: below 90%) billing", "Confirm rate: 96% (warning: below 99%) orders",
		"Damage in the ledger: 1 (critical: 1 or more) ", "Dead messages: 5 (warning: 1 or more) billing", "Failures removed for size: 1 (critical: 1 or more) ",
		"Gaps in the record: 1 (warning: 1 or more) ", "Ledger failing (critical) ", "Ledger over its size: 2 (warning: 1 or more) ",
		"New failure groups: 2 (warning: 1 or more) billing", "Oldest dead message: 25 h (critical: 24 h or more) billing", "Queue down (critical) billing",
		"Stuck messages: 100 (critical: 100 or more) billing", "Traffic not tracked: 24% is tracked (warning) billing",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func TestEachQueueHasItsOwnAlertAndThresholds(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	f := start(t, h.webhook(""))
	f.Service.options.Thresholds = func(place topology.Destination) Thresholds {
		return map[string]Thresholds{"payouts": {DeadCount: "1:2"}, "scratch": {DeadCount: "OFF"}}[place.Name]
	}
	f.dead("emails", 150)
	f.dead("scratch", 9)
	f.pass(time.Minute)
	f.want(h, "firing Dead messages: 150 (critical: 100 or more) [emails]")
	f.dead("payments", 50_000)
	f.dead("payouts", 2)
	f.pass(every)
	for i := range 600 {
		f.dead(fmt.Sprint("tenant-", i), 1)
	}
	f.pass(time.Minute)
	f.want(h, "firing Dead messages: 50,000 (critical: 100 or more), and in 601 more places [payments payouts tenant-0]")
	f.dead("emails", 1499)
	f.pass(time.Minute)
	f.want(h)
	f.dead("emails", 1500)
	f.pass(time.Minute)
	f.want(h, "firing Dead messages: 1,500 (critical: 100 or more) [emails]")
	f.report.Queues = f.report.Queues[:1]
	f.pass(2 * time.Minute)
	if f.awaitSent(); len(f.Firing()) != 1 || len(h.take()) != 1 || f.History()[0].More != 592 {
		t.Errorf("%d still fire, after %+v", len(f.Firing()), f.History()[0].Summary)
	}
}

func TestResolvesOnlyOnEvidenceAndNotifiesOnceAcrossRestarts(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	h.status.Store(http.StatusServiceUnavailable)
	f := start(t, h.webhook(""))
	stuck := func(n int, flow verdict.Verdict, length time.Duration) {
		f.queue("billing").Stuck, f.queue("billing").Flow = n, flow
		f.pass(length)
	}
	stuck(1, verdict.Bad("stuck"), time.Minute)
	testkit.Eventually(t, "a retry", func() bool { return f.History()[0].Tries > 1 })
	f.restart()
	h.status.Store(http.StatusOK)
	f.want(h, "firing Stuck messages: 1 (warning: 1 or more) [billing]")
	for range 2 {
		for _, n := range []int{2, 0, 100, 100, 100, 0, 1, 100, 1, 0} {
			stuck(n, verdict.Good(), every)
		}
		f.awaitSent()
		f.restart()
	}
	f.want(h, "firing Stuck messages: 100 (critical: 100 or more) [billing]")

	stuck(0, verdict.Doubt("no evidence", ""), time.Hour)
	f.report.Queues, f.report.Current = nil, false
	f.pass(time.Hour)
	if got := f.Firing()[0].Summary(); got != "Stuck messages: unknown, and not seen to be mended (warning)" {
		t.Error(got)
	}
	f.report.Current = true
	stuck(0, verdict.Good(), f.Calm())
	if got := f.Firing()[0].Summary(); got != "Stuck messages: 0, and about to resolve" {
		t.Error(got)
	}
	f.want(h)
	f.pass(3 * every)
	f.awaitSent()
	f.restart()
	f.pass(time.Hour)
	f.want(h, "resolved Stuck messages: 0 [billing]")
}

func TestARateWithNoTrafficStaysAsItIs(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	f := start(t, h.webhook(""))
	orders := &health.Record{Destination: topology.Destination{Place: topology.Place{VHost: "/", Name: "orders"}, IsExchange: true}, Flow: verdict.Good()}
	f.report.Exchanges, orders.Confirms, orders.Failing = []*health.Record{orders}, &ledger.Tally{Rated: 20}, 20
	f.pass(time.Minute)
	f.want(h, "firing Confirm rate: 0% (critical: below 95%) []")
	orders.Confirms = nil
	f.pass(10 * time.Minute)
	orders.Failing, f.report.Reachable.Verdict = 0, verdict.Bad("down")
	f.pass(10 * time.Minute)
	f.want(h, "firing Broker unreachable (critical) []")
	orders.Confirms, f.report.Reachable.Verdict = &ledger.Tally{Rated: 1, Confirmed: 1}, verdict.Good()
	f.pass(2 * time.Minute)
	f.want(h, "resolved Broker unreachable: no []", "resolved Confirm rate: 100% []")
}

func TestABlipFiresNothing(t *testing.T) {
	t.Parallel()
	f := start(t)
	for range 5 {
		f.report.Reachable.Verdict = verdict.Bad("down")
		f.pass(2 * every)
		f.report.Reachable.Verdict = verdict.Good()
		f.pass(every)
	}
	if len(f.History()) > 0 {
		t.Errorf("%+v", f.History())
	}
}

func TestSilences(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	f := start(t, h.webhook(""))
	ada := ledger.Action{Actor: "ada", Reason: "migration"}
	testkit.Must(f.Silence(t.Context(), ada, " Dead-Count", "pay*", 10*time.Minute))
	early := testkit.Must(f.Silence(t.Context(), ada, "", "emails?vhost=/", time.Hour))
	for _, queue := range []string{"payments", "payouts", "emails", "orders"} {
		f.dead(queue, 1)
	}
	f.restart()
	f.pass(time.Minute)
	f.want(h, "firing Dead messages: 1 (warning: 1 or more) [orders]")
	if firing := f.Firing(); len(firing) != 4 || firing[0].Silence.By != "ada" {
		t.Errorf("%+v", firing)
	}
	testkit.OK(t, f.In(team.Everything()).Unsilence(t.Context(), ada, early.ID))
	f.dead("payouts", 0)
	f.pass(5 * time.Minute)
	f.want(h, "firing Dead messages: 1 (warning: 1 or more) [emails]")
	f.pass(5 * time.Minute)
	f.want(h, "firing Dead messages: 1 (warning: 1 or more) [payments]")

	for want, c := range map[string]struct {
		alert  Name
		queue  string
		length time.Duration
	}{
		"an alert, a queue or both": {"", "", time.Hour}, "use one of": {"dead", "", time.Hour}, "not about a queue": {Gaps, "a", time.Hour},
		"at most 30 days": {Stuck, "", MaxSilence + 1}, "more than no time": {Stuck, "", 0}, "has the option": {Stuck, "a?b=c", time.Hour},
	} {
		if _, err := f.Silence(t.Context(), ada, c.alert, c.queue, c.length); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestAFailingReceiverHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	failing, team := newHook(t), newHook(t)
	failing.status.Store(http.StatusBadGateway)
	all, payments := failing.webhook(""), team.webhook("")
	payments.Name = "payments"
	f := start(t)
	f.options.Receivers = func(place topology.Destination) []*Webhook {
		if place.Name == "payments" {
			return []*Webhook{all, payments}
		}
		return []*Webhook{all}
	}
	f.withTeam(payments)
	f.dead("emails", 2)
	f.dead("payments", 1)
	f.pass(time.Minute)
	testkit.Eventually(t, "the team", func() bool { return f.History()[0].Delivery == Sent })
	failing.status.Store(http.StatusOK)
	f.want(team, "firing Dead messages: 1 (warning: 1 or more) [payments]")
	f.want(failing, "firing Dead messages: 2 (warning: 1 or more), and in 1 more place [emails payments]")
}

// withTeam restarts with one team, which has a receiver.
func (f *fixture) withTeam(receiver *Webhook) {
	f.options.Teams, f.options.TeamReceivers = func() team.Teams { return team.Teams{{Name: "payments"}} }, func(string) []*Webhook { return []*Webhook{receiver} }
	f.restart()
}

func TestAnAlertThatChangesReceiverIsToldToTheNewAndResolvedForBoth(t *testing.T) {
	t.Parallel()
	before, after := newHook(t), newHook(t)
	all, payments := before.webhook(""), after.webhook("")
	payments.Name = "payments"
	f := start(t, all)
	f.dead("payments", 1)
	f.pass(time.Minute)
	const firing, resolved = "firing Dead messages: 1 (warning: 1 or more) [payments]", "resolved Dead messages: 0 [payments]"
	f.want(before, firing)

	f.options.Receivers = func(place topology.Destination) []*Webhook {
		if place.Name == "payments" {
			return []*Webhook{payments}
		}
		return []*Webhook{all}
	}
	for _, want := range [][]string{{firing}, nil} {
		f.withTeam(payments)
		f.pass(time.Minute)
		f.want(after, want...)
		f.want(before)
	}
	f.dead("payments", 0)
	f.pass(5 * time.Minute)
	f.want(before, resolved)
	f.want(after, resolved)
}

func TestStateFromBeforeAlertsHadPlaces(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	f := start(t, h.webhook(""))
	const released = `{"Firing":{"dead-count":{"Level":"warning","Peak":"warning","Since":1,"CalmSince":0},"stuck":{"Level":"warning","Peak":"critical","Since":1,"CalmSince":2}},
		"History":[{"ID":"A","Status":"firing","Alert":"stuck","Level":"critical","Summary":"Stuck messages: 100","Path":"/stuck","Queues":["billing"],
		"Value":100,"Threshold":100,"Unit":"count","At":1,"Since":1,"Delivery":"waiting","Tries":1,"Failure":"the webhook answered 500"}]}`
	snapshot, _, err := ledger.OpenSnapshot[json.RawMessage](t.Context(), f.ledger, "alerts")
	testkit.OK(t, errors.Join(err, snapshot.Save(t.Context(), json.RawMessage(released))))
	f.restart()
	f.dead("emails", 3)
	f.queue("billing").Flow = verdict.Doubt("no evidence", "")
	f.pass(10 * time.Minute)
	f.want(h, "firing Stuck messages: 100 [billing]", "firing Dead messages: 3 (warning: 1 or more) [emails]")
	f.queue("billing").Flow = verdict.Good()
	f.pass(10 * time.Minute)
	if f.want(h, "resolved Stuck messages: 0 []"); len(f.Firing()) != 1 {
		t.Errorf("%+v", f.Firing())
	}
}

func TestARestartIsNoBackup(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.options.Rules = Rules(time.Hour)
	f.restart()
	f.began = f.began.Add(-3 * time.Hour)
	f.pass(every)
	f.restart()
	if f.pass(5 * time.Minute); len(f.Firing()) != 1 || len(f.History()) != 1 {
		t.Errorf("the history is %+v", f.History())
	}
	testkit.OK(t, f.ledger.Audit(t.Context(), ledger.Action{Verb: ledger.VerbBackup, Actor: "ada"}))
	if f.pass(2 * time.Minute); len(f.Firing()) > 0 {
		t.Error("a backup has not resolved it")
	}
}

func TestPagerDutyGetsOneIncidentForWhatFiresTogether(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	f := start(t, h.webhook(FormatPagerDuty))
	var keys []string
	step := func(want string, dead map[string]int) {
		t.Helper()
		for queue, n := range dead {
			f.dead(queue, n)
		}
		f.pass(2 * time.Minute)
		f.awaitSent()
		f.restart()
		var got []string
		for _, body := range h.take() {
			var e pagerDutyEvent
			if testkit.OK(t, json.Unmarshal([]byte(body), &e)); !slices.Contains(keys, e.DedupKey) {
				keys = append(keys, e.DedupKey)
			}
			if got = append(got, fmt.Sprint(e.RoutingKey, " ", e.Action, " ", slices.Index(keys, e.DedupKey))); e.Payload != nil {
				got = append(got, e.Payload.Severity, e.Payload.Source, e.Payload.Summary)
			}
		}
		if text := strings.Join(got, " "); text != want {
			t.Errorf("got %q, want %q", text, want)
		}
	}
	step("k3y trigger 0 warning production Dead messages: 2 (warning: 1 or more) in a, and in 1 more", map[string]int{"a": 2, "b": 1})
	step("k3y trigger 1 critical production Dead messages: 500 (critical: 100 or more) in c", map[string]int{"c": 500})
	step("k3y trigger 0 critical production Dead messages: 100 (critical: 100 or more) in b", map[string]int{"b": 100})
	step("", map[string]int{"b": 0})
	step("k3y resolve 1 k3y resolve 0", map[string]int{"a": 0, "c": 0})
	if _, err := NewWebhook("https://events.pagerduty.com/v2/enqueue", "", "", ""); !strings.Contains(fmt.Sprint(err), "routing_key=KEY") {
		t.Errorf("no key gave %v", err)
	}
}

func TestUsersTextStaysTextInSlack(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	webhook := testkit.Must(NewWebhook(h.URL+secretPath, " Slack", "<!here>", "http://localhost:8080"))
	change := Change{Place: queueAt("<v>", "a`*b*\n<http://x|y> & @all"), Summary: "Dead messages: 2"}
	testkit.OK(t, webhook.send(t.Context(), &Notification{Status: Firing, Level: Critical, Path: "/dead", Changes: []Change{change}}))
	var got struct{ Text string }
	testkit.OK(t, json.Unmarshal([]byte(h.take()[0]), &got))
	const want = "*CRITICAL* in `&lt;!here&gt;`\nDead messages: 2 in `a\uFFFD*b*\uFFFD&lt;http://x|y&gt; &amp; @all`, vhost `&lt;v&gt;`\n<http://localhost:8080/dead|Open in Tracker>"
	if got.Text != want {
		t.Errorf("got %q", got.Text)
	}
}

func TestFailuresNameTheirCauseAndNotTheURL(t *testing.T) {
	t.Parallel()
	moved, relay := newHook(t), testkit.NewRelay(t, newHook(t).Listener.Addr().String())
	moved.status.Store(http.StatusFound)
	relay.Refuse(true)
	for address, want := range map[string]string{
		moved.URL: "answered 302 Found", "http://" + relay.Addr(): "the webhook ", "https://" + moved.Listener.Addr().String(): "check the URL's scheme",
		"ftp://127.0.0.1": "must look like", "http://127.0.0.1:x": "must look like",
	} {
		webhook, err := NewWebhook(address+secretPath, "", "", "")
		if err == nil {
			err = webhook.send(t.Context(), &Notification{})
		}
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "s3cret") || strings.Contains(text, "127.0.0.1") {
			t.Errorf("%s gave %v", address, err)
		}
	}
}

func TestConfigure(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		"Confirm-Rate = 99.9 % : 99%": "below 99.9%, below 99%", "dead-age=90s:48h": "1.5 min or more, 2 days or more", "stuck=5:5": "5 or more, 5 or more",
		"confirm-rate=0.99:0.95": "with its sign", "confirm-rate=90%:99%": "warning threshold comes first", "confirm-rate=NaN%:1%": "not a percentage",
		"dead-count=10": "as in dead-count=1:100", "dead-count=0:5": "above zero", "dead-count=9:5": "comes first", "dead-age=5:10": "length of time",
		"dead=1:2": "use one of confirm-rate", "gaps=off;gaps=1:2": "set twice", "capture=1:2": "give on or off",
	} {
		rules, got := Rules(0), ""
		if err := Configure(rules, strings.Split(settings, ";")); err != nil {
			got = err.Error()
		} else if i := slices.IndexFunc(rules, func(r Rule) bool { return !slices.Contains(Rules(0), r) }); i >= 0 {
			got = rules[i].Condition(Warning) + ", " + rules[i].Condition(Critical)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q", settings, got, want)
		}
	}
}
