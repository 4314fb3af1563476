package ledger

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/ledger/postgres"
	"github.com/tracker/tracker/internal/message"
)

// A ledger in PostgreSQL is shared by any number of nodes. Each appends to the journal by itself. Whatever changes the
// projection locks the row of the table ledger, so that there is still one writer at a time: mostly the leader, which folds,
// and now and then another node, for an operator's act or to read what has just been recorded.

const (
	// readLimit and writeLimit bound one round trip. A commit waits for a synchronous standby, which may be gone.
	readLimit  = 30 * time.Second
	writeLimit = 10 * time.Second
	// sharedTail is where the tail stands. Nodes write whole blocks, so it stays empty.
	sharedTail = apartFrom - blockSize

	// MaxConnections is the most that a node opens: two pools, two writers, those for credentials, and one for a backup.
	MaxConnections = 2*(maxReaders+1) + 2 + accessConnections + 1
	// LeastPooled is what a node needs behind a pooler: each writer may use a second during its transaction, and beats must go on.
	LeastPooled = 6
)

// IsDatabase reports whether a ledger's location is a PostgreSQL URL, and not a data folder.
func IsDatabase(location string) bool { return postgres.IsURL(location) }

// Describe names a ledger's location without its secrets. It fails for a URL that cannot be used.
func Describe(location string) (string, error) {
	if IsDatabase(location) {
		return postgres.Describe(location)
	}
	// A path loses one of the slashes. Taken for a folder, a mistyped URL would put its password in that folder's name, and in logs.
	if regexp.MustCompile(`(?i)\w://|postgres\w*:[/\\]|:[/\\][^/\\]*:[^/\\]*@|\bpassword=`).MatchString(location) {
		return "", errors.New("what was given as a folder looks like a database's address; a database is given as the ledger, with a URL that starts with postgres://")
	}
	return location, nil
}

// Exists reports whether there is a ledger in a folder or database.
func Exists(ctx context.Context, location string) (bool, error) {
	if !IsDatabase(location) {
		_, err := os.Stat(filepath.Join(location, FileName))
		return !errors.Is(err, fs.ErrNotExist), nil
	}
	_, err := postgres.Connect(ctx, location, postgres.Refuse)
	if errors.Is(err, postgres.ErrNoLedger) {
		return false, nil
	}
	return err == nil, err
}

// IsShared reports whether other nodes may have the ledger open too.
func (l *Ledger) IsShared() bool { return l.shared != nil }

// Identity tells the ledger from others. A copy has the same.
func (l *Ledger) Identity() string { return hex.EncodeToString(l.origin[:]) }

// IsAway reports whether the ledger's database is out of reach, so that nothing can be read either.
func (l *Ledger) IsAway() bool { return l.shared != nil && !l.shared.database.IsReachable() }

// sharing is a node's part in a shared ledger.
type sharing struct {
	database *postgres.Database
	// control is for statements that stand alone, and that must go on when all else fails. They wait for no disk.
	control *readPool
	writes  *sql.DB
	ids     idSource
	membership
	leadership
	board

	// flushes asks for what has been appended to be committed, and foldDue for a fold.
	flushes chan chan error
	foldDue chan struct{}
	// flushAsked passes on the number of the latest flush that another node has asked for.
	flushAsked chan int64
	// recorded is an instant before which all that was appended has been committed.
	recorded atomic.Int64

	// state guards the adoption of what other nodes have written. The folding writer holds it during a transaction.
	state    sync.Mutex
	rulesSum string
	version  atomic.Int64
	// settled is the versions that the node had read at two recent times, newest first.
	settled atomic.Pointer[[2]readVersion]
}

type readVersion struct {
	version message.Version
	at      message.Instant
}

// readBy is a version that the node had read before it saw an event. An event may be recorded some time after it was seen.
func (s *sharing) readBy(seen message.Instant) message.Version {
	if settled := s.settled.Load(); settled != nil {
		for _, read := range settled {
			if read.at <= seen {
				return max(read.version, 1)
			}
		}
	}
	return 1
}

func (l *Ledger) noteVersion() {
	read := [2]readVersion{{message.Version(l.shared.version.Load()), l.Now()}}
	if before := l.shared.settled.Load(); before != nil {
		read[1] = before[0]
	}
	l.shared.settled.Store(&read)
}

func (l *Ledger) openShared(ctx context.Context, url string, options Options) (err error) {
	s := &sharing{flushes: make(chan chan error), foldDue: make(chan struct{}, 1), flushAsked: make(chan int64)}
	if s.database, err = postgres.Connect(ctx, url, postgres.Create); err != nil {
		return err
	}
	l.shared, l.reads = s, newReadPool(s.database.OpenWatched(readLimit))
	s.control, s.writes = newReadPool(s.database.OpenUnsynced()), s.database.OpenWatched(writeLimit)
	s.control.heedsContext = true
	_, _ = rand.Read(s.ids.origin[:]) // It never fails.
	s.self, s.tokens, s.wake, s.ids.next = options.Member, bytes.Join(options.Tokens, nil), make(chan struct{}, 1), pageSize
	// No id of the ledger's own origin is issued here, so an empty position is never one's.
	l.startedAt = math.MaxInt64

	journal := &writer{Ledger: l, tx: &txn{ledger: l, lane: &lane{number: journalLane}}}
	folds := &writer{Ledger: l, tx: &txn{ledger: l, lane: &lane{number: foldLane}}}
	release := func() error {
		return errors.Join(journal.tx.close(), folds.tx.close(), l.reads.Close(), s.control.Close(), s.writes.Close())
	}
	if err := folds.start(ctx); err != nil {
		l.leave(false)
		return errors.Join(fmt.Errorf("open the ledger in %s: %w", s.database, err), release())
	}

	var lastWrite error
	journaling := make(chan struct{})
	go func() {
		defer close(journaling)
		lastWrite = journal.runJournal()
	}()
	go func() {
		defer close(l.stopped)
		lastWrite = errors.Join(folds.runFolds(journaling), lastWrite)
	}()
	stopMembership, stopUpkeep := background(ctx, l.keepMembership), background(ctx, l.keepUp)
	stopHolds := background(ctx, l.keepHolds)
	l.close = sync.OnceValue(func() error {
		stopUpkeep()
		l.closeIntake()
		close(l.stop)
		<-l.stopped
		stopHolds()
		stopMembership()
		// A node that could not write its last is left for another to find, which records the gap.
		l.leave(lastWrite != nil)
		return errors.Join(lastWrite, release())
	})
	return nil
}

// background runs work until the function that it returns is called, which waits for it.
func background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() { cancel(); running.Wait() }
}

// start joins the other nodes, and leads if none does.
func (w *writer) start(ctx context.Context) error {
	var origin []byte
	var last, now message.Instant
	var prepared bool
	// A ledger that has come from a dump is a restored backup, as one of Tracker's own is.
	_, err := w.shared.control.ExecContext(ctx, `
		WITH moved AS (UPDATE counters SET n = 'ledger'::regclass::oid::bigint WHERE name = 'table' AND n != 'ledger'::regclass::oid::bigint RETURNING n)
		UPDATE ledger SET backup_at = greatest(clock, 1) WHERE EXISTS (SELECT FROM moved)`)
	if err != nil {
		return err
	}
	asked := w.clock.elapsed()
	err = w.shared.control.QueryRowContext(ctx,
		"SELECT origin, greatest(clock, (SELECT max(seen_at) FROM nodes)), "+databaseNow+", backup_at = 0 AND EXISTS (SELECT FROM tail) FROM ledger",
	).Scan(&origin, &last, &now, &prepared)
	if err != nil {
		return err
	}
	copy(w.origin[:], origin)
	w.clock.correct(asked, now)
	state, err := readSharedState(ctx, w.reads)
	if w.shared.rulesSum = state.rulesSum; err != nil {
		return err
	}
	if err := errors.Join(w.startClock(ctx, w.reads, last), w.gathering.load(ctx, w.reads), w.join(ctx), w.loadOrigins(ctx, w.reads)); err != nil {
		return err
	}
	// Another node may have the lock for a long time, or have frozen with it, so a start takes it only if it must.
	if prepared {
		w.restore, err = loadRestore(ctx, w.reads, restore{message.Seq(state.nextSeq), w.Now()})
	} else {
		err = w.prepare(ctx)
	}
	if err != nil {
		return err
	}
	w.ReadPosts(ctx)
	return w.poll(ctx, true)
}

// prepare readies a ledger that is new, or has been restored.
func (w *writer) prepare(ctx context.Context) error {
	stopBeats := background(ctx, func(ctx context.Context) {
		for pause(ctx, beatEvery); ctx.Err() == nil; pause(ctx, beatEvery) {
			limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), controlLimit)
			_ = w.beat(limited) // The transaction meets the same failure.
			cancel()
		}
	})
	defer stopBeats()
	return w.serve(request{folded: true, work: func(tx *txn) error {
		backupAt, err := selectValue[message.Instant](ctx, tx, "SELECT backup_at FROM ledger")
		if err != nil {
			return err
		}
		if w.restore = (restore{w.NextSeq(), w.Now()}); backupAt == 0 {
			w.restore, err = loadRestore(ctx, tx, w.restore)
		} else {
			w.noteGap(Gap{From: min(backupAt, w.Now()), To: w.Now(), Reason: gapRestore})
			err = errors.Join(tx.suspendWork(), w.restore.save(tx), tx.exec("UPDATE ledger SET backup_at = 0"))
		}
		_, notesErr := w.saveNotes(tx)
		return errors.Join(err, notesErr, tx.skipEmptyIndexing(), tx.exec("INSERT OR IGNORE INTO tail VALUES (?, ?)", sharedTail, w.zstd.seal(nil, codecRaw, sharedTail, nil)))
	}})
}

// sharedState is what a node must know of the others' work.
type sharedState struct {
	version          message.Version
	nextSeq, horizon int64
	// journaled is the latest row of the journal, or zero.
	journaled     int64
	leader        message.Node
	epoch, format int64
	rulesSum      string
	// asked means that a question waits for the leader.
	asked bool
	flush int64
}

const selectSharedState = `
	SELECT version, next_seq, horizon, (SELECT coalesce(max(n), 0) FROM journal), coalesce((SELECT node FROM lease JOIN nodes USING (node)), 0),
		(SELECT epoch FROM lease), (SELECT format FROM tracker_format), coalesce((SELECT substring(data FROM length(data) - 3) FROM continuity WHERE name = ?), ''),
		EXISTS (SELECT FROM questions, lease WHERE ` + isUnanswered + `), (SELECT n FROM counters WHERE name = 'flush')
	FROM ledger`

func readSharedState(ctx context.Context, q querier) (sharedState, error) {
	rows, err := selectAll(ctx, q, func(s *sharedState) []any {
		return []any{&s.version, &s.nextSeq, &s.horizon, &s.journaled, &s.leader, &s.epoch, &s.format, &s.rulesSum, &s.asked, &s.flush}
	}, selectSharedState, savedCauseRules)
	if err != nil {
		return sharedState{}, err
	} else if len(rows) != 1 {
		return sharedState{}, fmt.Errorf("%w: the table ledger has %d rows", ErrDamaged, len(rows))
	}
	return rows[0], postgres.CheckFormat(rows[0].format)
}

// adopt takes in what other nodes have written. It needs the lock on the state.
func (l *Ledger) adopt(ctx context.Context, q querier, state sharedState) error {
	s := l.shared
	if state.rulesSum != s.rulesSum {
		rules, err := readCauseRules(ctx, q)
		if err != nil {
			return err
		}
		l.gathering.replace(rules)
		s.rulesSum = state.rulesSum
	}
	l.nextSeq.Store(state.nextSeq)
	l.horizon.Store(state.horizon)
	if s.version.Swap(int64(state.version)) != int64(state.version) {
		l.changed.wake()
		notify(l.sendsDue)
	}
	return nil
}

// adoptIfNewer needs the lock on the state too. What was read before the node's own latest commit is out of date.
func (l *Ledger) adoptIfNewer(ctx context.Context, q querier, state sharedState) error {
	if int64(state.version) <= l.shared.version.Load() {
		return nil
	}
	return l.adopt(ctx, q, state)
}

// syncShared lets readers see what any node has committed, and what this one has appended.
func (l *Ledger) syncShared(ctx context.Context) error {
	if err := l.flushJournal(ctx); err != nil {
		return err
	}
	state, err := readSharedState(ctx, l.reads)
	switch {
	case err != nil:
		return err
	case state.journaled != 0:
		return l.ask(ctx, request{folded: true, flushed: true})
	case int64(state.version) <= l.shared.version.Load():
		return nil
	}
	l.shared.state.Lock()
	defer l.shared.state.Unlock()
	return l.adoptIfNewer(ctx, l.shared.control, state)
}

func (l *Ledger) flushJournal(ctx context.Context) error {
	if l.unfolded.Load() == 0 {
		return nil
	}
	result := make(chan error, 1)
	select {
	case l.shared.flushes <- result:
		return <-result
	case <-l.stop:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// nodeTables are those that only PostgreSQL has. They are about its nodes, and are no part of the ledger's contents.
func nodeTables() []string {
	return []string{"tracker_format", "nodes", "absent", "lease", "writers", "counters", "holds", "posts", "questions"}
}
