package ledger

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/ledger/postgres"
	"github.com/tracker/tracker/internal/message"
)

const (
	// pollEvery is how often a node looks for the others' changes, and the leader for something to fold.
	pollEvery = 40 * time.Millisecond
	beatEvery = 400 * time.Millisecond
	// A node is removed by another that has seen no beat from it for removeAfter. It stops sending before that.
	removeAfter  = 3 * time.Second
	memberFor    = removeAfter - beatEvery
	controlLimit = 3 * time.Second
	// absentFor is how long a removed node is taken to have run on, at most.
	absentFor = 24 * time.Hour

	databaseNow = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
)

// Priority says which nodes lead: one of those with the highest.
type Priority int

// The priorities.
const (
	// Stopping is that of a node that will not lead again.
	Stopping Priority = iota - 2
	LastResort
	Ordinary
	Preferred
)

// Member is what a node tells the others about itself.
type Member struct {
	Name, Release string
	// Settings stands for the configuration, which should be the same on all.
	Settings string
	Priority Priority
}

// NodeStatus is a running node.
type NodeStatus struct {
	Member
	Node message.Node
	// Self marks the node that was asked.
	Leader, Self    bool
	Started, SeenAt message.Instant
	// Skew is how far its machine's clock is ahead of the database's, which is the one that the ledger goes by.
	Skew time.Duration

	beats  int64
	origin string
}

// membership is a node's place among the others.
type membership struct {
	node atomic.Uint32
	// beatAt is when its latest beat that succeeded was begun.
	beatAt atomic.Pointer[time.Time]
	// wake asks for a poll soon. beaten is woken by each beat.
	wake   chan struct{}
	beaten broadcast
	nodes  atomic.Pointer[[]NodeStatus]
	// leftAt has, by origin, when each node that has lately gone was last heard from. It may be cut off, and still issue ids.
	leftAt atomic.Pointer[map[message.Origin]message.Instant]

	selfMu sync.Mutex
	self   Member
	// tokens joins the hashes of its configured tokens.
	tokens []byte

	// The rest belongs to whoever polls.
	triedAt  time.Time
	foldedAt time.Time
	skew     time.Duration
	watched  map[message.Node]watchedNode
}

// watchedNode has had the same count of beats since some time.
type watchedNode struct {
	beats int64
	since time.Time
}

// Node is this node's number, which is zero unless the ledger is shared. It changes if the others remove the node,
// which then joins again: what it had yet to send under the old number is the leader's to send.
func (l *Ledger) Node() message.Node {
	if l.shared == nil {
		return 0
	}
	return message.Node(l.shared.node.Load())
}

func (m *membership) lastWell() time.Time {
	if at := m.beatAt.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// IsMember reports whether no other node can have taken this one for dead.
func (l *Ledger) IsMember() bool {
	if l.shared == nil {
		return true
	}
	// The first covers a frozen process, and the second a machine that slept.
	at := l.shared.lastWell()
	return time.Since(at) < memberFor && time.Since(at.Round(0)) < memberFor
}

// AwaitMember waits until IsMember.
func (l *Ledger) AwaitMember(ctx context.Context) error {
	for !l.IsMember() {
		beaten := l.shared.beaten.next()
		if l.IsMember() {
			break
		}
		select {
		case <-beaten:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Nodes lists the running nodes as of the latest beat, oldest first. It is nil unless the ledger is shared.
func (l *Ledger) Nodes() []NodeStatus {
	if l.shared == nil || l.shared.nodes.Load() == nil {
		return nil
	}
	return slices.Clone(*l.shared.nodes.Load())
}

// ChangeMember changes what this node tells the others.
func (l *Ledger) ChangeMember(change func(*Member)) {
	if s := l.shared; s != nil {
		s.selfMu.Lock()
		defer s.selfMu.Unlock()
		change(&s.self)
		notify(s.wake)
	}
}

func (m *membership) member() Member {
	m.selfMu.Lock()
	defer m.selfMu.Unlock()
	return m.self
}

// firstFence differs between nodes, even those to which a database that has lost commits gives one number.
func (l *Ledger) firstFence() int64 {
	return 1 + int64(binary.BigEndian.Uint32(l.shared.ids.origin[:]))
}

// join gives the node a new number. If it takes the place of a process that was removed and never came back, that one may have
// carried traffic until now, so its gap is made to last until now. That is one of its name, or else the first that nothing has replaced.
func (l *Ledger) join(ctx context.Context) error {
	s, self, began := l.shared, l.shared.member(), time.Now()
	node, err := selectValue[message.Node](ctx, s.control, `
		WITH joined AS (UPDATE counters SET n = greatest(n, (SELECT max(node) FROM origins)) + 1 WHERE name = 'last node' RETURNING n),
			origin AS (INSERT INTO origins SELECT n, ?1 FROM joined),
			lanes AS (INSERT INTO writers SELECT n, lane, ?2 FROM joined, generate_series(0, 1) lane),
			ended AS (DELETE FROM absent WHERE origin = ?1 OR name = ?3 OR gap < ?10 RETURNING origin, gap),
			replacing AS (UPDATE absent SET replaced = true WHERE ?11 AND NOT EXISTS (SELECT FROM absent WHERE name = ?3)
				AND gap = (SELECT min(gap) FROM absent WHERE NOT replaced AND gap >= ?10) RETURNING gap),
			lasted AS (UPDATE gaps SET to_at = greatest(to_at, ?7)
				WHERE gap IN (SELECT gap FROM ended WHERE origin != ?1 AND gap >= ?10 UNION SELECT gap FROM replacing))
		INSERT INTO nodes SELECT n, ?1, ?3, ?4, ?5, ?6, ?7, ?7, 0, 0, coalesce(?8, x''), ?9 FROM joined RETURNING node`,
		s.ids.origin[:], l.firstFence(), self.Name, self.Release, self.Settings, self.Priority, l.Now(), s.tokens, l.recordedTo(), l.Now().Add(-absentFor), l.Node() == 0)
	if err == nil {
		s.node.Store(uint32(node))
		s.beatAt.Store(&began)
	}
	return err
}

// leave ends the node's membership, and with it any lease.
func (l *Ledger) leave(failed bool) {
	if l.shared.endTerm(); failed || l.Node() == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), controlLimit)
	defer cancel()
	_, _ = l.shared.control.ExecContext(ctx, // If this fails, another node removes it.
		"WITH gone AS (DELETE FROM nodes WHERE node = ? AND origin = ? RETURNING node) UPDATE writers SET fence = 0 WHERE node IN (SELECT node FROM gone)",
		l.Node(), l.shared.ids.origin[:])
}

// keepMembership polls until ctx ends.
func (l *Ledger) keepMembership(ctx context.Context) {
	s := l.shared
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.wake:
			// A fold that waits lets most of a message's events gather.
			pause(ctx, foldDelay-time.Since(s.foldedAt))
		}
		err := l.poll(ctx, time.Since(s.triedAt) >= beatEvery)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, ErrNewer) {
			l.ChangeMember(func(m *Member) { m.Priority = Stopping })
			s.endTerm()
		}
		// Every caller is about to get this error, and none must take it for its own context's.
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("%w: PostgreSQL did not answer in time, or this node was frozen", ErrWrite)
		}
		// A database that refuses a beat, as on a full disk, can still be read.
		var outage error
		if err != nil && !postgres.IsRefusal(err) {
			outage = err
		}
		if s.database.SetReachable(outage); err != nil {
			l.reportOn(foldLane, err)
			s.watched = nil
			pause(ctx, retryDelay)
		}
	}
}

func (l *Ledger) poll(ctx context.Context, beat bool) error {
	s := l.shared
	ctx, cancel := context.WithTimeout(ctx, controlLimit)
	defer cancel()
	state, err := readSharedState(ctx, s.control)
	if err != nil {
		return err
	}
	if s.state.TryLock() { // Otherwise the writer has the latest.
		err = l.adoptIfNewer(ctx, s.control, state)
		s.state.Unlock()
	}
	if l.noteVersion(); state.asked {
		s.asked.wake()
	}
	select {
	case s.flushAsked <- state.flush:
	default: // The next poll brings it again.
	}
	// A free lease or a change of priority cannot wait for the next beat.
	nodes := l.Nodes()
	if self := slices.IndexFunc(nodes, func(n NodeStatus) bool { return n.Self }); err == nil &&
		(beat || self < 0 || nodes[self].Member != s.member() || state.leader != leaderOf(nodes)) {
		err = l.beat(ctx)
	}
	if err == nil {
		err = l.settleLease(ctx, state)
	}
	if s.foldedAt = time.Now(); err == nil && state.journaled != 0 && l.Leads() {
		notify(s.foldDue)
	}
	return err
}

func leaderOf(nodes []NodeStatus) message.Node {
	if i := slices.IndexFunc(nodes, func(n NodeStatus) bool { return n.Leader }); i >= 0 {
		return nodes[i].Node
	}
	return 0
}

// beat says that the node is alive, sets its clock, and looks at the others.
func (l *Ledger) beat(ctx context.Context) error {
	s, self, began := l.shared, l.shared.member(), time.Now()
	s.triedAt = began
	before := l.clock.elapsed()
	now, err := selectValue[message.Instant](ctx, s.control,
		"UPDATE nodes SET beats = beats + 1, seen_at = "+databaseNow+", skew = ?, priority = ?, settings = ?, recorded_to = ? WHERE node = ? AND origin = ? RETURNING seen_at",
		s.skew, self.Priority, self.Settings, l.recordedTo(), l.Node(), s.ids.origin[:])
	if err != nil {
		return err
	}
	if time.Since(s.lastWell()) > removeAfter/2 {
		s.watched = nil // The others may have been as cut off as this node.
	}
	if now == 0 {
		l.log.Warn("this node was out of touch, and the others removed it; it is joining again")
		s.endTerm()
		if err := l.join(ctx); err != nil {
			return err
		}
	} else {
		s.skew = l.clock.correct(before, now)
		s.beatAt.Store(&began)
	}
	s.beaten.wake()
	if err := errors.Join(l.readNodes(ctx), l.loadOthersGaps(ctx, s.control), l.loadOrigins(ctx, s.control)); err != nil {
		return err
	}
	return l.removeSilentNodes(ctx)
}

func (l *Ledger) readNodes(ctx context.Context) error {
	nodes, err := selectAll(ctx, l.shared.control, func(n *NodeStatus) []any {
		return []any{&n.Node, &n.Name, &n.Release, &n.Settings, &n.Priority, &n.Started, &n.SeenAt, &n.beats, &n.Skew, &n.Leader, &n.Self, &n.origin}
	}, "SELECT node, name, release, settings, priority, started_at, seen_at, beats, skew, node = (SELECT node FROM lease), node = ?, origin FROM nodes ORDER BY node", l.Node())
	if err != nil {
		return err
	}
	l.shared.ids.inCompany.Store(len(nodes) > 1)
	was := l.shared.nodes.Swap(&nodes)
	if was == nil || !slices.EqualFunc(*was, nodes, func(a, b NodeStatus) bool { return a.Node == b.Node && a.Leader == b.Leader && a.Member == b.Member }) {
		if was != nil {
			l.noteLeavers(*was, nodes)
		}
		l.changed.wake()
		notify(l.sendsDue) // What a node that has gone was to send is the leader's.
	}
	return nil
}

func (l *Ledger) noteLeavers(before, now []NodeStatus) {
	left := map[message.Origin]message.Instant{}
	if known := l.shared.leftAt.Load(); known != nil {
		maps.Copy(left, *known)
	}
	maps.DeleteFunc(left, func(_ message.Origin, at message.Instant) bool { return l.Now().Sub(at) > 24*time.Hour })
	for _, n := range before {
		left[message.Origin([]byte(n.origin))] = n.SeenAt
	}
	for _, n := range now {
		delete(left, message.Origin([]byte(n.origin)))
	}
	l.shared.leftAt.Store(&left)
}

// issuedOutOfTouch reports whether another node issued an id after it was last heard from.
func (l *Ledger) issuedOutOfTouch(id message.ID) bool {
	if l.shared == nil || l.shared.leftAt.Load() == nil {
		return false
	}
	at, left := (*l.shared.leftAt.Load())[id.Origin()]
	return left && id.Issued() > at
}

// removeSilentNodes needs no clock but this machine's own.
func (l *Ledger) removeSilentNodes(ctx context.Context) error {
	s, earlier := l.shared, maps.Clone(l.shared.watched)
	s.watched = map[message.Node]watchedNode{}
	var silent []NodeStatus
	for _, n := range l.Nodes() {
		seen, known := earlier[n.Node]
		if !known || seen.beats != n.beats {
			seen = watchedNode{n.beats, time.Now()}
		}
		if s.watched[n.Node] = seen; !n.Self && time.Since(seen.since) >= removeAfter {
			silent = append(silent, n)
		}
	}
	if len(silent) == 0 {
		return nil
	}
	for _, n := range silent {
		if err := l.removeNode(ctx, n); err != nil {
			l.log.Warn("cannot remove a node that has gone silent", "node", n.Name, "error", err)
			return nil
		}
	}
	return l.readNodes(ctx)
}

// removeNode ends a node's transactions, keeps it from committing another, and records that its last events may be lost.
func (l *Ledger) removeNode(ctx context.Context, n NodeStatus) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	// Only the same user, or one with pg_signal_backend, may. Otherwise the server ends an idle transaction itself, later.
	_, err := l.shared.control.ExecContext(ctx,
		"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = convert_from(?, 'UTF8') AND datname = current_database()", l.sessionName(n.Node))
	if err != nil && !postgres.IsRefusal(err) {
		return err
	}
	text := fmt.Sprintf("the node %s died, froze or lost the database; if it still runs, what it carries is recorded only once it is back", n.Name)
	removed, err := selectValue[bool](ctx, l.shared.control, `
		WITH gone AS (DELETE FROM nodes WHERE node = ?1 AND beats = ?2 RETURNING node, origin, name, seen_at, recorded_to),
			missed AS (INSERT INTO absent SELECT origin, name, ?3, EXISTS (SELECT FROM nodes next WHERE next.started_at > gone.seen_at) FROM gone
				WHERE length(name) > 0 AND NOT EXISTS (SELECT FROM nodes next WHERE next.name = gone.name AND next.started_at > gone.seen_at)),
			fenced AS (UPDATE writers SET fence = 0 WHERE node IN (SELECT node FROM gone)),
			noticed AS (INSERT INTO notices (at, vhost, actor, text) SELECT ?3, '', 'tracker', ?5 FROM gone)
		INSERT INTO gaps SELECT ?3, least(recorded_to - ?6, ?3), ?3, ?4, 0 FROM gone RETURNING true`, n.Node, n.beats, l.Now(), onNode(gapSilence, n.Name), text, gapMargin.Microseconds())
	if removed {
		l.log.Warn(text)
	}
	return err
}

// Departed returns a test of whether a node had gone by now. If it had, a read that follows sees all that it committed.
func (l *Ledger) Departed(ctx context.Context) (func(message.Node) bool, error) {
	// One statement sees the latest number together with the node that took it. Zero is for when all have gone.
	rows, err := selectAll(ctx, l.reads, func(row *[2]message.Node) []any { return []any{&row[0], &row[1]} },
		"SELECT n, coalesce(node, 0) FROM counters LEFT JOIN nodes ON true WHERE counters.name = 'last node'")
	if err == nil {
		err = l.Sync(ctx)
	}
	return func(node message.Node) bool {
		return len(rows) > 0 && node <= rows[0][0] && !slices.ContainsFunc(rows, func(row [2]message.Node) bool { return row[1] == node })
	}, err
}
