package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/tracker/tracker/internal/ledger/postgres"
	"github.com/tracker/tracker/internal/message"
)

// BadBackupSuffix ends the name of a copy that failed its check.
const BadBackupSuffix = ".damaged"

// ErrBadBackup marks a copy that failed its check.
var ErrBadBackup = errors.New("the copy is damaged, so it does not count as a backup")

// Backup copies the ledger in a data folder or database to a new file, beside running servers or without any, verifies the copy, and audits that.
// The file is a whole ledger: under the name FileName in an empty folder, or through Copy, it opens with jobs and re-sends paused.
func Backup(ctx context.Context, location, path string, by Action) (err error) {
	name, err := Describe(location)
	if err != nil {
		return err
	}
	if exists, err := Exists(ctx, location); err != nil {
		return err
	} else if !exists {
		return fmt.Errorf("there is no ledger to back up in %s", name)
	}
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists already; name a new file", path)
	}
	// Migrating a file would shut the earlier release out of both the ledger and the copy that was made for going back.
	var db *sql.DB
	if IsDatabase(location) {
		db, err = connect(ctx, location)
	} else {
		db, err = connectAs(ctx, location, foundFormat)
	}
	if err != nil {
		return err
	}
	defer db.Close()

	// It gets its name only when it is whole, so that a file of that name can be trusted.
	partial, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if err != nil {
		return fmt.Errorf("cannot write the backup: %w", err)
	}
	defer os.RemoveAll(partial.Name())
	defer partial.Close()
	at := message.InstantOf(time.Now())
	if IsDatabase(location) {
		err = exportSnapshot(ctx, location, partial.Name())
	} else {
		_, err = db.ExecContext(ctx, "VACUUM INTO ?", partial.Name())
	}
	if err != nil {
		return fmt.Errorf("cannot write the backup: %w", err)
	}
	if err := errors.Join(markAsBackup(ctx, partial.Name(), at), partial.Sync(), partial.Close()); err != nil {
		return fmt.Errorf("cannot finish the backup: %w", err)
	}
	if err := Verify(ctx, partial.Name()); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		// It may still be the only copy of what is not damaged.
		return errors.Join(fmt.Errorf("%w, and is kept as %s: %w", ErrBadBackup, path+BadBackupSuffix, err), os.Rename(partial.Name(), path+BadBackupSuffix))
	}
	if err := renameDurably(partial.Name(), path); err != nil {
		return fmt.Errorf("cannot finish the backup: %w", err)
	}
	by.Verb, by.At, by.Detail = VerbBackup, at, path
	if _, err := db.ExecContext(ctx, insertAction, by.values()...); err != nil {
		return fmt.Errorf("the backup %s is complete, but the ledger could not record it: %w", path, err)
	}
	return nil
}

// exportSnapshot writes a database's ledger, as it is at one moment, to an empty file. It holds up no node.
func exportSnapshot(ctx context.Context, location, path string) error {
	file, err := createFile(ctx, path)
	if err != nil {
		return err
	}
	defer file.end()
	l, err := openDatabase(ctx, location, postgres.Refuse, 0)
	if err != nil {
		return err
	}
	snapshot, err := newStore(ctx, l, "BEGIN", noTimeLimits)
	if err != nil {
		return err
	}
	defer snapshot.end()
	if _, err := transfer(ctx, snapshot, file); err != nil {
		return err
	}
	return file.exec("COMMIT")
}

func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(to)); err == nil {
		_ = errors.Join(folder.Sync(), folder.Close()) // Windows cannot sync a folder, and has no need to.
	}
	return nil
}

func syncPath(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func markAsBackup(ctx context.Context, path string, at message.Instant) error {
	source, err := sourceName(path, nil)
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", source)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "UPDATE ledger SET backup_at = ?", at)
	return errors.Join(err, db.Close())
}

// IsOwnBackup reports whether a file is a backup of this ledger, as opposed to another ledger's, or no ledger at all.
func (l *Ledger) IsOwnBackup(ctx context.Context, path string) bool {
	source, err := sourceName(path, url.Values{"immutable": {"1"}, "mode": {"ro"}})
	if err != nil {
		return false
	}
	db, err := sql.Open("sqlite", source)
	if err != nil {
		return false
	}
	defer db.Close()
	origin, _ := selectValue[string](ctx, db, "SELECT origin FROM ledger") // A file that cannot be read has none.
	return origin == string(l.origin[:])
}

// LastBackup is when the latest backup was made, or zero.
func (l *Ledger) LastBackup(ctx context.Context) (message.Instant, error) {
	return selectValue[message.Instant](ctx, l.reads, "SELECT at FROM actions WHERE verb = ? ORDER BY action DESC LIMIT 1", VerbBackup)
}
