package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
)

const maxReaders = 8

var (
	// ErrClosed is returned by writes after Close.
	ErrClosed = errors.New("the ledger is closed")
	// ErrLocked marks a data folder that another server is using.
	ErrLocked = errors.New("another Tracker is using this data folder")
	// ErrNotFound marks a message, job or content that the ledger does not have.
	ErrNotFound = errors.New("not found in the ledger")
	// ErrWrite marks a write that the disk or the database refused. Nothing of it was kept.
	ErrWrite = errors.New("the ledger cannot write")
)

// Options are a ledger's settings.
type Options struct {
	// Logger hears when writing fails and recovers. Nil discards.
	Logger *slog.Logger
	// NoContent names the exchanges whose observed messages are recorded without their properties and bodies.
	NoContent pattern.List
	// Mask hides the secrets in error texts as they are read.
	Mask mask.Rules
	// Member is for a shared ledger.
	Member Member
	// Tokens has the hashes of the tokens in this node's configuration, which keeps the other nodes from revoking them.
	Tokens [][]byte

	// withoutUpkeep is for a ledger that is opened only to be settled.
	withoutUpkeep bool
	// clockShift is how a test sets the clock wrong.
	clockShift *atomic.Int64
}

// Ledger is an open ledger. It is safe for concurrent use.
type Ledger struct {
	log   *slog.Logger
	lock  *flock.Flock
	reads *readPool
	zstd  *compressor
	// shared is nil for a ledger in a folder.
	shared *sharing

	origin  message.Origin
	origins nodeOrigins
	clock   clock
	nextSeq atomic.Int64
	// startedAt is when the run began whose entries are being folded.
	startedAt message.Instant
	// horizon is when the newest message that retention has removed was first seen.
	horizon   atomic.Int64
	noContent pattern.List
	mask      *masker
	versions  versions

	gathering gathering
	commits   commitCount
	// restore is the latest, or zero.
	restore restore

	intake
	gapLog

	requests chan request
	stop     chan struct{}
	stopped  chan struct{}
	close    func() error

	holds holds

	upkeep        upkeep
	withoutUpkeep bool
	// logHasErased means that the write-ahead log may still hold erased bytes.
	logHasErased atomic.Bool
	overrun      atomic.Pointer[Overrun]
	sizeKnown    atomic.Bool
	sizePost     *Post[sizeState]

	// failures has one for each writer.
	failures [journalLane + 1]atomic.Pointer[error]
	changed  broadcast
	sendsDue chan struct{}
}

// Open opens the ledger in a data folder or at a PostgreSQL URL, creating it if need be, and finishes whatever a crash left.
func Open(ctx context.Context, location string, options Options) (_ *Ledger, err error) {
	l := &Ledger{
		log:       options.Logger,
		noContent: options.NoContent,
		mask:      newMasker(options.Mask),
		requests:  make(chan request),
		stop:      make(chan struct{}),
		stopped:   make(chan struct{}),
		sendsDue:  make(chan struct{}, 1),
	}
	if l.log == nil {
		l.log = slog.New(slog.DiscardHandler)
	}
	l.clock.shift, l.clock.started = options.clockShift, time.Now()
	l.sizePost = NewPost[sizeState](l, "size")
	l.withoutUpkeep, l.holds.held, l.holds.asked = options.withoutUpkeep, map[Mark]*hold{}, make(chan struct{}, 1)
	l.openIntake()
	if l.zstd, err = newCompressor(); err != nil {
		return nil, err
	}
	if IsDatabase(location) {
		err = l.openShared(ctx, location, options)
	} else {
		err = l.openFolder(ctx, location)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Ledger) openFolder(ctx context.Context, dir string) (err error) {
	if l.lock, err = lockFolder(dir); err != nil {
		return err
	}
	l.commits = findCommitCount(dir)
	db, err := connect(ctx, dir)
	if err != nil {
		return errors.Join(err, l.lock.Close())
	}
	l.reads = newReadPool(db)

	w, err := newWriter(ctx, l)
	if err != nil {
		return errors.Join(fmt.Errorf("open the ledger in %s: %w", dir, err), l.reads.Close(), l.lock.Close())
	}
	var lastWrite error
	go func() {
		defer close(l.stopped)
		var checkpoints sync.WaitGroup
		checkpoints.Go(l.keepCheckpointed)
		lastWrite = w.run()
		checkpoints.Wait()
		l.commits.close()
	}()
	stopUpkeep := background(ctx, l.keepUp)
	l.close = sync.OnceValue(func() error {
		stopUpkeep()
		l.closeIntake()
		close(l.stop)
		<-l.stopped
		return errors.Join(lastWrite, l.reads.Close(), l.lock.Close())
	})
	return nil
}

// Close writes what has been appended and releases the folder. It may be called again.
func (l *Ledger) Close() error { return l.close() }

// Failure is nil while the ledger can write, and otherwise wraps ErrWrite and says why.
func (l *Ledger) Failure() error {
	for i := range l.failures {
		if err := l.failures[i].Load(); err != nil {
			return *err
		}
	}
	return nil
}

// Changed returns a channel that is closed when anything that can be read next changes.
func (l *Ledger) Changed() <-chan struct{} { return l.changed.next() }

// broadcast wakes any number of waiters at once.
type broadcast struct {
	mu      sync.Mutex
	waiters chan struct{}
}

func (b *broadcast) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiters == nil {
		b.waiters = make(chan struct{})
	}
	return b.waiters
}

func (b *broadcast) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiters != nil {
		close(b.waiters)
		b.waiters = nil
	}
}

// notify leaves a signal in a channel with room for one.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
