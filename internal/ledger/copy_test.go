package ledger

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func copyLedger(t *testing.T, from, to string) (Copied, error) {
	return Copy(t.Context(), from, to, mask.Rules{}, Action{Actor: "ada"})
}

// moveTo closes the ledger, and opens its copy.
func (f *fixture) moveTo(to string) *fixture {
	f.t.Helper()
	f.ok(f.Close())
	_, err := Copy(f.t.Context(), f.dir, to, mask.Rules{}, Action{Actor: "ada"})
	f.ok(err)
	return openFixture(f.t, to)
}

// work adds some of everything, and lets retention take the older part. It returns a message that is held and unsent.
func (f *fixture) work(round int) message.ID {
	ctx, n := f.t.Context(), node{fixture: f}
	n.commit(f.published(fmt.Sprint("outlives its block-", round)))
	for i := range 150 {
		f.past(round*1000+i+1, time.Hour, message.Event{Kind: message.Consumed})
	}
	f.past(round*1000+700, time.Hour, message.Event{Kind: message.DeadLettered, Source: "billing.dlq", Reason: "odd \x00\xff'\\ text"})
	f.ok(f.Sync(ctx))
	s := sweeper{Ledger: f.Ledger}
	f.ok(errors.Join(s.expire(ctx, Retention{Age: time.Minute}), s.dropBlocks(ctx, f.fromNow())))
	large, empty := f.published(fmt.Sprint("large-", round)), f.published(fmt.Sprint("empty-", round))
	large.Content.Body, empty.Content.Body = noise(round, 3*blockSize), nil
	n.commit(large, empty)
	n.replay(f.dead(fmt.Sprint("replayed-", round), "card 17 declined"))
	f.dead(fmt.Sprint("dead-", round), "card 18 declined")
	held := n.accepted(fmt.Sprint("held-", round), false)
	n.commit(held)
	f.ok(f.MarkHandled(ctx, Mark{byte(round)}, time.Hour))
	return held.ID
}

// grantAndRevoke leaves one more token, and returns the number of a later one that is gone.
func (f *fixture) grantAndRevoke(round int) int64 {
	ctx, access := f.t.Context(), testkit.Must(OpenAccess(f.t.Context(), f.dir))
	defer access.Close()
	for _, name := range []string{"stays", "goes"} {
		f.ok(access.Add(ctx, actor.Actor{}, Credential{Kind: CredentialToken, Name: name, Hash: fmt.Append(nil, name, round), Created: f.Now()}))
	}
	tokens := testkit.Must(access.List(ctx, CredentialToken, f.Now()))
	if len(tokens) != round+2 {
		f.t.Fatalf("in round %d there are the tokens %v", round, tokens)
	}
	last := tokens[len(tokens)-1].ID
	f.ok(access.Revoke(ctx, actor.Actor{}, f.Now(), last))
	return last
}

func (f *fixture) wantWhole() {
	f.t.Helper()
	path := f.dir
	if !f.IsShared() {
		path = filepath.Join(path, FileName)
	}
	if report, err := Check(f.t.Context(), path); err != nil || report.Places > 0 {
		f.t.Fatalf("%+v, %v", report, err)
	}
}

func TestCopyThereAndBackKeepsEverythingWorking(t *testing.T) {
	database := newDatabase(t)
	f, ctx := openFixture(t, t.TempDir()), t.Context()
	var held []message.ID
	var lastToken int64
	for round, to := range []string{database, t.TempDir(), testkit.NewDatabase(t), ""} {
		held = append(held, f.work(round))
		if gone := f.grantAndRevoke(round); gone < lastToken+2 {
			t.Errorf("the tokens after %d end at %d", lastToken, gone)
		} else {
			lastToken = gone
		}
		if f.wantWhole(); to == "" {
			break
		}
		want, used, from := f.listing(), testkit.Must(f.Usage(ctx)).Used, f.dir
		f = f.moveTo(to)
		if diff := cmp.Diff(want, f.listing()); diff != "" || f.count("kept") == 0 {
			t.Fatalf("after move %d, with %d kept: %s", round, f.count("kept"), diff)
		}
		if now := testkit.Must(f.Usage(ctx)).Used; now < 3*blockSize || f.IsShared() && now > used {
			t.Errorf("%d bytes became %d", used, now)
		}
		if gaps := testkit.Must(f.Gaps(ctx, 0)); len(gaps) > 0 || testkit.Must(f.HandledAt(ctx, Mark{})) == 0 {
			t.Errorf("it has the gaps %v, or has forgotten a key", gaps)
		}
		records := f.audited(VerbCopy)
		if len(records) != round+1 || records[0].Actor != "ada" || strings.Contains(records[0].Detail, "@") {
			t.Errorf("%+v", records)
		}
		if round > 1 {
			continue
		}
		original := node{fixture: openFixture(t, from)}
		if original.wantLead(held[round], message.StateDead, true); len(original.take()) > 0 || len(original.audited(VerbCopy)) != round+1 {
			t.Error("the original sends again, or has no record of the copy")
		}
	}
	if taken := (node{fixture: f}).take(); len(taken) != 2*len(held) {
		t.Errorf("it sends %v, and should send %v and as many replays", taken, held)
	}
}

func TestCopyTakesReleasedLedgersAsACrashLeftThem(t *testing.T) {
	newDatabase(t)
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(releasedLedgers, "*.db.gz"))) {
		database := testkit.NewDatabase(t)
		testkit.Must(copyLedger(t, unpackInto(t, path, t.TempDir()), database))
		f := openFixture(t, database)
		f.eventually("the failures are indexed", f.upkeep.indexed.Load)
		if diff := cmp.Diff(string(testkit.Must(os.ReadFile(strings.TrimSuffix(path, ".db.gz")+".txt"))), f.listing()); diff != "" {
			t.Errorf("%s: %s", path, diff)
		}
		f.wantWhole()
	}
}

func TestCopyRefusesWhatIsInUseOrNotEmpty(t *testing.T) {
	database, dir := newDatabase(t), t.TempDir()
	want := func(from, to string, refusal error) {
		t.Helper()
		if _, err := copyLedger(t, from, to); !errors.Is(err, refusal) {
			t.Fatalf("got %v, want %v", err, refusal)
		}
	}
	file, n := openFixture(t, dir), join(t, database, "a")
	want(dir, t.TempDir(), ErrLocked)
	want(database, dir, ErrLocked)
	unused := testkit.NewDatabase(t)
	if want(dir, unused, ErrLocked); testkit.Must(Exists(t.Context(), unused)) {
		t.Error("a copy that was refused has left an empty ledger")
	}
	want(database, t.TempDir(), ErrInUse)
	file.dead("in the file", "boom")
	file.ok(file.Close())
	want(dir, database, ErrInUse)

	// The node dies with a message in flight, and some time passes.
	held := n.accepted("in the database", true)
	n.commit(held)
	n.relay.Refuse(true)
	n.relay.Cut()
	n.eventually("it is cut off", func() bool { return n.Failure() != nil })
	inDatabase(t, database, "UPDATE nodes SET seen_at = seen_at - 10000000")
	want(dir, database, ErrNotEmpty)
	want(database, dir, ErrNotEmpty)
	want(dir, dir, ErrNotEmpty)
	empty := openFixture(t, t.TempDir())
	empty.ok(empty.Close())
	want(database, empty.dir, nil)
	moved := node{fixture: openFixture(t, empty.dir)}
	if gaps := testkit.Must(moved.Gaps(t.Context(), 0)); len(gaps) != 1 || !gaps[0].IsCrash() || !cmp.Equal(moved.take(), []message.ID{held.ID}) {
		t.Errorf("it has the gaps %v, or does not send what was in flight", gaps)
	}
}

func TestCopyGivesDamageNoFreshChecksum(t *testing.T) {
	database := newDatabase(t)
	for name, spoiled := range map[string]string{"a small row": "a reason to spoil", "a body": "a body to spoil"} {
		f := openFixture(t, t.TempDir())
		entry := f.published("order")
		entry.Content.Body = []byte("a body to spoil")
		f.ok(errors.Join(f.Commit(t.Context(), entry), f.Audit(t.Context(), Action{Verb: VerbKill, Reason: "a reason to spoil"}), f.Close()))
		path := filepath.Join(f.dir, FileName)
		f.ok(os.WriteFile(path, bytes.ReplaceAll(testkit.Must(os.ReadFile(path)), []byte(spoiled), bytes.ToUpper([]byte(spoiled))), 0o600))
		if _, err := copyLedger(t, f.dir, database); !errors.Is(err, ErrDamaged) {
			t.Fatalf("%s: %v", name, err)
		}

		// Nothing was copied, and the original is not marked.
		f = openFixture(t, f.dir)
		f.ok(f.scrub(t.Context(), (*checker).checkAll))
		if len(f.audited(VerbCopy)) > 0 || f.restore != (restore{}) {
			t.Errorf("%s: the original is marked", name)
		}
		f = f.moveTo(database)
		_, err := f.Content(t.Context(), f.get(entry.ID).Content)
		if lost := errors.Is(err, ErrDamaged); lost != (name == "a body") || lost != (len(f.audited(VerbKill)) == 1) {
			t.Errorf("%s: %v, %v", name, err, f.audited(VerbKill))
		}
		if report := testkit.Must(Check(t.Context(), database)); report.Places == 0 || testkit.Must(AcceptDamage(t.Context(), database, Action{})) == 0 {
			t.Errorf("%s: the copy does not know of it", name)
		}
		f.wantWhole()
		database = testkit.NewDatabase(t)
	}
}

func TestCopyNoticesATableThatDiffers(t *testing.T) {
	database, f := newDatabase(t), openFixture(t, t.TempDir())
	f.ok(errors.Join(f.Audit(t.Context(), Action{Verb: VerbKill, Reason: "why"}), f.Close()))
	inDatabase(t, database, `CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN new.reason := 'who'; RETURN new; END $$`,
		"CREATE TRIGGER spoil BEFORE INSERT ON actions FOR EACH ROW EXECUTE FUNCTION spoil()")
	if _, err := copyLedger(t, f.dir, database); err == nil || !strings.Contains(err.Error(), "actions differs") {
		t.Error(err)
	}
}

func inDatabase(t *testing.T, database string, statements ...string) {
	t.Helper()
	db := testkit.Must(connect(t.Context(), database))
	defer db.Close()
	for _, statement := range statements {
		testkit.Must[sql.Result](db.ExecContext(t.Context(), statement))
	}
}

func TestBackupOfADatabaseIsOneMomentAndRestores(t *testing.T) {
	database := newDatabase(t)
	a, b := join(t, database, "a"), join(t, database, "b")
	held, dead := a.work(0), b.dead("dead", "boom")
	b.ok(b.Sync(t.Context()))
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for i := 0; i < 2000 && ctx.Err() == nil; i++ {
			_ = b.Commit(ctx, b.published(fmt.Sprint("meanwhile-", i))) // The listings below read what got in.
		}
	})
	path := filepath.Join(t.TempDir(), "backup.db")
	err := Backup(t.Context(), database, path, Action{})
	a.wantWhole()
	stop()
	writing.Wait()
	if a.ok(err); !a.IsOwnBackup(t.Context(), path) || testkit.Must(a.LastBackup(t.Context())) == 0 {
		t.Error("the backup is not known")
	}

	before, folder := testkit.Must(os.ReadFile(path)), t.TempDir()
	a.ok(os.WriteFile(filepath.Join(folder, FileName), before, 0o600))
	restored := testkit.NewDatabase(t)
	if copied := testkit.Must(copyLedger(t, path, restored)); !copied.Restored || !bytes.Equal(before, testkit.Must(os.ReadFile(path))) ||
		len(testkit.Must(os.ReadDir(filepath.Dir(path)))) != 1 {
		t.Error("the restore has changed the backup, or left something beside it")
	}
	for _, location := range []string{folder, restored} {
		r := node{fixture: openFixture(t, location)}
		r.wantLead(held, message.StateDead, true)
		item, gaps := r.get(dead), testkit.Must(r.Gaps(t.Context(), 0))
		if r.listing(); !item.MaybeReplayed(item.Summary.Lead()) || len(gaps) != 1 || gaps[0].Reason != gapRestore || len(r.take()) > 0 {
			t.Errorf("it has the gaps %v, sends by itself, or does not doubt its failures", gaps)
		}
		r.work(1)
		r.wantWhole()
	}

	inDatabase(t, database, "UPDATE blocks SET data = data || data")
	if report := testkit.Must(Check(t.Context(), database)); report.Places == 0 {
		t.Error("verify found no damage")
	}
	if err := Backup(t.Context(), database, path+"2", Action{}); !errors.Is(err, ErrBadBackup) {
		t.Errorf("a backup of damage gave %v", err)
	}
}

func TestAMistypedURLIsNoFolder(t *testing.T) {
	t.Parallel()
	for _, location := range []string{
		"postgress://u:s3cret@db/x", "POSTGRES://u:s3cret@db/x", "jdbc:postgresql://db/x?password=s3cret", "host=db password=s3cret", "/cwd/postgres:/u:s3cret@db/x",
	} {
		if _, err := copyLedger(t, t.TempDir(), location); err == nil || strings.Contains(err.Error(), "s3cret") || !strings.Contains(err.Error(), "postgres://") {
			t.Errorf("%s: %v", location, err)
		}
	}
	for _, folder := range []string{`C:\postgres\data`, "/var/lib/postgresql/tracker", "backups/2024-01-02T10:00:00", "me@host"} {
		testkit.Must(Describe(folder))
	}
}
