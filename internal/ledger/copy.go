package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tracker/tracker/internal/ledger/postgres"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
)

// VerbCopy moves a whole ledger. Both the original and the copy record it.
const VerbCopy Verb = "copy"

var (
	// ErrInUse marks a database that nodes are running on.
	ErrInUse = errors.New("nodes are using the ledger")
	// ErrNotEmpty marks a place that a copy would overwrite.
	ErrNotEmpty = errors.New("there is a ledger with something in it")
)

// Copied says what came of a copy.
type Copied struct {
	Transferred
	// Restored means that it was made from a backup, which is unchanged.
	Restored bool
}

// Copy copies a whole ledger from a data folder, a database or a backup's file, to a folder or database that has none or an empty one.
// The copy appears only once it has been compared and checked. The original is then marked as a backup is, so that it sends nothing again.
// rules are the server's, for whatever a crash left to be folded.
func Copy(ctx context.Context, from, to string, rules mask.Rules, by Action) (copied Copied, err error) {
	fromName, err := Describe(from)
	if err != nil {
		return copied, err
	}
	toName, err := Describe(to)
	if err != nil {
		return copied, err
	} else if IsDatabase(from) && IsDatabase(to) {
		return copied, errors.New("both are databases; copy to a folder and from there, or use PostgreSQL's own tools")
	}
	if info, err := os.Stat(from); err == nil && !info.IsDir() {
		copied.Restored = true
	} else if exists, err := Exists(ctx, from); err != nil {
		return copied, err
	} else if !exists {
		return copied, fmt.Errorf("there is no ledger in %s", fromName)
	} else if !IsDatabase(from) {
		// A server that still runs is the usual mistake, and should leave no empty ledger that passes for the copy.
		lock, err := lockFolder(from)
		if err != nil {
			return copied, fmt.Errorf("cannot copy from %s: %w", fromName, err)
		}
		_ = lock.Close() // It is taken again for the copy.
	}
	// This comes first, since opening the original may migrate it.
	target, err := openDestination(ctx, to)
	if err != nil {
		return copied, fmt.Errorf("cannot copy to %s: %w", toName, err)
	}
	defer target.end()
	if copied.Restored {
		if from, err = unpackBackup(ctx, from); err != nil {
			return copied, err
		}
		defer os.RemoveAll(from)
	}
	source, err := openSettled(ctx, from, rules)
	if err != nil {
		return copied, fmt.Errorf("cannot copy from %s: %w", fromName, err)
	}
	defer source.end()

	by.Verb, by.At, by.Detail = VerbCopy, message.InstantOf(time.Now()), "from "+fromName+" to "+toName
	if copied.Transferred, err = transfer(ctx, source, target.store); err == nil {
		err = errors.Join(target.exec(insertAction, by.values()...), source.exec(insertAction, by.values()...), source.exec("UPDATE ledger SET backup_at = ?", by.At))
	}
	if err == nil {
		err = target.finish()
	}
	switch {
	case err != nil && ctx.Err() != nil && !errors.Is(err, postgres.ErrUnanswered):
		return copied, fmt.Errorf("nothing was copied: %w", ctx.Err())
	case errors.Is(err, ErrDamaged):
		return copied, fmt.Errorf("nothing was copied: %w; run Tracker on the original until `tracker verify` says that the damage has been set aside, and copy it then", err)
	case errors.Is(err, postgres.ErrUnanswered):
		return copied, fmt.Errorf("%w; run this again, and if it finds a ledger in %s the copy is whole: do not start the original again", err, toName)
	case err != nil:
		return copied, fmt.Errorf("nothing was copied: %w", err)
	}
	if err := source.exec("COMMIT"); err != nil && !copied.Restored {
		return copied, fmt.Errorf("the copy is whole, but the original could not be marked, so it would send its messages again if it were started: %w", err)
	}
	return copied, nil
}

// destination is a new ledger, which nobody sees until finish has checked it.
type destination struct {
	*store
	finish func() error
}

func openDestination(ctx context.Context, location string) (destination, error) {
	if !IsDatabase(location) {
		return folderDestination(ctx, location)
	}
	s, err := lockDatabase(ctx, location, postgres.Create)
	if err != nil {
		return destination{}, err
	}
	// The database may have tables that are not Tracker's, so their names come from a new ledger.
	tables, err := latestTables(ctx)
	if err == nil {
		err = refuseContents(ctx, s, tables)
	}
	for _, name := range nodeTables() {
		if err == nil && !slices.Contains([]string{"tracker_format", "lease", "counters"}, name) {
			err = s.exec("DELETE FROM " + name)
		}
	}
	if err != nil {
		s.end()
		return destination{}, err
	}
	return destination{s, func() error {
		var report DamageReport
		c := checker{Ledger: s.ledger, q: s, step: func(work func() error) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return work()
		}}
		if err := s.ledger.loadOrigins(ctx, s); err != nil {
			return err
		}
		if err := c.checkWhole(ctx, &report, false); err != nil || report.Places > 0 {
			return errors.Join(err, report.asError())
		}
		return s.exec("COMMIT")
	}}, nil
}

func folderDestination(ctx context.Context, dir string) (_ destination, err error) {
	lock, err := lockFolder(dir)
	if err != nil {
		return destination{}, err
	}
	var scratch string
	release := func() { _ = errors.Join(os.RemoveAll(scratch), lock.Close()) } // What is left only takes up room.
	defer func() {
		if err != nil {
			release()
		}
	}()
	path := filepath.Join(dir, FileName)
	if err := refuseFileWithContents(ctx, path); err != nil {
		return destination{}, err
	}
	// One that was cut short may have left this, and the lock keeps any other out.
	scratch = filepath.Join(dir, ".copy")
	if err := os.RemoveAll(scratch); err != nil {
		return destination{}, unusableFolder(dir, err)
	}
	partial, err := createPrivate(scratch)
	if err != nil {
		return destination{}, unusableFolder(dir, err)
	}
	s, err := createFile(ctx, partial)
	if err != nil {
		return destination{}, err
	}
	closeFile := s.end
	s.end = func() { closeFile(); release() }
	return destination{s, func() error {
		if err := s.exec("COMMIT"); err != nil {
			return err
		}
		closeFile()
		// Commands that add credentials take no lock.
		if err := errors.Join(syncPath(partial), Verify(ctx, partial), refuseFileWithContents(ctx, path)); err != nil {
			return err
		}
		// Those of an earlier ledger would ruin this one, or make it seem to have lost commits.
		for _, stale := range []string{path + "-wal", path + "-shm", filepath.Join(dir, commitsFileName)} {
			if err := os.Remove(stale); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return renameDurably(partial, path)
	}}, nil
}

func refuseFileWithContents(ctx context.Context, path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if log, err := os.Stat(path + "-wal"); err == nil && log.Size() > 0 {
			return fmt.Errorf("%s-wal is left from another ledger, and may hold its last commits; choose an empty folder", path)
		}
		return nil
	}
	l, err := openToRead(ctx, path)
	if err != nil {
		return err
	}
	defer l.reads.Close()
	tables, err := readTables(ctx, l.reads)
	if err != nil {
		return fmt.Errorf("%s is there, and cannot be read; choose an empty folder", path)
	}
	return refuseContents(ctx, l.reads, tables)
}

// refuseContents overlooks only what opening a ledger leaves.
func refuseContents(ctx context.Context, q querier, tables []table) error {
	for _, t := range tables {
		if slices.Contains([]string{"ledger", "tail", "continuity", "origins", "key_rules"}, t.name) {
			continue
		}
		if used, err := selectValue[bool](ctx, q, `SELECT EXISTS (SELECT 1 FROM "`+t.name+`")`); err != nil {
			return err
		} else if used {
			return fmt.Errorf("%w (in the table %s); choose an empty place", ErrNotEmpty, t.name)
		}
	}
	return nil
}

// lockDatabase begins a transaction that keeps nodes from starting, and commands from writing. It fails if a node is running.
func lockDatabase(ctx context.Context, location string, missing postgres.Missing) (*store, error) {
	l, err := openDatabase(ctx, location, missing, 0)
	if err != nil {
		return nil, err
	}
	// Locking would stall them.
	if err := refuseRunningNodes(ctx, l.reads); err != nil {
		return nil, errors.Join(err, l.reads.Close())
	}
	s, err := newStore(ctx, l, "BEGIN IMMEDIATE", noTimeLimits, "SELECT set_config('lock_timeout', '10s', true)", "LOCK TABLE tracker_format, ledger, counters")
	if err != nil {
		return nil, err
	}
	if err := refuseRunningNodes(ctx, s); err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

// refuseRunningNodes waits until each node has either beaten again, or been silent for long enough to count as dead.
func refuseRunningNodes(ctx context.Context, q querier) error {
	type beat struct {
		name string
		at   message.Instant
	}
	var first []beat
	for ; ctx.Err() == nil; pause(ctx, beatEvery/4) {
		beats, err := selectAll(ctx, q, func(b *beat) []any { return []any{&b.name, &b.at} },
			"SELECT name, seen_at FROM nodes WHERE abs("+databaseNow+" - seen_at) < ? ORDER BY node", removeAfter.Microseconds())
		if err != nil || len(beats) == 0 {
			return err
		} else if first == nil {
			first = beats
		}
		if slices.ContainsFunc(beats, func(b beat) bool { return !slices.Contains(first, b) }) {
			var names []string
			for _, b := range beats {
				names = append(names, b.name)
			}
			return fmt.Errorf("%w (%s): stop them first", ErrInUse, strings.Join(names, ", "))
		}
	}
	return ctx.Err()
}

// openSettled migrates a ledger and finishes what a crash left, as a start would. Then it locks it.
func openSettled(ctx context.Context, location string, rules mask.Rules) (*store, error) {
	if IsDatabase(location) {
		l, err := openDatabase(ctx, location, postgres.Refuse, readLimit)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(refuseRunningNodes(ctx, l.reads), l.reads.Close()); err != nil {
			return nil, err
		}
	}
	l, err := Open(ctx, location, Options{Mask: rules, Member: Member{Name: "tracker copy", Priority: Stopping}, withoutUpkeep: true})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(l.settle(ctx), l.Close()); err != nil {
		return nil, err
	}
	if IsDatabase(location) {
		return lockDatabase(ctx, location, postgres.Refuse)
	}
	lock, err := lockFolder(location)
	if err != nil {
		return nil, err
	}
	var s *store
	if l, err = openFile(filepath.Join(location, FileName), url.Values{"mode": {"rw"}, "_pragma": {busyTimeout, "synchronous(FULL)", "fullfsync(1)"}}); err == nil {
		s, err = newStore(ctx, l, "BEGIN IMMEDIATE")
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	closeFile := s.end
	s.end = func() { closeFile(); _ = lock.Close() } // The lock ends with the process too.
	return s, nil
}

func (l *Ledger) settle(ctx context.Context) error {
	for _, n := range l.Nodes() {
		if !n.Self && l.Now().Sub(n.SeenAt).Abs() > removeAfter/2 {
			if err := l.removeNode(ctx, n); err != nil {
				return err
			}
		}
	}
	return l.writeFolded(ctx, func(tx *txn) error {
		// If the server masks by other rules, it must look again at the pages that have been written here.
		return errors.Join(tx.interruptSends(), tx.loadStream(), tx.exec("UPDATE ledger SET indexed_with = 0 WHERE indexed_with != ?", l.indexedWith()))
	})
}

// unpackBackup puts a copy of a backup in a new folder, which is beside it if that can be written.
func unpackBackup(ctx context.Context, path string) (dir string, err error) {
	l, err := openFile(path, url.Values{"immutable": {"1"}, "mode": {"ro"}})
	if err != nil {
		return "", err
	}
	at, _ := selectValue[message.Instant](ctx, l.reads, "SELECT backup_at FROM ledger") // A file that cannot be read is no backup.
	if _, noLog := os.Stat(path + "-wal"); l.reads.Close() != nil || at == 0 || noLog == nil {
		return "", fmt.Errorf("%s is not a backup; to copy a ledger, name its data folder", path)
	}
	if dir, err = os.MkdirTemp(filepath.Dir(path), ".restore-"); err != nil {
		if dir, err = os.MkdirTemp("", "tracker-restore-"); err != nil {
			return "", fmt.Errorf("a restore needs room for a copy of the backup, beside it or in TMPDIR: %w", err)
		}
	}
	if err := copyFile(path, filepath.Join(dir, FileName)); err != nil {
		return "", errors.Join(fmt.Errorf("a restore needs room for a copy of the backup: %w", err), os.RemoveAll(dir))
	}
	return dir, nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// lockFolder takes the lock that a server holds, making the folder if need be.
func lockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, unusableFolder(dir, err)
	}
	lock := flock.New(filepath.Join(dir, "server.lock"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, unusableFolder(dir, err)
	} else if !locked {
		return nil, fmt.Errorf("%w (%s): stop it, or choose another folder", ErrLocked, dir)
	}
	return lock, nil
}
