package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/minio/minlz"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
)

func TestWriterIsDurable(t *testing.T) {
	t.Parallel()
	f := newFileFixture(t)
	f.Record(f.published(""))
	f.ok(f.Sync(t.Context())) // A fold relaxes the connection.
	f.ok(f.write(t.Context(), func(tx *txn) error {
		for query, want := range map[string]string{"PRAGMA journal_mode": "wal", "PRAGMA synchronous": "2"} {
			if got, err := selectValue[string](t.Context(), tx, query); err != nil || got != want {
				t.Errorf("%s = %q, %v; want %q", query, got, err, want)
			}
		}
		// Earlier versions can corrupt a WAL database when two connections write, as a server and a command do.
		version, err := selectValue[string](t.Context(), tx, "SELECT sqlite_version()")
		var minor, patch int
		if _, err := fmt.Sscanf(version, "3.%d.%d", &minor, &patch); err != nil || minor*100+patch < 5103 {
			t.Errorf("SQLite %s is older than 3.51.3", version)
		}
		return err
	}))
}

func TestOddFolderNameAndPrivateFiles(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my data?#%20 ü")
	f := openFixture(t, dir)
	f.ok(f.Commit(t.Context(), f.published("a")))
	for _, name := range []string{"", FileName, FileName + "-wal"} {
		info, err := os.Stat(filepath.Join(dir, name))
		f.ok(err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%q has mode %v", name, info.Mode())
		}
	}
}

func TestSecondServerAndNewerFormatAreRefused(t *testing.T) {
	t.Parallel()
	f := newFileFixture(t)
	if _, err := Open(t.Context(), f.dir, Options{}); !errors.Is(err, ErrLocked) {
		t.Errorf("second Open: %v", err)
	}
	f.ok(f.write(t.Context(), func(tx *txn) error {
		return tx.exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)")
	}))
	f.ok(f.Close())
	if _, err := Open(t.Context(), f.dir, Options{}); !errors.Is(err, ErrNewer) {
		t.Errorf("Open of a newer ledger: %v", err)
	}
	if err := f.Commit(t.Context(), f.published("late")); !errors.Is(err, ErrClosed) {
		t.Errorf("Commit after Close: %v", err)
	}
}

func TestContentIsExactAcrossBlocksAndRestarts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	random := rand.NewChaCha8([32]byte{1})
	want := map[message.ID][]byte{}
	// The stream starts with one byte and each entry has two of properties, so the first fills a block exactly.
	for round, size := range []int{blockSize - 3, 0, 1, 700, blockSize, 70*blockSize + 17, 5, chunkSize - 2, 2*chunkSize - 1, blockSize - 1} {
		entry := f.published("")
		entry.Content.Body = make([]byte, size)
		_, _ = random.Read(entry.Content.Body)
		want[entry.ID] = bytes.Clone(entry.Content.Body)
		receipt := f.Record(entry)
		clear(entry.Content.Body) // The caller's buffer is its own again.
		f.ok(receipt.Wait(t.Context()))
		if round%3 == 0 {
			f.ok(f.Close())
			f = openFixture(t, f.dir)
		}
		for id, body := range want {
			content, err := f.Content(t.Context(), f.get(id).Content)
			if f.ok(err); !bytes.Equal(content.Body, body) || len(content.Properties) != 2 {
				t.Fatalf("round %d: a body of %d bytes came back changed", round, len(body))
			}
		}
	}
	if gaps, err := f.Gaps(t.Context(), 0); err != nil || len(gaps) > 0 {
		t.Errorf("clean restarts left gaps %v, %v", gaps, err)
	}
}

func TestCrashLeavesAGapAndResendsWhatWasInFlight(t *testing.T) {
	t.Parallel()
	before := newFileFixture(t)
	accepted := before.published("accepted")
	accepted.Envelope.Accepted = true
	dir := before.crashCopy(accepted)
	uncommitted := before.published("uncommitted")

	f := openFixture(t, dir)
	if leg := f.get(accepted.ID).Summary.Lead(); leg.State != message.StateLost || leg.SendState != message.SendDue || leg.Step != 0 || !leg.Held {
		t.Errorf("after the crash the leg is %+v", leg)
	}
	if gaps, err := f.Gaps(t.Context(), 0); err != nil || len(gaps) != 1 || gaps[0].From > uncommitted.Event.At {
		t.Errorf("gaps = %v, %v", gaps, err)
	}
	if f.Owns(uncommitted.ID) {
		t.Error("the ledger claims the content of a message from the gap")
	}

	// The lost id's position is issued again, and both messages must be kept apart whichever comes first.
	reissued := f.published("reissued")
	if reissued.ID.Seq() != uncommitted.ID.Seq() {
		t.Fatalf("positions %d and %d", reissued.ID.Seq(), uncommitted.ID.Seq())
	}
	f.Record(uncommitted, reissued)
	if a, b := f.get(uncommitted.ID), f.get(reissued.ID); a.MessageID != "uncommitted" || b.MessageID != "reissued" || b.Seq != b.ID.Seq() {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestFullDiskRefusesPromisesAndKeepsObservations(t *testing.T) {
	t.Parallel()
	f := newFileFixture(t)
	big := func(id string, size int) Entry {
		entry := f.published(id)
		entry.Content.Body = make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(entry.Content.Body)
		return entry
	}
	limitPages := func(n int) {
		f.ok(f.write(t.Context(), func(tx *txn) error { return tx.exec(fmt.Sprint("PRAGMA max_page_count = ", n)) }))
	}
	kept := f.dead("kept", "no")
	f.ok(f.Sync(t.Context()))
	limitPages(1)

	refused, observed := big("refused", 1<<20), big("observed", 1<<20)
	if err := f.Commit(t.Context(), refused); !errors.Is(err, ErrWrite) {
		t.Fatalf("Commit on a full disk: %v", err)
	}
	if err := f.Record(observed).Wait(t.Context()); !errors.Is(err, ErrWrite) || f.Failure() == nil {
		t.Fatalf("Record on a full disk: %v, with Failure %v", err, f.Failure())
	}
	f.get(kept)
	filler := f.published("filler")
	filler.Content.Body = make([]byte, maxBuffered)
	f.Record(filler)
	dropped := f.published("dropped")
	if err := f.Record(dropped).Wait(t.Context()); !errors.Is(err, errDropped) {
		t.Errorf("Record with no room: %v", err)
	}
	if gaps, err := f.Gaps(t.Context(), 0); err != nil || len(gaps) != 1 || gaps[0].Dropped != 1 {
		t.Errorf("gaps = %+v, %v", gaps, err)
	}

	limitPages(1 << 30)
	f.ok(f.Sync(t.Context()))
	f.ok(f.Failure())
	content, err := f.Content(t.Context(), f.get(observed.ID).Content)
	if f.ok(err); !bytes.Equal(content.Body, observed.Content.Body) {
		t.Error("the observed body changed")
	}
	for _, id := range []message.ID{refused.ID, dropped.ID} {
		if _, err := f.Get(t.Context(), id); !errors.Is(err, ErrNotFound) {
			t.Errorf("Get of a message that was not kept: %v", err)
		}
	}
	f.ok(f.Close())
	if gaps, err := openFixture(t, f.dir).Gaps(t.Context(), 0); err != nil || len(gaps) != 1 {
		t.Errorf("after a restart gaps = %+v, %v", gaps, err)
	}
}

func TestEveryFieldSurvivesStorage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	entry := f.published("id \x00\xff")
	entry.ID = message.NewID(5000, message.Origin{9}, 77) // Another ledger's.
	entry.Envelope.CorrelationID, entry.Envelope.Type, entry.Envelope.Parent, entry.Envelope.Continues = "c", "t", f.NewID(1), true
	entry.Envelope.Sender = 6
	entry.Event = message.Event{
		Kind: message.Replayed, Flags: message.Copied, Via: message.ViaQueue, At: f.Now(), Queue: "q", Attempt: 3, Actor: "a", Reason: "r",
		RetryAt: 99, Step: 2, Action: 7, Target: "elsewhere", Source: "dlq", Repeats: 4, Node: 3, Sender: 5, Counter: 8, Copy: &message.Copy{Exchange: "e", RoutingKey: "k"},
	}
	f.ok(f.Commit(t.Context(), entry))
	f.ok(f.Close())

	got := openFixture(t, f.dir).get(entry.ID)
	entry.Envelope.Content, entry.Event.Version = refTo(got.Content.Offset, entry.Content), got.Recorded
	entry.Event.Copy.Content, entry.Envelope.BodyCheck = entry.Envelope.Content, message.SumOf(entry.Content.Body).Check()
	if diff := cmp.Diff(message.Message{ID: entry.ID, Envelope: *entry.Envelope, Recorded: got.Recorded, Events: []message.Event{entry.Event}}, got.Message); diff != "" {
		t.Error(diff)
	}
}

func TestKeysAreFoundBeforeAndAfterTheyAreDealtOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const n = maxLoggedKeys/2 + 100
	for i := range n {
		entry := f.published(fmt.Sprint("order-", i))
		entry.Envelope.CorrelationID, entry.Content = fmt.Sprint("basket-", i/2), nil
		if f.Record(entry); i == maxLoggedKeys/2 {
			f.ok(f.Sync(t.Context()))
		}
	}
	for _, i := range []int{0, 9000, n - 1} {
		if found := f.scan(Filter{MessageID: fmt.Sprint("order-", i)}, NewestFirst); len(found) != 1 {
			t.Errorf("order-%d: %d found", i, len(found))
		}
		if found := f.scan(Filter{CorrelationID: fmt.Sprint("basket-", i/2)}, NewestFirst); len(found) != 2 {
			t.Errorf("basket-%d: %d found", i/2, len(found))
		}
	}
	if dealt, err := selectValue[int](t.Context(), f.reads, "SELECT count(*) FROM keys"); err != nil || dealt < keyBuckets {
		t.Errorf("the log was not dealt out: %d rows, %v", dealt, err)
	}
}

func TestAuditRecordsCannotChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.ok(f.Audit(t.Context(), Action{Verb: VerbPause, Actor: "night-shift"}))
	for _, statement := range []string{"UPDATE actions SET actor = 'x'", "DELETE FROM actions"} {
		if _, err := f.reads.ExecContext(context.Background(), statement); err == nil {
			t.Errorf("%s succeeded", statement)
		}
	}
	if actions, err := f.Actions(t.Context(), ActionFilter{Actor: "night-shift"}, 10); err != nil || len(actions) != 1 {
		t.Errorf("actions = %v, %v", actions, err)
	}
}

func FuzzStoredRecords(f *testing.F) {
	var p page
	p.slots[3].item.Message = message.Message{ID: message.ID{1}, Events: []message.Event{{Kind: message.Killed, Queue: "q", Copy: &message.Copy{}}}}
	p.slots[3].item.Content = message.ContentRef{Offset: apartFrom, BodySize: 9, Sum: 7, Class: 8}
	p.slots[3].item.Events = append(p.slots[3].item.Events, message.Event{Kind: message.Rejected, Node: 2, Counter: 5, Version: 6, Reason: "r", Unmasked: "password=x"})
	p.slots[3].item.Seq, p.slots[3].item.Summary = 3, p.slots[3].item.Message.Summary()
	encoded := p.rows(nil).encoded
	f.Add(encoded)
	f.Add(appendText(appendText(make([]byte, 3), "cause"), "\x40\x06"))
	zstd, err := newCompressor()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(zstd.seal(nil, codecMinLZ, 0, encoded))
	decode := func(encoded []byte) (p page, err error) {
		records, err := appendRecords(nil, 0, encoded)
		if err == nil {
			err = p.decode(records)
		}
		return p, err
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = new(record{rest: string(data), compressed: len(data)%2 == 0}.expanded(new([]byte))).decode(decoder{mask: newMasker(mask.Rules{})}, &Item{})
		if first, err := decode(data); err == nil {
			first.reindex = true // Or else the records would be copied.
			if _, err := decode(first.rows(nil).encoded); err != nil {
				t.Fatalf("what was read cannot be read again: %v", err)
			}
		}
		_, _ = zstd.unseal(nil, 0, data)
		for with := codecRaw; with <= codecMinLZ; with++ {
			if again, err := zstd.unseal([]byte("x"), 9, zstd.seal(nil, with, 9, data)); err != nil || !bytes.Equal(again[1:], data) {
				t.Fatalf("codec %d changed the data: %v", with, err)
			}
		}
		joinTail(nil, 0, []storedRow{{int64(len(data)), data}})
		for range (&earlyRow{data: string(data)}).each {
			continue
		}
		_, _ = decodePicks(string(data))
		(&rollupRow{data: string(packRollup(0, nil, data))}).count(&Filter{}, func(_ Route, c counter, n int64) { new(Tally).addCounter(c, n) })
		for d := (decoder{rest: string(data)}); d.more(); {
			d.entry(new(journalEntry), 0)
		}
	})
}

func TestARowTooLargeForMinLZIsPackedAllTheSame(t *testing.T) {
	t.Parallel()
	packer, err := newCompressor()
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{minlz.MaxBlockSize, minlz.MaxBlockSize + 1} {
		data := bytes.Repeat([]byte("x"), size)
		sealed := packer.seal(nil, codecMinLZ, 9, data)
		if again, err := packer.unseal(nil, 9, sealed); err != nil || !bytes.Equal(again, data) || len(sealed) > size/100 {
			t.Errorf("%d bytes were packed into %d, and came back as %d: %v", size, len(sealed), len(again), err)
		}
	}
}

func TestAFileThatIsNoLedgerIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	dir, junk := t.TempDir(), bytes.Repeat([]byte("notes\n"), 1000)
	path := filepath.Join(dir, FileName)
	if err := os.WriteFile(path, junk, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Open(t.Context(), dir, Options{})
	if after, _ := os.ReadFile(path); !strings.Contains(fmt.Sprint(err), "restore a backup") || !bytes.Equal(after, junk) {
		t.Errorf("Open: %v", err)
	}
}

func TestFoldThatSkipsTheSyncDoesNotEndAFailure(t *testing.T) {
	t.Parallel()
	f := newFileFixture(t)
	exec := func(statement string) {
		f.ok(f.write(t.Context(), func(tx *txn) error { return tx.exec(statement) }))
	}
	// This stands for a disk that takes writes and fails to sync them.
	const refuse = " WHEN (SELECT * FROM pragma_synchronous) = 2 BEGIN SELECT raise(ABORT, 'cannot sync'); END"
	exec("CREATE TEMP TRIGGER folds BEFORE UPDATE ON ledger" + refuse)
	exec("CREATE TEMP TRIGGER commits BEFORE INSERT ON journal" + refuse)
	if err := f.Commit(t.Context(), f.published("")); err == nil || !strings.Contains(err.Error(), "cannot sync") {
		t.Errorf("Commit: %v", err)
	}
	if err := f.ask(t.Context(), request{folded: true}); err == nil || f.Failure() == nil {
		t.Errorf("the fold gave %v, and Failure is %v", err, f.Failure())
	}
	exec("DROP TRIGGER folds")
	exec("DROP TRIGGER commits")
	f.ok(f.ask(t.Context(), request{folded: true}))
	f.ok(f.Failure())
}

func TestSavedGapIsNotSavedAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.NoteGap(f.Now(), f.Now(), "a test")
	for fold := range 4 {
		if f.ok(f.ask(t.Context(), request{folded: true})); f.hasUnsavedNotes() {
			t.Errorf("the gap counts as unsaved after fold %d", fold)
		}
	}
}

func TestHugeBatchLeavesLittleMemoryToTheNext(t *testing.T) {
	t.Parallel()
	var c chunks
	c.append(make([]byte, maxBuffered+3*chunkSize))
	c.reset()
	if kept := len(c.pieces) * chunkSize; kept > maxBuffered {
		t.Errorf("%d bytes are kept", kept)
	}
	c.append([]byte("next"))
	if got := bytes.Join(c.used(), nil); string(got) != "next" {
		t.Errorf("the next batch has %.20q", got)
	}
}
