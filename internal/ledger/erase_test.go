package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/message"
)

func (f *fixture) startErasure(by Action, terms Erasure, sought Sought, items ...*Item) Job {
	f.t.Helper()
	n := NewJob{Action: by, Terms: Terms{AsOf: f.Version(f.t.Context())}, Stage: Stage{Erasure: &terms}, Selection: &Selection{}}
	for _, item := range items {
		n.Selection.Add(item, item.Summary.Lead())
	}
	job, err := f.StartErasure(f.t.Context(), n, sought)
	f.ok(err)
	return job
}

func (f *fixture) finishErasure(job Job) Job {
	f.t.Helper()
	f.ok(f.carryOutErasures(f.t.Context(), nil))
	job, err := f.Job(f.t.Context(), job.ID)
	f.ok(err)
	return job
}

// Erase erases one message, or says why it was left.
func (f *fixture) Erase(_ context.Context, id message.ID, by Action) error {
	if left := f.finishErasure(f.startErasure(by, Erasure{}, nil, f.get(id))).Stage.Erasure.Named; len(left) > 0 {
		return errors.New(string(left[0].Why))
	}
	return nil
}

// tablesWith names the tables in which a column has a text, as it is stored or unpacked.
func (f *fixture) tablesWith(text string) (found []string) {
	f.t.Helper()
	type column struct{ table, name string }
	query := "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.type IN ('TEXT', 'BLOB') ORDER BY 1"
	if f.IsShared() {
		query = "SELECT table_name::text, column_name::text FROM information_schema.columns WHERE table_schema = current_schema() AND data_type = 'bytea' ORDER BY 1"
	}
	columns, err := selectAll(f.t.Context(), f.reads, func(c *column) []any { return []any{&c.table, &c.name} }, query)
	f.ok(err)
	for _, c := range columns {
		values, err := selectColumn[[]byte](f.t.Context(), f.reads, "SELECT CAST("+c.name+" AS BLOB) FROM "+c.table)
		f.ok(err)
		for _, value := range values {
			if len(value) > 5 {
				const key = 0 // Any will do, with a checksum that is made to fit.
				body := slices.Clone(value[:len(value)-4])
				sum := sealSum(key, body)
				value, _ = f.zstd.unseal(value, key, append(body, byte(sum), byte(sum>>8), byte(sum>>16), byte(sum>>24))) // Most are not packed.
			}
			if bytes.Contains(value, []byte(text)) {
				found = append(found, strings.Replace(c.table, "tail", "blocks", 1))
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (f *fixture) wantTables(text, want string) {
	f.t.Helper()
	if got := strings.Join(f.tablesWith(text), " "); got != want {
		f.t.Errorf("%q is in the tables %q, want %q", text, got, want)
	}
}

func (f *fixture) kill(reason string, verb Verb, detail string, ids ...message.ID) {
	f.t.Helper()
	n := NewJob{Action: Action{Verb: verb, Reason: reason, Detail: detail}, Selection: &Selection{}, First: len(ids), Approve: func(*Job) error { return nil }}
	for _, id := range ids {
		item := f.get(id)
		n.Selection.Add(item, item.Summary.Lead())
	}
	_, err := f.StartJob(f.t.Context(), n, func(*Job, *Item, *message.Leg) (message.Event, bool) {
		return message.Event{Kind: message.Killed}, true
	})
	f.ok(err)
}

func TestErasureLeavesAValueInNoRow(t *testing.T) {
	t.Parallel()
	const name, cause = "Zenobia", "no account for Zenobia"
	f, ctx := newFixture(t), t.Context()
	publish := f.published("welcome-" + name)
	publish.Envelope.CorrelationID, publish.Envelope.RoutingKey, publish.Envelope.Type = name, "customer."+name, "for "+name
	letter := f.event(publish.ID, message.Event{
		Kind: message.DeadLettered, Queue: "billing", Source: "dlq", Reason: cause, Copy: &publish.Envelope.Copy, Letter: &message.Letter{RoutingKey: name},
	})
	letter.Content = &message.Content{Body: []byte("died " + name)}
	f.Record(f.event(publish.ID, message.Event{Kind: message.Requeued, Queue: "billing", Reason: "early " + name}))
	f.ok(f.Sync(ctx))
	f.Record(publish, letter, f.event(f.NewID(f.Now()), message.Event{Kind: message.Requeued, Queue: "q", Reason: "never met " + name}))
	other, theirs := f.dead("other", "card declined"), f.dead("second-"+name, "card declined")
	f.kill("for "+name, VerbReplay, "q="+name, theirs, other)
	f.ok(f.write(ctx, func(tx *txn) error {
		return errors.Join(tx.addUpChanges(), tx.exec("INSERT INTO job_groups VALUES ('/', 'billing', ?, 1)", cause))
	}))
	f.ok(f.SetGroupNote(ctx, Route{VHost: "/", Queue: "billing", Cause: cause}, "ask support", "bo", "", nil))
	f.ok(f.SetGroupNote(ctx, Route{VHost: "/", Queue: "billing", Cause: "card declined"}, "also "+name+"'s", "bo", "", nil))
	f.ok(f.SaveReport(ctx, &WaitingReport{MessageID: "m", Error: "unknown " + name}))
	f.Note(Notice{Text: "no route for " + name})
	f.ok(f.Sync(ctx))
	f.ok(f.writeFolded(ctx, func(*txn) error { return nil }))
	f.wantTables(name, "actions audited_legs blocks early_events facets failure_blocks failures group_notes job_groups notices pages rollups waiting_reports")

	job := f.finishErasure(f.startErasure(Action{}, Erasure{KillHeld: true, Searched: true, Everywhere: true}, Sought{{"zenobia"}}, f.get(publish.ID), f.get(theirs)))
	if got := *job.Stage.Erasure; job.State != JobDone || job.Started != 2 || got.Killed != 1 || got.Records != 3 || got.Notes != 2 || got.Reports != 1 || got.Causes != 1 {
		t.Errorf("the job is %+v, with the receipt %+v", job, got)
	}
	f.wantTables(name, "")
	f.wantTables("zenobia", "")
	for key, want := range map[string]int{name: 0, "welcome-" + name: 0, "other": 1} {
		if pages, err := f.pagesWithKeys(ctx, nil, key); err != nil || len(pages) != want {
			t.Errorf("the index has %q on the pages %v, %v", key, pages, err)
		}
	}
	f.wantBody(other, []byte(`{"order":"other"}`))
	if events := f.get(other).Events; events[len(events)-1].Reason != "for [erased]" || events[len(events)-2].Reason != "card declined" {
		t.Errorf("the neighbour has %+v", events)
	}
	if f.filesHave(name) || f.filesHave("zenobia") {
		t.Error("the files have the value")
	}
	if err := f.write(ctx, func(tx *txn) error { return tx.exec("UPDATE actions SET reason = ''") }); err == nil {
		t.Error("an audit record can be changed outside an erasure")
	}
}

func TestErasureByIDTakesOnlyTheCausesThatWereItsOwn(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	own, shared := f.dead("a", "no account for Zenobia"), f.dead("b", "gateway timed out")
	mended := f.dead("c", "gateway timed out")
	f.Record(f.event(mended, message.Event{Kind: message.Delivered, Queue: "billing"}), f.event(mended, message.Event{Kind: message.Consumed, Queue: "billing"}))
	for _, cause := range []string{"no account for Zenobia", "gateway timed out"} {
		f.ok(f.SetGroupNote(t.Context(), Route{VHost: "/", Queue: "billing", Cause: cause}, "known", "bo", "", nil))
	}
	f.finishErasure(f.startErasure(Action{}, Erasure{}, nil, f.get(own), f.get(shared)))
	f.wantTables("Zenobia", "")
	f.wantTables("gateway timed out", "actions group_notes pages rollups")
}

func TestErasureReachesGatheredCauses(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first := f.dead("first", "no account for Zenobia")
	f.ok(f.Sync(t.Context()))
	for i := range 200 {
		f.dead("later", fmt.Sprintf("no account for K%c%cson", 'a'+i/26, 'a'+i%26))
	}
	group := f.get(first).CauseOf(f.get(first).Summary.Lead())
	if !message.IsGathered(group) {
		t.Fatalf("%q has not been gathered", group)
	}
	f.ok(f.Erase(t.Context(), first, Action{}))
	f.wantTables("Zenobia", "")
	if n := len(f.scan(Filter{State: message.StateDead, Queue: "billing", Cause: group}, OldestFirst)); n != 200 {
		t.Errorf("the group has %d", n)
	}
}

func TestErasureGoesOnAfterACrashAndObeysAPause(t *testing.T) {
	t.Parallel()
	f, ctx := newFileFixture(t), t.Context()
	const count = (sweepPages + 2) * pageSize
	for i := range count {
		f.Record(f.published(fmt.Sprint("Zenobia-", i)))
	}
	sought := Sought{{"Zenobia"}}
	job := f.startErasure(Action{}, Erasure{Searched: true, Everywhere: true}, sought, f.scan(Filter{}, OldestFirst)...)
	e := eraser{f.Ledger, job, sought}
	f.ok(e.step(ctx, func(tx *txn, job *Job) error { return tx.eraseSome(job, sought.Blanker()) }))
	after := openFixture(t, f.crashCopy())

	steer := func(state JobState) Job {
		f.ok(f.SteerJob(ctx, job.ID, nil, func(job *Job) error { job.State = state; return nil }))
		return f.finishErasure(job)
	}
	if paused := steer(JobPaused); paused.Started != e.job.Started || paused.Remaining() == 0 || paused.Stage.Erasure.Finished {
		t.Errorf("paused, it is %+v", paused)
	}
	if cancelled := steer(JobCancelled); cancelled.Started != e.job.Started || !cancelled.Stage.Erasure.Finished || slices.Contains(f.tablesWith("Zenobia"), "erasures") {
		t.Errorf("cancelled, it is %+v, and the value is in %v", cancelled, f.tablesWith("Zenobia"))
	}

	late := after.published("late")
	after.Record(late)
	if job = after.finishErasure(job); job.State != JobDone || job.Started != count {
		t.Errorf("after the crash it is %+v", job)
	}
	after.wantTables("Zenobia", "")
	after.wantBody(late.ID, late.Content.Body)
}

func TestLookupsWorkWhileAnErasureIndexesAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	erased := f.dead("erased", "boom")
	f.dead("neighbour", "boom")
	e := eraser{Ledger: f.Ledger, job: f.startErasure(Action{}, Erasure{}, nil, f.get(erased))}
	f.ok(e.step(t.Context(), func(tx *txn, job *Job) error {
		return errors.Join(tx.eraseSome(job, Blanker{}), tx.exec("DELETE FROM keys"), tx.exec("UPDATE erasures SET unindexed = 1"))
	}))
	for _, when := range []string{"during", "after"} {
		if found := f.scan(Filter{MessageID: "neighbour"}, OldestFirst); len(found) != 1 {
			t.Errorf("%s the erasure, the lookup finds %d", when, len(found))
		}
		f.finishErasure(e.job)
	}
}

func TestErasureOverwritesFreeSpace(t *testing.T) {
	t.Parallel()
	f := newFileFixture(t)
	f.ok(f.write(t.Context(), func(tx *txn) error {
		return errors.Join(tx.exec("INSERT INTO kept VALUES (1, ?)", bytes.Repeat([]byte("Zenobia "), (overwrittenAtOnce+1<<20)/8)), tx.exec("DELETE FROM kept"))
	}))
	if !f.filesHave("Zenobia") {
		t.Fatal("the free space does not have the value")
	}
	f.finishErasure(f.startErasure(Action{}, Erasure{Searched: true, Everywhere: true}, Sought{{"Zenobia"}}))
	if usage, err := f.Usage(t.Context()); err != nil || usage.Free < overwrittenAtOnce || f.filesHave("Zenobia") {
		t.Errorf("the files have the value, or the space is not free again: %+v, %v", usage, err)
	}
}

func TestBlanker(t *testing.T) {
	t.Parallel()
	b := Sought{{"ada@example.com"}, {"Ann", "Lopez"}, {"42"}, {"order:42"}, {"1234"}}.Blanker()
	for text, want := range map[string][2]string{
		"for ADA@example.com.":    {"for [erased].", "for [erased]."},
		"q=ada%40example.com":     {"q=[erased]", "q=[erased]"},
		"ask Ann about planning":  {"ask [erased] about planning", "ask Ann about planning"},
		"Lopez, Ann":              {"[erased], [erased]", "[erased], [erased]"},
		"first 42 key=order:42":   {"first [erased] key=[erased]", "first 42 key=[erased]"},
		"job=1234 of 12345, 1234": {"job=[erased] of [erased]5, [erased]", "job=1234 of 12345, [erased]"},
	} {
		if got := [2]string{b.Own(text), b.Elsewhere(text)}; got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

// BenchmarkErase100k also reports how long a commit waits meanwhile, beside how long it takes without an erasure.
func BenchmarkErase100k(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		f := newFixture(b)
		for i := range 100_000 {
			entry := f.published(fmt.Sprint("order-", i))
			entry.Content.Body = fmt.Appendf(nil, `{"email":"ada@example.com","lines":"%x"}`, noise(i, 480))
			if f.Record(entry); i%5000 == 0 {
				f.ok(f.Sync(b.Context()))
			}
		}
		worst := func(until func(int) bool) (longest time.Duration) {
			for n := 0; !until(n); n++ {
				began := time.Now()
				f.ok(f.Commit(b.Context(), f.published("meanwhile")))
				longest = max(longest, time.Since(began))
				time.Sleep(2 * time.Millisecond)
			}
			return longest
		}
		job := f.startErasure(Action{}, Erasure{Searched: true, Everywhere: true}, Sought{{"ada@example.com"}}, f.scan(Filter{}, OldestFirst)...)
		b.ReportMetric(worst(func(n int) bool { return n == 300 }).Seconds()*1000, "worst-ms-before")
		b.StartTimer()
		done := make(chan error, 1)
		go func() { done <- f.carryOutErasures(b.Context(), nil) }()
		b.ReportMetric(worst(func(int) bool { return len(done) > 0 }).Seconds()*1000, "worst-ms-during")
		if f.ok(<-done); f.finishErasure(job).Started != 100_000 {
			b.Fatal("not all were erased")
		}
	}
}
