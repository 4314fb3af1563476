package ledger

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tracker/tracker/internal/message"
)

const releasedLedgers = "testdata/released"

// Each released format has a ledger here, as a crash left it, and a listing of what it held. Neither is ever changed.
// To add one for a new format, run this test with TRACKER_TEST_NEW_LEDGER set to its name.
func TestReleasedLedgersOpenWhole(t *testing.T) {
	t.Parallel()
	if name := os.Getenv("TRACKER_TEST_NEW_LEDGER"); name != "" {
		writeReleased(t, filepath.Join(releasedLedgers, name))
	}
	ledgers, err := filepath.Glob(filepath.Join(releasedLedgers, "*.db.gz"))
	if err != nil || len(ledgers) == 0 {
		t.Fatalf("no released ledgers: %v", err)
	}
	for _, path := range ledgers {
		f := openReleased(t, path)
		want, err := os.ReadFile(strings.TrimSuffix(path, ".db.gz") + ".txt")
		f.ok(err)
		if diff := cmp.Diff(string(want), f.listing()); diff != "" {
			t.Errorf("%s: %s", path, diff)
		}
		f.eventually("the failures are indexed", f.upkeep.indexed.Load)
		if diff := cmp.Diff(string(want), f.listing()); diff != "" || f.count("failures") == 0 || f.count("failure_blocks") == 0 {
			t.Errorf("%s, with its failures apart: %s", path, diff)
		}
		f.get(f.dead("written later", "boom"))
		f.ok(Verify(t.Context(), filepath.Join(f.dir, FileName)))
	}
}

// A backup is the way back from an upgrade, whichever release takes it.
func TestBackupLeavesAnEarlierFormatAsItIs(t *testing.T) {
	t.Parallel()
	f := &fixture{t: t, dir: unpackReleased(t, filepath.Join(releasedLedgers, "1.db.gz"))}
	backups := t.TempDir()
	f.ok(Backup(t.Context(), f.dir, filepath.Join(backups, FileName), Action{}))
	for _, dir := range []string{f.dir, backups} {
		db, err := sql.Open("sqlite", filepath.Join(dir, FileName))
		f.ok(err)
		format, err := selectValue[int](t.Context(), db, "SELECT max(version_id) FROM goose_db_version")
		if f.ok(errors.Join(err, db.Close())); format != 7 {
			t.Errorf("%s has format %d", dir, format)
		}
	}
	if len(openFixture(t, backups).scan(Filter{}, OldestFirst)) == 0 {
		t.Error("the backup is empty")
	}
}

func TestUpgradeThatCannotWriteSaysSoAndHarmsNothing(t *testing.T) {
	t.Parallel()
	f := &fixture{t: t, dir: unpackReleased(t, filepath.Join(releasedLedgers, "1.db.gz"))}
	db, err := sql.Open("sqlite", filepath.Join(f.dir, FileName)+"?_pragma=query_only(1)")
	f.ok(err)
	if err := migrate(t.Context(), db, f.dir, latestFormat); err == nil || !strings.Contains(err.Error(), "from format 7") {
		t.Errorf("migrate: %v", err)
	}
	f.ok(db.Close())
	if len(openFixture(t, f.dir).scan(Filter{}, OldestFirst)) == 0 {
		t.Error("the ledger is empty")
	}
}

// Each try has a little more room than the last, so the disk fills at every stage of the upgrade.
func TestUpgradeSurvivesAFullDisk(t *testing.T) {
	t.Parallel()
	f, failures := &fixture{t: t, dir: unpackReleased(t, filepath.Join(releasedLedgers, "2.db.gz"))}, 0
	for room := 1; ; room += 2 {
		db, err := sql.Open("sqlite", fmt.Sprintf("%s?_pragma=max_page_count(%d)", filepath.Join(f.dir, FileName), room))
		f.ok(err)
		err = migrate(t.Context(), db, f.dir, latestFormat)
		if f.ok(db.Close()); err == nil {
			break
		}
		if failures++; !strings.Contains(err.Error(), "make some room") || room > 1000 {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(filepath.Join(releasedLedgers, "2.txt"))
	f.ok(err)
	if diff := cmp.Diff(string(want), openFixture(t, f.dir).listing()); diff != "" || failures == 0 {
		t.Errorf("after %d failures: %s", failures, diff)
	}
}

func openReleased(t *testing.T, path string) *fixture { return openFixture(t, unpackReleased(t, path)) }

func unpackReleased(t *testing.T, path string) (dir string) { return unpackInto(t, path, newFolder(t)) }

func unpackInto(t *testing.T, path, dir string) string {
	f := &fixture{t: t, dir: dir}
	packed, err := os.ReadFile(path)
	f.ok(err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	f.ok(err)
	data, err := io.ReadAll(reader)
	f.ok(errors.Join(err, os.WriteFile(filepath.Join(f.dir, FileName), data, 0o600)))
	// A crash leaves this file too. Without it the ledger would be taken for a copy, and its sends paused.
	f.ok(os.WriteFile(filepath.Join(f.dir, commitsFileName), nil, 0o600))
	return f.dir
}

// listing names its fields, so that it stays the same when types gain new ones.
func (f *fixture) listing() string {
	var text strings.Builder
	ctx := f.t.Context()
	for _, item := range f.scan(Filter{}, OldestFirst) {
		content, err := f.Content(ctx, item.Content)
		f.ok(err)
		lead := item.Summary.Lead()
		fmt.Fprintf(&text, "%s %q %s %s %s held=%t content=%.8x found=%d\n", item.ID, item.MessageID, item.Exchange, item.RoutingKey, lead.State,
			lead.Held, sha256.Sum256(append(content.Properties, content.Body...)), len(f.scan(Filter{MessageID: item.MessageID, State: lead.State}, NewestFirst)))
		for _, e := range item.Events {
			fmt.Fprintf(&text, "\t%d %s %q %q %q job=%d\n", e.At, e.Kind, e.Queue, e.Actor, e.Reason, e.Action)
		}
	}
	jobs, err := f.Jobs(ctx, ActionFilter{}, 100)
	f.ok(err)
	for _, job := range jobs {
		fmt.Fprintf(&text, "job %d %s %s by %s: %d of %d at %v a second\n", job.ID, job.Verb, job.State, job.Actor, job.Started, job.Total, job.Terms.Rate)
		for leg, err := range f.AuditedLegs(ctx, job.ID) {
			f.ok(err)
			fmt.Fprintf(&text, "\t%s %s\n", leg.ID, leg.Queue)
		}
	}
	total, err := f.Total(ctx)
	f.ok(err)
	fmt.Fprintln(&text, f.states(), "sent", total.Events[message.Sent], "confirmed", total.Confirmed, "deaths", total.Deaths)
	return text.String()
}

// writeReleased makes a ledger that uses every kind of storage for messages and jobs.
func writeReleased(t *testing.T, path string) {
	if _, err := os.Stat(path + ".db.gz"); err == nil {
		t.Fatalf("%s is released, and is never changed; choose a new name", path)
	}
	f := newFileFixture(t)
	filler := func(name string) {
		entry := f.published(name)
		entry.Content.Body = bytes.Repeat([]byte(name), blockSize/4)
		f.ok(f.Commit(t.Context(), entry))
	}
	f.past(7, time.Minute, message.Event{Kind: message.DeadLettered, Source: "billing.dlq", Reason: "kept, under another ledger's id"})
	filler("dropped")
	f.ok((&sweeper{Ledger: f.Ledger}).dropBlocks(t.Context(), f.fromNow()))
	filler("in a block")
	for i := range maxChangeRows {
		f.dieIn(fmt.Sprint("queue-", i%digestFrom))
	}
	var selection Selection
	for _, name := range []string{"replayed", "waiting in a job"} {
		item := f.get(f.dead(name, "card 17 declined"))
		selection.Add(item, item.Summary.Lead())
	}
	_, err := f.StartJob(t.Context(), NewJob{
		Action: Action{Verb: VerbReplay, Actor: "on-call", Reason: "fixed"}, Terms: Terms{Rate: 5}, Selection: &selection, First: 1,
		Approve: func(*Job) error { return nil },
	}, func(*Job, *Item, *message.Leg) (message.Event, bool) {
		return message.Event{Kind: message.Replayed}, true
	})
	f.ok(err)
	unfolded := f.published("in the journal")
	unfolded.Envelope.Accepted, unfolded.Event = true, message.Event{}

	// Closing a plain connection moves the log into the file, and folds nothing.
	dir := f.crashCopy(unfolded)
	db, err := connect(t.Context(), dir)
	f.ok(err)
	f.ok(db.Close())
	data, err := os.ReadFile(filepath.Join(dir, FileName))
	f.ok(err)
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(data)
	f.ok(errors.Join(err, writer.Close(), os.MkdirAll(releasedLedgers, 0o750), os.WriteFile(path+".db.gz", packed.Bytes(), 0o600)))
	f.ok(os.WriteFile(path+".txt", []byte(openReleased(t, path+".db.gz").listing()), 0o600))
}
