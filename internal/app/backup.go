package app

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
)

const (
	backupName = "ledger-20060102T150405.000Z.db"
	// backupRetry is the longest wait after a backup has failed.
	backupRetry = 5 * time.Minute
)

// Backup copies the ledger in a data folder or database to a new file, whether or not it is open. actor goes in the audit record.
func Backup(ctx context.Context, location, file, actor string) error {
	return ledger.Backup(ctx, location, file, ledger.Action{Actor: actor, Source: "this machine"})
}

// backUp keeps to a schedule until ctx ends. The files themselves say when the next is due.
func (a *App) backUp(ctx context.Context) error {
	schedule := a.settings.Backups
	for {
		wait, err := a.backUpIfDue(ctx, schedule)
		if err != nil && ctx.Err() == nil {
			a.log.Error("the scheduled backup failed", "error", err)
			// Damage does not mend by itself, and each try copies the whole ledger.
			if wait = schedule.Every; !errors.Is(err, ledger.ErrBadBackup) {
				wait = min(wait, backupRetry)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

func (a *App) backUpIfDue(ctx context.Context, b config.Backups) (time.Duration, error) {
	files, err := os.ReadDir(b.Dir)
	if err != nil {
		return 0, err
	}
	var made, damaged []string // oldest first
	var latest time.Time
	for _, file := range files {
		path := filepath.Join(b.Dir, file.Name())
		// A new ledger must not rotate out the backups of the one that was lost.
		if at, err := time.Parse(backupName, file.Name()); err == nil && !at.After(time.Now()) && a.ledger.IsOwnBackup(ctx, path) {
			made, latest = append(made, path), at
		} else if _, err := time.Parse(backupName+ledger.BadBackupSuffix, file.Name()); err == nil {
			damaged = append(damaged, path)
		} else if abandoned, _ := filepath.Match(".ledger-*.db.partial-*", file.Name()); abandoned {
			_ = os.Remove(path) // It only takes up room.
		}
	}
	if wait := time.Until(latest.Add(b.Every)); wait > 0 {
		return min(wait, b.Every), nil
	}
	var outdated []string
	switch err = Backup(ctx, a.settings.Location(), filepath.Join(b.Dir, time.Now().UTC().Format(backupName)), "schedule"); {
	case err == nil:
		outdated = made[:max(len(made)+1-b.Keep, 0)]
	case errors.Is(err, ledger.ErrBadBackup):
		outdated = damaged
	}
	for _, path := range outdated {
		err = errors.Join(err, os.Remove(path))
	}
	return b.Every, err
}
