package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
)

func noise(seed, size int) []byte {
	var key [32]byte
	copy(key[:], fmt.Sprint(seed))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data)
	return data
}

// past records a message whose events all happened some time ago, with an incompressible body.
func (f *fixture) past(n int, age time.Duration, last message.Event) message.ID {
	entry := f.published(fmt.Sprint("order-", n))
	at := entry.Event.At.Add(-age)
	entry.Envelope.At, entry.Event.At, entry.Content.Body = at, at, noise(n, 2000)
	if n%7 == 0 {
		entry.ID = message.NewID(at, message.Origin{1}, message.Seq(n))
	}
	last.At, last.Queue = at+1, "billing"
	f.Record(entry, Entry{ID: entry.ID, Event: last})
	return entry.ID
}

func (f *fixture) wantBody(id message.ID, want []byte) {
	f.t.Helper()
	content, err := f.Content(f.t.Context(), f.get(id).Content)
	if f.ok(err); !bytes.Equal(content.Body, want) {
		f.t.Errorf("the body of %s has changed", id)
	}
}

func (f *fixture) count(table string) int {
	n, err := selectValue[int](f.t.Context(), f.reads, "SELECT count(*) FROM "+table)
	f.ok(err)
	return n
}

func TestRetentionByAgeKeepsHeldMessagesAndFailuresLonger(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	held := map[message.ID][]byte{}
	var consumed message.ID
	for n := range 1000 {
		switch n % 100 {
		case 0:
			held[f.past(n, 2*time.Hour, message.Event{Kind: message.DeadLettered, Source: "dlq"})] = noise(n, 2000)
		case 1:
			f.past(n, 2*time.Hour, message.Event{Kind: message.Rejected, Flags: message.Final})
		default:
			consumed = f.past(n, 2*time.Hour, message.Event{Kind: message.Consumed})
		}
	}
	fresh := f.past(1001, 0, message.Event{Kind: message.Consumed})
	f.ok(f.Sync(t.Context()))
	before, err := f.Total(t.Context())
	f.ok(err)

	s := sweeper{Ledger: f.Ledger}
	f.ok(s.expire(t.Context(), Retention{Age: time.Hour, FailureAge: 3 * time.Hour}))
	if states := f.states(); states[message.StateDead] != 20 || states[message.StateConsumed] != 1 || f.Owns(message.NewID(f.Now().Add(-3*time.Hour), f.origin, 1)) {
		t.Errorf("states: %v", states)
	}
	if _, err := f.Get(t.Context(), consumed); !errors.Is(err, ErrNotFound) {
		t.Errorf("an old consumed message: %v", err)
	}
	f.ok(s.dropBlocks(t.Context(), f.fromNow()))
	f.ok(s.expire(t.Context(), Retention{Age: time.Hour, FailureAge: time.Hour}))
	f.ok(f.Close())

	f = openFixture(t, f.dir)
	for id, body := range held {
		f.wantBody(id, body)
	}
	f.wantBody(fresh, noise(1001, 2000))
	// In a folder, the fresh body is still in the tail.
	if blocks, kept, aliases := f.count("blocks"), f.count("kept"), f.count("aliases WHERE length(id) = 16"); blocks != 0 || kept > f.count("origins")/2 ||
		f.count("aliases")-aliases > f.count("pages") || f.count("failure_blocks") == 0 || aliases != 3 {
		t.Errorf("%d blocks, %d kept contents and %d aliases remain", blocks, kept, aliases)
	}
	if after, err := f.Total(t.Context()); err != nil || after.Events != before.Events || after.Deaths != before.Deaths {
		t.Errorf("retention changed history: %+v, %v", after, err)
	}
	if len(f.scan(Filter{MessageID: "order-300"}, NewestFirst)) != 1 {
		t.Error("a held message is no longer found by its id")
	}
}

func TestSizeLevelsOffUnderSteadyLoad(t *testing.T) {
	t.Parallel()
	const limit = 6 << 20
	f := newFixture(t)
	s := sweeper{Ledger: f.Ledger}
	failure := f.past(1, time.Minute, message.Event{Kind: message.Rejected, Flags: message.Final})
	var sizes []int64
	for round := range 12 {
		for n := range 1000 {
			f.past(2+round*1000+n, 0, message.Event{Kind: message.Consumed})
		}
		f.ok(f.Sync(t.Context()))
		// As if the round had ended longer ago than the newest messages are spared for.
		f.ok(s.shrinkTo(t.Context(), limit, f.fromNow()))
		usage, err := f.Usage(t.Context())
		if f.ok(err); usage.Used > limit {
			t.Fatalf("round %d uses %d bytes", round, usage.Used)
		}
		if sizes = append(sizes, usage.Used); !f.IsShared() { // There a vacuum frees the room, in its own time.
			sizes[round] += usage.Free
		}
	}
	// 24 MB have gone in, 2 MB a round, and the limit is applied between rounds.
	if sizes[11] > limit+3<<20 {
		t.Errorf("the file keeps growing: %v", sizes)
	}
	f.wantBody(failure, noise(1, 2000))
}

func TestEraseLeavesNoTraceAndSparesNeighbours(t *testing.T) {
	t.Parallel()
	f := newFileFixture(t)
	secret := noise(0, 64)
	neighbours := map[message.ID][]byte{f.past(1, 0, message.Event{Kind: message.Consumed}): noise(1, 2000)}
	entry := f.published("person")
	entry.Content.Body = append(noise(2, blockSize), secret...)
	f.Record(entry)
	neighbours[f.past(3, 0, message.Event{Kind: message.Consumed})] = noise(3, 2000)
	entry.Content.Body, entry.Event = secret, message.Event{Kind: message.Delivered, At: f.Now(), Queue: "billing"}
	f.Record(entry)
	held := f.past(4, 0, message.Event{Kind: message.DeadLettered, Source: "dlq"})
	neighbours[held] = noise(4, 2000)

	if err := f.Erase(t.Context(), held, Action{}); err == nil || err.Error() != string(LeftHeld) {
		t.Errorf("erasing a held message: %v", err)
	}
	f.ok(f.Erase(t.Context(), entry.ID, Action{Actor: "privacy"}))
	for id, body := range neighbours {
		f.wantBody(id, body)
	}
	if actions, err := f.Actions(t.Context(), ActionFilter{Verb: VerbErase}, 9); err != nil || len(actions) != 2 || f.get(entry.ID).Content.Stored() {
		t.Errorf("actions: %v, %v", actions, err)
	}
	f.ok(f.Close())
	data, err := os.ReadFile(filepath.Join(f.dir, FileName))
	if f.ok(err); bytes.Contains(data, secret[:32]) || bytes.Contains(data, noise(2, 132)[100:]) || !bytes.Contains(data, noise(1, 132)[100:]) {
		t.Error("the file has the erased bytes, or this test cannot see stored ones")
	}
}

func TestNoContentForChosenExchanges(t *testing.T) {
	t.Parallel()
	l, err := Open(t.Context(), t.TempDir(), Options{NoContent: pattern.List{{Name: pattern.Glob{"ord", ""}}}})
	f := &fixture{Ledger: l, t: t}
	f.ok(err)
	defer l.Close()
	observed, held, other := f.published("a"), f.published("b"), f.published("c")
	other.Envelope.Exchange = ""
	f.Record(observed, other)
	f.ok(f.Commit(t.Context(), held))
	if ref := f.get(observed.ID).Content; ref.Stored() || ref.BodySize != len(observed.Content.Body) {
		t.Errorf("content: %+v", ref)
	}
	f.wantBody(held.ID, held.Content.Body)
	f.wantBody(other.ID, other.Content.Body)
}

func TestRestoredBackupIsWholeAndPaused(t *testing.T) {
	t.Parallel()
	f := newFileFixture(t)
	waiting := f.published("waiting")
	waiting.Envelope.Accepted, waiting.Event = true, message.Event{}
	f.ok(f.Commit(t.Context(), waiting))
	var selection Selection
	dead := f.get(f.dead("dead", "boom"))
	selection.Add(dead, dead.Summary.Lead())
	job, err := f.StartJob(t.Context(), NewJob{Action: Action{Verb: VerbReplay}, Selection: &selection, Approve: func(*Job) error { return nil }}, nil)
	f.ok(err)

	path := filepath.Join(t.TempDir(), FileName)
	f.ok(Backup(t.Context(), f.dir, path, Action{Actor: "nightly"}))
	if err := Backup(t.Context(), f.dir, path, Action{}); err == nil || !strings.Contains(err.Error(), "exists") {
		t.Errorf("backing up over a file: %v", err)
	}
	if at, err := f.LastBackup(t.Context()); err != nil || at == 0 {
		t.Errorf("LastBackup = %v, %v", at, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}

	restored := openFixture(t, filepath.Dir(path))
	restored.wantBody(waiting.ID, waiting.Content.Body)
	if leg := restored.get(waiting.ID).Summary.Lead(); leg.State != message.StateDead || !leg.Held || !leg.MaybeDuplicate {
		t.Errorf("the waiting message is %+v", leg)
	}
	backlogs, err := restored.Backlogs(t.Context())
	f.ok(err)
	gaps, err := restored.Gaps(t.Context(), 0)
	f.ok(err)
	if job, err = restored.Job(t.Context(), job.ID); err != nil || job.State != JobPaused || len(backlogs) > 0 || len(gaps) != 1 {
		t.Errorf("job %+v, %v; backlogs %v; gaps %v", job, err, backlogs, gaps)
	}
}

func TestEraseReachesCopiesOfFoldedDeliveries(t *testing.T) {
	f := newFixture(t)
	publish := f.published("a")
	publish.Content.Body = []byte("card 4111-1111")
	f.Record(publish)
	for range 300 {
		delivery := f.event(publish.ID, message.Event{Kind: message.Redelivered, Queue: "q", Copy: &message.Copy{}})
		delivery.Content = publish.Content
		f.Record(delivery, f.event(publish.ID, message.Event{Kind: message.Requeued, Queue: "q"}))
	}
	f.ok(f.Erase(t.Context(), publish.ID, Action{Actor: "admin"}))
	rows, err := selectColumn[[]byte](t.Context(), f.reads, "SELECT data FROM tail")
	if f.ok(err); bytes.Contains(bytes.Join(rows, nil), publish.Content.Body) {
		t.Errorf("%d copies remain", bytes.Count(bytes.Join(rows, nil), publish.Content.Body))
	}
}
