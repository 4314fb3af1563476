package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/tracker/tracker/internal/ledger/postgres"
	"github.com/tracker/tracker/internal/message"
)

// A node has two writers, so that its appends never wait for the lock that a fold holds.
const (
	foldLane = iota
	journalLane
)

const (
	// A writer reserves this many blocks at a time. It gives up the rest after reservationLife, so that blocks stay in the order of their times.
	reservedBlocks  = 1024
	reservationLife = 500 * time.Millisecond
)

var (
	// ErrDeposed refuses a write of a leader that another node has replaced.
	ErrDeposed = fmt.Errorf("%w: another node has become the leader", ErrWrite)

	errRemoved = fmt.Errorf("%w: this node was out of touch, so the others have removed it; it is joining again", ErrWrite)
	errKeyUsed = fmt.Errorf("%w: another node used an idempotency key of this commit while this node was out of touch", ErrWrite)
	errFenced  = fmt.Errorf("%w: the database has changed under this node, which is catching up", ErrWrite)
)

// lane is one of a node's writers, as the database knows it.
type lane struct {
	number int
	node   message.Node
	// fence and commits are what its row of writers should hold.
	fence, commits int64
	// unanswered means that one more commit may have taken effect.
	unanswered bool

	// epoch, if set, is that in which the node must still lead for the transaction to commit.
	epoch int64
	// state is the ledger's as the transaction began, and left the version that the last one committed.
	state sharedState
	left  message.Version
	// knowsOrigins means that they have been read since the journal was.
	knowsOrigins bool

	// The blocks from nextBlock to endBlock are reserved, and firstBlock is the first that the transaction has used.
	nextBlock, endBlock, firstBlock int64
	reservedAt                      time.Time
}

// reconnect does nothing unless the connection has failed. Then it makes sure that no transaction of the old one can
// still commit, and reports whether one that was not answered has.
func (tx *txn) reconnect() (committed bool, err error) {
	ln, l, ctx := tx.lane, tx.ledger, context.Background()
	if tx.conn != nil && ln.node == l.Node() {
		return false, nil
	}
	_ = tx.close() // It has failed, or belongs to the node that this one was.
	defer func() {
		if err != nil {
			_ = tx.close()
		}
	}()
	pool := l.shared.writes
	if ln.number == foldLane {
		pool = l.reads.DB // Its limit is longer, and another node's long fold is no failure.
	}
	if tx.conn, err = pool.Conn(ctx); err != nil {
		return false, refused(err)
	}
	tx.statements, ln.endBlock = map[string]*sql.Stmt{}, 0
	if ln.node != 0 {
		fence := 1 + rand.Int64N(math.MaxInt64)
		// The commit waits for a synchronous standby, which the one in doubt may not have done.
		err = errors.Join(tx.exec("BEGIN IMMEDIATE"), tx.exec("SELECT set_config('lock_timeout', '1s', true)"), tx.exec(nameTransaction, l.sessionName(ln.node)))
		commits, updateErr := selectValue[int64](ctx, tx,
			"UPDATE writers SET fence = CASE WHEN fence != 0 THEN ? ELSE 0 END WHERE node = ? AND lane = ? RETURNING commits", fence, ln.node, ln.number)
		if err = errors.Join(err, updateErr); err == nil {
			err = tx.exec("COMMIT")
		}
		if err != nil {
			return false, fmt.Errorf("%w: %s", ErrWrite, cleanly(err)) // An unanswered commit of this is of no interest.
		}
		if commits < ln.commits {
			l.noteGap(Gap{From: l.Now().Add(-time.Since(l.shared.lastWell()) - time.Minute), To: l.Now(),
				Reason: "PostgreSQL has lost commits, held messages perhaps among them: it was restored, or failed over to a standby that did not have them"})
		}
		committed = ln.unanswered && commits > ln.commits
		ln.fence, ln.commits, ln.unanswered = fence, commits, false
	}
	if node := l.Node(); ln.node != node {
		ln.node, ln.fence, ln.commits = node, l.firstFence(), 0
	}
	return committed, nil
}

// cleanly is the database's own part of an error.
func cleanly(err error) string {
	if cause, ok := errors.AsType[*postgres.Error](err); ok {
		return cause.Error()
	}
	return err.Error()
}

// nameTransaction lets another node end the transaction, should this one freeze in it.
const nameTransaction = "SELECT set_config('application_name', convert_from(?, 'UTF8'), true)"

func (l *Ledger) sessionName(node message.Node) string {
	return fmt.Sprintf("tracker %x node %d", l.origin, node)
}

// runShared is run for a shared ledger. After postgres.ErrUnanswered, reconnect says what came of it.
func (tx *txn) runShared(unsynced bool, work func(*txn) error) (err error) {
	ln, l := tx.lane, tx.ledger
	if _, err := tx.reconnect(); err != nil {
		return err
	}
	ln.firstBlock = math.MaxInt64
	err = errors.Join(tx.exec("BEGIN IMMEDIATE"), tx.exec(nameTransaction, l.sessionName(ln.node)))
	step := 1
	if unsynced {
		step, err = 0, errors.Join(err, tx.exec("PRAGMA synchronous = NORMAL"))
	}
	if err == nil && ln.number == foldLane {
		if err = tx.lock(); err == nil {
			defer l.shared.state.Unlock()
		}
	}
	if err == nil {
		err = work(tx)
	}
	if err == nil && ln.number == foldLane {
		err = errors.Join(tx.flush(), tx.exec("UPDATE ledger SET version = ?, next_seq = ?", tx.version(), l.NextSeq()))
	}
	if err == nil {
		err = tx.exec(`
			WITH own AS (
				UPDATE writers SET commits = commits + ?1, bytes = bytes + current_setting('tracker.bytes')::bigint
				WHERE node = ?2 AND lane = ?3 AND fence = ?4 AND commits = ?5 AND floor <= ?6 RETURNING true)
			SELECT tracker_require(EXISTS (SELECT FROM own), 'fence'), tracker_require((SELECT format FROM tracker_format) <= ?8, 'format'),
				tracker_require(?7 = 0 OR EXISTS (SELECT FROM lease WHERE epoch = ?7 AND node = ?2 FOR SHARE), 'epoch')`,
			step, ln.node, ln.number, ln.fence, ln.commits, ln.firstBlock, ln.epoch, postgres.Format())
	}
	if err == nil {
		err = tx.exec("COMMIT")
	}
	if err != nil {
		return tx.abandon(err, unsynced)
	}
	if ln.commits += int64(step); ln.number == foldLane {
		ln.left = tx.changes
		l.shared.version.Store(int64(ln.left))
	}
	return nil
}

func (tx *txn) abandon(err error, unsynced bool) error {
	ln, l := tx.lane, tx.ledger
	rollback := tx.exec("ROLLBACK")
	tx.stream, tx.projection, ln.left, ln.endBlock = stream{}, projection{}, 0, 0
	switch unmet := postgres.Unmet(err); {
	case unmet == "epoch":
		return ErrDeposed
	case unmet == "key":
		return errKeyUsed
	case unmet == "format":
		return fmt.Errorf("%w: %w", ErrWrite, ErrNewer)
	case unmet == "fence":
		_ = tx.close() // Reconnecting reads the row again.
		if notify(l.shared.wake); !l.IsMember() {
			return errRemoved
		}
		return errFenced
	case rollback == nil && !errors.Is(err, ErrWrite):
		return err // The work has refused.
	}
	_ = tx.close() // The first error says more.
	if ln.unanswered = errors.Is(err, postgres.ErrUnanswered) && !unsynced; !ln.unanswered && errors.Is(err, postgres.ErrUnanswered) {
		return fmt.Errorf("%w: %s", ErrWrite, cleanly(err))
	}
	return err
}

// lock makes the transaction the only one that changes the projection. If it succeeds, it has taken the lock on the state too.
func (tx *txn) lock() (err error) {
	ln, l, ctx := tx.lane, tx.ledger, context.Background()
	// The state is read by a later statement, which sees all that the lock's last holder did.
	if err := tx.exec("SELECT FROM ledger FOR UPDATE"); err != nil {
		return err
	}
	if ln.state, err = readSharedState(ctx, tx); errors.Is(err, ErrNewer) {
		return fmt.Errorf("%w: %w", ErrWrite, err)
	} else if err != nil {
		return err
	}
	l.shared.state.Lock()
	tx.contents.forgetAll()
	if tx.changes, ln.knowsOrigins = 0, false; ln.state.version == ln.left && ln.left != 0 {
		return nil
	}
	// Another node has written, so nothing in memory holds.
	tx.projection.evict()
	tx.stream.loaded, tx.projection = false, projection{unused: tx.projection.unused}
	if err := l.adopt(ctx, tx, ln.state); err != nil {
		l.shared.state.Unlock()
		return err
	}
	if ln.left != 0 {
		tx.projection.savedRules = l.gathering.rules.Load()
	}
	return nil
}

// storeInOwnBlocks is store for a shared ledger, where no node can append to another's block.
func (tx *txn) storeInOwnBlocks(pieces [][]byte) (offset int64, err error) {
	ln, s, size := tx.lane, &tx.stream, 0
	for _, piece := range pieces {
		size += len(piece)
	}
	if size == 0 {
		return max(ln.nextBlock, 1) * blockSize, nil
	}
	blocks := int64(size+blockSize-1) / blockSize
	if ln.nextBlock+blocks > ln.endBlock || time.Since(ln.reservedAt) > reservationLife {
		ctx, cancel := context.WithTimeout(context.Background(), controlLimit)
		defer cancel()
		count := max(blocks, reservedBlocks)
		if ln.endBlock, err = selectValue[int64](ctx, tx.ledger.shared.control, "UPDATE counters SET n = n + ? WHERE name = 'next block' RETURNING n", count); err != nil {
			return 0, refused(err)
		}
		ln.nextBlock, ln.reservedAt = ln.endBlock-count, time.Now()
	}
	offset, ln.firstBlock = ln.nextBlock*blockSize, min(ln.firstBlock, ln.nextBlock)
	s.tailStart, s.tail, ln.nextBlock = offset, s.tail[:0], ln.nextBlock+blocks
	for i := 0; i < len(pieces) && err == nil; i++ {
		err = tx.storeWholeBlocks(pieces[i])
	}
	if err == nil && len(s.tail) > 0 {
		err = tx.storeBlocks([][]byte{s.tail})
	}
	s.tailStart, s.tail = sharedTail, s.tail[:0]
	return offset, err
}

// closeBlocksBelow keeps every node from writing a block before one. A fold that follows sees all that use those.
func (l *Ledger) closeBlocksBelow(ctx context.Context, block int64) error {
	if l.shared == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, controlLimit)
	defer cancel()
	_, err := l.shared.control.ExecContext(ctx, "UPDATE writers SET floor = greatest(floor, ?) WHERE fence != 0 AND lane = ?", block, journalLane)
	return explained(err)
}
