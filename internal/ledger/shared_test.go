package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tracker/tracker/internal/ledger/postgres"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/postgresnode"
	"github.com/tracker/tracker/internal/testkit"
)

// newDatabase is for tests of several nodes, which are part of the run on PostgreSQL.
func newDatabase(t *testing.T) string {
	if !testkit.OnPostgres() {
		t.Skip("this is part of the run on PostgreSQL")
	}
	t.Parallel()
	return testkit.NewDatabase(t)
}

// node is a member of a shared ledger, whose way to the database can be cut.
type node struct {
	*fixture
	relay *testkit.Relay
}

func joinAs(t *testing.T, database string, options Options) node {
	t.Helper()
	through, err := url.Parse(database)
	testkit.OK(t, err)
	relay := testkit.NewRelay(t, through.Host)
	through.Host = relay.Addr()
	l, err := Open(t.Context(), through.String(), options)
	testkit.OK(t, err)
	t.Cleanup(func() {
		relay.Stall(false)
		relay.Refuse(false)
		_ = l.Close() // It may still be cut off.
	})
	return node{&fixture{l, t, database}, relay}
}

func join(t *testing.T, database, name string) node {
	t.Helper()
	return joinAs(t, database, Options{Member: Member{Name: name}})
}

func (n node) commit(entries ...Entry) {
	n.t.Helper()
	n.ok(n.Commit(n.t.Context(), entries...))
}

// accepted is a message that the node has promised to deliver.
func (n node) accepted(messageID string, sent bool) Entry {
	entry := n.published(messageID)
	if entry.Envelope.Accepted, entry.Envelope.Sender = true, n.Node(); !sent {
		entry.Event = message.Event{}
	}
	return entry
}

func (n node) take() (ids []message.ID) {
	n.t.Helper()
	sends, err := n.Take(n.t.Context(), Take{VHost: "/", Below: n.NextNumber(), Legs: 100, Bytes: 1 << 20})
	n.ok(err)
	for _, send := range sends {
		ids = append(ids, send.ID)
	}
	return ids
}

func (n node) replay(id message.ID) {
	n.t.Helper()
	item, selection := n.get(id), &Selection{}
	selection.Add(item, item.Summary.Lead())
	_, err := n.StartJob(n.t.Context(), NewJob{Action: Action{Verb: VerbReplay}, Selection: selection, First: 1, Approve: func(*Job) error { return nil }},
		func(*Job, *Item, *message.Leg) (message.Event, bool) {
			return message.Event{Kind: message.Replayed}, true
		})
	n.ok(err)
}

func (n node) wantLead(id message.ID, state message.State, held bool) {
	n.t.Helper()
	if item := n.get(id); item.Summary.Lead().State != state || item.Summary.Held() != held {
		n.t.Fatalf("it is %s, held %t, and should be %s, held %t: %+v", item.Summary.Lead().State, item.Summary.Held(), state, held, item.Events)
	}
}

func TestSchemasAgree(t *testing.T) {
	n, file := join(t, newDatabase(t), "a"), openFixture(t, t.TempDir())
	format, err := selectValue[int64](t.Context(), file.reads, "SELECT max(version_id) FROM goose_db_version")
	if n.ok(err); format != postgres.Format() {
		t.Errorf("SQLite's format is %d, and PostgreSQL's %d", format, postgres.Format())
	}
	want, err := selectColumn[string](t.Context(), file.reads, `
		SELECT t.name || ': ' || group_concat(c.name, ' ' ORDER BY c.name = 'intact', c.cid) FROM sqlite_schema t, pragma_table_xinfo(t.name) c
		WHERE t.type = 'table' AND c.name != 'sum' AND t.name NOT IN ('goose_db_version', 'sqlite_sequence', 'filler') GROUP BY t.name`)
	n.ok(err)
	got, err := selectColumn[string](t.Context(), n.reads, `
		SELECT table_name || ': ' || string_agg(column_name, ' ' ORDER BY ordinal_position) FROM information_schema.columns
		WHERE table_schema = current_schema() GROUP BY table_name`)
	n.ok(err)
	got = slices.DeleteFunc(got, func(table string) bool { return slices.Contains(nodeTables(), strings.Split(table, ":")[0]) })
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Error(diff)
	}
}

func TestNodesShareOneTimeline(t *testing.T) {
	database := newDatabase(t)
	var nodes []node
	for i, name := range []string{"a", "b", "c"} {
		shift := new(atomic.Int64)
		shift.Store(int64(i-1) * time.Hour.Microseconds())
		nodes = append(nodes, joinAs(t, database, Options{Member: Member{Name: name}, clockShift: shift}))
	}
	a, b, c := nodes[0], nodes[1], nodes[2]
	const odd = "bill\x00ing\xff'\\"
	var ids []message.ID
	for i := range 300 {
		publish := a.published(fmt.Sprint("order-", i))
		delivery := b.event(publish.ID, message.Event{Kind: message.Delivered, Queue: odd})
		delivery.Envelope = &message.Envelope{At: delivery.Event.At, VHost: "/"}
		b.Record(delivery, b.event(publish.ID, message.Event{Kind: message.Consumed, Queue: odd}))
		a.Record(publish, a.event(publish.ID, message.Event{Kind: message.Acked, Attempt: 1}))
		ids = append(ids, publish.ID)
	}
	a.ok(errors.Join(b.flushJournal(t.Context()), a.flushJournal(t.Context())))

	items := c.scan(Filter{State: message.StateConsumed, Queue: odd, Exchange: "orders"}, OldestFirst)
	for i, item := range items {
		if took := item.Summary.Lead().Since.Sub(item.At); item.ID != ids[i] || len(item.Events) != 4 || took.Abs() > time.Minute {
			t.Fatalf("number %d is %s, consumed after %s: %+v", i, item.MessageID, took, item.Events)
		}
	}
	if c.wantBody(ids[299], []byte(`{"order":"order-299"}`)); len(items) != len(ids) || c.count("aliases") != c.count("pages") {
		t.Errorf("%d are consumed, on %d pages with %d aliases", len(items), c.count("pages"), c.count("aliases"))
	}
	c.eventually("each node's clock is reported", func() bool {
		all := c.Nodes()
		return len(all) == 3 && all[0].Leader && all[0].Skew < -59*time.Minute && all[2].Self && all[2].Skew > 59*time.Minute
	})
	if !c.Owns(ids[0]) || c.Owns(message.NewID(c.Now(), message.Origin{1}, 200)) {
		t.Error("a node should know the others' ids, and no more")
	}
	c.ok(c.scrub(t.Context(), (*checker).checkAll))
	if report, err := c.Damage(t.Context()); err != nil || report.Places > 0 {
		t.Errorf("%+v, %v", report, err)
	}
}

func TestReplayIsFollowedAcrossNodes(t *testing.T) {
	database := newDatabase(t)
	leader, b, c := join(t, database, "a"), join(t, database, "b"), join(t, database, "c")
	publish := b.published("order")
	id := publish.ID
	on := func(n node, kind message.Kind, e message.Event) Entry {
		e.Kind, e.Queue = kind, "billing"
		return n.event(id, e)
	}
	captured := func() Entry { return on(leader, message.DeadLettered, message.Event{Source: "error"}) }
	sendReplay := func() {
		c.replay(id)
		if ids := c.take(); len(ids) != 0 || len(leader.take()) != 1 {
			t.Fatalf("only the leader sends a replay, and another node took %v", ids)
		}
	}
	// The consumer acks and publishes to an error queue. Its node's record of that is held up.
	b.commit(publish)
	heldUp := []Entry{on(c, message.Delivered, message.Event{}), on(c, message.Consumed, message.Event{})}
	heldUp[0].Event.At, heldUp[1].Event.At = heldUp[0].Event.At.Add(-time.Second), heldUp[1].Event.At.Add(-time.Second)
	leader.commit(captured())
	sendReplay()
	c.commit(heldUp...)
	b.wantLead(id, message.StatePending, true)

	leader.commit(on(leader, message.Acked, message.Event{Attempt: 1}))
	delivered, acked := on(b, message.Delivered, message.Event{}), on(b, message.Consumed, message.Event{})
	leader.commit(captured())
	leader.wantLead(id, message.StateDead, true)
	b.commit(delivered, acked)
	c.wantLead(id, message.StateDead, true)

	sendReplay()
	c.commit(on(c, message.Delivered, message.Event{}), on(c, message.Consumed, message.Event{}))
	leader.commit(on(leader, message.Acked, message.Event{Attempt: 2}))
	b.wantLead(id, message.StateConsumed, false)
}

func TestWhatANodeHasReadComesBeforeWhatItSees(t *testing.T) {
	database := newDatabase(t)
	a, b := join(t, database, "a"), join(t, database, "b")
	id := a.dead("order", "boom")
	version := a.Version(t.Context())
	b.eventually("the other node has read it", func() bool { return b.shared.readBy(b.Now()) >= version })
	b.commit(b.event(id, message.Event{Kind: message.Delivered, Queue: "billing"}), b.event(id, message.Event{Kind: message.Consumed, Queue: "billing"}))
	a.wantLead(id, message.StateConsumed, false)
}

func TestLeaderHandsOverAndIsPreferred(t *testing.T) {
	database := newDatabase(t)
	a, b := join(t, database, "a"), join(t, database, "b")
	var working, terms atomic.Int32
	var leading sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	defer leading.Wait()
	defer cancel()
	lead := func(n node) {
		leading.Go(func() {
			_ = n.Lead(ctx, func(ctx context.Context) error {
				if terms.Add(1); working.Add(1) > 1 {
					t.Error("two lead at once")
				}
				defer working.Add(-1)
				<-ctx.Done()
				// What a leader writes as it stops is still kept.
				if err := n.Audit(context.WithoutCancel(ctx), Action{Verb: VerbBackup}); err != nil {
					t.Error(err)
				}
				return nil
			})
		})
	}
	lead(a)
	lead(b)
	a.eventually("the first leads", func() bool { return terms.Load() == 1 && a.Leads() })
	preferred := joinAs(t, database, Options{Member: Member{Name: "serve", Priority: Preferred}})
	lead(preferred)
	a.eventually("the preferred one leads", func() bool { return terms.Load() >= 2 && preferred.Leads() })
	preferred.Resign()
	a.eventually("another leads", func() bool { return a.Leads() || b.Leads() })
	a.ok(preferred.Close())
	a.eventually("two are left", func() bool { return len(a.Nodes()) == 2 })
	if gaps, err := a.Gaps(t.Context(), 0); err != nil || len(gaps) != 0 {
		t.Errorf("%v, %v", gaps, err)
	}
}

func TestFrozenLeaderIsReplacedAndCanWriteNothing(t *testing.T) {
	database := newDatabase(t)
	old, next := join(t, database, "old"), join(t, database, "next")
	inFlight, waiting := old.accepted("in flight", true), old.accepted("waiting", false)
	old.commit(inFlight, waiting)
	if ids := next.take(); len(ids) != 0 {
		t.Fatalf("a node took another's messages: %v", ids)
	}
	var leaders context.Context
	old.ok(old.Lead(t.Context(), func(ctx context.Context) error { leaders = context.WithoutCancel(ctx); return nil }))

	// It freezes in a transaction, with the lock.
	number, thaw, frozen := old.Node(), make(chan struct{}), make(chan error, 1)
	go func() {
		frozen <- old.writeFolded(leaders, func(tx *txn) error {
			old.relay.Stall(true)
			<-thaw
			return tx.audit(Action{Verb: VerbKill})
		})
	}()
	var taken []message.ID
	next.eventually("the next leader has its messages", func() bool {
		if next.Leads() {
			taken = append(taken, next.take()...)
		}
		return len(taken) == 2
	})
	if gaps, err := next.Gaps(t.Context(), 0); err != nil || len(gaps) != 1 || gaps[0].Reason != gapSilence+", on the node old" || gaps[0].HadNoTraffic() || old.IsMember() {
		t.Errorf("%v, %v", gaps, err)
	}
	old.relay.Stall(false)
	close(thaw)
	if err := testkit.Receive(t, frozen); !errors.Is(err, ErrWrite) {
		t.Errorf("its transaction: %v", err)
	}

	old.eventually("it has joined again", func() bool {
		return old.Node() != number && old.IsMember() && old.Failure() == nil && old.Sync(t.Context()) == nil
	})
	if audit, commit := old.Audit(leaders, Action{Verb: VerbKill}), old.Commit(leaders, old.published("late")); !errors.Is(audit, ErrDeposed) || !errors.Is(commit, ErrDeposed) {
		t.Errorf("as the leader it got %v and %v", audit, commit)
	}
	if _ = old.ask(leaders, request{folded: true}); errors.Is(old.Failure(), ErrDeposed) {
		t.Error("a refusal of the old leader's work counts as a failure of the node")
	}
	old.commit(old.published("as any node"))
	if len(next.audited(VerbKill)) != 0 || len(next.scan(Filter{}, OldestFirst)) != 3 || old.Leads() || len(old.take()) != 0 {
		t.Errorf("it has written %v, and there are %d messages", next.audited(VerbKill), len(next.scan(Filter{}, OldestFirst)))
	}
}

func TestANodeStartsBesideOneThatFrozeWithTheLock(t *testing.T) {
	database := newDatabase(t)
	old := join(t, database, "old")
	locked, thaw, frozen := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		frozen <- old.write(t.Context(), func(*txn) error {
			old.relay.Stall(true)
			close(locked)
			<-thaw
			return nil
		})
	}()
	defer func() { old.relay.Cut(); close(thaw); <-frozen }()
	<-locked
	n := join(t, database, "new")
	n.eventually("it leads", n.Leads)
}

func TestANodeStartsAndRecordsDuringAnothersLongFold(t *testing.T) {
	database := newDatabase(t)
	busy := join(t, database, "busy")
	busy.ok(busy.write(t.Context(), func(*txn) error {
		n := join(t, database, "new")
		return n.Commit(t.Context(), n.published("order"))
	}))
	if items := busy.scan(Filter{}, OldestFirst); len(items) != 1 {
		t.Errorf("%d messages are recorded", len(items))
	}
}

func TestGapCoversAllThatDiesWithANode(t *testing.T) {
	t.Parallel()
	for _, successor := range []string{"n", "another name"} {
		t.Run(successor, func(t *testing.T) { gapCoversAllThatDies(t, successor) })
	}
}

func gapCoversAllThatDies(t *testing.T, successor string) {
	database := newDatabase(t)
	other, n := join(t, database, "other"), join(t, database, "n")
	db, err := connect(t.Context(), database)
	n.ok(err)
	defer db.Close()
	// Its commits fail while its beats go on. Then it is cut off, is removed, runs on, and never comes back.
	_, err = db.ExecContext(t.Context(), "ALTER TABLE journal ADD CHECK (false) NOT VALID")
	n.ok(err)
	first := n.published("before its last beat")
	n.Record(first)
	other.eventually("later beats", func() bool { return other.Nodes()[len(other.Nodes())-1].SeenAt > first.Event.At.Add(2*gapMargin) })
	n.relay.Refuse(true)
	n.relay.Cut()
	other.eventually("its removal", func() bool { return len(other.Nodes()) == 1 })
	last := other.Now()

	replaced := join(t, database, successor).Now()
	join(t, database, "one more")
	gaps, err := other.Gaps(t.Context(), 0)
	if !slices.ContainsFunc(gaps, func(g Gap) bool { return g.From <= first.Event.At && g.To >= last && g.To <= replaced }) {
		t.Errorf("no gap lasts from %d to %d, and ends by %d: %v, %v", first.Event.At, last, replaced, gaps, err)
	}
}

func TestALedgerFromADumpSendsNothingByItself(t *testing.T) {
	database, restored := newDatabase(t), testkit.NewDatabase(t)
	original := join(t, database, "a")
	if testkit.Must(postgres.Examine(t.Context(), database)).Pooled {
		t.Skip("pg_dump leaves its settings on a pooler's connections")
	}
	waiting := original.accepted("waiting", false)
	original.commit(waiting)
	original.ok(original.Close())
	original.ok(postgresnode.DumpInto(t.Context(), database, restored))

	n := join(t, restored, "a")
	n.wantLead(waiting.ID, message.StateDead, true)
	if gaps, err := n.Gaps(t.Context(), 0); len(gaps) != 1 || gaps[0].Reason != gapRestore || len(n.take()) > 0 {
		t.Errorf("it sends, or its gaps are %v, %v", gaps, err)
	}
	if gaps, err := join(t, database, "a").Gaps(t.Context(), 0); len(gaps) > 0 || err != nil {
		t.Errorf("the original has the gaps %v, %v", gaps, err)
	}
}

func TestANodeThatIsReplacedAtOnceLeavesAShortGap(t *testing.T) {
	database := newDatabase(t)
	old := join(t, database, "n")
	old.relay.Refuse(true)
	old.relay.Cut()
	next := join(t, database, "n")
	next.eventually("the removal", func() bool { return len(next.Nodes()) == 1 })
	removed := next.Now()
	join(t, database, "n")
	if gaps, err := next.Gaps(t.Context(), 0); len(gaps) != 1 || gaps[0].To > removed {
		t.Errorf("the gap should end by %d: %v, %v", removed, gaps, err)
	}
}

func TestUnansweredCommitCountsOnce(t *testing.T) {
	database := newDatabase(t)
	other, n := join(t, database, "other"), join(t, database, "n")
	// cutAfter loses the answer to a commit that has some text, once the other node can see its effect.
	cutAfter := func(cue string, write func() error, seen func() bool) {
		t.Helper()
		n.relay.WithholdFrom([]byte(cue))
		result := make(chan error, 1)
		go func() { result <- write() }()
		other.eventually("the commit", seen)
		n.relay.Refuse(true)
		n.relay.Cut()
		n.relay.Withhold(false)
		// Until the node knows that, another commit could be sent on a dead connection, and be in doubt too.
		n.eventually("the outage", func() bool { return n.IsAway() && n.Failure() != nil })
		if err := n.Commit(t.Context(), n.published("refused")); !errors.Is(err, ErrWrite) || len(result) > 0 {
			t.Fatalf("while in doubt, another commit gave %v, and %d have been answered", err, len(result))
		}
		n.Record(n.published("observed " + cue))
		n.relay.Refuse(false)
		n.ok(testkit.Receive(t, result))
		n.eventually("it has recovered", func() bool { return n.Failure() == nil && n.Sync(t.Context()) == nil })
	}
	n.ok(errors.Join(n.Import(t.Context(), Action{Verb: VerbImport}, []Entry{n.published("first")}), n.Audit(t.Context(), Action{Verb: VerbImport})))
	cutAfter("in doubt", func() error {
		return n.commitWith(t.Context(), []Entry{n.published("held")}, func(tx *txn) error {
			return tx.exec("INSERT INTO notices (at, vhost, actor, text) VALUES (0, '', '', ?)", "in doubt")
		})
	}, func() bool { return other.count("notices WHERE at = 0") == 1 })
	cutAfter("a claim", func() error {
		return n.write(t.Context(), func(tx *txn) error {
			return tx.exec("INSERT INTO notices (at, vhost, actor, text) VALUES (0, '', '', ?)", "a claim")
		})
	}, func() bool { return other.count("notices WHERE at = 0") == 2 })

	var got []string
	for _, item := range other.scan(Filter{}, OldestFirst) {
		got = append(got, item.MessageID)
	}
	if diff := cmp.Diff([]string{"first", "held", "observed in doubt", "observed a claim"}, got); diff != "" || other.count("notices WHERE at = 0") != 2 {
		t.Error(diff, other.count("notices WHERE at = 0"))
	}
}

func TestRetentionLosesNothingThatOtherNodesHold(t *testing.T) {
	database := newDatabase(t)
	nodes := []node{join(t, database, "a"), join(t, database, "b"), join(t, database, "c")}
	held, done := make([][]message.ID, len(nodes)), make(chan struct{})
	var writing, sweeping sync.WaitGroup
	for i, n := range nodes {
		writing.Go(func() {
			for range 40 {
				entry := n.accepted("", false)
				entry.Content.Body = noise(int(entry.ID.Seq()), 3000)
				if n.Commit(t.Context(), entry) == nil {
					held[i] = append(held[i], entry.ID)
				}
			}
		})
	}
	sweeping.Go(func() {
		for s := (sweeper{Ledger: nodes[0].Ledger}); ; {
			select {
			case <-done:
				return
			default:
				_, _ = s.dropSomeBlocks(t.Context(), s.recent(time.Nanosecond), apartFrom)
			}
		}
	})
	writing.Wait()
	nodes[0].eventually("some blocks have gone", func() bool { return nodes[0].count("kept") > 0 })
	close(done)
	sweeping.Wait()
	for i, n := range nodes {
		for _, id := range held[i] {
			nodes[2-i].wantBody(id, noise(int(id.Seq()), 3000))
		}
		if len(held[i]) == 0 || !slices.Equal(n.take(), held[i]) {
			t.Errorf("node %d did not get its own %d messages to send, in order", i, len(held[i]))
		}
	}
}

func TestNewerSchemaStopsANode(t *testing.T) {
	database := newDatabase(t)
	n := join(t, database, "a")
	db, err := connect(t.Context(), database)
	n.ok(err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "UPDATE tracker_format SET format = format + 1")
	n.ok(err)
	if _, err := Open(t.Context(), database, Options{}); !errors.Is(err, ErrNewer) {
		t.Errorf("Open: %v", err)
	}
	if err := n.Commit(t.Context(), n.published("")); !errors.Is(err, ErrNewer) {
		t.Errorf("Commit: %v", err)
	}
	n.eventually("it has stopped leading", func() bool { return !n.Leads() && errors.Is(n.Failure(), ErrNewer) })
}

func TestCommitsAreSynchronousWhateverTheDefault(t *testing.T) {
	database := newDatabase(t)
	testkit.OK(t, postgresnode.Exec(t.Context(), database, "ALTER DATABASE "+testkit.Must(url.Parse(database)).Path[1:]+" SET synchronous_commit = off"))
	n := join(t, database, "a")
	setting := func(tx *txn) error {
		if value, err := selectValue[sql.NullString](t.Context(), tx, "SELECT current_setting('synchronous_commit')"); err != nil || value.String != "on" {
			return fmt.Errorf("synchronous_commit is %q: %w", value.String, err)
		}
		return nil
	}
	n.ok(errors.Join(n.write(t.Context(), setting), n.commitWith(t.Context(), nil, setting)))
}

func TestMistakesInTheURLAreNamedWithoutItsSecret(t *testing.T) {
	t.Parallel()
	for _, location := range []string{"postgres://tracker:123/s3cret@127.0.0.1/db", "postgres://tracker:s3cret%@127.0.0.1/db", "postgres://tracker:s3cret@127.0.0.1:port/db"} {
		if _, err := Describe(location); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v", location, err)
		}
	}
}

func TestManyFacetsKeepTheirNumbersAsNodesTakeTurns(t *testing.T) {
	database := newDatabase(t)
	nodes := []node{join(t, database, "a"), join(t, database, "b")}
	const queues, turns = 3 * fewFacets, 4
	for turn := range turns {
		n := nodes[turn%2]
		for queue := range queues {
			publish := n.published("")
			n.Record(publish, n.event(publish.ID, message.Event{Kind: message.DeadLettered, Queue: fmt.Sprint("queue-", queue), Source: "dlq"}))
		}
		n.ok(n.Sync(t.Context()))
	}
	n := nodes[0]
	if dead := n.scan(Filter{State: message.StateDead, Queue: "queue-70"}, OldestFirst); len(dead) != turns || n.count("facets WHERE facet > (SELECT count(*) FROM facets)") > 0 {
		t.Errorf("%d are dead in one queue, and there are %d facets", len(dead), n.count("facets"))
	}
}

func TestALongJournalIsFoldedInTurnsBeforeTheWorkThatAwaitsIt(t *testing.T) {
	n := join(t, newDatabase(t), "a")
	entries := make([]Entry, 5*foldedAtOnce/2/maxText)
	for i := range entries {
		entries[i] = n.published(fmt.Sprint(i))
		entries[i].Event.Actor = strings.Repeat("a", maxText)
	}
	n.commit(entries...)
	var left []int
	n.ok(n.writeFolded(t.Context(), func(tx *txn) error {
		rows, err := selectValue[int](t.Context(), tx, "SELECT count(*) FROM journal")
		left = append(left, rows)
		return err
	}))
	items, turns := n.scan(Filter{}, OldestFirst), map[message.Version]bool{}
	for _, item := range items {
		turns[item.Recorded] = true
	}
	if !slices.Equal(left, []int{0}) || len(items) != len(entries) || len(turns) < 3 {
		t.Errorf("the work saw %v rows unfolded; %d of %d messages were folded, in %d turns", left, len(items), len(entries), len(turns))
	}
}
