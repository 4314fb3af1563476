package ledger

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tracker/tracker/internal/ledger/postgres"
)

// FileName is the ledger's file in a data folder.
const FileName = "ledger.db"

// ErrNewer marks a ledger that a later release has written.
var ErrNewer = postgres.ErrNewer

var errUnopenable = fmt.Errorf("cannot be opened: it is no ledger, or %w", ErrDamaged)

//go:embed migrations/*.sql
var migrations embed.FS

// connect opens the ledger's file or database, creating and migrating it as needed. It takes no lasting lock.
func connect(ctx context.Context, location string) (*sql.DB, error) {
	if !IsDatabase(location) {
		return connectAs(ctx, location, latestFormat)
	}
	database, err := postgres.Connect(ctx, location, postgres.Create)
	if err != nil {
		return nil, err
	}
	return database.OpenWatched(writeLimit), nil
}

// formatChoice says whether a ledger of an earlier format is migrated.
type formatChoice bool

const latestFormat, foundFormat formatChoice = true, false

func connectAs(ctx context.Context, dir string, format formatChoice) (*sql.DB, error) {
	path, err := createPrivate(dir)
	if err != nil {
		return nil, unusableFolder(dir, err)
	}
	if err := refuseStrayLog(ctx, path); err != nil {
		return nil, err
	}
	// The busy timeout comes first, because switching to WAL can itself meet a lock.
	pragmas := url.Values{"_txlock": {"immediate"}, "_pragma": {
		busyTimeout, "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(1)",
		"wal_autocheckpoint(4000)", "journal_size_limit(67108864)", "cache_size(-4000)", "temp_store(MEMORY)", "secure_delete(FAST)",
	}}
	source, err := sourceName(path, pragmas)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, err
	}
	if err := withReserve(dir, func() error { return migrate(ctx, db, dir, format) }); err != nil {
		_ = db.Close() // The first error says more.
		var refused *sqlite.Error
		switch {
		case errors.Is(err, fs.ErrPermission) || errors.As(err, &refused) && refused.Code()&0xff == sqlite3.SQLITE_CANTOPEN:
			return nil, unusableFolder(dir, err)
		case refused != nil && slices.Contains([]int{sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR}, refused.Code()&0xff):
			return nil, unopenable(path, err)
		}
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

func unusableFolder(dir string, cause error) error {
	return fmt.Errorf("cannot use the data folder %q (%w); give a folder that this user can write to", dir, cause)
}

func sourceName(path string, options url.Values) (string, error) {
	path, err := filepath.Abs(path)
	source := url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(path), RawQuery: options.Encode()}
	return source.String(), err
}

// createPrivate makes the file before SQLite does, because SQLite gives its side files the same mode.
func createPrivate(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("no folder was named")
	}
	path := filepath.Join(dir, FileName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	// Closing any handle on an existing file would drop this process's SQLite locks on it.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return path, nil
	} else if err != nil {
		return "", err
	}
	return path, file.Close()
}

func migrate(ctx context.Context, db *sql.DB, dir string, format formatChoice) error {
	// A server and a command may both start on a new folder.
	turn := flock.New(filepath.Join(dir, "migrate.lock"))
	if _, err := turn.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return err
	}
	defer turn.Close()

	provider, err := newProvider(db)
	if err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err == nil {
		err = refuseNewer(db, current)
	}
	if err != nil {
		return err
	}
	if format == foundFormat {
		return nil
	}
	if _, err = provider.Up(ctx); err != nil && 0 < current && current < known {
		return fmt.Errorf("cannot move the ledger from format %d to %d; if the disk is full, make some room and start again: %w", current, known, err)
	}
	return err
}

// busyTimeout is the pragma by which a connection waits for another's lock.
const busyTimeout = "busy_timeout(10000)"

func newProvider(db *sql.DB) (*goose.Provider, error) {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(goose.DialectSQLite3, db, files, goose.WithDisableGlobalRegistry(true), goose.WithGoMigrations(
		goose.NewGoMigration(10, &goose.GoFunc{RunTx: addChecksums}, nil),
		goose.NewGoMigration(12, &goose.GoFunc{RunTx: checksumRollups}, nil),
	))
}

func refuseNewer(db *sql.DB, format int64) error {
	provider, err := newProvider(db)
	if err != nil {
		return err
	}
	if sources := provider.ListSources(); format > sources[len(sources)-1].Version {
		return fmt.Errorf("%w (format %d; this one knows up to %d): upgrade Tracker", ErrNewer, format, sources[len(sources)-1].Version)
	}
	return nil
}

// unopenable is for a file in which SQLite cannot even find the tables.
func unopenable(path string, cause error) error {
	return fmt.Errorf("%s %w (%v); restore a backup, or choose another folder", path, errUnopenable, cause) //nolint:errorlint // The cause may give other advice.
}
