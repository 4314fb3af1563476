package alert

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/testkit"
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

func (h *hook) taken() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.bodies)
}

// fixture judges only when it is told to. Its sender runs.
type fixture struct {
	*Service
	t      *testing.T
	report *stuck.Report
	stop   func()
}

func start(t *testing.T, dir string, webhook *Webhook) *fixture {
	l, err := ledger.Open(t.Context(), dir, ledger.Options{})
	testkit.OK(t, err)
	f := &fixture{t: t}
	f.Service, err = Open(t.Context(), l, Options{Rules: Rules(time.Hour), Webhook: webhook, Stuck: func() *stuck.Report { return f.report }})
	testkit.OK(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var sender sync.WaitGroup
	sender.Go(func() { f.notify(ctx) })
	f.stop = sync.OnceFunc(func() { cancel(); sender.Wait(); testkit.OK(t, l.Close()) })
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) judge(later time.Duration, stuckLegs int) {
	f.report = &stuck.Report{Observed: 1}
	if stuckLegs > 0 {
		f.report.Groups = []stuck.Group{{Place: topology.Place{Name: "billing"}, Count: stuckLegs}}
	}
	testkit.OK(f.t, f.ledger.Sync(f.t.Context()))
	testkit.OK(f.t, f.Judge(f.t.Context(), time.Now().Add(later)))
}

func (f *fixture) awaitSent() {
	testkit.Eventually(f.t, "the sender", func() bool { _, waiting := f.next(); return !waiting })
}

func (f *fixture) record(n int, age time.Duration, events ...message.Event) {
	for range n {
		id := f.ledger.NewID(f.ledger.Now())
		for _, e := range events {
			e.At, e.Attempt = f.ledger.Now(), max(e.Attempt, 1)
			if e.Kind == message.DeadLettered {
				e.At = e.At.Add(-age)
			}
			f.ledger.Record(ledger.Entry{ID: id, Envelope: &message.Envelope{At: e.At}, Event: e})
		}
	}
}

func TestEveryAlertFiresOnItsFigure(t *testing.T) {
	t.Parallel()
	f := start(t, t.TempDir(), nil)
	if f.judge(0, 0); len(f.Firing()) > 0 {
		t.Fatalf("an empty ledger fires %+v", f.Firing())
	}
	sent, acked, nacked := message.Event{Kind: message.Sent}, message.Event{Kind: message.Acked}, message.Event{Kind: message.Nacked}
	f.record(1, 0, sent, nacked)
	if f.judge(0, 0); f.Alerts()[0].Value != nil {
		t.Error("one publish has made a confirm rate")
	}
	inQueue := func(kind message.Kind) message.Event { return message.Event{Kind: kind, Queue: "billing", Action: 1} }
	replayed := []message.Event{inQueue(message.DeadLettered), inQueue(message.Replayed), inQueue(message.Sent)}
	f.record(90, 0, sent, acked)
	f.record(7, 4*time.Hour, append(slices.Clip(replayed), inQueue(message.Acked))...)
	f.record(2, 4*time.Hour, append(slices.Clip(replayed), inQueue(message.Nacked))...)
	f.record(1, 0, append(slices.Clip(replayed), inQueue(message.Lost))...)
	f.record(1, 25*time.Hour, message.Event{Kind: message.DeadLettered, Queue: "emails"})
	f.ledger.NoteGap(f.ledger.Now(), f.ledger.Now(), "a test")
	f.began = f.began.Add(-2 * time.Hour)
	f.judge(0, 100)
	var got []string
	for _, a := range f.Alerts() {
		if a.Name == CompensationLatency && *a.Value > 3.8*3600 && *a.Value < 4.2*3600 {
			a.Value = new(4.0 * 3600) // A percentile is good to about 3%.
		}
		got = append(got, fmt.Sprint(a.Level, " ", a.Summary(a.Value), a.Queues))
	}
	want := []string{
		"warning Confirm rate: 96.039% (warning: below 99%)[]",
		"warning Compensation latency: 4 h (warning: 3 h or more)[]",
		"warning Compensation success: 70% (warning: below 90%)[]",
		"warning Dead messages: 5 (warning: 1 or more)[billing emails]",
		"critical Oldest dead message: 25 h (critical: 24 h or more)[emails]",
		"warning New failure groups: 1 (warning: 1 or more)[]",
		"critical Stuck messages: 100 (critical: 100 or more)[billing]",
		"warning Gaps in the record: 1 (warning: 1 or more)[]",
		"warning Last backup: 2 h (warning: 2 h or more)[]",
		"ok Damage in the ledger: 0[]",
		"ok Ledger over its size: no data[]",
		"ok Failures removed for size: 0[]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func TestDamageFiresUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := start(t, dir, nil)
	f.record(1, 0, message.Event{Kind: message.Consumed, Queue: "billing"})
	testkit.OK(t, f.ledger.Sync(t.Context()))
	db := testkit.Must(sql.Open("sqlite", filepath.Join(dir, ledger.FileName)+"?_pragma=busy_timeout(10000)"))
	defer db.Close()
	testkit.Must(db.ExecContext(t.Context(), "UPDATE pages SET data = x'00'"))
	testkit.Must(f.ledger.List(t.Context(), ledger.Filter{}, 0, 1))
	damaged := func() bool {
		f.judge(0, 0)
		return slices.ContainsFunc(f.Alerts(), func(a Alert) bool { return a.Name == LedgerDamaged && *a.Value > 0 && a.Level == Critical })
	}
	if !damaged() {
		t.Errorf("these fire: %+v", f.Firing())
	}
	if testkit.Must(ledger.AcceptDamage(t.Context(), dir, ledger.Action{})); damaged() {
		t.Error("it still counts accepted damage")
	}
}

func TestNotifiesOnceAcrossRestartsAndFailures(t *testing.T) {
	t.Parallel()
	h, dir := newHook(t), t.TempDir()
	webhook, err := NewWebhook(h.URL+secretPath, "", "production", "https://ann:pw@ops.example/tracker/")
	testkit.OK(t, err)

	h.status.Store(http.StatusServiceUnavailable)
	f := start(t, dir, webhook)
	f.judge(0, 1)
	testkit.Eventually(t, "a retry", func() bool { return f.History()[0].Tries > 1 })
	f.stop()

	h.status.Store(http.StatusOK)
	f = start(t, dir, webhook)
	f.judge(0, 2)
	f.awaitSent()
	f.stop()

	f = start(t, dir, webhook)
	// It flaps between all three levels, before and after a restart, and is then in doubt for a while.
	for range 2 {
		for i, legs := range []int{2, 0, 100, 0, 1, 100, 1, 0} {
			f.judge(time.Duration(i)*time.Second, legs)
		}
		f.awaitSent()
		f.stop()
		f = start(t, dir, webhook)
	}
	f.report = &stuck.Report{Observed: 1, Unjudged: []stuck.Unjudged{{InDoubt: true}}}
	testkit.OK(t, errors.Join(f.Judge(t.Context(), time.Now()), f.Judge(t.Context(), time.Now().Add(2*Calm))))
	f.judge(3*Calm, 0)
	if len(f.Firing()) != 1 {
		t.Error("it resolved before it was calm")
	}
	f.judge(4*Calm, 0)
	f.awaitSent()
	f.stop()

	f = start(t, dir, webhook)
	f.judge(6*Calm, 0)
	f.awaitSent()
	var got []string
	for _, body := range h.taken() {
		var p Payload
		testkit.OK(t, json.Unmarshal([]byte(body), &p))
		got = append(got, fmt.Sprint(p.Status, " ", p.Level, " ", p.Alert, " ", *p.Value, " ", p.Environment, " ", p.Link))
	}
	const rest = " production https://ops.example/tracker/stuck"
	if want := []string{"firing warning stuck 1" + rest, "firing critical stuck 100" + rest, "resolved critical stuck 0" + rest}; !slices.Equal(got, want) {
		t.Errorf("the webhook got %q", got)
	}
}

func TestARestartIsNoBackup(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := start(t, dir, nil)
	f.began = f.began.Add(-3 * time.Hour)
	f.judge(0, 0)
	f.stop()
	f = start(t, dir, nil)
	f.judge(0, 0)
	if f.judge(2*Calm, 0); len(f.Firing()) != 1 || len(f.History()) != 1 {
		t.Errorf("the history is %+v", f.History())
	}
	testkit.OK(t, f.ledger.Audit(t.Context(), ledger.Action{Verb: ledger.VerbBackup, Actor: "ada"}))
	f.judge(3*Calm, 0)
	if f.judge(5*Calm, 0); len(f.Firing()) > 0 {
		t.Error("a backup has not resolved it")
	}
}

func TestUsersTextStaysTextInSlack(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	webhook, err := NewWebhook(h.URL+secretPath, " Slack", "<!here>", "http://localhost:8080")
	testkit.OK(t, err)
	testkit.OK(t, webhook.send(t.Context(), &Notification{Status: Firing, Level: Critical, Summary: "Dead messages: 2", Path: "/dead", Queues: []string{"a`*b*\n<http://x|y> & @all"}}))
	var got struct{ Text string }
	testkit.OK(t, json.Unmarshal([]byte(h.taken()[0]), &got))
	const want = "*CRITICAL* in `&lt;!here&gt;`\nDead messages: 2\nQueues: `a\uFFFD*b*\uFFFD&lt;http://x|y&gt; &amp; @all`\n<http://localhost:8080/dead|Open in Tracker>"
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
		"dead=1:2": "use one of confirm-rate", "gaps=off;gaps=1:2": "set twice",
	} {
		rules, got := Rules(0), ""
		if err := Configure(rules, strings.Split(settings, ";"), time.ParseDuration); err != nil {
			got = err.Error()
		} else if i := slices.IndexFunc(rules, func(r Rule) bool { return !slices.Contains(Rules(0), r) }); i >= 0 {
			got = rules[i].Condition(Warning) + ", " + rules[i].Condition(Critical)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q", settings, got, want)
		}
	}
}
