package retry_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/retry"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type fixture struct {
	*rig.Rig
	*retry.Service
	t     *testing.T
	vhost *testkit.VHost
	halt  func()
}

func timeouts(queues string, after ...time.Duration) retry.Entries {
	match := testkit.Must(pattern.ParseList([]string{queues}))
	return retry.Entries{{Match: match, Rules: []retry.Rule{retry.NewRule("psp", match, pattern.Glob{"", "timeout", ""}, after)}}}
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, vhost: testkit.NewVHost(t)}
	f.vhost.DeclareQueue("pay", nil)
	f.open(rig.Options{URLs: []string{f.vhost.URL}})
	return f
}

func (f *fixture) open(options rig.Options) {
	f.Rig = rig.Start(f.t, options).AwaitPace(publisher.Prompt)
	service := retry.New(f.Ledger, f.Replays, retry.Options{})
	f.Service = service
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = service.Run(ctx) })
	f.halt = func() { cancel(); running.Wait() }
	f.t.Cleanup(f.halt)
}

func (f *fixture) restart() {
	entries := f.Entries()
	f.halt()
	f.Stop()
	f.open(f.Options)
	f.Configure(f.t.Context(), entries)
}

func (f *fixture) die(reason string) message.ID {
	return f.Dead(publisher.Outgoing{RoutingKey: "pay", Body: []byte("order")}, "pay", reason)
}

// add records events in the queue pay.
func (f *fixture) add(id message.ID, events ...message.Event) message.ID {
	for _, e := range events {
		e.At, e.Queue = f.Ledger.Now(), "pay"
		f.Ledger.Record(ledger.Entry{ID: id, Event: e})
	}
	return id
}

func letter(flags message.Flags) message.Event {
	return message.Event{Kind: message.DeadLettered, Flags: flags, Source: "pay.dlq", Reason: "timeout"}
}

func inheriting(retries message.Retries) message.Event {
	e := letter(0)
	e.Letter = &message.Letter{Inherited: retries}
	return e
}

func (f *fixture) outlook(id message.ID) *retry.Outlook {
	item := f.Get(id)
	return testkit.Must(f.Outlook(f.t.Context(), item, item.Summary.Leg("pay")))
}

func (f *fixture) wantShares(due, left int) {
	f.t.Helper()
	f.OK(f.Ledger.Sync(f.t.Context()))
	for _, share := range testkit.Must(f.Shares(f.t.Context())) {
		due, left = due-share.Due["psp"], left-share.Left
	}
	if due != 0 || left != 0 {
		f.t.Errorf("%d too few are due, and %d too few are left to people", due, left)
	}
}

func (f *fixture) jobs() []ledger.Job {
	return testkit.Must(f.Ledger.Jobs(f.t.Context(), ledger.ActionFilter{Verb: ledger.VerbReplay}, 1000))
}

func TestAPoisonMessageStopsAcrossRestarts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Configure(t.Context(), timeouts("pay", time.Millisecond, time.Millisecond))
	id := f.die("timeout")
	for range 2 {
		f.Await(id, message.StateConfirmed)
		f.restart()
		f.add(id, letter(0))
	}
	if o := f.outlook(id); o.At != 0 || o.Attempts != 2 || !strings.Contains(o.Why, "all its attempts") {
		t.Errorf("got %+v", o)
	}
	f.Await(f.die("timeout"), message.StateConfirmed)
	if depth, job := f.vhost.Depth("pay"), f.jobs()[0]; depth != 3 || job.Actor != "retry rule psp" {
		t.Errorf("%d were sent, by %s", depth, job.Actor)
	}
	f.wantShares(0, 1)
	if total := testkit.Must(f.Ledger.Total(t.Context())); total.Compensations != 3 || total.Compensated != 1 {
		t.Errorf("%d of %d compensations succeeded", total.Compensated, total.Compensations)
	}
}

func TestWhatARuleLeavesAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	left := map[message.ID]string{f.die("timeout"): "before the rule"}
	f.Configure(t.Context(), timeouts("pay", 300*time.Millisecond))
	f.halt()
	old := letter(message.Backlog)
	old.Letter = &message.Letter{DiedAt: f.Ledger.Now().Add(-time.Hour)}
	for why, histories := range map[string][][]message.Event{
		"duplicate":        {{letter(message.PossibleDuplicate)}, {letter(message.Copied)}, {{Kind: message.Delivered}, {Kind: message.Consumed}, {Kind: message.Delivered}, letter(0)}},
		"not known":        {{letter(message.QueueUnknown)}},
		"killed":           {{{Kind: message.Killed}, {Kind: message.Restored}}},
		"imported":         {{letter(message.Imported)}},
		"before the rule":  {{old}, {letter(message.Backlog)}},
		"all its attempts": {{inheriting(message.Retries{Attempts: 1})}},
		"in a row":         {{inheriting(message.Retries{Rounds: message.MaxRounds})}},
		"edited": {{
			{Kind: message.Replayed, Copy: &message.Copy{}}, {Kind: message.Sent, Attempt: 1}, {Kind: message.Acked, Attempt: 1}, letter(0),
		}},
	} {
		for _, history := range histories {
			left[f.add(f.die("timeout"), history...)] = why
		}
	}
	f.die("card declined")
	f.restart()
	f.Await(f.die("timeout"), message.StateConfirmed)
	for id, why := range left {
		if o := f.outlook(id); o == nil || o.At != 0 || !strings.Contains(o.Why, why) {
			t.Errorf("for %q, got %+v", why, o)
		}
	}
	if f.wantShares(0, len(left)+1); f.vhost.Depth("pay") != 1 {
		t.Errorf("%d were sent", f.vhost.Depth("pay"))
	}
}

func TestADeathThatIsSeenBeforeItsLetterIsRetried(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Configure(t.Context(), timeouts("pay", time.Millisecond))
	at := f.Ledger.Now()
	id, route := f.Ledger.NewID(at), message.Copy{RoutingKey: "pay"}
	f.Ledger.Record(ledger.Entry{ID: id, Envelope: &message.Envelope{At: at, VHost: f.vhost.Name, Copy: route},
		Event: message.Event{Kind: message.DeadLettered, At: at, Queue: "pay", Reason: "timeout"}})
	f.wantShares(0, 1) // Its content is not stored.

	captured := letter(0)
	captured.At, captured.Queue, captured.Copy = f.Ledger.Now(), "pay", &route
	f.Ledger.Record(ledger.Entry{ID: id, Content: &message.Content{Properties: []byte{0, 0}, Body: []byte("order")}, Event: captured})
	f.Await(id, message.StateConfirmed)
}

func TestARestoredBackupIsNotRetried(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Configure(t.Context(), timeouts("pay", time.Hour))
	id, restored := f.die("timeout"), t.TempDir()
	f.wantShares(1, 0)
	f.OK(ledger.Backup(t.Context(), f.Dir, filepath.Join(restored, ledger.FileName), ledger.Action{}))
	f.Dir = restored
	f.restart()
	if f.wantShares(0, 1); !strings.Contains(f.outlook(id).Why, "duplicate") {
		t.Errorf("got %+v", f.outlook(id))
	}
}

func TestARuleCountsFromWhenItFirstReachedADeath(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	hidden := append(retry.Entries{{Match: testkit.Must(pattern.ParseList([]string{"pay"}))}}, timeouts("p*", time.Hour)...)
	for i, step := range []struct {
		entries retry.Entries
		due     int
	}{
		{timeouts("pay", time.Hour), 1}, {timeouts("pay", 2*time.Hour), 2}, {timeouts("p*", time.Hour), 1}, {nil, 0},
		{timeouts("p*", time.Hour), 1}, {hidden, 0}, {timeouts("p*", time.Hour), 1},
	} {
		f.Configure(t.Context(), step.entries)
		if f.die("timeout"); step.due > 0 {
			f.wantShares(step.due, i+1-step.due)
		}
	}
	f.restart()
	f.wantShares(1, 6)
}

func TestARuleThatIsNotWorkingHidesNothing(t *testing.T) {
	t.Parallel()
	f, ann := newFixture(t), actor.Actor{Name: "ann"}
	entries := timeouts("pay", time.Hour)
	f.Configure(t.Context(), entries)
	id := f.die("timeout")
	f.wantShares(1, 0)

	working := f.Service
	f.halt()
	f.Service = retry.New(f.Ledger, f.Replays, retry.Options{ReadOnly: true})
	f.Configure(t.Context(), entries)
	f.wantShares(0, 1)
	f.Service = working
	f.Configure(t.Context(), timeouts("pay", -2*retry.Grace))
	if f.wantShares(0, 1); !strings.Contains(f.outlook(id).Why, "overdue") {
		t.Errorf("got %+v", f.outlook(id))
	}

	f.Configure(t.Context(), timeouts("pay", time.Millisecond))
	f.OK(f.Steer(t.Context(), ledger.VerbPauseRule, ann, &entries[0].Rules[0], "looking into it"))
	f.restart()
	f.wantShares(0, 1)
	f.OK(f.Steer(t.Context(), ledger.VerbResumeRule, ann, &entries[0].Rules[0], ""))
	f.Await(id, message.StateConfirmed)
	if acts := testkit.Must(f.Ledger.Actions(t.Context(), ledger.ActionFilter{Actor: "ann"}, 9)); len(acts) != 2 || acts[1].Detail != "rule=psp" {
		t.Errorf("the audit trail has %+v", acts)
	}
}

func TestACanaryStallsItsRuleAndACancelPausesIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Configure(t.Context(), timeouts("pay", time.Millisecond, time.Hour))
	f.halt()
	var ids []message.ID
	for range 30 {
		ids = append(ids, f.die("timeout"))
	}
	f.restart()
	f.AwaitCount(message.StateConfirmed, 10)
	for _, id := range ids[:10] {
		f.add(id, letter(0))
	}
	testkit.Eventually(t, "the canary", func() bool { return f.jobs()[0].State == ledger.JobPaused })
	f.wantShares(0, 30)
	f.OK(f.Replays.Cancel(t.Context(), actor.Actor{Name: "ann"}, f.jobs()[0].ID))
	f.wantShares(0, 30)
	if status := testkit.Must(f.Statuses(t.Context()))[0]; status.PausedBy != "ann" || len(f.jobs()) != 1 {
		t.Errorf("got %+v, and %d jobs", status, len(f.jobs()))
	}
}

func TestASuggestedRuleFitsItsGroup(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "tracker.yaml")
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
		"a", "Z", " ", "*", `\`, `"`, "'", "?", "!", "! ", "#", ": ", ",", "{", "]", "%", "&", "+", "\t", "é", "\u00a0", "\u2028", "😀", "\xff", "${HOME}", "‹…›", "vhost=",
	}), 1, 8), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(r *rapid.T) {
		group := ledger.Route{VHost: text.Draw(r, "vhost"), Queue: text.Draw(r, "queue"), Cause: cmp.Or(strings.TrimSpace(text.Draw(r, "cause")), ledger.NoCause)}
		lines := retry.Entries{}.Suggest(group).YAML
		testkit.OK(t, os.WriteFile(path, []byte(lines), 0o600))
		if file, err := config.Load(path, nil); err != nil || file.Sections.RetryRules().RuleFor(group) == nil {
			r.Fatal(fmt.Sprint(lines, err))
		}
	})
}
