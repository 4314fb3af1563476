package ledger

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

// specimen is a ledger, as a crash left it, with something in every kind of storage.
type specimen struct {
	file   []byte
	bodies map[message.ID][]byte
	// listing is what it gives when whole.
	listing map[string]bool
	dead    int
}

func newSpecimen(t *testing.T) *specimen {
	f, s := newFileFixture(t), &specimen{bodies: map[message.ID][]byte{}}
	add := func(n int, last message.Event) []Entry {
		entry := f.published(fmt.Sprint("order-", n))
		if entry.Content.Body = fmt.Appendf(nil, `{"amount":1000.00,"note":"%x"}`, noise(n, 150)); n%50 == 1 {
			entry.ID = message.NewID(entry.Event.At, message.Origin{1}, message.Seq(n))
		}
		s.bodies[entry.ID], last.Queue = entry.Content.Body, "billing"
		return []Entry{entry, f.event(entry.ID, last)}
	}
	// Where a foreign id is placed, and how contents are cut into rows, depend on when the writer folds.
	record := func(from, to int) {
		f.inOneFold(func() {
			for n := from; n < to; n++ {
				if n%10 == 1 {
					s.dead++
					f.Record(add(n, message.Event{Kind: message.DeadLettered, Source: "dlq", Reason: "card declined"})...)
				} else {
					f.Record(add(n, message.Event{Kind: message.Consumed})...)
				}
			}
		})
	}
	record(0, 251)
	f.ok((&sweeper{Ledger: f.Ledger}).dropBlocks(t.Context(), f.fromNow()))
	record(251, 600)
	var selection Selection
	for _, item := range f.scan(Filter{State: message.StateDead}, OldestFirst)[:3] {
		selection.Add(item, item.Summary.Lead())
	}
	_, err := f.StartJob(t.Context(), NewJob{Action: Action{Verb: VerbKill, Actor: "on-call"}, Selection: &selection, First: 1, Approve: func(*Job) error { return nil }},
		func(*Job, *Item, *message.Leg) (message.Event, bool) {
			return message.Event{Kind: message.Killed}, true
		})
	f.ok(err)
	s.dead--
	dir := f.crashCopy(add(1000, message.Event{Kind: message.Consumed})...)
	f.change(dir, "VACUUM")
	s.file, err = os.ReadFile(filepath.Join(dir, FileName))
	f.ok(err)
	s.listing = s.read(openFixture(t, dir))
	return s
}

func (f *fixture) change(dir, statement string) {
	f.t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(dir, FileName))
	f.ok(err)
	_, err = db.ExecContext(f.t.Context(), statement)
	f.ok(errors.Join(err, db.Close()))
}

// read reads a ledger in every way, and lists what it gives. It fails if any content is altered.
func (s *specimen) read(f *fixture) map[string]bool {
	ctx, listing, contents := f.t.Context(), map[string]bool{}, f.ContentReader()
	for name, filter := range map[string]Filter{
		"all": {}, "dead": {State: message.StateDead, Queue: "billing", Cause: "card declined"}, "key": {MessageID: "order-301"},
		"since": {Since: 1, Queue: "billing"},
	} {
		for item, err := range f.Scan(ctx, filter, OldestFirst) {
			if err != nil {
				break
			}
			content, err := contents.Read(ctx, item.Content)
			if err == nil && !bytes.Equal(content.Body, s.bodies[item.ID]) {
				f.t.Errorf("%s is given out altered: %s", item.ID, content.Body)
			}
			listing[fmt.Sprintln(name, item.ID, item.MessageID, item.Summary.State(), item.Summary.Held(), item.Summary.Lead().Reason)] = true
			listing[fmt.Sprintln("content", item.ID)] = err == nil
			if item.ID.Origin() == (message.Origin{1}) {
				_, err := f.Get(ctx, item.ID)
				listing[fmt.Sprintln("id", item.ID)] = err == nil
			}
		}
	}
	jobs, _ := f.Jobs(ctx, ActionFilter{}, 9)
	for _, job := range jobs {
		listing[fmt.Sprintln("job", job.Action, job.Total, job.Started, job.Terms)] = true
		for leg, err := range f.AuditedLegs(ctx, job.ID) {
			listing[fmt.Sprintln("audited", leg)] = err == nil
		}
	}
	return listing
}

// missing counts what a ledger no longer gives. It fails if it gives anything new.
func (s *specimen) missing(f *fixture) (n int) {
	listing := s.read(f)
	for line, given := range listing {
		if given && !s.listing[line] {
			f.t.Errorf("it gives what it never held: %s", line)
		}
	}
	for line := range s.listing {
		if !listing[line] {
			n++
		}
	}
	return n
}

// flipped writes the file with some bits of one byte flipped.
func (s *specimen) flipped(t *testing.T, at int, bits byte) (dir string) {
	file, dir := bytes.Clone(s.file), t.TempDir()
	file[at] ^= bits
	if err := os.WriteFile(filepath.Join(dir, FileName), file, 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// within finds, in the file, the bytes that a query selects.
func (s *specimen) within(t *testing.T, query string) int {
	selected := func(dir string) []byte {
		db, err := sql.Open("sqlite", filepath.Join(dir, FileName))
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		data, _ := selectValue[[]byte](t.Context(), db, query) // An error shows as a difference.
		return data
	}
	data := selected(s.flipped(t, 0, 0))
	// Free space may hold an old copy of them.
	for at := range s.file {
		if len(data) > 0 && bytes.HasPrefix(s.file[at:], data) && !bytes.Equal(data, selected(s.flipped(t, at+len(data)/2, 1))) {
			return at + len(data)/2
		}
	}
	t.Fatalf("%s gives %q, which is not in the file", query, data)
	return 0
}

func TestDamageToOneRowAffectsOnlyItsMessages(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	for name, c := range map[string]struct {
		query, names string
		// least and most bound the messages that are lost.
		least, most int
	}{
		"a page":          {"SELECT substr(data, 200, 40) FROM pages WHERE page = 2", "11 failures recovered", 100, 115},
		"a block":         {"SELECT substr(data, 200, 40) FROM blocks LIMIT 1", `message id "order-3`, 100, 200},
		"the tail":        {"SELECT substr(data, -100, 40) FROM tail ORDER BY start DESC LIMIT 1", `"order-1000"`, 1, 1},
		"a kept content":  {"SELECT substr(data, 50, 40) FROM kept LIMIT 1", `"order-0"`, 1, 1},
		"the journal":     {"SELECT substr(entries, 1, 40) FROM journal", "journal", 0, 0},
		"a failure":       {"SELECT substr(data, -12) FROM failures ORDER BY length(data) DESC LIMIT 1", "failures", 0, 0},
		"a failure block": {"SELECT substr(data, -12) FROM failure_blocks WHERE block >= 3 << 10 LIMIT 1", "another copy has taken its place", 0, 0},
		"the keys":        {"SELECT substr(data, 1, 24) FROM keys LIMIT 1", "keys", 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			dir := s.flipped(t, s.within(t, c.query), 1)
			if err := Verify(t.Context(), filepath.Join(dir, FileName)); !errors.Is(err, ErrDamaged) {
				t.Errorf("Verify: %v", err)
			}
			f := openFixture(t, dir)
			s.missing(f)
			if dead := f.scan(Filter{State: message.StateDead}, OldestFirst); len(dead) != s.dead {
				t.Errorf("%d of %d dead are listed", len(dead), s.dead)
			}
			f.ok(f.scrub(t.Context(), (*checker).checkAll))
			f.ok(f.mendSuspects(t.Context()))
			report, err := f.Damage(t.Context())
			if f.ok(err); report.Messages < c.least || report.Messages > c.most || !strings.Contains(fmt.Sprint(report.Listed), c.names) {
				t.Errorf("the report is %.2000s", fmt.Sprint(report.String(), report.Listed))
			}
			if missing := s.missing(f); missing > 3*c.most+3 || c.most == 0 && name != "the journal" && missing > 0 {
				t.Errorf("%d lines are missing", missing)
			}
			for _, item := range f.scan(Filter{State: message.StateDead}, OldestFirst) {
				f.wantBody(item.ID, s.bodies[item.ID])
			}

			// What has been set aside does not keep a backup from counting, and is reported until it is accepted.
			f.ok(Backup(t.Context(), dir, filepath.Join(t.TempDir(), FileName), Action{}))
			if report, err := Check(t.Context(), filepath.Join(dir, FileName)); err != nil || report.Places == 0 {
				t.Errorf("Check: %v, %v", report, err)
			}
			_, err = AcceptDamage(t.Context(), dir, Action{Actor: "admin"})
			f.ok(err)
			if report, err := Check(t.Context(), filepath.Join(dir, FileName)); err != nil || report.Places > 0 {
				t.Errorf("Check of what was accepted: %v, %v", report.Listed, err)
			}

			f.get(f.dead("written later", "boom"))
			f.ok((&sweeper{Ledger: f.Ledger}).expire(t.Context(), Retention{Age: 1, FailureAge: 1}))
			// The page that a job waits on stays whole.
			if states := f.states(); states[message.StateConsumed] >= pageSize || states[message.StateDead] < s.dead || f.count("blocks") > 0 {
				t.Errorf("retention left %v", states)
			}
		})
	}
}

func TestDamagedIndexRowsAreRebuilt(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	for _, statement := range []string{
		"UPDATE postings SET page = 77 WHERE page = 2", "DELETE FROM postings WHERE page = 2", "UPDATE facets SET queue = 'billinh'",
		"UPDATE facets SET n = n + 1", "UPDATE spans SET last_at = 0", "DELETE FROM aliases", "DELETE FROM failures",
	} {
		f := &fixture{t: t, dir: s.flipped(t, 0, 0)}
		f.change(f.dir, statement)
		if err := Verify(t.Context(), filepath.Join(f.dir, FileName)); !errors.Is(err, ErrDamaged) {
			t.Errorf("after %s, Verify gives %v", statement, err)
		}
		f = openFixture(t, f.dir)
		f.ok(f.indexFailures(t.Context()))
		f.ok(f.scrub(t.Context(), (*checker).checkAll))
		if missing, states := s.missing(f), f.states(); missing > 0 || states[message.StateDead] != s.dead {
			t.Errorf("after %s, %d lines are missing, and the counts are %v", statement, missing, states)
		}
	}
}

// SQLite opens and reads such a file, and fails only when it writes.
func TestDamageToTheSchemaIsFound(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	for _, name := range []string{"journal", "gaps", "captures"} {
		at := s.within(t, "SELECT CAST(substr(sql, instr(sql, 'INTEGER AS ('), 40) AS BLOB) FROM sqlite_schema WHERE name = '"+name+"'")
		dir := s.flipped(t, at, 1)
		if err := Verify(t.Context(), filepath.Join(dir, FileName)); !errors.Is(err, ErrDamaged) {
			t.Errorf("with the table %s changed, Verify gives %v", name, err)
		}
		s.survive(t, dir)
	}
}

// TRACKER_TEST_SEEDS sets the number of places.
func TestDamageAtRandomPlaces(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.Atoi(os.Getenv("TRACKER_TEST_SEEDS"))
	if err != nil {
		seeds = 25
	}
	s := newSpecimen(t)
	for seed := range seeds {
		random := rand.New(rand.NewPCG(uint64(seed), 12))
		// Most of a small file is zeros that nothing reads, and little of it is the structure at the start of each of SQLite's pages.
		at := random.IntN(len(s.file))
		for s.file[at] == 0 {
			at = random.IntN(len(s.file))
		}
		if seed%5 == 0 {
			at = at/4096*4096 + random.IntN(12)
		}
		bits := byte(1 + random.IntN(255))
		t.Run(fmt.Sprintf("seed %d", seed), func(t *testing.T) { s.survive(t, s.flipped(t, at, bits)) })
	}
}

func (s *specimen) survive(t *testing.T, dir string) {
	verdict := Verify(t.Context(), filepath.Join(dir, FileName))
	l, err := Open(t.Context(), dir, Options{})
	if err != nil {
		if verdict == nil || !strings.Contains(err.Error(), "restore a backup") || !errors.Is(err, errUnopenable) {
			t.Fatalf("Open: %v\nVerify: %v", err, verdict)
		}
		return
	}
	f := &fixture{Ledger: l, t: t, dir: dir}
	if missing := s.missing(f); missing > 0 && verdict == nil {
		t.Errorf("%d lines are missing, and Verify passes", missing)
	}
	_, capturesErr := f.Captures(t.Context())
	_, jobsErr := f.OpenJobs(t.Context())
	_, damageErr := f.Damage(t.Context())
	entry := f.published("written later")
	writeErr := errors.Join(f.Commit(t.Context(), entry), f.Sync(t.Context()), f.Close())
	f.ok(errors.Join(capturesErr, jobsErr, damageErr))
	if writeErr == nil {
		return
	}
	if verdict == nil || !strings.Contains(writeErr.Error(), "--salvage") {
		t.Fatalf("it cannot write: %v\nVerify: %v", writeErr, verdict)
	}
	if _, err = Salvage(t.Context(), dir, Action{}); errors.Is(err, errUnopenable) {
		return
	}
	f.ok(err)
	f = openFixture(t, dir)
	f.ok(f.scrub(t.Context(), (*checker).checkAll))
	s.bodies[entry.ID] = entry.Content.Body
	s.read(f)
	f.get(f.dead("written after the salvage", "boom"))
}

func TestSalvageGoesRoundABrokenPartOfTheFile(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	at := s.within(t, "SELECT substr(data, 50, 40) FROM kept LIMIT 1 OFFSET 100") / 4096 * 4096
	f := &fixture{t: t, dir: s.flipped(t, at, 0xff)}
	kept, err := Salvage(t.Context(), f.dir, Action{Actor: "admin"})
	f.ok(err)
	if err := Verify(t.Context(), kept); !errors.Is(err, ErrDamaged) {
		t.Errorf("the file that was kept: %v", err)
	}
	f = openFixture(t, f.dir)
	f.ok(f.scrub(t.Context(), (*checker).checkAll))
	report, err := f.Damage(t.Context())
	if f.ok(err); report.Messages == 0 || report.Messages > 25 || s.missing(f) != report.Messages {
		t.Errorf("%d lines are missing, and %s", s.missing(f), &report)
	}
	f.ok(Verify(t.Context(), filepath.Join(f.dir, FileName)))
}

// A new table needs the columns sum and intact, as migration 10 writes them, or a check of its own and a place in this list.
func TestEveryTableIsChecked(t *testing.T) {
	t.Parallel()
	const want = "blocks continuity facets failure_blocks failures filler goose_db_version kept pages postings rollup_changes rollup_digests rollups spans sqlite_sequence tail"
	got, err := selectValue[string](t.Context(), newFileFixture(t).reads, `SELECT group_concat(name, ' ' ORDER BY name) FROM sqlite_schema t
		WHERE type = 'table' AND NOT EXISTS (SELECT 1 FROM pragma_table_xinfo(t.name) WHERE name = 'intact')`)
	if got != want {
		t.Errorf("the tables without row checksums are %s, %v", got, err)
	}
}
